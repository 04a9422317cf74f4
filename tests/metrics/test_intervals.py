import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr, ndtri
from scipy.stats import binomtest

from candy_bio.metrics import (
    People,
    Rate,
    ScoreTable,
    apcer,
    bpcer,
    evaluate,
    false_match_rate,
    false_non_match_rate,
    half_total,
)
from candy_bio.metrics.curves import equal_error_rate
from candy_bio.metrics.rates import percent, worst


def holds(figure, truth):
    return figure.interval[0] <= truth <= figure.interval[1]


def test_without_people_the_interval_is_the_exact_binomial_one():
    assert Rate(8, 100).interval == pytest.approx(tuple(binomtest(8, 100).proportion_ci()))
    assert Rate(0, 0).interval is None


def test_no_errors_bound_the_rate_more_loosely_among_fewer_people():
    bounds = [
        false_match_rate(np.zeros(100), threshold=1, people=People.of(np.arange(100) % count)).interval
        for count in (100, 20, 4)
    ]
    assert bounds[0] == pytest.approx((0, 1 - 0.05**0.01), rel=1e-3)
    assert bounds[0][1] < bounds[1][1] < bounds[2][1] < 1 - 0.05**0.25


def test_the_bound_does_not_take_a_cluster_of_people_for_one_person():
    rate = false_match_rate(np.zeros(5120), threshold=1, people=People.of(np.arange(5120)))
    assert rate.interval[1] == pytest.approx(1 - 0.05 ** (1 / 5120), rel=1e-3)


def test_the_upper_end_rises_with_each_error():
    people = People.of(np.arange(72) % 4)
    ends = [
        false_match_rate(np.arange(72) < count, threshold=1, people=people).interval[1] for count in range(20)
    ]
    assert ends == sorted(ends)


@pytest.mark.parametrize(("count", "each", "truth"), [(5, 30, 0.03), (40, 20, 0.004)])
def test_intervals_cover_a_low_rate_that_few_people_hold(count, each, truth):
    rng, people = np.random.default_rng(0), People.of(np.repeat(np.arange(count), each))
    studies = (rng.normal(size=(200, count, 1)) + rng.normal(size=(200, count, each))) * 0.5**0.5
    rates = [false_non_match_rate(scores, threshold=ndtri(truth), people=people) for scores in studies]
    assert np.mean([holds(rate, truth) for rate in rates]) >= 0.93


def test_apcer_and_bpcer_on_arrays():
    scores, species = [0] * 90 + [1] * 5 + [0] * 5 + [np.nan], ["A"] * 90 + ["B"] * 11
    assert (
        apcer(scores, species, threshold=1)
        == apcer({"A": scores[:90], "B": scores[90:]}, threshold=1)
        == Rate(5, 10)
    )
    assert (apcer(scores, threshold=1), bpcer([0, 1, 1], threshold=1)) == (Rate(5, 100), Rate(1, 3))


def test_rates_print_in_percent_and_never_round_to_nothing():
    assert str(Rate(8, 100)).startswith("8.00% (8/100)")
    assert Rate(8, 100).to_json()["rate"] == 0.08
    assert [percent(value) for value in (1e-6, 1 - 1e-6, 1, None)] == ["0.00010", "99.99990", "100.00", "n/a"]


def test_intervals_cover_the_truth_when_errors_cluster_by_person():
    rng, count, repeats = np.random.default_rng(0), 40, 500
    owners = np.repeat(np.arange(count), 20)
    first, second = np.nonzero(~np.eye(count, dtype=bool))
    alone, pairs = People.of(owners), People.of(first, second)
    covered = np.zeros(4)
    for _ in range(repeats):
        in_mated, in_non_mated = rng.normal(size=(2, count))
        mated = 0.6 * in_mated[owners] + 0.8 * rng.normal(size=owners.size) - ndtri(0.08)
        non_mated = (
            0.18**0.5 * (in_non_mated[first] + in_non_mated[second])
            + 0.8 * rng.normal(size=first.size)
            + ndtri(0.04)
        )
        fnmr = false_non_match_rate(mated, threshold=0, people=alone)
        fmr = false_match_rate(non_mated, threshold=0, people=pairs)
        naive = false_non_match_rate(mated, threshold=0)
        covered += holds(fmr, 0.04), holds(fnmr, 0.08), holds(half_total(fmr, fnmr), 0.06), holds(naive, 0.08)
    assert covered[:3] / repeats == pytest.approx([0.96] * 3, abs=0.03)
    assert covered[3] / repeats < 0.85


def test_the_eer_interval_covers_the_truth_when_one_class_is_much_wider():
    rng = np.random.default_rng(0)
    first, second = np.divmod(np.r_[np.arange(2500), np.tile(np.arange(50) * 51, 7)], 50)
    frame = pd.DataFrame({"probe_subject_id": first, "bio_ref_subject_id": second, "score": 0.0})
    trials = ScoreTable.of(frame)
    noises = (0.6 * rng.normal(size=50)[first] + 0.8 * rng.normal(size=first.size) for _ in range(400))
    tables = [replace(trials, scores=np.where(first == second, 7.5 + 4 * noise, noise)) for noise in noises]
    covered = [holds(evaluate({"dev": table}).groups["dev"]["eer"], ndtr(-1.5)) for table in tables]
    assert 0.93 <= np.mean(covered) <= 0.995


def worsening_eers(seed, named):
    """The EERs of one set of trials, from no errors on, as more and more scores move the wrong way."""
    rng = np.random.default_rng(seed)
    first, second = np.divmod(np.r_[np.arange(400), np.tile(np.arange(20) * 21, 7)], 20)
    mated = first == second
    columns = {"probe_subject_id": first, "bio_ref_subject_id": second} if named else {"label": mated}
    table = ScoreTable.of(pd.DataFrame({**columns, "score": 0.0}))
    scores = rng.normal(size=mated.size) + 10 * mated
    for step in range(12):
        yield equal_error_rate(replace(table, scores=scores))
        moved = rng.random(mated.size) < 0.003 * (1 + step)
        scores = scores + moved * np.where(mated, -1, 1) * rng.uniform(3, 12, mated.size)


@pytest.mark.parametrize("seed", range(8))
def test_a_worse_system_never_gets_a_better_eer_interval(seed):
    ends = np.array([found.interval for found in worsening_eers(seed, named=False)])
    assert (np.diff(ends, axis=0) >= -1e-12).all()


@pytest.mark.parametrize("seed", range(4))
def test_among_people_no_system_gets_a_better_eer_bound_than_one_with_no_errors(seed):
    perfect, *others = worsening_eers(seed, named=True)
    assert perfect == 0 < others[-1]
    assert min(found.interval[1] for found in others) >= perfect.interval[1] - 1e-12


@pytest.mark.parametrize("count", [2, 30, 1000])
def test_an_interval_depends_on_neither_row_order_nor_chance(count):
    rng = np.random.default_rng(count)
    scores, (first, second), order = (
        rng.normal(size=5000),
        rng.integers(count, size=(2, 5000)),
        rng.permutation(5000),
    )
    one, other = (
        false_match_rate(scores[rows], threshold=1, people=People.of(first[rows], second[rows]))
        for rows in (slice(None), order)
    )
    assert one.interval == other.interval
    assert 0 < one.interval[0] < one.rate < one.interval[1] < 1


def test_one_persons_errors_say_less_than_as_many_spread_over_all():
    people = People.of(np.repeat(np.arange(20), 20))
    together, apart = (
        false_match_rate(wrong, threshold=1, people=people)
        for wrong in (np.arange(400) < 20, np.arange(400) % 20 == 0)
    )
    assert together == apart
    assert together.interval[1] > 2 * apart.interval[1]


def test_a_chance_correlation_among_few_people_does_not_narrow_an_interval():
    people, rows = People.of(np.repeat(np.arange(4), 10)), np.arange(40)
    first, second = (
        false_match_rate(wrong & (rows % 2 == 0), threshold=1, people=people)
        for wrong in (rows < 20, rows >= 20)
    )
    total = pickle.loads(pickle.dumps(half_total(first, second)))
    assert total - total.interval[0] == pytest.approx((first.rate - first.interval[0]) / 2**0.5)


def test_the_worst_rate_allows_for_a_smaller_species_being_worse_still():
    large, small = Rate(50, 1000), Rate(0, 10)
    assert worst([large, small, Rate(0, 0)]) == large
    assert worst([large, small]).interval[1] == small.interval[1]


def test_coverage_holds_when_a_few_people_fail_nearly_always():
    # Here 85% of the mated scores' variance belongs to the person.
    rng, owners, truth = np.random.default_rng(0), np.repeat(range(8), 24), 0.06
    held = []
    for _ in range(400):
        scores = 0.85**0.5 * rng.normal(size=8)[owners] + 0.15**0.5 * rng.normal(size=owners.size)
        held.append(
            holds(false_non_match_rate(scores, threshold=ndtri(truth), people=People.of(owners)), truth)
        )
    assert np.mean(held) > 0.93
