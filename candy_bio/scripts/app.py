"""The `candy-bio` program: its commands, and how their errors reach the user."""

import atexit
import gc
import io
import sys
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple, NoReturn

import typer
from typer.core import TyperGroup

from candy_bio import __version__
from candy_bio.core.errors import CandyError, InputError
from candy_bio.hardware.devices.signals import exiting_cleanly
from candy_bio.scripts.console import harmless
from candy_bio.scripts.data import database, forget, new_protocol, protocols
from candy_bio.scripts.experiments import cache, experiment, inspect, regions, train
from candy_bio.scripts.help import Command, write_sections
from candy_bio.scripts.models import deciding, rerun
from candy_bio.scripts.rig import calibrate, capture, live
from candy_bio.scripts.scores import compare, convert, fuse, metrics, plot

_Function = Callable[..., None]


class _Family(NamedTuple):
    """A command that has subcommands, such as `candy-bio cache show`."""

    help: str
    commands: Mapping[str, _Function]


COMMANDS: Mapping[str, Mapping[str, _Function | _Family]] = {
    "Prepare your data": {
        "database": _Family(
            "Check a folder of images, simulate one, or delete a person.",
            {
                "list": database.list_datasets,
                "check": database.check,
                "simulate": database.simulate,
                "forget": forget.forget,
            },
        ),
        "protocols": _Family(
            "Make or show a protocol: who trains, enrols and probes.",
            {
                "new": new_protocol.new,
                "list": protocols.list_protocols,
                "show": protocols.show,
                "export": protocols.export,
            },
        ),
    },
    "Run an experiment": {
        "verify": experiment.verify,
        "pad": experiment.pad,
        "vulnerability": experiment.vulnerability,
        "inspect": inspect.inspect,
        "rerun": rerun.rerun,
        "cache": _Family(
            "Show or clear the cache of intermediate results.", {"show": cache.show, "clear": cache.clear}
        ),
    },
    "Work with scores": {
        "metrics": metrics.metrics,
        "compare": compare.compare,
        "plot": plot.plot,
        "fuse": fuse.fuse,
        "normalise": convert.normalise,
        "convert": convert.convert,
    },
    "Use a trained model": {"match": deciding.match, "detect": deciding.detect},
    "Train a network": {
        "regions": regions.regions,
        "train": _Family(
            "Train a network that candy-bio ships. It needs the torch extra.",
            {"enhancer": train.enhancer, "finder": train.finder},
        ),
    },
    "Use a capture rig": {
        "capture": capture.capture,
        "calibrate": calibrate.calibrate,
        "live": _Family(
            "Enrol and verify people at a rig.",
            {"enrol": live.enrol, "verify": live.verify, "list": live.list_templates, "remove": live.remove},
        ),
    },
}
"""Every command by its name, under the heading that --help lists it under."""


class _Program(TyperGroup):
    """The top command. It groups the others in its --help, and refuses options that are given twice."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        sections = {
            heading: [(name.ljust(width), self.commands[name].get_short_help_str(100)) for name in names]
            for heading, names in COMMANDS.items()
        }
        write_sections(sections, formatter)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        resolved = super().resolve_command(ctx, args)
        _, command, words = resolved
        while isinstance(command, TyperGroup) and words:
            command, words = command.get_command(ctx, words[0]), words[1:]
        if command is not None and not isinstance(command, TyperGroup):
            _refuse_repeated_options(command, words, ctx)
        return resolved


def _refuse_repeated_options(command: Any, words: list[str], parent: Any) -> None:
    """Refuse a second value of an option that takes one, since it would silently overrule the first."""
    lenient = typer.Context(command, parent=parent, resilient_parsing=True)  # other faults are found later
    *_, given = command.make_parser(lenient).parse_args(list(words))
    for option, count in Counter(given).items():
        if count > 1 and not option.multiple:
            names = " or ".join([option.opts[0], *option.secondary_opts])
            raise InputError(f"{names} is given {count} times, and takes one value; give it once")


def _show_version(wanted: bool) -> None:
    """Print the version and stop, if --version was given."""
    if wanted:
        print(f"candy-bio {__version__}")
        raise typer.Exit


def _program_options(
    version: Annotated[
        bool,
        typer.Option("--version", is_eager=True, callback=_show_version, help="Show the version and exit."),
    ] = False,
) -> None:
    """The options that come before a command's name."""


def _make_app() -> typer.Typer:
    """The program, with every command of `COMMANDS`."""
    program = typer.Typer(
        cls=_Program,
        callback=_program_options,
        help="Evaluate hand-vein verification and presentation attack detection.",
        epilog="To try it on simulated hands: candy-bio verify P5 --subjects 8",
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for commands in COMMANDS.values():
        for name, command in commands.items():
            if isinstance(command, _Family):
                family = typer.Typer(help=command.help, no_args_is_help=True)
                for subcommand, function in command.commands.items():
                    family.command(subcommand, cls=Command)(function)
                program.add_typer(family, name=name)
            else:
                program.command(name, cls=Command)(command)
    return program


app = _make_app()


def main() -> None:
    """Run the command line. An error that the user can mend is one line, without a traceback."""
    gc.set_threshold(100_000)  # by default, a fifth of a short command goes on collecting during imports
    atexit.register(gc.freeze)  # a last collection on the way out would free nothing that matters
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
        _fail("out of memory; use a smaller input or fewer --workers, or give the job more memory")
    except ImportError as error:
        _fail(f"a library did not load: {error}. Is the installation whole, and is there memory for it?")


def _fail(message: str) -> NoReturn:
    """Print the error and exit with status 1."""
    sys.exit(f"error: {harmless(message)}")
