"""Every row, column, sheet and array of a file is used, or counted as left out."""

import json
from collections import Counter

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat
from typer.testing import CliRunner

from candy_bio.core.labels import MATED
from candy_bio.metrics import (
    add_attacks,
    add_pad_scores,
    read_matrix,
    read_score_lists,
    read_scores,
    score_embeddings,
    write_scores,
)
from candy_bio.scripts.app import app


def vectors(frame):
    return {name: np.array(frame[name].tolist()) for name in frame}


def save_hdf5(frame, path):
    with h5py.File(path, "w") as file:
        for name, cells in vectors(frame).items():
            file[f"results/{name}"] = cells.astype("S") if cells.dtype.kind == "U" else cells


def save_windows(frame, path):
    frame.to_csv(path, index=False, sep=";", decimal=",", lineterminator="\r\n", encoding="utf-8-sig")


FORMS = {
    "plain.csv": lambda frame, path: frame.to_csv(path, index=False),
    "windows.csv": save_windows,
    "unicode.txt": lambda frame, path: frame.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "spaced.txt.gz": lambda frame, path: frame.to_csv(path, index=False, sep=" "),
    "book.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "table.parquet": lambda frame, path: frame.to_parquet(path),
    "arrays.npz": lambda frame, path: np.savez(path, **vectors(frame)),
    "struct.mat": lambda frame, path: savemat(path, {"results": vectors(frame)}),
    "group.h5": save_hdf5,
}


def counts(table):
    """Each account as its items, its total, the number used and the number left out."""
    return [
        (one.items, one.total, sum(one.used.values()), sum(one.left_out.values())) for one in table.accounts
    ]


def trials(rng):
    size = int(rng.integers(8, 70))
    labels = np.r_[1, 0, rng.integers(2, size=size - 2)]
    names = [f"p{row}.png" for row in range(size)]
    return pd.DataFrame(
        {"image": names, "label": labels, "score": rng.normal(labels).round(3), "site": "lab"}
    )


def list_of_trials(rng, save):
    frame = trials(rng)
    size = len(frame)
    return read_scores(save(frame), keep=()), [("rows", size, size, 0), ("columns", 4, 3, 1)]


def scores_and_key(rng, save):
    frame = trials(rng)
    size, scored = len(frame), frame[["image", "score"]].sample(frac=0.8, random_state=0)
    table = read_scores(save(scored), key=save(frame[["image", "label"]]))
    columns = ("columns", 2, 2, 0)
    return table, [("rows", len(scored), len(scored), 0), columns, ("rows", size, size, 0), columns]


def scores_and_labels_in_order(rng, save):
    frame = trials(rng)
    table = read_scores(save(frame[["score"]]), key=save(frame[["label"]]))
    assert table.scores[table.kinds == MATED].tolist() == frame.score[frame.label == 1].tolist()
    return table, [("rows", len(frame), len(frame), 0), ("columns", 1, 1, 0)] * 2


def two_lists(rng, save):
    frames = [trials(rng)[["image", "score"]] for _ in range(2)]
    expected = [part for one in frames for part in (("rows", len(one), len(one), 0), ("columns", 2, 1, 1))]
    return read_score_lists(*map(save, frames)), expected


def embeddings_with_junk(rng, save):
    known, junk, width = 3 * int(rng.integers(2, 6)), int(rng.integers(4)), int(rng.integers(2, 7))
    frame = pd.DataFrame(rng.normal(size=(known + junk, width)).round(3)).add_prefix("f")
    frame["subject"] = rng.permutation(np.r_[np.arange(known) // 3, [-1] * junk].astype(int))
    pairs = known * (known - 1) // 2
    expected = [
        ("rows", known + junk, known, junk),
        ("columns", width + 1, width + 1, 0),
        ("pairs", pairs, pairs, 0),
    ]
    return score_embeddings(save(frame)), expected


def matrix_with_labels(rng, save):
    size = 2 * int(rng.integers(3, 8))
    scores = pd.DataFrame(rng.normal(size=(size, size)).round(3)).add_prefix("s")
    labels = pd.DataFrame({"subject": np.arange(size) // 2})
    whole = [("rows", size, size, 0), ("columns", size, size, 0), ("cells", size**2, size**2 - size, size)]
    return read_matrix(save(scores), save(labels)), [*whole, ("rows", size, size, 0), ("columns", 1, 1, 0)]


def attacks_among_other_rows(rng, save):
    frame = trials(rng)[["label", "score"]]
    mixed = frame.assign(label=np.where(frame.label, "genuine", "attack"))
    size, attacks = len(frame), int((frame.label == 0).sum())
    columns = ("columns", 2, 2, 0)
    table = add_attacks(read_scores(save(frame)), save(mixed))
    return table, [("rows", size, size, 0), columns, ("rows", size, attacks, size - attacks), columns]


def detector_scores_of_more_probes(rng, save):
    frame = trials(rng)[["image", "label", "score"]]
    size, columns = len(frame), ("columns", 3, 3, 0)
    detector = read_scores(save(frame.rename(columns={"label": "is_bonafide"})))
    table = add_pad_scores(read_scores(save(frame[:5])), detector)
    return table, [("rows", 5, 5, 0), columns, ("rows", size, 5, size - 5), columns]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "read",
    [
        list_of_trials,
        scores_and_key,
        scores_and_labels_in_order,
        two_lists,
        embeddings_with_junk,
        matrix_with_labels,
        attacks_among_other_rows,
        detector_scores_of_more_probes,
    ],
)
def test_every_form_of_every_input_has_the_counts_that_it_was_made_with(tmp_path, read, form):
    def save(frame):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}-{form}"
        FORMS[form](frame, path)
        return path

    for seed in range(3):
        table, expected = read(np.random.default_rng(seed), save)
        assert counts(table) == expected


@pytest.mark.parametrize("delimiter", [",", ";", "\t", " "])
def test_lines_that_are_no_rows_are_counted_by_their_reason(tmp_path, delimiter):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        header, *rows = trials(rng).to_csv(index=False, sep=delimiter).splitlines()
        extras = {
            header: "repeated header",
            "": "empty",
            delimiter * 3: "empty",
            "# again": "title or remark",
        }
        added = rng.choice(list(extras), rng.integers(6)).tolist()
        lines = ["Results", "", header, *rows[:4], *rng.permutation(rows[4:] + added)]
        (tmp_path / "s.txt").write_text("\n".join(lines) + "\n")
        account = read_scores(tmp_path / "s.txt").accounts[0]
        assert (account.total, account.used) == (len(lines) - 1, {"used": len(rows)})
        assert account.left_out == Counter(["title or remark", "empty", *map(extras.get, added)])


def test_other_sheets_and_arrays_are_named(tmp_path):
    frame = trials(np.random.default_rng(0))
    with pd.ExcelWriter(tmp_path / "b.xlsx") as book:
        for sheet in ("dev", "eval"):
            frame.to_excel(book, sheet_name=sheet, index=False)
    assert read_scores(tmp_path / "b.xlsx:eval").accounts[0].names == {
        "used": ["eval"],
        "not chosen": ["dev"],
    }
    np.savez(tmp_path / "e.npz", x=np.eye(4) + 0.5, y=[1, 1, 2, 2], mean=np.zeros(7), epochs=3)
    assert score_embeddings(tmp_path / "e.npz").accounts[0].names["not chosen"] == ["mean", "epochs"]


def test_a_written_table_of_pairs_has_its_account(tmp_path):
    write_scores(score_embeddings(np.eye(4) + 0.5, [1, 1, 2, 2]), tmp_path / "s.parquet")
    assert counts(read_scores(tmp_path / "s.parquet"))[0] == ("rows", 6, 6, 0)


@pytest.mark.parametrize("format", ["terminal", "markdown", "latex", "csv", "json"])
def test_every_format_shows_the_account(tmp_path, format):
    (tmp_path / "s.csv").write_text("label,score,site\n1,0.9,x\nlabel,score,site\n0,0.1,x\n")
    result = CliRunner().invoke(app, ["metrics", str(tmp_path / "s.csv"), "--format", format])
    shown = json.loads(result.stdout)["inputs"]["dev"]["read"] if format == "json" else result.output
    assert "3 rows: 2 used, 1 not used (repeated header)" in shown
    assert "1 not used (no role: site)" in shown


def test_json_has_each_account_as_numbers_and_names(tmp_path):
    (tmp_path / "s.csv").write_text("label,score,site\n1,0.9,x\n\n0,0.1,x\n")
    result = CliRunner().invoke(app, ["metrics", str(tmp_path / "s.csv"), "--json"])
    rows, columns = json.loads(result.stdout)["inputs"]["dev"]["accounts"]
    assert (rows["total"], rows["used"], rows["left_out"]) == (3, {"used": 2}, {"empty": 1})
    assert columns["names"] == {"used": ["label", "score"], "no role": ["site"]}
