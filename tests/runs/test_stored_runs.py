import json
import shutil
from pathlib import Path

import pytest

from candy_bio.core.errors import InputError
from candy_bio.metrics import evaluate
from candy_bio.reports import load_runs, save_runs

V1 = Path(__file__).parents[1] / "stored" / "v1"


@pytest.mark.parametrize(
    "cut",
    [lambda text: text[:-3], lambda text: text[: text.rindex("\n", 0, -1) + 1], lambda text: text[:2000]],
)
@pytest.mark.parametrize(
    "file", ["run/scores-eval.csv", "run/hand-scores-dev.csv", "pad-run/scores-train.csv"]
)
def test_a_score_file_that_was_cut_short_is_refused(tmp_path, file, cut):
    folder = shutil.copytree((V1 / file).parent, tmp_path / "run")
    path = folder / Path(file).name
    path.write_text(cut(path.read_text()))
    with pytest.raises(InputError, match=f"{path.name} was cut short"):
        load_runs(folder)


def test_a_lost_row_is_noticed_though_it_had_no_score(study):
    study.image(7, 2).write_text("not a picture")
    folder = save_runs(study.verify(), study.root / "run")
    assert load_runs(folder)[0].scores("eval")["score"].isna().iloc[-1]
    lines = (folder / "scores-eval.csv").read_text().splitlines(keepends=True)
    (folder / "scores-eval.csv").write_text("".join(lines[:-1]))
    with pytest.raises(InputError, match="it has 31 trials, and the run counted 32"):
        load_runs(folder)


def test_a_stored_run_keeps_its_thresholds_though_the_rule_has_changed(tmp_path):
    printed = [result["threshold"] for result in json.loads((V1 / "run/results.json").read_text())["results"]]
    (run,) = load_runs(V1 / "run")
    (again,) = load_runs(save_runs(run, tmp_path / "again"))
    assert [r.threshold for r in run.results] == [r.threshold for r in again.results] == printed
    assert (run.result().criterion, run.result().threshold_group) == ("fmr=0.1%", "dev")
    assert evaluate(run.score_tables["hand"], "fmr=0.1%").threshold > printed[1]
