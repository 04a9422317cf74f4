import functools
import os
import sys

import cv2
import numpy as np
import pytest
from sklearn.preprocessing import StandardScaler

from candy_bio.baselines import load_pipeline
from candy_bio.baselines.named import BUILT_IN
from candy_bio.experiments.runtime import digest as digests
from candy_bio.experiments.runtime.digest import digest


def notebook(source):
    """What a cell defines as `step`."""
    names = {"__name__": "__main__", "np": np, "functools": functools}
    exec(source, names)
    return names["step"]


@pytest.mark.parametrize(
    "source",
    [
        "step = lambda x: x + {}",
        "SIZE = {}\nstep = lambda x: x + SIZE",
        "step = lambda x, size={}: x + size",
        "def helper():\n    return {}\nstep = lambda x: [helper() for _ in x]",
        "@functools.cache\ndef helper():\n    return {}\nstep = lambda x: helper()",
        "step = (lambda size: lambda x: x + size)({})",
        "def step(x):\n    return x + step.size\nstep.size = {}",
        "class Mine:\n    size = functools.cached_property(lambda self: {})\nstep = Mine()",
        "step = [np.sin, np.cos, np.tan][{}]",
        "import re\nstep = re.compile('a' * {})",
        "step = np.ma.masked_equal([1, 2], {})",
        "step = functools.partial(np.add, {})",
        "class Base:\n    size = property(lambda self: {})\nclass Mine(Base): pass\nstep = Mine()",
        "step = np.zeros(5000)\nstep[2500] = {}",
        "step = {{'a', 'b', {}}}",
    ],
)
def test_a_digest_repeats_and_follows_any_change(source):
    first, again, changed = (digest(notebook(source.format(value))).text for value in (1, 1, 2))
    assert first == again != changed


def test_an_object_that_hides_its_state_is_known_by_a_trial():
    hidden = cv2.createCLAHE()
    assert digest(hidden, lambda: b"1") == digest(hidden, lambda: b"1") != digest(hidden, lambda: b"2")


def test_what_a_step_has_learnt_counts():
    first, again, changed = (digest(StandardScaler().fit([[0], [top]])).text for top in (1, 1, 2))
    assert first == again != changed


def test_a_path_counts_by_its_content(tmp_path):
    (tmp_path / "weights").write_text("1")
    before = digest(tmp_path / "weights")
    (tmp_path / "weights").write_text("2")
    assert digest(tmp_path / "weights") != before


def test_an_installed_package_of_the_users_is_followed_too(tmp_path, monkeypatch):
    (tmp_path / "plugin").mkdir()
    (tmp_path / "plugin" / "__init__.py").write_text("one, two = lambda x: x + 1, lambda x: x + 2")
    (tmp_path / "plugin" / "helper.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(digests, "_INSTALLED", (*digests._INSTALLED, str(tmp_path)))
    import plugin

    one, two = digest(plugin.one), digest(plugin.two)
    os.utime(tmp_path / "plugin" / "helper.py", (4e9, 4e9))
    assert len({one.text, two.text, digest(plugin.one).text}) == 3
    assert one.user_modules == {sys.modules.pop("plugin").__name__}


@pytest.mark.parametrize(("task", "name"), [(task, name) for task in BUILT_IN for name in BUILT_IN[task]])
def test_built_in_pipelines_hold_no_code_of_the_users(task, name):
    assert not digest(load_pipeline(name, "hand", task)).user_modules
