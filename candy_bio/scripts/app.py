"""The `candy-bio` command."""

import atexit
import gc
import io
import sys
from typing import Annotated, NoReturn

import typer

from candy_bio import __version__
from candy_bio.core.errors import CandyError
from candy_bio.hardware.devices.signals import exiting_cleanly
from candy_bio.scripts.console import harmless
from candy_bio.scripts.data import database, protocols
from candy_bio.scripts.experiments import cache, inspect, pad, regions, train, verify, vulnerability
from candy_bio.scripts.models import deciding, rerun
from candy_bio.scripts.rig import calibrate, capture, live
from candy_bio.scripts.scores import compare, fuse, metrics, plot

app = typer.Typer(
    help="Evaluate hand-vein verification and presentation attack detection.",
    epilog="To try it on simulated hands: candy-bio verify P5 --subjects 8",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for module in (
    verify,
    pad,
    vulnerability,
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
