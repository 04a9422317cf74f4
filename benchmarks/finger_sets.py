"""Sets of pictures of any size, for timing: real fingers bent into many subjects."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
from harness import real_data

SHOTS = 4
HEADER = "path,subject_id,template_id\n"


def write_finger_set(folder: Path, images: int, *, impostors: int | None = None, shrink: int = 1) -> None:
    """Write `folder`/images, of 640x480, and `folder`/protocols/all. Half of the images enrol and half probe.

    With `impostors`, each probe meets that many references; otherwise it meets all of them. The subjects come
    from three fingers, so a third of the impostors look alike.
    """
    paths = sorted(real_data().glob("finger_mmcbnu/images/*/*/*.png"))
    originals = [cv2.imread(str(path), 0) for path in paths]
    _write_set(folder, (picture[::shrink, ::shrink] for picture in _fingers(originals, images)), impostors)


def _fingers(originals: list[np.ndarray], images: int) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(0)
    for index in range(images):
        subject, shot = divmod(index, SHOTS)
        if shot == 0:
            finger = _bent(originals[subject % len(originals)], rng)
        turn = cv2.getRotationMatrix2D((320, 240), rng.uniform(-2, 2), 1)
        turn[:, 2] += rng.uniform(-8, 8, 2)
        picture = cv2.warpAffine(finger, turn, (640, 480), borderMode=cv2.BORDER_REPLICATE)
        yield np.clip(picture + rng.standard_normal(picture.shape, np.float32), 0, 255).astype(np.uint8)


def _write_set(folder: Path, pictures: Iterable[np.ndarray], impostors: int | None = None) -> None:
    (folder / "images").mkdir(parents=True)
    lists: tuple[list[str], list[str]] = ([], [])
    for index, picture in enumerate(pictures):
        subject, shot = divmod(index, SHOTS)
        cv2.imwrite(str(folder / "images" / f"{subject}_{shot}.png"), picture)
        lists[shot % 2].append(f"{subject}_{shot}.png,s{subject},t{index}\n")
    images = sum(map(len, lists))
    group = folder / "protocols" / "all" / "dev"
    group.mkdir(parents=True)
    for name, rows in zip(("for_enrolling.csv", "for_probing.csv"), lists, strict=True):
        (group / name).write_text(HEADER + "".join(rows))
    if impostors:
        pairs = (f"t{(p - 1 + 2 * k) % images},t{p}\n" for p in range(1, images, 2) for k in range(impostors))
        (group / "for_matching.csv").write_text("enroll_template_id,probe_template_id\n" + "".join(pairs))


def _bent(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    rows, columns = np.indices(image.shape, np.float32)
    dx, dy = (
        cv2.resize(
            rng.normal(0, spread, (5, 6)).astype(np.float32), (640, 480), interpolation=cv2.INTER_CUBIC
        )
        for spread in (25, 6)
    )
    return cv2.remap(image, columns + dx, rows + dy, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
