"""`candy-bio compare`."""

from pathlib import Path
from typing import Annotated

from candy_bio.experiments.request import REPORT
from candy_bio.scripts import options, output
from candy_bio.scripts.console import say
from candy_bio.scripts.options import option
from candy_bio.scripts.scores import options as score_options

DetPlot = Annotated[
    Path | None,
    option(
        metavar="FILE",
        help="Also draw all the systems in one DET plot. With --by, it has a curve for each value of the "
        "first column.",
        section=REPORT,
    ),
]


@options.with_options(files=score_options.ScoreFiles)
def compare(
    systems: score_options.Systems = None,
    evals: score_options.Evals = None,
    label: score_options.SystemNames = None,
    *,
    files: score_options.ScoreFiles,
    by: options.By = None,
    rank: options.Rank = None,
    quality: options.Quality = None,
    figures: options.Figures = None,
    intervals: score_options.Intervals = False,
    details: options.Details = False,
    format: options.Format = None,
    json: options.Json = False,
    plot: DetPlot = None,
    out: score_options.Out = None,
) -> None:
    """Test whether systems differ on the same trials.

    Each system is compared with the first, trial by trial. With --figure or --format latex, runs on several
    protocols make one table of methods by protocols.
    """
    format = output.chosen_format(format, json)
    output.check_run_folder(out)
    # In any format, --figure also lets runs on different datasets stand together.
    output.check_table_options(format, figures, details, intervals=intervals, figures_have_other_use=True)
    from candy_bio.reports.pictures import det_plot
    from candy_bio.reports.rendering import render
    from candy_bio.reports.study import Study
    from candy_bio.runs.arranging import for_comparison
    from candy_bio.runs.sources import runs_of_systems

    sources, reading = files.inputs(systems, evals, keep=score_options.needed_columns(by, quality, out))
    runs = runs_of_systems(sources, reading, labels=label or ())
    runs = for_comparison(runs, across_datasets=bool(figures) or intervals or format == "latex")
    study = Study.of(
        runs, by=by, rank=rank, quality=quality, figures=figures, details=details, intervals=intervals
    )
    text = render(study, format)
    if plot:
        from candy_bio.metrics.plots.drawing import save_figure

        save_figure(det_plot(study, by[0] if by else None).figure, plot, overwrite=True)
        say(f"Wrote {plot}")
    output.save(study, out)
    if files.criterion and not (out or plot or format in output.DATA_FORMATS):
        output.note_unused_criterion(study)
    output.show(text, runs, format)
