"""A folder's own split, held-out and closed-set groups, and the account of files."""

import inspect
import random
from collections import Counter
from itertools import combinations, product
from pathlib import Path

import pandas as pd
import pytest

from candy_bio.core.errors import InputError
from candy_bio.database import Candy, open_dataset
from candy_bio.protocols import (
    PadProtocol,
    account_of,
    export_protocol,
    make_pad_protocol,
    make_verification_protocol,
    make_vulnerability_protocol,
    pad_protocols,
    verification_protocols,
)
from candy_bio.protocols.accounting import file_uses, unused_files
from candy_bio.protocols.trials import trial_counts

SPLIT = "{split}/{person}_{species}_{shot}.png"


def touch(names, folder="data"):
    for name in names:
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).touch()


def split_folder(shots="123", **people):
    parts = [(word, *rest) for word, own in people.items() for rest in product(own, ("real", "print"), shots)]
    touch("{}/{}_{}_{}.png".format(*one) for one in parts)


def new(cli, *options, pattern=SPLIT):
    return cli("protocols", "new", "data", "--pattern", pattern, "--anatomy", "finger", "-o", "p", *options)


def rows_by_group(protocol):
    if isinstance(protocol, PadProtocol):
        return dict(protocol.groups)
    groups = {name: pd.concat([one.references, one.probes]) for name, one in protocol.groups.items()}
    return groups if protocol.train is None else {"train": protocol.train, **groups}


def reopened(folder, is_pad):
    return (pad_protocols if is_pad else verification_protocols)(folder)[0]


def folders_by_group(options):
    groups = rows_by_group(reopened("p", "--pad" in options))
    return {name: {key.partition("/")[0] for key in rows["key"]} for name, rows in groups.items()}


@pytest.mark.parametrize("options", [[], ["--pad"], ["--vulnerability"], ["--all-pairs"]])
@pytest.mark.parametrize("field", ["{split}", "{Group}"])
def test_the_folders_own_split_gives_the_groups(cli, options, field):
    split_folder(Training_set="abc", val="de", TEST="fg")
    assert "gives the groups" in new(cli, *options, pattern=SPLIT.replace("{split}", field)).stdout
    assert folders_by_group(options) == {"train": {"Training_set"}, "dev": {"val"}, "eval": {"TEST"}}


@pytest.mark.parametrize("options", [[], ["--vulnerability"]])
def test_training_people_set_the_threshold_of_a_folder_with_train_and_test(cli, options):
    split_folder(train="abcde", test="fg")
    assert "2 of the 5 training people are held out" in new(cli, *options).stdout
    assert folders_by_group(options) == {"train": {"train"}, "dev": {"train"}, "eval": {"test"}}


@pytest.mark.parametrize("options", [[], ["--pad"], ["--vulnerability"]])
def test_a_split_that_shares_people_is_refused_with_an_offer_that_works(cli, options):
    split_folder("1234", train="abcd", test="abcd")
    refusal = new(cli, *options).stderr
    assert "share 4 of the 4 people (a, b, c and 1 more)" in refusal and "--closed-set" in refusal
    assert "seen in training" in new(cli, *options, "--closed-set").stdout
    groups = folders_by_group(options)
    assert (groups["train"], groups["eval"]) == ({"train"}, {"test"})
    assert "seen in training" in cli("protocols", "show", "p").stdout


@pytest.mark.parametrize(
    ("words", "options", "message"),
    [
        (["train", "test"], ["--split", "1,1,1"], "--split would overrule it"),
        (["train", "test"], ["--closed-set"], "share no person"),
        (["train", "holdout"], [], 'split "holdout" is none of train'),
        (["one", "two"], [], 'split "one" is none of train'),
        (["train", "eval", "test"], [], 'split "eval" and "test" would both be the eval group'),
    ],
)
def test_an_unclear_or_overruled_split_is_refused(cli, words, options, message):
    split_folder(**dict(zip(words, ["abc", "de", "fg"], strict=False)))
    assert message in new(cli, *options).stderr and not Path("p").exists()


def test_a_description_says_what_an_unusual_word_means(cli):
    split_folder(train="abc", eval="de", test="fg")
    Path("data/dataset.toml").write_text(
        f'pattern = "{SPLIT}"\nanatomy = "finger"\nvalues.split.eval = "dev"'
    )
    assert cli("protocols", "new", "data", "-o", "p").stderr == ""
    assert folders_by_group([]) == {"train": {"train"}, "dev": {"eval"}, "eval": {"test"}}


@pytest.mark.parametrize("level", ["{subset}/", "*/", "**/"])
def test_folders_that_look_like_a_split_are_not_divided_again_without_a_word(cli, level):
    split_folder(Train="abc", test="de")
    assert "Train, test look like a split" in new(cli, pattern=SPLIT.replace("{split}/", level)).stdout


def test_a_pattern_without_the_folders_of_a_split_is_told_to_name_them(cli):
    split_folder(train="abc", test="de")
    assert "begin the pattern with {split}/" in new(cli, pattern=SPLIT.removeprefix("{split}/")).stderr


def test_a_closed_set_with_one_test_image_gets_advice_that_works(cli):
    touch(
        f"{'test' if shot == 4 else 'train'}/{person}_{shot}.png"
        for person, shot in product("abcd", range(5))
    )
    pattern = "{split}/{person}_{shot}.png"
    assert "give --probe-where split=test" in new(cli, "--closed-set", pattern=pattern).stderr
    assert "20 files: 16 enrol, 4 probe" in new(cli, "--probe-where", "split=test", pattern=pattern).stdout


def test_where_takes_the_words_that_the_paths_use(cli):
    touch(f"{person}_{hand}_{shot}.png" for person, hand, shot in product("ab", "LR", "12"))
    shown = new(cli, "--where", "hand=L", pattern="{person}_{hand}_{shot}.png").stdout
    assert "hand left" in shown and "8 files: 2 enrol, 2 probe, 4 not used" in shown


@pytest.mark.parametrize(("enrol", "is_noted"), [(2, False), (3, True)])
def test_mated_trials_within_one_of_several_visits_are_noted(cli, enrol, is_noted):
    touch(f"{person}_{visit}_{shot}.png" for person, visit, shot in product("ab", "12", "12"))
    shown = new(cli, "--enrol", enrol, pattern="{person}_{visit}_{shot}.png").stdout
    assert ("2 subjects of dev have a reference and a probe from the same visit" in shown) == is_noted


@pytest.mark.parametrize(
    ("visits", "shots", "is_noted"), [("12", "12", True), ("12", "1", False), ("1", "12", False)]
)
def test_all_pairs_within_one_of_several_visits_are_noted(cli, visits, shots, is_noted):
    touch(f"{person}_{visit}_{shot}.png" for person, visit, shot in product("ab", visits, shots))
    shown = new(cli, "--all-pairs", pattern="{person}_{visit}_{shot}.png").stdout
    assert "Wrote" in shown and ("mated pairs of dev are from the same visit" in shown) == is_noted


def test_what_a_description_does_not_use_is_named(cli):
    touch(f"{person}_L_{shot}.png" for person, shot in product("ab", "12"))
    pattern = "{person}_{hand}_{shot}.png"
    Path("data/people.csv").write_text("person,hand,age\na,right,30\nz,left,40\n")
    Path("data/dataset.toml").write_text(f'pattern = "{pattern}"\nanatomy = "finger"\npeople = "people.csv"')
    shown = cli("protocols", "new", "data", "-o", "described").stdout
    assert "no row for b," in shown and "a row for z," in shown and "the same fields: hand." in shown
    assert "keys of dataset.toml are not used: people." in new(cli, pattern=pattern).stdout


def test_a_field_that_chooses_the_references_is_no_split(cli):
    split_folder(train="ab", test="ab")
    assert "6 references, 6 probes" in new(cli, "--enrol-where", "split=train").stdout


def test_a_fifth_of_the_training_people_are_held_out():
    rows = pd.DataFrame(product(map(str, range(100)), (1, 2)), columns=["person", "shot"])
    rows = rows.assign(key=rows.index.astype(str), source=None)
    groups = rows_by_group(make_verification_protocol(rows, anatomy="finger", split=(70, 0, 30)))
    assert {name: own["person"].nunique() for name, own in groups.items()} == {
        "train": 56,
        "dev": 14,
        "eval": 30,
    }


def test_a_closed_set_divides_each_subjects_captures_and_never_one_capture():
    protocol = make_verification_protocol(Candy(subjects=3), closed_set=True, split=(1, 2, 2))
    for name, rows in rows_by_group(protocol).items():
        captures = rows.groupby("subject_id")["capture"].nunique()
        assert captures.tolist() == [1 if name == "train" else 2] * 6
    everything = pd.concat(rows_by_group(protocol), names=["part"]).reset_index()
    assert everything.groupby(["subject_id", "capture"])["part"].nunique().max() == 1


def test_a_closed_set_refuses_one_picture_in_two_groups(cli):
    touch(f"{person}_{shot}.png" for person, shot in product("abc", range(8)))
    assert new(cli, "--closed-set", pattern="{person}_{shot}.png").stderr == ""
    evaluated = pd.read_csv("p/eval/for_probing.csv")
    training = pd.read_csv("p/train/for_background_model.csv")
    pd.concat([training, evaluated[:1][training.columns]]).to_csv(
        "p/train/for_background_model.csv", index=False
    )
    assert "must not share images" in cli("protocols", "show", "p").stderr


def test_the_account_follows_the_folder_and_the_lists(cli):
    touch([*(f"{person}_{shot}.png" for person, shot in product("ab", "123")), "notes.txt", "film.avi"])
    new(cli, pattern="{person}_{shot}.png")
    touch(["later.png"])
    Path("data/link.png").symlink_to("a_1.png")
    pd.read_csv("p/dev/for_probing.csv")[:-1].to_csv("p/dev/for_probing.csv", index=False)
    expected = "8 files: 2 enrol, 3 probe, 2 not used (in no list), 1 not used (no pattern matches them)"
    assert expected in cli("protocols", "show", "p").stdout


def test_a_users_own_lists_of_these_names_are_not_read(study):
    for name in ("spare.csv", "unused.csv"):
        study.write_list(name, ["a remark"], "remark")
    (protocol,) = verification_protocols(
        study.root / "protocol", data=study.root / "images", anatomy="finger"
    )
    assert protocol.spare is None and account_of(protocol).left_out == {"in no list": 12}


@pytest.mark.parametrize(
    ("options", "note"),
    [
        (["--seed", 3], "--seed has no effect"),
        (["--enrol", "each"], "has one enrolment image"),
        (["--enrol", 2], "1 subjects of dev have fewer than 2 images"),
        (["--impostors", 5], "may meet only 2 references"),
    ],
)
def test_an_option_that_the_data_cannot_meet_says_so(cli, options, note):
    touch([*(f"{person}_{shot}.png" for person, shot in product("ab", "123")), "c_1.png"])
    assert note in new(cli, *options, pattern="{person}_{shot}.png").stdout


def test_show_says_which_options_change_nothing(cli):
    options = ["--subjects", 4, "--seed", 0, "--impostors", 3]
    assert (
        "no effect" not in (shown := cli("protocols", "show", "P5", *options).stdout)
        and "is for" not in shown
    )
    cli("protocols", "export", "P5", "p", "--subjects", 4)
    shown = cli("protocols", "show", "p", *options[2:]).stdout
    assert "--seed has no effect" in shown and "--impostors is for P1 to P8" in shown


@pytest.mark.parametrize(
    "name", ["P2", "candy/a-to-b", "candy/vulnerability", "dorsal/artefact1-to-2", "dorsal/vulnerability"]
)
def test_a_built_in_protocol_accounts_for_every_frame_also_when_exported(name, tmp_path):
    is_pad = name in ("candy/a-to-b", "dorsal/artefact1-to-2")
    (protocol,) = (pad_protocols if is_pad else verification_protocols)(name, subjects=4)
    frames = (
        4 * 2 * 12 if "dorsal" in name else len(Candy(part=1 if name == "P2" else 2, subjects=4).catalogue)
    )
    export_protocol(protocol, tmp_path / "p")
    assert account_of(protocol).total == frames
    assert account_of(reopened(tmp_path / "p", is_pad)) == account_of(protocol)


def random_options(rng, kind, has_own_split):
    """A value for every option of this kind of protocol, so that a new option must be added here."""
    choices = {
        "split": [None, (1, 1, 1), (7, 0, 3), (0, 1, 1), (1, 1, 0), (0, 1, 0), (1, 0, 0), (1, 2, 5)],
        "closed_set": [False, True],
        "where": [None, None, {"hand": "L"}, {"visit": [1, 2]}, {"camera": "b"}],
        "enrol_where": [None, None, {"visit": 1}, {"shot": [0, 1]}, {"camera": "a"}],
        "probe_where": [None, None, None, {"visit": 2}],
        "unenrolled": [0, 0.3],
        "subject": [None, None, ["person"]],
        "enrol": [None, 1, 2, "each"],
        "impostors": ["all", 2],
        "all_pairs": [False, False, False, True],
        "seed": range(99),
    }
    names = inspect.signature(kind).parameters.keys() - {"data", "anatomy", "name"}
    options = {name: rng.choice(choices[name]) for name in sorted(names)}
    if has_own_split:
        options["split"] = None
    if options.get("all_pairs"):
        options |= {
            "enrol_where": None,
            "probe_where": None,
            "unenrolled": 0,
            "enrol": None,
            "impostors": "all",
        }
    return options


def paths_in(folder, *patterns):
    lists = [pd.read_csv(path) for pattern in patterns for path in folder.glob(pattern)]
    return [path for table in lists for path in table["path"]]


@pytest.mark.parametrize("seed", range(12))
def test_each_file_is_accounted_for_once_and_only_a_closed_set_shares_people(seed, tmp_path):
    rng = random.Random(seed)
    kind = [make_verification_protocol, make_pad_protocol, make_vulnerability_protocol][seed % 3]
    has_own_split, shares_people = seed % 4 > 1, seed % 4 == 3
    files = ["stray.png"]
    cameras = "ab" if seed % 5 == 0 else "b"
    for *fields, shot in product(range(9), "LR", ("real", "print"), cameras, "123", range(4)):
        person = fields[0]
        folder = ["train", "test"][(shot if shares_people else person) % 2] if has_own_split else "all"
        if rng.random() < 0.9:
            files.append(f"{folder}/{'_'.join(map(str, fields))}_{shot}.png")
    touch(files, tmp_path / "data")
    pattern = "{split}/{person}_{hand}_{species}_{camera}_{visit}_{shot}.png"
    dataset = open_dataset(tmp_path / "data", pattern=pattern, anatomy="finger")

    made = 0
    for _ in range(60):
        if made == 3:
            break
        options = random_options(rng, kind, has_own_split)
        try:
            protocol = kind(dataset, **options)
        except InputError as error:
            # A refusal must be about the options. The check for leaks must have nothing to find.
            assert "must not" not in str(error), options
            continue
        made += 1
        written = tmp_path / str(made)
        export_protocol(protocol, written)
        # The written lists are read without candy-bio, as an independent check.
        listed = paths_in(written, "*/for_[epb]*.csv", "train.csv", "dev.csv", "eval.csv", "pad/*.csv")
        assert {*listed, *paths_in(written, "unused.csv")} == set(files), options
        if kind is not make_vulnerability_protocol:  # whose detector lists images that never probe
            assert sorted({*listed}) == sorted(file_uses(protocol)), options
        for one in (protocol, reopened(tmp_path / str(made), kind is make_pad_protocol)):
            uses, reasons, account = file_uses(one), unused_files(one), account_of(one)
            assert sorted([*uses, *reasons]) == sorted(files), options
            assert (account.used, account.left_out) == (Counter(uses.values()), Counter(reasons.values()))
            assert account == account_of(protocol) and one.closed_set == options["closed_set"]

            groups = rows_by_group(one)
            for name, rows in one.pad.groups.items() if getattr(one, "pad", None) else ():
                name = "dev" if name == "train" and one.train is None else name
                groups[name] = pd.concat([groups[name], rows])
            for first, second in combinations(groups.values(), 2):
                assert not set(first["key"]) & set(second["key"])
                assert one.closed_set or not set(first["person"]) & set(second["person"])
    assert made == 3


def test_one_command_gives_the_protocol_across_two_real_visits(cli, real_data):
    folder = real_data / "dorsal_two_visits"
    options = (
        "--pattern {person}_{hand}_{visit}_{shot}.png --anatomy dorsal --enrol-where visit=1 --split 0,100,0"
    )
    made = cli("protocols", "new", folder / "images", *options.split(), "-o", "p")
    assert "949 files: 543 enrol, 406 probe\n" in made.stdout
    dev = verification_protocols("p")[0].groups["dev"]
    assert trial_counts(dev) == (1621, 218837, 0)
    for rows, name in ((dev.references, "for_enrolling.csv"), (dev.probes, "for_probing.csv")):
        assert set(rows["key"]) == set(pd.read_csv(folder / "protocols/across/dev" / name)["path"])
