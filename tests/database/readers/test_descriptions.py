import os
from itertools import product

import h5py
import numpy as np
import pytest

from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.database import Candy, ImageFile, open_dataset, presentations
from candy_bio.database.readers.patterns import common_patterns, compile_pattern
from candy_bio.protocols import make_verification_protocol


@pytest.mark.parametrize(
    ("pattern", "path", "fields"),
    [
        (
            "{person}/{finger}_{shot}.bmp",
            "7/L_Fore_01.BMP",
            {"person": "7", "finger": "L_Fore", "shot": "01"},
        ),
        ("{person}_{side}{shot}.*", "a b_L12.png", {"person": "a b", "hand": "L", "shot": "12"}),
        ("{person:3}{shot}.png", "00712.png", {"person": "007", "shot": "12"}),
        (r"**\{person}\{person} (*).png", "x/y/4/4 (copy).png", {"person": "4"}),
        ("{person}/{person}.png", "4/5.png", None),
        ("{person}_{hand:L|R}.png", "4_X.png", None),
        ("{person}.png", "a/b.png", None),
    ],
)
def test_patterns(pattern, path, fields):
    match = compile_pattern(pattern).fullmatch(path)
    assert (match and match.groupdict()) == fields


@pytest.mark.parametrize("pattern", ["../{person}.png", "/{person}.png", "{person.png", "{}.png", "*a" * 9])
def test_bad_patterns_are_refused(pattern):
    with pytest.raises(InputError, match="pattern"):
        compile_pattern(pattern)


def test_an_outline_is_a_pattern_that_matches_its_files():
    files = [f"s{p}/{p}_{hand}_{n}.png" for p, hand, n in product(("01", "02"), ("left", "right"), "123")]
    (form, count, _), other = common_patterns([*files, "notes.txt"])
    assert (form, count) == ("s{field1:d}/{field1:d}_{field2:left|right}_{field3:d}.png", 12)
    assert other == ("notes.txt", 1, "notes.txt")
    assert all(map(compile_pattern(form).fullmatch, files))


def test_opening_reads_no_file_and_skips_litter(images, monkeypatch):
    folder = images(["x/10/L_1.png", "x/9/r_2.PNG", "x/9/._r_2.png", "__MACOSX/9/L_1.png", "x/9/odd.png"])
    (folder / "x/loop").symlink_to(folder)
    monkeypatch.setattr("candy_bio.database.readers.images._opened", None)
    dataset = open_dataset(folder, pattern="{person}/{hand}_{capture}.png")
    assert dataset.catalogue.drop(columns="source").to_numpy().tolist() == [
        ["x/9/r_2.PNG", "9", "right", 2],
        ["x/10/L_1.png", "10", "left", 1],
    ]
    assert dataset.unmatched == ["x/9/odd.png"]


def test_two_copies_of_a_layout_are_not_merged(images):
    with pytest.raises(InputError, match=r"several folders \(full/, roi/\)"):
        open_dataset(images(["full/1/1.png", "roi/1/1.png"]), pattern="{person}/{shot}.png")


def test_a_name_that_is_not_utf8_is_named(images):
    with pytest.raises(InputError, match="not UTF-8"):
        open_dataset(images([os.fsdecode(b"caf\xe9.png")]), pattern="{person}.png")


def test_values_people_and_annotations(images, tmp_path):
    folder = images(["004/4_a.png", "4/2_b.png"])
    (folder / "people.csv").write_text("ID;Age Group\n4;old\n")
    (tmp_path / "dataset.toml").write_text(
        'root = "data"\nanatomy = "Finger"\npattern = "{person}/{finger}_{kind}.png"\npeople = "people.csv"\n'
        'annotation = "roi/{path}.txt"\n[values]\nkind = {A = {species = "real"}, b = {species = "wax"}}\n'
        'finger = {04 = {hand = "R", finger = "index"}}'
    )
    dataset = open_dataset(tmp_path)
    rows = dataset.catalogue.set_index("key")
    assert (
        dataset.anatomy == "finger" and set(rows["person"]) == {"004"} and set(rows["age_group"]) == {"old"}
    )
    assert rows.loc["004/4_a.png", ["hand", "finger", "species"]].tolist() == ["right", "index", ""]
    assert rows.loc["4/2_b.png", "source"] == ImageFile(f"{folder}/4/2_b.png", f"{folder}/roi/4/2_b.txt")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('patern = "{person}.png"', "patern"),
        ('pattern = "{shot}.png"', "person"),
        ('pattern = "{person}.bmp"', r"holds files such as 1\.png"),
        ('format_version = 2\npattern = "{person}.png"', "newer"),
        ('pattern = "{person}.png"\nannotation = "../{person}.txt"', "outside"),
        ('pattern = "{person}.png"\nfields = {light = [0, 0]}', "light must be"),
        ('pattern = "{person}.png"\nfields = {wavelength = "850nm"}', "whole number"),
        ('pattern = "{person}.png"\nfields = {role = "nir"}', "role"),
        ('pattern = "{person}\\x.png"', "single quotes"),
    ],
)
def test_a_wrong_description_says_what_is_wrong(images, text, message):
    folder = images(["1.png"])
    (folder / "dataset.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        open_dataset(folder)


def test_frames_within_hdf5_files_of_another_layout(tmp_path):
    for person, count in (("1", 4), ("2", 3)):
        with h5py.File(tmp_path / f"{person}_left.hdf5", "w") as file:
            file["left/nir"] = np.arange(count, dtype=np.uint16)[:, None, None] + np.zeros((2, 3), np.uint16)
    (tmp_path / "dataset.toml").write_text(
        'pattern = "{person}_{camera}.hdf5"\npublished = "candy"\n'
        'fields = {hand = "right", capture = 1, wavelength = 850, role = "photometric"}\nframes = [\n'
        '{dataset = "{camera}/nir", index = 0, role = "vein"},\n'
        + "".join(f'{{dataset = "{{camera}}/nir", index = {n}, light = [{n}, 0, 4]}},\n' for n in (1, 2, 3))
        + "]"
    )
    dataset = Candy(tmp_path)
    whole, short = presentations(dataset.catalogue, "left")["source"]
    assert dataset.origin.published == "candy"
    assert whole.load().images[:, 0, 0].tolist() == [1, 2, 3] and list(whole.load().bands) == [850]
    np.testing.assert_allclose(whole.load().lights[2], [0.6, 0, 0.8])
    with pytest.raises(AcquisitionError, match="missing frames"):
        short.load()


def test_a_folder_is_set_by_the_environment_or_the_config_file(images, tmp_path, monkeypatch):
    images(["001/L_Fore/01.bmp"], folder="one"), images(["002/L_Fore/01.bmp"], folder="two")
    monkeypatch.setenv("CANDY_BIO_CONFIG", str(tmp_path / "config.toml"))
    with pytest.raises(InputError, match="CANDY_BIO_DATA_MMCBNU"):
        open_dataset(name="mmcbnu")
    (tmp_path / "config.toml").write_text('[datasets]\nMMCBNU = "one"\ncandy = "gone"')
    assert open_dataset(name="mmcbnu").catalogue["person"].tolist() == ["001"]
    with pytest.raises(InputError, match="gone does not exist"):
        Candy()
    monkeypatch.setenv("CANDY_BIO_DATA_MMCBNU", str(tmp_path / "two"))
    assert open_dataset(name="mmcbnu").catalogue["person"].tolist() == ["002"]


@pytest.mark.parametrize("text", ['[datasets]\ncandi = "x"', 'candy = "x"', "[datasets]\ncandy = 1"])
def test_a_slip_in_the_config_file_never_falls_back_on_the_simulator(tmp_path, monkeypatch, text):
    monkeypatch.setenv("CANDY_BIO_CONFIG", str(tmp_path / "config.toml"))
    (tmp_path / "config.toml").write_text(text)
    with pytest.raises(InputError, match=r"config\.toml"):
        Candy()


def test_spellings_of_one_name_are_one_name(images):
    folder = images(["Ann/1_Print_1.png", "ann /01_print_2.png"])
    catalogue = open_dataset(folder, pattern="{person}/{finger}_{species}_{shot}.png").catalogue
    assert catalogue[["person", "finger", "species"]].to_numpy().tolist() == [["ann", "01", "print"]] * 2


def test_a_field_that_may_name_the_finger_is_asked_about(images):
    folder = images(
        f"{p}/{side}{digit}_{n}.png" for p in "12" for side in "LR" for digit in "ab" for n in "12"
    )
    dataset = open_dataset(folder, pattern="{person}/{side:1}{digit}_{n}.png", anatomy="finger")
    with pytest.raises(InputError, match="--subject person,hand,digit"):
        make_verification_protocol(dataset)
    protocol = make_verification_protocol(dataset, subject=["side", "digit"], where={"side": "left"})
    assert set(protocol.groups["dev"].probes["subject_id"]) == {f"{p}_left_{d}" for p in "12" for d in "ab"}
    with pytest.raises(InputError, match=r"only digits match \{session"):
        open_dataset(folder, pattern="{person}/{session}_{n}.png")


def test_the_people_file_is_found_beside_the_description_and_never_passed_over(images, tmp_path):
    images(["a_1.png"])
    (tmp_path / "dataset.toml").write_text(
        'root = "data"\npattern = "{person}_{shot}.png"\npeople = "who.csv"'
    )
    with pytest.raises(InputError, match=f"no {tmp_path}/who.csv or {tmp_path}/data/who.csv"):
        open_dataset(tmp_path)
    (tmp_path / "who.csv").write_text("person,gender\nA,f\n")
    assert open_dataset(tmp_path).catalogue["gender"].tolist() == ["f"]
    (tmp_path / "who.csv").write_text("person,gender\ns_a,f\n")
    with pytest.raises(InputError, match="names none of the data's people: it has s_a, and the paths have a"):
        open_dataset(tmp_path)


def test_a_word_of_ones_own_may_stand_for_a_usual_word(images):
    folder = images(["1/orig_a.png", "1/wax_b.png"])
    (folder / "dataset.toml").write_text(
        'pattern = "{person}/{species}_{hand}.png"\n'
        '[values]\nspecies = {orig = "Real"}\nhand = {a = "L", b = "rh"}'
    )
    rows = open_dataset(folder).catalogue.sort_values("key")
    assert rows[["species", "hand"]].to_numpy().tolist() == [["", "left"], ["wax", "right"]]
