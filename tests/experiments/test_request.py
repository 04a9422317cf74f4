"""The command line and Python take the same options, and none is silently overruled."""

import inspect
import json

import pytest
import typer.main

import candy_bio
from candy_bio import InputError
from candy_bio.experiments.opening import Opener
from candy_bio.experiments.planning import plan
from candy_bio.experiments.request import COMMANDS, OPTIONS, Request, flags_of
from candy_bio.reports import Study, load_runs, render
from candy_bio.scripts.app import app


def commands(group=None, words=()):
    group = group or typer.main.get_command(app)
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*words, name))
        else:
            yield (*words, name), command


@pytest.mark.parametrize("name", COMMANDS)
def test_python_takes_every_option_of_the_command(name):
    fields = {flags_of(field)[0].partition("/")[0]: field for field in OPTIONS}
    flags = {one.opts[0] for one in dict(commands())[name,].params if one.opts[0].startswith("--")}
    keywords = inspect.signature(candy_bio.run_experiment).parameters
    assert {flag for flag in flags if fields.get(flag) not in keywords} == {"--json", "--format"}


def test_python_gives_the_views_and_the_folder_that_the_command_gives(study, cli):
    done = cli(*study.arguments("--by", "probe_person", "--rank", 1, "--workers", 1, "-o", "typed"))
    run = study.verify(by="probe_person", rank=1, out=study.root / "called")
    assert f"{run}\n" == done.stdout == render(run) + "\n"
    figures = run.result().groups["eval"]
    assert set(figures["by"]["probe_person"]) == {"s4", "s5", "s6", "s7"}
    assert figures["identification"]["identification_rate"] == 1
    typed, called = (
        json.loads((study.root / name / "results.json").read_text()) for name in ("typed", "called")
    )
    assert typed["results"] == called["results"]
    assert load_runs(study.root / "called")[0].provenance["experiment"]["rank"] == 1


@pytest.mark.parametrize(
    "options",
    [
        {"folds": 2},
        {"repeats": 2},
        {"degrade": {"blur": 1}},
        {"variants": {"a": {"veins": "off"}}},
        {"fuse": True},
    ],
)
def test_an_option_that_makes_several_runs_points_to_run_experiment(options):
    with pytest.raises(InputError, match="run_experiment"):
        candy_bio.verify("P5", subjects=4, **options)


@pytest.mark.parametrize("arguments", [("P5", ["mc", "wld"]), ("all", "mc"), (["P1", "P5"], "mc")])
def test_several_protocols_or_pipelines_are_refused_before_any_work(arguments):
    with pytest.raises(InputError, match="runs; use run_experiment"):
        candy_bio.verify(*arguments, subjects=4, progress=lambda *_: pytest.fail("the work began"))


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("pad", {"impostors": "all"}, "impostors does not apply to PAD"),
        ("pad", {"detector": "lbp-svm"}, "detector does not apply to PAD"),
        ("verification", {"level": "B"}, "level does not apply to verification"),
        ("verification", {"detector_criterion": "eer"}, "belongs to --detector"),
        ("verification", {"train_data": "here"}, "belongs to --train-on"),
        ("verification", {"images": True}, "give out too"),
        (
            "verification",
            {"settings": {"a__b": 1}, "sweep": {"a__b": [2, 3]}},
            "--sweep would choose another",
        ),
        ("verification", {"seed": 1.5}, "whole number"),
    ],
)
def test_an_option_that_would_be_ignored_is_refused(task, options, message):
    with pytest.raises(InputError, match=message):
        candy_bio.run_experiment(task, "P5", **options)


def test_an_unknown_option_is_named_with_the_known_ones():
    with pytest.raises(TypeError, match=r'no option "criteria".* criterion,'):
        candy_bio.verify("P5", criteria="eer")


@pytest.mark.parametrize(
    "options",
    ["--set a__b=1 --set a__b=2", "--sweep a__b=1,2 --sweep a__b=3,4", "--variant a__b=1,a__b=2"],
)
def test_a_parameter_that_is_given_twice_is_refused(cli, options):
    assert "a__b is given twice" in cli("verify", "P5", *options.split()).stderr


def test_no_option_of_any_command_drops_its_first_value(cli):
    checked = 0
    for words, command in commands():
        for option in command.params:
            if option.opts[0].startswith("-") and not option.multiple:
                last = (option.secondary_opts or option.opts)[-1]
                given = [option.opts[0], last] if option.is_flag else [option.opts[0], "1", last, "2"]
                done = cli(*words, *given)
                assert (done.returncode, done.stdout) == (1, ""), (words, given)
                assert f"{option.opts[0]} " in done.stderr and "is given 2 times" in done.stderr
                checked += 1
    assert checked > 150


def test_a_request_becomes_a_job_for_each_seed_protocol_pipeline_variant_fold_and_condition():
    request = Request(
        task="verification",
        protocols=["P5", "P1", "protocols/P5"],
        pipelines=["mc", "wld"],
        subjects=8,
        seed=7,
        repeats=2,
        folds=2,
        degrade={"blur": [1]},
        settings={"veins__sigma": 2},
        variants={"wide": {"veins__sigma": 5}},
    )
    jobs = plan(request, Opener())
    assert [(job.part.name, job.pipeline.name) for job in jobs] == [
        (f"{protocol}/{condition}seed-{seed}/fold-{fold}", pipeline)
        for seed in (7, 8)
        for protocol in ("P5", "P1")
        for pipeline in ("mc", "mc, wide", "wld")
        for fold in (1, 2)
        for condition in ("", "blur=1/")
    ]
    settings = {job.pipeline.name: job.pipeline.settings for job in jobs}
    assert settings == {"mc": {"veins__sigma": 2}, "mc, wide": {}, "wld": {}}


def test_studies_and_protocols_show_themselves_briefly(study):
    assert repr(Study([study.verify()])) == "<Study of 1 run: toy on protocol>"
    [verification] = candy_bio.protocols.verification_protocols("P5", subjects=4)
    assert repr(verification) == (
        "<VerificationProtocol P5 on simulated Candy Part 1, 4 people, seed 0: dev 48 trials, eval 48 trials>"
    )
    assert repr(verification.groups["dev"]) == "<Trials: 48 of 24 probes against 2 references>"
    [pad] = candy_bio.protocols.pad_protocols("dorsal/artefact1", subjects=4)
    assert repr(pad).startswith("<PadProtocol dorsal/artefact1 on") and len(repr(pad)) < 160
