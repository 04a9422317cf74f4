"""Deciding the class of each row of a score table: mated, non-mated or an attack.

The classes come from the two subjects of each row, from a label, or from columns that mark attacks. Whatever
could be read in two ways is refused.
"""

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
    number_label,
    require_one_spelling,
    says_bona_fide_or_attack,
    truth_of,
)
from candy_bio.core.tables import excerpt
from candy_bio.core.tasks import Task
from candy_bio.metrics.table.labels import Labels, same_names
from candy_bio.metrics.table.roles import MEANINGS, ROLES, UnclearColumnsError

SIDES = {"probe": "probe", "reference": "bio_ref"}
"""The two sides of a comparison, with the prefixes of their columns in Bob's files."""
_SUBJECTS = ("probe_subject_id", "bio_ref_subject_id")
_DETECTOR_COLUMNS = {
    "bio_ref_subject_id": "claimed_id",
    "probe_template_id": "test_label",
    "probe_attack_type": "attack_type",
}
"""What Bob's files of a detector call the columns of a matcher's file."""
_NO_LABEL = -1
_FILE_NAME = r"(?i).*\.(bmp|png|jpe?g|tiff?|pgm|npy|h5|hdf5|mat|wav)"


def _says_is_attack(cell: str) -> bool:
    """Whether a cell of the column `is_attack` marks an attack. `genuine` there still means bona fide."""
    return kind_of(cell) == ATTACK if says_bona_fide_or_attack(cell) else bool(truth_of(cell))


ATTACK_MARKS: dict[str, Callable[[str], bool]] = {
    **dict.fromkeys(("is_bonafide", "probe_is_bonafide"), lambda cell: truth_of(cell) is False),
    "is_attack": _says_is_attack,
    **dict.fromkeys(ROLES["species"], names_attack),
}
"""The columns that can mark a row as an attack, each with the test of its cells."""


class Classification:
    """Sorts the rows of a table into classes, and renames columns whose content shows what they are.

    Parameters
    ----------
    columns : mapping of str to Labels
        The text columns, under the score table's names.
    size : int
        The number of rows.
    name : str
        What messages call the source.
    origins : mapping of str to str
        The source's own name for each column.
    locate : callable
        From a row's number to words such as "line 7".

    Attributes
    ----------
    task : {"verification", "pad"}
    kinds : (N,) array of int
        The class of each row.
    names_may_be_samples : bool
        Whether columns that were taken for the subjects could instead name samples.
    notes : tuple of str
        What the user should know of how the labels were read.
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
        self._source_order = list(origins.values())
        self.size, self.name, self.locate = size, name, locate
        self.task: Task = "verification"
        self.names_may_be_samples = False
        self.notes: tuple[str, ...] = ()
        self._role_words = dict(MEANINGS)

        labelled = self._labelled_classes()
        self._find_subjects(labelled)
        attacks = self._marked_attacks() | (labelled == ATTACK)
        if self._has_subjects:
            self.kinds = self._classes_by_subjects(labelled, attacks)
        elif labelled is not None and self._labels_are_a_matchers(labelled, attacks):
            self.kinds = labelled
            self._note_merged_labels()
        elif ATTACK_MARKS.keys() & self.columns.keys():
            self.task = "pad"
            self.kinds = np.full(size, MATED, dtype=np.int8)
            attacks = self._attacks_on_a_detector()
        else:
            others = ", ".join(map(self._origin, self.columns))
            found = excerpt(others) if others else "no column with a role"
            raise UnclearColumnsError(
                f"{name}: nothing says which rows are mated; beside the score it has {found}"
            )
        self.kinds[attacks] = ATTACK

    @property
    def _has_subjects(self) -> bool:
        return all(name in self.columns for name in _SUBJECTS)

    @property
    def _has_attack_flags(self) -> bool:
        return "is_bonafide" in self.columns or "is_attack" in self.columns

    def _origin(self, column: str) -> str:
        """The source's own name for a column."""
        return self.origins.get(column, column)

    def _refuse(
        self, wrong: NDArray[np.bool_], column: str, fault: str, error: type[InputError] = InputError
    ) -> None:
        """Raise an error that quotes the column's first `wrong` cell, if there is one."""
        if wrong.any():
            row = int(wrong.argmax())
            cell = self.columns[column].at(row)
            shown = excerpt(cell) if cell else "is empty, so it"
            raise error(f"{self.name}, {self.locate(row)}: {self._origin(column)} {shown} {fault}")

    def _rename(self, old: str, new: str) -> None:
        """Rename a column, if it is there and the new name is free."""
        if old in self.columns and new not in self.columns:
            self.columns[new] = self.columns.pop(old)
            if old in self.origins:  # a column that was worked out from another has no name in the source
                self.origins[new] = self.origins.pop(old)

    def _labelled_classes(self) -> NDArray[np.int8] | None:
        """The class that each row's label gives; None if the table has no labels.

        If other columns give the classes, a column `label` that names no class in words may be metadata.
        """
        column = next((name for name in ("label", "is_impostor") if name in self.columns), None)
        if column is None:
            return None
        labels = self.columns[column]
        if column == "is_impostor":
            labels = labels.renamed(_as_mated_label)
        kinds = [_NO_LABEL if kind is None else kind for kind in map(kind_of, labels.names)]
        classes = labels.per_row(np.array(kinds, dtype=np.int8)).copy()
        if _NO_LABEL not in kinds:
            return classes

        unknown = (classes == _NO_LABEL) & ~self._marked_attacks()
        if self._has_subjects or self._has_attack_flags:
            if not any(map(is_class_word, labels.names)):
                return None
            unknown &= labels.where(bool)
        fault = "is not a label such as 1, 0, genuine, impostor or attack"
        self._refuse(unknown, column, fault, UnclearColumnsError)
        return classes

    def _note_merged_labels(self) -> None:
        """Say so if both 0 and -1 are labels, since one of the two may mean an attack or an unknown class."""
        cells = self.columns["label"].names if "label" in self.columns else []
        if {0, -1} <= set(map(number_label, cells)):
            self.notes += (
                f"{self.name} has the labels 0 and -1, and both were read as non-mated. If one of them means "
                'something else, delete its rows or change it to "attack".',
            )

    def _find_subjects(self, labelled: NDArray[np.int8] | None) -> None:
        """Give Bob's names to the columns of the two subjects, if the table has such columns."""
        if not self._has_subjects:
            candidates = [self._best_names_of(side) for side in SIDES]
            if all(candidates) and self._are_subjects(candidates, labelled):
                for old, new in zip(candidates, _SUBJECTS, strict=True):
                    self._rename(old, new)
        for side, prefix in SIDES.items():
            self._rename(side, f"{prefix}_template_id")

        is_bobs_file = all(self._origin(name) == name for name in _SUBJECTS)
        if self._has_subjects and not is_bobs_file:
            probes, references = (self.columns[name] for name in _SUBJECTS)
            if "-1" in probes.names:
                both_unknown = probes.equals("-1") & references.equals("-1")
                self._refuse(both_unknown, _SUBJECTS[0], "is no subject, so it is not mated with another -1")
            self._split_fingers()

    def _best_names_of(self, side: str) -> str:
        """The column that best says whose a side's sample is, or "" if there is none."""
        choices = f"{SIDES[side]}_subject_id", f"{SIDES[side]}_person", side
        return next((name for name in choices if name in self.columns), "")

    def _are_subjects(self, candidates: list[str], labelled: NDArray[np.int8] | None) -> bool:
        """Whether two columns name subjects. They name samples if the labels or file endings show that."""
        probes, references = (self.columns[name] for name in candidates)
        if labelled is not None:
            bona_fide = (labelled != ATTACK) & ~self._marked_attacks()
            return np.array_equal(same_names(probes, references)[bona_fide], labelled[bona_fide] == MATED)
        self.names_may_be_samples = bool(SIDES.keys() & set(candidates))
        return not all(re.fullmatch(_FILE_NAME, name) for name in probes.names)

    def _split_fingers(self) -> None:
        """Make each hand or finger a subject, if the table compares different ones of the same subject.

        Outside Bob's files a subject is often a person, and a person's two fingers are not mated.
        """
        same_subject = same_names(*(self.columns[name] for name in _SUBJECTS))
        parts = []
        for part in ("hand", "finger"):
            probes, references = (self.columns.get(f"{prefix}_{part}") for prefix in SIDES.values())
            if probes and references and (same_subject & ~same_names(probes, references)).any():
                parts.append(part)
        if not parts:
            return

        for prefix in SIDES.values():
            subject = f"{prefix}_subject_id"
            pieces = [subject, *(f"{prefix}_{part}" for part in parts)]
            self.columns.setdefault(f"{prefix}_person", self.columns[subject])
            self.columns[subject] = Labels.joined([self.columns[name] for name in pieces])
            self.origins[subject] = " + ".join(map(self._origin, pieces))

    def _marked_attacks(self) -> NDArray[np.bool_]:
        """The rows that any column of `ATTACK_MARKS` marks as attacks."""
        attacks = np.zeros(self.size, dtype=bool)
        for column in ATTACK_MARKS.keys() & self.columns.keys():
            attacks |= self.columns[column].where(ATTACK_MARKS[column])
        return attacks

    def _attacks_on_a_detector(self) -> NDArray[np.bool_]:
        """The attacks in a detector's table. A column of true and false overrules the species, as in Bob."""
        column = next(name for name in ATTACK_MARKS if name in self.columns)
        labels = self.columns[column]
        if column not in ROLES["species"]:
            self._refuse(labels.where(lambda cell: kind_of(cell) is None), column, "is not true or false")
        return labels.where(ATTACK_MARKS[column])

    def _labels_are_a_matchers(self, labelled: NDArray[np.int8], attacks: NDArray[np.bool_]) -> bool:
        """Whether the labels give the classes. Beside `is_attack`, they must tell mated from non-mated."""
        if not self._has_attack_flags:
            return True
        bona_fide = labelled[~attacks]
        has_both_classes = (bona_fide == MATED).any() and (bona_fide == NON_MATED).any()
        return bool(has_both_classes and (bona_fide != _NO_LABEL).all())

    def _classes_by_subjects(
        self, labelled: NDArray[np.int8] | None, attacks: NDArray[np.bool_]
    ) -> NDArray[np.int8]:
        """Mated where a row's two subjects are equal, and otherwise non-mated. Any labels must agree.

        Rows whose probe's subject starts with `attack` are added to `attacks`.
        """
        probes, references = (self.columns[name] for name in _SUBJECTS)
        for column in _SUBJECTS:
            if "" in self.columns[column].names:
                self._refuse(self.columns[column].equals("") & ~attacks, column, "names nobody")
        for column in ("is_bonafide", "probe_is_bonafide", "is_attack"):
            if flags := self.columns.get(column):
                unclear = flags.where(lambda cell: cell and kind_of(cell) is None)
                self._refuse(unclear, column, "is not true or false")

        if any(name.partition("/")[0].lower() == "attack" for name in probes.names):
            species = _species_in_ids(probes, set(references.names))
            attacks |= species.where(bool)
            if not set(ROLES["species"]) & self.columns.keys():
                self.columns["probe_attack_type"] = species

        mated = same_names(probes, references)
        require_one_spelling({*probes.names, *references.names}, "subject", self.name, probes.used(mated))
        if labelled is not None and ((labelled == NON_MATED) & ~attacks).any():
            disagrees = ((labelled == MATED) != mated) & (labelled != _NO_LABEL) & ~attacks
            column = "label" if "label" in self.columns else "is_impostor"
            fault = "disagrees with the row's subjects; correct it, or skip the labels or the subjects"
            self._refuse(disagrees, column, fault, UnclearColumnsError)
        return np.subtract(NON_MATED, mated, dtype=np.int8)  # MATED is NON_MATED - 1

    def reading(self) -> str:
        """Which role each column had, in the source's order, as in "label, value as score"."""
        columns = [column for column in self.origins if column in MEANINGS]
        position = {origin: place for place, origin in enumerate(self._source_order)}
        columns.sort(key=lambda column: position.get(self.origins[column], -1))

        phrases = []
        for column in columns:
            origin, role = self.origins[column], self._role_words[column]
            phrases.append(origin if origin in (column, role) else f"{origin} as {role.replace('_', ' ')}")
        return ", ".join(phrases)

    def _labels_hide_the_attack(self) -> bool:
        """Whether neither the labels nor their column's name, such as `is_genuine`, tell the attack."""
        labels = self.columns.get("label")
        if labels is None or any(map(says_bona_fide_or_attack, labels.names)):
            return False
        return "genuine" not in self._origin("label").lower()

    def as_pad(self) -> None:
        """Take the rows as a detector's, so that whatever is not bona fide is an attack."""
        has_non_mated = (self.kinds == NON_MATED).any()
        if has_non_mated and self._has_subjects:
            raise InputError(
                f"{self.name} has non-mated comparisons, so it is not a detector's output; leave out --pad, "
                'or start the real id of every attack with "attack"'
            )
        if has_non_mated and self._labels_hide_the_attack():
            shown = " and ".join(sorted(self.columns["label"].names)[:3])
            raise UnclearColumnsError(
                f"{self.name}: the labels {shown} do not say which is the attack; call the column "
                "is_attack or is_bonafide"
            )
        self.task = "pad"
        self.kinds = np.where(self.kinds == MATED, MATED, ATTACK).astype(np.int8)
        for old, new in _DETECTOR_COLUMNS.items():
            self._rename(old, new)
        self.columns.pop("label", None)
        if self.columns.pop("probe_subject_id", None):
            self.origins["is_bonafide"] = self.origins.pop("probe_subject_id", "probe_subject_id")
            self._role_words["is_bonafide"] = 'class (the subject again, or "attack" for an attack)'


def _as_mated_label(cell: str) -> str:
    """A cell of the column `is_impostor` as a label, for which true means mated. A word keeps its meaning."""
    truth = truth_of(cell)
    if truth is None or is_class_word(cell):
        return cell
    return "0" if truth else "1"


def _species_in_ids(probes: Labels, targets: set[str]) -> Labels:
    """The species that each probe's subject gives, or "" if it is bona fide.

    In Bob's 4 or 5 columns, an attack's real id is `attack`, `attack/<target>` or `attack/<species>`.
    """

    def species(name: str) -> str:
        mark, _, rest = name.partition("/")
        if mark.lower() != "attack":
            return ""
        return rest if rest and rest not in targets else "attack"

    return probes.renamed(species)
