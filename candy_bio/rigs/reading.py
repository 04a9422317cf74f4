"""Finding and reading rig files."""

from pathlib import Path

from candy_bio.core.errors import InputError
from candy_bio.core.toml_files import read_toml, validated
from candy_bio.rigs.model import FORMAT_VERSION, Rig

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


def rig_file(name_or_path: str | Path) -> Path:
    """Find a rig's file.

    Parameters
    ----------
    name_or_path : str or Path
        A file, or else the name of a built-in rig.

    Returns
    -------
    Path
    """
    path = Path(name_or_path)
    if path.is_file():
        return path
    if str(name_or_path) in BUILT_IN:
        return BUILT_IN[str(name_or_path)]
    raise InputError(f'rig "{name_or_path}" is neither a file nor built in ({", ".join(BUILT_IN)})')


def load_rig(name_or_path: str | Path = "sweet") -> Rig:
    """Read and check a rig file.

    Parameters
    ----------
    name_or_path : str or Path
        A file, or else the name of a built-in rig.

    Returns
    -------
    Rig

    Examples
    --------
    >>> [camera.name for camera in load_rig().cameras]
    ['left', 'right', 'colour']
    """
    path = rig_file(name_or_path)
    return validated(Rig, read_toml(path, FORMAT_VERSION), path)
