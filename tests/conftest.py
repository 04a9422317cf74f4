import importlib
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


@pytest.fixture
def shrink_blocks(monkeypatch):
    """Call it, and a few hundred trials are treated as many millions are."""

    def shrink():
        # A module that came later would keep the small value.
        for name in ("experiments.experiment", "reports.folder", "reports.pictures", "protocols.summary"):
            importlib.import_module(f"candy_bio.{name}")
        for name, module in list(sys.modules.items()):
            if name.startswith("candy_bio.") and "LARGE" in vars(module):
                monkeypatch.setattr(module, "LARGE", 100)
        monkeypatch.setattr("candy_bio.metrics.blocks.BLOCK", 251)
        monkeypatch.setattr("candy_bio.metrics.blocks._SORTED_AT_ONCE", 4000)
        monkeypatch.setattr("candy_bio.metrics.curves._SEARCHED_AT_ONCE", 300)
        monkeypatch.setattr("candy_bio.metrics.io.columnar._GROUP_TRIALS", 97)

    return shrink


@pytest.fixture
def small_blocks(shrink_blocks):
    shrink_blocks()
