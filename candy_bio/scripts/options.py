"""The options that several kinds of command share, so that a name means one thing everywhere."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from candy_bio.core.anatomies import ANATOMY_CHOICES, checked_anatomy
from candy_bio.core.errors import InputError
from candy_bio.core.tables.formats import FORMATS


def with_options(**groups: Callable[..., Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Each of the command's parameters that is named here stands for the parameters of a function or class.

    They become options in its place, and the command is given what that makes of them.
    """
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def expanded(**given: Any) -> None:
            made = {
                name: groups[name](**{key: given.pop(key) for key in own}) for name, own in members.items()
            }
            command(**made, **given)

        parameters = [
            parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for name, own in inspect.signature(command).parameters.items()
            for parameter in members.get(name, {name: own}).values()
        ]
        expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        vars(expanded)["__signature__"] = inspect.Signature(parameters)
        return expanded

    return decorate


def _anatomy(name: str) -> str:
    try:
        return checked_anatomy(name, "it")
    except InputError as error:
        raise BadParameter(str(error)) from None


Data = Annotated[
    Path | None,
    Option(
        "--data",
        metavar="DIR",
        help="The dataset's folder. If none is given or configured, a paper's protocol uses simulated data.",
    ),
]
Anatomy = Annotated[
    str | None,
    Option(
        "--anatomy",
        metavar="NAME",
        parser=_anatomy,
        help=f"What the images show: {ANATOMY_CHOICES}.",
    ),
]
Patterns = Annotated[
    list[str] | None,
    Option(
        "--pattern",
        metavar="TEXT",
        help="The files' paths, as in '{person}/{hand}/{finger}_{shot}.bmp'. May be repeated.",
    ),
]
Subjects = Annotated[
    int | None,
    Option("--subjects", metavar="N", help="How many people to simulate. Default: 120, or 52 for dorsal."),
]
Seed = Annotated[
    int,
    Option("--seed", metavar="N", min=0, max=2**32 - 1, help="Fixes simulated data and every random choice."),
]
Impostors = Annotated[
    str,
    Option("--impostors", metavar="N|all", help="Non-mated trials for each probe, where no list fixes them."),
]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="STEP__NAME=VALUE", help="Change a pipeline's parameter. May be repeated."),
]
Cache = Annotated[
    Path | None,
    Option(
        "--cache",
        metavar="DIR",
        help="The cache of intermediate results. Default: $CANDY_BIO_CACHE, else your user's cache folder.",
    ),
]
Criteria = Annotated[
    list[str] | None,
    Option(
        "--criterion",
        "-c",
        metavar="TEXT",
        help="How dev sets the threshold: eer, min-hter, fmr=0.1%, fnmr=1%, apcer=1% (worst species), "
        "apcer-pooled=1%, bpcer=1%, or threshold=0.5. May be repeated. "
        "Default: the protocol's or run's own, else eer.",
    ),
]
By = Annotated[
    list[str] | None,
    Option("--by", metavar="COLUMN", help="Break the rates down by this column, at one shared threshold."),
]
Format = Annotated[str | None, Option("--format", metavar="|".join(FORMATS), help="How to print the tables.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Rank = Annotated[
    int | None,
    Option("--rank", min=1, metavar="N", help="Add identification within this rank, FNIR and FPIR."),
]
Quality = Annotated[
    str | None,
    Option(
        "--quality",
        metavar="COLUMN",
        help="Add errors against discard by vein_quality, or by your own column.",
    ),
]
Figures = Annotated[
    list[str] | None,
    Option(
        "--figure",
        metavar="NAME",
        help="Print methods by protocols, with this figure: eer, fmr, fnmr, hter, fnmr@fmr=0.1%, rank-1, "
        "iapar, apcer, bpcer, acer or bpcer@apcer=1%. May be repeated.",
    ),
]
Details = Annotated[bool, Option("--details", help="Print every table and note, as in report.html.")]
