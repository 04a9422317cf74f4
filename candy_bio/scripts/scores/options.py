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
Key = Annotated[
    Paths, Option(metavar="FILE", help="A list of trials with their labels, joined by name or by order.")
]
KeyColumns = Annotated[str | None, Option(metavar="ROLES", help="As --columns, for --key or --labels.")]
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
        help="The subject of each embedding or matrix column, or the label of each score in a list.",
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
Features = Annotated[
    str | None, Option(metavar="COLUMNS", help="The columns of --embeddings that are features, as in 2-9,12.")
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
    features: Features = None

    def inputs(
        self,
        files: Paths,
        evals: Paths = None,
        *,
        keep: Sequence[str] | None,
        pad_threshold: float | None = None,
    ) -> "tuple[list[list[ScoreInput]], Reading]":
        """Each system's dev and perhaps eval source, and how to read them with the metadata to `keep`.

        An option that applies to none of the sources is refused.
        """
        from candy_bio.runs.sources import COMPANIONS, Reading, list_sources

        companions = {name: getattr(self, name) for name in COMPANIONS}
        systems = list_sources(
            files, self.embeddings, self.matrix, self.mated, self.non_mated, evals, **companions
        )
        reading = Reading(
            criteria=self.criterion or (),
            pad=self.pad,
            distance=self.distance,
            keep=keep,
            pad_threshold=pad_threshold,
            columns=self.columns,
            key_columns=self.key_columns,
            metric=self.metric,
            features=self.features,
        )
        reading.require_used([source for system in systems for source in system])
        return systems, reading
