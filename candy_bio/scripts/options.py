"""The options that several kinds of command share, so that a name means one thing everywhere.

Typer makes an option of each parameter of a command's function. The names here, such as `Seed`, are the
annotations for those parameters. Most are made from the declarations in `experiments/request.py`.
"""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from candy_bio.core.anatomies import checked_anatomy
from candy_bio.core.errors import InputError
from candy_bio.core.tables.formats import FORMATS
from candy_bio.experiments.request import DATA, DEFAULTS, OPTIONS, REPORT, flags_of

_KEYWORD = inspect.Parameter.KEYWORD_ONLY
_Command = Callable[..., None]


def option(
    *flags: str, help: str, metavar: str | None = None, section: str | None = None, **more: Any
) -> Any:
    """Declare an option, as typer's `Option` does. --help lists it under the heading `section`."""
    return Option(*flags, help=help, metavar=metavar, rich_help_panel=section, **more)


def with_options(**bundles: Callable[..., Any]) -> Callable[[_Command], _Command]:
    """Let one parameter of a command stand for a whole bundle of options.

    With `@with_options(files=ScoreFiles)`, the command has an option for each field of `ScoreFiles`. Its
    function is then called with one `ScoreFiles`, as `files`.
    """
    parameters_of = {name: inspect.signature(bundle).parameters for name, bundle in bundles.items()}

    def decorate(command: _Command) -> _Command:
        @functools.wraps(command)
        def with_bundles(**given: Any) -> None:
            made = {}
            for name, bundle in bundles.items():
                values = {key: given.pop(key) for key in parameters_of[name]}
                made[name] = bundle(**values)
            command(**made, **given)

        parameters: list[inspect.Parameter] = []
        for name, parameter in inspect.signature(command).parameters.items():
            parameters += parameters_of[name].values() if name in bundles else [parameter]
        _show_parameters(with_bundles, parameters)
        return with_bundles

    return decorate


def request_options(command: str) -> Callable[..., dict[str, Any]]:
    """A bundle for `with_options`: the options of a `Request` that this command takes.

    The command is given them as a dict, with the values that Python takes.
    """

    def parsed(**given: Any) -> dict[str, Any]:
        values = {}
        for name, value in given.items():
            parse = OPTIONS[name].parse
            if value is not None:
                values[name] = parse(value) if parse else value
        return values

    parameters = []
    for name, declaration in OPTIONS.items():
        if command in declaration.commands:
            kind = declaration.kind if declaration.metavar else bool
            # Typer turns the default of a text into text, which could not be told from one that was typed.
            default = DEFAULTS[name] if kind in (int, bool) else None
            annotation = Annotated[kind | None, _of_request(name)]  # type: ignore[valid-type]
            parameters.append(inspect.Parameter(name, _KEYWORD, default=default, annotation=annotation))
    _show_parameters(parsed, parameters)
    return parsed


def _show_parameters(function: Callable[..., Any], parameters: list[inspect.Parameter]) -> None:
    """Make a function of `**keywords` appear to have these parameters, which typer then reads."""
    parameters = [parameter.replace(kind=_KEYWORD) for parameter in parameters]
    function.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    vars(function)["__signature__"] = inspect.Signature(parameters)


def _of_request(name: str, **more: Any) -> Any:
    """The option for this field of a `Request`."""
    declaration = OPTIONS[name]
    help = declaration.help
    if declaration.kind == list[str]:
        help += " May be repeated."
    if name == "anatomy":
        more["parser"] = _parse_anatomy
    return option(
        *flags_of(name), help=help, metavar=declaration.metavar, section=declaration.section, **more
    )


def _within_limits(name: str) -> Any:
    """The option for a whole number of a `Request`, in a command that makes no request to check its range."""
    least, most = OPTIONS[name].limits or (None, None)
    return _of_request(name, min=least, max=most)


def _parse_anatomy(name: str) -> str:
    """The anatomy that the user named. An unknown one is a mistake in the command line."""
    try:
        return checked_anatomy(name, "it")
    except InputError as error:
        raise BadParameter(str(error)) from None


LARGEST_SEED = 2**32 - 1

AllowChangedCode = Annotated[bool, _of_request("allow_changed_code")]
Anatomy = Annotated[str | None, _of_request("anatomy")]
By = Annotated[list[str] | None, _of_request("by")]
Cache = Annotated[Path | None, _of_request("cache")]
Criteria = Annotated[list[str] | None, _of_request("criterion")]
Data = Annotated[Path | None, _of_request("data")]
Details = Annotated[bool, _of_request("details")]
Figures = Annotated[list[str] | None, _of_request("figures")]
Quality = Annotated[str | None, _of_request("quality")]
Rank = Annotated[int | None, _within_limits("rank")]
Seed = Annotated[int, _within_limits("seed")]
Settings = Annotated[list[str] | None, _of_request("settings")]
Subjects = Annotated[int | None, _of_request("subjects")]
Workers = Annotated[int | None, _within_limits("workers")]

SeedIfGiven = Annotated[
    int | None, option(metavar="N", min=0, max=LARGEST_SEED, help=f"{OPTIONS['seed'].help} Default: 0.")
]
"""For a command that must know whether the user typed a seed, since it may have no use for one."""
Format = Annotated[
    str | None,
    option(
        "--format",
        metavar="NAME",
        help=f"How to print the result: {', '.join(FORMATS)}. Default: {FORMATS[0]}.",
        section=REPORT,
    ),
]
Json = Annotated[bool, option("--json", help="Print the result as one JSON object.", section=REPORT)]
BonaFide = Annotated[
    str | None,
    option(
        metavar="WORD",
        help="The {species} of real (bona fide) samples, if it is not real, live or genuine.",
        section=DATA,
    ),
]
Patterns = Annotated[
    list[str] | None,
    option(
        "--pattern",
        metavar="TEXT",
        help="The form of the files' paths, with a name in braces for each part that varies, as in "
        "'{person}/{hand}/{finger}_{shot}.bmp'. May be repeated.",
        section=DATA,
    ),
]
