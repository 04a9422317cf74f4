"""`candy-bio rerun`. The work is in `candy_bio.experiments.rerunning`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit

from candy_bio.scripts import options, output
from candy_bio.scripts.console import harmless, prints_to_stderr, progress_bar, say
from candy_bio.scripts.models.deciding import Pipeline
from candy_bio.scripts.options import option

RunFolder = Annotated[
    Path, Argument(metavar="RUN", help="The folder of a `verify`, `pad` or `vulnerability` run.")
]
Data = Annotated[
    Path | None, option(metavar="DIR", help="Where the run's data is now. Default: where it was then.")
]
TrainData = Annotated[
    Path | None, option(metavar="DIR", help="Where the data of the run's --train-on is now.")
]
Detector = Annotated[
    str | None,
    option(metavar="PIPELINE", help="The run's detector. It is needed only if it has steps of your own."),
]
Out = Annotated[
    Path | None,
    option("--out", "-o", metavar="DIR", help="Keep the new run in this folder. Default: drop it."),
]


def rerun(
    run: RunFolder,
    data: Data = None,
    train_data: TrainData = None,
    pipeline: Pipeline = None,
    detector: Detector = None,
    out: Out = None,
    workers: options.Workers = None,
    as_json: options.Json = False,
) -> None:
    """Repeat a run from the start, and compare its scores.

    The exit status is 0 if the new scores agree with the stored ones, and 3 if they differ.
    """
    output.check_run_folder(out)
    from candy_bio.experiments import rerunning
    from candy_bio.reports import save_runs

    with prints_to_stderr(), progress_bar() as progress:
        repeated = rerunning.rerun(
            run,
            data=data,
            train_data=train_data,
            pipeline=pipeline,
            detector=detector,
            workers=workers,
            progress=progress,
        )
        if out:
            save_runs([one.now for one in repeated], out)
            say(f"Wrote {out}")

    all_agree = all(one.agrees for one in repeated)
    if as_json:
        print(json.dumps({"agrees": all_agree, "runs": [_as_json(one) for one in repeated]}, indent=2))
    else:
        print(harmless("\n".join(map(repr, repeated))))
    if not all_agree:
        raise Exit(output.REJECTED)


def _as_json(repeat: Any) -> dict[str, Any]:
    """How one repeated run compares with the stored one."""
    return {
        "protocol": repeat.then.protocol,
        "pipeline": repeat.then.pipeline,
        "simulated": repeat.now.simulated,
        "agrees": repeat.agrees,
        "scores": repeat.scores,
        "differing": repeat.differing,
        "largest_difference": repeat.largest_difference,
        "changes": repeat.changes,
    }
