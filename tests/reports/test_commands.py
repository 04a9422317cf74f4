import json
import re
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest

from candy_bio.metrics import read_scores, write_scores
from candy_bio.reports import save_runs


@pytest.fixture
def files(cli, verification_run, pad_run):
    for name, run in (("weak", verification_run()), ("strong", verification_run(separation=6))):
        for group in ("dev", "eval"):
            write_scores(run.scores(group), f"{name}-{group}.csv")
    write_scores(pad_run().scores("eval"), "pad.csv")
    Path("low.txt").write_text("0.1\n0.2\n")
    Path("high.txt").write_text("0.8\n0.9\n")
    Path("mated-only.txt").write_text("a a p 1\nb b q 2\n")


def as_json(cli, *arguments):
    done = cli(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_json_has_the_documented_shape(cli, files):
    result = as_json(cli, "metrics", "weak-dev.csv", "weak-eval.csv", "--criterion", "fmr=10%", "--rank", 1)
    dev = result["groups"]["dev"]
    assert (result["criterion"], list(result["groups"])) == ("fmr=10%", ["dev", "eval"])
    assert dev["fmr"] == {"errors": 25, "trials": 253, "rate": 25 / 253, "interval": dev["fmr"]["interval"]}
    assert dev["hter"] == pytest.approx((dev["fmr"]["rate"] + dev["fnmr"]["rate"]) / 2)
    assert dev["identification"]["gallery"] == 12
    assert list(as_json(cli, "metrics", "pad.csv")["groups"]["dev"]["species"]) == ["A1", "B2", "B10"]


@pytest.mark.parametrize("polarity", [(), ("--distance",)])
def test_the_printed_threshold_gives_the_same_counts(cli, files, polarity):
    arguments = ("metrics", "weak-dev.csv", *polarity, "--criterion")
    threshold = re.search(r"[<>]= (\S+)", cli(*arguments, "fmr=0%").stdout)[1]
    assert (
        as_json(cli, *arguments, f"threshold={threshold}")["groups"]
        == as_json(cli, *arguments, "fmr=0%")["groups"]
    )


def test_distances_are_never_flipped_silently(cli, files):
    arguments = ("metrics", "--mated", "low.txt", "--non-mated", "high.txt")
    wrong, right = as_json(cli, *arguments), as_json(cli, *arguments, "--distance")
    assert (wrong["groups"]["dev"]["eer"], right["groups"]["dev"]["eer"], right["threshold"]) == (1, 0, 0.5)
    assert "--distance" in " ".join(wrong["notes"])


def test_a_saved_run_of_distances_is_judged_as_before(cli, files):
    before = as_json(cli, "metrics", "weak-dev.csv", "--distance", "-c", "threshold=0.5", "--out", "run")
    assert as_json(cli, "metrics", "run")["groups"] == before["groups"]


def test_a_matcher_and_a_pad_are_judged_together_from_files(cli):
    Path("licit.txt").write_text("a a p 3\nb a p 0\nb b q 3\na b q 0\n")
    Path("attacks.txt").write_text("a attack/print x 3\nb attack/print y 3\nb attack/glove z 0\n")
    Path("pad.txt").write_text("a a p 1\nb b q -1\na attack x 1\nb attack y -1\nb attack z 1\n")
    arguments = (
        "metrics",
        "licit.txt",
        "--attacks",
        "attacks.txt",
        "--pad-scores",
        "pad.txt",
        "--pad-threshold",
        0,
    )
    dev = as_json(cli, *arguments)["groups"]["dev"]
    assert (dev["iapar"]["rate"], dev["with_pad"]["iapar"]["rate"], dev["with_pad"]["frr"]["rate"]) == (
        1,
        0.5,
        0.5,
    )
    assert "IAPAR with PAD" in cli(*arguments).stdout


@pytest.mark.parametrize("kind", ["det", "roc", "hist", "epc", "cmc"])
def test_each_plot_is_written(cli, files, kind):
    done = cli("plot", kind, "weak-dev.csv", "weak-eval.csv", "-o", "plot.svg")
    assert done.returncode == 0, done.stderr
    assert "weak-eval.csv" in Path("plot.svg").read_text()


@pytest.mark.parametrize("title", ["Fingers $1 to $4", ""])
def test_a_plots_title_can_be_replaced(cli, files, title):
    assert cli("plot", "det", "weak-eval.csv", "--title", title, "-o", "plot.svg").returncode == 0
    picture = Path("plot.svg").read_text()
    assert title in picture and "; marker: " not in picture


def test_compare_takes_run_folders_and_files_alike(cli, files, verification_run):
    save_runs([verification_run(simulated=False)], "run")
    [comparison] = as_json(
        cli, "compare", "run", "strong-dev.csv", "--eval", "strong-eval.csv", "--plot", "det.pdf"
    )["comparisons"]
    assert (comparison["baseline"], comparison["criterion"], comparison["significant"]) == (
        "mc",
        "fmr=5%",
        True,
    )
    assert Path("det.pdf").is_file()
    assert "evaluated on eval" in cli("compare", "run", "weak-dev.csv").stderr


def test_fuse_holds_people_out_when_there_is_no_eval(cli, files):
    study = as_json(cli, "fuse", "weak-dev.csv", "strong-dev.csv", "--method", "sum", "--out", "fused")
    assert [result["pipeline"] for result in study["results"]] == [
        "strong-dev.csv",
        "weak-dev.csv",
        "sum fusion",
    ]
    dev, evaluation = (
        {*table.probe_subject_id, *table.bio_ref_subject_id}
        for table in (
            read_scores(f"fused/sum-fusion/scores-{group}.csv").to_frame() for group in ("dev", "eval")
        )
    )
    assert (len(dev), len(evaluation), dev & evaluation) == (6, 6, set())


@pytest.mark.parametrize("method", ["sum", "logistic", "svm"])
def test_fusing_bssr1_beats_its_best_system_on_other_people(cli, real_data, method):
    study = as_json(
        cli, "fuse", *sorted(real_data.glob("scores/bssr1/*.gz")), "--method", method, "-c", "fmr=0.1%"
    )
    *singles, fused = (result["groups"]["eval"]["hter"] for result in study["results"])
    assert fused < min(singles) / 2
    assert study["comparisons"][-1]["significant"]


def test_normalise_writes_a_score_file(cli):
    Path("scores.txt").write_text("a a p 7\n")
    Path("cohort.txt").write_text("a x p 1\na y q 2\na z r 3\n")
    assert cli("normalise", "scores.txt", "--z-cohort", "cohort.txt", "-o", "z.csv").returncode == 0
    np.testing.assert_array_equal(read_scores("z.csv").scores, [5])


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("metrics missing.csv", "missing.csv does not exist"),
        ("metrics mated-only.txt", "mated-only.txt: none of its 2 rows is non-mated"),
        ("metrics weak-dev.csv pad.csv", "different kinds of score"),
        ("metrics weak-dev.csv --pad", "not a detector's output"),
        ("metrics pad.csv -c fmr=1%", "not a criterion for PAD"),
        ("metrics weak-dev.csv --by age", "probe_gender"),
        ("metrics weak-dev.csv --attacks weak-eval.csv", "marks none as an attack"),
        ("metrics weak-dev.csv --format xml", "not a format"),
        ("metrics weak-dev.csv --pad-threshold 0", "no pad_score column"),
        ("metrics .", "not a run folder"),
        ("metrics", "give dev"),
        ("plot det weak-dev.csv -o det.jpg", "must end in"),
        ("plot det weak-dev.csv pad.csv -o det.png", "plot them apart"),
        ("plot epc weak-dev.csv -o epc.png", "needs dev and eval"),
        ("compare weak-dev.csv weak-eval.csv", "not on the same trials"),
        ("compare weak-dev.csv", "at least two"),
        ("fuse weak-dev.csv strong-dev.csv --method vote", "not a fusion method"),
    ],
)
def test_bad_input_gets_one_clear_line(cli, files, command, message):
    done = cli(*command.split())
    assert (done.returncode, done.stdout) == (1, "")
    assert re.fullmatch(f"error: .*{re.escape(message)}.*\n", done.stderr)


@pytest.fixture
def embeddings(cli):
    rng, subjects = np.random.default_rng(0), np.repeat(np.arange(12), 3)
    np.savetxt("labels.txt", subjects, "%d")
    for name, noise in (("good", 0.5), ("poor", 2)):
        vectors = rng.normal(size=(12, 16))[subjects] + noise * rng.normal(size=(36, 16))
        np.save(f"{name}.npy", vectors)
        np.save(f"{name}-matrix.npy", vectors @ vectors.T)


@pytest.mark.parametrize(
    "command",
    [
        "metrics --embeddings good.npy --embeddings poor.npy --metric euclidean --rank 1 --out run",
        "metrics good-matrix.npy --format csv",
        "compare --embeddings good.npy --matrix poor-matrix.npy",
        "fuse --embeddings good.npy --embeddings poor.npy",
        "plot cmc --embeddings good.npy --matrix poor-matrix.npy -o cmc.svg",
    ],
)
def test_every_command_takes_all_pairs_and_says_how_it_read_them(cli, embeddings, command):
    done = cli(*command.split(), "--labels", "labels.txt")
    assert done.returncode == 0, done.stderr
    assert re.search(r"read .*good.*pair once; \d+ mated, \d+ non-mated", done.stdout + done.stderr)


@pytest.mark.parametrize(
    ("header", "flag", "name"), [("label", (), "GFRR"), ("is_bonafide", ("--pad",), "GBPCER")]
)
def test_the_first_table_of_a_comparison_counts_failures(cli, header, flag, name):
    Path("steady.csv").write_text(f"{header},score\n1,9\n1,9\n1,9\n1,1\n0,2\n0,2\n")
    Path("failing.csv").write_text(f"{header},score\n1,9\n1,9\n1,\n1,\n0,2\n0,2\n")
    text = cli(
        "compare", "steady.csv", "failing.csv", *flag, "-c", "threshold=5", "--format", "markdown"
    ).stdout
    first = text.split("**")[2]
    assert name in first
    assert re.findall(r"\((\d)/4\)", first) == ["1", "2"]


def test_the_tandem_eer_needs_no_trials_that_the_matcher_and_the_detector_share(cli):
    Path("licit.csv").write_text("label,score\n1,2\n1,5\n1,6\n1,7\n0,0\n0,1\n0,1\n0,3\n")
    Path("attacks.txt").write_text("6\n6\n")
    frames = ["true,1,8", "true,2,9", "false,1,1", "false,2,2", "false,3,3", *["false,4,9"] * 9]
    Path("pad.csv").write_text("\n".join(["is_bonafide,presentation_id,score", *frames]))
    arguments = ("metrics", "licit.csv", "licit.csv", "--pad-scores", "pad.csv")
    assert "which --attacks adds" in cli(*arguments).stderr
    groups = as_json(cli, *arguments, "--attacks", "attacks.txt", "--out", "run")["groups"]
    assert groups["eval"]["tandem_eer"] == 0.25 and "tandem_eer" not in groups["dev"]
    assert as_json(cli, "metrics", "run")["groups"] == groups
    assert as_json(cli, "metrics", "pad.csv")["groups"]["dev"]["apcer"]["trials"] == 4


def test_a_detectors_threshold_is_in_the_units_of_its_file(cli):
    Path("licit.txt").write_text("a a p 3\nb a p 0\nb b q 3\na b q 0\n")
    Path("attacks.txt").write_text("a attack x 3\nb attack y 3\nb attack z 3\n")
    rows = "p,0,0.1\nq,0,0.3\nx,1,0.2\ny,1,0.8\nz,1,0.9\n"
    Path("chance-of-attack.csv").write_text("sample,is_attack,distance\n" + rows)
    arguments = ["metrics", "licit.txt", "--attacks", "attacks.txt", "--pad-scores", "chance-of-attack.csv"]
    printed = cli(*arguments, "--pad-threshold", 0.3, "--details", "--out", "run").stdout
    assert "PAD distance <= 0.3" in printed

    for source in ([*arguments, "--pad-threshold", 0.3], ["metrics", "run"]):
        with_pad = as_json(cli, *source)["groups"]["dev"]["with_pad"]
        assert (with_pad["frr"]["errors"], with_pad["iapar"]["errors"]) == (0, 1)
    stricter = as_json(cli, "metrics", "run", "--pad-threshold", 0.15)["groups"]["dev"]["with_pad"]
    assert (stricter["frr"]["errors"], stricter["iapar"]["errors"]) == (1, 0)

    Path("as-scores.csv").write_text("sample,is_attack,score\n" + rows)
    both = "metrics licit.txt licit.txt --pad-scores chance-of-attack.csv --pad-scores as-scores.csv"
    assert "distances for only one" in cli(*both.split(), "--pad-threshold", 0.3).stderr


def test_attacks_that_name_only_subjects_take_their_people_from_the_matchers_file(cli):
    hands = [(person, f"{person}_{side}") for person in range(6) for side in "LR"]
    header = "reference_person,reference_subject,probe_person,probe_subject,score\n"
    trials = [
        f"{a},{first},{b},{second},{int(first == second)}\n" for a, first in hands for b, second in hands
    ]
    Path("licit.csv").write_text(header + "".join(trials))
    attacks = [(person, hand, int(person < 2)) for person, hand in hands] * 5
    Path("people.csv").write_text(header + "".join(f"{p},{h},{p},{h},{score}\n" for p, h, score in attacks))
    by_subject = "reference_subject,probe_subject,score\n" + "".join(f"{h},{h},{s}\n" for _, h, s in attacks)
    Path("subjects.csv").write_text(by_subject)
    Path("stranger.csv").write_text(by_subject + "9_L,9_L,1\n")

    named, looked_up, stranger = (
        as_json(cli, "metrics", "licit.csv", "--attacks", f"{name}.csv")
        for name in ("people", "subjects", "stranger")
    )
    assert looked_up["groups"]["dev"]["iapar"] == named["groups"]["dev"]["iapar"]
    assert "not in dev" not in str(looked_up)
    assert "1 attacks on subjects who are not in dev" in str(stranger)


def test_a_plain_list_of_attacks_is_not_one_persons(cli, files):
    Path("attacks.txt").write_text("100\n" * 87 + "-100\n" * 23)
    alone = as_json(cli, "metrics", "weak-dev.csv")["groups"]["dev"]
    result = as_json(cli, "metrics", "weak-dev.csv", "--attacks", "attacks.txt")
    dev = result["groups"]["dev"]
    exact = binomtest(87, 110).proportion_ci()
    assert dev["iapar"]["interval"] == pytest.approx([exact.low, exact.high])
    assert (dev["fmr"], dev["fnmr"]) == (alone["fmr"], alone["fnmr"])
    assert any("The attacks name no people" in note for note in result["notes"])
    assert cli("metrics", "weak-dev.csv", "--attacks", "attacks.txt", "--details").returncode == 0


def test_a_breakdown_says_when_its_groups_share_pairs(cli):
    np.save("e.npy", np.random.default_rng(0).normal(size=(8, 4)))
    Path("labels.csv").write_text("subject,gender\n" + "a,f\nb,f\nc,m\nd,m\n" * 2)
    result = as_json(cli, "metrics", "--embeddings", "e.npy", "--labels", "labels.csv", "--by", "gender")
    groups = result["groups"]["dev"]["by"]["gender"]
    assert [groups[value]["fmr"]["trials"] for value in "fm"] == [4 + 16, 4 + 16]
    assert any("counts in both of their groups" in note for note in result["notes"])
