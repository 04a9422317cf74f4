"""From captured frames to a `live verify` decision, once loaded. Bob has no counterpart."""

import statistics
import time

import candy_bio
from candy_bio import hardware
from candy_bio.rigs import load_rig

SUBJECTS = 12
PRESENTATIONS = 20
GOAL_MS = 250


def decision_times(gate: hardware.Gate) -> tuple[list[float], list[float]]:
    """Wall and CPU milliseconds for the quality check, the matcher and the detector, on fresh frames each."""
    station = gate.station
    features = gate.matching.features(hardware.take_capture(station, hardware.Presentation("001")))
    template = hardware.Template("001", "right", True, gate.matching.made_by, features)
    wall, cpu = [], []
    for pose in range(PRESENTATIONS):
        frames = hardware.take_capture(station, hardware.Presentation("001", capture=10 + pose)).frames
        starts = time.perf_counter(), time.process_time()
        gate.decide(template, frames)
        wall.append(1000 * (time.perf_counter() - starts[0]))
        cpu.append(1000 * (time.process_time() - starts[1]))
    return wall, cpu


def main() -> None:
    station = hardware.SimulatedStation(load_rig())
    print(f"Simulated sweet rig, {PRESENTATIONS} presentations; the goal is {GOAL_MS} ms")
    for matcher, detector in (("ridge", "multicue"), ("candy", "normals-gmm")):
        runs = (
            candy_bio.verify("P5", matcher, subjects=SUBJECTS),
            candy_bio.pad("candy", detector, subjects=SUBJECTS),
        )
        gate = hardware.Gate(station, hardware.Matching(runs[0]), hardware.Detection(runs[1]))
        wall, cpu = decision_times(gate)
        print(
            f"{matcher} + {detector}: median {statistics.median(wall):.0f} ms, slowest {max(wall):.0f} ms "
            f"(CPU: median {statistics.median(cpu):.0f} ms, slowest {max(cpu):.0f} ms)"
        )


if __name__ == "__main__":
    main()
