import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from candy_bio.core.errors import InputError
from candy_bio.database import open_dataset
from candy_bio.inspection import mislabelled


def trials(true_score, seed=0):
    """Twelve subjects of two samples, whose first and last samples are the references."""
    rows = pd.DataFrame(
        product("abcdefghijkl", "12", "abcdefghijkl", ("first", "last")),
        columns=["subject", "key", "reference", "end"],
    )
    rows["key"] = rows["subject"] + rows["key"]
    other = rows["reference"] + rows["end"].map({"first": "1", "last": "2"})
    scores = list(map(true_score, rows["key"], other)) + np.random.default_rng(seed).normal(
        0, 0.06, len(rows)
    )
    return rows.assign(score=scores)[rows["key"] != other]


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (0.01, 5), (300, -7)])
def test_a_swap_is_named_at_any_scale_of_scores(scale, shift):
    owner = {"b2": "c", "c2": "b"}
    scores = trials(lambda one, other: owner.get(one, one[0]) == owner.get(other, other[0]))
    found = mislabelled.mismatches(scores.assign(score=scores["score"] * scale + shift))
    assert sorted((a, b, sorted(keys)) for a, b, keys in found) == [
        ("b", "c", ["b1", "b2"]),
        ("c", "b", ["c1", "c2"]),
    ]


@pytest.mark.parametrize("seed", range(5))
def test_a_poor_sample_is_no_swap_and_noise_is_not_judged(seed):
    assert not mislabelled.mismatches(trials(lambda one, other: one[0] == other[0] != "b", seed))
    with pytest.raises(InputError, match="does not tell these subjects apart"):
        mislabelled.mismatches(trials(lambda one, other: 0, seed))


def swap(one, other):
    one.rename(spare := one.with_suffix(".spare"))
    other.rename(one)
    spare.rename(other)


def test_check_names_swapped_hands(cli, monkeypatch):
    cli("database", "simulate", "sim", "--part", "dorsal", "--subjects", 3)
    monkeypatch.setattr(mislabelled, "NEIGHBOURS", 2)
    clean = cli("database", "check", "sim")
    assert clean.returncode == 0 and "No samples match another subject" in clean.stdout
    for capture in "456":
        swap(*(Path(f"sim/002/bonafide/{hand}_{capture}.png") for hand in ("left", "right")))
    result = cli("database", "check", "sim")
    named = sorted(line.split(":")[0].strip() for line in result.stdout.splitlines() if " matches " in line)
    assert result.returncode == 1 and named == ["002_left matches 002_right", "002_right matches 002_left"]
    assert cli("database", "check", "sim", "--no-match").returncode == 0

    shutil.copytree("sim", "both/a", ignore=shutil.ignore_patterns("*.toml"))
    shutil.copytree("both/a", "both/b")
    dataset = open_dataset("both", pattern="{sensor}/{person}/bonafide/{hand}_{capture}.png")
    assert [one.keys[0][:5] for one in mislabelled.find_mislabelled(dataset, "dorsal")] == ["a/002"] * 2 + [
        "b/002"
    ] * 2


def test_real_hands_that_were_swapped_at_the_second_visit(real_data, tmp_path):
    for path in (real_data / "dorsal_two_visits/images").glob("01*.png"):
        shutil.copyfile(path, tmp_path / path.name)
    keys = {"pattern": "{person}_{hand}_{visit}_{capture}.png", "anatomy": "dorsal"}
    assert mislabelled.find_mislabelled(open_dataset(tmp_path, **keys)) == []
    for capture in "123":
        swap(*(tmp_path / f"015_{hand}_2_{capture}.png" for hand in "LR"))
    found = mislabelled.find_mislabelled(open_dataset(tmp_path, **keys))
    assert sorted(one[:2] for one in found) == [("015_left", "015_right"), ("015_right", "015_left")]
