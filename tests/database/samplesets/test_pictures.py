import pickle
from itertools import product
from types import SimpleNamespace

import cloudpickle
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.database import Candy, Dorsal, ImageFile, open_dataset, read_image
from candy_bio.database.dataset import as_dataset
from candy_bio.protocols import make_verification_protocol, verification_protocols
from candy_bio.simulation.catalogues import MAX_SUBJECTS

PATTERN = "{person}_{hand}{shot}.png"


@pytest.fixture
def folder(images):
    return images(f"{person}_{hand}{shot}.png" for person, hand, shot in product("abc", "LR", "12"))


def test_choosing_and_grouping_read_no_pixels(folder, monkeypatch):
    monkeypatch.setattr(ImageFile, "load", None)
    samples = open_dataset(folder, pattern=PATTERN).samples()
    assert dict(samples["image"].sizes) == {"sample": 12, "y": 6, "x": 8}
    assert samples.sel(person=["a", "c"], hand="left").sel(shot=2).key.values.tolist() == [
        "a_L2.png",
        "c_L2.png",
    ]
    assert samples.where(samples.person == "b", drop=True).sel(shot=slice(2, None)).sizes["sample"] == 2
    assert {name: part.sizes["sample"] for name, part in samples.groupby("hand")} == {"left": 6, "right": 6}
    assert samples.groupby("person").mean().image.shape == (3, 6, 8)
    joined = xr.concat([samples.sel(person="c"), samples.sel(person="a")], "sample")
    assert joined.sel(hand="left", shot=1).person.values.tolist() == ["c", "a"]
    with pytest.raises(KeyError, match="person='z'"):
        samples.sel(person="z")


def test_the_graph_survives_pickling(folder):
    samples = pickle.loads(pickle.dumps(open_dataset(folder, pattern=PATTERN).samples().sel(key="b_R1.png")))
    np.testing.assert_array_equal(samples.image.values[0], read_image(folder / "b_R1.png"), strict=True)


def test_mixed_sizes_colour_and_a_broken_file(folder, images):
    images(["d_L1.png"], shape=(9, 4)), images(["d_L2.png"], shape=(6, 8, 3))
    (folder / "d_R1.png").write_text("broken")
    samples = open_dataset(folder, pattern=PATTERN).samples()
    colour = read_image(folder / "d_L2.png")
    assert samples.image.shape == (15, 9, 8)
    np.testing.assert_array_equal(samples.colour[13, :6], colour)
    tall, mixed, broken = as_dataset(samples + 0).catalogue["source"][12:]
    np.testing.assert_array_equal(tall.load(), read_image(folder / "d_L1.png"))
    np.testing.assert_allclose(mixed.load(), colour.mean(axis=2), rtol=1e-6)
    with pytest.raises(AcquisitionError, match="not a readable"):
        broken.load()


@pytest.mark.parametrize("lazy", [True, False])
def test_changed_pixels_are_what_is_read_and_fingerprinted(folder, lazy):
    samples = open_dataset(folder, pattern=PATTERN, anatomy="finger").samples()
    changed = samples.assign(image=255 - samples.image).isel(x=slice(0, 4)).chunk(sample=5)
    before, after = (
        make_verification_protocol(data).groups["dev"].probes.iloc[-1]
        for data in (samples, changed if lazy else changed.compute())
    )
    source = cloudpickle.loads(cloudpickle.dumps(after["source"]))
    np.testing.assert_array_equal(source.load(), 255 - read_image(folder / "c_R2.png")[:, :4])
    assert source.fingerprint() != before["source"].fingerprint()
    assert b"a_L1.png" not in cloudpickle.dumps(after["source"])


def test_annotations_travel_with_a_sampleset(images):
    folder = images(["a_L1.png"])
    (folder / "a_L1.txt").write_text("1 1\n1 4\n2 4\n2 1")
    samples = open_dataset(folder, pattern=PATTERN, annotation="{path}.txt").samples()
    assert as_dataset(samples).catalogue["source"][0].load().mask.sum() == 8


def test_simulated_data_still_says_so_after_arithmetic():
    samples = Candy(subjects=4).samples()
    assert samples.image.shape == (4 * 2 * 5 * 29, 480, 640)
    (protocol,) = verification_protocols("P5", data=(samples.image * 2).drop_attrs())
    assert protocol.origin.simulated and len(protocol.groups["eval"].probes) == 24
    assert as_dataset(Dorsal(subjects=4).catalogue).origin.simulated


def test_what_is_not_a_sampleset_is_refused():
    for data in (np.zeros(3), xr.Dataset({"image": ("sample", [1])})):
        with pytest.raises(InputError, match="sampleset"):
            as_dataset(data)


def test_a_sampleset_comes_back_from_a_dataset_that_was_made_of_it():
    samples = Candy(subjects=2).samples().sel(role="vein", camera="left", shot=1, capture=1)
    halved = samples.assign(image=samples.image // 2, mask=samples.image > 100)
    again = Candy(halved).samples()
    assert again.key.values.tolist() == samples.key.values.tolist() and again.simulated
    np.testing.assert_array_equal(again.image[1], samples.image[1] // 2)
    np.testing.assert_array_equal(again["mask"][1], samples.image[1] > 100)
    assert as_dataset(Candy(halved).catalogue).origin.simulated


def test_a_source_of_the_users_need_only_load():
    catalogue = pd.DataFrame(
        {"key": ["a"], "person": [1], "source": [SimpleNamespace(load=lambda: np.eye(3))]}
    )
    np.testing.assert_array_equal(as_dataset(catalogue).samples().image, [np.eye(3)])


def test_the_simulator_has_one_limit_on_people():
    with pytest.raises(
        InputError, match=f"--subjects is {MAX_SUBJECTS + 1}, but must be from 2 to {MAX_SUBJECTS:,}"
    ):
        Dorsal(subjects=MAX_SUBJECTS + 1)


def assigned(samples):
    samples["image"][0, 0, 0] = 7
    return samples


@pytest.mark.parametrize(
    "change",
    [
        lambda samples: samples.isel(x=slice(None, None, -1)),
        lambda samples: samples.rename(x="y", y="x"),
        lambda samples: samples.assign(image=samples.image.roll(sample=1)),
        lambda samples: samples.roll(x=3).chunk(x=-1),
        lambda samples: samples.isel(y=[0, 1, 2, 3, 5, 4]),
        assigned,
    ],
)
def test_a_change_that_keeps_the_shape_is_not_taken_for_a_selection(folder, change):
    samples = change(open_dataset(folder, pattern=PATTERN).samples())
    loaded = as_dataset(samples).catalogue["source"][0].load()
    np.testing.assert_array_equal(loaded, samples.image.transpose("sample", "y", "x")[0])
    assert not np.array_equal(loaded, read_image(folder / "a_L1.png"))
