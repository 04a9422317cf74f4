"""The columnar score file, and protocols of the later format versions, as they were first written."""

from pathlib import Path

import numpy as np

from candy_bio.metrics import read_scores
from candy_bio.protocols import account_of, verification_protocols
from candy_bio.protocols.trials import trial_counts

HERE = Path(__file__).parent


def test_columnar_scores():
    """The cosines of (1, 0), (3, 4), (0, 1) and a sample that failed."""
    table = read_scores(HERE / "scores" / "v1.parquet")
    rows = table.to_frame()
    np.testing.assert_allclose(table.scores, [0.6, 0, np.nan, 0.8, np.nan, np.nan])
    assert [(a[0], b[0]) for a, b in rows[["probe_key", "bio_ref_key"]].to_numpy()] == list(
        zip("111223", "234344", strict=True)
    )
    assert rows["remark"].tolist() == ["", "", "x", "", "", ""]
    assert (table.counts()["mated"], table.simulated, table.says("symmetric")) == (2, True, True)


def test_a_protocol_with_each_pair_once():
    (protocol,) = verification_protocols(HERE / "v2" / "all-pairs")
    assert trial_counts(protocol.groups["dev"]) == (2 * 15, 6 * 6, 0)


def test_a_closed_set_protocol_with_spare_and_unused_images():
    (protocol,) = verification_protocols(HERE / "v3" / "closed-set")
    assert protocol.closed_set and len(protocol.train) == 4 and len(protocol.spare) == 2
    assert [trial_counts(trials) for trials in protocol.groups.values()] == [(1, 1, 0)] * 2
    assert account_of(protocol).left_out == {
        "left out by --where": 24,
        "attacks; --pad and --vulnerability use them": 12,
        "their people are not enrolled": 2,
    }
