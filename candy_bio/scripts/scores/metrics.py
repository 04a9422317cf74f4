"""`candy-bio metrics`."""

from pathlib import Path
from typing import Annotated

import typer

from candy_bio.core.errors import InputError
from candy_bio.scripts import options, output
from candy_bio.scripts.scores import options as score_options

app = typer.Typer()


@app.command()
def metrics(
    scores: Annotated[
        score_options.Paths,
        typer.Argument(metavar="DEV [EVAL]", help="Score files, or one run folder.", show_default=False),
    ] = None,
    criterion: options.Criteria = None,
    pad: score_options.Pad = False,
    attacks: score_options.Attacks = None,
    distance: score_options.Distance = False,
    mated: score_options.Mated = None,
    non_mated: score_options.NonMated = None,
    by: options.By = None,
    rank: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Add identification within this rank, FNIR and FPIR."),
    ] = None,
    pad_scores: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A detector's scores of the probes, once for each group."),
    ] = None,
    pad_threshold: score_options.PadThreshold = None,
    format: options.Format = None,
    json: options.Json = False,
    out: score_options.Out = None,
) -> None:
    """Print the error rates of score files or a run.

    The threshold is chosen on DEV, and every rate has a 95% interval.
    """
    chosen = output.checked_format(format, json, out)
    from candy_bio.experiments.runs.sources import Reading, list_pairs, run_from_files, runs_from_folder
    from candy_bio.reports.rendering import dump_json, render
    from candy_bio.reports.study import Study

    reading = Reading(criterion or (), pad, distance, None if out else by or (), pad_threshold)
    lists = list_pairs(mated or (), non_mated or ())
    if scores and lists:
        raise InputError("give either score files, or --mated and --non-mated lists")
    if scores and any(path.is_dir() for path in scores):
        if len(scores) > 1 or attacks or pad_scores:
            raise InputError(
                "a run folder holds all of its scores, so give it alone; for several use compare"
            )
        runs = runs_from_folder(scores[0], reading)
    else:
        runs = [run_from_files(scores or lists, reading, attacks or (), pad_scores or ())]
    if chosen == "json":
        study = Study.of(runs, by or (), rank).to_json()
        text = dump_json(study["results"][0] if len(study["results"]) == 1 else study)
    else:
        text = render(runs, chosen, by or (), rank)
    output.save(runs, out)
    print(text)
