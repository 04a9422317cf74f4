"""The one validation: which class each row is in. What could be read in two ways is refused."""

import re
from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.labels import (
    ATTACK,
    MATED,
    NON_MATED,
    is_class_word,
    kind_of,
    names_attack,
    require_one_spelling,
    truth_of,
)
from candy_bio.core.tables import excerpt
from candy_bio.core.tasks import Task
from candy_bio.metrics.table.labels import Labels, same_names
from candy_bio.metrics.table.roles import MEANINGS, ROLES, UnclearColumnsError

SIDES = {"probe": "probe", "reference": "bio_ref"}
_SUBJECTS = ("probe_subject_id", "bio_ref_subject_id")
ATTACK_MARKS: dict[str, Callable[[str], bool]] = {
    **dict.fromkeys(("is_bonafide", "probe_is_bonafide"), lambda text: truth_of(text) is False),
    "is_attack": lambda text: kind_of(text) == ATTACK or (bool(truth_of(text)) and not is_class_word(text)),
    **dict.fromkeys(ROLES["species"], names_attack),
}
_AS_PAD = {"bio_ref_subject_id": "claimed_id", "probe_template_id": "test_label"}
_AS_PAD |= {"probe_attack_type": "attack_type"}
_UNSAID = -1
_FILE_NAME = r"(?i).*\.(bmp|png|jpe?g|tiff?|pgm|npy|h5|hdf5|mat|wav)"


class Classification:
    """Sorts rows into classes, and leaves in `columns` the names that the content has shown to be right.

    `origins` has the source's own name for each column, and `locate` says where a row is, for messages.
    """

    def __init__(
        self,
        columns: Mapping[str, Labels],
        size: int,
        name: str,
        origins: Mapping[str, str],
        locate: Callable[[int], str],
    ) -> None:
        self.columns, self.origins = dict(columns), dict(origins)
        self._order = list(origins.values())
        self.size, self.name, self.locate = size, name, locate
        self.task: Task = "verification"
        self.names_may_be_samples = False
        said = self._labels()
        self._name_the_sides(said)
        attacks = self._attacks() | (said == ATTACK)
        if self._has_subjects:
            self.kinds = self._by_subjects(said, attacks)
        elif said is not None and self._labels_tell_mated(said, attacks):
            self.kinds = said
        elif ATTACK_MARKS.keys() & self.columns.keys():
            self.task, self.kinds = "pad", np.full(size, MATED, dtype=np.int8)
            attacks = self._attacks_on_a_detector()
        else:
            found = ", ".join(self.origins.get(name, name) for name in self.columns) or "no other column"
            raise UnclearColumnsError(
                f"{name}: nothing says which rows are mated; beside the score it has {excerpt(found)}"
            )
        self.kinds[attacks] = ATTACK

    @property
    def _has_subjects(self) -> bool:
        return all(name in self.columns for name in _SUBJECTS)

    def _refuse(
        self, wrong: NDArray[np.bool_], column: str, fault: str, error: type[InputError] = InputError
    ) -> None:
        """Raise an error that quotes the column's first `wrong` cell, if there is one."""
        if wrong.any():
            row = int(wrong.argmax())
            cell = self.columns[column].at(row)
            found = f"{self.origins.get(column, column)} {excerpt(cell) if cell else 'is empty, so it'}"
            raise error(f"{self.name}, {self.locate(row)}: {found} {fault}")

    def _move(self, old: str, new: str) -> None:
        if old in self.columns and new not in self.columns:
            self.columns[new] = self.columns.pop(old)
            self.origins[new] = self.origins.pop(old, old)

    def _labels(self) -> NDArray[np.int8] | None:
        """The class that each row's label gives. Beside other evidence, other words are metadata."""
        column = next((name for name in ("label", "is_impostor") if name in self.columns), None)
        if column is None:
            return None
        labels = self.columns[column]
        if column == "is_impostor":
            flip: dict[bool | None, str] = {True: "0", False: "1"}
            labels = labels.renamed(
                lambda cell: cell if is_class_word(cell) else flip.get(truth_of(cell), cell)
            )
        kinds = [_UNSAID if (kind := kind_of(name)) is None else kind for name in labels.names]
        said = labels.per_row(np.array(kinds, dtype=np.int8)).copy()
        if _UNSAID in kinds:
            unknown = (said == _UNSAID) & ~self._attacks()
            if self._has_subjects or {"is_bonafide", "is_attack"} & self.columns.keys():
                if not any(map(is_class_word, labels.names)):
                    return None
                unknown &= labels.where(bool)
            fault = "is not a label such as 1, 0, genuine, impostor or attack"
            self._refuse(unknown, column, fault, UnclearColumnsError)
        return said

    def _name_the_sides(self, said: NDArray[np.int8] | None) -> None:
        """A bare `probe` and `reference` are subjects unless the labels show that they are samples."""
        if not self._has_subjects:
            found = [self._names_of(side) for side in SIDES]
            if all(found) and self._are_subjects(found, said):
                for old, new in zip(found, _SUBJECTS, strict=True):
                    self._move(old, new)
        for side, prefix in SIDES.items():
            self._move(side, f"{prefix}_template_id")
        if self._has_subjects and any(self.origins.get(name, name) != name for name in _SUBJECTS):
            probes, references = (self.columns[name] for name in _SUBJECTS)
            if "-1" in probes.names:
                unknown = probes.where("-1".__eq__) & references.where("-1".__eq__)
                self._refuse(unknown, _SUBJECTS[0], "is no subject, so it is not mated with another -1")
            self._split_fingers()

    def _names_of(self, side: str) -> str:
        """The column that best says whose a side's sample is, or "" if there is none."""
        choices = f"{SIDES[side]}_subject_id", f"{SIDES[side]}_person", side
        return next((name for name in choices if name in self.columns), "")

    def _are_subjects(self, found: list[str], said: NDArray[np.int8] | None) -> bool:
        probes, references = (self.columns[name] for name in found)
        if said is not None:
            licit = (said != ATTACK) & ~self._attacks()
            return np.array_equal(same_names(probes, references)[licit], said[licit] == MATED)
        self.names_may_be_samples = bool(SIDES.keys() & set(found))
        return not all(re.fullmatch(_FILE_NAME, name) for name in probes.names)

    def _split_fingers(self) -> None:
        """Outside Bob's files a subject is often a person, and a person's two fingers are not mated."""
        same = same_names(*(self.columns[name] for name in _SUBJECTS))
        parts = [
            part
            for part in ("hand", "finger")
            if all(sides := [self.columns.get(f"{prefix}_{part}") for prefix in SIDES.values()])
            and (same & ~same_names(*sides)).any()  # type: ignore[arg-type]
        ]
        for prefix in SIDES.values() if parts else ():
            names = [f"{prefix}_subject_id", *(f"{prefix}_{part}" for part in parts)]
            self.columns.setdefault(f"{prefix}_person", self.columns[names[0]])
            self.columns[names[0]] = Labels.joined([self.columns[name] for name in names])
            self.origins[names[0]] = " + ".join(self.origins.get(name, name) for name in names)

    def _attacks(self) -> NDArray[np.bool_]:
        attacks = np.zeros(self.size, dtype=bool)
        for column in ATTACK_MARKS.keys() & self.columns.keys():
            attacks |= self.columns[column].where(ATTACK_MARKS[column])
        return attacks

    def _attacks_on_a_detector(self) -> NDArray[np.bool_]:
        """A column of verdicts overrules the species, as in Bob."""
        column = next(name for name in ATTACK_MARKS if name in self.columns)
        labels = self.columns[column]
        if column not in ROLES["species"]:
            self._refuse(labels.where(lambda cell: kind_of(cell) is None), column, "is not true or false")
        return labels.where(ATTACK_MARKS[column])

    def _labels_tell_mated(self, said: NDArray[np.int8], attacks: NDArray[np.bool_]) -> bool:
        if not {"is_bonafide", "is_attack"} & self.columns.keys():
            return True
        licit = said[~attacks]
        return bool((licit == MATED).any() and (licit == NON_MATED).any() and (licit != _UNSAID).all())

    def _by_subjects(self, said: NDArray[np.int8] | None, attacks: NDArray[np.bool_]) -> NDArray[np.int8]:
        probes, references = (self.columns[name] for name in _SUBJECTS)
        for column in _SUBJECTS:
            if "" in self.columns[column].names:
                self._refuse(self.columns[column].where("".__eq__) & ~attacks, column, "names nobody")
        for column in ("is_bonafide", "probe_is_bonafide", "is_attack"):
            if labels := self.columns.get(column):
                unclear = labels.where(lambda cell: cell and kind_of(cell) is None)
                self._refuse(unclear, column, "is not true or false")
        if any(name.partition("/")[0].lower() == "attack" for name in probes.names):
            species = _species_in_ids(probes, set(references.names))
            attacks |= species.where(bool)
            if not set(ROLES["species"]) & self.columns.keys():
                self.columns["probe_attack_type"] = species
        mated = same_names(probes, references)
        require_one_spelling({*probes.names, *references.names}, "subject", self.name, probes.used(mated))
        if said is not None and ((said == NON_MATED) & ~attacks).any():
            self._refuse(
                ((said == MATED) != mated) & (said != _UNSAID) & ~attacks,
                "label" if "label" in self.columns else "is_impostor",
                "disagrees with the row's subjects; correct it, or skip the labels or the subjects",
                UnclearColumnsError,
            )
        return np.subtract(NON_MATED, mated, dtype=np.int8)

    def reading(self) -> str:
        """Which column was what, in the source's order."""
        used = [(origin, column) for column, origin in self.origins.items() if column in MEANINGS]
        used.sort(key=lambda pair: self._order.index(pair[0]) if pair[0] in self._order else -1)
        return ", ".join(
            origin
            if origin in (column, MEANINGS[column])
            else f"{origin} as {MEANINGS[column].replace('_', ' ')}"
            for origin, column in used
        )

    def _labels_are_bare(self) -> bool:
        """Whether neither the labels nor their column's name, as `is_genuine` does, name a class."""
        labels = self.columns.get("label")
        if labels is None or any(map(is_class_word, labels.names)):
            return False
        return "genuine" not in self.origins.get("label", "").lower()

    def as_pad(self) -> None:
        """Take the rows as a detector's, so that what is not bona fide is an attack."""
        if (self.kinds == NON_MATED).any() and self._has_subjects:
            raise InputError(
                f"{self.name} has non-mated comparisons, so it is not a detector's output; leave out --pad, "
                'or start the real id of every attack with "attack"'
            )
        if (self.kinds == NON_MATED).any() and self._labels_are_bare():
            raise UnclearColumnsError(
                f"{self.name}: labels such as 0 and 1 do not say which is the attack; call the column "
                "is_attack or is_bonafide"
            )
        self.task, self.kinds = "pad", np.where(self.kinds == MATED, MATED, ATTACK).astype(np.int8)
        for old, new in _AS_PAD.items():
            self._move(old, new)
        self.columns.pop("label", None)
        if self.columns.pop("probe_subject_id", None):
            self.origins["is_bonafide"] = self.origins.pop("probe_subject_id", "probe_subject_id")


def _species_in_ids(probes: Labels, targets: set[str]) -> Labels:
    """In Bob's 4 or 5 columns, an attack's real id is `attack`, `attack/<target>` or `attack/<species>`."""

    def species(name: str) -> str:
        mark, _, rest = name.partition("/")
        return "" if mark.lower() != "attack" else "attack" if rest in targets or not rest else rest

    return probes.renamed(species)
