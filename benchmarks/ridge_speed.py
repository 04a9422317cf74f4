"""What `ridge` takes on one thread for a region, a template and a pair, on real pictures."""

from functools import partial

import cv2
from harness import cpu_seconds, prepared_data, real_data
from threadpoolctl import threadpool_limits

from candy_bio.baselines.ridge import ridge

PICTURES, BLOCK = 100, (1000, 20)


def main() -> None:
    cv2.setNumThreads(1)
    threadpool_limits(1)
    print(
        "| Set | Regions of a picture, ms | A template, ms | A pair among 1000 x 20, µs | A lone pair, µs |"
    )
    for folder, anatomy in (
        (prepared_data() / "finger_two_visits", "finger"),
        (prepared_data() / "hand_frames", "hand"),
        (real_data() / "dorsal", "dorsal"),
        (real_data() / "dorsal_two_visits", "dorsal"),
    ):
        paths = sorted(path for path in (folder / "images").rglob("*") if path.is_file())
        images = [cv2.imread(str(path), 0) for path in paths[:: len(paths) // PICTURES][:PICTURES]]
        region, field, matcher = ridge(anatomy)
        regions = region.transform(images)
        templates = field.transform(regions)
        block = (templates * BLOCK[0])[: BLOCK[0]], templates[::5][: BLOCK[1]]
        times = (
            1e3 * cpu_seconds(partial(region.transform, images), 2) / len(images),
            1e3 * cpu_seconds(partial(field.transform, regions), 2) / len(regions),
            1e6 * cpu_seconds(partial(matcher.compare, *block), 2) / BLOCK[0] / BLOCK[1],
            1e6 * cpu_seconds(partial(matcher.compare, templates[:1], templates[:1])),
        )
        print(f"| {folder.name} | {' | '.join(f'{time:.3g}' for time in times)} |", flush=True)


if __name__ == "__main__":
    main()
