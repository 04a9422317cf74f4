"""Every image against every other: its trials, its tiles, its files and its limits."""

import itertools
import json
import re
import shutil
from collections import namedtuple
from pathlib import Path

import cv2
import numpy as np
import pytest

import candy_bio
from candy_bio.baselines import CosineMatcher, WholePicture
from candy_bio.core.errors import InputError
from candy_bio.database import Dorsal
from candy_bio.metrics import read_scores, write_scores
from candy_bio.metrics.table.pairs import Pairs
from candy_bio.pipelines import tiles
from candy_bio.protocols import make_verification_protocol
from candy_bio.reports import load_runs, render, save_runs

NEW = ("protocols", "new", "images", "--pattern", "{person}_{shot}.png", "--anatomy", "finger")
HANDS = """
class Three(RegionStep):
    parts = ("index", "middle", "ring")

    def find(self, image):
        return [Region(strip, np.ones(strip.shape, bool)) for strip in np.split(image[:6, :5], 3)]

pipeline = Pipeline([("region", Three()), ("centre", Centre()), ("matcher", CosineMatcher())])
"""
COUNTING = """
class Counting(CosineMatcher):
    {declared}
    def compare(self, references, probes):
        with open(Path(__file__).with_name("pairs.log"), "a") as log:
            log.write(f"{{len(references) * len(probes)}} ")
        return super().compare(references, probes)

pipeline = Pipeline([("region", Whole()), ("centre", Centre()), ("matcher", Counting())])
"""


@pytest.fixture
def pairs(study, cli):
    """36 images, each pair once."""
    shutil.rmtree(study.root / "protocol")
    made = cli(*NEW, "--all-pairs", "-o", "protocol")
    assert "36 mated, 594 non-mated" in made.stdout and not list(study.root.glob("**/for_matching.csv"))
    return study


def both_ways(study, subjects=12):
    rows = [f"{s}_{shot}.png,s{s},t{s}_{shot}" for s in range(subjects) for shot in range(3)]
    shutil.rmtree(study.root / "protocol")
    study.write_list("dev/for_enrolling.csv", rows)
    study.write_list("dev/for_probing.csv", rows[::-1])


def compared(study, table):
    """Each trial's two images, having checked its score."""
    images = [tuple(keys) for keys in table[["bio_ref_key", "probe_key"]].to_numpy()]
    wanted = [study.correlation(*(key.removesuffix(".png").split("_") for key in keys)) for keys in images]
    np.testing.assert_allclose(table["score"], wanted, atol=1e-5)
    return images


def runs_of(study, **options):
    options |= {
        "cache": study.root / "cache",
        "data": study.root / "images",
        "anatomy": "finger",
        "workers": 1,
    }
    return candy_bio.run_experiment("verification", study.root / "protocol", study.root / "toy.py", **options)


def test_each_pair_is_a_trial_once_and_no_image_meets_itself(pairs):
    images = sorted(path.name for path in (pairs.root / "images").iterdir())
    found = compared(pairs, pairs.verify().scores())
    assert sorted(map(sorted, found)) == list(map(list, itertools.combinations(images, 2)))


def test_an_image_that_fails_counts_once(pairs):
    pairs.image(0, 0).write_text("not a picture")
    text = render(pairs.verify(), details=True)
    assert " 1/36" in text and len(re.findall(r"0_0.png +1\n", text)) == 1


def test_people_are_fused_and_identified_from_each_pair_once():
    protocol = make_verification_protocol(Dorsal(subjects=4), all_pairs=True, split=(0, 1, 1))
    steps = [WholePicture(), CosineMatcher()]
    people = candy_bio.run_experiment("verification", [protocol], [steps], fuse=True, workers=1)[-1]
    judged = people.judge(rank=1)[0].groups["eval"]
    assert (judged["fmr"].trials, judged["fnmr"].trials, judged["identification"]["misses"].trials) == (
        36,
        30,
        12,
    )


def test_folds_of_all_pairs_are_all_pairs_within_each_fold(pairs):
    judged = [run.scores("eval") for run in runs_of(pairs, folds=3)]
    assert [len({frozenset(keys) for keys in compared(pairs, table)}) for table in judged] == [66] * 3
    assert sum(len({*table["probe_key"], *table["bio_ref_key"]}) for table in judged) == 36


@pytest.mark.parametrize(("declared", "scored"), [("symmetric = True", 630), ("", 1260)])
def test_a_matcher_that_says_it_is_symmetric_scores_each_pair_once(study, declared, scored):
    both_ways(study)
    study.write_pipeline(COUNTING.format(declared=declared))
    assert len(set(compared(study, study.verify().scores()))) == 36 * 35
    assert scored <= sum(map(int, (study.root / "pairs.log").read_text().split())) < 1.1 * scored


def test_a_subject_with_one_image_does_not_prevent_identification(study):
    both_ways(study)
    for name in ("for_enrolling", "for_probing"):
        with (study.root / f"protocol/dev/{name}.csv").open("a") as file:
            file.write("lone.png,lone,lone\n")
    cv2.imwrite(str(study.root / "images/lone.png"), 255 * np.eye(16, dtype=np.uint8))
    found = study.verify().judge(rank=1)[0].groups["dev"]["identification"]
    assert (found["gallery"], found["misses"].trials, found["fpir"].trials) == (13, 36, 1)


def test_each_pair_once_needs_one_list(pairs):
    lines = (path := pairs.root / "protocol/dev/for_probing.csv").read_text().splitlines()
    path.write_text("\n".join(lines[:-1]))
    with pytest.raises(InputError, match="must be one list"):
        pairs.verify()


@pytest.mark.parametrize("seed", range(12))
def test_tiles_hold_every_trial_once_and_do_not_depend_on_the_workers(seed):
    rng, fast = np.random.default_rng(seed), seed % 2 == 0
    cells = [np.tri(700, 1100, dtype=bool), rng.random((700, 1100)) < 0.01, np.ones((3, 40), bool)][seed % 3]
    pairs, found = Pairs.of_list(cells.shape, [np.nonzero(cells)]), []
    for workers in (1, 16):
        tasks = tiles.tasks_of(pairs, *tiles.shapes(pairs, fast, 10 ** (2 + seed // 3), 1, workers))
        own = [tile for task in tasks for tile in task]
        found.append(sorted(tile.firsts.tolist() for tile in own))
    met = np.zeros(cells.shape, int)
    for tile in own:
        np.add.at(met, tile.trials(), 1)
        assert np.array_equal(pairs.find(tile.probes, tile.starts), tile.firsts)
    assert np.array_equal(met, cells) and found[0] == found[1]
    for probes, references in tiles.rectangles(cells, 0.03, fast):
        met[np.ix_(probes, references)] -= 1
    assert not met[cells].any() and -met.sum() < 0.15 * cells.sum()


@pytest.mark.parametrize(
    ("once", "hands", "options"),
    [
        (True, False, {}),
        (False, True, {}),
        (True, True, {"folds": 2}),
        (False, False, {"degrade": {"blur": 1}}),
    ],
)
def test_a_large_run_gives_the_figures_of_its_rows_listed_one_by_one(
    pairs, shrink_blocks, once, hands, options
):
    if not once:
        both_ways(pairs)
    if hands:
        pairs.write_pipeline(HANDS)
    pairs.image(2, 1).write_text("not a picture")
    pairs.save_again((3, 0), (3, 1))
    views = {"by": ["subject_id"], "rank": 1, "quality": "vein_quality"}

    def figures(runs):
        report = json.loads(render(runs, "json", **views), parse_float=lambda text: round(float(text), 9))
        return report["results"], report.get("pooled")

    small = load_runs(save_runs(runs_of(pairs, criterion="eer", **options), pairs.root / "small"))
    wanted = figures(small)
    assert small[0].score_tables[small[0].main_unit]["dev"].pairs is None
    shrink_blocks()
    large = runs_of(pairs, criterion="eer", **options)
    folder = save_runs(large, pairs.root / "large")
    assert figures(large) == figures(load_runs(folder)) == wanted
    assert not list(folder.rglob("*scores-*.csv"))
    for stored in folder.rglob("*.parquet"):
        write_scores(read_scores(stored), listed := stored.with_suffix(".csv"))
        assert listed.read_bytes() == (pairs.root / "small" / listed.relative_to(folder)).read_bytes()


def test_the_commands_take_a_large_run(pairs, cli, small_blocks):
    assert cli(*pairs.arguments("--out", "run", "--workers", 1)).returncode == 0
    for command in (
        "compare run run --label a --label b --figure eer",
        "fuse run run --label a --label b",
        "plot hist run -o scores.png",
        "rerun run --pipeline toy.py",
        "convert run/scores-dev.parquet -o bob.csv",
    ):
        assert (result := cli(*command.split())).returncode == 0, result.stderr
    counts = [
        json.loads(cli("metrics", one, "-c", "eer", "--json").stdout)["groups"] for one in ("run", "bob.csv")
    ]
    assert counts[0]["dev"]["fmr"] == counts[1]["dev"]["fmr"]
    assert "give it alone" in cli("metrics", "run/scores-dev.parquet", "--columns", "-,-,score").stderr


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-100], lambda data: data[:2000] + b"wrong" + data[2005:]]
)
def test_a_damaged_columnar_file_is_refused(pairs, small_blocks, damage):
    file = save_runs(pairs.verify(), pairs.root / "run") / "scores-dev.parquet"
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(InputError, match="damaged or was cut short"):
        load_runs(file.parent)


@pytest.mark.parametrize(
    ("target", "value", "message"),
    [
        ("candy_bio.protocols.leaks.MAX_TRIALS", 629, "630 trials, and the limit is 629"),
        ("candy_bio.experiments.room.MAX_TRIALS", 1000, "1,890 trials, counting each of"),
        (
            "shutil.disk_usage",
            lambda _: namedtuple("Disk", "free")(10**5),
            "2,520 scores .* for --out.* 0.1 MB free",
        ),
        (
            "psutil.virtual_memory",
            lambda: namedtuple("Memory", "total")(10**5),
            "memory, over half of the 0.1 MB",
        ),
    ],
)
def test_a_job_that_cannot_fit_is_refused_before_any_work(pairs, cli, monkeypatch, target, value, message):
    pairs.write_pipeline(HANDS)
    monkeypatch.setattr(target, value)
    monkeypatch.setattr("candy_bio.metrics.table.blocks.LARGE", 2000)
    result = cli(*pairs.arguments("--out", "run"))
    assert result.returncode == 1 and re.search(message, result.stderr) and "--impostors N" in result.stderr
    assert not any(path.is_file() for path in (pairs.root / "cache").rglob("*"))


def test_regions_that_would_fill_the_disk_are_refused_unless_the_cache_has_them(tmp_path, monkeypatch):
    options, free = {"subjects": 4, "cache": tmp_path}, namedtuple("Disk", "free")(10**6)
    with monkeypatch.context() as patch:
        patch.setattr("shutil.disk_usage", lambda _: free)
        with pytest.raises(InputError, match=r"MB for --cache") as refusal:
            candy_bio.verify("P5", "ridge", **options)
    assert not any(path.is_file() for path in tmp_path.rglob("*"))
    candy_bio.verify("P5", "ridge", **options)
    used = sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file())
    assert 0.6 * used < float(re.search(r"needs (\S+) MB", str(refusal.value))[1]) * 1e6 < used
    monkeypatch.setattr("shutil.disk_usage", lambda _: free)
    candy_bio.verify("P5", "ridge", **options)


def test_a_file_in_both_lists_is_read_and_counted_once(pairs):
    totals = set()
    pairs.verify(progress=lambda stage, _, total: totals.add((stage.rpartition(" ")[2], total)))
    assert totals == {("templates", 36), ("trials", 630)}


def test_a_new_protocol_says_when_it_is_large_and_lists_no_absurd_number(
    study, cli, small_blocks, monkeypatch
):
    assert "That is 630 trials" in cli(*NEW, "--all-pairs", "-o", "large").stdout
    assert "leave out --enrol" in cli(*NEW, "--all-pairs", "--enrol", 2, "-o", "never").stderr
    monkeypatch.setattr("candy_bio.protocols.trials.MAX_LISTED", 50)
    assert "would list 60 trials" in cli(*NEW, "--impostors", 4, "-o", "never").stderr
    assert not Path("never").exists()
