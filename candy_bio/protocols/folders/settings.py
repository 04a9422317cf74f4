"""protocol.toml: what a protocol folder records beside Bob's lists. Every key, and the file, is optional."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict

from candy_bio.core.anatomies import Anatomy, checked_anatomy
from candy_bio.core.toml_files import read_toml, validated

SETTINGS = "protocol.toml"
FORMAT_VERSION = 3
"""Version 2 adds `each_pair_once`. Version 3 adds `closed_set`, spare.csv and unused.csv."""
_STRICT = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


def _plain_name(pipeline: str) -> str:
    """Refuse a pipeline that is not a plain name.

    A pipeline can also be `file.py:object`, and opening somebody's protocol must not run their code.
    """
    if not pipeline.replace("-", "_").isidentifier():
        raise ValueError("must be a plain name; give your own with --pipeline")
    return pipeline


class Simulation(BaseModel):
    """The simulator's settings, which stand in place of a data folder."""

    model_config = _STRICT

    dataset: Literal["candy", "dorsal"]
    part: Literal[1, 2]
    subjects: int
    seed: int


class Settings(BaseModel):
    """The keys of protocol.toml. docs/reference/formats.md gives their meanings."""

    model_config = _STRICT

    format_version: int = 1
    anatomy: Annotated[Anatomy, AfterValidator(lambda name: checked_anatomy(name, "it"))] | None = None
    pipeline: Annotated[str, AfterValidator(_plain_name)] = ""
    criteria: tuple[str, ...] = ()
    levels: dict[str, str] = {}
    each_pair_once: tuple[Literal["dev", "eval"], ...] = ()
    closed_set: bool = False
    data: str = ""
    simulation: Simulation | None = None

    @property
    def lists_other_files(self) -> bool:
        """Whether spare.csv and unused.csv are read. In an older folder, such files are a user's own."""
        return self.format_version >= 3


def read_settings(folder: Path) -> Settings:
    """Read a folder's protocol.toml. If there is none, every key has its default."""
    path = folder / SETTINGS
    return validated(Settings, read_toml(path, FORMAT_VERSION) if path.exists() else {}, path)
