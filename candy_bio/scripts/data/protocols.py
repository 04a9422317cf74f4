"""`candy-bio protocols list`, `show` and `export`. The work is in `candy_bio.protocols`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from candy_bio.core.errors import InputError
from candy_bio.core.tables import printable
from candy_bio.scripts import options
from candy_bio.scripts.console import say
from candy_bio.scripts.options import option

if TYPE_CHECKING:
    from candy_bio.protocols.model import AnyProtocol

Name = Annotated[str, Argument(metavar="PROTOCOL", help="A built-in name or a protocol folder.")]
Impostors = Annotated[
    str | None,
    option(
        metavar="N|all", help="How many other subjects each probe is compared with in P1 to P8. Default: 3."
    ),
]


@dataclass(frozen=True)
class Opening:
    """The bundle of options with which a protocol is opened."""

    data: options.Data = None
    anatomy: options.Anatomy = None
    subjects: options.Subjects = None
    seed: options.SeedIfGiven = None
    impostors: Impostors = None

    def protocols(self, name: str) -> list["AnyProtocol"]:
        """The protocols of this name. Each has a note on any of the options that it has no use for."""
        from candy_bio.protocols.builtin.candy import PAPER_IMPOSTORS
        from candy_bio.protocols.builtin.table import Sources
        from candy_bio.protocols.named import load_protocols
        from candy_bio.protocols.trials import impostor_count

        impostors = PAPER_IMPOSTORS if self.impostors is None else impostor_count(self.impostors)
        typed = [field for field in ("seed", "impostors") if getattr(self, field) is not None]
        sources = Sources(self.data, self.subjects, self.seed or 0, impostors, typed)
        return load_protocols(name, sources, self.anatomy, pad=None)


def list_protocols() -> None:
    """Show the built-in protocols."""
    from candy_bio.protocols.builtin.table import BUILT_IN, FAMILIES

    titles = {False: "Verification (candy-bio verify)", True: "Attack detection (candy-bio pad)"}
    for is_pad, title in titles.items():
        descriptions = {name: entry.about for name, entry in BUILT_IN.items() if entry.pad == is_pad}
        families = {name: ", ".join(names) for name, names in FAMILIES.items() if names[0] in descriptions}
        print(title)
        for name, description in (descriptions | families).items():
            print(f"  {name:<32} {description}")
        print()
    print(
        "Add /without-SPECIES to any protocol or folder for attack detection, to test on a species that was\n"
        "not trained on, as in candy/without-B3. Add /leave-one-out to do so for each species in turn."
    )


@options.with_options(opening=Opening)
def show(protocol: Name, opening: Opening) -> None:
    """Count a protocol's samples and trials, and check it for leaks."""
    print("\n\n".join(summary_text(one) for one in opening.protocols(protocol)))


@options.with_options(opening=Opening)
def export(
    protocol: Name,
    folder: Annotated[Path | None, Argument(metavar="DIR", help="The folder to write.")] = None,
    out: Annotated[Path | None, option("--out", "-o", metavar="DIR", help="Another way to give DIR.")] = None,
    *,
    opening: Opening,
) -> None:
    """Write a protocol as lists of files, in Bob's layout.

    A name that stands for several protocols gets a subfolder for each.
    """
    from candy_bio.core.files import atomic_folder
    from candy_bio.protocols.folders.export import export_protocol

    target = out or folder
    if target is None or (out and folder):
        raise InputError("give one folder to write, as in `candy-bio protocols export P5 my-p5`")
    protocols = opening.protocols(protocol)
    if len(protocols) == 1:
        export_protocol(protocols[0], target)
    else:
        with atomic_folder(target) as scratch:
            for one in protocols:
                export_protocol(one, scratch / one.name.rpartition("/")[2])
    for note in dict.fromkeys(note for one in protocols for note in one.notes):
        say(f"note: {note}")
    names = ", ".join(one.name for one in protocols)
    print(printable(f"Wrote {names} ({protocols[0].origin.description}) to {target}"))


def summary_text(protocol: "AnyProtocol") -> str:
    """The protocol's groups, counts and notes, safe to print."""
    from candy_bio.protocols.summary import summarise

    return "\n".join(map(printable, summarise(protocol)))
