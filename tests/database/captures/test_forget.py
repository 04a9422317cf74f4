"""`database forget` deletes all of one person, and nothing else."""

import io
import itertools
import os
import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from candy_bio import transform
from candy_bio.baselines.regions import WholePicture
from candy_bio.database import Capture, open_dataset, write_capture
from candy_bio.rigs import load_rig

FORGET = ("database", "forget", "data", "ann", "--cache", "cache")


def frame(person, species=""):
    picture = np.random.default_rng(list(f"{person}{species}".encode())).integers(0, 256, (32, 32), np.uint8)
    picture[0, 0] = 255
    return picture


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and not path.is_symlink()}


@pytest.fixture
def data(tmp_path):
    for person, species in itertools.product(("ann", "anna", "bob"), ("", "print")):
        frames = {"main": [frame(person, species)]}
        write_capture(tmp_path / "data", Capture(load_rig("dorsal"), frames, person, "left", 1, species))
    entry = tmp_path / "cache/candy-bio-entries/00/of-an-earlier-release"
    entry.parent.mkdir(parents=True)
    entry.write_bytes(frame("ann").tobytes())
    (tmp_path / "cache/mine.txt").write_text("not an entry")
    return tmp_path / "data"


def others(data):
    return contents(data / "anna") | contents(data / "bob")


def test_no_byte_of_the_person_remains(cli, data, tmp_path):
    transform(WholePicture(), open_dataset(data).samples(), cache=tmp_path / "cache").compute()
    with h5py.File(data / "ann/left_1.h5") as file:
        stored = file["frames/main"].id.read_direct_chunk((0, 0, 0))[1]
    traces = stored, frame("ann").tobytes(), np.divide(frame("ann"), 255, dtype=np.float32).tobytes()
    (data / ".old").mkdir()
    shutil.copy(data / "ann/left_1.h5", data / ".old/renamed.bak")
    (data / "ann/.partial-00000000-1-a.h5").write_bytes(stored)
    (data / "ann/right_1.h5").write_bytes(stored)
    (data / ".preview.png").write_bytes(stored)
    before = others(data)

    def found():
        return [any(trace in content for content in contents(tmp_path).values()) for trace in traces]

    assert found() == [True] * 3
    result = cli(*FORGET, "--yes")
    assert found() == [False] * 3
    assert contents(data) == before
    assert not (data / "ann").exists()
    assert (tmp_path / "cache/mine.txt").exists()
    for words in ("left_1_print.h5  (attack print)", "Deleted 5 files of ann", "galleries", "models"):
        assert words in result.stdout


@pytest.mark.parametrize(("typed", "deleted"), [("", False), ("\n", False), ("n\n", False), ("y\n", True)])
def test_it_lists_first_and_deletes_only_once_confirmed(cli, data, tmp_path, monkeypatch, typed, deleted):
    before = contents(tmp_path)
    monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
    result = cli(*FORGET)
    assert "ann/left_1.h5" in result.stdout
    assert (contents(tmp_path) != before, result.returncode == 0) == (deleted, deleted)


@pytest.mark.parametrize("name", ["an", "*", "..", ".", "", "ann/", "data"])
def test_another_name_deletes_nothing(cli, data, tmp_path, name):
    before = contents(tmp_path)
    assert "no captures of" in cli("database", "forget", "data", name, "--cache", "cache", "--yes").stderr
    assert contents(tmp_path) == before


def test_what_is_not_surely_theirs_is_left_and_named(cli, data, tmp_path):
    (data / "bob/left_1.h5").rename(data / "ann/left_7.h5")
    (data / "ann/consent.pdf").write_text("signed")
    (data / "ann/left_1_print.h5").rename(data / "bob/left_2.h5")
    os.link(data / "ann/left_1.h5", tmp_path / "backup.h5")
    result = cli("database", "forget", "data", "ANN", "--cache", "cache", "--yes")
    assert sorted(path.name for path in (data / "ann").iterdir()) == ["consent.pdf", "left_7.h5"]
    assert not (data / "bob/left_2.h5").exists()
    for words in ("labelled as bob's", "consent.pdf  (not a capture", "hard link elsewhere"):
        assert words in result.stdout.partition("Not reached")[2]


@pytest.mark.parametrize(
    "linked", ["data/ann/left_1.h5", "data/ann", "cache/candy-bio-entries", "cache/candy-bio-entries/00"]
)
def test_no_link_is_followed(cli, data, tmp_path, linked):
    (outside := tmp_path / "outside").mkdir()
    (tmp_path / linked).rename(outside / "moved")
    (tmp_path / linked).symlink_to(outside / "moved")
    before = contents(outside)
    assert "which is not followed" in cli(*FORGET, "--yes").stdout
    assert contents(outside) == before


@pytest.mark.parametrize("steps", range(6))
def test_the_same_command_finishes_an_interrupted_one(cli, data, tmp_path, monkeypatch, steps):
    before, done = others(data), itertools.count()

    def interrupted(delete):
        def call(*arguments, **options):
            if next(done) >= steps:
                raise SystemExit(137)
            delete(*arguments, **options)

        return call

    with monkeypatch.context() as patch:
        for name in ("unlink", "rmdir"):
            patch.setattr(os, name, interrupted(getattr(os, name)))
        assert cli(*FORGET, "--yes").returncode == 137
    assert others(data) == before
    assert cli(*FORGET, "--yes").returncode == 0
    assert sorted(path.name for path in data.iterdir()) == ["anna", "bob"]
    assert contents(tmp_path) == before | {tmp_path / "cache/mine.txt": b"not an entry"}


def test_a_capture_of_the_first_release_is_found(cli, tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "stored/v1/captures", tmp_path / "data")
    (tmp_path / "cache").mkdir()
    assert cli("database", "forget", "data", "1", "--cache", "cache", "--yes").returncode == 0
    assert not list((tmp_path / "data").iterdir())


def test_a_live_template_of_the_person_is_named_and_left(cli, data, tmp_path):
    (tmp_path / "templates").mkdir()
    for name in ("Ann", "anna"):
        (tmp_path / f"templates/{name}.template").touch()
    printed = cli(*FORGET, "--yes").stdout
    assert "`candy-bio live remove Ann`" in printed and "anna.template" not in printed
    assert (tmp_path / "templates/Ann.template").exists()
