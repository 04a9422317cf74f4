"""Training the enhancer, from the examples to the weights file."""

from dataclasses import dataclass
from pathlib import Path

import xxhash

from candy_bio.baselines.training.examples import Example, file_examples, paired_files, simulated_examples
from candy_bio.core.anatomies import Anatomy
from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.progress import Progress, silent
from candy_bio.core.ranges import require_within
from candy_bio.imaging.devices import require_torch_extra, torch_device
from candy_bio.simulation.catalogues import numbered_people

MOST_PICTURES = 20_000
"""Examples are held in memory, at up to half a megabyte a picture."""


@dataclass(frozen=True)
class Examples:
    """The regions that an enhancer is trained on."""

    regions: list[Example]
    source: str
    """Where they come from, in words."""
    skipped: tuple[str, ...] = ()
    """The files that gave no region, each with its reason."""


def simulate_examples(subjects: int, seed: int = 0, progress: Progress = silent) -> Examples:
    """The regions of so many simulated people, with their true veins."""
    regions: list[Example] = []
    for person in numbered_people(subjects):
        regions += simulated_examples(person, seed)
        progress("simulating", person, subjects)
    return Examples(regions, f"{subjects} simulated people")


def read_examples(images: Path, masks: Path, anatomy: Anatomy, progress: Progress = silent) -> Examples:
    """Read the regions of a folder of pictures, and their veins from masks with the same names."""
    pairs = paired_files(images, masks)
    if len(pairs) > MOST_PICTURES:
        raise InputError(f"{images} holds {len(pairs):,} images; train on {MOST_PICTURES:,} at most")
    regions, skipped = [], []
    for done, (image, mask) in enumerate(pairs, 1):
        try:
            regions += file_examples(image, mask, anatomy)
        except AcquisitionError as error:
            skipped.append(f"{image} or its mask: {error}")
        progress("reading", done, len(pairs))
    if 2 * len(skipped) > len(pairs):
        raise InputError(
            f"{len(skipped)} of {len(pairs)} images cannot be used ({skipped[0]}); check the masks, and "
            f"that the anatomy is {anatomy}"
        )
    return Examples(regions, f"{len(pairs) - len(skipped)} images", tuple(skipped))


def check_training(out: Path, device: str | None) -> None:
    """Refuse a missing library, a bad device or an existing output now, and not after the work."""
    require_torch_extra("onnx", "onnxscript")
    if out.exists():
        raise InputError(f"{out} already exists and is not overwritten; choose another name")
    torch_device(device)
    out.parent.mkdir(parents=True, exist_ok=True)


def train_enhancer(
    out: Path,
    examples: Examples,
    *,
    steps: int,
    seed: int = 0,
    device: str | None = None,
    progress: Progress = silent,
) -> None:
    """Write ONNX weights to `out`. Called again after a stop, it resumes from a checkpoint beside `out`."""
    require_within(1, 10**8, steps=steps)
    check_training(out, device)
    from candy_bio.baselines.training.autoencoder import export, fit
    from candy_bio.baselines.training.loop import Checkpoint

    content = xxhash.xxh3_64()
    for region in examples.regions:
        content.update(region.tobytes())
    recipe = {"steps": steps, "seed": seed, "data": examples.source, "data_digest": content.hexdigest()}
    checkpoint = Checkpoint.beside(out, recipe)

    def report(done: int) -> None:
        progress("training", done, steps)

    network = fit(examples.regions, steps, seed, torch_device(device), checkpoint, report)
    export(network, out, recipe)
    checkpoint.path.unlink(missing_ok=True)
