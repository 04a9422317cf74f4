"""A catalogue that a user has made, whose sources need only have `load`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from candy_bio.core.samples import Source

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class AdaptedSource(Source):
    """Gives the whole `Source` interface to an object that does not inherit it."""

    own: Any
    simulated: bool = False

    def load(self) -> Any:
        return self.own.load()

    def fingerprint(self) -> str:
        return self.own.fingerprint() if hasattr(self.own, "fingerprint") else super().fingerprint()


def as_source(source: Any) -> Source:
    """The source itself, or an adapter around it."""
    return (
        source if isinstance(source, Source) else AdaptedSource(source, getattr(source, "simulated", False))
    )


def with_sources(catalogue: "pd.DataFrame") -> "pd.DataFrame":
    """The catalogue, with a `Source` in every row."""
    return catalogue.assign(source=list(map(as_source, catalogue["source"])))
