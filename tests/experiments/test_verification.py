import json

import cv2
import numpy as np
import pytest

import candy_bio
from candy_bio.core.errors import InputError


def assert_scores_are_correlations(study, table):
    for row in table.itertuples():
        pair = [key.removesuffix(".png").split("_") for key in (row.bio_ref_key, row.probe_key)]
        assert row.score == pytest.approx(study.correlation(*pair), abs=1e-5)


def test_every_trial_gets_its_own_score_though_groups_share_template_ids(study):
    run = study.verify()
    for group in ("dev", "eval"):
        assert len(run.scores(group)) == 4 * 8
        assert_scores_are_correlations(study, run.scores(group))


def test_scores_land_in_the_right_rows_across_blocks(large_study):
    table = large_study.verify().scores("dev")
    assert len(table.drop_duplicates(["bio_ref_key", "probe_key"])) == 66 * 132
    assert_scores_are_correlations(large_study, table.sample(150, random_state=0))


@pytest.mark.parametrize("count", [900, 6000])
def test_listed_pairs_agree_with_all_against_all(large_study, count):
    everything = large_study.verify().scores("dev")
    chosen = everything.sample(count, random_state=0)
    pairs = [f"{row.bio_ref_template_id},{row.probe_template_id}" for row in chosen.itertuples()]
    large_study.write_list("dev/for_matching.csv", pairs, "enroll_template_id,probe_template_id")
    joined = large_study.verify().scores("dev").merge(chosen, on=["bio_ref_key", "probe_key"])
    assert len(joined) == count
    np.testing.assert_allclose(joined["score_x"], joined["score_y"], atol=1e-12)


def test_a_reference_takes_the_mean_of_its_samples_and_a_probe_the_best(study):
    study.write_images(8, shots=4)
    study.write_list("dev/for_enrolling.csv", ["0_0.png,s0,r", "1_0.png,s1,other", "0_1.png,s0,r"])
    study.write_list("dev/for_probing.csv", ["0_2.png,s0,p", "0_3.png,s0,p"])
    means = [np.mean([study.correlation((0, r), (0, p)) for r in (0, 1)]) for p in (2, 3)]
    assert study.scores()[0] == pytest.approx(max(means), abs=1e-5)


def test_bad_images_are_counted_with_their_reasons(study):
    study.image(0, 1).write_bytes(study.image(0, 1).read_bytes()[:100])
    cv2.imwrite(str(study.image(1, 1)), np.zeros((16, 16), np.uint8))
    study.image(3, 0).write_text("not a picture")
    run = study.verify()
    table, dev = run.scores("dev"), run.results[0].groups["dev"]
    reasons = dict(zip(table["probe_key"], table["probe_failure"], strict=True))
    assert (reasons["0_1.png"], reasons["1_1.png"]) == ("truncated or damaged image", "blank image")
    assert (len(table), table["score"].notna().sum()) == (32, 3 * 6)
    assert (dev["fte"].errors, dev["fte"].trials, dev["fta"].errors, dev["fta"].trials) == (1, 4, 2, 8)
    assert (dev["fnmr"].errors, dev["fnmr"].trials) == (0, 4)


def test_a_run_stops_when_most_samples_fail(study):
    for subject in range(5):
        for shot in range(3):
            cv2.imwrite(str(study.image(subject, shot)), np.full((16, 16), subject, np.uint8))
    with pytest.raises(InputError, match=r'15 of 24 .* "blank image"'):
        study.verify()


def test_a_copy_under_another_name_never_counts_as_a_match(study):
    study.save_again((0, 0), (0, 1))
    study.save_again((1, 1), (5, 1))
    run = study.verify()
    dev, judged = (run.scores(group).query("score.isna()") for group in ("dev", "eval"))
    assert dev[["bio_ref_key", "probe_key", "probe_failure"]].values.tolist() == [
        ["0_0.png", "0_1.png", "a copy of its reference"]
    ]
    assert set(zip(judged["probe_key"], judged["probe_failure"], strict=True)) == {
        ("5_1.png", "a copy of a sample in dev")
    }
    assert [group["fnmr"].trials for group in run.result().groups.values()] == [7, 7]


def test_the_command_prints_json_and_never_replaces_a_run(study, cli):
    first = cli(*study.arguments("--out", "run", "--json", "--workers", 1))
    assert first.returncode == 0, first.stderr
    assert json.loads(first.stdout)
    written = {path.name: path.read_bytes() for path in (study.root / "run").rglob("*.*")}
    assert set(written) >= {"scores-dev.csv", "scores-eval.csv", "results.json", "det.png", "report.html"}
    second = cli(*study.arguments("--out", "run", "--set", "centre__power=3"))
    assert (second.returncode, "already exists" in second.stderr) == (1, True)
    assert written == {path.name: path.read_bytes() for path in (study.root / "run").rglob("*.*")}


def test_a_sweep_chooses_without_reading_eval_and_reuses_earlier_steps(study):
    study.write_pipeline("""
        class Watch(CosineMatcher):
            def compare(self, references, probes):
                with open(Path(__file__).with_name("sizes.log"), "a") as log:
                    log.write(f"{len(probes)} ")
                return super().compare(references, probes)
        pipeline = Pipeline([("region", Whole()), ("centre", Centre()), ("matcher", Watch())])
    """)
    study.write_group("eval", range(4, 9))
    run = study.verify(sweep={"centre__power": [0, 1, 20]})
    assert run.provenance["parameters"]["centre__power"] == 1
    assert [row.dev_error > 0 for row in run.sweep] == [True, False, True]
    sizes = (study.root / "sizes.log").read_text().split()
    assert (sizes.count("8"), sizes.count("10"), sizes[-1]) == (3, 1, "10")
    assert len(study.calls()) == 27 + 3  # each image once, and the check that the step is fixed


def test_a_wrong_column_is_refused_before_any_work(study, cli):
    result = cli(*study.arguments("--by", "gendr"))
    assert (result.returncode, study.calls()) == (1, [])
    assert "gendr" in result.stderr and "probe_subject_id" in result.stderr
    assert cli(*study.arguments("--by", "subject_id", "--workers", 1)).returncode == 0


def test_python_takes_the_criterion_by_its_option_name(study):
    assert [r.criterion for r in study.verify(criterion="eer").results] == ["eer"]
    assert [r.criterion for r in study.verify(criterion=["eer", "fmr=1%"]).results] == ["eer", "fmr=1%"]
    with pytest.raises(InputError, match="not a criterion for verification"):
        study.verify(criterion="apcer=1%")


def test_hands_are_judged_by_finger_and_fused():
    run = candy_bio.verify("P5", "mc", subjects=4, workers=1)
    fingers, hands = run.scores("eval"), run.scores("eval", "hand")
    assert (len(hands), len(fingers)) == (2 * 12 * 2, 3 * 2 * 12 * 2)
    assert (fingers["probe_finger"].astype(str) == fingers["bio_ref_finger"].astype(str)).all()
    assert fingers["probe_subject_id"].nunique() == 6
    assert run.simulated and fingers["simulated"].all()
    assert run.results[-1].groups["eval"]["auc"] > 0.9


def test_a_run_records_a_protocol_so_that_it_opens_from_any_folder(study, monkeypatch):
    monkeypatch.chdir(study.root)
    (study.root / "P5").mkdir()  # only has the protocol's name
    built_in = candy_bio.verify("P5", "mc", subjects=4, workers=1)
    listed = candy_bio.verify("protocol", "toy.py", data="images", anatomy="finger", workers=1)
    assert built_in.job.protocol.source == "P5"
    assert listed.job.protocol.source == "inputs/protocol/protocol"
    assert listed.job.protocol.data == str(study.root / "images")


def test_an_image_that_fails_within_a_template_is_counted_in_a_note(study):
    study.write_images(8, shots=4)
    study.write_list("dev/for_enrolling.csv", ["0_0.png,s0,r", "1_0.png,s1,other", "0_1.png,s0,r"])
    study.write_list("dev/for_probing.csv", ["0_2.png,s0,p", "1_2.png,s1,q", "1_3.png,s1,q"])
    assert not any("left out of a template" in note for note in study.verify().notes)

    for damaged in ((0, 1), (1, 3)):
        study.image(*damaged).write_text("not a picture")
    run = study.verify()
    [note] = [note for note in run.notes if "left out of a template" in note]
    assert "several images: 2;" in note and "0_1.png" in note and note in str(run)
    assert run.scores("dev")["score"][0] == pytest.approx(study.correlation((0, 0), (0, 2)), abs=1e-5)


def test_reasons_for_failure_that_tie_are_all_named(study):
    study.write_images(8)
    study.write_group("eval", range(4, 8))
    study.image(4, 1).write_bytes(study.image(4, 1).read_bytes()[:100])
    cv2.imwrite(str(study.image(5, 1)), np.zeros((16, 16), np.uint8))
    printed = str(study.verify())
    assert '"truncated or damaged image" (such as 4_1.png)' in printed
    assert '"blank image" (such as 5_1.png)' in printed


def test_files_that_are_gone_get_advice_about_files(study):
    for subject in range(6):
        study.image(subject, 1).unlink()
    [note] = [note for note in study.verify().notes if "samples failed" in note]
    assert "file not found" in note and "--data" in note and "--anatomy" not in note
