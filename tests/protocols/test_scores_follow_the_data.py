"""Whole runs, with a matcher simple enough that only the data and the protocol can change its scores."""

import shutil

import numpy as np
import pytest
from sklearn.pipeline import Pipeline

import candy_bio
from candy_bio.baselines.steps import Matcher, Step
from candy_bio.database import Dorsal, write_simulated
from candy_bio.protocols import export_protocol, verification_protocols

NAME = "dorsal/vulnerability"


class Thumbnail(Step):
    def apply(self, sample):
        return np.array(sample[::20, ::20]).ravel()


class Nearness(Matcher):
    def compare(self, references, probes):
        return -np.abs(np.array(references)[:, None] - np.array(probes)).sum(axis=2)


def scores(protocol, **options):
    run = candy_bio.verify(
        protocol, Pipeline([("small", Thumbnail()), ("matcher", Nearness())]), workers=1, **options
    )
    assert run.simulated
    return run.scores("eval")


@pytest.fixture(scope="module")
def hands(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hands")
    write_simulated(folder, "dorsal", subjects=4)
    return folder


def test_the_simulator_its_files_their_sampleset_and_an_export_score_alike(hands, tmp_path):
    export_protocol(verification_protocols(NAME, data=hands)[0], tmp_path / "exported")
    expected = scores(NAME, subjects=4)["score"]
    assert expected.nunique() > 100
    for table in (
        scores(NAME, data=hands),
        scores(NAME, data=Dorsal(hands).samples()),
        scores(tmp_path / "exported"),
    ):
        np.testing.assert_array_equal(table["score"], expected)


def test_a_truncated_image_is_a_failure_until_it_is_repaired(hands, tmp_path):
    copy = shutil.copytree(hands, tmp_path / "copy")
    name = "004/bonafide/left_5.png"
    (copy / name).write_bytes((hands / name).read_bytes()[:2000])
    table = scores(NAME, data=copy)
    failed = table[table["score"].isna()]
    assert set(failed["probe_key"]) == {name} and set(failed["probe_failure"]) == {
        "truncated or damaged image"
    }
    shutil.copy(hands / name, copy / name)
    np.testing.assert_array_equal(scores(NAME, data=copy)["score"], scores(NAME, data=hands)["score"])
