"""The layout of --help. Long lists of options and of commands are grouped under headings.

Typer groups them only when it draws boxes with rich, which is slow to load and hard to read in a log. So the
heading is declared in typer's way, as `rich_help_panel`, and is printed here as plain text.
"""

from typing import Any

from typer.core import TyperCommand

_MOST_UNGROUPED = 11
"""A command with no more options than this, --help included, lists them under one heading."""

Sections = dict[str, list[tuple[str, str]]]
"""By heading, how each item is written and what it does."""


def help_sections(command: Any, context: Any) -> Sections:
    """The arguments and the options of a command, in the order and under the headings of its --help."""
    parameters = command.get_params(context)
    arguments = [one for one in parameters if one.param_type_name == "argument"]
    options = [one for one in parameters if one.param_type_name == "option"]
    is_grouped = len(options) > _MOST_UNGROUPED

    # An old typer with a new click loses the help of arguments.
    sections: Sections = {"Arguments": [(argument.metavar, argument.help or "") for argument in arguments]}
    without_heading = []
    for option in options:
        heading = getattr(option, "rich_help_panel", None)
        if is_grouped and heading:
            sections.setdefault(heading, []).append(option.get_help_record(context))
        else:
            without_heading.append(option.get_help_record(context))
    sections["Other options" if is_grouped else "Options"] = without_heading
    return {heading: rows for heading, rows in sections.items() if rows}


def write_sections(sections: Sections, formatter: Any) -> None:
    """Add the sections to a page of help."""
    for heading, rows in sections.items():
        with formatter.section(heading):
            formatter.write_dl(rows, col_max=26)


class Command(TyperCommand):
    """A command whose --help groups its options."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        write_sections(help_sections(self, ctx), formatter)
