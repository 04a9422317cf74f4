"""What the enhancer learns from: regions with their true veins, simulated or the user's."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from candy_bio.baselines.regions import default_region
from candy_bio.core.anatomies import Anatomy
from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.samples import mask_of
from candy_bio.database.readers.images import SUFFIXES, read_image
from candy_bio.imaging.intensity import normalise
from candy_bio.imaging.regions.canvas import place
from candy_bio.simulation import DorsalPresentation, Presentation

Example = NDArray[np.float16]
"""(H, W, 3): a region, its mask, and the share of each pixel that is vein."""
_MOST_VEIN = 0.6
"""A mask that marks more of the skin than this has probably been inverted."""


def simulated_examples(person: int, seed: int) -> Iterator[Example]:
    """Simulate a person who is in no protocol: the fingers of one hand, and the back of the other."""
    random = np.random.default_rng([seed, person])
    palm, back = random.permutation(["left", "right"]).tolist()
    scenes = {
        "hand": Presentation(person, palm, seed=seed, cohort="training"),
        "dorsal": DorsalPresentation(person, back, seed=seed, cohort="training"),
    }
    for anatomy, scene in scenes.items():
        rig = scene.rig
        views = [
            (camera, step) for camera in rig.cameras for step in rig.steps_for(camera) if step.role == "vein"
        ]
        camera, step = views[random.integers(len(views))]
        try:
            yield from _examples(scene.render(camera, step), scene.truth(camera).veins, anatomy)
        except AcquisitionError:
            continue


def paired_files(images: Path, masks: Path) -> list[tuple[Path, Path]]:
    """Each image, and the mask with the same relative path but for its ending."""
    if images.resolve().is_relative_to(masks.resolve()) or masks.resolve().is_relative_to(images.resolve()):
        raise InputError(f"{images} and {masks} overlap; keep images and masks in two separate folders")
    pictures, marked = _by_name(images), _by_name(masks)
    if missing := [path for name, path in pictures.items() if name not in marked]:
        raise InputError(
            f"{missing[0]} has no mask in {masks} ({len(missing)} of {len(pictures)} images have none); "
            "give each mask the name of its image"
        )
    return [(path, marked[name]) for name, path in pictures.items()]


def file_examples(image_file: Path, mask_file: Path, anatomy: Anatomy) -> list[Example]:
    """The examples of one image and its mask of veins.

    Raises `AcquisitionError` if no region is found, or no vein is marked.
    """
    image, mask = read_image(image_file), read_image(mask_file)
    if image.shape[:2] != mask.shape[:2]:
        raise InputError(
            f"{mask_file} has shape {mask.shape[:2]} and its image {image.shape[:2]}; they must be equal"
        )
    examples = _examples(image, normalise(mask) > 0.5, anatomy)
    if any(_vein_share(example) > _MOST_VEIN for example in examples):
        raise InputError(f"{mask_file} marks most of the skin; a mask must show the veins, white on black")
    return examples


def _vein_share(example: Example) -> float:
    """The share of the example's skin that is marked as vein."""
    _, skin, veins = np.moveaxis(example, 2, 0)
    return float(veins[skin > 0].mean(dtype=float))


def _by_name(folder: Path) -> dict[Path, Path]:
    """The folder's images, by their relative paths without the ending. Hidden files are passed over."""
    found: dict[Path, Path] = {}
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder).with_suffix("")
        is_hidden = any(part.startswith(".") for part in name.parts)
        if is_hidden or path.suffix.lower() not in SUFFIXES:
            continue
        if name in found:
            raise InputError(f"{found[name]} and {path} differ only in their ending; remove one")
        found[name] = path
    if not found:
        raise InputError(f"no images in {folder}; expected files ending in {', '.join(SUFFIXES)}")
    return found


def _examples(picture: NDArray[np.generic], veins: NDArray[np.bool_], anatomy: str) -> list[Example]:
    """Cut the picture's regions out, and the same regions out of its map of veins."""
    image = normalise(picture)
    drawing = np.float32(1) - veins  # veins dark on white, so that it is placed like any picture
    examples = []
    for placement in default_region(anatomy).placements(image):
        region = place(image, placement)
        skin = mask_of(region)
        vein_shares = (1 - place(drawing, placement)) * skin
        examples.append(np.dstack([region, skin, vein_shares]).astype(np.float16))
    return examples
