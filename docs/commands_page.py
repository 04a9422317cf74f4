"""A MkDocs hook that adds every command's --help to the page "Commands", so that the two cannot disagree."""

import html
import inspect
import re
from collections.abc import Iterator
from typing import Any

import typer

from candy_bio.scripts.app import COMMANDS, app
from candy_bio.scripts.help import help_sections

PAGE = "reference/commands.md"


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """MkDocs calls this with the text of each page."""
    if page.file.src_uri != PAGE:
        return markdown
    program: Any = typer.main.get_command(app)
    context = typer.Context(program, info_name="candy-bio")
    blocks = [markdown]
    for purpose, names in COMMANDS.items():
        blocks.append(f"## {purpose}")
        for name in names:
            blocks += _command_blocks(program.commands[name], name, context)
    return "\n\n".join(blocks)


def _command_blocks(command: Any, name: str, parent: typer.Context) -> Iterator[str]:
    """The Markdown for one command, or for each of its subcommands."""
    context = typer.Context(command, info_name=name, parent=parent)
    if hasattr(command, "commands"):
        for subname, subcommand in command.commands.items():
            yield from _command_blocks(subcommand, subname, context)
        return

    yield f"### {context.command_path.removeprefix('candy-bio ')}"
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    yield f"```text\n{re.sub('[{}]', '', usage)}\n```"
    yield _as_markdown(inspect.cleandoc(command.help))
    for heading, rows in help_sections(command, context).items():
        rows = [(term, text) for term, text in rows if term != "--help"]
        if rows:
            lines = [f"| {heading} | Meaning |", "|---|---|"]
            lines += [f"| {_code(term)} | {_as_markdown(text)} |" for term, text in rows]
            yield "\n".join(lines)


def _code(text: str) -> str:
    """The text as code. It is HTML, because a table cell cannot hold a "|" between backticks."""
    return f"<code>{_literal(text)}</code>"


def _literal(text: str) -> str:
    """The text with no character that Markdown or HTML would read as markup."""
    return re.sub(r"[|_*\[\]{}]", lambda match: f"&#{ord(match[0])};", html.escape(text, quote=False))


def _as_markdown(text: str) -> str:
    """A help text, with what stands in backticks and the names of options set as code."""
    pieces = re.split(r"(`[^`]+`|(?<![\w-])--[a-z][a-z-]*)", text)
    is_code = [place % 2 == 1 for place in range(len(pieces))]
    return "".join(
        _code(piece.strip("`")) if code else _literal(piece)
        for piece, code in zip(pieces, is_code, strict=True)
    )
