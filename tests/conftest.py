import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of real images and published scores, which is not part of the project."""
    folder = os.environ.get("CANDY_BIO_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs real data: set CANDY_BIO_TEST_DATA to its folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def prepared_data():
    """The real sets whose makers do not let them be passed on."""
    folder = os.environ.get("CANDY_BIO_PREPARED_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs finger_two_visits and hand_frames: set CANDY_BIO_PREPARED_DATA to their folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def _private_settings(tmp_path_factory):
    """Keep the tests away from the user's cache and configuration."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CANDY_BIO_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("CANDY_BIO_CONFIG", str(tmp_path_factory.mktemp("config") / "config.toml"))
        yield


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Run `candy-bio ARGUMENTS` in this process, from an empty folder."""
    from candy_bio.scripts.app import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["candy-bio", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capsys.readouterr()
        code = stopped.value.code
        if isinstance(code, str):
            code, err = 1, f"{err}{code}\n"
        return subprocess.CompletedProcess(arguments, code or 0, out, err)

    return run
