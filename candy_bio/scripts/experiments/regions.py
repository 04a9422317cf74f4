"""`candy-bio regions`. The work is in `candy_bio.transforms.export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from candy_bio.core.errors import InputError
from candy_bio.scripts import options
from candy_bio.scripts.console import harmless, progress_bar, say
from candy_bio.scripts.options import option

if TYPE_CHECKING:
    import pandas as pd

_VALIDATION_SHARE = 0.2

Protocol = Annotated[
    str, Argument(metavar="PROTOCOL", help="The name or the folder of a protocol, for `verify` or for `pad`.")
]
Out = Annotated[Path, option("--out", "-o", metavar="DIR", help="The folder to write, which must be new.")]
Size = Annotated[
    int | None,
    option(metavar="PIXELS", help="Scale each region so that its longer side has this many pixels."),
]
Bits = Annotated[int, option(metavar="8|16", help="The bit depth of the PNG files.")]
Validation = Annotated[
    float | None,
    option(
        min=0,
        max=0.9,
        metavar="SHARE",
        help=f"The share of the training people to put in a validation group. Default: {_VALIDATION_SHARE}.",
    ),
]


def regions(
    protocol: Protocol,
    out: Out,
    data: options.Data = None,
    anatomy: options.Anatomy = None,
    size: Size = None,
    bits: Bits = 8,
    validation: Validation = None,
    subjects: options.Subjects = None,
    seed: options.SeedIfGiven = None,
    workers: options.Workers = None,
    cache: options.Cache = None,
) -> None:
    """Write a protocol's regions as images, to train on elsewhere.

    A region is the finger, palm or back of a hand, cut out and aligned as the built-in matchers see it. The
    table regions.csv gives the group and the label of each file.
    """
    from candy_bio.protocols import VerificationProtocol
    from candy_bio.protocols.builtin.table import Sources
    from candy_bio.runtime.engine import Engine
    from candy_bio.transforms.export import TABLE, export_regions
    from candy_bio.transforms.training import open_protocol

    if bits not in (8, 16):
        raise InputError(f"--bits is {bits}; give 8 or 16")
    typed = [] if seed is None else ["seed"]
    opened = open_protocol(protocol, Sources(data, subjects, seed or 0, must_apply=typed), anatomy)
    has_training_group = not isinstance(opened, VerificationProtocol) or opened.train is not None
    if validation and not has_training_group:
        raise InputError(f"--validation divides the training group, and {opened.name} has none; leave it out")
    share = _VALIDATION_SHARE if validation is None else validation
    for note in opened.notes:
        # The protocol may have no use for the seed, but the validation group is drawn with it.
        if not (note.startswith("--seed") and has_training_group and share):
            say(f"note: {note}")

    with progress_bar() as progress, Engine(workers, None, cache, progress) as engine:
        table = export_regions(opened, out, engine, size=size, bits=bits, validation=share, seed=seed or 0)
    print(harmless(f"Wrote {out / TABLE}: the regions of {opened.name}, from {opened.origin.description}."))
    for group, rows in table.groupby("group", sort=False):
        print(f"{group}: {_counts(rows)}")
    if not has_training_group:
        print("The protocol has no training group. Whoever you train on must be left out of its trials.")


def _counts(rows: "pd.DataFrame") -> str:
    """How many regions of one group were written, and how many of its samples were left out."""
    is_written = rows["path"] != ""
    text = f"{rows['path'][is_written].nunique():,} regions of {rows['person'].nunique():,} people"
    if left_out := rows["key"][~is_written].nunique():
        text += f"; {left_out:,} samples left out, as the column failure says"
    return text
