"""The plots of a run folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from candy_bio.experiments.runs.run import Run
from candy_bio.metrics.plots.series import Series
from candy_bio.metrics.rates import safely_finite
from candy_bio.metrics.table import ATTACK
from candy_bio.reports.tables.grids import varying

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DPI = 130


def run_series(runs: Sequence[Run]) -> list[Series]:
    """A curve for each run. One run gives a curve for each unit, unless it has attacks to show."""
    attacked = any(
        (table.kinds == ATTACK).any() for table in runs[0].score_tables[runs[0].main_unit].values()
    )
    parts = [
        (run, unit)
        for run in runs
        for unit in (run.tables if len(runs) == 1 and not attacked else [run.main_unit])
        if unit == run.main_unit or not run.series(unit).table.missing_class()
    ]
    names = [
        {
            "protocol": run.protocol,
            "pipeline": run.pipeline,
            "unit": unit,
            "group": run.result(unit).judged_group,
            "data": "(simulated)" if run.simulated else "",
        }
        for run, unit in parts
    ]
    labels = varying(names, ("protocol", "pipeline") if len(runs) == 1 else ()) or ["pipeline"]
    return [
        run.series(unit, " ".join(filter(None, (name[label] for label in labels))))
        for (run, unit), name in zip(parts, names, strict=True)
    ]


def det_of_runs(runs: Sequence[Run], bands: bool | None = None) -> "Axes":
    """The DET plot, under a line that says which scores it shows and what its markers are."""
    from candy_bio.metrics.plots.charts import plot_det

    ax, results = plot_det(run_series(runs), bands=bands), [run.result() for run in runs]
    groups = " or ".join(dict.fromkeys(result.judged_group for result in results))
    criteria = ", ".join(dict.fromkeys(result.criterion for result in results))
    sources = " or ".join(
        dict.fromkeys(result.threshold_group for result in results if result.threshold_group)
    )
    ax.set_title(
        f"{groups}; marked: {criteria}{f' on {sources}' if sources else ''}", loc="left", y=1, fontsize=9
    )
    return ax


def draw_pictures(runs: Sequence[Run], folder: Path) -> dict[str, str]:
    """Write det.png, and for one run scores.png. Gives each file's caption."""
    from candy_bio.metrics.plots.charts import plot_histogram
    from candy_bio.metrics.plots.drawing import save_figure

    captions: dict[str, str] = {}
    for task in dict.fromkeys(run.task for run in runs):
        if own := [run for run in runs if run.task == task and not run.series().table.missing_class()]:
            name = f"det-{task}.png" if captions else "det.png"
            save_figure(det_of_runs(own).figure, folder / name, dpi=_DPI)
            captions[name] = "DET curves. Markers are the operating points, and bands the 95% intervals."
    if len(runs) == 1 and captions and safely_finite(runs[0].series().table.scores).any():
        save_figure(plot_histogram(runs[0].series()).figure, folder / "scores.png", dpi=_DPI)
        captions["scores.png"] = f"Score distributions on {runs[0].result().judged_group}, and the threshold."
    return captions
