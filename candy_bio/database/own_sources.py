"""Sources in a catalogue that a user has made. Such a source needs only a method `load`."""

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
    """Return the source itself if it is a `Source`, and otherwise an adapter around it."""
    if isinstance(source, Source):
        return source
    return AdaptedSource(source, getattr(source, "simulated", False))


def with_sources(catalogue: "pd.DataFrame") -> "pd.DataFrame":
    """Return the catalogue with a `Source` in every row."""
    return catalogue.assign(source=list(map(as_source, catalogue["source"])))
