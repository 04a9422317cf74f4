import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from candy_bio.core.errors import InputError
from candy_bio.database import open_dataset

PICTURE = cv2.resize(np.random.default_rng(0).integers(0, 256, (6, 8), dtype=np.uint8), (64, 48))


def write_video(path):
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, (64, 48))
    for frame in (0 * PICTURE, PICTURE, 0 * PICTURE):
        video.write(np.dstack([frame] * 3))
    video.release()


def write_archive(path):
    (inside := path.parent.parent / "inside").mkdir(exist_ok=True)
    Image.fromarray(PICTURE).save(inside / "1.png")
    name, _, ending = str(path).rpartition("_1.")
    shutil.make_archive(f"{name}_1", {"zip": "zip", "tar.gz": "gztar"}[ending], inside)


@pytest.mark.parametrize(
    ("ending", "write", "new_ending"),
    [
        (".avi", write_video, ".avi.png"),
        (".AVI", write_video, ".avi.png"),
        (".npy", lambda path: np.save(path, PICTURE.astype(float)), ".npy.tif"),
        (".gif", Image.fromarray(PICTURE).save, ".gif.png"),
        (".zip", write_archive, ".zip.files/"),
        (".tar.gz", write_archive, ".tar.gz.files/"),
    ],
)
def test_the_advice_for_files_that_are_not_read_works(tmp_path, cli, ending, write, new_ending):
    (folder := tmp_path / "ann's data").mkdir()
    for person in ("ann", "bob"):
        write(folder / f"{person}_1{ending}")
    result = cli("protocols", "new", folder, "--pattern", "{person}_{shot}" + ending, "--anatomy", "finger")
    advice, _, code = result.stderr.partition("\n\n")
    assert result.returncode == 1 and "not read as samples" in advice and f"in {new_ending}" in advice
    assert code in cli("database", "check", folder, "--pattern", "{person}_{shot}" + ending).stdout
    exec(code, {})
    within = "1.png" if new_ending.endswith("/") else ""
    catalogue = open_dataset(folder, pattern="{person}_{shot}" + new_ending + within).catalogue
    assert catalogue["person"].tolist() == ["ann", "bob"]
    picture = catalogue["source"][0].load()
    assert np.abs(np.atleast_3d(picture)[..., 0] - PICTURE.astype(int)).mean() < 3


@pytest.mark.parametrize(
    ("file", "pattern"),
    [
        ("a.mat", "{person}.mat"),
        ("a.xyz", "{person}.xyz"),
        ("a.mp4", "{person}.*"),
        ("a.zip", "a.zip/{person}.png"),
    ],
)
def test_any_such_file_is_named(tmp_path, file, pattern):
    (tmp_path / file).touch()
    with pytest.raises(InputError, match=f"such as {file}, are not read as samples"):
        open_dataset(tmp_path, pattern=pattern)


def test_a_video_among_pictures_is_counted_as_left_out(tmp_path):
    for name in ("ann.png", "bob.avi", "notes.txt"):
        (tmp_path / name).touch()
    assert open_dataset(tmp_path, pattern=["{person}.png", "{person}.avi"]).unmatched == ["bob.avi"]
    with pytest.raises(InputError, match="nothing in"):
        open_dataset(tmp_path, pattern="{person}_{shot}.png")
