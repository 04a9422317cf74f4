"""Every `sh` and `python` block of the manual runs, in order, in an empty folder for each page.

A `text` block that directly follows one of them shows its output, and is compared with the real output.
"""

import ast
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import candy_bio

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```(?:\s*^```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)
NEEDS_A_SHELL = re.compile(r"[|<>;&*$]")


def page_id(page):
    return page.relative_to(ROOT).as_posix()


@pytest.fixture
def cli_beside_examples(cli, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    return cli


def run_commands(text, cli, status=0):
    """Run a block of commands, which must exit with `status`, and return what they print.

    Plain candy-bio commands run in this process, which spares the start-up of each.
    """
    lines = [
        line for line in text.replace("\\\n", " ").splitlines() if line.strip() and not line.startswith("#")
    ]
    if all(line.startswith("candy-bio ") and not NEEDS_A_SHELL.search(line) for line in lines):
        results = [cli(*shlex.split(line, comments=True)[1:]) for line in lines]
    else:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        results = [
            subprocess.run(
                ["bash", "-ec", text], env=os.environ | {"PATH": path}, capture_output=True, text=True
            )
        ]
    for result in results:
        assert result.returncode == status, f"{result.args}\n{result.stderr}"
    return "\n".join(result.stdout + result.stderr for result in results)


def wording(output):
    """Output without its numbers, its spacing and the marks of the best, which vary between machines."""
    output = re.sub(r"\\textbf\{\\boldmath ([^}]*)\}", r"\1", output).replace(r"$^\dagger$", "")
    return re.sub(r"\s+", "", re.sub(r"-?\d[\d.,]*(e[-+]?\d+)?|[─━]+|-{3,}", "#", output))


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=page_id)
def test_the_commands_and_snippets_run(page, cli_beside_examples, capsys):
    names = {"__name__": "__main__"}
    for language, text, shown in BLOCK.findall(page.read_text()):
        if language == "sh":
            # `database check` exits with 1 when it says this.
            status = 1 if "The folder needs attention." in shown else 0
            printed = run_commands(text, cli_beside_examples, status)
        else:
            exec(compile(text, page.name, "exec"), names)
            printed = "\n".join(capsys.readouterr())
        for line in shown.splitlines():
            if line.strip() != "...":
                assert wording(line) in wording(printed), (
                    f"The page shows\n{line}\nbut this is printed:\n{printed}"
                )


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if heading:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_the_tour_runs(cli_beside_examples, tmp_path):
    names = runpy.run_path("examples/tour.py")
    assert [run.pipeline for run in names["runs"]] == ["mc", "ridge", "mine"]
    assert (tmp_path / "tour" / "report.html").exists()


def test_no_message_points_at_a_source_file_of_the_manual():
    """A user has the built manual, which has no folder docs."""
    for path in Path(candy_bio.__file__).parent.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        docstrings = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
        texts = [
            node.value for node in nodes if isinstance(node, ast.Constant) and id(node) not in docstrings
        ]
        assert not re.search(r"docs/\S+\.md", str(texts)), path
