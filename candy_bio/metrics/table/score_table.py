"""The score table: a row for every planned trial, in Bob's columns, with NaN where there is no score."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from candy_bio.core.accounts import Account
from candy_bio.core.errors import InputError
from candy_bio.core.labels import ATTACK, MATED, NON_MATED, names_attack, require_one_spelling, truth_of
from candy_bio.core.tables import column_name, excerpt, printable
from candy_bio.core.tasks import TASKS, Task
from candy_bio.metrics.table.arrays import as_scores
from candy_bio.metrics.table.blocks import blocks, by_block, in_memory, is_mask, selected, sorted_array
from candy_bio.metrics.table.classes import Classes
from candy_bio.metrics.table.frames import frame_columns
from candy_bio.metrics.table.labels import Labels
from candy_bio.metrics.table.pairs import Pairs
from candy_bio.metrics.table.participants import Participants
from candy_bio.metrics.table.people import People
from candy_bio.metrics.table.presentations import PRESENTATION, presentations
from candy_bio.metrics.table.roles import ROLES, role_of
from candy_bio.metrics.table.self_comparisons import find_self_comparisons
from candy_bio.metrics.table.validation import Classification

if TYPE_CHECKING:
    import pandas as pd

KIND_NAMES = {
    task: {MATED: terms.accepted, NON_MATED: "non-mated", ATTACK: "attack"} for task, terms in TASKS.items()
}
"""For each task, what the output calls each class."""
MAX_SPECIES = 200
_Result = TypeVar("_Result")


@dataclass(frozen=True, eq=False)
class ScoreTable:
    """Scores with their classes and metadata. Make one with `read_scores`, `of` or `from_arrays`.

    Attributes
    ----------
    task : {"verification", "pad"}
        Whether the scores are a matcher's or an attack detector's.
    scores : (N,) array of float
        Higher is mated or bona fide, and NaN is a failure.
    kinds : (N,) array of int
        0 for an attack, 1 for mated or bona fide, and 2 for non-mated.
    columns : mapping
        The text columns, under Bob's names. `to_frame` gives them as a pandas table.
    pad_scores : (N,) array of float, optional
        In a verification table, what a detector made of each probe.
    distance : bool
        Whether the source held distances, of which `scores` are the negatives.
    name, notes : str, tuple of str
        What messages call the table, and what the user should know of how it was read.
    pairs : Pairs, optional
        Which probe meets which reference, where the columns hold a value for each sample and not each row.
    reading : str
        How the source was read: which column was what.
    self_comparisons : int
        How many rows compared a sample with itself, and were left out.
    repeats : int
        In a pooled table, how often the same people were evaluated.
    detector : ScoreTable, optional
        In a verification table, a detector's scores for the tandem EER. They need not be of the same probes.
    accounts : tuple of Account
        For each file that was read, which of its rows, columns and other parts were used or left out.
    pad_distance : bool
        Whether the detector's file held distances, of which `pad_scores` are the negatives.
    """

    task: Task
    scores: NDArray[np.floating]
    kinds: NDArray[np.int8]
    columns: Mapping[str, Labels] = field(default_factory=dict)
    name: str = "the score table"
    pad_scores: NDArray[np.floating] | None = None
    distance: bool = False
    reading: str = ""
    self_comparisons: int = 0
    notes: tuple[str, ...] = ()
    pairs: Pairs | None = None
    repeats: int = 1
    accounts: tuple[Account, ...] = ()
    detector: "ScoreTable | None" = None
    pad_distance: bool = False

    @classmethod
    def from_arrays(cls, mated: ArrayLike, non_mated: ArrayLike, attacks: ArrayLike = ()) -> "ScoreTable":
        """Make a verification table from each class's scores. It names no people and no samples.

        Parameters
        ----------
        mated, non_mated, attacks : 1-D array of float
            Each class's similarity scores.
        """
        parts = [as_scores(part) for part in (mated, non_mated, attacks)]
        kinds = np.repeat(np.array([MATED, NON_MATED, ATTACK], np.int8), [part.size for part in parts])
        return cls("verification", np.concatenate(parts), kinds)

    @classmethod
    def of(cls, table: "ScoreTable | pd.DataFrame", name: str = "the score table") -> "ScoreTable":
        """Read a pandas table by its columns' names, as a file's header is. A `ScoreTable` stays as it is.

        Parameters
        ----------
        table : pandas.DataFrame or ScoreTable
        name : str
            What messages call it.
        """
        if isinstance(table, ScoreTable):
            return table
        columns, numbers, origins = frame_columns(table, name)
        return cls.from_columns(columns, numbers, name, origins=origins)

    def by_presentation(self) -> "ScoreTable":
        """The table as it is evaluated: a detector's rows with one `presentation_id` become one row.

        That row has the mean of their scores. Any other table stays as it is.
        """
        if self.task != "pad" or PRESENTATION not in self.columns:
            return self
        found = presentations(self.columns, self.kinds, self.scores)
        if found.rows.size == len(self):
            return self
        note = "The frames of one presentation count once, with the mean of their scores."
        return replace(self[found.rows], scores=found.scores, notes=(*self.notes, note))

    @classmethod
    def from_columns(
        cls,
        columns: Mapping[str, Labels],
        numbers: Mapping[str, NDArray[np.floating]],
        name: str,
        *,
        pad: bool = False,
        distance: bool = False,
        origins: Mapping[str, str] | None = None,
        lines: NDArray[np.integer] | None = None,
        pairs: Pairs | None = None,
    ) -> "ScoreTable":
        """Make a table from columns that have the table's names. Every reader ends here.

        Parameters
        ----------
        columns : mapping of str to Labels
            The text columns, from which each row's class is found.
        numbers : mapping of str to (N,) array of float
            `score` or `distance`, and perhaps `pad_score`.
        name : str
            What messages call the table.
        pad, distance : bool
            Whether the scores are a detector's, and whether a lower score is better.
        origins : mapping of str to str, optional
            The source's own name for each column, for messages.
        lines : (N,) array of int, optional
            Each row's line in its file, for messages.
        pairs : Pairs, optional
            The trials, if the columns hold a value for each sample.
        """
        origins = dict(origins or {})
        if "distance" in numbers:
            scores, distance = numbers["distance"], True
        elif "score" in numbers:
            origins.pop("distance", None)
            scores = numbers["score"]
        else:
            raise InputError(f"{name} has no score column; give each column's role with --columns")

        def locate(row: int) -> str:
            return f"row {row + 1}" if lines is None else f"line {lines[row]}"

        found = Classification(columns, scores.size, name, origins, locate)
        if pad and found.task != "pad":
            found.as_pad()
        if distance:
            scores = -scores
        table = cls(
            task=found.task,
            scores=scores,
            kinds=by_block(lambda rows: found.kinds[rows], scores.size),  # to a file, if it is large
            columns=found.columns,
            name=name,
            pad_scores=numbers.get("pad_score"),
            distance=distance,
            reading=found.reading(),
            notes=found.notes,
            pairs=pairs,
        )
        require_one_spelling(table.species(), "species", name)
        if table.task == "pad":
            return table
        rows, notes = find_self_comparisons(scores, found)
        if rows.size:
            return table.without_copies(rows)
        return replace(table, notes=table.notes + notes)

    def without_copies(self, rows: NDArray[np.intp]) -> "ScoreTable":
        """The table without these rows, which are counted as comparisons of a sample with itself."""
        kept = np.ones(len(self), dtype=bool)
        kept[rows] = False
        return replace(self[kept], self_comparisons=self.self_comparisons + rows.size)

    def to_frame(self) -> "pd.DataFrame":
        """The table in Bob's columns, with a higher score always the better one."""
        import pandas as pd

        columns = self.stated_columns()
        frame = {name: pd.Categorical.from_codes(one.codes, one.names) for name, one in columns.items()}
        flags = {
            name: columns[name].where(truth_of) for name in ("is_bonafide", "simulated") if name in frame
        }
        return pd.DataFrame(frame | flags | self.numbers)

    def stated_columns(self) -> dict[str, Labels]:
        """The text columns as a file needs them, so that reading it gives each row the same class again."""
        columns = dict(self.columns)
        is_attack = self.kinds == ATTACK
        species = "attack_type" if self.task == "pad" else "probe_attack_type"
        if is_attack.any() or species in columns or self.task == "pad":
            columns[species] = Labels.chosen(is_attack, self._species_labels(), Labels.repeat("", len(self)))
        if self.task == "pad":
            columns["is_bonafide"] = Labels((~is_attack).view(np.int8), ["False", "True"])
        elif not {"probe_subject_id", "bio_ref_subject_id"} <= columns.keys():
            class_names = KIND_NAMES["verification"]
            columns["label"] = Labels(self.kinds, [class_names[kind] for kind in sorted(class_names)])
        return columns

    @property
    def numbers(self) -> dict[str, NDArray[np.floating]]:
        """The columns of numbers by name: `score`, and `pad_score` if the table has that."""
        return {"score": self.scores} | ({} if self.pad_scores is None else {"pad_score": self.pad_scores})

    def __len__(self) -> int:
        return self.scores.size

    def __getitem__(self, rows: Any) -> "ScoreTable":
        """Select rows by a slice, a mask or row numbers."""
        rows = rows if isinstance(rows, slice) else np.asarray(rows)
        scores, kinds = selected(self.scores, rows), selected(self.kinds, rows)
        pad_scores = None if self.pad_scores is None else selected(self.pad_scores, rows)
        pairs = self.pairs[rows] if self.pairs is not None and is_mask(rows) else None
        columns = {}
        for name, labels in self.columns.items():
            if pairs is None or labels.spread is None:
                columns[name] = labels[rows]
            else:  # it has a value for each sample, and only the pairs have changed
                columns[name] = replace(labels, spread=labels.spread._replace(pairs=pairs))
        return replace(self, scores=scores, kinds=kinds, columns=columns, pad_scores=pad_scores, pairs=pairs)

    def with_metadata(self, columns: Mapping[str, Labels]) -> "ScoreTable":
        """The table with more columns. They must play no part in any rate, since cached results are kept."""
        table = replace(self, columns={**self.columns, **columns})
        vars(table).update(vars(self) | vars(table))
        return table

    def cached(self, function: "Callable[[ScoreTable], _Result]") -> _Result:
        """Return `function(self)`, which is computed only once for each table."""
        results = vars(self).setdefault("_cached_results", {})
        if function not in results:
            results[function] = function(self)
        return results[function]

    def accepted(self, threshold: float, scores: NDArray[np.floating] | None = None) -> NDArray[np.bool_]:
        """The rows whose score, or whose value in `scores`, is at or above the threshold."""
        values = self.scores if scores is None else scores
        cut = np.float64(threshold)  # a bare float would be rounded to the scores' precision
        return in_memory(lambda rows: values[rows] >= cut, len(self))

    def pad_cut(self, pad_threshold: float) -> float:
        """The threshold on `pad_scores` that stands for one in the units of the detector's file."""
        return -pad_threshold if self.pad_distance else pad_threshold

    def passes_detector(self, pad_threshold: float) -> NDArray[np.bool_]:
        """The rows whose probe the detector accepts, at a threshold in the units of its file."""
        return self.accepted(self.pad_cut(pad_threshold), self.pad_scores)

    def rows_of(self, kind: int, *, scored: bool = False) -> NDArray[np.bool_]:
        """The rows of one class, or only those of them that have a score."""
        if scored:
            return in_memory(lambda rows: (self.kinds[rows] == kind) & self.scored[rows], len(self))
        return in_memory(lambda rows: self.kinds[rows] == kind, len(self))

    def overwritten(self, rows: NDArray[np.bool_], score: float) -> "ScoreTable":
        """The table with this score in the marked rows."""
        scores = by_block(lambda block: np.where(rows[block], score, self.scores[block]), len(self))
        return replace(self, scores=scores)

    def batches(self, size: int | None = None) -> Iterator[slice]:
        """Slices that cover the rows, for work that goes through all of a table, as writing it does."""
        return blocks(len(self), size)

    def counts(self) -> dict[str, int]:
        """The number of rows in each class."""
        kinds = (MATED, ATTACK) if self.task == "pad" else (MATED, NON_MATED, ATTACK)
        return {KIND_NAMES[self.task][kind]: int(np.count_nonzero(self.kinds == kind)) for kind in kinds}

    def describe(self) -> str:
        """How the source was read and what was found in it, and then a line for each account."""
        found = ", ".join(f"{count:,} {kind}" for kind, count in self.counts().items())
        summary = f"read {self.name}: {self.reading}; {found} rows"
        if self.self_comparisons:
            summary += f"; self-comparisons left out: {self.self_comparisons:,}"
        lines = [summary]
        lines += [f"  {account.source} has {account}" for account in self.accounts]
        return "\n".join(map(printable, lines))

    def role(self, role: str) -> Labels | None:
        """The column that plays one of the `ROLES`; None if the table has none."""
        return next((self.columns[name] for name in ROLES[role] if name in self.columns), None)

    def _find(self, name: str) -> Labels | None:
        """The column that a user means by a name, which may be a synonym or lack the prefix `probe_`."""
        candidates = [name, column_name(name), f"probe_{column_name(name)}"]
        if role := role_of(name):
            candidates += [role, *ROLES["species"]] if role == "attack_type" else [role]
        return next((self.columns[candidate] for candidate in candidates if candidate in self.columns), None)

    def has_column(self, name: str) -> bool:
        """Whether `column` would find this name."""
        return self._find(name) is not None

    def column(self, name: str) -> Labels:
        """A column by name; `gender` also finds `probe_gender`."""
        if labels := self._find(name):
            return labels
        known = printable(", ".join(self.columns)) or "none"
        raise InputError(f"{self.name} has no column {excerpt(name)}; it has {known}")

    @property
    def negative(self) -> int:
        """The class that a threshold should reject: attacks for a detector, and otherwise non-mated."""
        return ATTACK if self.task == "pad" else NON_MATED

    @cached_property
    def scored(self) -> NDArray[np.bool_]:
        """The rows that have a score."""
        return by_block(lambda rows: ~np.isnan(self.scores[rows]), len(self))

    @property
    def has_detector(self) -> bool:
        """Whether a verification table also holds a detector's scores."""
        return self.detector is not None or self.pad_scores is not None

    def says(self, role: str) -> bool:
        """Whether the column "simulated", "symmetric" or "closed_set" is there, and true."""
        labels = self.role(role)
        return labels is not None and any(map(truth_of, labels.used()))

    @cached_property
    def simulated(self) -> bool:
        """Whether the scores come from simulated samples."""
        return self.says("simulated")

    def missing_class(self) -> str | None:
        """A message if one of the two classes has no scores, so that no threshold can be set; else None."""
        for kind in (MATED, self.negative):
            if any(((self.kinds[rows] == kind) & self.scored[rows]).any() for rows in blocks(len(self))):
                continue
            rows, name = self.kinds == kind, KIND_NAMES[self.task][kind]
            if not rows.any():
                only_attacks = kind == NON_MATED and (self.kinds == ATTACK).any()
                hint = "; for a detector's scores of bona fide presentations and attacks, add --pad"
                return f"{self.name}: none of its {len(self)} rows is {name}{hint if only_attacks else ''}"
            return f"{self.name}: none of its {np.count_nonzero(rows)} {name} rows has a score"
        return None

    @cached_property
    def classes(self) -> Classes:
        """The sorted scores of the class to accept and of the class to reject."""
        if reason := self.missing_class():
            raise InputError(reason)
        mated, non_mated = (self.sorted_scores(self.kinds == kind) for kind in (MATED, self.negative))
        return Classes(mated, non_mated, presorted=True)

    def sorted_scores(self, rows: NDArray[np.bool_]) -> NDArray[np.floating]:
        """The scores of these rows in rising order, without their failures."""
        pieces = (self.scores[block][rows[block] & self.scored[block]] for block in blocks(len(self)))
        return sorted_array(pieces, int(np.count_nonzero(rows)))

    def _species_labels(self) -> Labels:
        """The species column, with "attack" wherever it names no species."""
        labels = self.role("species") or Labels.repeat("", len(self))
        is_name = bool if self.task == "pad" else names_attack
        return labels.renamed(lambda name: name if is_name(name) else "attack")

    def species(self) -> dict[str, NDArray[np.bool_]]:
        """The rows of each attack species."""
        if not (attacks := self.kinds == ATTACK).any():
            return {}
        labels = self._species_labels()
        codes = labels.present(attacks)
        if len(codes) > MAX_SPECIES:
            raise InputError(
                f"{self.name} has {len(codes):,} attack species, such as {excerpt(min(codes))}, and the "
                f"limit is {MAX_SPECIES}; name the kind of attack, not the single one"
            )
        return {name: attacks & (labels.codes == code) for name, code in codes.items()}

    def species_scores(self) -> list[NDArray[np.float64]]:
        """The sorted scores of each species that has any."""
        responses = map(self.sorted_scores, self.species().values())
        return [as_scores(scores) for scores in responses if scores.size]

    @property
    def names_people(self) -> bool:
        """Whether a column names the people. Otherwise each subject is taken for a different person."""
        return "probe_person" in self.columns or "person" in self.columns

    @cached_property
    def has_unnamed_attacks(self) -> bool:
        """Whether the table has a column of people, and attacks that all leave it empty."""
        targets = self.role("reference_person") or self.role("probe_person")
        attacks = self.rows_of(ATTACK)
        return targets is not None and bool(attacks.any()) and targets.used(attacks).keys() == {""}

    @cached_property
    def _participants(self) -> Participants | None:
        """The people of the probes and of the references; None if they are not named."""
        if (probes := self.role("probe_person")) is None:
            return None
        references = self.role("reference_person") or probes
        return Participants.of(probes, references, self.kinds, attacks_are_named=not self.has_unnamed_attacks)

    def persons(self, rows: Any = slice(None)) -> tuple[NDArray[Any], NDArray[Any], list[str]] | None:
        """The codes of each row's two people, and the people's names. An attack belongs to its target."""
        if self._participants is None:
            return None
        return (*self._participants.codes(rows), self._participants.names)

    @cached_property
    def people(self) -> People | None:
        """Who is in each trial; None unless two people are named. An attack belongs to its target."""
        if self._participants is None or len(self._participants.names) < 2:
            return None
        return self._participants.clustered(self.repeats)

    def people_in(self, rows: NDArray[np.bool_]) -> People | None:
        """The `people`, for a rate among these rows of one class; None if those rows name nobody."""
        if self.has_unnamed_attacks and not (rows & (self.kinds != ATTACK)).any():
            return None
        return self.people
