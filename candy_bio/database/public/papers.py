"""The two papers' datasets: from a folder if one is given or configured, and otherwise simulated."""

from dataclasses import replace
from functools import lru_cache

import pandas as pd

from candy_bio.core.anatomies import Anatomy
from candy_bio.core.errors import InputError
from candy_bio.database.dataset import Data, Dataset, Origin, as_dataset
from candy_bio.database.locations import configured_folder
from candy_bio.database.readers.tree import with_defaults

ABOUT = {
    "candy": {
        "name": "Candy_v3",
        "anatomy": "hand",
        "citation": "S. Bhattacharjee, D. Geissbuehler, G. Clivaz, K. Kotwal and S. Marcel, "
        "Vascular biometrics experiments on Candy, a new contactless finger-vein dataset",
    },
    "dorsal": {
        "name": "Dorsal hands and display attacks",
        "anatomy": "dorsal",
        "citation": "S. Bhilare, V. Kanhangad and N. Chaudhari, Histogram of oriented gradients based "
        "presentation attack detection in dorsal hand-vein biometric system",
    },
}
PEOPLE = {"candy": 120, "dorsal": 52}
MIN_SUBJECTS = 2
IDENTITY = ("person", "hand", "species", "capture", "camera", "role", "wavelength", "shot")
"""The columns that tell one vein frame, or one photometric set, from every other."""


class Candy(Dataset):
    """The Candy_v3 dataset of four-finger hands, or the simulator's stand-in for it.

    Parameters
    ----------
    data : path, Dataset, catalogue or sampleset, optional
        By default the configured folder, or else the simulator.
    part : {1, 2}
        Part 1 is the bona fide captures. Part 2 adds the attacks.
    subjects : int, optional
        How many people to simulate (120), or to keep of stored data (all).
    seed : int
        Fixes the simulated hands.

    Examples
    --------
    >>> Candy(subjects=2)
    <simulated Candy Part 1, 2 people, seed 0: 580 frames>
    """

    def __init__(
        self, data: Data | None = None, *, part: int = 1, subjects: int | None = None, seed: int = 0
    ) -> None:
        if part not in (1, 2):
            raise InputError(f"Candy has parts 1 and 2, and no part {part}")
        needed = ("hand", "capture", "camera", "wavelength")
        found = _stored("candy", "hand", needed, data, subjects)
        found = found or simulated("candy", subjects, seed, part)
        catalogue, set_aside = found.catalogue, dict(found.set_aside)
        if part == 1:
            set_aside["attacks"] = catalogue[catalogue["species"] != ""]
            catalogue = catalogue[catalogue["species"] == ""].reset_index(drop=True)
        super().__init__(
            catalogue, found.origin, "hand", found.description, found.unmatched, set_aside, found.notes
        )


class Dorsal(Dataset):
    """The dorsal-hand set of Bhilare et al.: real images, and attacks `artefact1` and `artefact2`.

    Parameters
    ----------
    data : path, Dataset, catalogue or sampleset, optional
        By default the configured folder, or else the simulator.
    subjects : int, optional
        How many people to simulate (52), or to keep of stored data (all).
    seed : int
        Fixes the simulated hands.
    """

    def __init__(self, data: Data | None = None, *, subjects: int | None = None, seed: int = 0) -> None:
        found = _stored("dorsal", "dorsal", ("hand", "capture"), data, subjects)
        found = found or simulated("dorsal", subjects, seed)
        super().__init__(
            found.catalogue,
            found.origin,
            "dorsal",
            found.description,
            found.unmatched,
            found.set_aside,
            found.notes,
        )


def simulated(dataset: str, subjects: int | None, seed: int, part: int = 2) -> Dataset:
    """Return the simulator's stand-in for "candy" or "dorsal", even if a folder is configured for it."""
    from candy_bio.simulation.catalogues import MAX_SUBJECTS

    subjects = PEOPLE[dataset] if subjects is None else subjects
    if not MIN_SUBJECTS <= subjects <= MAX_SUBJECTS:
        raise InputError(f"--subjects is {subjects}, but must be from {MIN_SUBJECTS} to {MAX_SUBJECTS:,}")
    if seed < 0:
        raise InputError(f"--seed is {seed}, but must not be negative")
    name = f"Candy Part {part}" if dataset == "candy" else "dorsal hands"
    settings = {"dataset": dataset, "part": part, "subjects": subjects, "seed": seed}
    origin = Origin(f"simulated {name}, {subjects} people, seed {seed}", True, simulation=settings)
    anatomy: Anatomy = "hand" if dataset == "candy" else "dorsal"
    return Dataset(_simulated_catalogue(dataset, part, subjects, seed).copy(), origin, anatomy)


@lru_cache(maxsize=1)
def _simulated_catalogue(dataset: str, part: int, subjects: int, seed: int) -> pd.DataFrame:
    """Return the simulator's catalogue. The last one is kept, since several protocols often share it."""
    from candy_bio import simulation

    if dataset == "dorsal":
        return simulation.dorsal_catalogue(subjects=subjects, seed=seed)
    return simulation.candy_catalogue(part=part, subjects=subjects, seed=seed)


def _stored(
    name: str, anatomy: Anatomy, needed: tuple[str, ...], data: Data | None, subjects: int | None
) -> Dataset | None:
    """Return a paper's dataset from the given or configured data, or None if there is neither.

    It is refused unless it has this anatomy and the `needed` fields.
    """
    data = configured_folder(name) if data is None else data
    if data is None:
        return None
    found = as_dataset(data)
    where = found.origin.description
    if found.anatomy not in (None, anatomy):
        raise InputError(f"{where}: the anatomy is {found.anatomy}, but the {name} protocols need {anatomy}")
    if missing := [column for column in needed if column not in found.catalogue]:
        raise InputError(
            f"{where}: there is no field {', '.join(missing)}; "
            f"the {name} protocols need person, {', '.join(needed)}"
        )
    found = found if subjects is None else found.first_people(subjects)
    catalogue = with_defaults(found.catalogue, species="", role="vein", shot=1)
    origin = found.origin if found.origin.published == name else replace(found.origin, published=None)
    return Dataset(
        catalogue, origin, anatomy, found.description, found.unmatched, found.set_aside, found.notes
    )
