"""What a table must say when it is copied into a paper, where its notes do not follow it."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from candy_bio.core.tables.formats import Document, Table, latex
from candy_bio.metrics.rates import percent
from candy_bio.reports import Study, render, save_runs
from candy_bio.runs.parts import Part, as_part


def caption(runs, **views):
    return re.search(r"\\caption\{(.*)\}\\smallskip", render(runs, "latex", **views))[1]


def rows(runs, **views):
    lines = render(runs, "markdown", **views).replace("\\", "").splitlines()
    return [line.strip("| ").split(" | ") for line in lines if line.startswith("|")][2:]


@pytest.fixture
def folds(verification_run):
    """Two folds that each separate perfectly. In the second, dev's threshold is far too high for eval."""

    def make(pipeline="mc", shift=100):
        run = verification_run(pipeline=pipeline, separation=20)
        dev, evaluation = run.tables["finger"].values()
        groups = [
            {"dev": dev, "eval": evaluation},
            {"dev": evaluation.assign(score=evaluation["score"] + shift), "eval": dev},
        ]
        return [
            as_part(replace(run, tables={"finger": own}), Part("P5", fold=fold))
            for fold, own in enumerate(groups, 1)
        ]

    return make


def test_intervals_give_the_figures_of_the_pooled_row(folds):
    pooled = Study(folds()).lines[0].figures
    assert (pooled["fnmr"].errors, pooled["fnmr"].trials) == (23, 46)
    [row] = rows(folds(), figures=["eer", "fmr", "fnmr", "tar", "auc"], intervals=True)
    for cell, key in zip(row[1:], ("eer", "fmr", "fnmr"), strict=False):
        assert cell == re.sub(r"%( \(.*\))?", "", str(pooled[key]))
    low, high = pooled["frr"].interval
    assert row[4] == f"{percent(23 / 48)} [{percent(1 - high)}, {percent(1 - low)}]"
    assert row[5] == "1.0000 ± 0.0000"


def test_the_caption_says_what_has_an_interval(folds):
    text = caption(folds(), figures=["fnmr", "fnmr@fmr=1%"], intervals=True)
    assert r"pooled over 2 folds, with 95\% confidence intervals" in text
    assert r"The FNMR@FMR=1\% is given with no interval, as mean $\pm$ SD over 2 folds" in text
    assert "optimistic" not in text


def test_methods_are_ranked_and_tested_by_the_figure_that_is_shown(folds):
    runs = folds("shifted") + folds("steady", shift=0)
    assert [row[1] for row in rows(runs, figures="eer")] == ["**0.00 ± 0.00**"] * 2
    shifted, steady = (row[1] for row in rows(runs, figures="eer", intervals=True))
    assert shifted.startswith("†") and steady.startswith("**0.00 [0.00, ")


def test_a_pooled_eer_is_explained_wherever_it_is_shown(folds):
    assert "note: The pooled EER" in render(folds())
    assert "The pooled EER" in caption(folds(), intervals=True)
    assert "pooled EER" not in render(folds()[0]) + render(folds(), "latex")


def test_an_optimistic_threshold_is_in_every_caption(pad_run):
    run = replace(pad_run(), protocol="")
    table = run.tables["presentation"]["eval"]
    for groups, warning in (
        ({"dev": table}, "the threshold was set on the evaluated scores"),
        (
            {"dev": table, "eval": table},
            "some identities are in both the development set and the evaluation set",
        ),
    ):
        text = render(replace(run, tables={"presentation": groups}), "latex")
        captions = re.findall(r"\\caption.*", text)
        assert len(captions) == 2 and all(warning in one for one in captions)
        assert ("development" in captions[0]) == ("eval" in groups)


def test_a_target_with_too_few_trials_is_in_every_caption(verification_run, pad_run):
    run = verification_run()  # 121 non-mated scores: 5% needs 60, and 1% needs 300
    assert "too few trials" not in caption(run)
    strict = replace(run, criteria=("fmr=5%", "fmr=1%"))
    assert r"The threshold was set on too few trials to support an FMR of 1\%." in caption(strict)
    assert "too few trials" not in caption(strict, figures="eer")

    captions = re.findall(r"\\caption.*", render(replace(pad_run(), criteria=("bpcer=1%",)), "latex"))
    assert len(captions) == 2 and all(r"too few trials to support a BPCER of 1\%" in one for one in captions)


def test_repeats_multiply_the_counts_and_say_so(verification_run, folds):
    run = verification_run()
    repeats = [as_part(run, Part("P5", seed=seed)) for seed in range(3)]
    once, pooled = (Study(runs).lines[0].figures["fnmr"] for runs in ([run], repeats))
    assert pooled.trials == 3 * once.trials
    assert pooled.interval == pytest.approx(once.interval)
    assert "divide them by the number of repeats" in render(repeats)
    assert "number of repeats" not in render(folds())


def test_a_report_claims_people_only_if_the_scores_name_them(verification_run):
    run = verification_run()
    table = run.tables["finger"]["eval"]
    named = table.assign(probe_person=table.probe_subject_id, bio_ref_person=table.bio_ref_subject_id)
    bare = table[["score"]].assign(label=table.probe_subject_id == table.bio_ref_subject_id)
    for scores, words in ((named, "by person"), (table, "by subject"), (bare, "trials as independent")):
        one = replace(run, tables={"finger": {"dev": scores}})
        assert words in caption(one, intervals=True)
        assert ("for 12 people" in caption(one)) == (scores is named)
        assert ("each subject for a different person (12 in dev)" in render(one)) == (scores is table)


def test_a_saved_score_file_is_shown_in_the_users_own_names(cli):
    Path("scores.txt").write_text("a a p 0.9\nb b q 0.3\na attack/a x 0.4\nb attack/b y 0.1\n")
    printed = cli("metrics", "scores.txt", "--pad", "--out", "mine").stdout
    assert "read scores.txt: column 1 as subject, column 2 as class (" in printed
    again = cli("metrics", "mine", "--intervals", "--format", "latex").stdout
    assert "\nmine & " in again and "claimed" not in again
    assert "leave it out" in cli("metrics", "mine", "--intervals", "--json").stderr


def test_a_point_that_the_worst_species_sets_says_so(pad_run):
    text = caption(pad_run(), figures=["bpcer@apcer=20%", "bpcer@apcer-pooled=20%"])
    assert r"The BPCER@APCER=20\% is for the worst species" in text


def test_the_caption_tells_frr_from_gfrr(verification_run):
    text = caption(verification_run(), figures=["frr", "gfrr"])
    assert "The FRR is counted with each failed probe as a rejection, and without failures to enrol" in text
    assert "The GFRR is counted with each failure as a rejection" in text


def test_a_point_that_the_trials_cannot_support_says_so(verification_run):
    # 253 non-mated trials have a score, and a target of p needs 3 / p.
    text = caption(verification_run(), figures=["fnmr@fmr=1%", "fnmr@fmr=2%"])
    assert r"The FNMR@FMR=1\% is measured on too few trials" in text


def test_a_warning_about_one_methods_threshold_names_it(verification_run):
    enough, short = verification_run(pipeline="mc"), verification_run(pipeline="net")
    dev, evaluation = short.tables["finger"].values()
    short = replace(short, tables={"finger": {"dev": dev[:48], "eval": evaluation}})
    assert "The threshold of net was set on too few trials" in caption([enough, short])
    assert "The threshold was set on too few trials" in caption(short)
    on_another_protocol = replace(short, protocol="P6", pipeline="mc")
    assert "In some cases the threshold was set on too few" in caption([enough, on_another_protocol])


@pytest.mark.parametrize(
    ("criteria", "threshold"),
    [
        (["eer"], "the threshold that was set for equal error rates on the development set"),
        (["fnmr=0.075"], r"the threshold that was set for an FNMR of 7.5\% on the development set"),
        (["fmr=5%:bob"], r"the threshold that was set for an FMR of 5\% on the development set"),
        (["threshold=0.5"], "a given threshold of 0.5"),
        (
            ["threshold=2", "min-hter"],
            "a given threshold of 2 or at the threshold that was set for the lowest",
        ),
    ],
)
def test_a_caption_gives_the_threshold_in_words(verification_run, criteria, threshold):
    text = caption(replace(verification_run(), criteria=tuple(criteria)))
    assert text.startswith(rf"Results (\%) on the evaluation set. The FMR and FNMR are at {threshold}")
    assert "=" not in text


def test_a_caption_of_folds_speaks_of_folds(folds):
    text = caption(folds())
    assert "on the held-out folds" in text and r"an FMR of 5\% on other folds" in text
    assert "development" not in text


def test_a_caption_explains_only_the_marks_that_it_has(folds):
    different = folds("shifted") + folds("steady", shift=0)
    assert r"The best values are bold. $^\dagger$ means" in caption(different, figures="fnmr")
    assert "The best values have a star. † means" in render(different, figures="fnmr")
    alike = caption(folds("one") + folds("another"), figures="fnmr")
    assert "No value was found to be significantly worse" in alike and "dagger" not in alike


def test_compare_names_a_criterion_that_it_replaces(cli):
    Path("scores.txt").write_text("a a p 0.9\nb b q 0.3\na b q 0.4\nb a p 0.1\n")
    cli("metrics", "scores.txt", "--criterion", "fmr=50%", "--out", "first")
    cli("metrics", "scores.txt", "--criterion", "min-hter", "--out", "second")
    assert (
        "note (second): The run was saved with the criterion min-hter."
        in cli("compare", "first", "second").stdout
    )
    assert "was saved with" not in cli("compare", "first", "second", "--criterion", "eer").stdout
    assert "was saved with" not in cli("compare", "first", "scores.txt").stdout


def test_a_long_cell_is_wrapped_so_that_the_table_need_not_shrink():
    verdict = "beats chance (size in bytes): a true cue, or an accident of how the data was collected"
    table = Table("Controls", [("", "control"), ("", "p"), ("", "verdict")], [["file", "0.001", verdict]])
    text = latex(Document([], [table], []))
    assert r"\begin{tabular}{lrl}" in text and text.count(r"\parbox") == 1
    assert r"\begin{table*}" in text
    assert r"\begin{table}" in latex(Document([], [replace(table, rows=[["file", "0.001", "cleared"]])], []))


def test_a_pooled_eer_alone_names_the_criterion_on_which_it_depends(folds, cli):
    assert r"its own fold, which was set for an FMR of 5\%" in caption(folds(), figures="eer", intervals=True)
    save_runs(folds(), "run")
    arguments = "metrics", "run", "--criterion", "eer", "--figure", "eer"
    assert "--criterion is not used" in cli(*arguments).stderr
    assert "--criterion is not used" not in cli(*arguments, "--intervals").stderr


def test_compare_makes_the_table_of_one_system_under_its_label(cli):
    Path("scores.txt").write_text("a a p 0.9\nb b q 0.8\na b q 0.4\nb a p 0.1\n")
    table = cli("compare", "scores.txt", "--label", "Ours", "--figure", "eer", "--format", "latex").stdout
    assert "\nOurs & 0.00" in table
    assert "add --figure" in cli("compare", "scores.txt").stderr


def test_a_note_of_one_fold_does_not_speak_for_all(folds):
    first, second = folds()
    text = render([replace(first, notes=("Odd.", "Usual.")), replace(second, notes=("Usual.",))])
    assert "note: Odd. This holds in only some of the folds or repeats.\nnote: Usual.\n" in text
