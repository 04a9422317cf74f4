"""One set of trials, written in every form: each is read as it is, or refused."""

import re
import tarfile
from contextlib import suppress

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.io import savemat

from candy_bio.core.errors import InputError
from candy_bio.core.labels import ATTACK, MATED, NON_MATED
from candy_bio.metrics import ScoreTable, read_score_lists, read_scores

NAMES = {
    "reference_subject": ["bio_ref_subject_id", "subject1", "Gallery ID", "enrol_subject", "who"],
    "probe_subject": ["probe_subject_id", "subject2", "Query ID", "testSubject", "whom"],
    "reference_sample": ["bio_ref_template_id", "file1", "reference image", "img_a", "left"],
    "probe_sample": ["probe_template_id", "file2", "probe image", "img_b", "right"],
    "label": ["label", "is_genuine", "y_true", "Ground truth", "answer"],
    "score": ["score", "similarity", "Match Score", "cosine", "value"],
}
LABELS = [("1", "0"), ("1", "-1"), ("target", "nontarget"), ("True", "False"), ("Genuine", "Impostor")]
SUBSETS = [
    ["reference_subject", "probe_subject", "score"],
    ["reference_subject", "probe_subject", "probe_sample", "score"],
    ["reference_subject", "reference_sample", "probe_subject", "probe_sample", "score"],
    ["reference_sample", "probe_sample", "label", "score"],
    ["reference_subject", "probe_subject", "label", "score"],
    ["probe_sample", "label", "score"],
    ["label", "score"],
]
FORMS = [",", ";", "\t", " ", "utf-16", "cp1252", "gz", "tar", "xlsx", "parquet", "npz", "mat", "frame"]


def trials(rng):
    """The references are each subject's first sample, and the probes the two others."""
    count, spelling = rng.integers(4, 9), rng.choice(["{}", "{:03}", "s{}", "é{}"])
    reference, probe, sample = np.indices((count, count, 2)).reshape(3, -1)[:, rng.permutation(count**2 * 2)]
    mated, (yes, no) = reference == probe, LABELS[rng.integers(len(LABELS))]
    scores = rng.normal(size=mated.size) + 2 * mated
    scores = np.round(scores * 100).astype(int) if rng.random() < 0.25 else scores.round(4)
    columns = {
        "reference_subject": [spelling.format(one + 1) for one in reference],
        "probe_subject": [spelling.format(one + 1) for one in probe],
        "reference_sample": [f"{one + 1}_1.png" for one in reference],
        "probe_sample": [f"{one + 1}_{shot + 2}.png" for one, shot in zip(probe, sample, strict=True)],
        "label": np.where(mated, yes, no),
        "score": scores,
    }
    extras = {"time_ms": rng.uniform(5, 9, mated.size).round(2), "row": np.arange(mated.size), "site": "lab"}
    return columns, extras, [sorted(scores[rows].tolist()) for rows in (mated, ~mated)]


def write(frame, form, header, folder):
    path = folder / f"scores.{form if form in ('gz', 'xlsx', 'parquet', 'npz', 'mat') else 'txt'}"
    arrays = {name.replace(" ", "_"): np.array(frame[name].tolist()) for name in frame}
    if form == "xlsx":
        frame.to_excel(path, index=False, header=header)
    elif form == "parquet":
        frame.to_parquet(path)
    elif form in ("npz", "mat"):
        np.savez(path, **arrays) if form == "npz" else savemat(path, arrays)
    else:
        style = {"sep": form if len(form) == 1 else ",", "decimal": "," if form == ";" else "."}
        frame = frame.rename(columns=lambda name: name.replace(" ", "_")) if form == " " else frame
        frame.to_csv(path, index=False, header=header, encoding=form if form in FORMS[4:6] else None, **style)
    if form == "tar":
        with tarfile.open(folder / "scores.tar.gz", "w:gz") as archive:
            archive.add(path, "out/scores")
        return folder / "scores.tar.gz"
    return path


def classes(table):
    return [sorted(table.scores[table.kinds == kind].tolist()) for kind in (MATED, NON_MATED)]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_true_classes_or_a_refusal(tmp_path, form, repeats=25):
    rng, read = np.random.default_rng(FORMS.index(form)), 0
    for _ in range(repeats):
        columns, extras, truth = trials(rng)
        style, roles = rng.integers(5), list(SUBSETS[rng.integers(len(SUBSETS))])
        roles += [name for name in extras if rng.random() < 0.25]
        roles = list(rng.permutation(roles)) if rng.random() < 0.7 else roles
        frame = pd.DataFrame({NAMES.get(role, [role] * 5)[style]: (columns | extras)[role] for role in roles})
        header = form in FORMS[-4:] or rng.random() < 0.5
        path = None if form == "frame" else write(frame, form, header, tmp_path)
        try:
            table = read_scores(path) if path else ScoreTable.of(frame)
        except InputError as error:
            assert not (header and style < 4), frame.head()
            given = [role if role in NAMES else "-" for role in roles]
            assert not path or classes(read_scores(path, columns=given)) == truth
            offered = re.findall(r": --columns[ =](\S+)", str(error))
            assert not path or truth in [classes(read_scores(path, columns=one)) for one in offered], error
        else:
            assert classes(table) == truth, frame.head()
            read += 1
    assert read > repeats / 3


def test_no_order_of_bare_columns_passes_for_bobs(tmp_path):
    rng = np.random.default_rng(99)
    for _ in range(150):
        columns, extras, truth = trials(rng)
        roles = [*SUBSETS[rng.integers(3)], *rng.choice(list(extras), rng.integers(2))]
        whole = np.round(columns["score"] * 100).astype(int)
        frame = pd.DataFrame(
            {role: (columns | extras | {"score": whole})[role] for role in rng.permutation(roles)}
        )
        with suppress(InputError):
            found = classes(read_scores(write(frame, " ", False, tmp_path)))
            assert [len(one) for one in found] == [len(one) for one in truth], frame.head()
            assert sorted(found[0] + found[1]) == sorted(whole), frame.head()


@pytest.fixture
def file(tmp_path):
    def save(text, name="scores.txt"):
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "text",
    [
        ",subject1,subject2,score\n0,1,1,0.9\n1,1,2,0.1\n2,2,2,0.8\n",
        '"subject1" "subject2" "score"\n"1" 1 1 0.9\n"2" 1 2 0.1\n"3" 2 2 0.8\n',
        "Report,,\n,,\nsubject1,subject2,similarity\na,a,0.9\na,b,0.1\nb,b,0.8\n",
        "Report,,\nf1,0.9,1\nf2,0.1,0\nf3,0.8,1\n",
        "2 2 1 0.9\n2 3 0 0.1\n3 3 1 0.8\n",
        "is_impostor,score\n0,0.9\n1,0.1\n0,0.8\n",
        "#3 #3 p 0.9\n#3 b q 0.1\nb b q 0.8\n",
        "subject1,finger1,subject2,finger2,score\na,L,a,L,0.9\na,L,a,R,0.1\nb,R,b,R,0.8\n",
        "subject1,side1,subject2,side2,score\na,L,a,L,0.9\na,L,a,R,0.1\nb,R,b,R,0.8\n",
        "subject1,finger_no1,subject2,finger_no2,score\na,1,a,1,0.9\na,1,a,2,0.1\nb,2,b,2,0.8\n",
    ],
)
def test_files_that_position_alone_would_misread(file, text):
    assert classes(read_scores(file(text))) == [[0.8, 0.9], [0.1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("who,whom,value\na,a,0.9\na,b,0.1\n", "header names no score.*--columns reference,probe,score"),
        ("0,1\n1,0.9\n0,0.1\n", "header names no score"),
        ("e0 t0 1 0.9\ne1 t1 0 0.1\ne0 e0 1 1.5\n", '"e0 t0 1 0.9".*--columns reference,probe,label,score'),
        ("label,similarity,distance\n1,0.9,0.1\n0,0.1,0.9\n", 'both "similarity" and "distance"'),
        ("subject1,subject2,label,score\na,a,1,0.9\na,a,0,0.1\n", 'line 3: label "0" disagrees'),
        ("subject1,subject2,score\n7,7.0,0.9\n8,8,0.8\n7,8,0.1\n", "'7' is also spelled '7.0'"),
        ("reference,probe,score\na,a,1\nb,b,1\nc,c,1\na,b,0.8\n", "compare a sample with itself.*--key"),
    ],
)
def test_what_could_be_read_in_two_ways_is_refused(file, text, message):
    with pytest.raises(InputError, match=f"(?s){message}"):
        read_scores(file(text))


def test_a_column_called_distance_is_one(file):
    table = read_scores(file("label,distance\n1,0.1\n0,0.9\n"))
    assert (table.distance, classes(table)) == (True, [[-0.1], [-0.9]])


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("species", ["live", "", "print"]),
        ("probe_species", ["", "", "print"]),
        ("is_attack", [0, 0, 1]),
        ("label", ["genuine", "impostor", "spoof"]),
        ("is_bonafide", [None, True, False]),
    ],
)
def test_a_frame_and_its_csv_find_the_same_attacks(tmp_path, column, cells):
    frame = pd.DataFrame({"subject1": ["a"] * 3, "subject2": list("aba"), column: cells, "score": [3, 1, 2]})
    frame.to_csv(tmp_path / "s.csv")
    for table in (ScoreTable.of(frame), read_scores(tmp_path / "s.csv", keep=())):
        assert table.kinds.tolist() == [MATED, NON_MATED, ATTACK]


def test_an_empty_verdict_in_a_frame_is_refused_as_in_a_file():
    with pytest.raises(InputError, match="row 2: is_bonafide is empty"):
        ScoreTable.of(pd.DataFrame({"is_bonafide": [True, None, False], "score": [3, 2, 1]}))


@pytest.mark.parametrize("sign", [1, -1])
def test_self_comparisons_are_left_out_but_samples_numbered_alike_are_not(sign):
    subject1, sample1, subject2, sample2 = np.indices((8, 3, 8, 3)).reshape(4, -1)
    scores = np.random.default_rng(0).normal(size=subject1.size) + 3 * (subject1 == subject2)
    frame = pd.DataFrame({"subject1": subject1, "sample1": sample1, "subject2": subject2, "sample2": sample2})
    two_visits = ScoreTable.of(frame.assign(score=sign * scores))
    assert (two_visits.counts()["mated"], two_visits.self_comparisons, len(two_visits.notes)) == (72, 0, 1)
    scores[(subject1 == subject2) & (sample1 == sample2)] = 9
    one_visit = ScoreTable.of(frame.assign(score=sign * scores))
    assert (one_visit.counts()["mated"], one_visit.self_comparisons) == (48, 24)


def test_a_key_is_joined_by_name_and_an_unscored_trial_is_a_failure(file):
    scores, key = file("e1 t1 0.1\ne0 t0 0.9\n"), "1 e0 t0\n0 e1 t1\n1 e2 t2\n"
    table = read_scores(scores, key=file(key, "key.txt"))
    assert (table.kinds.tolist(), table.scores.tolist()[:2]) == ([MATED, NON_MATED, MATED], [0.9, 0.1])
    assert np.isnan(table.scores[2]) and "1 trials" in table.notes[0]
    for wrong, message in ((key.replace("t1", "t9"), 'no label.*"e1 t1"'), (key + "0 e0 t0\n", "twice")):
        with pytest.raises(InputError, match=message):
            read_scores(scores, key=file(wrong, "key.txt"))


@pytest.mark.parametrize(
    "text", [",0\n0,90\n1,80\n2,70\n", "90,80,70\n", 'x\n"90"\n80\n70\n', "id,score\na,90\nb,80\nc,70"]
)
def test_lists_as_programs_write_them(file, text):
    assert classes(read_score_lists(file(text), file(text)))[0] == [70, 80, 90]


@pytest.mark.parametrize(
    "text",
    [
        "0\n0.9\n0.8\n",
        "0,90\n1,80\n2,70\n",
        "0,0.9\n1,0.8\n",
        "107,90\n101,80\n104,70\n",
        "1,90\n1,80\n2,70\n3,60\n",
    ],
)
def test_a_lists_numbering_is_never_taken_for_scores(file, text):
    with pytest.raises(InputError, match='"score"'):
        read_score_lists(file(text), file(text))


@pytest.mark.parametrize(("header", "scores"), [("id,score", [70, 80, 90]), ("score", [1.8, 4.7, 7.9])])
def test_a_header_settles_whether_a_comma_is_decimal(file, header, scores):
    rows, key = "7,90\n1,80\n4,70\n", file("1\n1\n1\n", "key.txt")
    with pytest.raises(InputError, match=f'"{header}"'):
        read_scores(file(rows), key=key)
    assert classes(read_scores(file(f"{header}\n{rows}"), key=key))[0] == scores


def test_the_header_that_pandas_gives_whole_numbers_is_not_a_trial(file):
    text = pd.DataFrame([[1, 90], [0, 10]]).to_csv(index=False)
    with pytest.raises(InputError, match=r'header that pandas writes.*"label,score"'):
        read_scores(file(text))
    assert classes(read_scores(file(text.replace("0,1", "label,score", 1)))) == [[90], [10]]


def test_the_header_of_pandas_is_not_a_trial_even_with_given_roles(file):
    with pytest.raises(InputError, match="header that pandas writes"):
        read_scores(file("0,1\n1,90\n0,10\n"), columns="label,score")


@pytest.mark.parametrize(("yes", "no"), [("target", "nontarget"), ("True", "False")])
def test_a_keys_header_is_no_trial_even_if_a_name_in_it_is_a_label(file, yes, no):
    key = file(f"file,target\nb,{no}\na,{yes}\n", "key.txt")
    assert classes(read_scores(file("file,score\na,0.9\nb,0.1\n"), key=key)) == [[0.9], [0.1]]


def test_series_that_are_indexed_by_name_are_never_paired_by_order(file):
    scores, labels = pd.Series({"a": 0.9, "b": 0.1}), pd.Series({"b": 0, "a": 1})
    paths = file(scores.to_csv()), file(labels.to_csv(), "key.txt")
    with pytest.raises(InputError, match="--columns probe,score --key-columns probe,label"):
        read_scores(paths[0], key=paths[1])
    assert classes(read_score_lists(paths[0], paths[0]))[0] == [0.1, 0.9]


def test_labels_of_both_0_and_minus_1_get_a_note(file):
    assert "both were read as non-mated" in read_scores(file("1 0.9\n0 0.1\n-1 0.5\n")).notes[0]
    assert not read_scores(file("1 0.9\n-1 0.1\n")).notes


def test_a_shuffled_pandas_table_is_not_a_matrix_of_subjects_0_and_1(file):
    frame = pd.DataFrame([[1, 0.9], [0, 0.1], [1, 0.8]]).iloc[[2, 0, 1]]
    with pytest.raises(InputError, match="--columns=-,label,score"):
        read_scores(file(frame.to_csv()))


def test_row_numbers_are_neither_the_score_nor_a_claimed_id(file):
    reference, probe, shot = np.indices((4, 4, 2)).reshape(3, -1)
    scores, mated = np.random.default_rng(0).permutation(32) * 3, reference == probe
    with pytest.raises(InputError, match="column 3 is the score and column 2 is the label"):
        read_scores(file(pd.DataFrame(np.c_[mated, scores]).to_csv(header=False)))
    bobs = pd.DataFrame(np.c_[reference, probe, 2 * probe + shot + 10]).assign(score=scores + 0.5)
    with pytest.raises(InputError, match="column 2 equals column 3"):
        read_scores(file(bobs.to_csv(header=False)))


@pytest.mark.parametrize("header", ["", "score,label\n"])
def test_a_first_row_with_no_score_is_not_a_header(file, header):
    assert read_scores(file(f"{header},1\n90,1\n10,0\n")).kinds.tolist() == [MATED, MATED, NON_MATED]


def test_bobs_scores_may_be_decisions_unless_they_could_be_the_labels(file):
    assert classes(read_scores(file("a a p 1\nb a p 0\na b q 0\nb b q 0\n"))) == [[0, 1], [0, 0]]
    with pytest.raises(InputError, match="no single reading"):
        read_scores(file("a a p 1\nb a p 0\na b q 0\nb b q 1\n"))


def test_bobs_columns_as_r_writes_them(file):
    text = '"claimed_id" "real_id" "score"\n"1" "a" "a" 0.9\n"2" "a" "b" 0.1\n'
    assert classes(read_scores(file(text))) == [[0.9], [0.1]]


def test_pandas_series_of_scores_and_of_labels_for_different_subjects(file):
    scores, labels = pd.Series([0.9, 0.1, 0.8]), pd.Series([0, 1, 0], name="different")
    table = read_scores(file(scores.to_csv()), key=file(labels.to_csv(), "key.txt"))
    assert classes(table) == [[0.8, 0.9], [0.1]]


def test_an_array_is_chosen_by_name_and_none_is_unpickled(tmp_path):
    np.savez(tmp_path / "s.npz", genuine=[0.9, 0.8], impostor_scores=[0.1])
    lists = read_score_lists(tmp_path / "s.npz:genuine", tmp_path / "s.npz:impostor_scores")
    assert classes(lists) == classes(read_scores(tmp_path / "s.npz")) == [[0.8, 0.9], [0.1]]
    np.save(tmp_path / "o.npy", np.array([0.5, None]))
    with pytest.raises(InputError, match="pickled"):
        read_scores(tmp_path / "o.npy")


@pytest.mark.parametrize(
    "text", [",0\n0,0\n1,7\n2,0\n", ",0,\n0,0,\n1,7,\n2,0,\n", ",0\n0,0\n1,7\n,0\n0,0\n"]
)
def test_only_a_whole_row_repeats_the_header(file, text):
    assert classes(read_score_lists(file(text), file(text)))[0] == [0, 0, 7]


@pytest.mark.parametrize("text", ["id,score\na,0.5\nb,\n", ",0\n0,0.5\n1,\n"])
def test_a_named_or_numbered_row_with_no_score_in_a_list_is_a_failure(file, text):
    path = file(text)
    assert np.isnan(read_score_lists(path, path).scores).tolist() == [False, True] * 2


def test_lists_that_are_headed_distance_hold_distances(file):
    table = read_score_lists(file("distance\n0.1\n"), file("distance\n0.9\n", "n.txt"))
    assert (table.distance, classes(table)) == (True, [[-0.1], [-0.9]])


def test_a_list_may_have_names_before_each_score(file):
    lists = file("a1.tif a2.tif 0.9\nb1.tif b2.tif 0.8\n"), file("a1.tif b1.tif 0.1\n", "n.txt")
    assert classes(read_score_lists(*lists)) == [[0.8, 0.9], [0.1]]


@pytest.mark.parametrize(
    "text",
    [
        "Impostor,Genuine\n0.1,0.9\n,0.8\n",
        "impostor scores\tgenuine scores\tremark\n0.1\t0.9\tfine\n\t0.8\tfine\n",
        "label,score\n1,tensor(0.9)\n0,[0.1]\n1,np.float32(0.8)\n",
        "tensor(1);tensor([0.9], device='cuda:0')\ntensor(0);array([[1e-1]])\ntensor(1);tensor(0.8)\n",
    ],
)
def test_a_column_for_each_class_and_numbers_as_python_prints_them(file, text):
    assert classes(read_scores(file(text))) == [[0.8, 0.9], [0.1]]


@pytest.mark.parametrize(
    "text",
    [
        'label,score\n1,"[0.9, 0.1]"\n0,"[0.2, 0.8]"\n',
        "label,real,fake\n1,0.9,0.1\n0,0.2,0.8\n",
        "clip,real,fake\na,0.9,0.1\nb,0.2,0.8\n",
        ",real,fake\na.png,0.9,0.1\nb.png,0.2,0.8\n",
    ],
)
def test_two_outputs_of_a_network_are_not_taken_for_one_score_or_two_classes(file, text):
    with pytest.raises(InputError):
        read_scores(file(text))


@pytest.mark.parametrize("scores", ["0.9\n0.1\n0.8\n", "0,9\n0,1\n0,8\n"])
@pytest.mark.parametrize("labels", ["1\n0\n1\n", "answer\nyes\nno\nyes\n", "a x 1\nb y 0\nc z 1\n"])
def test_labels_go_with_scores_in_the_same_order(file, scores, labels):
    assert classes(read_scores(file(scores), key=file(labels, "key.txt"))) == [[0.8, 0.9], [0.1]]
    with pytest.raises(InputError, match=r"4 scores but .* 3 labels"):
        read_scores(file(scores + scores[:4]), key=file(labels, "key.txt"))


def test_structs_with_the_same_fields_are_kept_apart(tmp_path):
    groups = {"dev": {"genuine": [9, 8], "impostor": [1, 2]}, "eval": {"genuine": [7, 6], "impostor": [3, 4]}}
    savemat(tmp_path / "s.mat", groups)
    assert classes(read_scores(tmp_path / "s.mat:dev")) == [[8, 9], [1, 2]]
    with pytest.raises(InputError, match=r"dev, eval.*s\.mat:dev"):
        read_scores(tmp_path / "s.mat")


@pytest.mark.parametrize("form", ["npy", "npz", "mat", "parquet"])
def test_a_stored_array_that_was_cut_short_is_called_so(tmp_path, form):
    frame = pd.DataFrame({"label": np.arange(500) % 2, "score": np.arange(500) / 7})
    if form == "npy":
        with (path := tmp_path / "s.npy").open("wb") as stream:
            header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
            np.lib.format.write_array_header_1_0(stream, header)
            stream.write(bytes(999))
    else:
        path = write(frame, form, True, tmp_path)
    path.write_bytes(path.read_bytes()[:-99])
    with pytest.raises(InputError, match="cut short"):
        read_scores(path)


@pytest.mark.parametrize("cell", ["Z1048576", "XFD1048576"])
def test_a_stray_cell_far_from_the_table_is_refused_before_room_is_made_for_it(tmp_path, cell):
    book = openpyxl.Workbook()
    for row in (["label", "score"], [1, 0.9], [0, 0.1]):
        book.active.append(row)
    book.active[cell].number_format = "0.00"  # a cell that holds nothing is harmless
    book.save(tmp_path / "s.xlsx")
    assert classes(read_scores(tmp_path / "s.xlsx")) == [[0.9], [0.1]]
    book.active[cell] = "x"
    book.save(tmp_path / "s.xlsx")
    with pytest.raises(InputError, match="row 1048576; delete the stray"):
        read_scores(tmp_path / "s.xlsx")


def test_attacks_are_found_in_a_column_called_kind(file):
    text = "subject1,subject2,kind,score\na,a,genuine,0.9\na,b,impostor,0.1\na,a,attack,0.05\n"
    assert classes(read_scores(file(text))) == [[0.9], [0.1]]
