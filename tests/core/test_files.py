import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from candy_bio.core.errors import InputError
from candy_bio.core.files import atomic_file, atomic_folder, require_unused


@pytest.mark.parametrize("atomic", [atomic_file, atomic_folder])
def test_an_interrupted_write_leaves_nothing(tmp_path, atomic):
    with pytest.raises(KeyboardInterrupt), atomic(tmp_path / "new"):
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_a_file_that_appears_meanwhile_is_not_replaced(tmp_path):
    with pytest.raises(InputError, match="already exists"), atomic_file(tmp_path / "a") as scratch:
        scratch.write_text("mine")
        (tmp_path / "a").write_text("theirs")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["theirs"]


def test_only_an_empty_folder_is_taken_over(tmp_path):
    with atomic_folder(tmp_path) as scratch:
        (scratch / "a").write_text("first")
    with pytest.raises(InputError, match="already exists"), atomic_folder(tmp_path):
        pass
    assert (tmp_path / "a").read_text() == "first"


def test_what_a_killed_writer_left_is_not_in_the_way(tmp_path):
    (tmp_path / "runs/.partial-killed").mkdir(parents=True)
    with atomic_folder(tmp_path / "runs") as scratch:
        (scratch / "a").write_text("mine")
    assert sorted(path.name for path in (tmp_path / "runs").iterdir()) == [".partial-killed", "a"]


def test_the_working_folder_is_not_swapped_for_another(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="name a new folder inside it"), atomic_folder(Path()):
        pass


@pytest.mark.parametrize("atomic", [atomic_file, atomic_folder])
def test_a_full_disk_is_reported_under_the_name_that_was_asked_for(tmp_path, atomic):
    with pytest.raises(OSError, match="new'"), atomic(tmp_path / "new"):
        raise OSError(errno.ENOSPC, "No space left on device")


def test_a_mounted_drive_is_told_without_what_windows_lacks(tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "is_mount", None)
    require_unused(tmp_path)
    monkeypatch.setattr("os.path.ismount", lambda path: path == tmp_path.resolve())
    with pytest.raises(InputError, match="mounted drive"):
        require_unused(tmp_path)


KILLED = """
import os, pathlib
from candy_bio.core.files import atomic_file, atomic_folder
with atomic_file(pathlib.Path("a.csv")), atomic_folder(pathlib.Path("run")) as scratch:
    (scratch / "scores.csv").touch()
    os._exit(9)
"""


@pytest.mark.parametrize("atomic", [atomic_file, atomic_folder])
def test_the_next_writer_deletes_what_a_killed_one_left_and_nothing_else(tmp_path, atomic):
    with atomic_folder(tmp_path / "alive") as scratch:
        subprocess.run([sys.executable, "-c", KILLED], cwd=tmp_path)
        assert len(list(tmp_path.iterdir())) == 3
        users, elsewhere, long_ago = ".partial-download", ".partial-00000000-7-a", ".partial-00000000-8-a"
        for name in (users, elsewhere, long_ago):
            (tmp_path / name).mkdir()
        for name in (users, long_ago, scratch):
            os.utime(tmp_path / name, (0, 0))
        with atomic(tmp_path / "new"):
            pass
        assert {path.name for path in tmp_path.iterdir()} == {scratch.name, users, elsewhere, "new"}
