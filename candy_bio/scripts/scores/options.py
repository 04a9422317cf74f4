"""The options that the commands on score files share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Paths = list[Path] | None
Systems = Annotated[
    Paths, Argument(metavar="SCORES_OR_RUN", help="Score files or run folders.", show_default=False)
]
Evals = Annotated[Paths, Option("--eval", metavar="FILE", help="Eval scores, once for each score file.")]
Attacks = Annotated[Paths, Option(metavar="FILE", help="The matcher's scores of attacks.")]
Mated = Annotated[Paths, Option(metavar="FILE", help="A plain list of mated (or bona fide) scores.")]
NonMated = Annotated[
    Paths, Option(metavar="FILE", help="The list of non-mated (or attack) scores for --mated.")
]
Labels = Annotated[list[str] | None, Option("--label", metavar="TEXT", help="A name, once for each system.")]
Pad = Annotated[bool, Option("--pad", help="The scores are an attack detector's.")]
Distance = Annotated[bool, Option("--distance", help="A lower score is a better match.")]
PadThreshold = Annotated[
    float | None, Option(metavar="SCORE", help="Also judge the matcher behind a detector at this threshold.")
]
Out = Annotated[
    Path | None,
    Option("--out", "-o", metavar="DIR", help="Also write a run folder, with plots and report.html."),
]
