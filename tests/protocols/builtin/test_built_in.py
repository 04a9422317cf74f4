from dataclasses import replace

import pandas as pd
import pytest

from candy_bio.core.errors import InputError
from candy_bio.database import Candy
from candy_bio.protocols import export_protocol, pad_protocols, verification_protocols
from candy_bio.protocols.trials import shuffled, trial_counts


def test_p5_has_the_papers_shape_under_any_of_its_names():
    (protocol,) = verification_protocols(["protocols/P5", "p5", "RH_left_850"])
    assert (protocol.name, protocol.pipeline, protocol.origin.simulated) == ("P5", "candy", True)
    for trials, first in zip(protocol.groups.values(), (1, 61), strict=True):
        assert trials.references["person"].tolist() == [f"{n:03}" for n in range(first, first + 60)]
        assert set(trials.references["capture"]) == {1} and set(trials.probes["capture"]) == {2, 3, 4, 5}
        assert trial_counts(trials) == (720, 3 * 720, 0)
        assert set(trials.pairs.groupby("probe")["reference"].nunique()) == {4}
        assert trials.pairs["reference"].value_counts().between(25, 75).all()


def test_all_is_table_2():
    firsts = [p.groups["dev"].probes.iloc[0] for p in verification_protocols("all", subjects=4)]
    assert [f"{row['hand'][0]}{row['camera'][0]}{row['wavelength']}" for row in firsts] == [
        *("ll850", "ll950", "lr850", "lr950", "rl850", "rl950", "rr850", "rr950")
    ]


def test_seeded_choices_depend_on_the_seed_and_not_on_the_order_of_rows():
    rows = Candy(subjects=12).catalogue

    def pairs(data, **options):
        return verification_protocols("P1", data=data, **options)[0].groups["dev"].pairs

    assert pairs(rows).equals(pairs(rows[::-1])) and not pairs(rows).equals(pairs(rows, seed=1))
    assert pairs(rows, impostors="all") is None and len(pairs(rows, impostors=99)) == 6 * 12 * 6
    # Pinned: a change would alter every result that has been published with these protocols.
    assert "".join(shuffled("abcdef", 0)) == "efcbad"
    assert pairs(rows)["reference"].str[:3].tolist()[:4] == ["001", "006", "002", "003"]


def test_candy_pad_has_the_papers_shape():
    (protocol,) = pad_protocols([])
    assert (protocol.pipeline, protocol.criteria) == ("normals-gmm", ("eer", "apcer-pooled=1%"))
    assert list(protocol.levels.values()) == ["A"] * 4 + ["B"] * 10
    for rows in protocol.groups.values():
        attacks = rows[rows["species"] != ""]
        assert (rows["person"].nunique(), attacks["person"].nunique()) == (60, 10)
        assert (len(rows), len(attacks)) == (2000, 1400)
        assert set(rows["hand"]) == {"right"} and set(rows["camera"]) == {"left"}
    frames = rows["source"][0].load()
    assert frames.images.shape == (4, 480, 640) and list(frames.bands) == [850, 950]


def species(protocol):
    return [set(rows["species"]) - {""} for rows in protocol.groups.values()]


def test_unseen_species_are_kept_out_of_training():
    *each, a_to_b = pad_protocols(["candy/leave-one-out", "candy/without-b3", "candy/a-to-b"], subjects=4)
    assert len(each) == 14
    for protocol in each:
        train, evaluated = species(protocol)
        assert (
            evaluated == {protocol.name.removeprefix("candy/without-")}
            and len(train - evaluated) == len(train) == 13
        )
    assert [{name[0] for name in names} for names in species(a_to_b)] == [{"A"}, {"B"}]


def test_the_dorsal_protocols_have_156_images_a_class_and_group():
    protocols = pad_protocols("dorsal")
    assert ["".join(min(names)[-1] for names in species(p)) for p in protocols] == ["11", "22", "12", "21"]
    for rows in (rows for protocol in protocols for rows in protocol.groups.values()):
        assert rows["species"].value_counts().tolist() == [156, 156]
    assert protocols[0].groups["train"]["person"].max() == "026"


@pytest.mark.parametrize(
    ("name", "counts"), [("dorsal/vulnerability", (36, 108, 72)), ("candy/vulnerability", (8, 8, 70))]
)
def test_a_vulnerability_study_evaluates_people_whom_its_detector_never_saw(name, counts):
    (protocol,) = verification_protocols(name, subjects=4)
    probes = protocol.groups["eval"].probes
    assert trial_counts(protocol.groups["eval"]) == counts
    assert set(probes["person"]).isdisjoint(protocol.pad.groups["train"]["person"])
    for source, pad_source in zip(probes["source"], probes["pad_source"], strict=True):
        assert getattr(pad_source, "frames", [pad_source])[0].scene == source.scene
    swapped = dict(zip(("eval", "train"), protocol.pad.groups.values(), strict=True))
    with pytest.raises(InputError, match="in both PAD train and eval"):
        verification_protocols(replace(protocol, pad=replace(protocol.pad, groups=swapped)))


def tables(protocol):
    for group in protocol.groups.values():
        yield from (
            [group] if isinstance(group, pd.DataFrame) else [group.references, group.probes, group.pairs]
        )
    if getattr(protocol, "pad", None):
        yield from tables(protocol.pad)


@pytest.mark.parametrize(
    ("read", "name"),
    [
        (verification_protocols, "P2"),
        (verification_protocols, "candy/vulnerability"),
        (verification_protocols, "dorsal/vulnerability"),
        (pad_protocols, "candy"),
        (pad_protocols, "dorsal/artefact1-to-2"),
    ],
)
def test_an_exported_protocol_is_the_same_protocol(tmp_path, read, name):
    (before,) = read(name, subjects=4, seed=3)
    export_protocol(before, tmp_path / "exported")
    (after,) = read(tmp_path / "exported")
    for field in ("anatomy", "pipeline", "criteria", "origin", "levels"):
        assert getattr(after, field, None) == getattr(before, field, None)
    for made, reread in zip(tables(before), tables(after), strict=True):
        for column in made:
            text = made[column].dtype != object
            assert (made[column].astype(str) if text else made[column]).tolist() == reread[column].tolist()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("P9", {}, "neither a folder nor built in"),
        ("utfvp", {}, "utfvp/nom, utfvp/full"),
        ("candy", {}, "run it with `candy-bio pad`"),
        ("P5", {"data": "."}, "no dataset.toml, no captures"),
        ("P5", {"subjects": 0}, "--subjects is 0"),
        ("P5", {"impostors": "0"}, "--impostors is 0"),
        ("P5", {"anatomy": "finger", "subjects": 4}, "P5 is a protocol for hand"),
        (".", {}, "is not a protocol"),
    ],
)
def test_a_wrong_request_says_what_was_expected(tmp_path, monkeypatch, name, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        verification_protocols(name, **options)
