"""Two systems' embeddings are paired by their files' names, in whatever order they are listed."""

import numpy as np
import pandas as pd
import pytest

from candy_bio.core.errors import InputError
from candy_bio.metrics import paired_difference, read_scores, score_embeddings, write_scores
from candy_bio.metrics.judging.aligning import align

RNG = np.random.default_rng(0)
LABELS = pd.DataFrame({"subject": np.repeat(list("abcd"), 3), "file": [f"{n}.png" for n in range(12)]})
SAMPLES = LABELS.join(pd.DataFrame(RNG.normal(size=(12, 4))).add_prefix("f"))
ORDERS = {"shuffled": RNG.permutation(12), "within subjects": np.arange(12).reshape(4, 3)[:, ::-1].ravel()}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("names", [LABELS["file"], ["1.png", "2.png", "3.png"] * 4], ids=["unique", "reused"])
def test_each_pair_once(order, names, tmp_path):
    samples = SAMPLES.assign(file=names)
    first, second = score_embeddings(samples), score_embeddings(samples.iloc[ORDERS[order]])
    write_scores(second, tmp_path / "stored.csv")
    for other in (second, read_scores(tmp_path / "stored.csv")):
        assert align(first, other).scores == pytest.approx(first.scores)


@pytest.mark.parametrize("order", ORDERS)
def test_probes_against_references(order):
    def scored(samples):
        is_reference = samples.index % 3 == 0
        return score_embeddings(samples[is_reference], probes=samples[~is_reference])

    first = scored(SAMPLES)
    assert align(first, scored(SAMPLES.iloc[ORDERS[order]])).scores == pytest.approx(first.scores)


def test_another_sample_is_refused_by_its_name():
    other = SAMPLES.replace({"file": {"4.png": "new.png"}})
    with pytest.raises(InputError, match=r"not on the same trials.*\.png"):
        align(score_embeddings(SAMPLES), score_embeddings(other))


def test_names_that_all_differ_leave_the_order_to_pair_them():
    other = score_embeddings(SAMPLES.assign(file=SAMPLES["file"] + ".npy"))
    assert align(score_embeddings(SAMPLES), other) is other


def test_unnamed_samples_in_another_order_are_refused_with_advice():
    unnamed = SAMPLES.drop(columns="file")
    with pytest.raises(InputError, match=r'"sample 1" of "a".*"sample \d+" of "[bcd]".* in one order'):
        align(score_embeddings(unnamed), score_embeddings(unnamed[::-1]))


def test_a_difference_is_clustered_by_the_people_whichever_system_names_them():
    rng, subjects = np.random.default_rng(1), np.repeat(range(16), 4)
    embeddings = rng.normal(size=(16, 6))[subjects] + rng.normal(size=(2, 64, 6))
    people = pd.DataFrame({"subject": subjects, "person": subjects // 2})
    named, also_named = (score_embeddings(one, people) for one in embeddings)
    unnamed = score_embeddings(embeddings[0], subjects)

    def interval(baseline):
        return paired_difference(baseline, also_named, thresholds=(0.3, 0.5)).half_total.interval

    assert interval(unnamed) == pytest.approx(interval(named))
