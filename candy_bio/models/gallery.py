"""Templates that are enrolled once and searched many times."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from candy_bio import arrays
from candy_bio.core.errors import InputError
from candy_bio.core.files import atomic_file
from candy_bio.core.toml_files import require_version

MAGIC = b"candy-bio gallery\n"
FORMAT_VERSION = 1
BLOCK_SIZE = 2048
Features = list[Any]
"""One sample's template for each of its parts."""


class GalleryBlock(NamedTuple):
    """As many usable references as one call of the matcher takes."""

    rows: NDArray[np.intp]
    features: Sequence[Features]
    stacks: Sequence[Any]
    """For each part, what the matcher's `stack` made of their templates."""


@dataclass(frozen=True, eq=False, repr=False)
class Gallery:
    """Enrolled references, laid out for a quick search. `Model.enrol` and `Model.load_gallery` give it.

    Give it to `Model.compare` as the references. ``len`` counts them, and ``+`` joins two galleries.

    Attributes
    ----------
    names : tuple of str
        Each reference's name, in the order of its scores.
    made_by : str
        A digest that tells which model's templates they are.
    blocks : tuple
        The templates of the references that could be used.
    stack : callable
        The matcher's way to lay out a block.
    """

    names: tuple[str, ...]
    made_by: str
    blocks: tuple[GalleryBlock, ...]
    stack: Callable[[Sequence[Any]], Any]

    @property
    def usable(self) -> NDArray[np.bool_]:
        """Which references gave a template. The others score NaN."""
        usable = np.zeros(len(self), bool)
        for block in self.blocks:
            usable[block.rows] = True
        return usable

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the gallery to one file, which only its owner can read.

        Parameters
        ----------
        path : path
        overwrite : bool
            Whether it may take the place of a file that is there.
        """
        header = {"format_version": FORMAT_VERSION, "made_by": self.made_by, "blocks": len(self.blocks)}
        records = ([block.rows, list(block.features)] for block in self.blocks)
        with atomic_file(Path(path).expanduser(), overwrite=overwrite) as scratch, scratch.open("wb") as file:
            file.write(MAGIC)
            for data in map(arrays.dumps, itertools.chain([header, self.names], records)):
                file.writelines([len(data).to_bytes(8, "little"), xxhash.xxh3_64_digest(data), data])

    def with_more(self, names: Sequence[str], features: dict[int, Features]) -> "Gallery":
        """This gallery and more references. `features` has the usable ones, by their place in `names`."""
        blocks = list(self.blocks)
        rows = [len(self) + place for place in features]
        references = list(features.values())
        if blocks and len(blocks[-1].rows) < BLOCK_SIZE:  # the last block is filled up first
            last = blocks.pop()
            rows, references = [*last.rows, *rows], [*last.features, *references]
        for start in range(0, len(rows), BLOCK_SIZE):
            chosen = slice(start, start + BLOCK_SIZE)
            by_part = zip(*references[chosen], strict=True)
            stacks = [self.stack(list(templates)) for templates in by_part]
            blocks.append(GalleryBlock(np.array(rows[chosen]), references[chosen], stacks))
        return replace(self, names=(*self.names, *names), blocks=tuple(blocks))

    def __add__(self, other: "Gallery") -> "Gallery":
        require_same_model(other.made_by, self.made_by, "one gallery")
        features: dict[int, Features] = {}
        for block in other.blocks:
            features.update(zip(block.rows.tolist(), block.features, strict=True))
        return self.with_more(other.names, features)

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"<Gallery of {len(self):,} references>"


def require_same_model(made_by: str, model: str, what: str) -> None:
    """Refuse templates that another model made, since their scores would mean nothing."""
    if made_by != model:
        raise InputError(f"{what} was enrolled by another model; enrol its samples again with this one")


def read_gallery(path: Path, model: str) -> tuple[Sequence[str], dict[int, Features]]:
    """The names in a file, and the features of the usable references by their place."""
    if not path.is_file():
        raise InputError(f"there is no gallery file {path}")
    with path.open("rb") as file:
        if file.read(len(MAGIC)) != MAGIC:
            raise InputError(f"{path} is not a candy-bio gallery")
        try:
            records = _records(file, path.stat().st_size)
            header = next(records)
            require_version(header["format_version"], FORMAT_VERSION, path)
            require_same_model(header["made_by"], model, str(path))
            names = next(records)
            features: dict[int, Features] = {}
            for rows, own in itertools.islice(records, header["blocks"]):
                features.update(zip(rows.tolist(), own, strict=True))
            if not all(0 <= row < len(names) for row in features):
                raise ValueError
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError(f"{path} is damaged or cut short; copy it again, or enrol again") from None
    return names, features


def _records(file: IO[bytes], limit: int) -> Iterator[Any]:
    """Read records, each after its length and checksum. Raises `ValueError` at a damaged one or the end."""
    while True:
        size = int.from_bytes(file.read(8), "little")
        checksum = file.read(8)
        data = file.read(min(size, limit))  # a damaged length must not ask for all the memory
        if xxhash.xxh3_64_digest(data) != checksum:
            raise ValueError
        yield arrays.loads(data)
