import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from candy_bio.core.errors import InputError
from candy_bio.rigs import load_rig
from candy_bio.simulation import SPECIES, Presentation, candy_catalogue, dorsal_catalogue


def test_part_1_has_the_papers_people_and_every_frame():
    table = candy_catalogue()
    people = table.drop_duplicates("person")
    assert len(table) == 120 * 2 * 5 * (14 + 14 + 1)
    assert table.key.is_unique
    assert people.gender.value_counts().to_dict() == {"male": 62, "female": 58}
    assert people.groupby(["gender", "age_group"]).size().between(18, 22).all()
    assert (table.light_z.notna() == (table.role == "photometric")).all()


def test_part_2_has_1400_attacks_on_20_targets_and_part_1s_right_hands():
    table = candy_catalogue(part=2)
    attacks = table[table.species != ""].drop_duplicates(["person", "species", "capture"])
    assert len(attacks) == 1400
    assert set(attacks.species) == set(SPECIES)
    assert (attacks.person.drop_duplicates() <= "060").value_counts().tolist() == [10, 10]
    assert list(table[table.species == ""].source) == list(candy_catalogue().query("hand == 'right'").source)


@pytest.mark.parametrize("subjects", [2, 3, 4, 9, 15, 31])
def test_each_half_of_the_people_has_a_target(subjects):
    targets = candy_catalogue(2, subjects).query("species != ''").person.astype(int)
    assert 1 <= targets.min() <= subjects // 2 < targets.max() <= subjects


def test_the_dorsal_set_has_624_real_images_and_624_artefacts():
    table = dorsal_catalogue()
    assert table.species.value_counts().to_dict() == {"": 624, "artefact1": 312, "artefact2": 312}
    assert table.key.is_unique


def test_the_frames_of_a_capture_and_camera_are_adjacent():
    views = candy_catalogue(2, 4)[["person", "hand", "species", "capture", "camera"]]
    assert (views != views.shift()).any(axis=1).sum() == len(views.drop_duplicates())


def test_a_source_loads_what_it_announces():
    for source in [*candy_catalogue(subjects=1).source[[0, 28]], *dorsal_catalogue(1).source[[0, 6]]]:
        frame = source.load()
        assert (frame.shape, frame.dtype) == (source.shape, source.dtype)
        assert 0.5 < frame.max() / source.camera.full_scale <= 1


def test_frames_do_not_depend_on_order_threads_or_the_number_of_people():
    def chosen(subjects):
        table = candy_catalogue(2, subjects).query("person == '002' and capture < 3 and camera == 'left'")
        return list(table.query("species in ('', 'B3', 'B4', 'B5')").source[::5])

    expected = [source.load() for source in chosen(2)]
    sources, order = (
        pickle.loads(pickle.dumps(chosen(4))),
        np.random.default_rng(0).permutation(len(expected)),
    )
    with ThreadPoolExecutor(3) as pool:
        for index, frame in zip(order, pool.map(lambda i: sources[i].load(), order), strict=True):
            np.testing.assert_array_equal(frame, expected[index])


def test_a_new_process_lists_frames_without_the_renderer_and_then_draws_the_same_pixels():
    script = (
        "import sys; from candy_bio.simulation import candy_catalogue\n"
        "source = candy_catalogue(subjects=1).source[0]\n"
        "print({'numba', 'cv2'} & set(sys.modules), source.fingerprint(), source.load().sum())"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    source = candy_catalogue(subjects=1).source[0]
    assert printed == f"set() {source.fingerprint()} {source.load().sum()}\n"


def test_every_frame_seed_and_rig_has_its_own_fingerprint():
    farther = load_rig().model_copy(update={"distance_mm": 120})
    tables = [candy_catalogue(2, 2), candy_catalogue(2, 2, seed=1), candy_catalogue(2, 2, rig=farther)]
    sources = [source for table in [*tables, dorsal_catalogue(2)] for source in table.source]
    assert len({source.fingerprint() for source in sources}) == len(sources)


def test_numpy_integers_name_the_same_presentation():
    assert repr(Presentation(np.int64(3), np.str_("left"), np.int32(2), np.str_("A1"))) == repr(
        Presentation(3, "left", 2, "A1")
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: candy_catalogue(part=3), "part 3"),
        (lambda: candy_catalogue(subjects=0), "subjects is 0"),
        (lambda: candy_catalogue(part=2, subjects=1), "takes 2 to"),
        (lambda: candy_catalogue(subjects=10**9), "2,000"),
        (lambda: dorsal_catalogue(subjects=2.5), "whole number"),
        (lambda: dorsal_catalogue(seed="one"), "seed is 'one'"),
        (lambda: Presentation(1, "both"), "left, right"),
        (lambda: Presentation(1, species="artefact1"), "A1, A2"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
