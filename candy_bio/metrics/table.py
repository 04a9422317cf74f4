"""The score table: a row for every planned trial, in Bob's columns, with NaN where there is no score."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.tables import column_name, excerpt, printable
from candy_bio.metrics.curves import Classes
from candy_bio.metrics.intervals import People
from candy_bio.metrics.labels import Labels, shared_codes
from candy_bio.metrics.rates import as_scores
from candy_bio.metrics.thresholds import Task
from candy_bio.metrics.words import names_attack, truth_of

if TYPE_CHECKING:
    import pandas as pd

MATED, NON_MATED, ATTACK = 0, 1, 2
BONA_FIDE = MATED
KIND_NAMES = {"verification": ("mated", "non-mated", "attack"), "pad": ("bona fide", "non-mated", "attack")}
ROLES = {
    "probe": ("probe_template_id", "probe_key", "test_label", "key"),
    "probe_key": ("probe_key", "test_label", "key", "probe_template_id"),
    "probe_subject": ("probe_subject_id", "claimed_id"),
    "probe_person": ("probe_person", "person", "probe_subject_id", "claimed_id"),
    "probe_failure": ("probe_failure", "failure"),
    "reference": ("bio_ref_template_id", "bio_ref_key", "bio_ref_subject_id"),
    "reference_key": ("bio_ref_key", "bio_ref_template_id", "bio_ref_subject_id"),
    "reference_subject": ("bio_ref_subject_id",),
    "reference_person": ("bio_ref_person", "bio_ref_subject_id"),
    "reference_failure": ("bio_ref_failure",),
    "species": ("probe_attack_type", "attack_type"),
    "level": ("probe_level", "level"),
    "simulated": ("simulated",),
}
"""The columns that can play each part, the best first."""
NUMBER_COLUMNS = ("score", "pad_score")
MAX_SPECIES = 200
_ATTACK_MARKS: dict[Task, dict[str, Callable[[str], bool]]] = {
    "pad": {"is_bonafide": lambda text: not truth_of(text)},
    "verification": {
        **dict.fromkeys(ROLES["species"], names_attack),
        **dict.fromkeys(("is_bonafide", "probe_is_bonafide"), lambda text: truth_of(text) is False),
        "label": lambda text: column_name(text) == "attack",
    },
}


@dataclass(frozen=True, eq=False)
class ScoreTable:
    task: Task
    scores: NDArray[np.float64]
    """Higher is mated or bona fide."""
    kinds: NDArray[np.int8]
    """MATED (which is also BONA_FIDE), NON_MATED or ATTACK."""
    columns: Mapping[str, Labels] = field(default_factory=dict)
    name: str = "the score table"
    pad_scores: NDArray[np.float64] | None = None
    """In a verification table, what a PAD made of each probe."""
    distance: bool = False
    """The source held distances, of which `scores` are the negatives."""

    @classmethod
    def from_arrays(cls, mated: ArrayLike, non_mated: ArrayLike, attacks: ArrayLike = ()) -> "ScoreTable":
        parts = [as_scores(part) for part in (mated, non_mated, attacks)]
        kinds = np.repeat(np.arange(3, dtype=np.int8), [part.size for part in parts])
        return cls("verification", np.concatenate(parts), kinds)

    @classmethod
    def from_columns(
        cls, columns: Mapping[str, Labels], numbers: Mapping[str, NDArray[np.float64]], name: str
    ) -> "ScoreTable":
        """Tell the classes apart by Bob's columns. What marks an attack overrules the ids."""
        task: Task = "verification"
        if {"probe_subject_id", "bio_ref_subject_id"} <= columns.keys():
            subjects, _ = shared_codes([columns["probe_subject_id"], columns["bio_ref_subject_id"]])
            kinds = (subjects[0] != subjects[1]).astype(np.int8)
        elif "is_bonafide" in columns:
            task, kinds = "pad", np.zeros(len(numbers["score"]), dtype=np.int8)
        elif "label" in columns:
            kinds = (~columns["label"].where(truth_of)).astype(np.int8)
        else:
            raise InputError(
                f"{name} needs the columns probe_subject_id and bio_ref_subject_id, or is_bonafide"
            )
        for column, marks_attack in _ATTACK_MARKS[task].items():
            if column in columns:
                kinds[columns[column].where(marks_attack)] = ATTACK
        return cls(task, numbers["score"], kinds, columns, name, numbers.get("pad_score"))

    @classmethod
    def of(cls, table: "ScoreTable | pd.DataFrame", name: str = "the score table") -> "ScoreTable":
        """A pandas table in Bob's columns as a `ScoreTable`; one that already is, as it is."""
        if isinstance(table, ScoreTable):
            return table
        if "score" not in getattr(table, "columns", ()):
            raise InputError(f"{name} has no score column; for plain arrays use ScoreTable.from_arrays")
        numbers = {column: as_scores(table[column]) for column in NUMBER_COLUMNS if column in table}
        columns = {
            str(column): Labels.from_series(table[column]) for column in table if column not in numbers
        }
        return cls.from_columns(columns, numbers, name)

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        columns = self.stated_columns()
        frame = {name: pd.Categorical.from_codes(one.codes, one.names) for name, one in columns.items()}
        flags = {
            name: columns[name].where(truth_of) for name in ("is_bonafide", "simulated") if name in frame
        }
        return pd.DataFrame(frame | flags | self.numbers)

    def stated_columns(self) -> dict[str, Labels]:
        """The columns, with those that give each row's class added or made exact."""
        columns, attack = dict(self.columns), self.kinds == ATTACK
        column = "attack_type" if self.task == "pad" else "probe_attack_type"
        if attack.any() or column in columns or self.task == "pad":
            species = self._species_labels()
            codes = np.where(attack, species.codes, np.int32(len(species.names)))
            columns[column] = Labels(codes, [*species.names, ""])
        if self.task == "pad":
            columns["is_bonafide"] = Labels((~attack).view(np.int8), ["False", "True"])
        elif "probe_subject_id" not in columns:
            columns["label"] = Labels(self.kinds, list(KIND_NAMES["verification"]))
        return columns

    @property
    def numbers(self) -> dict[str, NDArray[np.float64]]:
        return {"score": self.scores} | ({} if self.pad_scores is None else {"pad_score": self.pad_scores})

    def __len__(self) -> int:
        return self.scores.size

    def __getitem__(self, rows: Any) -> "ScoreTable":
        columns = {name: labels[rows] for name, labels in self.columns.items()}
        pad_scores = None if self.pad_scores is None else self.pad_scores[rows]
        return replace(
            self, scores=self.scores[rows], kinds=self.kinds[rows], columns=columns, pad_scores=pad_scores
        )

    def role(self, role: str) -> Labels | None:
        return next((self.columns[name] for name in ROLES[role] if name in self.columns), None)

    def _find(self, name: str) -> Labels | None:
        candidates = (name, column_name(name), f"probe_{column_name(name)}")
        return next((self.columns[candidate] for candidate in candidates if candidate in self.columns), None)

    def has_column(self, name: str) -> bool:
        return self._find(name) is not None

    def column(self, name: str) -> Labels:
        """A column by name; `gender` also finds `probe_gender`."""
        if labels := self._find(name):
            return labels
        known = printable(", ".join(self.columns)) or "none"
        raise InputError(f"{self.name} has no column {excerpt(name)}; it has {known}")

    @property
    def negative(self) -> int:
        """The class that a threshold sets against MATED."""
        return ATTACK if self.task == "pad" else NON_MATED

    @cached_property
    def scored(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.scores)

    @cached_property
    def simulated(self) -> bool:
        labels = self.role("simulated")
        return labels is not None and bool(labels.where(truth_of).any())

    def missing_class(self) -> str | None:
        """Why no threshold can be chosen here, if none can."""
        for kind in (MATED, self.negative):
            rows, name = self.kinds == kind, KIND_NAMES[self.task][kind]
            if not rows.any():
                only_attacks = kind == NON_MATED and (self.kinds == ATTACK).any()
                hint = "; for a detector's scores of bona fide presentations and attacks, add --pad"
                return f"{self.name}: none of its {len(self)} rows is {name}{hint if only_attacks else ''}"
            if not (rows & self.scored).any():
                return f"{self.name}: none of its {np.count_nonzero(rows)} {name} rows has a score"
        return None

    @cached_property
    def classes(self) -> Classes:
        if reason := self.missing_class():
            raise InputError(reason)
        return Classes(self.scores[self.kinds == MATED], self.scores[self.kinds == self.negative])

    def _species_labels(self) -> Labels:
        labels = self.role("species") or Labels.repeat("", len(self))
        is_name = bool if self.task == "pad" else names_attack
        return labels.renamed(lambda name: name if is_name(name) else "attack")

    def species(self) -> dict[str, NDArray[np.bool_]]:
        """The rows of each attack species."""
        attacks, labels = self.kinds == ATTACK, self._species_labels()
        codes = labels.present(attacks)
        if len(codes) > MAX_SPECIES:
            raise InputError(
                f"{self.name} has {len(codes):,} attack species, such as {excerpt(min(codes))}, and the "
                f"limit is {MAX_SPECIES}; name the kind of attack, not the single one"
            )
        return {name: attacks & (labels.codes == code) for name, code in codes.items()}

    def species_scores(self) -> list[NDArray[np.float64]]:
        """The sorted scores of each species that has any."""
        responses = [self.scores[rows & self.scored] for rows in self.species().values()]
        return [np.sort(scores) for scores in responses if scores.size]

    def persons(self) -> tuple[NDArray[np.int32], NDArray[np.int32], list[str]] | None:
        """Each row's two people, as places in a list of names. An attack belongs to its target."""
        probes = self.role("probe_person")
        if probes is None:
            return None
        (first, second), names = shared_codes([probes, self.role("reference_person") or probes])
        return np.where(self.kinds == ATTACK, second, first), second, names

    @cached_property
    def _people(self) -> tuple[NDArray[np.uint16], NDArray[np.uint16], int] | None:
        if (persons := self.persons()) is None:
            return None
        first, second, names = persons
        used = np.zeros(len(names), dtype=bool)
        used[first] = used[second] = True
        clusters = np.zeros(len(names), dtype=np.uint16)
        clusters[used] = People.clusters(count := int(used.sum()))
        return (clusters[first], clusters[second], count) if count > 1 else None

    def people(self, side: str = "both") -> People | None:
        """Who is in each trial: on the "probe" side, the "reference" side or both. None without names."""
        if self._people is None:
            return None
        probes, references, count = self._people
        first = references if side == "reference" else probes
        second = probes if side == "probe" else references
        return People.from_clusters(first, second, count)

    def identities(self, side: str) -> NDArray[np.integer] | None:
        """A number for each row's "probe" or "reference". One label under two subjects is two things."""
        labels, subjects = self.role(side), self.role(f"{side}_subject")
        if labels is None or subjects is None:
            return None if labels is None else labels.codes
        owners = np.zeros(len(labels.distinct), dtype=subjects.codes.dtype)
        owners[labels.codes] = subjects.codes
        if np.array_equal(owners[labels.codes], subjects.codes):
            return labels.codes
        pairs = labels.codes.astype(np.int64) * len(subjects.distinct) + subjects.codes
        return np.unique(pairs, return_inverse=True)[1]
