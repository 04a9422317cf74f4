import functools
import re
import sys
from importlib import metadata
from pathlib import Path

import cv2
import numpy as np
import pytest
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from candy_bio.baselines import CosineMatcher, FunctionMatcher, TorchStep, load_pipeline
from candy_bio.baselines.named import BUILT_IN
from candy_bio.runtime import digest
from candy_bio.runtime.digest import is_built_in, state_digest


@functools.cache
def remembered(reference, probe):
    return 0


def adding(amount):
    return lambda X: X + amount


@pytest.mark.parametrize(
    "make",
    [
        lambda value: StandardScaler().fit([[0], [value]]),
        lambda value: FunctionTransformer([np.sin, np.cos, np.tan][value]),
        lambda value: FunctionTransformer(adding(value)),
        lambda value: np.eye(1, 5000, 2500) * value,
        lambda value: np.ma.masked_equal([1, 2], value),
        lambda value: {"a": ("b", str(value))},
    ],
)
def test_a_digest_repeats_and_follows_any_change_of_state(make):
    first, again, changed = (state_digest(make(value)) for value in (1, 1, 2))
    assert first == again != changed


def test_a_networks_weights_count():
    torch = pytest.importorskip("torch")
    step = TorchStep(torch.nn.Linear(2, 2))
    before = state_digest(step)
    step.module.bias.data += 1
    assert is_built_in(step) and state_digest(step) != before


@pytest.mark.parametrize("hidden", [cv2.createCLAHE(), np.random.default_rng(0)])
def test_hidden_state_has_no_digest(hidden):
    assert state_digest([hidden]) is None


def test_a_path_counts_by_its_content(tmp_path):
    (tmp_path / "weights").write_text("1")
    before = state_digest(tmp_path / "weights")
    (tmp_path / "weights").write_text("2")
    assert state_digest(tmp_path / "weights") != before


def test_our_step_with_anyone_elses_code_in_it_is_not_ours():
    class Mine(CosineMatcher):
        pass

    matchers = map(FunctionMatcher, [lambda r, p: 0, remembered, cv2.norm])
    assert not any(map(is_built_in, [Mine(), StandardScaler(), *matchers]))


@pytest.mark.parametrize(("task", "name"), [(task, name) for task in BUILT_IN for name in BUILT_IN[task]])
def test_every_step_of_a_built_in_pipeline_is_known_as_such(task, name):
    assert all(map(is_built_in, load_pipeline(name, "hand", task)))


@pytest.mark.parametrize("library", ["onnxruntime", "pillow", "llvmlite"])
def test_another_version_of_a_library_gives_other_keys(monkeypatch, library):
    before, installed = digest.installation_digest(), metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: "0.0" if name == library else installed(name))
    monkeypatch.setattr(digest, "versions", digest.versions.__wrapped__)
    assert digest.installation_digest.__wrapped__() != before


def test_the_key_covers_every_library_that_reads_or_computes_a_sample():
    computes_nothing = {
        "huggingface_hub",
        "lazy_loader",
        "onnx",  # `train finder` reads its starting weights with it
        "platformdirs",
        "pydantic",
        "threadpoolctl",
        "tomli_w",
        "xxhash",
    }
    package = Path(digest.__file__).parents[1]
    parts = ("baselines", "database", "imaging", "simulation")
    code = "".join(path.read_text() for part in parts for path in (package / part).rglob("*.py"))
    imported = set(
        re.findall(r"^ *(?:from (?=[\w.]+ import )|import (?=[\w.]+(?: as \w+)?$))(\w+)", code, re.M)
    )
    libraries = imported - sys.stdlib_module_names - {"candy_bio", "cv2"} - computes_nothing
    assert "onnxruntime" in libraries and libraries <= digest.LIBRARIES.keys()
