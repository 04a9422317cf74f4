"""Training a region finder, from the simulated scenes to the weights file."""

from pathlib import Path

from candy_bio.baselines.training.enhancer import check_training
from candy_bio.baselines.training.region_examples import LabelledPicture, examples_of
from candy_bio.core.progress import Progress, silent
from candy_bio.imaging.devices import torch_device
from candy_bio.imaging.regions.networks import Finder
from candy_bio.simulation.catalogues import numbered_people


def train_finder(
    finder: Finder,
    out: Path,
    *,
    subjects: int,
    steps: int,
    seed: int = 0,
    device: str | None = None,
    progress: Progress = silent,
) -> None:
    """Write ONNX weights to `out`. Called again after a stop, it resumes from a checkpoint beside `out`."""
    check_training(out, device)
    from candy_bio.baselines.training.loop import Checkpoint
    from candy_bio.baselines.training.segmenter import export, fit

    examples: list[LabelledPicture] = []
    for person in numbered_people(subjects):
        examples += examples_of(finder, person, seed)
        progress("simulating", person, subjects)
    recipe = {"finder": finder, "steps": steps, "seed": seed, "data": f"{subjects} simulated people"}
    checkpoint = Checkpoint.beside(out, recipe)
    network = fit(
        finder,
        examples,
        steps,
        seed,
        torch_device(device),
        checkpoint,
        lambda done: progress("training", done, steps),
    )
    export(network, out, finder, recipe)
    checkpoint.path.unlink(missing_ok=True)
