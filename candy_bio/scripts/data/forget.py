"""`candy-bio database forget`. The work is in `candy_bio.database.captures.withdrawal`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from candy_bio.core.errors import InputError
from candy_bio.core.tables import printable
from candy_bio.scripts import options
from candy_bio.scripts.rig.options import DEFAULT_TEMPLATES

if TYPE_CHECKING:
    from candy_bio.runtime.cache import Cache

OUT_OF_REACH = """Out of reach, for you to delete or make again:
  run folders: scores name the person, reports may show them, and models may have learnt from them
  live templates (`candy-bio live remove`), and galleries (files of enrolled people), if you made any
  protocols that list their files
  pictures, videos and samplesets (datasets saved as one file), if you saved any elsewhere
  other caches, other folders of captures (such as a first trial), and backups"""


def forget(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder of captures.")],
    person: Annotated[
        str, typer.Argument(metavar="PERSON", help="The person to delete, as their captures name them.")
    ],
    yes: Annotated[bool, typer.Option("--yes", help="Delete without asking.")] = False,
    cache_folder: options.Cache = None,
) -> None:
    """Delete a person's captures, and the attacks that copy them.

    This is for a person who withdraws consent. It lists what it will delete, and then asks. The whole cache
    is emptied too, since its entries do not say whose they are. If it is interrupted, run it again.
    """
    from candy_bio.database.captures.withdrawal import find_holdings
    from candy_bio.database.readers.tree import data_folder
    from candy_bio.runtime.cache import Cache

    root, cache = data_folder(folder), Cache.open(cache_folder)
    if cache_folder and not cache.folder.is_dir():
        raise InputError(f"--cache {cache_folder} is not a folder; name the cache that your runs used")
    held = find_holdings(root, person)
    held.left.update(_live_templates(person))
    if not (held.files or held.folders):
        _list("Not reached", held.left, root)
        raise InputError(
            f"{folder} has no captures of {person}, so nothing was deleted. "
            "If you have deleted their files yourself, run `candy-bio cache clear`"
        )
    entries = _cache_entries(cache, held.left)

    _list(f"To delete in {root}", held.files | dict.fromkeys(held.folders, "their folder"), root)
    _list("Also to delete", dict.fromkeys(held.previews, "the last preview, whoever it shows"), root)
    if entries:
        print(printable(f"Also to delete: all {entries:,} entries of the cache in {cache.folder}"))
        print("  Entries do not say whose they are. Later runs compute other people's again.")
    else:
        print(printable(f"The cache in {cache.folder} has no entries to delete."))
    _list("Not reached", held.left, root)
    print(OUT_OF_REACH)
    if not (yes or _confirmed()):
        raise InputError("nothing was deleted; answer y, or add --yes")

    # The cache goes first: while any file of the person remains, the same command can finish the job.
    if entries:
        cache.erase()
    held.delete()
    files = "1 file" if len(held.files) == 1 else f"{len(held.files):,} files"
    print(printable(f"Deleted {files} of {person}, and {entries:,} cache entries."))
    if held.left:
        print(f'Check the {len(held.left):,} listed under "Not reached".')


def _live_templates(person: str) -> dict[Path, str]:
    """The person's template in `live`'s default folder, if there is one, and how to delete it.

    It is not deleted here, since a name may be another person's in `live` than in the dataset.
    """
    from candy_bio.core.labels import spelling_key
    from candy_bio.hardware.live.templates import enrolled_names, template_path

    names = [name for name in enrolled_names(DEFAULT_TEMPLATES) if spelling_key(name) == spelling_key(person)]
    return {
        template_path(DEFAULT_TEMPLATES, name): f"still enrolled; run `candy-bio live remove {name}`"
        for name in names
    }


def _cache_entries(cache: "Cache", unreached: dict[Path, str]) -> int:
    """How many entries can be deleted. Links, which are not followed, are added to `unreached`."""
    from candy_bio.database.captures.withdrawal import walk

    folder = cache.entries_folder
    if folder.is_symlink():
        unreached[folder] = f"a link to {folder.readlink()}, which is not followed"
        return 0
    return sum(path.is_file() for path in walk(folder, unreached)) if folder.is_dir() else 0


def _list(title: str, paths: Mapping[Path, str], root: Path) -> None:
    """Print the title, and each path with its remark. Nothing is printed if there are no paths."""
    if paths:
        print(printable(f"{title}:"))
    for path, remark in paths.items():
        shown = path.relative_to(root) if path.is_relative_to(root) else path
        print(printable(f"  {shown}  ({remark})"))


def _confirmed() -> bool:
    """Ask whether to delete. The end of the input is a no."""
    try:
        return typer.confirm("Delete them? This cannot be undone.", err=True)
    except typer.Abort:
        return False
