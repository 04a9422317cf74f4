import json
import re

import numpy as np
import pytest

from candy_bio.core.errors import InputError
from candy_bio.reports import folder, load_runs, render, save_runs


def test_a_run_folder_holds_everything_and_reads_back(verification_run, tmp_path):
    run = verification_run()
    saved = save_runs([run], tmp_path / "run")
    scores = {f"{unit}scores-{group}.csv" for unit in ("", "hand-") for group in ("dev", "eval")}
    assert {path.name for path in saved.iterdir()} == scores | {
        "results.json",
        "det.png",
        "scores.png",
        "report.html",
    }
    [loaded] = load_runs(saved)
    assert render([loaded], "json", by=["gender"]) == render([run], "json", by=["gender"])
    assert loaded.scores("eval", "hand")["simulated"].all()

    page = (saved / "report.html").read_text()
    assert [source[:10] for source in re.findall(r'(?:src|href)="([^"]*)', page)] == ["data:image"] * 2
    assert "<b>" not in page
    for words in ("&lt;b&gt;blank", "SIMULATED", "candy-bio verify P5"):
        assert words in page
    table = run.scores("eval")
    lowest = table.loc[table.score[table.probe_subject_id == table.bio_ref_subject_id].idxmin()]
    assert re.findall(r"\d+/\d\.png", page.partition("Hardest mated")[2])[1] == lowest.probe_key

    with pytest.raises(InputError, match="already exists"):
        save_runs([run], saved)
    results = json.loads((saved / "results.json").read_text())
    for changed, message in (
        (results | {"format_version": 3}, "upgrade"),
        (results | {"runs": [{}]}, "damaged"),
    ):
        (saved / "results.json").write_text(json.dumps(changed))
        with pytest.raises(InputError, match=message):
            load_runs(saved)


def test_several_runs_get_a_subfolder_each_and_pictures_come_only_when_asked(pad_run, tmp_path):
    runs, asked = [pad_run("../a", "x"), pad_run("../a", "X")], []

    def picture(key):
        asked.append(key)
        return np.zeros((48, 64), np.uint8)

    saved = save_runs(runs, tmp_path / "run", images=picture)
    assert sorted(path.name for path in saved.iterdir() if path.is_dir()) == ["a-X-2", "a-x"]
    assert render(load_runs(saved), "json") == render(runs, "json")
    assert [run.pipeline for run in load_runs(saved / "a-X-2")] == ["X"]
    assert len(asked) == 3 * 12  # for each run's report, and for the top one
    assert (saved / "a-x" / "report.html").read_text().count("<img") - 2 == 12


def test_a_failed_save_leaves_nothing(verification_run, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("no space left")

    monkeypatch.setattr(folder, "draw_pictures", full_disk)
    with pytest.raises(OSError, match="no space"):
        save_runs([verification_run()], tmp_path / "run")
    assert not list(tmp_path.iterdir())
