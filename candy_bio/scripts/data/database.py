"""`candy-bio database`: list, check and simulate datasets."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from candy_bio.core.errors import InputError
from candy_bio.core.names import first_few
from candy_bio.core.progress import Progress
from candy_bio.core.tables import printable
from candy_bio.scripts import options
from candy_bio.scripts.console import progress_bar
from candy_bio.scripts.data.forget import forget

if TYPE_CHECKING:
    from candy_bio.controls.control import Control
    from candy_bio.database.checking import Findings
    from candy_bio.database.dataset import Dataset

app = typer.Typer(
    name="database", help="List, check and simulate datasets, or forget a person.", no_args_is_help=True
)

LISTED = 20


@app.command("list")
def list_datasets() -> None:
    """Show the known datasets, their citations and their folders."""
    from candy_bio.core.toml_files import read_toml
    from candy_bio.database import locations
    from candy_bio.database.public import papers

    known = papers.ABOUT | {
        name: read_toml(path, locations.FORMAT_VERSION) for name, path in locations.PUBLIC.items()
    }
    for name, about in known.items():
        folder = locations.configured_folder(name)
        unset = "no folder set, so it is simulated" if name in papers.ABOUT else "no folder set"
        place = unset if folder is None else f"{folder}{'' if folder.is_dir() else ' (does not exist)'}"
        print(
            f"{name:<9} {about['name']} ({about['anatomy']}): {printable(place)}\n{'':<9} {about['citation']}"
        )
    print(
        f"\nSet a folder with {locations.variable('NAME')}, or under [datasets] in {locations.config_file()}"
    )


@app.command()
def check(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The data folder.")],
    dataset: Annotated[
        str | None, typer.Option(metavar="NAME", help="The one from `database list` that it should hold.")
    ] = None,
    pattern: options.Patterns = None,
    anatomy: options.Anatomy = None,
    match: Annotated[
        bool, typer.Option(help="Match the samples, to find those that are filed under another subject.")
    ] = True,
    everything: Annotated[
        bool, typer.Option("--all", help=f"List every file, not only {LISTED} of a kind.")
    ] = False,
) -> None:
    """Check a folder's layout and every file in it.

    Reports the files that fit the layout and those that do not, unreadable and blank files, copies, attacks
    that were saved differently, and subjects that match another far better than their own.
    Exits with 1 if anything needs attention.
    """
    from candy_bio.database.checking import check_folder

    with progress_bar() as progress:
        findings = check_folder(folder, name=dataset, pattern=pattern or (), progress=progress)
        verdict, suspects = (
            _matched(findings.dataset, anatomy, progress) if match and findings.dataset else ("", [])
        )
    for title, lines in (*_sections(findings), *[(verdict, suspects)] * bool(verdict)):
        shown = lines if everything else lines[:LISTED]
        more = [f"and {len(lines) - len(shown):,} more (--all lists them)"] * (len(lines) > len(shown))
        print(*(printable(line) for line in (title, *shown, *more)), sep="\n  ")
    if findings.dataset is None:
        print(
            "Next: name the fields (person, hand, finger, capture, shot, species ...) and give the pattern "
            "to `candy-bio protocols new`, or write a dataset.toml as docs/reference/data.md shows."
        )
    sound = findings.sound and not suspects
    print("No problems found." if sound else "The folder needs attention.")
    raise typer.Exit(0 if sound else 1)


def _matched(dataset: "Dataset", anatomy: str | None, progress: Progress) -> tuple[str, list[str]]:
    """A title, and a line for each subject that matches another."""
    from candy_bio.inspection.mislabelled import find_mislabelled

    try:
        found = find_mislabelled(dataset, anatomy, progress)
    except InputError as error:
        return f"Not checked for swapped subjects: {error}", []
    lines = [f"{one.subject} matches {one.matches}: {first_few(one.keys, 4)}" for one in found]
    return f"{'These' if found else 'No'} samples match another subject far better than their own", lines


def _sections(findings: "Findings") -> Iterable[tuple[str, list[str]]]:

    if findings.dataset:
        frames = len(findings.dataset.catalogue)
        counts = [
            f"{what}: {found:,} of the {wanted:,} expected"
            for what, (found, wanted) in findings.expected.items()
        ]
        yield (
            f"{findings.dataset.origin.description}: {findings.matched:,} files match, {frames:,} frames",
            [*counts, *findings.dataset.notes],
        )
        fields = [
            (name, [value if value != "" else '""' for value in values])
            for name, values in findings.fields.items()
        ]
        yield "Fields", [f"{name} ({len(values):,}): {first_few(values)}" for name, values in fields]
    else:
        yield findings.refusal or f"{findings.root}: no dataset.toml, no captures and no known layout", []
    sections = {
        "Sizes": [f"{count:,} of {size}" for size, count in findings.sizes.most_common()],
        "Files that do not match": findings.unmatched if findings.dataset else [],
        "Their patterns" if findings.dataset else "The files' patterns": [
            f"{form}  ({count:,} like {example})" for form, count, example in findings.forms
        ],
        **{f"Inside {name}": lines for name, lines in findings.structure.items()},
        "Fewer frames than most": [f"{what}: {count}" for what, count in findings.uneven.items()],
        "Unreadable or blank": [f"{key}: {reason}" for key, reason in findings.failures.items()],
        "Copies of one picture": [" = ".join(keys) for keys in findings.identical],
    }
    yield from ((title, lines) for title, lines in sections.items() if lines)
    if findings.control:
        yield _file_control(findings.control)


def _file_control(control: "Control") -> tuple[str, list[str]]:
    """Whether the attacks can be told by their files alone."""
    if control.eer is None or not control.beats_chance:
        return f"Telling attacks by their files alone: {control.verdict}", []
    title = f"The files alone tell attacks from bona fide samples, with an EER of {control.eer:.1%}"
    if control.is_accident:
        meaning = "That is an accident, which a detector will learn. Save both classes in the same way."
    else:
        meaning = "That may be a true cue, since blur packs smaller. Check that both are compressed alike."
    return title, [f"They differ in: {', '.join(control.cues)}", meaning]


@app.command()
def simulate(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    part: Annotated[
        str,
        typer.Option(
            metavar="1|2|all|dorsal", help="Of the Candy set, whose Part 2 has attacks, or the dorsal set."
        ),
    ] = "all",
    images: Annotated[
        bool, typer.Option("--images", help="PNG files and a dataset.toml, not HDF5 captures.")
    ] = False,
    subjects: options.Subjects = None,
    seed: options.Seed = 0,
    hand: Annotated[str | None, typer.Option(metavar="left|right", help="Only this hand.")] = None,
    camera: Annotated[str | None, typer.Option(metavar="left|right|colour", help="Only this camera.")] = None,
) -> None:
    """Write simulated data to disk.

    A person takes about 65 MB and the attacks on one 450 MB, so the default 120 people take about 17 GB.
    """
    from candy_bio.database.captures.simulated import write_simulated

    with progress_bar() as progress:
        written = write_simulated(
            folder,
            part.lower(),
            images=images,
            subjects=subjects,
            seed=seed,
            hand=hand,
            camera=camera,
            progress=progress,
        )
    print(f"Wrote {len(written):,} simulated frames of {written['person'].nunique()} people to {folder}")


app.command()(forget)
