"""What a cell says, however a spreadsheet, R or a person spelled it."""

from candy_bio.core.tables import column_name

_TRUE = {"true", "1", "yes", "y", "t", "bonafide", "bona_fide", "genuine", "mated", "target"}
_FALSE = {"false", "0", "-1", "no", "n", "f", "impostor", "imposter", "non_mated", "nontarget", "attack"}
_NOTHING = {"", "_", "none", "nan", "na", "n/a", "null", "false", "no"}
_REAL = {"bonafide", "bona_fide", "real", "genuine"}


def truth_of(text: str) -> bool | None:
    """None if it is neither true nor false."""
    try:
        number = float(text.replace("\N{MINUS SIGN}", "-").replace(",", "."))
    except ValueError:
        word = column_name(text)
        return True if word in _TRUE else False if word in _FALSE else None
    return {1: True, 0: False, -1: False}.get(number)  # type: ignore[call-overload]


def says_something(text: str) -> bool:
    """Not empty, and not what stands for an empty cell, such as R's `NA` or a dash."""
    return column_name(text) not in _NOTHING


def names_attack(text: str) -> bool:
    return says_something(text) and column_name(text) not in _REAL
