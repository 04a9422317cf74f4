"""The options that the commands on score files share."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from candy_bio.scripts.options import Criteria

if TYPE_CHECKING:
    from candy_bio.runs.sources import Reading, ScoreInput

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


@dataclass(frozen=True)
class ScoreFiles:
    """The options that say where the scores are, and how to read and judge them."""

    criterion: Criteria = None
    pad: Pad = False
    distance: Distance = False
    mated: Mated = None
    non_mated: NonMated = None
    columns: Columns = None
    key: Key = None
    key_columns: KeyColumns = None
    embeddings: Embeddings = None
    matrix: Matrix = None
    labels: SampleLabels = None
    probe_embeddings: ProbeEmbeddings = None
    probe_labels: ProbeLabels = None
    metric: Metric = None

    def sources(self, files: Paths, evals: Paths = None) -> "list[list[ScoreInput]]":
        """Each system's dev source, and its eval source if there are `evals`."""
        from candy_bio.runs.sources import COMPANIONS, list_sources

        companions = {name: getattr(self, name) for name in COMPANIONS}
        return list_sources(
            files, self.embeddings, self.matrix, self.mated, self.non_mated, evals, **companions
        )

    def reading(self, keep: Sequence[str] | None, pad_threshold: float | None = None) -> "Reading":
        from candy_bio.runs.sources import Reading

        forms = self.columns, self.key_columns, self.metric
        return Reading(self.criterion or (), self.pad, self.distance, keep, pad_threshold, *forms)
