"""Real images, played as a lossless video into the smallest rig: the same scores as files, and live's time.

The attacks that train the detector are simulated prints of those images.
"""

import re
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np
from harness import prepared_data, real_data

import candy_bio
from candy_bio import hardware
from candy_bio.core.errors import AcquisitionError
from candy_bio.database import open_dataset, write_capture
from candy_bio.protocols import make_pad_protocol, make_verification_protocol
from candy_bio.rigs import Rig
from candy_bio.simulation import print_attack

GOAL_MS = 100
ATTACK_EVERY = 4


def rig_playing(pictures: list[Any], anatomy: str, video: Path) -> Rig:
    codec = cv2.VideoWriter.fourcc(*"FFV1")
    size = pictures[0].shape[::-1]
    writer = cv2.VideoWriter(str(video), cv2.CAP_FFMPEG, codec, 30, size, [cv2.VIDEOWRITER_PROP_IS_COLOR, 0])
    for picture in pictures:
        writer.write(picture)
    writer.release()
    return Rig(
        format_version=2, name="box", anatomy=anatomy, cameras=[{"name": "main", "device": str(video)}]
    )


def captured(folder: Path, rig: Rig, presentations: list[hardware.Presentation]) -> list[Path | None]:
    """The file of each presentation, or None if it failed the quality checks."""
    paths: list[Path | None] = []
    with hardware.open_rig(rig) as station:
        for shown in presentations:
            try:
                paths.append(
                    write_capture(folder, hardware.take_capture(station, shown, hardware.Operator(1)))
                )
            except AcquisitionError as problem:
                print(f"  skipped: {problem}")
                paths.append(None)
    return paths


def scores_by_pair(run: Any, names: dict[str, str]) -> dict[tuple[str, str], float]:
    table = run.scores()
    references = table["bio_ref_key"].map(lambda key: names[key.partition("#")[0]])
    probes = table["probe_key"].map(lambda key: names[key.partition("#")[0]])
    return dict(zip(zip(references, probes, strict=True), table["score"], strict=True))


def measure(images: Path, anatomy: str, subject: str, scratch: Path) -> None:
    """`subject` is an expression whose groups tell the person, and the hand if the files name one."""
    files = sorted(images.iterdir())
    pictures = [cv2.imread(str(file), cv2.IMREAD_GRAYSCALE) for file in files]
    shown = []
    for number, file in enumerate(files, 1):
        person, side = re.findall(subject, file.name)[0]
        shown.append(hardware.Presentation(person, "left" if side == "L" else "right", number))
    data = scratch / "captures"
    paths = captured(data, rig_playing(pictures, anatomy, scratch / "real.mkv"), shown)
    kept = [(file, one, path) for file, one, path in zip(files, shown, paths, strict=True) if path]
    print(f"{images.parent.name}: {len(kept)} of {len(files)} images pass the quality checks")

    copies, names = scratch / "files", {}
    for file, one, path in kept:
        copy = copies / one.person / f"{one.hand}_{one.capture}{file.suffix}"
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(file.read_bytes())
        names[copy.relative_to(copies).as_posix()] = names[path.relative_to(data).as_posix()] = file.name
    as_files = open_dataset(
        copies, pattern=f"{{person}}/{{hand}}_{{capture}}{files[0].suffix}", anatomy=anatomy
    )
    runs = [candy_bio.verify(make_verification_protocol(source), "ridge") for source in (data, as_files)]
    of_captures, of_files = (scores_by_pair(run, names) for run in runs)
    difference = max(abs(of_captures[pair] - score) for pair, score in of_files.items())
    print(f"  verify: {len(of_files):,} scores, which differ from the files' by at most {difference:g}")

    prints = [print_attack(picture, seed=seed) for seed, picture in enumerate(pictures[::ATTACK_EVERY])]
    attacks = [
        hardware.Presentation(one.person, one.hand, one.capture, "laser") for one in shown[::ATTACK_EVERY]
    ]
    captured(data, rig_playing(prints, anatomy, scratch / "prints.mkv"), attacks)
    pad_run = candy_bio.pad(make_pad_protocol(data), "texture")
    decide_live(images, anatomy, runs[0], pad_run, of_files, scratch)


def decide_live(
    images: Path, anatomy: str, run: Any, pad_run: Any, of_files: dict[tuple[str, str], float], scratch: Path
) -> None:
    """Enrol the first reference, and verify its probes."""
    reference = next(iter(of_files))[0]
    probes = [probe for enrolled, probe in of_files if enrolled == reference]
    pictures = [cv2.imread(str(images / name), cv2.IMREAD_GRAYSCALE) for name in (reference, *probes)]
    matching = hardware.Matching(run)
    detection = hardware.Detection(pad_run, criterion="threshold=-1e9")  # every frame is to be scored
    differences, times = [], []
    with hardware.open_rig(rig_playing(pictures, anatomy, scratch / "live.mkv")) as station:
        gate = hardware.Gate(station, matching, detection)
        _, template = gate.enrol("first", hardware.Presentation("first"))
        for probe in probes:
            frames = station.record()
            start = time.process_time()
            decision = gate.decide(template, frames)
            times.append(1000 * (time.process_time() - start))
            differences.append(decision.match.score - of_files[reference, probe])
            differences.append(decision.pad.score - detection.model.detect(images / probe))
    print(f"  live: {len(probes)} decisions, whose scores differ by at most {np.abs(differences).max():g}")
    print(
        f"  CPU: median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms; the goal is {GOAL_MS}"
    )


def main() -> None:
    sets = (
        (prepared_data() / "finger_two_visits/images", "finger", r"^(f\d+)()"),
        (real_data() / "dorsal/images", "dorsal", r"person_(\d+)_db1_([LR])"),
    )
    for images, anatomy, subject in sets:
        with TemporaryDirectory() as scratch:
            measure(images, anatomy, subject, Path(scratch))


if __name__ == "__main__":
    main()
