import os
import shutil
import stat

import numpy as np
import pytest

from candy_bio.baselines import Clahe
from candy_bio.core.errors import InputError
from candy_bio.runtime.cache import Cache, key_of


def entries(study):
    return [path for path in (study.root / "cache").rglob("*") if path.is_file()]


VERSIONED = "Whole.cache_version = Centre.cache_version = 1\n"
VERSIONED += 'pipeline = Pipeline([("region", Whole()), ("centre", Centre()), ("matcher", CosineMatcher())])'


@pytest.fixture
def study(study):
    study.write_pipeline(VERSIONED)
    return study


def assert_as_if_uncached(study, before, **options):
    cached = study.scores(**options)
    assert not np.array_equal(cached, before, equal_nan=True)
    np.testing.assert_array_equal(cached, study.scores(cache=study.root / "other", **options))


def test_steps_with_a_version_are_reused_until_it_or_the_seed_changes(study):
    first = study.scores()
    study.calls()
    np.testing.assert_array_equal(study.scores(), first)
    assert not study.calls()
    study.scores(seed=1)
    assert len(study.calls()) == 24 + 3  # each image, and the check that the step is fixed
    study.write_pipeline(VERSIONED.replace("= 1", "= 2"))
    study.scores()
    assert len(study.calls()) == 24 + 3  # each image, and the check that the step is fixed


def test_a_step_without_a_version_runs_once_for_each_sample_in_each_run_and_leaves_nothing(study):
    study.write_pipeline()
    for _ in range(2):
        study.scores()
        assert len(study.calls()) == 24 + 3  # each image, and the check that the step is fixed
    assert not entries(study)


def test_our_steps_before_a_users_stay_cached_and_those_after_it_do_not(study, monkeypatch):
    calls = []
    transform = Clahe.transform
    monkeypatch.setattr(
        Clahe, "transform", lambda step, X: calls.append(step.clip_limit) or transform(step, X)
    )
    study.write_pipeline(
        "from candy_bio.baselines import Clahe\nWhole.cache_version = 1\n"
        "mine = FunctionTransformer(np.sqrt)\n"
        "pipeline = make_pipeline(Whole(), Clahe(clip_limit=2), mine, Clahe(clip_limit=3), CosineMatcher())"
    )
    study.scores()
    study.scores()
    assert (calls.count(2), calls.count(3)) == (24, 48)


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


# These change the result for one late sample only, so that no trial on a few samples could notice.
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
def test_an_edited_module_that_the_code_imports_is_noticed(study, use, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", False)
    imports = "import toy_helper\n" if use.startswith("toy") else ""
    study.write_pipeline(imports + marked(study) + RARE.format(use) + ENDING)
    (study.root / "toy_helper.py").write_text("def amount():\n    return 1\n")
    before = study.scores()
    (study.root / "toy_helper.py").write_text("def amount():\n    return 2\n")
    assert_as_if_uncached(study, before)


@pytest.mark.parametrize("where", ["step", "matcher"])
def test_a_changed_environment_variable_is_noticed(study, monkeypatch, where):
    amount = "float(os.environ['TOY_AMOUNT'])"
    matcher = f"pipeline = make_pipeline(Whole(), FunctionMatcher(lambda r, p: p.sum() * {amount}))"
    study.write_pipeline(
        "Whole.cache_version = 1\n"
        + (marked(study) + RARE.format(amount) + ENDING if where == "step" else matcher)
    )
    monkeypatch.setenv("TOY_AMOUNT", "1")
    before = study.scores()
    monkeypatch.setenv("TOY_AMOUNT", "2")
    assert_as_if_uncached(study, before)


def test_a_changed_file_that_the_code_reads_is_noticed(study):
    study.write_pipeline(
        "step = lambda X: X + float(Path(__file__).with_name('weights').read_text())\n" + ENDING
    )
    (study.root / "weights").write_text("1")
    before = study.scores()
    (study.root / "weights").write_text("2")
    assert_as_if_uncached(study, before)


def test_a_file_whose_name_is_built_in_a_rare_branch_is_noticed(study):
    weights = study.root / "weights"
    study.write_pipeline(
        marked(study) + RARE.format(f"np.loadtxt({str(study.root)!r} + chr(47) + 'weights')") + ENDING
    )
    weights.write_text("1")
    before = study.scores()
    weights.write_text("2")
    assert_as_if_uncached(study, before)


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
    monkeypatch.setattr("candy_bio.runtime.cache._SECONDS_BETWEEN_TRIMS", 0)
    np.testing.assert_array_equal(study.scores(), before)
    assert 0 < sum(path.stat().st_size for path in entries(study)) <= 3000


def test_the_entries_used_longest_ago_go_first(tmp_path):
    cache, keys = Cache(tmp_path, limit=300), [key_of(name) for name in "abc"]
    for age, key in enumerate(keys):
        cache.write(key, bytes(100))
        os.utime(next(tmp_path.rglob(key)), (age, age))
    cache.read(keys[0])
    cache.trim()
    assert [cache.read(key) is not None for key in keys] == [True, False, True]


def test_a_large_entry_goes_before_a_small_one_that_is_a_little_older(tmp_path):
    cache, keys = Cache(tmp_path, limit=1100), [key_of(name) for name in "ab"]
    for key, size, time in zip(keys, (10, 1000), (0, 1), strict=True):
        cache.write(key, bytes(size))
        os.utime(next(tmp_path.rglob(key)), (time, time))
    cache.trim()
    assert [cache.read(key) is not None for key in keys] == [True, False]


def test_a_cache_that_is_too_large_to_list_is_still_kept_within_its_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("candy_bio.runtime.cache._ENTRIES_SAMPLED", 300)
    for number in range(1000):
        Cache(tmp_path, 0).write(key_of(str(number)), bytes(92))
    for limit, left in ((150_000, 1000), (90_000, 720)):
        (cache := Cache(tmp_path, limit)).trim()
        assert cache.usage() == (left, 100 * left)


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
