"""`candy-bio protocols new`. It opens the folder, and `candy_bio.protocols` makes the protocol."""

import re
import shlex
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from candy_bio.core import assignments
from candy_bio.core.errors import InputError
from candy_bio.core.files import require_unused
from candy_bio.core.names import first_few
from candy_bio.core.tables import printable
from candy_bio.experiments.request import DATA
from candy_bio.scripts import options
from candy_bio.scripts.data.protocols import summary_text
from candy_bio.scripts.options import option

if TYPE_CHECKING:
    from candy_bio.database.dataset import Dataset
    from candy_bio.protocols.model import AnyProtocol

_KIND = "Kind of protocol (default: verification)"
_GROUPS = "Groups of people"
_TRIALS = "Trials of a matcher"


def _selector(effect: str, section: str) -> Any:
    """An option that selects samples by the value of a field."""
    help = f"{effect} May be repeated, and two values of one field select both."
    return option(metavar="FIELD=VALUE", help=help, section=section)


Folder = Annotated[Path, Argument(metavar="DIR", help="The data folder, which is only read.")]
Out = Annotated[
    Path | None,
    option(
        "--out",
        "-o",
        metavar="DIR",
        help="The protocol folder to write. Default: the data folder's name, followed by -protocol.",
    ),
]
Annotation = Annotated[
    str | None,
    option(
        metavar="PATTERN",
        help="Where each image's region is stored as a polygon, as in 'annotations/{path}.txt'.",
        section=DATA,
    ),
]
Where = Annotated[list[str] | None, _selector("Keep only these samples, as in camera=left.", DATA)]
Pad = Annotated[
    bool,
    option("--pad", help="Make a protocol for attack detection. The pattern needs {species}.", section=_KIND),
]
Vulnerability = Annotated[
    bool,
    option(
        "--vulnerability",
        help="Make a protocol in which attacks probe the matcher too. The pattern needs {species}.",
        section=_KIND,
    ),
]
Split = Annotated[
    str | None,
    option(
        metavar="A,B,C", help="The shares of people in train, dev and eval, as in 20,40,40.", section=_GROUPS
    ),
]
ClosedSet = Annotated[
    bool,
    option(
        "--closed-set",
        help="Divide each subject's images among the groups, so that the evaluated people also train.",
        section=_GROUPS,
    ),
]
Seed = Annotated[
    int,
    option(
        metavar="N",
        min=0,
        max=options.LARGEST_SEED,
        help="The seed that draws the groups and any other random choice.",
        section=_GROUPS,
    ),
]
Subject = Annotated[
    str | None,
    option(
        metavar="FIELDS",
        help="The fields that tell subjects apart, as in person,hand,finger.",
        section=_TRIALS,
    ),
]
Enrol = Annotated[
    str | None,
    option(
        metavar="N|each",
        help="How many images make a subject's one reference. With each, every enrolment image is a "
        "reference of its own. Default: each with --enrol-where or --probe-where, and otherwise 1.",
        section=_TRIALS,
    ),
]
EnrolWhere = Annotated[
    list[str] | None,
    _selector("Only these samples enrol, as in visit=1. By default the rest probe.", _TRIALS),
]
ProbeWhere = Annotated[
    list[str] | None, _selector("Only these samples probe. By default the rest enrol.", _TRIALS)
]
Unenrolled = Annotated[
    str | None,
    option(
        metavar="SHARE",
        help="The share of people who probe but are not enrolled, as in 20%, for open-set identification.",
        section=_TRIALS,
    ),
]
Impostors = Annotated[
    str | None,
    option(
        metavar="N|all",
        help="How many other subjects each probe is compared with. Default: all.",
        section=_TRIALS,
    ),
]
AllPairs = Annotated[
    bool, option("--all-pairs", help="Compare every image with every other, each pair once.", section=_TRIALS)
]


@dataclass(frozen=True)
class Layout:
    """The bundle of options that describe the data folder, in place of a dataset.toml."""

    pattern: options.Patterns = None
    bona_fide: options.BonaFide = None
    annotation: Annotation = None

    def as_description(self) -> dict[str, Any]:
        """The keys of a dataset.toml that these options stand for."""
        if not self.pattern:
            if self.bona_fide or self.annotation:
                raise InputError(
                    "--bona-fide and --annotation go with --pattern; a dataset.toml has keys for them"
                )
            return {}
        description: dict[str, Any] = {"pattern": self.pattern}
        if self.annotation:
            description["annotation"] = self.annotation
        if self.bona_fide:
            description["values"] = {"species": {self.bona_fide: ""}}
        return description

    def require_effect(self, dataset: "Dataset") -> None:
        """Refuse a pattern, a word for bona fide or a place of polygons that fits none of the files."""
        from candy_bio.core.labels import spelling_key
        from candy_bio.database.readers.patterns import compile_pattern

        if not self.pattern:
            return
        catalogue = dataset.catalogue
        files = [unicodedata.normalize("NFC", key) for key in catalogue["key"]]
        species = set()
        for pattern in self.pattern:
            expression = compile_pattern(pattern, at_any_depth=True)
            matches = [match for file in files if (match := expression.fullmatch(file))]
            if not matches:
                raise InputError(f"--pattern {pattern} matches no file; correct it, or leave it out")
            species |= {match.groupdict().get("species", "") for match in matches}
        if self.bona_fide and spelling_key(self.bona_fide) not in map(spelling_key, species):
            known = first_few(sorted(species - {""})) or "none"
            raise InputError(f"--bona-fide is {self.bona_fide}, but the words of {{species}} are: {known}")
        if self.annotation and not any(Path(source.annotation).is_file() for source in catalogue["source"]):
            example = catalogue["annotation"].iloc[0]
            raise InputError(f"--annotation {self.annotation} names no file that exists, such as {example}")


@dataclass(frozen=True)
class Trials:
    """The bundle of options that say what a matcher compares."""

    subject: Subject = None
    enrol: Enrol = None
    enrol_where: EnrolWhere = None
    probe_where: ProbeWhere = None
    unenrolled: Unenrolled = None
    impostors: Impostors = None
    all_pairs: AllPairs = False

    def given_flags(self) -> list[str]:
        """The options of this bundle that the user gave."""
        names = [field.name for field in fields(self) if getattr(self, field.name) not in (None, False, [])]
        return ["--" + name.replace("_", "-") for name in names]

    def as_keywords(self) -> dict[str, Any]:
        """The keywords that the protocols of verification and of vulnerability both take."""
        return {
            "subject": self.subject.lower().replace(",", " ").split() if self.subject else None,
            "enrol": self.enrol,
            "enrol_where": _conditions(self.enrol_where, "--enrol-where"),
            "probe_where": _conditions(self.probe_where, "--probe-where"),
            "impostors": "all" if self.impostors is None else self.impostors,
        }


@options.with_options(layout=Layout, trials=Trials)
def new(
    folder: Folder,
    layout: Layout,
    anatomy: options.Anatomy = None,
    where: Where = None,
    pad: Pad = False,
    vulnerability: Vulnerability = False,
    split: Split = None,
    closed_set: ClosedSet = False,
    seed: Seed = 0,
    *,
    trials: Trials,
    out: Out = None,
) -> None:
    """Make a protocol for a folder of images or captures.

    A protocol puts each person in a group (train, dev or eval), and lists the samples that enrol and probe. A
    {group} or {split} in the pattern gives the groups. Otherwise they are drawn at random. No person is in
    two groups, unless you give --closed-set.
    """
    from candy_bio import protocols
    from candy_bio.database.dataset import open_dataset
    from candy_bio.protocols.folders.export import export_protocol

    target = _target_folder(folder, out)
    _check_kind(pad, vulnerability, trials)
    description = layout.as_description()
    dataset = open_dataset(folder, **description)
    with _naming_unmatched_files(dataset):
        layout.require_effect(dataset)

    keywords: dict[str, Any] = {
        "anatomy": anatomy,
        "name": target.resolve().name,
        "seed": seed,
        "split": _shares(split),
        "closed_set": closed_set,
        "where": _conditions(where, "--where"),
    }
    protocol: AnyProtocol
    with _naming_unmatched_files(dataset):
        if pad:
            command, protocol = "pad", protocols.make_pad_protocol(dataset, **keywords)
        elif vulnerability:
            keywords |= trials.as_keywords()
            command, protocol = "vulnerability", protocols.make_vulnerability_protocol(dataset, **keywords)
        else:
            keywords |= trials.as_keywords()
            keywords |= {"unenrolled": _share(trials.unenrolled or "0"), "all_pairs": trials.all_pairs}
            command, protocol = "verify", protocols.make_verification_protocol(dataset, **keywords)
    export_protocol(protocol, target, description)
    _print_outcome(protocol, dataset, target, command)


@contextmanager
def _naming_unmatched_files(dataset: "Dataset") -> Iterator[None]:
    """Add the files that no pattern matches to any refusal of the data, since they are often its cause."""
    try:
        yield
    except InputError as error:
        if not dataset.unmatched:
            raise
        raise InputError(
            f"{str(error).rstrip('.')}. No pattern matches {len(dataset.unmatched):,} of the files, such as "
            f"{dataset.unmatched[0]!r}. Repeat --pattern for each layout, or write **/ for any folders"
        ) from None


def _target_folder(data_folder: Path, out: Path | None) -> Path:
    """The folder to write, which must be new."""
    target = out or Path(f"{data_folder.resolve().name}-protocol")
    if out is None and target.resolve().is_relative_to(data_folder.resolve()):
        raise InputError(f"{target} would be inside the data folder; say where to write with --out")
    require_unused(target)
    return target


def _check_kind(pad: bool, vulnerability: bool, trials: Trials) -> None:
    """Refuse the options that this kind of protocol has no use for."""
    for_a_matcher = trials.given_flags()
    if vulnerability:
        for_a_matcher.append("--vulnerability")
    if pad and for_a_matcher:
        raise InputError(f"{for_a_matcher[0]} is for verification, and does not go with --pad")
    if vulnerability and (trials.unenrolled or trials.all_pairs):
        flag = "--all-pairs" if trials.all_pairs else "--unenrolled"
        raise InputError(
            f"{flag} does not go with --vulnerability, whose attacks need their targets enrolled"
        )


def _print_outcome(protocol: "AnyProtocol", dataset: "Dataset", target: Path, command: str) -> None:
    """Print the protocol's counts, what it left out, and how to run it."""
    from candy_bio.protocols.folders.layout import UNUSED

    print(summary_text(protocol))
    if dataset.unmatched:
        print(f"  One of the files that no pattern matches is {dataset.unmatched[0]!r}.")
    if (target / UNUSED).exists():
        print(printable(f"  {target / UNUSED} lists the files that are not used."))
    print(printable(f"Wrote {target}. Run it with: candy-bio {command} {shlex.quote(str(target))}"))


def _shares(text: str | None) -> list[float] | None:
    """The numbers of --split."""
    if not text:
        return None
    try:
        return [float(share) for share in re.split(r"[,:/;\s]+", text.replace("%", "").strip())]
    except ValueError:
        raise InputError(f"--split is {text}, but must be three shares such as 20,40,40") from None


def _share(text: str) -> float:
    """The fraction that --unenrolled gives as 0.2 or as 20%."""
    number = text.strip()
    try:
        return float(number.removesuffix("%")) / 100 if number.endswith("%") else float(number)
    except ValueError:
        raise InputError(f"--unenrolled is {text}, but must be a share such as 0.2 or 20%") from None


def _conditions(texts: list[str] | None, flag: str) -> dict[str, list[str]]:
    """By field, the values that an option such as --where selects."""
    conditions: dict[str, list[str]] = {}
    for text in texts or ():
        name, value = assignments.split(text, f"{flag} is {text}, but must be FIELD=VALUE, as in camera=left")
        conditions.setdefault(name.lower(), []).append(value)
    return conditions
