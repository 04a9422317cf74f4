import math

import pytest

from candy_bio.core.errors import InputError
from candy_bio.rigs import Rig, Step, load_rig, rig_file

SWEET = rig_file("sweet").read_text()
CONTROLLER = '\n[controller]\nport = "p"\noff = "0"\nacknowledgement = "k"\n'


def saved(tmp_path, text, encoding="utf-8"):
    (tmp_path / "my.toml").write_bytes(text.encode(encoding))
    return load_rig(tmp_path / "my.toml")


def test_sweet_records_what_the_paper_lists():
    rig = load_rig()
    steps = [(step.role, step.wavelength) for step in rig.steps_for(rig.camera("left"))]
    assert steps == [("vein", 850)] * 3 + [("vein", 950)] * 3 + [("photometric", 850)] * 8
    assert [step.role for step in rig.steps_for(rig.camera("colour"))] == ["colour"]
    assert [math.hypot(*bank.direction) for bank in rig.banks] == pytest.approx([1] * 4)


def test_the_smallest_file_records_one_vein_frame(tmp_path):
    text = 'format_version = 2\nname = "box"\nanatomy = "Finger"\n[[cameras]]\nname = "main"\n'
    rig = saved(tmp_path, text)
    assert (rig.anatomy, rig.cameras[0].full_scale) == ("finger", 255)
    assert rig.sequence == (Step(role="vein", wavelength=850),)
    with_bank = saved(tmp_path, text + '[[banks]]\nname = "ring"\nwavelengths = [940]\npins = [17]\n')
    assert with_bank.sequence == (Step(role="vein", wavelength=940, banks=("ring",)),)


@pytest.mark.parametrize("name", ["sweet", "finger", "dorsal", "palm"])
def test_a_rig_is_equal_to_itself_after_being_stored(name):
    rig = load_rig(name)
    assert {Rig.model_validate_json(rig.model_dump_json())} == {rig}


def test_a_file_saved_on_windows_is_the_same_rig(tmp_path):
    assert saved(tmp_path, SWEET.replace("\n", "\r\n"), "utf-8-sig") == load_rig()


def test_a_pixel_format_may_be_typed_in_any_case_or_with_v4l2s_padding(tmp_path):
    assert saved(tmp_path, SWEET.replace('"Y10"', '"y10 "')) == load_rig()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format_version = 2", "format_version = 3", "format version 3, newer than 2"),
        ('anatomy = "hand"', "", "say what the rig sees"),
        ('anatomy = "hand"', 'anatomy = "foot"', "anatomy = 'foot': it must be one of hand"),
        ("width = 640", "", "give both width and height"),
        ("focal_px = 360", "", "photometric steps need distance_mm"),
        ("direction = [0.4545, 0.4545, 0.766]", "", 'bank "ne" lights a photometric step'),
        ("950, 0]", "950, 0]\npins = [1]", "one pin for each wavelength"),
        ("950, 0]", "950, 0]\npins = [1, 2, 3]", "every bank needs them"),
        ("950, 0]", "950, 0]\nactive_high = false", "this bank has none"),
        ('# device = "/dev/video0"', 'device = "picamera2"', "needs a fixed exposure and gain"),
        ("width = 640", "widht = 640", "cameras 1 wid"),
        ("width = 640", "width = 64000", "cameras 1 width = 64000"),
        ("width = 640", "width = 6 40", "line 3"),
        ("bit_depth = 10", "bit_depth = 12", "Y10 cannot hold 12 bits"),
        ('name = "right"', 'name = "left"', 'camera "left" is given 2 times'),
        ('name = "right"', 'name = "../x"', "cameras 2 name"),
        ("0.766]", "-0.766]", "z must be positive"),
        ("0.766]", "nan]", "finite"),
        ('banks = ["nw"]', 'banks = ["north"]', 'step 8 lights "north", but the banks are ne, nw'),
        ('banks = ["nw"]', 'banks = ["nw", "ne"]', "exactly one bank"),
        ("950, shot = 3", "940, shot = 3", 'step 6 asks for 940 nm, which bank "ne" lacks'),
        ("950, shot = 3", "950, shot = 2", "vein shot 2 at 950 nm.* 2 times"),
        ('shot = 2, banks = ["se"]', 'shot = 3, banks = ["se"]', "set 3 has 1 frames"),
        ('"BGR"', '"GREY"', "no camera records step 15"),
        ("# Fill in.", CONTROLLER + 'on = "{channel}"\n#', "every bank needs `channels`"),
        ("# Fill in.", CONTROLLER + 'on = "ON {colour}"\n#', "must hold {bank} or {channel}"),
        ("# Fill in.", CONTROLLER + 'on = "ON {bank}"\n#', "needs {wavelength}"),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, old, new, message):
    with pytest.raises(InputError, match=rf"my\.toml.*{message}"):
        saved(tmp_path, SWEET.replace(old, new, 1))


def test_other_files_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"neither a file nor built in \(dorsal, finger, palm, sweet\)"):
        load_rig("swet")
    with pytest.raises(InputError, match="UTF-8"):
        saved(tmp_path, SWEET, "utf-16")
    with pytest.raises(InputError, match="over the limit"):
        saved(tmp_path, "#" * 2_000_000)


def test_a_line_ending_in_single_quotes_is_refused(tmp_path):
    controller = r"""[controller]
        port = 'COM3'
        on = "ON {bank} {wavelength}\n"
        off = 'OFF\n'
        acknowledgement = "OK\n"
    """
    (tmp_path / "my.toml").write_text(rig_file("sweet").read_text() + controller)
    with pytest.raises(InputError, match=r"controller off .*double quotes"):
        load_rig(tmp_path / "my.toml")
