"""The account of what a user handed over: each item is either used, or left out for a stated reason."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Account:
    """How the items of a collection, such as the files of a folder or the rows of a table, were used.

    Parameters
    ----------
    items : str
        What is counted, in the plural, such as "files".
    total : int
        How many items there were. It is counted apart from the parts, so that a lost item shows.
    used : mapping of str to int
        How many items served each purpose.
    left_out : mapping of str to int
        How many items were not used, for each reason.

    Raises
    ------
    ValueError
        If the parts do not add up to the total. That is a fault in the reader, and never in its input.

    Examples
    --------
    >>> print(Account("files", 949, {"enrol": 136, "probe": 406}, {"after the first of a visit": 407}))
    949 files: 136 enrol, 406 probe, 407 not used (after the first of a visit)
    """

    items: str
    total: int
    used: Mapping[str, int]
    left_out: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        accounted = sum(self.used.values()) + sum(self.left_out.values())
        if accounted != self.total:
            raise ValueError(f"the parts add up to {accounted:,} in the account of {self}")

    def __str__(self) -> str:
        parts = [f"{count:,} {purpose}" for purpose, count in self.used.items() if count]
        parts += [f"{count:,} not used ({reason})" for reason, count in self.left_out.items() if count]
        return f"{self.total:,} {self.items}: {', '.join(parts) or 'none used'}"
