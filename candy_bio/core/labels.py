"""The words for classes, groups and truth values, however a spreadsheet, R or a person has spelled them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable

from candy_bio.core.errors import InputError
from candy_bio.core.tables.cells import PRINTED_NUMBER

ATTACK, MATED, NON_MATED = 0, 1, 2
"""The classes of trial. Detectors are trained on the same numbers: 0 for an attack, and 1 for bona fide."""
BONA_FIDE = MATED

BONA_FIDE_WORDS = ("bf", "real", "live", "genuine", "bonafide", "bona fide", "bona_fide", "bona-fide")
_MATED_WORDS = ("mated", "mate", "genuine", "gen", "target", "tgt", "match", "same", "client", "positive")
_NON_MATED_WORDS = (
    *("nonmated", "nonmate", "impostor", "imposter", "imp", "nontarget", "negative"),
    *("nonmatch", "nomatch", "mismatch", "different", "diff", "zeroeffort"),
)
_ATTACK_WORDS = ("attack", "spoof", "fake", "artefact", "artifact", "pa", "presentationattack")
_KINDS = (
    dict.fromkeys(BONA_FIDE_WORDS + _MATED_WORDS, MATED)
    | dict.fromkeys(_NON_MATED_WORDS, NON_MATED)
    | dict.fromkeys(_ATTACK_WORDS, ATTACK)
)
_NUMBERED_KINDS: dict[float, int] = {1: MATED, 0: NON_MATED, -1: NON_MATED}
GROUPS = ("train", "dev", "eval")
"""The groups of a protocol. Train trains the method, dev sets the threshold, and eval measures the errors."""
_GROUP_WORDS = (
    dict.fromkeys(("train", "training", "trn", "world"), "train")
    | dict.fromkeys(("dev", "devel", "development", "val", "valid", "validate", "validation"), "dev")
    | dict.fromkeys(("eval", "evaluate", "evaluation", "test", "testing", "tst"), "eval")
)
_TRUTHS = dict.fromkeys(("true", "yes", "y", "t"), True) | dict.fromkeys(("false", "no", "n", "f"), False)
_FILLERS = ("", "none", "nan", "na", "n/a", "#n/a", "null", "false", "no", "0", "0.0")


def _word(text: str) -> str:
    """A cell in lower case, without spaces, underscores, hyphens or a final point."""
    return re.sub(r"[\s_\-]", "", unicodedata.normalize("NFKC", text).casefold()).rstrip(".")


def kind_of(text: str) -> int | None:
    """The class that a label names, or None. True and 1 are mated; false, 0 and -1 are non-mated.

    >>> [kind_of(label) for label in ("Bona fide", "-1", "spoof", "7")] == [MATED, NON_MATED, ATTACK, None]
    True
    """
    number = number_label(text)
    if number is not None:
        return _NUMBERED_KINDS.get(number)
    word = _word(text)
    if word in _TRUTHS:
        return MATED if _TRUTHS[word] else NON_MATED
    return _KINDS.get(word)


def number_label(text: str) -> float | None:
    """The number that a label holds, however it is written; None for a word."""
    text = re.sub(PRINTED_NUMBER, r"\1", text)
    try:
        return float(text.replace("\N{MINUS SIGN}", "-").replace(",", "."))
    except ValueError:
        return None


def truth_of(text: str) -> bool | None:
    """Whether a cell says yes, mated or bona fide; None if it says neither that nor the opposite."""
    return None if (kind := kind_of(text)) is None else kind == MATED


def is_class_word(text: str) -> bool:
    """Whether a cell names a class in words, as `genuine` does and `1` or `true` does not."""
    return _word(text) in _KINDS


def says_bona_fide_or_attack(text: str) -> bool:
    """Whether a cell names one of a detector's two classes, as `live` does and `1` or `positive` does not."""
    return _word(text) in BONA_FIDE_WORDS + _ATTACK_WORDS


def says_something(text: str) -> bool:
    """Whether a cell is neither empty nor what stands for an empty one, such as R's `NA`, a dash or 0."""
    return _word(text) not in _FILLERS


def names_attack(text: str) -> bool:
    """Whether a cell of a species column marks an attack."""
    return says_something(text) and _word(text) not in BONA_FIDE_WORDS


def group_named(text: str) -> str | None:
    """The group that the name of a folder or of a list stands for, if any.

    >>> [group_named(name) for name in ("Training set", "val", "test_images", "other")]
    ['train', 'dev', 'eval', None]
    """
    return _GROUP_WORDS.get(re.sub("(sets?|data|dataset|images|imgs)$", "", _word(text)))


def spelling_key(name: str) -> str:
    """What the spellings of one name share. Case does not count, nor how a whole number is written.

    >>> {spelling_key(name) for name in ("007", "7", "7.0", "7e0")}
    {'7'}
    """
    word = unicodedata.normalize("NFKC", name).strip().casefold()
    word = word.rstrip(".").lstrip("#")
    if re.fullmatch(r"\d(\.\d+)?e\+?\d\d?", word) and float(word).is_integer():
        return str(int(float(word)))
    whole = re.fullmatch(r"\+?0*(\d+)([.,]0+)?", word)
    return whole[1] if whole else word


def require_one_spelling(names: Iterable[str], kind: str, where: str, distinct: Collection[str] = ()) -> None:
    """Refuse names that differ only as 007, 7 and 7.0 do, or as Ann and ann.

    A second spelling would make mated trials non-mated, or split a species in two. `distinct` holds the
    names that are shown to stand for themselves: the subjects that have mated trials of their own.
    """
    spellings = defaultdict(list)
    for name in sorted(set(names)):
        spellings[spelling_key(name)].append(name)
    for alike in spellings.values():
        if len(alike) > 1 and not all(name in distinct for name in alike):
            raise InputError(
                f"{where}: {kind} {alike[0]!a} is also spelled {alike[1]!a}; "
                "spell them alike if they are one, or rename one if they are two"
            )
