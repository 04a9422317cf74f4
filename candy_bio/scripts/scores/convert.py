"""`candy-bio convert` and `normalise`: each reads one score file and writes another."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from candy_bio.core.errors import InputError
from candy_bio.scripts.console import say
from candy_bio.scripts.options import option
from candy_bio.scripts.scores import options as score_options

ScoreFile = Annotated[Path, Argument(metavar="SCORES", help="The score file to read.")]
NewFile = Annotated[
    Path,
    option(
        "--out", "-o", metavar="FILE", help="The score file to write: .csv, .csv.gz, .csv.bz2 or .parquet."
    ),
]
ZCohort = Annotated[
    Path | None,
    option(
        metavar="FILE", help="For Z-norm: the scores of the same references against other people's probes."
    ),
]
TCohort = Annotated[
    Path | None,
    option(
        metavar="FILE", help="For T-norm: the scores of the same probes against other people's references."
    ),
]


def convert(
    scores: ScoreFile,
    out: NewFile,
    pad: score_options.Pad = False,
    distance: score_options.Distance = False,
    columns: score_options.Columns = None,
) -> None:
    """Write a score file again, as Bob's CSV or as Parquet."""
    from candy_bio.metrics import read_scores, write_scores

    table = read_scores(scores, pad=pad, distance=distance, columns=columns)
    say(table.describe())
    write_scores(table, out)
    say(f"Wrote {out}")


def normalise(
    scores: ScoreFile,
    out: NewFile,
    z_cohort: ZCohort = None,
    t_cohort: TCohort = None,
    distance: score_options.Distance = False,
    columns: score_options.Columns = None,
) -> None:
    """Standardise scores against a cohort of other people.

    Z-norm standardises each reference's scores, and T-norm each probe's. Give one of the two cohorts.
    """
    cohort = z_cohort or t_cohort
    if cohort is None or (z_cohort and t_cohort):
        raise InputError("give exactly one of --z-cohort and --t-cohort")
    from candy_bio.metrics import read_scores, t_norm, write_scores, z_norm

    tables = [read_scores(path, distance=distance, columns=columns) for path in (scores, cohort)]
    for table in tables:
        say(table.describe())
    norm = z_norm if z_cohort else t_norm
    write_scores(norm(*tables), out)
    say(f"Wrote {out}")
