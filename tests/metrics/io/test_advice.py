"""The options that a refusal offers give the right value, and an option that does not apply is refused."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from candy_bio.core.errors import InputError
from candy_bio.core.labels import ATTACK, MATED, NON_MATED
from candy_bio.metrics import add_attacks, read_score_lists, read_scores, score_embeddings
from candy_bio.runs.sources import list_sources
from candy_bio.scripts.app import app

_rng = np.random.default_rng(0)
GOOD = np.arange(30) % 3 == 0
SCORES = np.clip(_rng.normal(0.3 + 0.4 * GOOD, 0.15), 0.01, 0.99).round(3)
FILES = [f"p{row}.png" for row in range(30)]
TIMES = _rng.uniform(5, 9, 30).round(2)


def offers(read, *arguments, **options):
    """The table that each offer of the refusal gives, by the offer's condition."""
    with pytest.raises(InputError) as refusal:
        read(*arguments, **options)
    tables = {}
    for condition, text in re.findall(r"^  if (.*): (--.*)$", str(refusal.value), re.MULTILINE):
        words = shlex.split(text.replace("=", " "))
        given = {
            name[2:].replace("-", "_"): value for name, value in zip(words[::2], words[1::2], strict=True)
        }
        tables[condition] = read(*arguments, **options | given)
    return tables


def is_right(table):
    """Whether it has the true classes, with the scores in their true order."""
    ranks_agree = np.array_equal(np.argsort(table.scores, stable=True), np.argsort(SCORES, stable=True))
    return ranks_agree and np.array_equal(table.kinds == MATED, GOOD)


@pytest.fixture
def save(tmp_path):
    def write(name="s.csv", header=True, **columns):
        pd.DataFrame(columns).to_csv(tmp_path / name, index=False, header=header)
        return tmp_path / name

    return write


@pytest.mark.parametrize("score", ["score", "output"])
@pytest.mark.parametrize("one_is_attack", [False, True])
@pytest.mark.parametrize("rises_for_attacks", [False, True])
@pytest.mark.parametrize("kind", [int, bool])
def test_a_detectors_bare_labels_are_offered_both_ways(save, score, one_is_attack, rises_for_attacks, kind):
    columns = {
        "label": (GOOD ^ one_is_attack).astype(kind),
        score: 1 - SCORES if rises_for_attacks else SCORES,
    }
    tables = offers(read_scores, save(**columns), pad=True)
    assert len(tables) == 2
    for condition, table in tables.items():
        assert is_right(table) == (("1 means an attack" in condition) == one_is_attack)


@pytest.mark.parametrize("positive_is_attack", [False, True])
def test_a_detectors_positive_class_is_offered_both_ways(save, positive_is_attack):
    path = save(label=np.where(GOOD ^ positive_is_attack, "positive", "negative"), score=SCORES)
    tables = offers(read_scores, path, pad=True)
    assert len(tables) == 2
    for condition, table in tables.items():
        assert is_right(table) == (("positive means an attack" in condition) == positive_is_attack)


def test_a_species_column_leaves_one_way_to_read_bare_labels(save):
    path = save(label=~GOOD * 1, attack_type=np.where(GOOD, "live", "print"), score=1 - SCORES)
    (table,) = offers(read_scores, path, pad=True).values()
    assert is_right(table) and list(table.species()) == ["print"]


@pytest.mark.parametrize(
    "labels", [{"is_genuine": GOOD * 1}, {"is_attack": ~GOOD * 1}, {"label": np.where(GOOD, "real", "fake")}]
)
def test_labels_that_say_which_is_the_attack_are_not_asked_about(save, labels):
    assert is_right(read_scores(save(**labels, score=SCORES), pad=True))


def test_bare_labels_in_a_file_of_their_own_are_offered_both_ways(save):
    key = save("labels.txt", header=False, label=~GOOD * 1)
    tables = offers(read_scores, save(header=False, score=1 - SCORES), key=key, pad=True)
    assert [is_right(table) for table in tables.values()] == [True, False]


def test_either_output_of_a_softmax_is_offered_in_its_own_direction(save):
    path = save(label=np.where(GOOD, "real", "fake"), p_fake=1 - SCORES, p_real=SCORES)
    assert [is_right(table) for table in offers(read_scores, path, pad=True).values()] == [True, True]


@pytest.mark.parametrize(
    ("columns", "header", "right"),
    [
        ({"answer": GOOD * 1, "value": SCORES, "ms": TIMES}, True, "value is the score"),
        ({"ms": TIMES, "label": GOOD * 1, "score": SCORES}, False, "column 3 is the score"),
        ({"label": GOOD * 1, "similarity": SCORES, "dist": 1 - SCORES}, True, ""),
        (
            {"who": np.arange(30) % 4, "whom": (np.arange(30) + ~GOOD) % 4, "score": SCORES},
            True,
            "who equals",
        ),
    ],
)
def test_the_offer_whose_condition_is_true_gives_the_right_table(save, columns, header, right):
    tables = offers(read_scores, save(header=header, **columns))
    assert {is_right(table) for condition, table in tables.items() if right in condition} == {True}


def test_files_that_may_both_name_their_trials_are_never_paired_by_order(save):
    key = save("key.csv", utterance=FILES[::-1], label=GOOD[::-1] * 1)
    (table,) = offers(read_scores, save(utterance=FILES, score=SCORES), key=key).values()
    assert is_right(table[::-1])


def test_each_column_of_numbers_in_a_list_is_offered(save):
    paths = [
        save(f"{side}.csv", False, score=SCORES[side == GOOD], ms=TIMES[side == GOOD]) for side in (1, 0)
    ]
    tables = offers(read_score_lists, *paths)
    assert tables["column 1 is the score"].scores.tolist() == [*SCORES[GOOD], *SCORES[~GOOD]]


@pytest.mark.parametrize(
    ("names", "header"),
    [
        (["f0", "f1", "f2", "weight"], True),
        (["f0", "f1", "f2", "sensor2"], True),
        (["u", "v", "w", "x"], True),
        (list("abcd"), False),
    ],
)
def test_a_column_that_may_not_be_a_feature_is_offered_both_ways(save, names, header):
    values, subjects = np.c_[_rng.normal(size=(30, 3)), np.arange(30) % 7], np.arange(30) // 3
    tables = offers(
        score_embeddings, save(header=header, **dict(zip(names, values.T, strict=True))), subjects
    )
    assert tables["features"].scores == pytest.approx(score_embeddings(values, subjects).scores)
    assert tables["not features"].scores == pytest.approx(score_embeddings(values[:, :3], subjects).scores)


@pytest.mark.parametrize("name", ["y", "index"])
def test_a_measurement_that_is_named_as_metadata_is_not_dropped(save, name):
    values, subjects = _rng.normal(size=(30, 3)), np.arange(30) // 3
    path = save(**dict(zip(("thumb", name, "ring"), values.T, strict=True)), subject=subjects)
    tables = offers(score_embeddings, path)
    assert tables["features"].scores == pytest.approx(score_embeddings(values, subjects).scores)


def test_whole_measurements_with_one_called_index_are_offered_both_ways(save):
    lengths, subjects = _rng.integers(50, 90, size=(30, 3)), np.arange(30) // 3
    path = save(**dict(zip(("thumb", "index", "ring"), lengths.T, strict=True)), subject=subjects)
    tables = offers(score_embeddings, path)
    assert tables["features"].scores == pytest.approx(score_embeddings(lengths, subjects).scores)


def test_a_bounding_box_beside_features_is_offered_both_ways(save):
    values, subjects = _rng.normal(size=(30, 3)), np.arange(30) // 3
    box = dict(zip(("x1", "y1", "x2", "y2"), _rng.integers(1, 400, size=(4, 30)), strict=True))
    tables = offers(score_embeddings, save(**box, **pd.DataFrame(values).add_prefix("f")), subjects)
    assert tables["not features"].scores == pytest.approx(score_embeddings(values, subjects).scores)


def test_shuffled_labels_in_a_stored_array_are_offered_both_ways(tmp_path):
    values, subjects = _rng.normal(size=(30, 3)), _rng.permutation(30) // 3
    np.save(tmp_path / "e.npy", np.c_[values, subjects])
    tables = offers(score_embeddings, tmp_path / "e.npy", subjects)
    assert tables["not features"].scores == pytest.approx(score_embeddings(values, subjects).scores)


@pytest.mark.parametrize("name", ["e.npy", "e.txt"])
@pytest.mark.parametrize("labels_first", [False, True])
def test_sorted_labels_beside_counts_are_offered_both_ways(tmp_path, name, labels_first):
    counts, subjects = _rng.integers(1, 50, size=(30, 4)), np.arange(30) // 3
    write = np.save if name == "e.npy" else np.savetxt
    write(tmp_path / name, np.c_[subjects, counts] if labels_first else np.c_[counts, subjects])
    tables = offers(score_embeddings, tmp_path / name, subjects)
    assert tables["not features"].scores == pytest.approx(score_embeddings(counts, subjects).scores)


def test_whole_scores_beside_times_are_offered_for_labels_in_order(save):
    key = save("labels.txt", header=False, label=GOOD * 1)
    path = save(header=False, ms=TIMES, score=(SCORES * 1000).round().astype(int))
    assert is_right(offers(read_scores, path, key=key)["column 2 is the score"])


def test_a_key_with_two_columns_that_could_be_labels_is_offered_both_ways(save):
    key = save("key.txt", header=False, label=np.where(GOOD, "target", "nontarget"), hard=TIMES > 7)
    tables = offers(read_scores, save(header=False, score=SCORES), key=key)
    assert {is_right(table) for text, table in tables.items() if "column 1 is the label" in text} == {True}


@pytest.mark.parametrize(("shape", "kind"), [((6, 6), "matrix"), ((9, 4), "matrix"), ((3, 3), "scores")])
def test_labels_go_with_a_matrix_if_a_row_has_more_than_two_ids_and_a_score(tmp_path, shape, kind):
    np.savetxt(tmp_path / "s.txt", _rng.normal(size=shape))
    ((source,),) = list_sources([tmp_path / "s.txt"], [], [], labels=[tmp_path / "labels.txt"])
    assert source.kind == kind


def python_in(refusal):
    return "\n".join(line.strip() for line in str(refusal.value).splitlines()[-2:])


@pytest.mark.parametrize(
    "text", ["score,label\n0.9,1\n0.1,2\n0.5,0\n", "a 1 2 0.9\na 1 b 2 0.1\nb 1 a 2 0.5\n"]
)
def test_the_python_for_a_rare_layout_writes_a_file_that_is_read(tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.txt").write_text(text)
    with pytest.raises(InputError) as refusal:
        read_scores("s.txt")
    exec(python_in(refusal), {"mated": [0.9], "non_mated": [0.1, 0.5]})
    assert read_scores("new.csv").kinds.tolist() == [MATED, NON_MATED, NON_MATED]


@pytest.mark.parametrize("row", ['a,"[1.5, 2.5, 3.5]"', "a;[1.5, 2.5, 3.5]", "a,[1.5 2.5 3.5]"])
def test_the_python_for_embeddings_in_one_cell_writes_a_file_that_is_read(tmp_path, monkeypatch, row):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "e.csv").write_text(f"label{row[1]}embedding\n" + f"{row}\n" * 9)
    with pytest.raises(InputError) as refusal:
        score_embeddings("e.csv")
    exec(python_in(refusal), {"features": [[1, 0], [3, 4], [0, 1]], "subjects": ["a", "a", "b"]})
    assert score_embeddings("new.npz").scores == pytest.approx([0.6, 0, 0.8])


def test_the_advice_for_a_file_of_attacks_goes_through_convert(save, tmp_path):
    table = read_scores(save(label=GOOD * 1, score=SCORES))
    attacks = save("attacks.csv", label=np.where(GOOD, "genuine", "attack"), value=SCORES)
    with pytest.raises(InputError, match="candy-bio convert") as refusal:
        add_attacks(table, attacks)
    option = re.search(r"--columns \S+score", str(refusal.value))[0].split()
    CliRunner().invoke(app, ["convert", str(attacks), "-o", str(tmp_path / "new.csv"), *option])
    joined = add_attacks(table, tmp_path / "new.csv")
    assert joined.scores[joined.kinds == ATTACK].tolist() == SCORES[~GOOD].tolist()


@pytest.mark.parametrize(
    ("command", "option"),
    [
        ("metrics s.csv --features 1-2", "--features"),
        ("metrics s.csv --metric cosine", "--metric"),
        ("metrics s.csv --key-columns label", "--key-columns"),
        ("metrics s.csv --probe-labels s.csv", "--probe-labels"),
        ("metrics s.csv --key s.csv --labels s.csv", "--labels"),
        ("metrics --embeddings s.csv --columns score", "--columns"),
        ("metrics --mated s.csv --non-mated s.csv --labels s.csv", "--labels"),
        ("metrics run --pad", "--pad"),
        ("metrics run --pad-threshold 0.5", "--pad-threshold"),
        ("compare run run --columns label,score", "--columns"),
        ("fuse s.csv s.csv --eval s.csv --eval s.csv --seed 3", "--seed"),
        ("plot hist s.csv -o p.png --no-bands", "--no-bands"),
        ("plot det s.csv -o p.png --rank 1", "--rank"),
        ("plot det s.csv -o p.png --quality score", "--quality"),
        ("plot det s.csv -o p.png -c eer -c fmr=1%", "--criterion"),
        ("plot cmc s.csv -o p.png -c eer", "--criterion"),
        ("plot epc s.csv s.csv -o p.png --attacks s.csv", "--attacks"),
        ("plot hist s.csv -o p.png --pad-threshold 0", "--pad-threshold"),
    ],
)
def test_an_option_that_does_not_apply_is_refused_by_name(matcher_folder, monkeypatch, command, option):
    monkeypatch.chdir(matcher_folder)
    error = CliRunner().invoke(app, command.split()).exception
    assert isinstance(error, InputError) and option in str(error)


@pytest.fixture(scope="module")
def matcher_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("matcher")
    pd.DataFrame({"label": GOOD * 1, "score": SCORES}).to_csv(folder / "s.csv", index=False)
    assert (
        CliRunner().invoke(app, ["metrics", str(folder / "s.csv"), "-o", str(folder / "run")]).exit_code == 0
    )
    return folder
