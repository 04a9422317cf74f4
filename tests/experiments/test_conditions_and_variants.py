import json
import re

import cv2
import numpy as np
import pandas as pd
import pytest

from candy_bio.baselines.regions import default_region
from candy_bio.core.errors import InputError
from candy_bio.imaging.quality import vein_quality
from candy_bio.protocols import verification_protocols
from candy_bio.reports import Run, fuse_runs, load_runs


def test_degraded_probes_meet_clean_references_at_the_clean_threshold(study, cli):
    study.save_again((4, 0), (4, 1))
    done = cli(*study.arguments("--degrade", "blur=0,1", "--degrade", "dim=255", "-o", "run", "--json"))
    results = json.loads(done.stdout)["results"]
    assert [result.get("condition") for result in results] == [None, "blur=0", "blur=1", "dim=255"]
    assert {result["threshold"] for result in results} == {study.verify().result().threshold}
    assert results[0]["groups"] == results[1]["groups"]  # and the copy fails in both
    row = load_runs("run")[2].scores("eval").iloc[-1]
    probe, reference = (
        cv2.imread(str(study.root / "images" / key), 0) for key in (row.probe_key, row.bio_ref_key)
    )
    blurred = cv2.GaussianBlur(probe.astype(float), (0, 0), 1)
    assert row.score == pytest.approx(np.corrcoef(blurred.ravel(), reference.ravel())[0, 1], abs=1e-4)
    assert cli("plot", "robustness", "run", "-o", "r.pdf").returncode == 0
    assert (study.root / "run" / "robustness.png").exists()


def test_probes_that_all_fail_are_a_result(study, cli):
    table = cli(
        *study.arguments(
            "--degrade", "shrink=16", "--quality", "vein_quality", "--rank", 1, "--variant", "region=off"
        )
    )
    assert table.returncode == 0, table.stderr
    assert re.search(r"toy +shrink=16 +n/a +0.00% \(0/24\).*100.00% \(8/8\).* 8/12", table.stdout)


def test_a_detector_has_folds_conditions_and_quality_too(cli):
    arguments = (
        "pad dorsal/both -p lbp-svm --subjects 4 --folds 2 --degrade noise=20 --quality vein_quality -c eer"
    )
    report = json.loads(cli(*arguments.split(), "--json", "-o", "run").stdout)
    clean, noisy = (one["groups"]["eval"] for one in report["pooled"])
    assert clean["bpcer"]["trials"] == noisy["bpcer"]["trials"] == 24 and "discard" in clean
    thresholds = [result["threshold"] for result in report["results"]]
    assert thresholds[::2] == thresholds[1::2]
    qualities = [run.scores("eval").vein_quality.astype(float) for run in load_runs("run")[:2]]
    assert (qualities[1] < qualities[0]).mean() > 0.9


def test_a_variant_scores_as_the_pipeline_written_that_way(study, cli):
    done = cli(
        *study.arguments("--variant", "cubed: centre__power=3", "--variant", "centre=off", "-o", "run")
    )
    assert done.returncode == 0, done.stderr
    plain, cubed, raw = load_runs("run")
    assert [run.pipeline for run in (plain, cubed, raw)] == ["toy", "toy, cubed", "toy, centre=off"]
    assert cli("rerun", "run", "--pipeline", study.root / "toy.py", "--workers", 1).returncode == 0
    np.testing.assert_array_equal(cubed.scores().score, study.scores(settings={"centre__power": 3}))
    study.write_pipeline("pipeline = make_pipeline(Whole(), CosineMatcher())")
    np.testing.assert_array_equal(raw.scores().score, study.scores())


def test_a_sweep_prints_its_candidates(study, cli):
    text = cli(*study.arguments("--sweep", "centre__power=2,1")).stdout
    tried = study.verify(sweep={"centre__power": [2, 1]}).sweep
    rows = [line.split() for line in text.partition("Sweep")[2].splitlines()[3:5]]
    assert rows == [
        [power, mark + f"{100 * row.dev_error:.2f}", f"{100 * row.dev_eer:.2f}"]
        for power, mark, row in zip("21", ("", "*"), tried, strict=True)
    ]


def test_each_finger_has_its_regions_quality_and_the_report_can_show_regions(cli, tmp_path):
    for options, wanted in (
        (("-o", "plain"), "--images</code> adds"),
        (("--images", "-o", "shown"), 'alt="Regions"'),
    ):
        assert cli("verify", "P5", "-p", "mc", "--subjects", 4, *options).returncode == 0
        page = (tmp_path / options[-1] / "report.html").read_text()
        assert wanted in page and ('alt="Regions"' in page) != ("--images</code>" in page)
    assert "<h1>mc on P5</h1>" in page
    [run], [protocol] = load_runs("shown"), verification_protocols("P5", subjects=4)
    probe = protocol.groups["eval"].probes.iloc[-1]
    expected = [vein_quality(region) for region in default_region("hand").transform([probe.source.load()])]
    fingers, hands = (
        run.scores("eval", unit).set_index("probe_key").loc[probe.key] for unit in ("finger", "hand")
    )
    assert fingers.probe_vein_quality.iloc[:3].astype(float).tolist() == pytest.approx(expected, rel=1e-3)
    assert float(hands.probe_vein_quality.iloc[0]) == pytest.approx(np.mean(expected), rel=1e-3)


def hands_run(hands):
    def group(people):
        rows = [
            (f"{p}{h}{n}", f"{p}{h}", p, f"{r}{g}", r)
            for p in people
            for h in hands
            for n in (1, 2)
            for r in people
            for g in hands
        ]
        names = [
            "probe_template_id",
            "probe_subject_id",
            "probe_person",
            "bio_ref_subject_id",
            "bio_ref_person",
        ]
        table = pd.DataFrame(rows, columns=names)
        noise = [np.random.default_rng(list(f"{row[0]}{row[3]}".encode())).normal() for row in rows]
        return table.assign(score=noise + 2.0 * (table.probe_subject_id == table.bio_ref_subject_id))

    tables = {"dev": group("abc"), "eval": group("def").query("probe_template_id != 'fR2'")}
    return Run("verification", hands, "mc", "some data", False, {"dorsal": tables}, ("eer",), hands)


@pytest.mark.parametrize("protocols", [["LR"], ["L", "R"]])
def test_both_hands_fuse_to_the_sum_of_their_z_scores(protocols):
    *singles, fused = fuse_runs([hands_run(hands) for hands in protocols])
    dev, judged = (
        hands_run("LR").scores(group).set_index(["probe_template_id", "bio_ref_subject_id"])
        for group in ("dev", "eval")
    )

    def z_score(probe, reference, hand):
        others = [dev.score[f"{p}{hand}{n}", r + hand] for p in "abc" for n in "12" for r in "abc" if p != r]
        return (judged.score[f"{probe[0]}{hand}{probe[-1]}", reference + hand] - np.mean(others)) / np.std(
            others
        )

    table = fused.scores("eval")
    trials = table[["probe_template_id", "bio_ref_subject_id"]].to_numpy()
    np.testing.assert_allclose(table.score, [z_score(*trial, "L") + z_score(*trial, "R") for trial in trials])
    assert sorted(run.pipeline for run in singles) == ["mc L", "mc R"]
    assert fused.result().groups["eval"]["fnmr"].trials == 5
    assert "3 of 18 trials on eval lack" in fused.notes[0]
    with pytest.raises(InputError, match="several fingers or hands"):
        fuse_runs([hands_run("L")])


def test_verify_fuses_the_hands_of_two_protocols_beside_views_that_people_lack(cli):
    arguments = "verify P1 P5 -p mc --subjects 4 --fuse --by hand --quality vein_quality --rank 1 --json"
    first, *_, fused = json.loads(cli(*arguments.split()).stdout)["results"]
    assert (fused["protocol"], fused["groups"]["eval"]["fnmr"]["trials"]) == ("P1+P5/fused", 24)
    assert {"by", "discard", "identification"} <= first["groups"]["eval"].keys()
