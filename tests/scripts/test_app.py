"""The command line as a whole."""

import os
import re
import subprocess
import sys
from collections import defaultdict

import pytest
from typer.main import get_command

import candy_bio
from candy_bio.baselines.named import BUILT_IN
from candy_bio.scripts.app import app
from candy_bio.scripts.console import prints_to_stderr


def commands(command, words=()):
    if not hasattr(command, "commands"):
        yield words, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, (*words, name))


COMMANDS = dict(commands(get_command(app)))


def in_a_process(*arguments, before="", **options):
    code = f"{before}\nfrom candy_bio.scripts.app import main; main()"
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run([sys.executable, "-c", code, *arguments], text=True, check=False, **options)


def test_version(cli):
    assert cli("--version").stdout == f"candy-bio {candy_bio.__version__}\n"


def test_every_parameter_is_explained_and_spelt_one_way():
    spellings = defaultdict(set)
    for words, command in COMMANDS.items():
        for parameter in command.params:
            assert parameter.help, (words, parameter.name)
            for name in parameter.opts:
                spellings[name].add(frozenset(parameter.opts))
    assert spellings["-o"] == {frozenset({"--out", "-o"})}
    assert [name for name, ways in spellings.items() if len(ways) > 1] == []


@pytest.mark.parametrize(("command", "task"), [("verify", "verification"), ("pad", "pad")])
def test_help_names_the_built_in_pipelines(command, task):
    text = " ".join(COMMANDS[command,].help.split())
    listed = text.partition("pipelines: ")[2].replace(" and ", ", ").rstrip(".")
    assert set(listed.split(", ")) == set(BUILT_IN[task])


def test_help_loads_nothing_heavy():
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules))"
    loaded = set(in_a_process("--help", before=report).stdout.split())
    assert "typer" in loaded
    assert not loaded & {"numpy", "pandas", "pydantic", "rich", "serial"}


def test_a_closed_pipe_ends_a_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    result = in_a_process("--version", stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, "")


def test_a_name_that_the_locale_cannot_show_is_escaped(tmp_path):
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    result = in_a_process("cache", "show", "--cache", tmp_path / "Zoë", env=environment)
    assert r"Zo\xeb: 0 entries" in result.stdout


def test_what_a_users_step_or_its_process_prints_stays_out_of_the_result(capfd):
    with prints_to_stderr():
        sys.stdout.write("step\n")
        subprocess.run([sys.executable, "-c", "print('worker')"], check=True)
    os.write(1, b"result")
    out, err = capfd.readouterr()
    assert (out, err.split()) == ("result", ["step", "worker"])


def test_running_out_of_memory_gives_a_message(cli, monkeypatch):
    monkeypatch.setattr("candy_bio.runtime.cache.Cache.open", lambda _: bytearray(2**62))
    assert cli("cache", "show").stderr.startswith("error: out of memory")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("verify", "P5", "-o", "file/run"), "not a folder that you may write to"),
        (("compare", "a", "b", "-o", "det.png"), "--out names a folder"),
        (("live", "enrol", "a", "--run", "r", "--pad-run", "p", "--templates", "file"), "may write to"),
        (("calibrate", "--simulate", "--rig", "."), "neither a file nor built in"),
    ],
)
def test_a_bad_place_is_refused_before_the_work(cli, tmp_path, arguments, message):
    (tmp_path / "file").touch()
    assert message in cli(*arguments).stderr


@pytest.mark.parametrize(
    "words", [("verify",), ("pad",), ("metrics",), ("protocols", "new"), ("cache", "show")]
)
def test_help_lists_every_option_once(cli, words):
    listed = re.findall(r"(?m)^  (?:-\w, )?(--[\w-]+)", cli(*words, "--help").stdout)
    options = [one.opts[0] for one in COMMANDS[words].params if one.param_type_name == "option"]
    assert sorted(listed) == sorted([*options, "--help"])


def test_help_groups_the_commands_and_the_options_by_purpose(cli):
    program = cli("--help").stdout
    assert (
        re.search(r"Run an experiment:\n  verify .*\n  pad ", program)
        and "..." not in program.partition("\n")[2]
    )
    assert re.search(r"Thresholds:\n  -c, --criterion", cli("verify", "--help").stdout)
