"""`candy-bio database list`, `check` and `simulate`. The work is in `candy_bio.database`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Argument, Exit

from candy_bio.core.errors import InputError
from candy_bio.core.names import first_few
from candy_bio.core.progress import Progress
from candy_bio.core.tables import printable
from candy_bio.scripts import options
from candy_bio.scripts.console import progress_bar, say
from candy_bio.scripts.options import option

if TYPE_CHECKING:
    from candy_bio.controls.control import Control
    from candy_bio.database.checking import Findings
    from candy_bio.database.dataset import Dataset

LISTED = 20
"""How many lines of a section `check` prints without --all."""


class _Section(NamedTuple):
    """A title that `check` prints, and the lines under it."""

    title: str
    lines: list[str]


def list_datasets() -> None:
    """Show the known datasets, their citations and their folders."""
    from candy_bio.core.toml_files import read_toml
    from candy_bio.database import locations
    from candy_bio.database.public import papers

    public = {name: read_toml(path, locations.FORMAT_VERSION) for name, path in locations.PUBLIC.items()}
    for name, about in (papers.ABOUT | public).items():
        folder = locations.configured_folder(name)
        if folder is None:
            place = "no folder set, so it is simulated" if name in papers.ABOUT else "no folder set"
        else:
            place = str(folder) if folder.is_dir() else f"{folder} (does not exist)"
        print(f"{name:<9} {about['name']} ({about['anatomy']}): {printable(place)}")
        print(f"{'':<9} {about['citation']}")
    print(
        f"\nSet a folder with {locations.variable('NAME')}, or under [datasets] in {locations.config_file()}"
    )


def check(
    folder: Annotated[Path, Argument(metavar="DIR", help="The data folder, which is only read.")],
    dataset: Annotated[
        str | None,
        option(
            metavar="NAME", help="The dataset from `candy-bio database list` that the folder should hold."
        ),
    ] = None,
    pattern: options.Patterns = None,
    bona_fide: options.BonaFide = None,
    anatomy: options.Anatomy = None,
    match: Annotated[
        bool, option(help="Also compare the samples, to find any that are filed under another subject.")
    ] = True,
    everything: Annotated[
        bool, option("--all", help=f"List every file, and not only the first {LISTED} of each kind.")
    ] = False,
) -> None:
    """Check a folder's layout and every file in it.

    It reports files that do not fit the layout, unreadable and blank files, and copies. It also looks for
    attacks that were saved differently from the real samples, and for subjects that match another far better
    than themselves. The exit status is 1 if anything needs attention.
    """
    if dataset and pattern:
        raise InputError(f"--dataset {dataset} has its own layout, which --pattern would overrule; give one")
    if anatomy and not match:
        raise InputError("--anatomy is only for comparing the samples, which --no-match turns off; give one")
    from candy_bio.database.checking import check_folder

    has_swaps = False
    with progress_bar() as progress:
        findings = check_folder(
            folder, name=dataset, pattern=pattern or (), bona_fide=bona_fide, progress=progress
        )
        sections = _sections(findings)
        if match and findings.dataset:
            sections.append(_swapped_subjects(findings.dataset, anatomy, progress))
            has_swaps = bool(sections[-1].lines)
    for section in sections:
        _print_section(section, everything)

    if findings.dataset is None:
        if anatomy:
            say(
                "note: --anatomy is not used, because the samples are compared only once the layout is known."
            )
        print(
            "Next: name the fields (person, hand, finger, visit, shot, species ...), and run this check "
            'again with them as --pattern. The manual\'s page "File formats" lists all the fields.'
        )
    if not findings.sound or has_swaps:
        print("The folder needs attention.")
        raise Exit(1)
    print("No problems found.")


def _print_section(section: _Section, everything: bool) -> None:
    """Print a title and its indented lines. Unless `everything`, only the first few are shown."""
    shown = section.lines if everything else section.lines[:LISTED]
    for line in section.title.split("\n"):  # a refusal may end in lines of Python to copy
        print(printable(line))
    for line in shown:
        print(f"  {printable(line)}")
    if hidden := len(section.lines) - len(shown):
        print(f"  and {hidden:,} more (--all lists them)")


def _sections(findings: "Findings") -> list[_Section]:
    """What reading the folder found: its layout, its faults, and whether its files give the attacks away."""
    has_layout = findings.dataset is not None
    lines_by_title = {
        "Sizes": [f"{count:,} of {size}" for size, count in findings.sizes.most_common()],
        "Files that do not match": findings.unmatched if has_layout else [],
        "Their patterns" if has_layout else "The files' patterns": [
            f"{form}  ({count:,} like {example})" for form, count, example in findings.forms
        ],
        **{f"Inside {name}": lines for name, lines in findings.structure.items()},
        "Fewer frames than most": [f"{what}: {count}" for what, count in findings.uneven.items()],
        "Unreadable or blank": [f"{key}: {reason}" for key, reason in findings.failures.items()],
        "Copies of one picture": [" = ".join(keys) for keys in findings.identical],
    }
    sections = _layout_sections(findings)
    sections += [_Section(title, lines) for title, lines in lines_by_title.items() if lines]
    if findings.lacks_bona_fide:
        advice = "Say which species is real with --bona-fide, or under [values.species] in dataset.toml."
        sections.append(_Section("Every sample is taken for an attack", [advice]))
    if findings.control:
        sections.append(_file_control(findings.control))
    return sections


def _layout_sections(findings: "Findings") -> list[_Section]:
    """How many files fit the layout and which values its fields take, or why no layout was found."""
    dataset = findings.dataset
    if dataset is None:
        unnamed = f"{findings.root}: nothing says yet what the paths mean, which is usual for a new folder"
        return [_Section(findings.refusal or unnamed, [])]
    title = (
        f"{dataset.origin.description}: {findings.matched:,} files match, {len(dataset.catalogue):,} frames"
    )
    counts = [
        f"{what}: {found:,} of the {wanted:,} expected" for what, (found, wanted) in findings.expected.items()
    ]
    fields = []
    for name, values in findings.fields.items():
        empty = "(bona fide)" if name == "species" else '""'
        shown = [empty if value == "" else value for value in values]
        fields.append(f"{name} ({len(values):,}): {first_few(shown)}")
    return [_Section(title, [*counts, *dataset.notes]), _Section("Fields", fields)]


def _file_control(control: "Control") -> _Section:
    """Whether the attacks can be told from bona fide samples by their files alone."""
    if control.eer is None or not control.beats_chance:
        rate = "" if control.eer is None or control.is_conclusive else f" (an EER of {control.eer:.1%})"
        return _Section(f"Telling attacks by their files alone: {control.verdict}{rate}", [])
    title = f"The files alone tell attacks from bona fide samples, with an EER of {control.eer:.1%}"
    if control.is_accident:
        meaning = "That is an accident, which a detector will learn. Save both classes in the same way."
    else:
        meaning = "That may be a true cue, since blur packs smaller. Check that both are compressed alike."
    return _Section(title, [f"They differ in: {', '.join(control.cues)}", meaning])


def _swapped_subjects(dataset: "Dataset", anatomy: str | None, progress: Progress) -> _Section:
    """A line for each subject whose samples match another subject far better than their own."""
    from candy_bio.inspection.mislabelled import find_mislabelled

    def report(stage: str, done: int, total: int) -> None:
        # The stage's own name has a protocol, a pipeline and a group, none of which the user chose.
        step = "comparing samples" if stage.endswith("trials") else "finding veins"
        progress(f"looking for swapped subjects: {step}", done, total)

    try:
        found = find_mislabelled(dataset, anatomy, report)
    except InputError as error:
        return _Section(f"Not checked for swapped subjects: {error}", [])
    lines = [f"{one.subject} matches {one.matches}: {first_few(one.keys, 4)}" for one in found]
    return _Section(
        f"{'These' if found else 'No'} samples match another subject far better than their own", lines
    )


def simulate(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder to write, which must be new or empty.")],
    part: Annotated[
        str,
        option(
            metavar="1|2|all|dorsal",
            help="What to simulate: Part 1 of the Candy dataset, its Part 2 with attacks, both, or the "
            "dorsal dataset.",
        ),
    ] = "all",
    images: Annotated[
        bool,
        option(
            "--images",
            help="Write PNG files and a dataset.toml in place of HDF5 captures. Dorsal always does.",
        ),
    ] = False,
    subjects: options.Subjects = None,
    seed: options.Seed = 0,
    hand: Annotated[str | None, option(metavar="left|right", help="Write only this hand.")] = None,
    camera: Annotated[str | None, option(metavar="left|right|colour", help="Write only this camera.")] = None,
) -> None:
    """Write simulated hands to a folder.

    In the Candy dataset, one person takes about 65 MB and the attacks on one person 450 MB. The default of
    120 people takes about 17 GB, so give --subjects.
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
