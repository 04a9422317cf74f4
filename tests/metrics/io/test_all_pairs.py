import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat
from scipy.spatial.distance import cdist

from candy_bio.core.errors import InputError
from candy_bio.core.labels import MATED, NON_MATED
from candy_bio.metrics import (
    Classes,
    Rate,
    ScoreTable,
    cmc_curve,
    evaluate,
    read_matrix,
    read_scores,
    score_embeddings,
)
from candy_bio.metrics.io import all_pairs, embeddings
from candy_bio.metrics.table.classes import count_below

SUBJECTS = np.repeat(np.arange(1, 7), 5)
_rng = np.random.default_rng(0)
VECTORS = _rng.normal(size=(7, 8))[SUBJECTS] + _rng.normal(size=(30, 8))
COSINES, SAME = 1 - cdist(VECTORS, VECTORS, "cosine"), SUBJECTS[:, None] == SUBJECTS
UPPER = np.triu(np.ones((30, 30), dtype=bool), 1)


def assert_trials(table, scores, cells, same=SAME):
    for kind, wanted in ((MATED, same & cells), (NON_MATED, ~same & cells)):
        assert np.sort(table.scores[table.kinds == kind]) == pytest.approx(np.sort(scores[wanted]), abs=1e-6)


@pytest.mark.parametrize("large", [False, True])
def test_embeddings_give_what_scipy_does(monkeypatch, large):
    monkeypatch.setattr(embeddings, "_BLOCK_ROWS", 7)
    monkeypatch.setattr(all_pairs, "DOUBLE_PAIRS", 0 if large else 1000)
    assert_trials(score_embeddings(VECTORS, SUBJECTS), COSINES, UPPER)
    assert_trials(
        score_embeddings(VECTORS + 1e6, SUBJECTS, metric="euclidean"), -cdist(VECTORS, VECTORS), UPPER
    )


def test_a_probe_that_is_also_a_reference_is_left_out():
    table = score_embeddings(VECTORS[::5], SUBJECTS[::5], VECTORS, SUBJECTS)
    assert_trials(table, COSINES[:, ::5], ~np.eye(30, dtype=bool)[:, ::5], SAME[:, ::5])
    assert table.self_comparisons == 6


def test_all_pairs_are_evaluated_as_the_same_rows_listed_one_by_one():
    first, second = np.nonzero(UPPER)
    rows = {"subject1": SUBJECTS[second], "subject2": SUBJECTS[first], "score": COSINES[UPPER]}
    unlisted, listed = (
        evaluate({"dev": one}).groups["dev"]
        for one in (score_embeddings(VECTORS, SUBJECTS), pd.DataFrame(rows))
    )
    for name in ("fmr", "fnmr", "eer"):
        assert unlisted[name].interval == pytest.approx(listed[name].interval)
    assert unlisted["fta"] == unlisted["fte"] == Rate(0, 30)


def test_identification_among_all_pairs_leaves_one_out():
    nearest = np.where(np.eye(30), -2, COSINES).argmax(axis=1)
    assert cmc_curve(score_embeddings(VECTORS, SUBJECTS))[0] == np.mean(SUBJECTS[nearest] == SUBJECTS)


@pytest.mark.parametrize("row", [0, 29])
def test_an_embedding_that_is_no_number_is_one_failed_sample(row):
    dev = evaluate(
        {"dev": score_embeddings(np.where(np.arange(30)[:, None] == row, np.nan, VECTORS), SUBJECTS)}
    ).groups["dev"]
    assert (dev["fta"], dev["fnmr"].trials, dev["frr"].trials) == (Rate(1, 30), 56, 60)


def test_an_empty_row_that_has_an_index_is_a_failed_sample(tmp_path):
    pd.DataFrame(np.where(np.arange(30)[:, None] == 7, np.nan, VECTORS)).to_csv(tmp_path / "e.csv")
    assert np.isnan(score_embeddings(tmp_path / "e.csv", SUBJECTS).scores).sum() == 29


def test_a_table_of_labels_gives_people_fingers_and_metadata():
    labels = pd.DataFrame(
        {"person": (SUBJECTS + 1) // 2, "finger": SUBJECTS % 2, "site": np.where(SUBJECTS < 3, "x", "y")}
    )
    table = score_embeddings(VECTORS, labels)
    assert_trials(table, COSINES, UPPER)
    sites = evaluate({"dev": table}, by=["site"]).groups["dev"]["by"]["site"]
    assert (table.people.count, sites["x"]["fmr"].trials, sites["y"]["fmr"].trials) == (3, 225, 350)


def test_a_breakdown_has_a_value_that_only_the_last_sample_has():
    labels = pd.DataFrame({"subject": SUBJECTS, "site": ["x"] * 29 + ["y"]})
    sites = evaluate({"dev": score_embeddings(VECTORS, labels)[1:]}, by=["site"]).groups["dev"]["by"]["site"]
    assert (sites["y"]["fnmr"].trials, sites["y"]["fmr"].trials) == (4, 25)


def test_an_attack_probe_meets_only_the_subject_that_it_copies():
    labels = pd.DataFrame({"subject": SUBJECTS[1::5], "species": ["print"] + [""] * 5})
    table = score_embeddings(VECTORS[::5], SUBJECTS[::5], VECTORS[1::5], labels)
    assert table.counts() == {"mated": 5, "non-mated": 25, "attack": 1}


def save_matlab_hdf5(path, **arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        file.update({name: np.atleast_2d(array).T.astype(float) for name, array in arrays.items()})
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


WRITERS = {
    "bare.npy": np.save,
    "bare.txt": np.savetxt,
    "bare.mat": lambda path, array: savemat(path, {"x": array}),
    "new.mat": lambda path, array: save_matlab_hdf5(path, x=array),
    "indexed.csv": lambda path, array: pd.DataFrame(array).to_csv(path),
    "book.xlsx": lambda path, array: pd.DataFrame(array).to_excel(path),
    "table.parquet": lambda path, array: pd.DataFrame(array).add_prefix("f").to_parquet(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_kind_of_file_holds_the_same_arrays(tmp_path, name):
    for kind, array in (("e", VECTORS), ("m", COSINES), ("l", SUBJECTS)):
        WRITERS[name](tmp_path / f"{kind}-{name}", array)
    assert_trials(score_embeddings(tmp_path / f"e-{name}", tmp_path / f"l-{name}"), COSINES, UPPER)
    assert_trials(read_matrix(tmp_path / f"m-{name}", tmp_path / f"l-{name}"), COSINES, UPPER)


def test_a_file_may_hold_both_the_embeddings_and_their_labels(tmp_path):
    np.savez(tmp_path / "e.npz", features=VECTORS, labels=SUBJECTS.astype(str))
    savemat(tmp_path / "e.mat", {"X": VECTORS, "y": np.array([f"s{one}" for one in SUBJECTS], dtype=object)})
    pd.DataFrame(VECTORS).add_prefix("f").assign(age=np.arange(30), label=SUBJECTS).to_csv(tmp_path / "e.csv")
    pd.DataFrame({"embedding": list(VECTORS), "subject": SUBJECTS}).to_parquet(tmp_path / "e.parquet")
    for suffix in ("npz", "mat", "csv", "parquet"):
        assert_trials(score_embeddings(tmp_path / f"e.{suffix}"), COSINES, UPPER)


@pytest.mark.parametrize("names", [SUBJECTS, np.char.add("s", SUBJECTS.astype(str))])
def test_labelled_matrices_of_any_shape(tmp_path, names):
    lopsided, path = COSINES + np.triu(COSINES, 1) / 50, tmp_path / "m.csv"
    for scores, cells in ((COSINES, UPPER), (lopsided, ~np.eye(30, dtype=bool))):
        pd.DataFrame(scores, names, names).to_csv(path)
        assert_trials(table := read_scores(path), scores, cells)
        assert table.self_comparisons == 30
    probes, references = np.arange(30) % 5 > 0, np.arange(30) % 5 == 0
    pd.DataFrame(COSINES[probes][:, references], names[probes], names[references]).to_csv(path)
    assert_trials(read_scores(path), COSINES, probes[:, None] & references)


def test_two_visits_in_a_square_matrix_keep_their_diagonal():
    first, second = np.isin(np.arange(30) % 5, (0, 1)), np.isin(np.arange(30) % 5, (2, 3))
    table = read_matrix(COSINES[second][:, first], SUBJECTS[first], SUBJECTS[second])
    assert_trials(table, COSINES, second[:, None] & first)


def test_labels_that_name_their_samples_are_joined_by_name():
    files = [f"{place}.png" for place in range(30)]
    labels = pd.DataFrame({"file": files, "subject": SUBJECTS}).sample(frac=1, random_state=0)
    assert_trials(read_matrix(pd.DataFrame(COSINES, files, files), labels), COSINES, UPPER)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: read_matrix(COSINES), "--labels"),
        (lambda: read_matrix(COSINES[:5], SUBJECTS), "--probe-labels"),
        (lambda: score_embeddings(VECTORS.T, SUBJECTS), "30 labels.* 8 samples.*transpose"),
        (lambda: score_embeddings(VECTORS[:3], ["7", "007", "8"]), "also spelled"),
        (lambda: score_embeddings(VECTORS[:3], [1, np.nan, 2]), "sample 2 has no subject"),
        (lambda: score_embeddings(np.ones((40_000, 1)), np.arange(40_000) // 2), "799,980,000 pairs"),
    ],
)
def test_what_cannot_be_paired_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_single_precision_scores_are_counted_exactly():
    scores = np.float32([0.1, 0.1, 0.3])
    cuts = [-np.inf, 0.1, float(scores[0]), np.nextafter(float(scores[0]), 1), 1e300]
    for side in ("left", "right"):
        assert (
            count_below(scores, cuts, side).tolist()
            == np.searchsorted(scores.astype(float), cuts, side).tolist()
        )
    assert Classes([1], scores).counts(float(scores[0]))[0] == 3


@pytest.mark.parametrize("filler", [0, np.nan, -1])
@pytest.mark.parametrize("filled", [UPPER, UPPER.T, ~UPPER])
def test_a_matrix_with_an_empty_triangle_is_each_pair_once(tmp_path, filler, filled):
    half = np.where(filled, COSINES, filler)
    pd.DataFrame(half, SUBJECTS, SUBJECTS).to_csv(tmp_path / "m.csv")
    for table in (read_matrix(half, SUBJECTS), read_scores(tmp_path / "m.csv")):
        assert_trials(table, COSINES, UPPER)
    with pytest.raises(InputError, match="empty triangle"):
        read_matrix(half, SUBJECTS, SUBJECTS[::-1])


def test_a_column_that_is_empty_in_the_first_rows_is_still_read(tmp_path):
    scores = np.random.default_rng(1).normal(size=(60, 60))
    pd.DataFrame(np.where(np.tri(60), scores, np.nan)).to_csv(tmp_path / "m.csv", header=False, index=False)
    table = read_matrix(tmp_path / "m.csv", np.arange(60) // 2)
    assert np.sort(table.scores) == pytest.approx(np.sort(scores[np.tril_indices(60, -1)]))


@pytest.mark.parametrize("where", ["side", "top"])
@pytest.mark.parametrize("filled", [UPPER, UPPER.T])
def test_numbers_beside_a_half_matrix_never_stand_in_for_its_empty_row_or_column(tmp_path, where, filled):
    half = pd.DataFrame(np.where(filled, COSINES, np.nan), SUBJECTS, SUBJECTS)
    half.to_csv(tmp_path / "m.csv", index=where == "side", header=where == "top")
    with pytest.raises(InputError, match="looks like labels"):
        read_matrix(tmp_path / "m.csv", SUBJECTS)


def test_a_named_pandas_series_is_a_list_of_subjects(tmp_path):
    pd.Series([f"s{one}" for one in SUBJECTS], name="subject").to_csv(tmp_path / "labels.csv")
    assert_trials(score_embeddings(VECTORS, tmp_path / "labels.csv"), COSINES, UPPER)


def test_labels_in_one_line_are_read_once_each_has_its_own(tmp_path):
    path = tmp_path / "labels.txt"
    path.write_text(",".join(map(str, SUBJECTS)))
    with pytest.raises(InputError, match="one label on each line"):
        score_embeddings(VECTORS, path)
    path.write_text("\n".join(map(str, SUBJECTS)))
    assert_trials(score_embeddings(VECTORS, path), COSINES, UPPER)


@pytest.mark.parametrize(("own", "listed"), [(None, "file"), ("clip", "clip"), ("id", "id"), ("clip", None)])
def test_embeddings_and_labels_that_hold_the_same_names_are_joined_by_them(tmp_path, own, listed):
    names = np.arange(100, 130) if own == "id" else [f"{row}.png" for row in range(30)]
    frame = pd.DataFrame(VECTORS, pd.Index(names, name=own))
    labels = pd.DataFrame({"label": SUBJECTS}, pd.Index(names, name=listed)).sample(frac=1, random_state=0)
    frame.to_csv(tmp_path / "e.csv")
    labels.to_csv(tmp_path / "labels.csv")
    assert_trials(score_embeddings(tmp_path / "e.csv", tmp_path / "labels.csv"), COSINES, UPPER)
    assert_trials(score_embeddings(frame, labels), COSINES, UPPER)


@pytest.mark.parametrize("column", ["finger", "finger_id", "Finger No", "side"])
def test_a_persons_fingers_are_told_apart_under_any_usual_name(column):
    frame = pd.DataFrame(VECTORS).add_prefix("f").assign(subject_id=(SUBJECTS + 1) // 2)
    frame[column] = SUBJECTS % 2
    assert_trials(score_embeddings(frame), COSINES, UPPER)


def test_samples_labelled_minus_one_are_no_subject():
    labels, kept = np.where(SUBJECTS == 2, -1, SUBJECTS), SUBJECTS != 2
    for table in (score_embeddings(VECTORS, labels), read_matrix(COSINES, labels)):
        assert_trials(table, COSINES, UPPER & kept & kept[:, None])
    with pytest.raises(InputError, match="no subject"):
        ScoreTable.of(pd.DataFrame({"subject1": [-1, 1], "subject2": [-1, 2], "score": [0.5, 0.1]}))


@pytest.mark.parametrize(
    "names", [[f"{kind}_{n}" for kind in ("lbp", "hog") for n in range(4)], list("stuvwxzq")]
)
def test_features_of_any_names_are_all_used_and_metadata_is_not(names):
    frame = pd.DataFrame(VECTORS, columns=names).assign(session=np.arange(30) % 2, subject=SUBJECTS)
    assert_trials(score_embeddings(frame), COSINES, UPPER)


def test_embeddings_of_one_picture_at_a_time_lose_their_extra_axis():
    assert_trials(score_embeddings(VECTORS[:, None, :], SUBJECTS), COSINES, UPPER)


def test_a_subject_numbered_zero_is_not_pandas_header(tmp_path):
    pd.Series(SUBJECTS - 1).to_csv(tmp_path / "labels.csv")
    assert_trials(score_embeddings(VECTORS, tmp_path / "labels.csv"), COSINES, UPPER)


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@pytest.mark.parametrize("offset", [0, 1000])
def test_many_scores_keep_the_precision_that_orders_them(monkeypatch, metric, offset):
    """For distances, the offset is along each sample's own axis, so that all lie about as far apart."""
    shift = offset if metric == "cosine" else offset * np.eye(30)
    features = (
        np.pad(VECTORS, [(0, 0), (0, 22)]) if metric == "cosine" else np.c_[VECTORS, 0 * UPPER]
    ).astype(float)
    features[:, -30:] += shift
    features = features.astype(np.float32)
    exact = cdist(features.astype(float), features.astype(float), metric)
    monkeypatch.setattr(all_pairs, "DOUBLE_PAIRS", 0)
    for table in (score_embeddings(features, SUBJECTS, metric=metric), read_matrix(1 - exact, SUBJECTS)):
        assert table.scores.dtype == (np.float64 if offset else np.float32)
        assert np.array_equal(np.argsort(-table.scores), np.argsort(exact[UPPER]))


def test_the_fields_of_a_matlab_hdf5_struct_are_read(tmp_path):
    save_matlab_hdf5(tmp_path / "e.mat", **{"data/inner/features": VECTORS, "data/labels": SUBJECTS})
    assert_trials(score_embeddings(tmp_path / "e.mat"), COSINES, UPPER)


def test_probes_with_the_same_features_in_another_order_are_refused():
    frame = pd.DataFrame(VECTORS).add_prefix("f").assign(subject=SUBJECTS)
    with pytest.raises(InputError, match="in another order"):
        score_embeddings(frame[::2], probes=frame.iloc[1::2, ::-1])


def test_text_beside_features_is_metadata_even_if_it_is_mostly_empty():
    frame = pd.DataFrame(VECTORS).add_prefix("f").assign(subject=SUBJECTS, remark=[None] * 29 + ["blurred"])
    assert_trials(score_embeddings(frame), COSINES, UPPER)


def test_a_subjects_name_that_two_people_share_is_refused(cli, tmp_path):
    labels = pd.DataFrame({"person": list("aaaabbbb"), "subject": list("LLRR") * 2})
    embeddings = np.random.default_rng(0).normal(size=(8, 4))
    with pytest.raises(InputError, match='the subject "L" belongs to both "b" and "a"'):
        score_embeddings(embeddings, labels)

    rows = "a,L,a,L,0.9\na,L,b,L,0.2\na,L,a,R,0.1\n"
    (tmp_path / "rows.csv").write_text(
        f"reference_person,reference_subject,probe_person,probe_subject,score\n{rows}"
    )
    assert 'the subject "L" belongs to both "a" and "b"' in cli("metrics", "rows.csv").stderr
