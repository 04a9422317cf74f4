"""`candy-bio regions`."""

from pathlib import Path
from typing import Annotated

import typer

from candy_bio.core.errors import InputError
from candy_bio.scripts import options
from candy_bio.scripts.console import harmless, progress_bar

app = typer.Typer()


@app.command()
def regions(
    protocol: Annotated[
        str, typer.Argument(metavar="PROTOCOL", help="A protocol's name or folder, for verify or for pad.")
    ],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="DIR", help="A new folder to write.")],
    data: options.Data = None,
    anatomy: options.Anatomy = None,
    size: Annotated[
        int | None, typer.Option(metavar="PIXELS", help="The longer side of a region, such as 224.")
    ] = None,
    bits: Annotated[int, typer.Option(metavar="8|16", help="The depth of the PNG files.")] = 8,
    validation: Annotated[
        float, typer.Option(min=0, max=0.9, metavar="SHARE", help="Of the training people, to hold out.")
    ] = 0.2,
    subjects: options.Subjects = None,
    seed: options.Seed = 0,
    workers: Annotated[int | None, typer.Option(metavar="N", help="Default: one for each core.")] = None,
    cache: options.Cache = None,
) -> None:
    """Write a protocol's regions as image files, with a table, for training elsewhere."""
    from candy_bio.protocols import VerificationProtocol
    from candy_bio.protocols.builtin.table import Sources
    from candy_bio.runtime.engine import Engine
    from candy_bio.transforms.export import TABLE, export_regions
    from candy_bio.transforms.training import open_protocol

    if bits not in (8, 16):
        raise InputError(f"--bits is {bits}; give 8 or 16")
    opened = open_protocol(protocol, Sources(data, subjects, seed), anatomy)
    with progress_bar() as progress, Engine(workers, None, cache, progress) as engine:
        table = export_regions(opened, out, engine, size=size, bits=bits, validation=validation, seed=seed)
    print(harmless(f"Wrote {out / TABLE}: the regions of {opened.name}, from {opened.origin.description}."))
    for group, rows in table.groupby("group", sort=False):
        written, left_out = rows["path"][rows["path"] != ""], rows["key"][rows["path"] == ""]
        print(
            f"{group}: {written.nunique():,} regions of {rows['person'].nunique():,} people"
            + f"; {left_out.nunique():,} samples left out, as the column failure says" * bool(len(left_out))
        )
    if isinstance(opened, VerificationProtocol) and opened.train is None:
        print("The protocol has no training group. Whoever you train on must be left out of its trials.")
