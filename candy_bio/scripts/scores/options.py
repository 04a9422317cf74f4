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
Columns = Annotated[
    str | None,
    Option(metavar="ROLES", help="A role for each column, as in reference,probe,label,score; - skips one."),
]
Key = Annotated[Paths, Option(metavar="FILE", help="A list of trials with their labels, joined by name.")]
KeyColumns = Annotated[str | None, Option(metavar="ROLES", help="As --columns, for --key.")]
Embeddings = Annotated[
    Paths, Option(metavar="FILE", help="A row of features for each sample; all are compared with all.")
]
Matrix = Annotated[
    Paths, Option(metavar="FILE", help="Scores with a row for each probe and a column for each reference.")
]
SampleLabels = Annotated[
    Paths,
    Option(
        "--labels",
        metavar="FILE",
        help="The subject of each embedding or matrix column, or a table with subject, person and metadata.",
    ),
]
ProbeEmbeddings = Annotated[
    Paths, Option(metavar="FILE", help="Probes to compare with --embeddings, which are then the references.")
]
ProbeLabels = Annotated[
    Paths, Option(metavar="FILE", help="As --labels, for --probe-embeddings or a matrix's rows.")
]
Metric = Annotated[
    str | None, Option(metavar="cosine|euclidean", help="How to compare embeddings. Default: cosine.")
]
