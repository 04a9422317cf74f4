"""The `candy-bio` command."""

import atexit
import gc
import io
import sys
from collections import Counter
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup

from candy_bio import __version__
from candy_bio.core.errors import CandyError, InputError
from candy_bio.hardware.devices.signals import exiting_cleanly
from candy_bio.scripts.console import harmless
from candy_bio.scripts.data import database, protocols
from candy_bio.scripts.experiments import cache, experiment, inspect, regions, train
from candy_bio.scripts.models import deciding, rerun
from candy_bio.scripts.rig import calibrate, capture, live
from candy_bio.scripts.scores import compare, fuse, metrics, plot


class _Commands(TyperGroup):
    """Refuses a second value of an option that takes one, since it would silently overrule the first."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        resolved = _, command, words = super().resolve_command(ctx, args)
        while isinstance(command, TyperGroup) and words:
            command, words = command.get_command(ctx, words[0]), words[1:]
        if command is not None and not isinstance(command, TyperGroup):
            lenient = typer.Context(
                command, parent=ctx, resilient_parsing=True
            )  # other faults are found later
            *_, given = command.make_parser(lenient).parse_args(list(words))
            for option, count in Counter(given).items():
                if count > 1 and not option.multiple:
                    names = " or ".join([option.opts[0], *option.secondary_opts])
                    raise InputError(f"{names} is given {count} times, and takes one value; give it once")
        return resolved


app = typer.Typer(
    cls=_Commands,
    help="Evaluate hand-vein verification and presentation attack detection.",
    epilog="To try it on simulated hands: candy-bio verify P5 --subjects 8",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for module in (
    experiment,
    deciding,
    rerun,
    metrics,
    plot,
    compare,
    fuse,
    inspect,
    regions,
    protocols,
    database,
    train,
    calibrate,
    capture,
    live,
    cache,
):
    app.add_typer(module.app)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"candy-bio {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", is_eager=True, callback=_show_version, help="Show the version and exit."),
    ] = False,
) -> None:
    pass


def main() -> None:
    gc.set_threshold(100_000)  # the default spends a fifth of a short command on its libraries' imports
    atexit.register(gc.freeze)  # and searching them once more on the way out frees nothing that matters
    if isinstance(sys.stdout, io.TextIOWrapper):
        # As on stderr, a name that the locale cannot show is escaped. Each line is sent at once, so that a
        # closed pipe or a full disk is met here and not while Python shuts down.
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        with exiting_cleanly():
            app()
    except CandyError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        _fail("out of memory; use a smaller input or fewer --workers, or allow the job more")
    except ImportError as error:
        _fail(f"a library did not load: {error}. Is the installation whole, and is there memory for it?")


def _fail(message: str) -> NoReturn:
    sys.exit(f"error: {harmless(message)}")
