"""The options that several kinds of command share, so that a name means one thing everywhere."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from candy_bio.core.anatomies import checked_anatomy
from candy_bio.core.errors import InputError
from candy_bio.core.tables.formats import FORMATS
from candy_bio.experiments.request import DEFAULTS, OPTIONS, flags_of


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


def of_request(command: str) -> Callable[..., dict[str, Any]]:
    """For `with_options`: the options of a `Request` that this command takes.

    The command is given those that the user set, with the values that Python takes.
    """

    def asked(**given: Any) -> dict[str, Any]:
        values = {}
        for name, value in given.items():
            parse = OPTIONS[name].parse
            if value is not None:
                values[name] = parse(value) if parse else value
        return values

    parameters = []
    for name, option in OPTIONS.items():
        if command in option.commands:
            kind = option.kind if option.metavar else bool
            default = None if DEFAULTS[name] == () else DEFAULTS[name]
            annotation = Annotated[kind | None, _declared(name)]  # type: ignore[valid-type]
            parameters.append(
                inspect.Parameter(
                    name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
                )
            )
    vars(asked)["__signature__"] = inspect.Signature(parameters)
    return asked


def _declared(name: str, **more: Any) -> Any:
    """An option of a `Request`, as typer takes it."""
    option = OPTIONS[name]
    help = f"{option.help} May be repeated." if option.kind == list[str] else option.help
    parser = _anatomy if name == "anatomy" else None
    return Option(*flags_of(name), metavar=option.metavar, help=help, parser=parser, **more)


def _within_limits(name: str) -> Any:
    """A whole number, for a command that has no `Request` to check its range."""
    least, most = OPTIONS[name].limits or (None, None)
    return _declared(name, min=least, max=most)


def _anatomy(name: str) -> str:
    try:
        return checked_anatomy(name, "it")
    except InputError as error:
        raise BadParameter(str(error)) from None


# Other commands share these options with the experiments.
Anatomy = Annotated[str | None, _declared("anatomy")]
By = Annotated[list[str] | None, _declared("by")]
Cache = Annotated[Path | None, _declared("cache")]
Criteria = Annotated[list[str] | None, _declared("criterion")]
Data = Annotated[Path | None, _declared("data")]
Details = Annotated[bool, _declared("details")]
Figures = Annotated[list[str] | None, _declared("figures")]
Impostors = Annotated[str, _declared("impostors")]
Quality = Annotated[str | None, _declared("quality")]
Rank = Annotated[int | None, _within_limits("rank")]
Seed = Annotated[int, _within_limits("seed")]
Settings = Annotated[list[str] | None, _declared("settings")]
Subjects = Annotated[int | None, _declared("subjects")]
Workers = Annotated[int | None, _within_limits("workers")]

Format = Annotated[str | None, Option("--format", metavar="|".join(FORMATS), help="How to print the tables.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Patterns = Annotated[
    list[str] | None,
    Option(
        "--pattern",
        metavar="TEXT",
        help="The files' paths, as in '{person}/{hand}/{finger}_{shot}.bmp'. May be repeated.",
    ),
]
