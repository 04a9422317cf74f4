"""Four fingers and the palm on frames of one real hand, held against model-labelled landmarks.

The video "Clean" was in view while the region steps were made, and "Warm" was not. With a file name as its
argument, this also writes the palms' contact sheet.
"""

import runpy
import sys
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from harness import prepared_data, real_data

from candy_bio.baselines.ridge import ridge
from candy_bio.core.errors import AcquisitionError
from candy_bio.imaging.contact_sheet import FailedSample, contact_sheet
from candy_bio.imaging.hand import label_fingers
from candy_bio.imaging.intensity import normalise
from candy_bio.simulation import sensor_catalogue

PALM_LANDMARKS = [0, 5, 9, 13, 17]
Frame = tuple[np.ndarray, np.ndarray]


def changed(frame: Frame, degrees: float, mirrored: bool) -> Frame:
    """Turned about its middle, on a black ground that is just large enough."""
    image, points = frame
    size = np.array(image.shape[::-1])
    turn = cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2] * (-1 if mirrored else 1, 1)
    grown = np.rint(np.abs(turn) @ size).astype(int)
    matrix = np.c_[turn, (grown - 1) / 2 - turn @ (size - 1) / 2]
    return cv2.warpAffine(image, matrix, tuple(grown)), points @ turn.T + matrix[:, 2]


def fingers(video: str, frames: list[Frame]) -> None:
    judge = runpy.run_path(str(real_data() / "judge_hand.py"))["judge"]

    def verdict(image: np.ndarray, points: np.ndarray) -> str:
        try:
            return judge(label_fingers(normalise(image)), points).partition(":")[0]
        except AcquisitionError:
            return "refused"

    for view in (0, False), (0, True), (30, False), (90, True), (135, False), (180, False), (-70, True):
        counts = Counter(verdict(*changed(frame, *view)) for frame in frames)
        print(f"{video}, turned by {view[0]}{', mirrored' * view[1]}: {dict(counts)}", flush=True)


def palms(video: str, frames: list[Frame], strangers: list[dict]) -> list[tuple[str, object]]:
    """Overlap is between each square and the middle one, once the wrist and the knuckles are aligned."""
    region, field, matcher = ridge("palm")
    squares, tiles = [], []
    for number, (image, points) in enumerate(frames):
        try:
            ((to_canvas, _),) = region.placements(normalise(image))
        except AcquisitionError as error:
            tiles.append((f"{video} {number}", FailedSample(str(error), image)))
            continue
        tiles.append((f"{video} {number}", region.transform([image])))
        source, target = (each[PALM_LANDMARKS] for each in (points, frames[0][1]))
        to_first = np.linalg.lstsq(np.c_[source, np.ones(len(source))], target)[0].T
        corners = np.array([[16, 144, 144, 16], [16, 16, 144, 144], [1, 1, 1, 1]])
        squares.append((to_first @ np.linalg.inv(to_canvas) @ corners).T.astype(np.float32))
    middle = np.median(squares, axis=0)
    shared = np.array([cv2.intersectConvexConvex(square, middle)[0] for square in squares])
    overlap = shared / (np.array(list(map(cv2.contourArea, squares))) + cv2.contourArea(middle) - shared)
    templates = field.transform([found[0] for _, found in tiles if isinstance(found, list)])
    mated = matcher.compare(templates, templates)[np.triu_indices(len(templates), 1)]
    others = matcher.compare(templates, strangers)
    print(f"{video}: {len(squares)} of {len(frames)} palms")
    print(f"  intersection over union {np.quantile(overlap, (0, 0.05, 0.5)).round(2)} (least, 5%, median)")
    print(f"  two frames score {np.quantile(mated, (0, 0.05, 0.5)).round(1)} (least, 5%, median)")
    print(f"  simulated strangers {np.quantile(others, (0.5, 0.999, 1)).round(1)} (median, 99.9%, most)")
    print(f"  {np.mean(mated > others.max()):.1%} of the pairs lie above every stranger")
    return tiles


def main() -> None:
    cv2.setNumThreads(1)
    folder, tiles = prepared_data() / "hand_frames", []
    pictures = [source.load() for source in sensor_catalogue("palm", 15).query("visit == shot == 1").source]
    strangers = ridge("palm")[:-1].transform(pictures)
    for video, rows in pd.read_csv(folder / "landmarks.csv").groupby("video"):
        images = [cv2.imread(str(folder / "images" / f"{video}_{frame}.png"), 0) for frame in rows["frame"]]
        frames = list(zip(images, rows.iloc[:, 2:].to_numpy().reshape(-1, 21, 2), strict=True))
        fingers(video, frames)
        tiles += palms(video, frames, strangers)[::3]
    if sys.argv[1:]:
        Path(sys.argv[1]).write_bytes(contact_sheet(tiles))


if __name__ == "__main__":
    main()
