import json
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from candy_bio import metrics
from candy_bio.reports import Study, render, save_runs
from candy_bio.reports.pictures import det_plot, robustness_plot
from candy_bio.runs.parts import Part, as_part


def cells(markdown):
    rows = [line.strip("| ").split(" | ") for line in markdown.splitlines() if line.startswith("|")]
    return [rows[0], *rows[2:]]


def fingers(run):
    return replace(run, tables={"finger": run.tables["finger"]})


def test_a_run_prints_one_table_with_a_short_threshold(verification_run):
    run = verification_run()
    groups = {
        name: table.assign(probe_person=table.probe_subject_id, bio_ref_person=table.bio_ref_subject_id)
        for name, table in run.tables["finger"].items()
    }
    run = replace(run, tables={"finger": groups})
    text, figures = repr(run), run.result().groups["eval"]
    assert text.count("\n--") == 1 and len(text.splitlines()) < 14
    assert re.split(r"\s\s+", text.splitlines()[8]) == [
        *(str(figures[key]) for key in ("eer", "fmr", "fnmr")),
        "1/36",
    ]
    threshold = re.search(r">= (\S+)", text)[1]
    assert len(threshold) < 8 and run.at(f"threshold={threshold}").groups == run.result().groups
    assert set(re.findall(r">= (\S+)", render(run, details=True))) == {threshold}


def test_methods_go_down_and_protocols_across(verification_run):
    runs = [
        fingers(verification_run(protocol, name, separation))
        for protocol, separations in (("P5", (0, 6, 5.9)), ("P6", (6, 0)))
        for name, separation in zip(("mc", "ridge", "wld"), separations, strict=False)
    ]
    eer = [f"{100 * run.result().groups['eval']['eer']:.2f}" for run in runs]
    assert cells(render(runs, "markdown", figures="eer")) == [
        ["method", "P5 EER", "P5 no score", "P6 EER", "P6 no score"],
        ["mc", f"†{eer[0]}", "4.17", f"**{eer[3]}**", "4.17"],
        ["ridge", f"**{eer[1]}**", "4.17", f"†{eer[4]}", "4.17"],
        ["wld", f"**{eer[2]}**", "4.17", "-", "-"],
    ]
    assert (
        render(runs, "latex").count(r"\begin{table")
        == 1
        < render(runs, "latex", details=True).count(r"\begin{table")
    )


def test_saved_runs_on_datasets_with_one_protocol_name_get_a_column_each(cli, verification_run):
    for data in ("fingers", "hands"):
        save_runs(
            replace(fingers(verification_run(fingerprint=data)), data=f"images in /{data}/images"), data
        )
    header, row = cells(
        cli("compare", "fingers", "hands", "--figure", "rank-1", "--format", "markdown").stdout
    )
    assert (header[1::3], row[0]) == (["P5 (fingers) Rank-1", "P5 (hands) Rank-1"], "mc")
    assert (header[2], row[2]) == ("P5 (fingers) gallery", "12")
    assert "different data" in cli("compare", "fingers", "hands").stderr


def test_leaving_one_out_ends_with_the_mean_and_the_worst(pad_run):
    runs = [
        pad_run(f"candy/without-{name}", test=["x", name][: count + 1]) for count, name in enumerate("ab")
    ]
    runs = [replace(run, criteria=("threshold=-1",)) for run in runs]
    errors = [100 * run.result().groups["eval"]["apcer"].rate for run in runs]
    rows = cells(render(runs, "markdown", figures="apcer"))
    assert errors[0] != errors[1]
    latex = render(runs, "latex", figures="apcer")
    assert "was unseen in training" in latex and "for each column separately" in latex
    assert rows[1:] == [
        [name, "gmm", f"{error:.2f}"]
        for name, error in zip(
            ("a", "b", "mean", "worst"), (*errors, np.mean(errors), max(errors)), strict=True
        )
    ]


def test_repeats_give_the_mean_the_deviation_and_summed_counts(verification_run):
    runs = [as_part(fingers(verification_run(separation=seed)), Part("P5", seed=seed)) for seed in (1, 2, 3)]
    rates = [run.result().groups["eval"]["fnmr"] for run in runs]
    values = [100 * rate.rate for rate in rates]
    _, mean, pooled = cells(render(runs, "markdown"))
    assert mean[3] == f"{np.mean(values):.2f}% ± {np.std(values, ddof=1):.2f}"
    assert f"({sum(rate.errors for rate in rates)}/69)" in pooled[3]
    [found] = json.loads(render(runs, "json", rank=1))["pooled"]
    assert found["mean"]["fnmr"] == pytest.approx(np.mean(values) / 100)
    misses = sum(run.judge(rank=1)[0].groups["eval"]["identification"]["misses"].errors for run in runs)
    assert found["groups"]["eval"]["identification"]["misses"]["errors"] == misses


def test_by_gives_a_ratio_and_a_curve_for_each_value(verification_run, tmp_path):
    study = Study([fingers(verification_run())], by=["gender"])
    figures, table = study.entries[0].figures, study.runs[0].scores("eval").dropna()
    rates = [part["fnmr"].rate for part in figures["by"]["gender"].values()]
    assert f"{max(rates) / min(rates):.2f} [1.00, " in render(study).partition("worst/best")[2]
    men = table[table.probe_gender == "m"]
    mated = men.probe_subject_id == men.bio_ref_subject_id
    exact, drawn = (
        np.transpose(metrics.det_curve(men.score[mated], men.score[~mated])),
        det_plot(study, "gender").lines[2],
    )
    inner = ((exact > 0) & (exact < 0.99)).all(axis=1)
    np.testing.assert_array_equal(drawn.get_xydata()[inner], exact[inner])
    assert (save_runs(study, tmp_path / "run") / "det-by-gender.png").exists()


def test_the_robustness_plot_holds_both_rates_at_each_level(verification_run):
    levels = {"turn=-20": 1, None: 3, "turn=5": 2, "jpeg=10": 0}
    runs = [
        as_part(fingers(verification_run(separation=s)), Part("P5", condition=c)) for c, s in levels.items()
    ]
    *turned, compressed, _ = robustness_plot(Study(runs)).axes
    for ax, key in zip(turned, ("gfrr", "gfar"), strict=True):
        rates = [run.result().groups["eval"][key].rate for run in runs[:3]]
        assert ax.lines[-1].get_xydata().T.tolist() == [[-20, 0, 5], rates]
        assert (ax.get_xlabel(), ax.get_ylabel()) == ("turn (degrees)", f"{key.upper()} (%)")
    assert compressed.lines[-1].get_xdata().tolist() == [10]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(verification_run, tmp_path):
    runs = [
        as_part(verification_run(pipeline=f"a_{s}&", separation=s), Part("P5", seed=n))
        for s in (0, 6)
        for n in (0, 1)
    ]
    body = render(runs, "latex", by="gender", details=True)
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{preamble}\n{body}\n\\end{{document}}", "utf-8")
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0 and "Overfull" not in done.stdout, done.stdout


def test_runs_with_and_without_repeats_never_share_a_column(verification_run):
    run = fingers(verification_run())
    runs = [run, *(as_part(run, Part("P5", seed=seed)) for seed in (0, 1))]
    assert cells(render(runs, "markdown", figures="eer"))[0][1::2] == ["P5 EER", "P5, 2 repeats EER"]
