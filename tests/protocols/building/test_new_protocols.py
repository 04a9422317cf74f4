from itertools import product
from pathlib import Path

import pytest

from candy_bio.database import Candy
from candy_bio.protocols import (
    make_pad_protocol,
    make_verification_protocol,
    pad_protocols,
    verification_protocols,
)
from candy_bio.protocols.trials import trial_counts

PEOPLE = ["NA", "007", "=1+1", "Zoë, B", *"abcdef"]


def tree(names):
    for name in names:
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        Path("data", name).touch()
    return sorted(Path("data").rglob("*"))


def new(cli, pattern, *options):
    return cli("protocols", "new", "data", "--pattern", pattern, "--anatomy", "finger", *options)


def test_a_folder_becomes_a_protocol_that_needs_no_further_options(cli, monkeypatch):
    before = tree(
        [*(f"{p}/{hand}/index_{n}.bmp" for p, hand, n in product(PEOPLE, "LR", (1, 2, 10))), "odd.png"]
    )
    pattern = "{person}/{hand}/{finger}_{shot}.bmp"
    made = new(cli, pattern, "--split", "20,40,40", "--enrol", 2)
    assert "61 files: 12 train, 32 enrol, 16 probe, 1 not used (no pattern matches them)" in made.stdout
    assert "'odd.png'" in made.stdout and "candy-bio verify data-protocol" in made.stdout
    assert sorted(Path("data").rglob("*")) == before and Path("data-protocol/dataset.toml").exists()
    assert not any(
        cell.startswith("=") for path in Path().glob("*/*/*.csv") for cell in path.read_text().split(",")
    )
    assert "not overwritten" in new(cli, pattern).stderr
    Path("data").rename("moved")
    assert "does not exist" in cli("protocols", "show", "data-protocol").stderr
    (protocol,) = verification_protocols("data-protocol", data="moved")
    groups = [protocol.train, *(trials.probes for trials in protocol.groups.values())]
    assert sorted(person for rows in groups for person in set(rows["person"])) == sorted(PEOPLE)
    assert [trial_counts(trials) for trials in protocol.groups.values()] == [(8, 56, 0)] * 2
    assert set(protocol.groups["dev"].probes["shot"]) == {"10"} and protocol.anatomy == "finger"
    monkeypatch.chdir("moved")
    assert "inside the data folder" in cli("protocols", "new", ".", "--pattern", pattern).stderr


def test_an_unknown_field_never_merges_two_fingers(cli):
    tree(f"{p}_{digit}_{n}.png" for p, digit, n in product("ab", "xy", "12"))
    pattern = "{person}_{digit}_{shot}.png"
    assert "a_x_1.png and a_y_1.png have the same person, shot" in new(cli, pattern).stderr
    assert "4 subjects" in new(cli, pattern, "--subject", "person,digit").stdout
    assert "2 subjects" in new(cli, pattern, "--where", "digit=x", "--out", "x").stdout


def test_the_visit_that_enrols_does_not_probe(cli):
    tree(f"{p}_{visit}_{n}.png" for p, visit, n in product("ab", "12", "123"))
    new(cli, "{person}_{session}_{shot}.png")
    assert verification_protocols("data-protocol")[0].groups["dev"].probes["visit"].tolist() == ["2"] * 6


def test_pad_groups_share_out_the_targets(cli):
    tree([*(f"good/{p}.png" for p in PEOPLE), *(f"print/{p}.png" for p in "abc")])
    assert "--bona-fide" in new(cli, "{species}/{person}.png", "--pad").stderr
    assert new(cli, "{species}/{person}.png", "--pad", "--bona-fide", "good").returncode == 0
    groups = pad_protocols("data-protocol")[0].groups.values()
    assert [rows["species"].value_counts().tolist() for rows in groups] == [[4, 1], [3, 1], [3, 1]]


def test_the_shots_of_one_capture_are_one_presentation(cli):
    fields = product(("real", "print"), "abc", ("old", "new"), "12", "123")
    tree("{}/{}_{}_{}_{}.png".format(*values) for values in fields)
    assert new(cli, "{species}/{person}_{sensor}_{capture}_{shot}.png", "--pad").returncode == 0
    rows = pad_protocols("data-protocol")[0].groups["eval"]
    shots = rows.groupby("presentation_id")["shot"].agg(list)
    assert len(shots) == 2 * 2 * 2 and all(sorted(map(int, own)) == [1, 2, 3] for own in shots)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--split", "half"], "three shares"),
        (["--split", "1,1,1"], "too few"),
        (["--split", "0,0,1"], "give dev a share"),
        (["--enrol", 2], "no image of dev is left to probe"),
        (["--enrol", "every"], 'a number from 1, or "each"'),
        (["--pad", "--enrol", 1], "--enrol is for verification"),
        (["--pad", "--impostors", "all"], "--impostors is for verification"),
        (["--all-pairs", "--enrol", 1], "leave out --enrol"),
        (["--bona-fide", "good"], "the words of {species} are: none"),
        (["--pattern", "{person}.bmp"], "--pattern {person}.bmp matches no file"),
        (["--annotation", "roi/{path}.txt"], "names no file that exists, such as roi/a_1.txt"),
        (["--closed-set", "--split", "0,1,1"], "must give a share to train"),
        (["--split", "1,0,1"], "1 training people are too few"),
        (["--where", "shot"], "FIELD=VALUE"),
        (["--where", "shot=3"], 'no sample has shot "3"'),
        (["--pad"], "no sample is an attack"),
    ],
)
def test_bad_options_write_nothing(cli, options, message):
    tree(f"{p}_{n}.png" for p, n in product("ab", "12"))
    assert message in new(cli, "{person}_{shot}.png", *options).stderr
    assert not Path("data-protocol").exists()


def test_protocols_are_built_in_python_from_captures():
    dataset = Candy(part=2, subjects=4)
    trials = make_verification_protocol(dataset, where={"wavelength": 950}).groups["eval"]
    assert trial_counts(trials) == (24, 24, 0) and set(trials.probes["capture"]) == {2, 3, 4, 5}
    protocol = make_pad_protocol(dataset.catalogue, anatomy="hand", where={"camera": "right"})
    assert protocol.pipeline == "normals-gmm" and protocol.origin.simulated
    assert {group: len(rows) for group, rows in protocol.groups.items()} == {"train": 160, "eval": 160}


def test_list_show_and_export(cli):
    assert all(
        name in cli("protocols", "list").stdout for name in ("RH_left_850", "utfvp/nom", "leave-one-out")
    )
    assert "24 mated, 24 non-mated" in cli("protocols", "show", "P5", "--subjects", 4).stdout
    assert "simulated" in cli("protocols", "export", "dorsal", "four", "--subjects", 4).stdout
    assert "12 bona fide, 12 attacks (artefact2)" in cli("protocols", "show", "four/artefact2").stdout
    assert "holds several protocols" in cli("protocols", "show", "four").stderr


def test_a_repeated_where_keeps_each_of_its_values(cli):
    tree(f"{p}_{hand}_{n}.png" for p, hand, n in product(("01", "02", "03"), "LR", "12"))
    options = ["--where", "person=1", "--where", "Person=03", "--where", "hand=left", "--where", "side=right"]
    assert new(cli, "{person}_{hand}_{shot}.png", *options).returncode == 0
    probes = verification_protocols("data-protocol")[0].groups["dev"].probes
    assert probes["subject_id"].tolist() == ["01_left", "01_right", "03_left", "03_right"]


def test_two_cameras_that_are_asked_for_are_both_kept():
    protocol = make_verification_protocol(Candy(subjects=2), where={"camera": ["left", "right"]})
    probes = protocol.groups["dev"].probes
    assert set(probes["camera"]) == {"left", "right"} and set(probes["capture"]) == {2, 3, 4, 5}


def test_file_names_cannot_steer_the_terminal(cli):
    tree(f"{kind}/\x1b[2J{p}_{n}.png" for kind, p, n in product(("real", "\x1b[31m"), "ab", "12"))
    results = [
        new(cli, "{species}/{person}_{shot}.png", *options)
        for options in ([], ["--pad", "-o", "pad"], ["--where", "\x1b=1", "-o", "none"])
    ]
    assert "[2Ja" in results[0].stdout and "[31m" in results[1].stdout and "no field" in results[2].stderr
    assert all((result.stdout + result.stderr).replace("\n", "").isprintable() for result in results)


@pytest.mark.parametrize("kind", ["--pad", "--vulnerability"])
def test_a_refusal_names_the_files_that_no_pattern_matches(cli, kind):
    tree(f"{p}/{place}/{n}.png" for p, place, n in product("abcd", ("real", "fake/paper"), "12"))
    error = " ".join(new(cli, "{person}/{species}/{shot}.png", kind).stderr.split())
    assert "all 8 are bona fide" in error
    assert "No pattern matches 8 of the files, such as 'a/fake/paper/1.png'" in error
