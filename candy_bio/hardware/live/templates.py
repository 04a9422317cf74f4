"""Storing enrolled templates, one file for each name.

A file holds `MAGIC`, a checksum and the template's fields. It holds no code, and only its owner can read it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import xxhash

from candy_bio import arrays
from candy_bio.core.errors import InputError
from candy_bio.core.files import atomic_file, remove_abandoned
from candy_bio.core.labels import spelling_key
from candy_bio.core.names import natural_order
from candy_bio.core.toml_files import require_version
from candy_bio.database import checked_name
from candy_bio.models.weights import NETWORKS_OF_RELEASE_0_2

MAGIC = b"candy-bio template\n"
FORMAT_VERSION = 3
MAX_BYTES = 64 * 2**20
_CHECKSUM_BYTES = 8


@dataclass(frozen=True, eq=False)
class Template:
    """One enrolled hand or finger.

    Attributes
    ----------
    name, hand : str
        Whose it is, and "left" or "right".
    simulated : bool
        Whether the rig was.
    made_by : dict
        Everything that must be the same for a probe's features to be comparable with these.
    features : list
        What the matcher takes, for each region. A hand's are its index, middle and ring finger.
    weights : dict or None
        The SHA-256 of each network or weight file that made the features. Release 0.1 recorded none.
    anatomy : str
        That of the rig.
    finger : str
        Which finger, if the anatomy is "finger".
    """

    name: str
    hand: str
    simulated: bool
    made_by: Mapping[str, Any]
    features: list[Any]
    weights: Mapping[str, str] | None = field(default_factory=dict)
    anatomy: str = "hand"
    finger: str = ""


def template_path(folder: str | Path, name: str) -> Path:
    """Return the path of a name's template, whether or not the file exists."""
    return Path(folder, f"{checked_name(name, 'name')}.template")


def enrolled_names(folder: str | Path) -> list[str]:
    """List the names that have a template file, whether or not the file can be read."""
    return sorted((path.stem for path in Path(folder).glob("[!.]*.template")), key=natural_order)


def require_enrolled_spelling(folder: str | Path, name: str) -> None:
    """Refuse a name that is only another spelling of an enrolled one, as KIM is of kim.

    Otherwise one person could have two templates, and stay enrolled after one of them was removed.
    """
    alike = [known for known in enrolled_names(folder) if spelling_key(known) == spelling_key(name)]
    if alike and name not in alike:
        raise InputError(f'{folder} has "{alike[0]}" enrolled; write "{name}" so, or choose another name')


def remove_template(folder: str | Path, name: str) -> Path:
    """Delete a template, even a damaged one, and return the path that it had."""
    path = template_path(folder, name)
    require_enrolled_spelling(folder, name)
    if name not in enrolled_names(folder):  # by the listing, since a disk may ignore case
        raise InputError(f'"{name}" is not enrolled in {folder}; `candy-bio live list` shows who is')
    if path.is_symlink():
        raise InputError(f"{path} is a link to {path.readlink()}, and is not followed; delete both yourself")
    remove_abandoned(path.parent)  # an enrolment that was killed may have left a copy
    path.unlink()
    return path


def write_template(folder: str | Path, template: Template, *, replace: bool = False) -> Path:
    """Write a template, readable only by its owner.

    Parameters
    ----------
    folder : path
        The folder of templates.
    template : Template
        What `Gate.enrol` made.
    replace : bool
        Whether it may take the place of one with the same name.

    Returns
    -------
    Path
        The file.
    """
    path = template_path(folder, template.name)
    require_enrolled_spelling(folder, template.name)
    body = arrays.dumps({"format_version": FORMAT_VERSION, **vars(template)})
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with atomic_file(path, overwrite=replace) as scratch:
        scratch.write_bytes(MAGIC + xxhash.xxh3_64_digest(body) + body)
    return path


def read_template(folder: str | Path, name: str) -> Template:
    """Read a template that `write_template` wrote, in this or any earlier release.

    Parameters
    ----------
    folder : path
        The folder of templates.
    name : str
        Whose it is.

    Returns
    -------
    Template
    """
    path = template_path(folder, name)
    require_enrolled_spelling(folder, name)
    if not path.is_file():
        raise InputError(f'"{name}" is not enrolled in {folder}; run `candy-bio live enrol` first')
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES // 2**20} MiB for a template")
    content = path.read_bytes()
    body = content[len(MAGIC) + _CHECKSUM_BYTES :]
    damaged = InputError(f"{path} is damaged or not a template; enrol again with --replace")
    if not content.startswith(MAGIC + xxhash.xxh3_64_digest(body)):
        raise damaged
    try:
        template = _from_fields(dict(arrays.loads(body)), path)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError):
        raise damaged from None
    if template.name != name:  # a copied file
        raise InputError(f"{path} holds the template of {template.name!r}, not of {name!r}")
    return template


def _from_fields(fields: dict[str, Any], path: Path) -> Template:
    """Make a template from the stored fields of any format version."""
    version = fields.pop("format_version")
    require_version(version, FORMAT_VERSION, path)
    if version < 3:  # in place of digests, these hold the features of a simulated picture
        fields = {name: value for name, value in fields.items() if not name.startswith("witness")}
        fields["weights"] = NETWORKS_OF_RELEASE_0_2 if version == 2 else None
    return Template(**fields)
