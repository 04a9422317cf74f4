"""Draw the pictures that explain error rates, groups, intervals and failures.

    python docs/figures/error_rates.py

Every score here is a seeded random number. No picture is a measurement of any matcher.
"""

from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from scipy.special import ndtri

from candy_bio import metrics

IMAGES = Path(__file__).parents[1] / "images"
BLUE, ORANGE, GREEN, GREY = "#0072b2", "#d55e00", "#009e73", "#777777"
PALE_BLUE, PALE_ORANGE, PALE_GREY = "#b3d5e8", "#f5cfb3", "#e4e4e4"
STYLE = {"font.size": 9, "axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False}
ARROW = {"arrowstyle": "->", "color": "black", "linewidth": 0.7}


def scores_and_errors() -> Figure:
    """Two score distributions cut by a threshold, and both error rates as that threshold moves."""
    rng = np.random.default_rng(0)
    mated, non_mated = rng.normal(0.6, 0.12, 40_000), rng.normal(0.3, 0.08, 40_000)
    threshold = 0.46
    figure = Figure(figsize=(8, 2.9), layout="constrained")
    left, right = figure.subplots(1, 2)

    edges = np.linspace(0, 1, 51)
    rejected = edges[:-1] < threshold - 1e-9
    for scores, name, colour, is_error in (
        (non_mated, "non-mated", ORANGE, ~rejected),
        (mated, "mated", BLUE, rejected),
    ):
        shares = 100 * np.histogram(scores, edges)[0] / scores.size
        left.stairs(shares, edges, color=colour, label=name)
        left.stairs(shares * is_error, edges, color=colour, fill=True, alpha=0.5)
    left.annotate("false\nnon-\nmatches", (0.42, 0.6), (0.21, 1.1), arrowprops=ARROW)
    left.annotate("false\nmatches", (0.48, 0.4), (0.55, 1.2), arrowprops=ARROW)
    left.set(xlabel="score", ylabel="share of the class (%)")
    left.legend(loc="upper right")

    thresholds = np.linspace(0.3, 0.6, 200)
    fmr, fnmr = metrics.Classes(mated, non_mated).rates(thresholds)
    right.plot(thresholds, 100 * fmr, color=ORANGE, label="FMR")
    right.plot(thresholds, 100 * fnmr, color=BLUE, label="FNMR")
    crossing = metrics.choose_threshold(mated, non_mated, "eer"), 100 * metrics.eer(mated, non_mated)
    right.annotate("EER", crossing, (0.41, 22), arrowprops=ARROW)
    right.set(xlabel="threshold", ylabel="error rate (%)")
    right.legend(loc="center right")

    for ax in (left, right):
        ax.axvline(threshold, color="black", linestyle="--", linewidth=0.8)
    return figure


def reading_a_det() -> Figure:
    """Two matchers whose curves cross, on plain axes and on the axes of a DET plot."""
    rng = np.random.default_rng(1)
    systems = {
        "A": (rng.normal(5.4, 2.0, 20_000), rng.normal(0, 1, 400_000)),
        "B": (rng.normal(3.45, 0.65, 20_000), rng.normal(0, 1, 400_000)),
    }
    figure = Figure(figsize=(8, 3.7), layout="constrained")
    left, right = figure.subplots(1, 2)

    ticks = np.array([0.01, 0.1, 1, 5, 20, 50])
    for (name, scores), colour in zip(systems.items(), (BLUE, ORANGE), strict=True):
        fmr, fnmr = metrics.det_curve(*scores)
        left.plot(100 * fmr, 100 * (1 - fnmr), color=colour, label=f"matcher {name}")
        right.plot(ndtri(fmr), ndtri(fnmr), color=colour)
    left.set(title="ROC", xlabel="FMR (%)", ylabel="100 - FNMR (%)")
    left.legend(loc="lower right")

    limits = ndtri([0.00005, 0.7])
    right.plot(limits, limits, color=GREY, linestyle=":", linewidth=0.8)
    right.axvline(ndtri(0.001), color=GREY, linestyle="--", linewidth=0.8)
    right.text(ndtri(0.0012), ndtri(0.6), "read FNMR at FMR = 0.1% here")
    right.text(ndtri(0.13), ndtri(0.045), "EER: on the\ndiagonal")
    right.annotate("better", ndtri([0.0001, 0.0001]), ndtri([0.0015, 0.0006]), arrowprops=ARROW)
    right.set_xticks(ndtri(ticks / 100), [f"{tick:g}" for tick in ticks])
    right.set_yticks(ndtri(ticks / 100), [f"{tick:g}" for tick in ticks])
    right.set(title="DET", xlabel="FMR (%)", ylabel="FNMR (%)", xlim=limits, ylim=limits)
    return figure


def whole_system() -> Figure:
    """Three kinds of trial, by the matcher's score and the attack detector's."""
    rng = np.random.default_rng(2)
    figure = Figure(figsize=(5.6, 3.4), layout="constrained")
    ax = figure.subplots()
    for name, centre, colour, marker in (
        ("mated", (0.68, 0.72), BLUE, "o"),
        ("non-mated", (0.27, 0.72), ORANGE, "x"),
        ("attack", (0.62, 0.28), GREEN, "^"),
    ):
        points = rng.normal(centre, (0.08, 0.1), (120, 2))
        ax.scatter(*points.T, s=10, color=colour, marker=marker, linewidths=0.7, label=name)
    ax.add_patch(Rectangle((0.47, 0.5), 0.53, 0.55, color=PALE_BLUE, alpha=0.4, zorder=0))
    ax.axvline(0.47, color="black", linestyle="--", linewidth=0.8)
    ax.axhline(0.5, color="black", linestyle="--", linewidth=0.8)
    ax.text(0.99, 1.03, "accepted by both", ha="right", va="top")
    ax.set(xlabel="the matcher's score", ylabel="the attack detector's score", xlim=(0, 1), ylim=(0, 1.05))
    ax.legend(loc="lower left")
    return figure


def folds() -> Figure:
    """The role of each fold's people in each of five runs."""
    figure = Figure(figsize=(8, 2.4), layout="constrained")
    colours = {"eval": PALE_ORANGE, "dev": PALE_BLUE, "train": PALE_GREY}
    titles = ("A matcher that learns nothing", "A pipeline that learns")
    for ax, title, learns in zip(figure.subplots(1, 2), titles, (False, True), strict=True):
        for run, fold in np.ndindex(5, 5):
            steps_ahead = (fold - run) % 5
            role = "eval" if steps_ahead == 0 else "train" if learns and steps_ahead > 1 else "dev"
            _box(ax, fold, run, colours[role], role)
        _label_grid(ax, [f"fold {n}" for n in range(1, 6)], [f"run {n}" for n in range(1, 6)])
        ax.set_title(title)
    return figure


def intervals() -> Figure:
    """One study's errors by person, and two kinds of interval for each of 40 such studies."""
    rng = np.random.default_rng(3)
    people, probes, studies, true_rate = 30, 40, 40, 0.05
    person_effects = rng.normal(0, 0.5**0.5, (studies, people, 1))
    scores = person_effects + rng.normal(0, 0.5**0.5, (studies, people, probes)) - ndtri(true_rate)
    owners = metrics.People.of(np.repeat(np.arange(people), probes))

    figure = Figure(figsize=(8, 2.9), layout="constrained")
    first, *others = figure.subplots(1, 3)
    errors = np.count_nonzero(scores[0] < 0, axis=1)
    first.bar(np.arange(1, people + 1), np.sort(errors)[::-1], color=BLUE)
    first.set(title="One study", xlabel="person", ylabel=f"false non-matches in {probes} trials")

    for ax, title, named in zip(others, ("Binomial", "By person"), (None, owners), strict=True):
        rates = [metrics.false_non_match_rate(one.ravel(), threshold=0, people=named) for one in scores]
        low, high = np.array([rate.interval for rate in rates]).T
        misses = (true_rate < low) | (high < true_rate)
        ax.hlines(np.arange(1, studies + 1), 100 * low, 100 * high, colors=np.where(misses, ORANGE, GREY))
        ax.axvline(100 * true_rate, color="black", linewidth=0.8)
        ax.set(title=f"{title}: {misses.sum()} of {studies} miss", xlabel="FNMR (%)", ylabel="study")
        ax.set_xlim(0, 22)
    return figure


def failures() -> Figure:
    """The trials of four references and four probes, of which one reference and one probe failed."""
    figure = Figure(figsize=(5.2, 2.3), layout="constrained")
    ax = figure.subplots()
    for probe, reference in np.ndindex(4, 4):
        if reference == 3:
            colour = PALE_GREY
        elif probe == 2:
            colour = PALE_ORANGE
        else:
            colour = PALE_BLUE
        _box(ax, reference, probe, colour, "mated" if probe == reference else "non-mated")
    references = ["reference A", "reference B", "reference C", "reference D\n(failed to enrol)"]
    _label_grid(ax, references, ["probe A", "probe B", "probe C\n(failed to acquire)", "probe D"])
    return figure


def _box(ax: Axes, column: int, row: int, colour: str, text: str) -> None:
    ax.add_patch(Rectangle((column - 0.48, row - 0.46), 0.96, 0.92, color=colour, linewidth=0))
    ax.text(column, row, text, ha="center", va="center")


def _label_grid(ax: Axes, columns: list[str], rows: list[str]) -> None:
    ax.set_xticks(range(len(columns)), columns)
    ax.set_yticks(range(len(rows)), rows)
    ax.set(xlim=(-0.5, len(columns) - 0.5), ylim=(len(rows) - 0.5, -0.5))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)


PICTURES = {
    "rates-scores.png": scores_and_errors,
    "rates-det.png": reading_a_det,
    "rates-whole-system.png": whole_system,
    "thresholds-folds.png": folds,
    "intervals-people.png": intervals,
    "failures-trials.png": failures,
}

if __name__ == "__main__":
    with mpl.rc_context(STYLE):
        for file_name, draw in PICTURES.items():
            draw().savefig(IMAGES / file_name, dpi=100)
