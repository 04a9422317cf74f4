"""protocol.toml: what a protocol folder records beside Bob's lists. Every key, and the file, is optional."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from candy_bio.core.anatomies import Anatomy, checked_anatomy
from candy_bio.core.errors import InputError
from candy_bio.core.toml_files import read_toml

SETTINGS = "protocol.toml"
FORMAT_VERSION = 1
_TYPES = {
    "anatomy": str,
    "pipeline": str,
    "data": str,
    "criteria": list,
    "levels": dict,
    "simulation": dict,
}
_SIMULATION = {"dataset": str, "part": int, "subjects": int, "seed": int}


@dataclass(frozen=True)
class Settings:
    anatomy: Anatomy | None = None
    pipeline: str = ""
    criteria: tuple[str, ...] = ()
    levels: Mapping[str, str] = field(default_factory=dict)
    data: str = ""
    simulation: Mapping[str, Any] | None = None


def read_settings(folder: Path) -> Settings:
    path = folder / SETTINGS
    keys = read_toml(path, FORMAT_VERSION) if path.exists() else {}
    keys.pop("format_version", None)
    for name, value in keys.items():
        if name not in _TYPES:
            raise InputError(f'{path}: "{name}" is not one of {", ".join(_TYPES)}')
        if not isinstance(value, _TYPES[name]):
            kind = {str: "text in quotes", list: "a list", dict: "a table"}[_TYPES[name]]
            raise InputError(f"{path}: {name} is {value!r}, but must be {kind}")
    # A pipeline can also be `file.py:object`, and opening somebody's protocol must not run their code.
    if not keys.get("pipeline", "ridge").replace("-", "_").isidentifier():
        raise InputError(
            f'{path}: pipeline "{keys["pipeline"]}" must be a plain name; give your own with --pipeline'
        )
    if (simulation := keys.get("simulation")) is not None:
        kinds = {name: type(value) for name, value in simulation.items()}
        if (
            kinds != _SIMULATION
            or simulation["dataset"] not in ("candy", "dorsal")
            or simulation["part"] not in (1, 2)
        ):
            raise InputError(f"{path}: [simulation] needs dataset (candy or dorsal), part, subjects and seed")
    if "anatomy" in keys:
        keys["anatomy"] = checked_anatomy(keys["anatomy"], f"{path}: anatomy")
    keys["criteria"] = tuple(map(str, keys.get("criteria", ())))
    keys["levels"] = {species: str(level) for species, level in keys.get("levels", {}).items()}
    return Settings(**keys)
