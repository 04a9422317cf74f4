import gzip
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from candy_bio.core.errors import InputError
from candy_bio.core.labels import ATTACK, MATED, NON_MATED
from candy_bio.metrics import (
    Rate,
    ScoreTable,
    add_attacks,
    evaluate,
    read_score_lists,
    read_scores,
    write_scores,
)
from candy_bio.metrics.io import tables

BIO = "probe_subject_id,bio_ref_subject_id,score\n"
PAD = "is_bonafide,attack_type,score\n"


@pytest.fixture
def file(tmp_path):
    def write(text, name="scores.txt"):
        (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
        return tmp_path / name

    return write


def by_class(table):
    return [sorted(table.scores[table.kinds == kind].tolist()) for kind in (MATED, NON_MATED, ATTACK)]


@pytest.mark.parametrize(
    "text",
    [
        BIO + "NA,NA,0.9\nNA,007,-0.25\n007,NA,0.5\n007,007,1.5\n",
        BIO + "7,7,0.9\n7,007,-0.25\n007,7,0.5\n007,007,1.5\n",
        BIO + "a,a,0.9\na,A,-0.25\nA,a,0.5\nA,A,1.5\n",
        "\ufeffMy scores\r\n\r\nScore;Probe Subject ID;BIO_REF_SUBJECT_ID\r\n0,9;a;a\r\n"
        ";;\r\n-0,25;a;b\r\n0,5;b;a\r\n1,5;b;b",
        BIO + 'a,a,"0,9"\na,b,"\N{MINUS SIGN}0,25"\nb,a,"5E-1"\nb,b,"+1,5"\n',
        "a a a/2 0.9\nb a a/2 -0.25\na b b/2 0.5\nb b b/2 1.5\n",
        "1 1 5 0.9\n2 1 5 -0.25\n1 2 6 0.5\n2 2 6 1.5\n",
        "Scores of my system\n# claimed real probe score\n"
        "a  a\ta/2 0.9\nb a a/2 -0.25\n\na b b/2 0.5\nb b b/2 1.5",
        "a a/1 a a/2 0.9\nb b/1 a a/2 -0.25\na a/1 b b/2 0.5\nb b/1 b b/2 1.5\n",
        "a;a;a 2;0,9\nb;a;a 2;-0,25\na;b;b 2;0,5\nb;b;b 2;1,5\n",
        "1 0.9\n-1\t-0.25\n-1   0.5\n1 1.5\n",
        "1,0.9,\n\N{MINUS SIGN}1,-0.25,\n0,0.5,\n1.0e+00,1.5,\n",
        "1 0,9\n-1 -0,25\n-1 0,5\n1 1,5\n",
        "Label,Score\nyes,0.9\nno,-0.25\nFALSE,0.5\ngenuine,1.5\n",
        ",NA,007\nNA,0.9,-0.25\n007,0.5,1.5\n",
        "title\nid;b;a\na;-0,25;0,9\nb;1,5;0,5\n",
        "a b\na 0.9 -0.25\nb 0.5 1.5\n",
        ",a,b,\na,0.9,-0.25,\nb,0.5,1.5,\n",
        BIO + "\xe9,e\u0301,0.9\n\xe9,b,-0.25\nb,\xe9,0.5\nb,b,1.5\n",
    ],
)
@pytest.mark.parametrize("name", ["scores.txt", "scores.csv.gz"])
def test_every_format_gives_the_same_scores(file, text, name):
    assert by_class(read_scores(file(text, name))) == [[0.9, 1.5], [-0.25, 0.5], []]


@pytest.mark.parametrize(("yes", "no"), [("True", "False"), ("1", "0"), ("YES", "no"), ("1.0", "0.0")])
def test_any_spelling_of_true_is_bona_fide(file, yes, no):
    table = read_scores(file(f"{PAD}{yes},,2\n{no},print,1\n{no},,0\n"))
    assert (table.task, by_class(table), list(table.species())) == (
        "pad",
        [[2], [], [0, 1]],
        ["attack", "print"],
    )


@pytest.mark.parametrize("cell", ["", "nan", "NaN", "NA", "#N/A", "None"])
def test_a_missing_score_stays_as_a_row(file, cell):
    assert read_scores(file(f"{BIO}a,a,{cell}\na,b,-inf\n")).scores == pytest.approx(
        [np.nan, -np.inf], nan_ok=True
    )


def test_plain_lists(file):
    mated, non_mated = file("score\n0,9\n\n1,5\n", "m.txt"), file("# 2 impostors\n-0.25\n.5", "n.gz")
    assert by_class(read_score_lists(mated, non_mated)) == [[0.9, 1.5], [-0.25, 0.5], []]
    assert by_class(read_score_lists(mated, non_mated, pad=True, distance=True)) == [
        [-1.5, -0.9],
        [],
        [-0.5, 0.25],
    ]


@pytest.mark.parametrize(
    "text",
    [
        "probe_subject_id,bio_ref_subject_id,probe_attack_type,score\na,a,,3\na,b,None,1\na,a,print,2\na,b,print,4\n",
        "a a p 3\nb a p 1\na attack/a q 2\nb attack q 4\n",
        "probe_subject_id,bio_ref_subject_id,is_bonafide,score\na,a,1,3\na,b,1,1\na,a,0,2\na,b,no,4\n",
        "probe_subject_id,bio_ref_subject_id,label,score\na,a,genuine,3\na,b,,1\na,a,attack,2\na,b,Attack,4\n",
    ],
)
def test_attacks_are_never_taken_for_impostors(file, text):
    assert by_class(read_scores(file(text), keep=())) == [[3], [1], [2, 4]]


@pytest.mark.parametrize(
    "text",
    [
        "2\n4\n",
        "2,0\n4,0\n",
        "score,\n2,\n4,\n",
        "a a q 2\nb b r 4\n",
        "a a p 9\na attack q 2\nb attack r 4\n",
    ],
)
def test_a_file_of_attacks_adds_only_attacks(file, text):
    table = add_attacks(read_scores(file("a a p 3\nb a p 1\n")), file(text, "attacks.txt"))
    assert by_class(table) == by_class(ScoreTable.of(table.to_frame())) == [[3], [1], [2, 4]]


def test_attacks_with_decimal_commas_are_not_read_as_labels_and_scores(file):
    table = read_scores(file("a a p 3\nb a p 1\n"))
    with pytest.raises(InputError, match="decimal comma, or a label"):
        add_attacks(table, file("0,25\n0,5\n", "attacks.txt"))
    assert by_class(add_attacks(table, file("score\n0,25\n0,5\n", "attacks.txt")))[2] == [0.25, 0.5]


@pytest.mark.parametrize("column", ["attack_type", "probe_attack_type"])
def test_added_attacks_keep_their_species(file, column):
    attacks = file(f"{column},{BIO}print,a,a,2\nglove,a,a,4\n", "attacks.csv")
    assert list(add_attacks(read_scores(file(BIO + "a,a,3\na,b,1\n")), attacks).species()) == [
        "glove",
        "print",
    ]


@pytest.mark.parametrize("text", ["score\nabout 1\n2\n", "title\n#DIV/0!\n2\n"])
def test_a_lists_damaged_first_score_is_not_skipped_as_a_title(file, text):
    with pytest.raises(InputError, match=r"line 2: score .* is not a number"):
        read_score_lists(file(text), file(text))


@pytest.mark.parametrize("nothing", ["NA", "False", "0", "-"])
def test_a_filler_in_a_failure_column_is_no_failure(file, nothing):
    rows = "".join(f"{nothing},{nothing},{row}\n" for row in ("a,a,3", "a,b,1", "b,b,2"))
    dev = evaluate({"dev": read_scores(file(f"probe_failure,bio_ref_failure,{BIO}{rows}"))}).groups["dev"]
    assert (dev["fte"], dev["fta"]) == (Rate(0, 2), Rate(0, 2))


def test_a_matrix_whose_only_mated_cells_are_self_comparisons_is_refused(file):
    for text in (",a,b,c\na,1,.2,.3\nb,.2,1,.4\nc,.3,.4,1\n", ",c,b,a\na,.1,.2,1\nb,.3,1,.4\nc,1,.5,.6\n"):
        with pytest.raises(InputError, match=r"with itself.*--labels"):
            read_scores(file(text))


def test_a_species_for_every_attack_is_refused(file):
    with pytest.raises(InputError, match="201 attack species"):
        read_scores(file(PAD + "".join(f"0,s{n},1\n" for n in range(201))))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BIO, "line 1: there is a header but no score"),
        (BIO + "a,a,1\n\na,b,0.3x\n", 'line 4: score "0.3x" is not a number'),
        ("a a p oops\nb a p 1\na b q 2\n", 'line 1: score "oops" is not a number'),
        ("a a p\nb a p 1\na b q 2\n", "line 1: expected 4 cells, found 3"),
        (BIO + "a,a,1\n,,2\n", "line 3: .*subject_id is empty"),
        (BIO + 'a,a,1.5\na,b,"2,5"\n', 'line 3: "2,5" has a comma but "1.5" on line 2'),
        (BIO + 'a,a,"1,234"\na,b,987\n', "line 2: .* decimal comma or a thousands mark"),
        (BIO + "Ann,ann,1\nbob,bob,2\n", "'Ann' is also spelled 'ann'"),
        (PAD + "0,print,1\n0,Print,1\n", "'Print' is also spelled 'print'"),
        (PAD + "maybe,,1\n", 'line 2: is_bonafide "maybe" is not true or false'),
        ("label score\n1 0.5\n-1 0.2\n0.7 1\n", 'line 4: label "0.7" is not a label'),
        ("probe_subject_id,score\na,1\n", "nothing says which rows are mated.*--columns"),
        (",a,b,007\na,1,2,3\nb,1,2,3\n7,1,2,3\n", "'007' is also spelled '7'"),
        (",a,b,c\na,1,2,3\nb,1,2,3\nd,1,2,3\n", 'row "d" has no column'),
        (",a,b\na,1,2\nb,x,2\n", 'line 3: score "x"'),
        (",a,b\na,1,2\nb,1,2\nTotal,2,4\n", 'row "Total" is a summary'),
        ("0.1\n0.2\n", "plain list"),
        ("hello\nworld\n", "has one column"),
    ],
)
def test_a_bad_file_gets_its_name_the_line_and_the_cause(file, text, message):
    with pytest.raises(InputError, match=rf"(?s)scores\.txt.*{message}"):
        read_scores(file(text))


def test_too_many_scores_are_refused(file, monkeypatch):
    monkeypatch.setattr(tables, "MAX_SCORES", 1)
    with pytest.raises(InputError, match="more than the limit"):
        read_scores(file("1 2\n-1 3\n"))


def test_a_written_table_reads_back_exactly_and_holds_no_formula(tmp_path):
    names = ["=cmd()", 'a,"b"', "NA", "-7", "two\nlines"]
    scores = [0.1 + 0.2, np.nan, -np.inf, 5e-324, float(np.float32(0.1))]
    frame = pd.DataFrame({"probe_subject_id": names, "bio_ref_subject_id": names[::-1], "score": scores})
    write_scores(frame, tmp_path / "s.csv", simulated=True)
    table = read_scores(tmp_path / "s.csv")
    assert table.simulated
    assert table.to_frame()["probe_subject_id"].tolist() == names
    np.testing.assert_array_equal(table.scores, scores)
    assert pd.read_csv(tmp_path / "s.csv")["probe_subject_id"][0] == "'=cmd()"
    with pytest.raises(InputError, match="already exists"):
        write_scores(frame, tmp_path / "s.csv")


def test_a_table_without_names_keeps_its_classes_when_written(tmp_path):
    write_scores(ScoreTable.from_arrays([3], [1], [2]), tmp_path / "s.csv")
    assert by_class(read_scores(tmp_path / "s.csv")) == [[3], [1], [2]]


def test_the_metrics_command_loads_no_heavy_library(file):
    code = (
        "import sys; from candy_bio.scripts.app import app; app(standalone_mode=False); print(*sys.modules)"
    )
    path = file(BIO + "a,a,1\na,b,0\nb,b,\n\n")
    loaded = subprocess.check_output([sys.executable, "-c", code, "metrics", path], text=True).split()
    assert not {"pandas", "matplotlib", "sklearn", "scipy.stats", "numba", "cv2", "dask"} & set(loaded)


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("mc-nom", (1095, 48180, 5, 220, 183)),
        ("mc-fifty", (102, 9900, 1, 100, 77)),
        ("wld-nom", (3285, 48180, 15, 220, 166)),
    ],
)
def test_published_vera_counts(real_data, name, counts):
    folder = real_data / "scores" / "vera"
    table = add_attacks(read_scores(folder / f"{name}.txt.gz"), folder / f"{name}-attacks.txt.gz")
    dev = evaluate({"dev": table}).groups["dev"]
    assert (dev["fmr"], dev["fnmr"], dev["iapar"]) == (
        Rate(*counts[:2]),
        Rate(*counts[2:4]),
        Rate(counts[4], counts[3]),
    )


@pytest.mark.parametrize(
    ("name", "attacks", "bona_fide"),
    [("idiap-full", 0, 0), ("idiap-cropped", 43, 33), ("guc-full", 0, 15), ("guc-cropped", 3, 7)],
)
def test_published_vera_pad_counts(real_data, name, attacks, bona_fide):
    paths = {group: real_data / "scores" / "vera_pad" / f"{name}-{group}.txt" for group in ("dev", "eval")}
    figures = evaluate({group: read_scores(path, pad=True) for group, path in paths.items()}).groups["eval"]
    assert (figures["apcer"], figures["bpcer"]) == (Rate(attacks, 200), Rate(bona_fide, 200))


def test_attacks_that_are_called_scores_do_not_join_distances(file):
    subjects, rows = "reference_subject,probe_subject", "\na,a,1\na,b,3\n"
    attacks = file(f"{subjects},similarity\na,a,2\n", "attacks.csv")
    with pytest.raises(InputError, match="call that column distance"):
        add_attacks(read_scores(file(f"{subjects},distance{rows}")), attacks)
    said_by_option = read_scores(file(f"{subjects},score{rows}"), distance=True)
    assert add_attacks(said_by_option, file(f"{subjects},score\na,a,2\n", "attacks.csv")).scores[-1] == -2


def test_attacks_on_the_other_groups_subjects_are_left_out_and_counted(file, cli):
    dev, evaluation = file("a a p 3\nb a p 1\n", "dev.txt"), file("c c q 3\nd c q 1\n", "eval.txt")
    everyones = file("a attack x 9\nb attack y 9\nc attack z 9\nd attack w 0\n", "all.txt")
    printed = cli("metrics", dev, evaluation, "--attacks", everyones).stdout
    assert f"with the attacks' scores from {everyones} (column 1 as" in printed
    assert "50.00% (1/2)" in printed and "2 not used (on a subject of the other group)" in printed
    only_devs = file("a attack x 9\n", "devs.txt")
    assert "attacks only the subjects of" in cli("metrics", dev, evaluation, "--attacks", only_devs).stderr
