"""Four fingers and the palm on frames of one real hand, held against model-labelled landmarks.

The video "Clean" was in view while the region steps were made, and "Warm" was not. With a file name as its
argument, this also writes the palms' contact sheet.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from harness import prepared_data
from real_regions import four_fingers, judges, palm, tally

from candy_bio.baselines.ridge import ridge
from candy_bio.core.errors import AcquisitionError
from candy_bio.imaging.contact_sheet import FailedSample, contact_sheet
from candy_bio.imaging.intensity import normalise
from candy_bio.simulation import sensor_catalogue

PALM_LANDMARKS = [0, 5, 9, 13, 17]
TURNS = (0, False), (0, True), (30, False), (90, True), (135, False), (180, False), (-70, True)
"""Degrees, and whether the frame is also mirrored."""
Frame = tuple[np.ndarray, np.ndarray]


def changed(frame: Frame, degrees: float, mirrored: bool) -> Frame:
    """The frame turned about its middle, on a black ground that is just large enough."""
    image, points = frame
    size = np.array(image.shape[::-1])
    turn = cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2] * (-1 if mirrored else 1, 1)
    grown = np.rint(np.abs(turn) @ size).astype(int)
    matrix = np.c_[turn, (grown - 1) / 2 - turn @ (size - 1) / 2]
    return cv2.warpAffine(image, matrix, tuple(grown)), points @ turn.T + matrix[:, 2]


def dimmed(frame: Frame, stray_light: float) -> Frame:
    """As under a palm sensor's narrow beam, which leaves only `stray_light` for the fingers, with noise."""
    image, points = frame
    wrist, knuckles = points[0], points[5::4].mean(axis=0)
    x, y = (wrist + knuckles) / 2
    rows, columns = np.indices(image.shape)
    distance = np.hypot(columns - x, rows - y) / np.linalg.norm(knuckles - wrist)
    beam = stray_light + (1 - stray_light) * np.exp(-((distance / 0.7) ** 4))
    noise = np.random.default_rng(0).normal(4, 1.5, image.shape)
    return np.clip(image * beam + noise, 0, 255).astype(np.uint8), points


def fingers(video: str, frames: list[Frame]) -> None:
    for degrees, mirrored in TURNS:
        counts = tally(four_fingers, (changed(frame, degrees, mirrored) for frame in frames))
        print(f"{video}, turned by {degrees}{', mirrored' * mirrored}: {counts}", flush=True)


def palms_without_fingers(video: str, frames: list[Frame]) -> None:
    cut = judges()["with_finger_bases"]
    versions = {
        "as recorded": frames,
        "fingers cut": [cut(*frame) for frame in frames],
        "fingers dimmed to 10%": [dimmed(frame, 0.1) for frame in frames],
        "fingers dimmed to 2%": [dimmed(frame, 0.02) for frame in frames],
        "fingers dimmed to 10% and cut": [cut(*dimmed(frame, 0.1)) for frame in frames],
    }
    for name, hands in versions.items():
        print(f"{video}, palm, {name}: {tally(palm, hands)}", flush=True)


def palms(video: str, frames: list[Frame], impostors: list[dict]) -> list[tuple[str, object]]:
    """Print how steady the squares are and how well they match, and return them for a contact sheet.

    The overlap is between each square and the median one, once the wrist and the knuckles are aligned.
    """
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
    others = matcher.compare(templates, impostors)
    print(f"{video}: {len(squares)} of {len(frames)} palms")
    print(f"  intersection over union {np.quantile(overlap, (0, 0.05, 0.5)).round(2)} (least, 5%, median)")
    print(f"  two frames score {np.quantile(mated, (0, 0.05, 0.5)).round(1)} (least, 5%, median)")
    print(f"  simulated impostors {np.quantile(others, (0.5, 0.999, 1)).round(1)} (median, 99.9%, most)")
    print(f"  {np.mean(mated > others.max()):.1%} of the pairs lie above every impostor")
    return tiles


def main() -> None:
    cv2.setNumThreads(1)
    folder, tiles = prepared_data() / "hand_frames", []
    pictures = [source.load() for source in sensor_catalogue("palm", 15).query("visit == shot == 1").source]
    impostors = ridge("palm")[:-1].transform(pictures)
    for video, rows in pd.read_csv(folder / "landmarks.csv").groupby("video"):
        images = [cv2.imread(str(folder / "images" / f"{video}_{frame}.png"), 0) for frame in rows["frame"]]
        frames = list(zip(images, rows.iloc[:, 2:].to_numpy().reshape(-1, 21, 2), strict=True))
        fingers(video, frames)
        palms_without_fingers(video, frames)
        tiles += palms(video, frames, impostors)[::3]
    if sys.argv[1:]:
        Path(sys.argv[1]).write_bytes(contact_sheet(tiles))


if __name__ == "__main__":
    main()
