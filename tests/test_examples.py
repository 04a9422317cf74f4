"""The examples that the manual's own blocks do not run."""

from pathlib import Path

import candy_bio
from candy_bio.simulation.catalogues import SimulatedFrame

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_the_tour_reads_no_frame_before_it_must(monkeypatch, tmp_path):
    monkeypatch.setenv("CANDY_BIO_CACHE", str(tmp_path))
    reads, load, names, counts = [], SimulatedFrame.load, {}, []
    monkeypatch.setattr(SimulatedFrame, "load", lambda self: reads.append(self) or load(self))
    for cell in (EXAMPLES / "tour.py").read_text().split("\n# %%")[1:4]:
        exec(f"#{cell}", names)
        counts.append(len(reads))
    assert counts == [0, 1, 2]  # none to choose, one for the shape, and one more for the pair


def test_a_training_loop_of_ones_own_is_short_and_learns():
    losses = []

    def watch(label, *_):
        losses.extend([float(label.split()[-1])] if "loss" in label else [])

    candy_bio.verify("P5", EXAMPLES / "my_training.py", subjects=8, progress=watch, workers=1)
    assert len(losses) == 10 and losses[-1] < losses[0] / 2
    assert len((EXAMPLES / "my_training.py").read_text().splitlines()) <= 30


def test_the_tutorial_shows_the_example_network_as_it_is():
    _, code = (EXAMPLES / "my_network.py").read_text().split("\n\n", 1)
    assert code in (EXAMPLES.parent / "docs/tutorials/my-network.md").read_text()
