"""What a user is told and shown when many samples fail."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.files import atomic_file
from candy_bio.core.samples import LitFrames, Prepared
from candy_bio.imaging.contact_sheet import FailedSample, contact_sheet
from candy_bio.imaging.intensity import for_display
from candy_bio.runtime.cache import Cache, key_of
from candy_bio.runtime.chain import Sample

_MOST_ON_SHEET = 24
_PICTURE_SIDE = 512
"""A failed sample's picture is kept with about this many pixels a side, at most."""

_CHECK_THE_FILES = "Check that --data names the folder that holds these files, and that they are whole."
_OTHER_WAYS_TO_FIND_REGIONS = (
    "If the pictures show another part of the hand, give another --anatomy; for pictures that show only skin "
    'it is "crop". If the anatomy is right, there are other ways to find a region: --set region__mask=otsu '
    "for skin on a dark background, or a pipeline that starts with CropRegion (fixed margins), PolygonRegion "
    "(your own outlines), WholePicture or a RegionStep of your own."
)


def refuse_mass_failure(samples: Sequence[Sample], where: str, cache: Cache) -> None:
    """Raise an `InputError` if most of the samples failed, after drawing some of them on a contact sheet."""
    failed = [sample for sample in samples if sample.failure]
    if 2 * len(failed) <= len(samples):
        return
    lines = [f"{len(failed)} of {len(samples)} samples of {where} failed; {commonest_reason(failed)}."]
    shown = [(sample.key, failed_sample(sample)) for sample in _evenly_chosen(failed, _MOST_ON_SHEET)]
    if all(failure.picture is None for _, failure in shown):
        lines.append(_CHECK_THE_FILES)
    else:
        with suppress(InputError, OSError):  # a full disk must not hide why the samples failed
            lines.append(f"A contact sheet shows {len(shown)} of them: {_write_sheet(shown, cache)}")
        lines.append('"candy-bio inspect FILE --anatomy NAME" draws what each step makes of one picture.')
        lines.append(_OTHER_WAYS_TO_FIND_REGIONS)
    raise InputError("\n".join(lines))


def commonest_reason(failed: Sequence[Sample]) -> str:
    """A clause that names the commonest reason why these samples failed, with its count and an example."""
    alike = _with_commonest_reason(failed)
    return f'the commonest reason is "{alike[0].failure}" ({len(alike)}, such as {alike[0].key})'


def what_to_try(failed: Sequence[Sample]) -> str:
    """Advice on the commonest reason for failure. It is about the files if those cannot even be read."""
    try:
        _with_commonest_reason(failed)[0].source.load()
    except AcquisitionError:
        return _CHECK_THE_FILES
    return f"With --out and --images, the report has a contact sheet of them. {_OTHER_WAYS_TO_FIND_REGIONS}"


def _with_commonest_reason(failed: Sequence[Sample]) -> list[Sample]:
    """The samples that failed for the commonest reason."""
    [(reason, _)] = Counter(sample.failure for sample in failed).most_common(1)
    return [sample for sample in failed if sample.failure == reason]


def failed_sample(sample: Sample) -> FailedSample:
    """The reason why a sample failed, with a small picture of it if it can be read."""
    try:
        return FailedSample(sample.failure, _small_picture(sample.source.load()))
    except AcquisitionError:
        return FailedSample(sample.failure)


def _small_picture(stored: Any) -> NDArray[np.float32] | None:
    """A grey picture of what a source has loaded. None for regions and templates that were made earlier."""
    if isinstance(stored, Prepared):
        return None
    picture = for_display(stored.images.mean(axis=0) if isinstance(stored, LitFrames) else stored)
    step = 1 + max(picture.shape) // _PICTURE_SIDE
    return picture[::step, ::step].copy()


def _evenly_chosen(samples: Sequence[Sample], most: int) -> list[Sample]:
    """At most this many of the samples, spread from the first to the last."""
    places = np.linspace(0, len(samples) - 1, min(len(samples), most), dtype=int)
    return [samples[place] for place in places]


def _write_sheet(shown: Sequence[tuple[str, FailedSample]], cache: Cache) -> Path:
    """Write a contact sheet and return its path.

    The sheet shows people's hands. So it goes in the cache, which is private and is cleared with the regions.
    """
    png = contact_sheet(shown)
    path = cache.scratch_file(f"failed-samples-{key_of(png)[:8]}").with_suffix(".png")
    cache.entries_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with atomic_file(path, overwrite=True, durable=False) as scratch:
        scratch.write_bytes(png)
    return path
