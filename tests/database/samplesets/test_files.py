import h5py
import numpy as np
import pytest
import xarray as xr

from candy_bio import InputError
from candy_bio.database import Candy, open_dataset, open_samples, save_samples
from candy_bio.database.dataset import as_dataset


@pytest.fixture
def samples(images):
    folder = images(["007_L1.png", "007_R1.png", "zoë_L1.png"])
    return open_dataset(folder, pattern="{person}_{hand}{shot}.png", anatomy="dorsal").samples()


@pytest.mark.parametrize("save", [save_samples, xr.Dataset.to_netcdf])
def test_a_sampleset_comes_back_lazy_and_with_its_index(samples, tmp_path, save):
    save(samples, tmp_path / "kept.nc")
    again = open_samples(tmp_path / "kept.nc")
    assert again.image.chunks[0] == (1, 1, 1) and as_dataset(again).anatomy == "dorsal"
    chosen = again.sel(person="007", hand="right").image.values
    np.testing.assert_array_equal(chosen, samples.image[1:2].values, strict=True)
    assert again.person.values.tolist() == ["007", "007", "zoë"]


def test_simulated_frames_still_say_so(tmp_path):
    save_samples(Candy(subjects=2).samples().isel(sample=[0, 9]), tmp_path / "kept.nc")
    assert as_dataset(tmp_path / "kept.nc").origin.simulated


def test_a_file_is_never_replaced_or_left_half_written(samples, tmp_path):
    save_samples(samples, tmp_path / "kept.nc")
    with pytest.raises(InputError, match="already exists"):
        save_samples(samples, tmp_path / "kept.nc")
    next(tmp_path.rglob("007_R1.png")).write_text("broken")
    with pytest.raises(InputError, match=r"007_R1\.png"):
        save_samples(samples, tmp_path / "half.nc")
    assert [path.name for path in tmp_path.glob("*.nc")] == ["kept.nc"]


def test_a_damaged_foreign_or_newer_file_is_refused(samples, tmp_path):
    save_samples(samples, tmp_path / "newer")
    (tmp_path / "cut").write_bytes((tmp_path / "newer").read_bytes()[:900])
    with h5py.File(tmp_path / "newer", "r+") as file:
        file.attrs["format_version"] = 2
    xr.Dataset({"rain": ("day", [1.0])}).to_netcdf(tmp_path / "foreign")
    messages = {"newer": "version 2", "cut": "damaged", "foreign": "no sampleset", "none": "not a file"}
    for name, message in messages.items():
        with pytest.raises(InputError, match=message):
            open_samples(tmp_path / name)
