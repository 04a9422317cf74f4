"""The account of what a user handed over: each item is either used, or left out for a stated reason."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from candy_bio.core.names import first_few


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
    names : mapping of str to list of str
        The items that each purpose or reason covers, where they have names, as columns do.
    source : str
        What held the items, such as a file.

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
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    source: str = ""

    @classmethod
    def of_names(
        cls,
        items: str,
        total: int,
        used: Mapping[str, Sequence[str]],
        left_out: Mapping[str, Sequence[str]],
        source: str = "",
    ) -> "Account":
        """The account of items that have names, from the names under each purpose and each reason.

        >>> print(Account.of_names("columns", 3, {"features": ["x", "y"]}, {"no role": ["trial"]}))
        3 columns: 2 features (x, y), 1 not used (no role: trial)
        """
        used_counts = {purpose: len(names) for purpose, names in used.items() if names}
        left_out_counts = {reason: len(names) for reason, names in left_out.items() if names}
        named = {part: list(names) for part, names in {**used, **left_out}.items() if names}
        return cls(items, total, used_counts, left_out_counts, named, source)

    def __post_init__(self) -> None:
        accounted = sum(self.used.values()) + sum(self.left_out.values())
        if accounted != self.total:
            raise ValueError(f"the parts add up to {accounted:,} in the account of {self}")

    def __str__(self) -> str:
        parts = []
        for purpose, count in self.used.items():
            if count:
                names = f" ({first_few(self.names[purpose])})" if purpose in self.names else ""
                parts.append(f"{count:,} {purpose}{names}")
        for reason, count in self.left_out.items():
            if count:
                names = f": {first_few(self.names[reason])}" if reason in self.names else ""
                parts.append(f"{count:,} not used ({reason}{names})")
        items = self.items.removesuffix("s") if self.total == 1 else self.items
        return f"{self.total:,} {items}: {', '.join(parts) or 'none used'}"
