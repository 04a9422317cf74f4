"""A method is marked as best, or as significantly worse, only if the data can bear the claim."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

from candy_bio.core.tables.formats import WORSE, Best
from candy_bio.metrics import ScoreTable, paired_difference, plot_det, plot_roc, score_embeddings
from candy_bio.metrics.judging.failures import count_failed_comparisons, failures_by_reason
from candy_bio.reports import Run, Study, render
from candy_bio.reports.html.summary import summary_sentence
from candy_bio.reports.tables.methods import methods_table

PEOPLE, PROBES = 16, 24
PROBE, REFERENCE = np.indices((PEOPLE * PROBES, PEOPLE)).reshape(2, -1)
PERSON = PROBE // PROBES
MATED = PERSON == REFERENCE


def table(scores):
    columns = {"probe_key": PROBE, "probe_subject_id": PERSON, "bio_ref_subject_id": REFERENCE}
    return ScoreTable.of(pd.DataFrame(columns | {"score": scores}))


def run_of(name, scores):
    return Run("verification", "P", name, "", True, {"finger": {"dev": scores}}, ("threshold=0.5",), "")


def results(figures, **scores):
    runs = [run_of(name, table(own)) for name, own in scores.items()]
    return methods_table(Study(runs).lines, figures)


def marks(result):
    """For each method, its mark in each column."""
    return [
        "".join("*" if isinstance(cell, Best) else WORSE if WORSE in cell else "-" for cell in row[1:])
        for row in result.rows
    ]


def rejecting(people):
    return (MATED & ~np.isin(PERSON, people)).astype(float)


def difference(first, second):
    return paired_difference(table(first), table(second), thresholds=(0.5, 0.5))


@pytest.mark.parametrize(("people", "is_significant"), [(1, False), (2, False), (3, False), (6, True)])
def test_a_difference_needs_several_people(people, is_significant):
    perfect, worse = rejecting([]), rejecting(range(people))
    assert difference(perfect, worse).significant == is_significant
    assert marks(results(["fnmr"], a=perfect, b=worse)) == ["*", WORSE if is_significant else "-"]


def test_the_interval_holds_that_of_the_paired_t_test():
    expected = ttest_rel((np.arange(PEOPLE) < 2) * 1.0, np.zeros(PEOPLE)).confidence_interval()
    low, high = difference(rejecting([]), rejecting([0, 1])).false_rejects.interval
    assert low == pytest.approx(expected.low) and high >= expected.high


def test_one_person_whom_everyone_matches_is_no_significant_difference():
    assert not difference(MATED * 1.0, (MATED | (REFERENCE == 0)) * 1.0).significant


def test_equal_methods_that_fail_whole_people_seldom_differ():
    rng = np.random.default_rng(0)

    def method():
        return rejecting(np.flatnonzero(rng.random(PEOPLE) < 0.08))

    assert np.mean([difference(method(), method()).significant for _ in range(100)]) <= 0.05


@pytest.fixture
def honest():
    """A matcher that misses the first two probes of everybody."""
    noise = np.random.default_rng(0).random(MATED.size) * 0.4
    return noise + 0.6 * (MATED & (PROBE % PROBES >= 2))


def refusing(scores, probes):
    return np.where(probes > PROBE % PROBES, np.nan, scores)


def test_refusing_the_hard_probes_wins_no_mark(honest):
    figures = ["eer", "auc", "fmr", "fnmr", "fnmr@fmr=1%", "gfrr@fmr=1%", "gfrr"]
    result = results(figures, honest=honest, refuses=refusing(honest, 8))
    assert marks(result) == ["------*-", f"------{WORSE}-"]
    assert "FNMR@FMR=1% and GFRR@FMR=1% are not ranked where the methods failed" in result.title


def test_the_first_table_says_that_its_eer_leaves_failures_out(honest):
    runs = [run_of("a", table(honest)), run_of("b", table(refusing(honest, 8)))]
    assert "the EER leaves failures out" in render(runs)


def test_the_usual_table_then_adds_a_figure_that_counts_failures(honest):
    result = results([], honest=honest, refuses=refusing(honest, 8))
    assert [title for _, title in result.columns] == ["method", "EER", "FMR", "FNMR", "GHTER", "no score"]
    assert marks(result) == ["---*-", f"---{WORSE}-"]


def test_methods_that_failed_on_the_same_samples_are_ranked(honest):
    result = results(["fnmr"], worse=refusing(honest, 1), better=refusing(MATED * 1.0, 1))
    assert marks(result) == [f"{WORSE}-", "*-"]
    assert "not ranked" not in result.title


def test_values_that_print_alike_share_the_mark(honest):
    nearly = honest.copy()
    nearly[np.argmax(np.where(MATED, 0, honest))] = 0  # this moves the AUC by less than is printed
    assert marks(results(["auc"], a=honest, b=nearly)) == ["*", "*"]


@pytest.mark.parametrize("plot", [plot_det, plot_roc])
def test_a_legend_gives_the_share_of_failed_trials(plot, honest):
    ax = plot({"a": table(honest), "b": table(refusing(honest, 1))})
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["a", "b (4.17% of trials failed)"]


def test_single_comparisons_that_failed_are_counted_as_comparisons(honest):
    scores = refusing(honest, 1)  # 256 trials of whole probes
    scores[(PROBE % PROBES == 5) & (REFERENCE == 3)] = np.nan  # and 16 single ones
    assert results(["eer"], a=scores).rows[0][-1] == f"{100 * 272 / 6144:.2f}"
    assert "note: 272 of the 6,144 comparisons of dev have no score (4.43%). Report that share." in (
        render(run_of("a", table(scores)))
    )
    assert "comparisons of dev" not in render(run_of("a", table(refusing(honest, 1))))
    assert "(272 of 6,144) of the comparisons failed" in summary_sentence(Study([run_of("a", table(scores))]))


def test_missing_non_mated_scores_are_reported_without_probe_names():
    run = run_of("a", ScoreTable.from_arrays([0.9, 0.8, 0.7, 0.6], [0.1, 0.2, 0.3, np.nan]))
    assert "note: 1 of the 8 comparisons of dev have no score" in render(run)
    paper_table = methods_table(Study([run]).lines, ["eer"])
    assert paper_table.rows[0][-1] == "12.50" and "which the error rates leave out" in paper_table.title


def test_a_failed_sample_among_all_pairs_is_no_failed_comparison():
    embeddings = np.random.default_rng(0).normal(size=(12, 4))
    embeddings[5] = np.nan
    assert count_failed_comparisons(score_embeddings(embeddings, np.arange(12) // 3)) == 0


def test_attacks_with_no_score_are_noted():
    attacked = ScoreTable.from_arrays([0.9, 0.8], [0.1, 0.2], [np.nan, np.nan, 0.7])
    assert "2 of the 3 attacks of dev have no score" in render(run_of("a", attacked))


def test_failed_attacks_are_counted_apart_from_a_matchers_other_trials():
    rows = [(one, other, "", float(one == other)) for one in "ab" for other in "ab"]
    rows += [("a", "a", "print", np.nan), ("b", "b", "print", 1.0)]
    frame = pd.DataFrame(rows, columns=["reference_subject", "probe_subject", "species", "score"])
    run = run_of("a", ScoreTable.of(frame.assign(probe_sample=frame.probe_subject)))
    assert "comparisons of dev" not in render(run)
    paper_table = methods_table(Study([run]).lines, ["eer", "iapar"])
    assert (paper_table.columns[-1][1], paper_table.rows[0][1:]) == (
        "no score (attacks)",
        ["0.00", "50.00", "50.00"],
    )
    assert "leave out" not in paper_table.title
    [failure] = failures_by_reason(run.score_tables[run.main_unit]["dev"])
    assert (failure.side, failure.count) == ("attack", 1)


def test_a_system_that_was_never_attacked_is_not_told_to_add_empty_rows():
    attacked, licit = (ScoreTable.from_arrays([0.9], [0.1], *attacks) for attacks in ([[0.7]], []))
    with pytest.raises(ValueError, match="make both runs with `metrics --attacks`, or both without"):
        paired_difference(attacked, licit, thresholds=(0.5, 0.5))
