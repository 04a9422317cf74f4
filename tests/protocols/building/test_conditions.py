"""Protocols across conditions, open sets, unseen species and vulnerability, for a user's own folder."""

from itertools import product
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from candy_bio.core.errors import InputError
from candy_bio.database import Candy
from candy_bio.protocols import (
    export_protocol,
    leave_one_out,
    make_pad_protocol,
    make_verification_protocol,
    make_vulnerability_protocol,
    pad_protocols,
    verification_protocols,
)
from candy_bio.protocols.trials import trial_counts

PATTERN = "{person}/{sensor}_{species}_{visit}_{capture}.png"


@pytest.fixture
def new(cli):
    for parts in product("abcdef", ("old", "new"), ("real", "print", "glove"), "12", "12"):
        Path("data", parts[0]).mkdir(parents=True, exist_ok=True)
        Path("data/{}/{}_{}_{}_{}.png".format(*parts)).touch()
    return lambda *more: cli(
        "protocols", "new", "data", "--pattern", PATTERN, "--anatomy", "finger", "-o", "p", *more
    )


def names(rows):
    return sorted(key[2:-4].replace("_real", "") for key in rows["key"][rows["person"] == rows["person"][0]])


@pytest.mark.parametrize(
    ("options", "references", "probes"),
    [
        ("--enrol-where sensor=old --enrol 1", ["old_1_1"], ["new_1_1", "new_1_2", "new_2_1", "new_2_2"]),
        ("--probe-where sensor=old --where visit=2 --enrol 1", ["new_2_1"], ["old_2_1", "old_2_2"]),
        (
            "--where sensor=new --enrol-where session=2 --enrol 2",
            ["new_2_1", "new_2_2"],
            ["new_1_1", "new_1_2"],
        ),
        ("--where sensor=new --enrol-where visit=1 --probe-where visit=1", ["new_1_1"], ["new_1_2"]),
        (
            "--where sensor=new --enrol-where visit=1 --probe-where visit=1 --probe-where visit=2",
            ["new_1_1"],
            ["new_1_2", "new_2_1", "new_2_2"],
        ),
    ],
)
def test_each_side_has_its_condition(new, options, references, probes):
    assert new(*options.split()).stderr == ""
    for trials in verification_protocols("p")[0].groups.values():
        assert (names(trials.references), names(trials.probes)) == (references, probes)
        assert trial_counts(trials) == (3 * len(probes), 6 * len(probes), 0)


@pytest.mark.parametrize("options", ["--enrol-where visit=1", "--probe-where visit=2", "--enrol each"])
def test_each_enrolment_image_is_a_reference(new, options):
    made = new("--where", "sensor=new", *options.split())
    assert (
        "144 files: 12 enrol, 12 probe, 72 not used (left out by --where), 48 not used (attacks"
        in made.stdout
    )
    for trials in verification_protocols("p")[0].groups.values():
        assert (names(trials.references), names(trials.probes)) == (
            ["new_1_1", "new_1_2"],
            ["new_2_1", "new_2_2"],
        )
        assert trial_counts(trials) == (3 * 2 * 2, 6 * 6 - 12, 0)


@pytest.mark.parametrize(
    ("field", "enrols", "probes"), [("wavelength", 950, 850), ("camera", "left", "right")]
)
def test_another_view_of_the_enrolled_presentation_does_not_probe(field, enrols, probes):
    dev = make_verification_protocol(Candy(subjects=2), enrol_where={field: enrols}).groups["dev"]
    assert (set(dev.references[field]), set(dev.probes[field])) == ({enrols}, {probes})
    assert set(dev.references["capture"]) == {1}
    assert set(dev.probes["capture"]) == {2, 3, 4, 5} and len(dev.probes) == 4 * 4 * 3


def test_unenrolled_people_only_probe(new):
    assert "3 people (1 not enrolled)" in new("--where", "sensor=old", "--unenrolled", "30%").stdout
    assert [trial_counts(t) for t in verification_protocols("p")[0].groups.values()] == [(4, 8, 0)] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--enrol-where sensor=other", 'for --enrol-where: no sample has sensor "other"'),
        ("--probe-where device=old", "for --probe-where: there is no field device"),
        ("--where sensor=old --enrol-where sensor=old", "none is left to probe"),
        ("--where sensor=old --unenrolled 20", "a share under 1"),
        ("--where sensor=old --unenrolled some", "a share such as"),
        ("--pad --enrol-where sensor=old", "does not go with --pad"),
        ("--vulnerability --where sensor=old --split 0,1,0", "needs an eval group"),
    ],
)
def test_a_selector_that_cannot_work_writes_nothing(new, options, message):
    assert message in new(*options.split()).stderr and not Path("p").exists()


def test_each_species_of_a_folder_is_left_out_in_turn(new):
    new("--pad")
    found = {
        one.name: {group: set(rows["species"]) - {""} for group, rows in one.groups.items()}
        for one in pad_protocols("p/leave-one-out")
    }
    assert found == {
        "p/without-glove": {"train": {"print"}, "dev": {"print"}, "eval": {"glove"}},
        "p/without-print": {"train": {"glove"}, "dev": {"glove"}, "eval": {"print"}},
    }
    assert [one.name for one in pad_protocols("p/without-Print")] == ["p/without-print"]
    with pytest.raises(InputError, match="the species in eval are glove, print"):
        pad_protocols("p/without-wax")
    with pytest.raises(InputError, match="leaving one out needs two"):
        pad_protocols("dorsal/artefact1/leave-one-out", subjects=2)


@pytest.mark.parametrize(("impostors", "non_mated"), [("all", 12), (1, 6)])
def test_attacks_of_a_folder_probe_only_their_target(new, impostors, non_mated):
    made = new("--vulnerability", "--where", "sensor=old", "--enrol", 2, "--impostors", impostors)
    assert "candy-bio vulnerability p" in made.stdout
    (protocol,) = verification_protocols("p")
    assert [trial_counts(trials) for trials in protocol.groups.values()] == [(6, non_mated, 24)] * 2
    evaluated = protocol.groups["eval"]
    attacks = evaluated.pairs.merge(
        evaluated.probes[evaluated.probes["species"] != ""], left_on="probe", right_on="template_id"
    )
    assert (attacks["reference"] == attacks["subject_id"]).all()
    assert evaluated.probes["pad_source"].equals(evaluated.probes["source"])


def test_a_detector_of_captures_reads_the_probes_own_presentation(tmp_path):
    export_protocol(make_vulnerability_protocol(Candy(part=2, subjects=4)), tmp_path / "p")
    probes = verification_protocols(tmp_path / "p")[0].groups["eval"].probes
    scenes = [(row.source.scene, row.pad_source.frames[0].scene) for row in probes.itertuples()]
    assert len(scenes) == 2 * 12 + 70 * 3 and all(seen == evaluated for seen, evaluated in scenes)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(9, 14), st.integers(0, 1000), st.sampled_from([(0, 1, 1), (1, 1, 1)]), st.floats(0, 0.6))
def test_no_evaluated_person_trains_or_sets_a_threshold(people, seed, split, unenrolled):
    fields = product(map(str, range(people)), ("", "print", "glove"), (1, 2))
    rows = pd.DataFrame(fields, columns=["person", "species", "visit"])
    rows = rows.assign(key=rows.index.astype(str), source=None)
    options = {"anatomy": "finger", "split": split, "seed": seed}
    crossed = make_verification_protocol(rows, enrol_where={"visit": 2}, unenrolled=unenrolled, **options)
    attacked = make_vulnerability_protocol(rows, **options)
    for protocol in (crossed, attacked):
        *earlier, references, probes = protocol.catalogues
        earlier += [protocol.train] * (protocol.train is not None)
        earlier += (
            [one for name, one in protocol.pad.groups.items() if name != "eval"] if protocol.pad else []
        )
        evaluated, used = set(references["person"]) | set(probes["person"]), set(pd.concat(earlier)["person"])
        assert not evaluated & used and len(evaluated | used) == people
    for protocol in leave_one_out(make_pad_protocol(rows, anatomy="finger", seed=seed)):
        *earlier, evaluated = protocol.catalogues
        assert not set(evaluated["person"]) & set(pd.concat(earlier)["person"])
        assert set(evaluated["species"]) & set(pd.concat(earlier)["species"]) == {""}
