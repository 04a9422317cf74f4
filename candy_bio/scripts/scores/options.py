"""The options that the commands on score files share. `candy_bio.runs.sources` turns them into runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from candy_bio.experiments.request import REPORT, THRESHOLDS
from candy_bio.scripts.options import Criteria, option

if TYPE_CHECKING:
    from candy_bio.runs.sources import Reading, ScoreInput

# The headings in --help, beside those that these commands share with the experiments.
SYSTEMS = "Systems"
READING = "Reading score files"
ALL_PAIRS = "Reading embeddings and matrices"
ATTACKS = "A matcher under attack"

Paths = list[Path] | None


def _files(help: str, section: str, *flags: str) -> object:
    """An option that names a file, and may be given once for each system or group."""
    return option(*flags, metavar="FILE", help=help, section=section)


Systems = Annotated[
    Paths,
    Argument(
        metavar="SCORES_OR_RUN", help="A score file or a run folder for each system.", show_default=False
    ),
]
Evals = Annotated[
    Paths,
    _files(
        "A system's eval scores. Its first file then only sets the threshold. Give it once for each score "
        "file, in order.",
        SYSTEMS,
        "--eval",
    ),
]
SystemNames = Annotated[
    list[str] | None,
    option(
        "--label", metavar="TEXT", help="A system's name. Give it once for each, in order.", section=SYSTEMS
    ),
]
Intervals = Annotated[
    bool,
    option(
        "--intervals",
        help="Print a paper's table with a 95% interval for each rate. Folds and repeats are then pooled, in "
        "place of their mean and standard deviation.",
        section=REPORT,
    ),
]
Out = Annotated[
    Path | None,
    option(
        "--out",
        "-o",
        metavar="DIR",
        help="Also write a run folder, with plots and report.html.",
        section=REPORT,
    ),
]

Attacks = Annotated[Paths, _files("The scores that the matcher gave to attacks.", ATTACKS)]
PadScores = Annotated[
    Paths,
    _files(
        "An attack detector's scores, which add the tandem equal error rate. With --pad-threshold, give a "
        "file for each group, with a score for each probe.",
        ATTACKS,
    ),
]
PadThreshold = Annotated[
    float | None,
    option(
        metavar="SCORE",
        help="Also give the matcher's rates behind a detector that has this threshold, in its file's units.",
        section=THRESHOLDS,
    ),
]

Pad = Annotated[
    bool, option("--pad", help="The scores are an attack detector's, and not a matcher's.", section=READING)
]
Distance = Annotated[bool, option("--distance", help="A lower score is a better match.", section=READING)]
Columns = Annotated[
    str | None,
    option(
        metavar="ROLES",
        help="What each column holds, as in reference,probe,label,score. Write - for a column to skip.",
        section=READING,
    ),
]
Mated = Annotated[
    Paths, _files("A plain list of the scores that should be accepted: mated, or bona fide.", READING)
]
NonMated = Annotated[
    Paths, _files("The plain list that goes with --mated: non-mated scores, or attacks.", READING)
]
Key = Annotated[
    Paths,
    _files("A list of trials with their labels. It is joined to the scores by name or by order.", READING),
]
KeyColumns = Annotated[
    str | None, option(metavar="ROLES", help="What each column of --key or --labels holds.", section=READING)
]
SampleLabels = Annotated[
    Paths,
    _files(
        "The label of each score in a plain list, or the subject of each embedding or matrix column.",
        READING,
        "--labels",
    ),
]

Embeddings = Annotated[
    Paths, _files("A row of features for each sample. Every sample is compared with every other.", ALL_PAIRS)
]
Matrix = Annotated[
    Paths, _files("Scores with a row for each probe and a column for each reference.", ALL_PAIRS)
]
ProbeEmbeddings = Annotated[
    Paths, _files("The probes to compare with --embeddings, which are then the references.", ALL_PAIRS)
]
ProbeLabels = Annotated[
    Paths, _files("The subject of each probe embedding, or of each matrix row.", ALL_PAIRS)
]
Metric = Annotated[
    str | None,
    option(
        metavar="cosine|euclidean", help="How embeddings are compared. Default: cosine.", section=ALL_PAIRS
    ),
]
Features = Annotated[
    str | None,
    option(
        metavar="COLUMNS", help="Which columns of --embeddings are features, as in 2-9,12.", section=ALL_PAIRS
    ),
]


@dataclass(frozen=True)
class ScoreFiles:
    """The bundle of options that say where the scores are, how to read them, and how to set the threshold."""

    pad: Pad = False
    distance: Distance = False
    columns: Columns = None
    mated: Mated = None
    non_mated: NonMated = None
    key: Key = None
    key_columns: KeyColumns = None
    labels: SampleLabels = None
    embeddings: Embeddings = None
    matrix: Matrix = None
    probe_embeddings: ProbeEmbeddings = None
    probe_labels: ProbeLabels = None
    metric: Metric = None
    features: Features = None
    criterion: Criteria = None

    def inputs(
        self,
        files: Paths,
        evals: Paths = None,
        *,
        keep: Sequence[str] | None,
        pad_threshold: float | None = None,
    ) -> "tuple[list[list[ScoreInput]], Reading]":
        """For each system its dev source and any eval source, and how to read them all.

        `keep` names the columns of metadata to read, or is None for all. An option that applies to none of
        the sources is refused.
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


def needed_columns(
    by: Sequence[str] | None, quality: str | None = None, out: Path | None = None
) -> list[str] | None:
    """The columns of metadata to read from a score file, or None for all. Fewer take less memory."""
    return None if out or quality else list(by or ())
