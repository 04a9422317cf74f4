import os
import shutil
import stat
import sys

import numpy as np
import pytest

from candy_bio.core.errors import InputError
from candy_bio.experiments.runtime.cache import Cache, key_of

TRIAL_CALLS = 3


def entries(study):
    return [path for path in (study.root / "cache").rglob("*") if path.is_file()]


def assert_as_if_uncached(study, before, **options):
    cached = study.scores(**options)
    assert not np.array_equal(cached, before, equal_nan=True)
    np.testing.assert_array_equal(cached, study.scores(cache=study.root / "other", **options))


def test_a_second_run_reads_no_images_beyond_the_trial(study):
    first = study.scores()
    study.calls()
    np.testing.assert_array_equal(study.scores(), first)
    assert len(study.calls()) == TRIAL_CALLS


def test_a_replaced_image_is_noticed_though_its_time_is_unchanged(study):
    before, status = study.scores(), study.image(3, 2).stat()
    shutil.copy(study.image(9, 0), study.image(3, 2))
    os.utime(study.image(3, 2), ns=(status.st_atime_ns, status.st_mtime_ns))
    assert_as_if_uncached(study, before)


def test_a_repaired_image_is_scored(study):
    whole = study.image(3, 2).read_bytes()
    study.image(3, 2).write_bytes(whole[:90])
    assert np.isnan(study.scores()).sum() == 4
    study.image(3, 2).write_bytes(whole)
    assert not np.isnan(study.scores()).any()


def test_a_changed_parameter_is_noticed(study):
    assert_as_if_uncached(study, study.scores(), settings={"centre__power": 3})


# These change the result for one late sample only, so that the trial run cannot be what notices.
RARE = "def step(X):\n    return [x + {} * (x.tobytes() == MARKED) for x in X]\n"
ENDING = "pipeline = make_pipeline(Whole(), FunctionTransformer(step), CosineMatcher())\n"


def marked(study):
    return (
        "from candy_bio.imaging import normalise\nimport cv2\n"
        f"MARKED = normalise(cv2.imread({str(study.image(3, 2))!r}, 0)).tobytes()\n"
    )


def test_edited_code_is_noticed(study):
    study.write_pipeline(marked(study) + RARE.format(1) + ENDING)
    before = study.scores()
    study.write_pipeline(marked(study) + RARE.format(2) + ENDING)
    assert_as_if_uncached(study, before)


@pytest.mark.parametrize("use", ["toy_helper.amount()", "__import__('toy_helper').amount()"])
def test_an_edited_module_that_the_code_imports_is_noticed(study, monkeypatch, use):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(study.root)
    imports = "import toy_helper\n" if use.startswith("toy") else ""
    study.write_pipeline(imports + marked(study) + RARE.format(use) + ENDING)
    (study.root / "toy_helper.py").write_text("def amount():\n    return 1\n")
    before = study.scores()
    (study.root / "toy_helper.py").write_text("def amount():\n    return 2\n")
    del sys.modules["toy_helper"]
    assert_as_if_uncached(study, before)
    del sys.modules["toy_helper"]


def test_a_changed_file_that_the_code_reads_is_noticed(study):
    study.write_pipeline(
        "step = lambda X: X + float(Path(__file__).with_name('weights').read_text())\n" + ENDING
    )
    (study.root / "weights").write_text("1")
    before = study.scores()
    (study.root / "weights").write_text("2")
    assert_as_if_uncached(study, before)


def test_a_file_named_as_text_counts_by_its_content(study):
    weights = study.root / "weights"
    study.write_pipeline(marked(study) + RARE.format(f"np.loadtxt({str(weights)!r})") + ENDING)
    weights.write_text("1")
    before = study.scores()
    weights.write_text("2")
    assert_as_if_uncached(study, before)


def test_a_log_that_the_code_writes_does_not_empty_the_cache(study, monkeypatch):
    monkeypatch.chdir(study.root)
    study.scores()
    before = len((study.root / "calls.log").read_text().split())
    study.scores()
    assert len(study.calls()) == before + TRIAL_CALLS


def test_damaged_entries_are_made_again(study):
    before = study.scores()
    files = sorted(entries(study))
    for index, path in enumerate(files):
        data = path.read_bytes()
        swapped = files[index - 1].read_bytes()
        path.write_bytes([b"", data[: len(data) // 2], data[:-1] + bytes([data[-1] ^ 1]), swapped][index % 4])
    np.testing.assert_array_equal(study.scores(), before)


def test_a_cache_too_small_for_the_run_changes_nothing(study, monkeypatch):
    before = study.scores(cache=study.root / "other")
    monkeypatch.setenv("CANDY_BIO_CACHE_LIMIT", "3 kB")
    monkeypatch.setattr("candy_bio.experiments.engine._SECONDS_BETWEEN_TRIMS", 0)
    np.testing.assert_array_equal(study.scores(), before)
    assert 0 < sum(path.stat().st_size for path in entries(study)) <= 3000


def test_the_entries_used_longest_ago_go_first(tmp_path):
    cache, keys = Cache(tmp_path, limit=250), [key_of(name) for name in "abc"]
    for age, key in enumerate(keys):
        cache.write(key, bytes(100))
        os.utime(next(tmp_path.rglob(key)), (age, age))
    cache.read(keys[0])
    cache.trim()
    assert [cache.read(key) is not None for key in keys] == [True, False, True]


def test_a_large_entry_goes_before_a_small_one_that_is_a_little_older(tmp_path):
    cache, keys = Cache(tmp_path, limit=1010), [key_of(name) for name in "ab"]
    for key, size, time in zip(keys, (10, 1000), (0, 1), strict=True):
        cache.write(key, bytes(size))
        os.utime(next(tmp_path.rglob(key)), (time, time))
    cache.trim()
    assert [cache.read(key) is not None for key in keys] == [True, False]


def test_a_limit_that_is_not_a_size_is_refused(monkeypatch):
    monkeypatch.setenv("CANDY_BIO_CACHE_LIMIT", "plenty")
    with pytest.raises(InputError, match="such as 500MB"):
        Cache.open()


def test_entries_are_private_and_clearing_spares_other_files(study, cli):
    study.scores()
    assert {stat.S_IMODE(path.stat().st_mode) for path in (study.root / "cache").rglob("*")} == {0o600, 0o700}
    assert f"{len(entries(study))} entries" in cli("cache", "show", "--cache", "cache").stdout
    (study.root / "cache" / "thesis.tex").touch()
    assert cli("cache", "clear", "--cache", "cache").returncode == 0
    assert [path.name for path in entries(study)] == ["thesis.tex"]
