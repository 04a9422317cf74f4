"""`candy-bio protocols`: list, show, export and make protocols."""

import re
import shlex
import unicodedata
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from candy_bio.core import assignments
from candy_bio.core.errors import InputError
from candy_bio.core.names import first_few
from candy_bio.core.tables import printable
from candy_bio.scripts import options

if TYPE_CHECKING:
    from candy_bio.database.dataset import Dataset
    from candy_bio.protocols.model import AnyProtocol

app = typer.Typer(name="protocols", help="List, show, export and make protocols.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="PROTOCOL", help="A built-in name or a protocol folder.")]
Seed = Annotated[
    int | None,
    typer.Option(metavar="N", min=0, help="Fixes simulated data and every random choice. Default: 0."),
]
Impostors = Annotated[
    str | None, typer.Option(metavar="N|all", help="Non-mated trials for each probe of P1 to P8. Default: 3.")
]


def _selector(effect: str) -> Any:
    return typer.Option(metavar="FIELD=VALUE", help=f"{effect} May be repeated; one field's values add up.")


@app.command("list")
def list_protocols() -> None:
    """Show the built-in protocols."""
    from candy_bio.protocols.builtin.table import BUILT_IN, FAMILIES

    for pad, title in (
        (False, "Verification (candy-bio verify)"),
        (True, "\nAttack detection (candy-bio pad)"),
    ):
        entries = {name: entry.about for name, entry in BUILT_IN.items() if entry.pad == pad}
        entries |= {name: ", ".join(names) for name, names in FAMILIES.items() if names[0] in entries}
        print(title, *(f"{name:<32} {about}" for name, about in entries.items()), sep="\n  ")
    print(
        "\nAny attack detection protocol, or folder, takes /without-SPECIES to judge that species unseen,\n"
        "and /leave-one-out for each in turn, as in candy/without-B3 and candy/leave-one-out."
    )


@app.command()
def show(
    protocol: Name,
    data: options.Data = None,
    anatomy: options.Anatomy = None,
    subjects: options.Subjects = None,
    seed: Seed = None,
    impostors: Impostors = None,
) -> None:
    """Check a protocol for leaks, and count its samples and trials."""
    print(*map(_summary, _load(protocol, data, anatomy, subjects, seed, impostors)), sep="\n\n")


@app.command()
def export(
    protocol: Name,
    folder: Annotated[Path | None, typer.Argument(metavar="DIR", help="The folder to write.")] = None,
    out: Annotated[Path | None, typer.Option("--out", "-o", metavar="DIR", help="The same as DIR.")] = None,
    data: options.Data = None,
    anatomy: options.Anatomy = None,
    subjects: options.Subjects = None,
    seed: Seed = None,
    impostors: Impostors = None,
) -> None:
    """Write a protocol as lists in Bob's layout. A family gets a subfolder for each of its protocols."""
    from candy_bio.core.files import atomic_folder
    from candy_bio.protocols.folders.export import export_protocol

    if (target := out or folder) is None or (out and folder):
        raise InputError("give one folder to write, as in `candy-bio protocols export P5 my-p5`")
    protocols = _load(protocol, data, anatomy, subjects, seed, impostors)
    if len(protocols) == 1:
        export_protocol(protocols[0], target)
    else:
        with atomic_folder(target) as scratch:
            for one in protocols:
                export_protocol(one, scratch / one.name.rpartition("/")[2])
    names = ", ".join(one.name for one in protocols)
    print(printable(f"Wrote {names} ({protocols[0].origin.description}) to {target}"))


@app.command()
def new(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The data folder, which is only read.")],
    pattern: options.Patterns = None,
    anatomy: options.Anatomy = None,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out", "-o", metavar="DIR", help="The folder to write. Default: <data folder>-protocol."
        ),
    ] = None,
    pad: Annotated[
        bool, typer.Option("--pad", help="For attack detection; the pattern needs {species}.")
    ] = False,
    vulnerability: Annotated[
        bool, typer.Option("--vulnerability", help="Attacks probe too; the pattern needs {species}.")
    ] = False,
    bona_fide: Annotated[
        str | None,
        typer.Option(
            metavar="WORD", help="The {species} of bona fide samples, if not real, live or genuine."
        ),
    ] = None,
    split: Annotated[
        str | None,
        typer.Option(metavar="A,B,C", help="Shares of people in train, dev and eval, as in 20,40,40."),
    ] = None,
    closed_set: Annotated[
        bool,
        typer.Option(
            "--closed-set", help="Divide each subject's images, so that the judged people also train."
        ),
    ] = False,
    where: Annotated[list[str] | None, _selector("Keep only these samples.")] = None,
    enrol_where: Annotated[
        list[str] | None, _selector("Only these enrol, and by default the rest probe.")
    ] = None,
    probe_where: Annotated[
        list[str] | None, _selector("Only these probe, and by default the rest enrol.")
    ] = None,
    unenrolled: Annotated[
        str | None,
        typer.Option(metavar="SHARE", help="The people who probe but do not enrol, as in 0.2 or 20%."),
    ] = None,
    subject: Annotated[
        str | None,
        typer.Option(metavar="FIELDS", help="What tells subjects apart, as in person,hand,finger."),
    ] = None,
    enrol: Annotated[
        str | None,
        typer.Option(
            metavar="N|each",
            help="Images in a subject's one reference, or a reference of each enrolment image. "
            "Default: each with --enrol-where or --probe-where, else 1.",
        ),
    ] = None,
    impostors: Annotated[
        str | None, typer.Option(metavar="N|all", help="Non-mated trials for each probe. Default: all.")
    ] = None,
    all_pairs: Annotated[
        bool, typer.Option("--all-pairs", help="Compare every image with every other, each pair once.")
    ] = False,
    annotation: Annotated[
        str | None, typer.Option(metavar="PATTERN", help="Polygon files, as in 'annotations/{path}.txt'.")
    ] = None,
    seed: options.Seed = 0,
) -> None:
    """Make a protocol for a folder of images or captures.

    A {group} or {split} in the pattern gives the groups. Otherwise they are drawn by the seed. No person
    is in two groups, unless you give --closed-set.
    """
    from candy_bio import protocols
    from candy_bio.core.files import require_unused
    from candy_bio.database.dataset import open_dataset
    from candy_bio.protocols.folders.export import export_protocol
    from candy_bio.protocols.folders.layout import UNUSED

    target = out or Path(f"{folder.resolve().name}-protocol")
    if out is None and target.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{target} would be inside the data folder; say where to write with --out")
    require_unused(target)
    for_matching = {
        "--enrol": enrol,
        "--enrol-where": enrol_where,
        "--probe-where": probe_where,
        "--unenrolled": unenrolled,
        "--subject": subject,
        "--impostors": impostors,
        "--all-pairs": all_pairs,
        "--vulnerability": vulnerability,
    }
    given = [option for option, value in for_matching.items() if value not in (None, False, [])]
    if pad and given:
        raise InputError(f"{given[0]} is for verification, and does not go with --pad")
    if vulnerability and (unenrolled or all_pairs):
        raise InputError(
            f"--{'all-pairs' if all_pairs else 'unenrolled'} does not go with --vulnerability, whose attacks "
            "need their targets enrolled"
        )
    keys = _described(pattern, bona_fide, annotation)
    dataset = open_dataset(folder, **keys)
    _require_effect(dataset, pattern or [], bona_fide, annotation)
    common: dict[str, Any] = {"anatomy": anatomy, "name": target.resolve().name, "seed": seed}
    common |= {"split": _shares(split), "closed_set": closed_set, "where": _conditions(where, "where")}
    if pad:
        protocol: AnyProtocol = protocols.make_pad_protocol(dataset, **common)
    else:
        common |= {"subject": subject.lower().replace(",", " ").split() if subject else None, "enrol": enrol}
        common["impostors"] = "all" if impostors is None else impostors
        common["enrol_where"] = _conditions(enrol_where, "enrol-where")
        common["probe_where"] = _conditions(probe_where, "probe-where")
        if vulnerability:
            protocol = protocols.make_vulnerability_protocol(dataset, **common)
        else:
            share = _share(unenrolled or "0")
            protocol = protocols.make_verification_protocol(
                dataset, unenrolled=share, all_pairs=all_pairs, **common
            )
    export_protocol(protocol, target, keys)
    print(_summary(protocol))
    if dataset.unmatched:
        print(f"  One of the files that no pattern matches is {dataset.unmatched[0]!r}.")
    if (target / UNUSED).exists():
        print(printable(f"  {target / UNUSED} lists the files that are not used."))
    command = "pad" if pad else "vulnerability" if vulnerability else "verify"
    print(printable(f"Wrote {target}. Run it with: candy-bio {command} {shlex.quote(str(target))}"))


def _described(pattern: list[str] | None, bona_fide: str | None, annotation: str | None) -> dict[str, Any]:
    """The keys of a dataset.toml that the options stand for."""
    if not pattern and (bona_fide or annotation):
        raise InputError("--bona-fide and --annotation go with --pattern; a dataset.toml has keys for them")
    keys = {
        "pattern": pattern,
        "annotation": annotation,
        "values": bona_fide and {"species": {bona_fide: ""}},
    }
    return {name: value for name, value in keys.items() if value}


def _require_effect(
    dataset: "Dataset", patterns: list[str], bona_fide: str | None, annotation: str | None
) -> None:
    """Refuse a pattern, a word for bona fide or a place of polygons that fits none of the files."""
    from candy_bio.core.labels import spelling_key
    from candy_bio.database.readers.patterns import compile_pattern

    files = [unicodedata.normalize("NFC", key) for key in dataset.catalogue["key"]] if patterns else []
    species = set()
    for pattern in patterns:
        matches = list(filter(None, map(compile_pattern(pattern, at_any_depth=True).fullmatch, files)))
        if not matches:
            raise InputError(f"--pattern {pattern} matches no file; correct it, or leave it out")
        species |= {match.groupdict().get("species", "") for match in matches}
    if bona_fide and spelling_key(bona_fide) not in map(spelling_key, species):
        known = first_few(sorted(species - {""})) or "none"
        raise InputError(f"--bona-fide is {bona_fide}, but the words of {{species}} are: {known}")
    if annotation and not any(Path(source.annotation).is_file() for source in dataset.catalogue["source"]):
        example = dataset.catalogue["annotation"].iloc[0]
        raise InputError(f"--annotation {annotation} names no file that exists, such as {example}")


def _shares(text: str | None) -> list[float] | None:
    try:
        return (
            [float(share) for share in re.split(r"[,:/;\s]+", text.replace("%", "").strip())]
            if text
            else None
        )
    except ValueError:
        raise InputError(f"--split is {text}, but must be three shares such as 20,40,40") from None


def _share(text: str) -> float:
    try:
        return float(text.strip().removesuffix("%")) / (100 if text.strip().endswith("%") else 1)
    except ValueError:
        raise InputError(f"--unenrolled is {text}, but must be a share such as 0.2 or 20%") from None


def _conditions(texts: list[str] | None, option: str) -> dict[str, list[str]]:
    conditions: dict[str, list[str]] = {}
    for text in texts or ():
        name, value = assignments.split(
            text, f"--{option} is {text}, but must be FIELD=VALUE, as in camera=left"
        )
        conditions.setdefault(name.lower(), []).append(value)
    return conditions


def _load(
    name: str,
    data: Path | None,
    anatomy: str | None,
    subjects: int | None,
    seed: int | None,
    impostors: str | None,
) -> list["AnyProtocol"]:
    """The protocols of this name. Each has a note on any of these options that it has no use for."""
    from candy_bio.protocols.builtin.candy import PAPER_IMPOSTORS
    from candy_bio.protocols.builtin.table import Sources
    from candy_bio.protocols.named import load_protocols
    from candy_bio.protocols.trials import impostor_count

    count = PAPER_IMPOSTORS if impostors is None else impostor_count(impostors)
    given = [option for option, value in (("seed", seed), ("impostors", impostors)) if value is not None]
    return load_protocols(name, Sources(data, subjects, seed or 0, count, given), anatomy, pad=None)


def _summary(protocol: "AnyProtocol") -> str:
    from candy_bio.protocols.summary import summarise

    return "\n".join(map(printable, summarise(protocol)))
