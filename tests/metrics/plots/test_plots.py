from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import ndtri

from candy_bio import metrics
from candy_bio.core.errors import InputError
from candy_bio.metrics import ScoreTable, Series, plot_det, save_figure

RNG = np.random.default_rng(0)
MATED, NON_MATED, ATTACKS = RNG.normal(2, size=200), RNG.normal(size=1000), RNG.normal(1.5, size=100)
TABLE = ScoreTable.from_arrays(MATED, NON_MATED)


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_det_is_the_exact_curve_on_normal_deviate_axes_inside_its_band():
    ax = Figure().add_subplot()
    assert plot_det(Series("mc", TABLE, threshold=1.0), ax=ax) is ax
    curve, point = ax.lines
    exact = np.array(metrics.det_curve(MATED, NON_MATED)).T
    inner = ((exact > 0) & (exact < 0.99)).all(axis=1)
    np.testing.assert_array_equal(curve.get_xydata()[inner], exact[inner])
    assert point.get_xydata().tolist() == [[np.mean(NON_MATED >= 1), np.mean(MATED < 1)]]
    assert ax.xaxis.get_transform().transform([0.01, 0.2]) == pytest.approx(ndtri([0.01, 0.2]))
    assert ax.patches[0].get_path().contains_points(exact[inner]).all()


def test_a_dozen_systems_differ_in_more_than_colour_and_the_legend_fits():
    ax = plot_det([Series(f"a fairly long name for system {n}", TABLE, 1.0) for n in range(12)])
    handles = ax.get_legend().legend_handles
    assert len({line.get_marker() for line in handles}) == 12
    ax.figure.draw_without_rendering()
    assert ax.get_legend().get_window_extent().x1 < ax.figure.bbox.x1


def test_a_histograms_legend_leaves_the_axis_label_clear():
    frame = pd.DataFrame({"attack_type": ["", "a", "b", "c"], "score": [3.0, 1, 2, 0]})
    ax = metrics.plot_histogram(Series("x", frame.assign(is_bonafide=frame.attack_type == ""), threshold=2))
    ax.figure.draw_without_rendering()
    assert ax.get_legend().get_window_extent().y1 < ax.xaxis.label.get_window_extent().y0


def test_the_axis_says_when_detectors_pool_their_species():
    frame = pd.DataFrame(
        {"attack_type": ["", "A", "B"], "is_bonafide": [True, False, False], "score": [2, 1, 3]}
    )
    assert plot_det({"x": frame, "y": frame}).get_xlabel() == "APCER, all species pooled (%)"
    assert plot_det({"x": frame}).get_xlabel() == "APCER (%)"
    assert plot_det({"x": frame[:2], "y": frame[:2]}).get_xlabel() == "APCER (%)"


def test_one_detector_is_drawn_per_species():
    frame = pd.DataFrame({"attack_type": ["", "B10", "B2", "B1"], "score": [3, 1, 2, np.nan]})
    assert legend(plot_det({"x": frame.assign(is_bonafide=frame.attack_type == "")})) == [
        "all species (no errors, 33.33% of attacks\nfailed)",
        "B2 (no errors)",
        "B10 (no errors)",
    ]


def test_a_det_with_no_errors_says_so_in_place_of_a_band():
    perfect = ScoreTable.from_arrays(np.linspace(2, 3, 36), np.linspace(0, 1, 72))
    ax = plot_det(Series("x", perfect, threshold=1.5))
    [text] = ax.texts
    assert "No errors in 108 scored trials" in text.get_text() and not ax.patches
    assert f"{100 * (1 - 0.05 ** (1 / 72)):.2f}% for FMR" in text.get_text()

    ax = plot_det(Series("x", perfect, 2.5))  # the marker rejects half, and its cross gives the interval
    assert legend(ax) == ["x (no overlap)"] and not ax.texts and not ax.patches
    [[(_, low), (_, high)]] = ax.collections[1].get_segments()
    assert (low, high) == pytest.approx(metrics.Rate(18, 36).interval) and high < ax.get_ylim()[1]

    ax = plot_det([Series("a", perfect, 1.5), Series("b", perfect, 2.5), Series("c", TABLE, 1.0)])
    assert legend(ax) == ["a (no errors)", "b (no overlap)", "c"] and not ax.texts
    assert not plot_det({"tied": ([1, 2], [0, 1])}).texts


def test_a_matcher_is_drawn_with_and_without_attack_and_pad():
    table = ScoreTable.from_arrays(MATED, NON_MATED, ATTACKS)
    series = Series(
        "x", replace(table, pad_scores=np.r_[np.ones(1210), np.zeros(90)]), 1.0, pad_threshold=0.5
    )
    ax = plot_det(series)
    assert legend(ax) == ["no attack", "under attack", "no attack, with PAD", "under attack, with PAD"]
    assert ax.lines[-2].get_xdata().max() == 0.1
    assert legend(metrics.plot_histogram(series)) == [
        "mated (200)",
        "non-mated (1,000)",
        "attack (100)",
        "threshold",
    ]


@pytest.mark.parametrize(
    "scores", [([1, 1], [1, 1]), ([2], [1]), ([1], [2]), ([np.inf, 1e308, 0], [-1e308, np.nan])]
)
@pytest.mark.filterwarnings("error")
def test_degenerate_scores_still_give_finite_pictures(scores):
    for plot in (plot_det, metrics.plot_roc, metrics.plot_histogram):
        ax = plot({"x": scores})
        assert np.isfinite(ax.lines[0].get_xydata()).all()


def test_an_endless_label_is_cut_and_leaves_room_for_the_plot():
    ax = plot_det({"a\n\x1b" + "x" * 9999 + "z": TABLE})
    assert legend(ax)[0].replace("\n", "") == f"a  {'x' * 57}...{'x' * 59}z"
    assert ax.figure.get_figwidth() == 3.5


def test_long_labels_are_wrapped_within_a_columns_width():
    name = "ResNet-50 + ArcFace with Maximum Curvature (Miura et al., 2007), variant"
    ax = plot_det({f"{name} {number}": TABLE for number in range(5)})
    ax.figure.draw_without_rendering()
    box = ax.get_legend().get_window_extent()
    assert ax.figure.get_figwidth() == 3.5 and box.x0 >= 0 and box.x1 <= ax.figure.bbox.x1
    assert box.y1 < ax.xaxis.label.get_window_extent().y0


def test_a_matchers_markers_under_attack_are_the_tables_iapar():
    # d never enrolled, so the attack on d is left out. The failed print of a counts as rejected.
    rows = [(one, other, "", 2.0 * (one == other)) for one in "abc" for other in "abcd"]
    rows += [("d", probe, "", np.nan) for probe in "abcd"]
    rows += [(one, one, "print", score) for one, score in zip("abcd", [np.nan, 3, 3, np.nan], strict=True)]
    rows += [(one, one, "wax", score) for one, score in zip("abc", [3, 0, 0], strict=True)]
    frame = pd.DataFrame(rows, columns=["reference_subject", "probe_subject", "species", "score"])
    table = ScoreTable.of(frame.assign(probe_sample=frame.probe_subject + frame.species))
    figures = metrics.evaluate({"dev": table}, "threshold=1").groups["dev"]
    assert (figures["iapar"].rate, figures["iapar_pooled"].rate) == (2 / 3, 1 / 2)

    ax = plot_det(Series("x", table, threshold=1))
    names = [label.partition(" (")[0] for label in legend(ax)]
    assert names[1:] == ["under attack, species pooled", "under attack by print", "under attack by wax"]
    assert not any("of attacks" in label for label in legend(ax))  # none is missing from its curve
    assert [marker.get_xdata()[0] for marker in ax.lines[3::2]] == pytest.approx([1 / 2, 2 / 3, 1 / 3])

    ax = metrics.plot_epsc(Series("x", table, dev=table))
    assert legend(ax)[1] == "IAPAR (species pooled)" and ax.lines[1].get_ydata()[0] == pytest.approx(1 / 2)


@pytest.mark.parametrize(("suffix", "start"), [(".png", b"\x89PNG"), (".svg", b"<?xml"), (".PDF", b"%PDF")])
def test_the_ending_chooses_the_format_and_labels_stay_text(tmp_path, suffix, start):
    label = r"_$\undefined{$ <b>"
    ax = plot_det({label: TABLE})
    save_figure(ax.figure, tmp_path / f"det{suffix}", dpi=40)
    assert (tmp_path / f"det{suffix}").read_bytes().startswith(start)
    assert legend(ax) == [label]
    with pytest.raises(InputError, match="must end in"):
        save_figure(ax.figure, tmp_path / "det.doc")


def test_det_axes_follow_the_curves_or_the_limits_given():
    good = {"a": (MATED + 3, NON_MATED), "b": (MATED + 3.2, NON_MATED)}
    ax = plot_det(good)
    fmr, fnmr = metrics.det_curve(*good["a"])
    assert fmr[fnmr > 0].max() < ax.get_xlim()[1] < 0.1 and fnmr[fmr > 0].max() < ax.get_ylim()[1] < 0.1
    assert not ax.patches  # bands would overlap
    ax = plot_det(good, xlim=(1e-4, 0.2), ylim=(0, 0.4))
    assert (ax.get_xlim(), ax.get_ylim()[1]) == ((1e-4, 0.2), 0.4)
    with pytest.raises(InputError, match="rising"):
        plot_det(good, xlim=(1, 20))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_histogram_holds_numpys_counts(sign):
    table = replace(ScoreTable.from_arrays(MATED, np.r_[NON_MATED, np.nan, -np.inf]), distance=sign < 0)
    ax, both = metrics.plot_histogram({"x": table}, bins=7), sign * np.r_[MATED, NON_MATED]
    for line, scores in zip(ax.lines, (MATED, NON_MATED), strict=True):
        counts, edges = np.histogram(sign * scores, 7, (both.min(), both.max()))
        np.testing.assert_allclose(line.get_xdata()[::2][::sign], edges)
        np.testing.assert_allclose(line.get_ydata()[1:-1:2][::sign], counts / scores.size)


@pytest.mark.parametrize("plot", [plot_det, metrics.plot_roc])
def test_the_axes_hold_the_whole_of_each_cross(plot):
    table = ScoreTable.from_arrays([0.0, *range(2, 13)], np.linspace(-9, 1, 200))
    ax = plot([Series(name, table, threshold=0.9) for name in "ab"])
    ends = np.vstack([segment for cross in ax.collections for segment in cross.get_segments()])
    for values, (low, high) in zip(ends.T, (ax.get_xlim(), ax.get_ylim()), strict=True):
        assert low <= values.min() and values.max() <= high


@pytest.mark.parametrize("plot", [plot_det, metrics.plot_roc])
def test_a_legend_never_hides_the_crosses(plot):
    ax = plot([Series("a", TABLE, 1.0), Series("b", TABLE, 2.5)])
    ax.figure.draw_without_rendering()
    assert ax.collections and ax.get_legend().get_window_extent().y1 < ax.xaxis.label.get_window_extent().y0
