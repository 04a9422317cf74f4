"""Training a region finder, from its examples to its weights file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from candy_bio.baselines.training.enhancer import check_training
from candy_bio.baselines.training.hand_photographs import read_photographs
from candy_bio.baselines.training.region_examples import (
    LabelledPicture,
    examples_from,
    examples_of,
    masked_examples,
)
from candy_bio.core.progress import Progress, silent
from candy_bio.imaging.devices import torch_device
from candy_bio.imaging.onnx_models import open_network
from candy_bio.imaging.regions.networks import Finder
from candy_bio.simulation.catalogues import numbered_people

_MASKED_PER_PERSON = 6
"""Pictures with masks are repeated to give this many examples for each simulated person, who gives 42."""


def train_finder(
    finder: Finder,
    out: Path,
    *,
    subjects: int,
    steps: int,
    photographs: Path | None = None,
    masked: Sequence[tuple[Path, Path]] = (),
    start_from: Path | None = None,
    seed: int = 0,
    device: str | None = None,
    progress: Progress = silent,
) -> None:
    """Train a finder and write it to `out` as ONNX, with the recipe that made it.

    It learns from `subjects` simulated people, and from the folder `photographs` if one is given. The skin
    finder also learns from `masked`, which are pairs of files: a picture and its mask of skin. It starts
    from random weights, or from the finder in the file `start_from`. Called again after a stop, it resumes
    from a checkpoint beside `out`.
    """
    check_training(out, device)
    from candy_bio.baselines.training.loop import Checkpoint
    from candy_bio.baselines.training.segmenter import export, fit

    people = numbered_people(subjects)
    recipe: dict[str, Any] = {
        "finder": finder,
        "steps": steps,
        "seed": seed,
        "data": f"{subjects} simulated people",
        "start": None,
    }
    if start_from:
        recipe["start"] = open_network(start_from, finder).get_modelmeta().custom_metadata_map.get("recipe")

    examples: list[LabelledPicture] = []
    if photographs:
        labelled = read_photographs(photographs)
        examples += examples_from(finder, labelled, seed)
        recipe["data"] += f" and {len(labelled)} photographs"
    if masked:
        examples += masked_examples(masked, _MASKED_PER_PERSON * subjects, seed)
        recipe["data"] += f" and {len(masked)} pictures with masks"
    for person in people:
        examples += examples_of(finder, person, seed)
        progress("simulating", person, subjects)

    checkpoint = Checkpoint.beside(out, recipe)
    network = fit(
        finder,
        examples,
        steps,
        seed,
        torch_device(device),
        checkpoint,
        lambda done: progress("training", done, steps),
        start_from,
    )
    export(network, out, finder, recipe)
    checkpoint.path.unlink(missing_ok=True)
