from pathlib import Path

import cv2
import h5py
import numpy as np
import pytest

from candy_bio import AcquisitionError
from candy_bio.database import Candy, check_folder, open_dataset, presentations
from candy_bio.database.public import papers
from candy_bio.protocols import export_protocol, pad_protocols, verification_protocols


@pytest.fixture
def two_captures(monkeypatch):
    """A simulator of two captures a hand and one species, which is quick to write."""
    whole = papers._simulated_catalogue

    def fewer(*arguments):
        rows = whole(*arguments)
        return rows[(rows["capture"] <= 2) & rows["species"].isin(["", "B3", "artefact1"])]

    monkeypatch.setattr(papers, "_simulated_catalogue", fewer)


@pytest.mark.parametrize("form", [[], ["--images"]])
def test_simulated_data_reads_back_the_same_and_still_says_so(cli, tmp_path, two_captures, form):
    few = "--subjects", 2, "--hand", "right", "--camera", "left"
    assert cli("database", "simulate", "sim", *few, *form).returncode == 0
    (lazy,), (stored,) = verification_protocols("P6", subjects=2), verification_protocols("P6", data="sim")
    export_protocol(lazy, "exported")
    for other in (stored, *verification_protocols("exported", data="sim")):
        assert other.origin.simulated and "simulated" in other.origin.description
        made, reread = lazy.groups["dev"], other.groups["dev"]
        assert made.pairs.equals(reread.pairs) and made.probes["gender"].equals(reread.probes["gender"])
        np.testing.assert_equal(*([source.load() for source in t.probes["source"]] for t in (made, reread)))
    lazy, stored = (pad_protocols(**where)[0].groups["eval"] for where in ({"subjects": 2}, {"data": "sim"}))
    assert lazy["species"].tolist() == stored["species"].tolist()
    np.testing.assert_equal(*(vars(rows["source"].iloc[-1].load()) for rows in (lazy, stored)))
    assert "not overwritten" in cli("database", "simulate", "sim").stderr


def test_simulated_files_say_so_through_any_folder_or_pattern(cli, two_captures):
    cli("database", "simulate", "top/sim", "--part", "dorsal", "--subjects", 2)
    assert pad_protocols("dorsal/artefact1", data="top/sim")[0].origin.simulated
    assert open_dataset("top/sim/001", pattern="{person}/*.png").origin.simulated
    cli("protocols", "new", "top", "--pattern", "{person}/bonafide/{hand}_{shot}.png", "--anatomy", "dorsal")
    assert verification_protocols("top-protocol")[0].origin.simulated
    assert cli("database", "check", "top/sim").returncode == 0


def test_a_capture_that_lacks_frames_stays_as_a_failure():
    rows = Candy(subjects=2).catalogue
    first = (rows["person"] == "001") & (rows["hand"] == "right") & (rows["camera"] == "left")
    lost = (rows["capture"] == 2) | ((rows["capture"] == 3) & (rows["wavelength"] == 950))
    lost |= (rows["capture"] == 4) & (rows["shot"] == 2) & (rows["light_x"] > 0) & (rows["light_y"] > 0)
    rows = rows[~(first & lost)]
    sets = presentations(rows, "left")
    failing = sets[[type(source).__name__ == "Missing" for source in sets["source"]]]
    assert failing[["capture", "shot"]].to_numpy().tolist() == [[2, 1], [3, 1], [3, 2], [4, 2]]
    probes = verification_protocols("P6", data=rows)[0].groups["dev"].probes
    assert probes["capture"][
        [type(source).__name__ == "Missing" for source in probes["source"]]
    ].tolist() == [2, 3]


def test_check_reports_every_problem_in_one_pass(cli, images):
    folder = images(
        ["001/scan.png", *(f"00{person}/L_Fore/0{n}.bmp" for person in "123" for n in "123")][:-1]
    )
    (folder / "001/L_Fore/01.bmp").write_bytes((folder / "001/L_Fore/01.bmp").read_bytes()[:-9])
    cv2.imwrite(str(folder / "001/L_Fore/02.bmp"), np.zeros((6, 8), np.uint8))
    copied = cv2.imread(str(folder / "002/L_Fore/01.bmp"), cv2.IMREAD_GRAYSCALE)
    (folder / "003/L_Fore/01.bmp").write_bytes(cv2.imencode(".png", copied * np.uint16(257))[1].tobytes())
    result = cli("database", "check", folder)
    assert result.returncode == 1
    for line in (
        "files: 8 of the 6,000 expected",
        "001/scan.png",
        "001/L_Fore/01.bmp: truncated",
        "001/L_Fore/02.bmp: blank image",
        "002/L_Fore/01.bmp = 003/L_Fore/01.bmp",
        "person 003, hand left, finger index: 2",
    ):
        assert line in result.stdout


def test_check_outlines_an_unknown_layout(tmp_path):
    for name in ("s01_LH", "s01_RH", "s02_LH"):
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            file["nir/left"] = np.zeros((20, 4, 6), np.uint16)
            file["elsewhere"] = h5py.ExternalLink("other.h5", "/")
    findings = check_folder(tmp_path)
    assert not findings.sound and findings.forms == [("s{field1:d}_{field2:LH|RH}.h5", 3, "s01_LH.h5")]
    assert findings.structure["s01_LH.h5"] == ["elsewhere  link, not followed", "nir/left  (20, 4, 6) uint16"]


def test_list_shows_citations_and_folders(cli, monkeypatch):
    monkeypatch.setenv("CANDY_BIO_DATA_FV_USM", "gone")
    listed = cli("database", "list").stdout
    assert "FV-USM (finger): gone (does not exist)" in listed and "Bhattacharjee" in listed


def test_check_asks_which_species_is_bona_fide(cli, images):
    folder = images([f"{species}/{person}.png" for species in ("orig", "wax") for person in range(4)])
    arguments = "database", "check", folder, "--pattern", "{species}/{person}.png", "--no-match"
    unsaid, said = cli(*arguments), cli(*arguments, "--bona-fide", "orig")
    assert unsaid.returncode == 1 and "Say which species is real with --bona-fide" in unsaid.stdout
    assert said.returncode == 0 and "species (2): (bona fide), wax" in said.stdout
    assert cli(*arguments, "--bona-fide", "origin").returncode == 1


def test_a_listed_capture_whose_file_is_gone_says_so(cli, two_captures):
    cli("database", "simulate", "sim", "--subjects", 2, "--hand", "right", "--camera", "left")
    export_protocol(verification_protocols("P6", data="sim")[0], "exported")
    Path("sim/001/right_2.h5").unlink()
    probes = verification_protocols("exported", data="sim")[0].groups["dev"].probes
    with pytest.raises(AcquisitionError, match="file not found"):
        probes[probes["person"] == "001"]["source"].iloc[0].load()


def test_a_missing_shot_is_found_although_the_visits_differ_in_their_shots(tmp_path):
    rng = np.random.default_rng(0)
    names = [f"{person}_1_{shot}" for person in "abc" for shot in range(4)]
    names += [f"{person}_2_{shot}" for person in "abc" for shot in range(3)]
    for name in names[1:]:
        cv2.imwrite(str(tmp_path / f"{name}.png"), rng.integers(0, 255, (16, 16), np.uint8))
    assert check_folder(tmp_path, pattern="{person}_{visit}_{shot}.png").uneven == {"person a, visit 1": 3}


def test_a_description_that_only_says_simulated_needs_a_pattern(tmp_path):
    cv2.imwrite(str(tmp_path / "1_1.png"), np.eye(16, dtype=np.uint8))
    (tmp_path / "dataset.toml").write_text("format_version = 1\nsimulated = true\n")
    assert check_folder(tmp_path).forms
    with pytest.raises(ValueError, match="add one, or give --pattern"):
        open_dataset(tmp_path)
