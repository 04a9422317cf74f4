"""One contract for every dataset. The public ones are stood in for by trees of the documented layout."""

import pickle
from itertools import product

import cv2
import numpy as np
import pytest

from candy_bio.database import Candy, Dorsal, open_dataset
from candy_bio.database.locations import DATASETS, PUBLIC
from candy_bio.protocols import pad_protocols, verification_protocols
from candy_bio.protocols.builtin.public import PLANS
from candy_bio.protocols.trials import trial_counts

FOUR = range(1, 5)
TREES = {
    "utfvp": [
        f"dataset/data/{p:04}/{p:04}_{f}_{t}_120509-141536.png"
        for p, f, t in product((10, 11, 28, 29, 60), range(1, 7), FOUR)
    ],
    "vera": [
        f"{crop}/{kind}/{p:03}-F/{p:03}_{side}_{t}.png"
        for crop, kind, p, side, t in product(
            ("full", "cropped"), ("bf", "pa"), (31, 32, 73, 124), "LR", "12"
        )
    ],
    "scut": [
        f"full/{group}/{kind}/{p}/{p}_1_1_0_{light}.bmp"
        for (p, group), kind, light in product(enumerate(("train", "dev", "Test")), ("real", "spoof"), "56")
    ],
    "sdumla": [f"{p:03}/Left/{f}_{n}.BMP" for p, f, n in product(FOUR, ("index", "Ring"), "12")],
    "mmcbnu": [
        f"{part}/{p:03}/R_Fore/0{n}.bmp" for part, p, n in product(("Captured images", "ROIs"), FOUR, "12")
    ],
    "fv-usm": [
        f"{visit}_session/{part}/{name.format(p)}_1/0{n}.jpg"
        for (visit, name), part, p, n in product(
            (("1st", "{:03}"), ("2nd", "vein{}")), ("raw_data", "extractedvein"), FOUR, "12"
        )
    ],
    "plusvein": [
        f"PLUS-FV3-{light}/{view}/01/{p:03}/PLUS-FV3-{light}_{view}_{p:03}_01_02_0{n}.png"
        for light, view, p, n in product(("Laser", "LED"), ("PALMAR", "DORSAL"), FOUR, "12")
    ],
    "wilches": [f"DB{d}/person_{p:03}_db{d}_L{n}.tif" for d, p, n in product("12", FOUR, "12")],
}


@pytest.fixture(scope="module")
def trees(tmp_path_factory):
    root = tmp_path_factory.mktemp("public")
    picture = cv2.imencode(".png", np.eye(4, dtype=np.uint8))[1].tobytes()
    for name, files in TREES.items():
        for file in (*files, "Thumbs.db", f"__MACOSX/{files[0]}"):
            path = root / name / "download" / file
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(picture)
    return root


@pytest.mark.parametrize("name", DATASETS)
def test_every_dataset_keeps_the_contract(trees, name):
    if name in PUBLIC:
        dataset = open_dataset(trees / name, name=name)
        assert len(dataset.catalogue) == len(TREES[name]) // (2 if name in ("mmcbnu", "fv-usm") else 1)
        assert dataset.description.citation and open_dataset(trees / name).description == dataset.description
    else:
        dataset = {"candy": Candy, "dorsal": Dorsal}[name](subjects=2)
    catalogue, samples = dataset.catalogue, dataset.samples()
    assert dataset.anatomy and dataset.origin.simulated == (name not in PUBLIC)
    assert catalogue["key"].is_unique and all(isinstance(person, str) for person in catalogue["person"])
    assert set(catalogue.get("hand", [])) <= {"left", "right"} and catalogue["capture"].dtype == np.int64
    source = pickle.loads(pickle.dumps(catalogue["source"][0]))
    assert source.fingerprint() == catalogue["source"][0].fingerprint()
    np.testing.assert_array_equal(samples.image[0], source.load())


@pytest.mark.parametrize("name", PLANS)
def test_every_public_protocol_opens_without_a_leak(trees, name):
    (protocol,) = (pad_protocols if PLANS[name].pad else verification_protocols)(
        name, data=trees / name.split("/")[0]
    )
    assert protocol.name == name and "dev" in protocol.groups


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("utfvp/nom", {"dev": (48, 528, 0), "eval": (48, 528, 0)}),
        ("utfvp/full", {"dev": (120 * 3, 120 * 116, 0)}),
        ("vera/nom", {"dev": (8, 56, 0)}),
        ("vera/vulnerability", {"dev": (2, 2, 2), "eval": (4, 12, 4)}),
        ("fv-usm/split", {"dev": (8, 8, 0), "eval": (8, 8, 0)}),
    ],
)
def test_trials_are_as_counted_by_hand(trees, name, counts):
    (protocol,) = verification_protocols(name, data=trees / name.split("/")[0])
    assert {group: trial_counts(trials) for group, trials in protocol.groups.items()} == counts


def test_the_published_groups(trees):
    (nom,) = verification_protocols("utfvp/nom", data=trees / "utfvp")
    references = nom.groups["dev"].references
    assert set(nom.train["person"]) == {"0010"} and set(references["capture"]) == {1, 2}
    assert sorted(set(references["subject_id"]))[:2] == ["0011_left_index", "0011_left_middle"]
    (pad,) = pad_protocols("vera/pad", data=trees / "vera")
    people = {group: set(rows["person"]) for group, rows in pad.groups.items()}
    assert people == {"train": {"031"}, "dev": {"032"}, "eval": {"073", "124"}}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """Every name of UTFVP, and of VERA's bona fide images. VERA's numbers have gaps."""
    root = tmp_path_factory.mktemp("whole")
    people = [number for number in range(1, 125) if number % 9 and number != 5]
    touch(
        root, (f"utfvp/{p:04}/{p:04}_{f}_{t}_1-1.png" for p, f, t in product(range(1, 61), range(1, 7), FOUR))
    )
    names = product(("full", "cropped"), people, "LR", "12")
    touch(root, (f"vera/{crop}/bf/{p:03}-M/{p:03}_{side}_{t}.png" for crop, p, side, t in names))
    return root


def touch(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


@pytest.mark.parametrize(
    ("name", "mated", "non_mated", "itself", "train"),
    [
        ("utfvp/full", 5760 - 1440, 1440 * 1440 - 5760, 1440, 0),
        ("utfvp/1vsall", 3900, 1300 * 1299 - 3900, 1300, 0),
        ("utfvp/nomLeftRing", 72, 36 * 36 - 72, 0, 40),
        ("utfvp/fullrightindex", 720, 240 * 236, 240, 0),
        ("vera/Fifty", 100, 9900, 0, 240),
        ("vera/Cropped-Fifty", 100, 9900, 0, 240),
        ("vera/B", 432 - 216, 46224, 216, 224 - 24),
        ("vera/Cropped-Full", 880 - 440, 192720, 440, 0),
    ],
)
def test_the_counts_are_the_published_ones_less_self_comparisons(
    whole, name, mated, non_mated, itself, train
):
    (protocol,) = verification_protocols(name, data=whole / name.split("/")[0])
    dev = protocol.groups["dev"]
    assert (*trial_counts(dev), dev.self_comparisons) == (mated, non_mated, 0, itself)
    assert (0 if protocol.train is None else len(protocol.train)) == train
    assert any(f"{itself:,} comparisons of an image with itself" in note for note in protocol.notes) == bool(
        itself
    )
    assert dev.probes["key"].str.startswith("cropped").all() == ("Cropped" in name)


def test_1vsall_leaves_out_the_published_fingers(whole):
    (protocol,) = verification_protocols("utfvp/1vsall", data=whole / "utfvp")
    evaluated = {key[5:11] for key in protocol.groups["dev"].probes["key"]}
    assert (
        not evaluated & {"0001_1", "0002_2", "0006_6", "0007_1", "0035_5"}
        and {"0036_6", "0001_2"} <= evaluated
    )
    assert "140 published training images are not used" in protocol.notes[0]


@pytest.mark.parametrize("groups", [{"train": 29, "dev": 40}, {"train": 29, "dev": 40, "test": 80}])
def test_veras_layout_by_group(tmp_path, groups):
    names = product(groups.items(), ("real", "spoof"), "LR", "12")
    touch(tmp_path, (f"full/{g}/{kind}/{p:03}-M/{p:03}_{side}_{t}.png" for (g, p), kind, side, t in names))
    (protocol,) = pad_protocols("vera/pad", data=tmp_path)
    counts = [rows["species"].value_counts().to_dict() for rows in protocol.groups.values()]
    assert counts == [{"": 4, "print": 4}] * len(groups) and len(protocol.notes) == 3 - len(groups)
    assert open_dataset(tmp_path).description.name == "VERA"


def test_wilches_in_two_formats_is_read_once_and_across_its_visits(tmp_path):
    touch(tmp_path, [*TREES["wilches"][1:], *(f"png/{name[:-3]}png" for name in TREES["wilches"])])
    keys = open_dataset(tmp_path).catalogue["key"].tolist()
    assert keys == [*TREES["wilches"][1:], "png/DB1/person_001_db1_L1.png"]
    dev = verification_protocols("wilches/db1-to-db2-all", data=tmp_path)[0].groups["dev"]
    assert (set(dev.references["release"]), set(dev.probes["release"])) == ({"1"}, {"2"})
    assert trial_counts(dev) == (16, 48, 0)


def test_real_files_give_the_trials_of_their_own_lists(real_data):
    (made,) = verification_protocols("wilches/all", data=real_data / "dorsal")
    assert trial_counts(made.groups["dev"]) == (414, 56_718, 0)
    fingers = open_dataset(real_data / "finger_mmcbnu", name="mmcbnu")
    assert "30 files, not the expected 6,000" in fingers.origin.description
