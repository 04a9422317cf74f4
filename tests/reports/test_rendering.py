import csv
import io
import json

import pytest

from candy_bio.core.errors import InputError
from candy_bio.reports import FORMATS, render


def line_starting(text, start):
    return next(line.split() for line in text.splitlines() if line.startswith(start))


def test_the_summary_row_is_what_counting_the_scores_gives(verification_run):
    run, expected = verification_run(), []
    for unit in ("finger", "hand"):
        for group in ("dev", "eval"):
            table = run.scores(group, unit).dropna()
            accepted, mated = (
                table.score >= run.result(unit).threshold,
                table.probe_subject_id == table.bio_ref_subject_id,
            )
            fmr, fnmr = 100 * accepted[~mated].mean(), 100 * (~accepted[mated]).mean()
            expected += [f"{rate:.2f}" for rate in (fmr, fnmr, (fmr + fnmr) / 2)]
    assert line_starting(render(run, details=True), "P5") == ["P5", *expected]
    assert line_starting(render(run, details=True), "FTA")[1:3] == ["4.17%", "(1/24)"]
    with pytest.raises(InputError, match="it has dev, eval"):
        run.scores("test")


@pytest.mark.parametrize("format", FORMATS)
def test_simulated_data_says_so_in_every_format(verification_run, format):
    simulated, real = (render([verification_run(simulated=flag)], format).lower() for flag in (True, False))
    mark = {"json": '"simulated": true', "csv": ",true,"}.get(format, "simulated")
    assert mark in simulated
    assert mark not in real


def test_pipelines_on_one_protocol_are_compared_with_the_first(verification_run):
    runs = [verification_run(), verification_run(pipeline="ridge", separation=6), verification_run("P6")]
    finger, _ = json.loads(render(runs, "json"))["comparisons"]
    assert (finger["baseline"], finger["pipeline"], finger["group"], finger["significant"]) == (
        "mc",
        "ridge",
        "eval",
        True,
    )
    assert finger["half_total_interval"][1] < 0
    assert "significantly better" in render(runs)
    assert "significantly worse" in render(runs[::-1])
    with pytest.raises(InputError, match="different data"):
        render([runs[0], verification_run(pipeline="wld", fingerprint="other")])


def test_a_detector_gets_overall_level_and_species_rows_at_each_criterion(pad_run):
    run = pad_run()
    text = render([run], by=["level"], details=True).partition("Error rates")[2]
    starts = ["Worst species", "Overall (pooled)", "Level A", "Level B", "A1", "B2", "B10"]
    assert sorted(starts, key=lambda start: text.index(f"\n{start}")) == starts
    counts = [f"({result.groups['eval']['species']['B2'].errors}/20)" for result in run.results]
    assert [cell for cell in line_starting(text, "B2") if "/" in cell] == counts
    assert "threshold from train" in text


def test_cross_device_runs_name_their_training_and_test_attacks(pad_run):
    runs = [pad_run("same", train=["tablet"]), pad_run("cross", train=["tablet"], test=["phone"])]
    assert line_starting(render(runs, details=True).partition("trained on")[2], "cross")[:4] == [
        "cross",
        "tablet",
        "phone",
        "gmm",
    ]


def test_published_figures_stand_only_beside_their_real_dataset(verification_run, pad_run):
    text = render([verification_run(simulated=False, published="candy")], details=True)
    assert " ".join(line_starting(text.partition("Published, not measured")[2], "P5")).startswith(
        "P5 0.09 0.66 0.38 0.79"
    )
    assert "31.7" in render([pad_run(published="candy")], details=True)
    assert "HoG" in render([pad_run("dorsal/artefact1", published="dorsal")], details=True)
    others = (
        verification_run(published="candy"),
        verification_run(simulated=False),
        pad_run("candy/a-to-b", published="candy"),
    )
    assert not any("Published" in render([run], details=True) for run in others)


def test_names_stay_text_in_every_format(verification_run):
    runs = [verification_run("=P(1)", "<i>a|b_\\x$\x1b[2J"), verification_run("other")]
    assert "\x1b" not in render(runs)
    assert r"&lt;i>a\|b\_\\x\$" in render(runs, "markdown")
    assert r"\textless{}i\textgreater{}a\textbar{}b\_\textbackslash{}x\$" in render(runs, "latex")
    assert "<i>" not in runs[0]._repr_html_()
    assert next(csv.DictReader(io.StringIO(render(runs, "csv"))))["protocol"] == "'=P(1)"


def test_csv_is_one_rectangle_with_the_same_figures(verification_run):
    runs = [verification_run(), verification_run(pipeline="wld")]
    rows = list(csv.DictReader(io.StringIO(render(runs, "csv", by=["gender"]))))
    assert all(None not in (*row, *row.values()) for row in rows)
    wanted = ("mc", "finger", "eval")
    figures = {row["figure"]: row for row in rows if (row["pipeline"], row["unit"], row["group"]) == wanted}
    assert float(figures["fnmr"]["value"]) == runs[0].result().groups["eval"]["fnmr"].rate
    assert int(figures["by/gender/f/fnmr"]["trials"]) + int(figures["by/gender/m/fnmr"]["trials"]) == 23
