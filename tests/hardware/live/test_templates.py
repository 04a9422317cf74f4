import pickle

import numpy as np
import pytest

from candy_bio.core.errors import InputError
from candy_bio.hardware import Template, read_template, write_template
from candy_bio.hardware.live import templates


def template(name="ann", value=1):
    return Template(name, "left", False, {"pipeline": "mc", "shift": [3, 4]}, [np.full((4, 5), value)] * 3)


def test_a_template_comes_back_and_is_replaced_only_on_request(tmp_path):
    write_template(tmp_path, template())
    with pytest.raises(InputError, match="not overwritten"):
        write_template(tmp_path, template(value=2))
    stored = read_template(tmp_path, "ann")
    assert (stored.hand, stored.made_by, np.sum(stored.features)) == ("left", template().made_by, 60)
    write_template(tmp_path, template(value=2), replace=True)
    assert np.sum(read_template(tmp_path, "ann").features) == 120


@pytest.mark.parametrize("name", ["../ann", "/ann", "a\\b", "..", "", "ann\n"])
def test_a_name_cannot_lead_outside_the_folder(tmp_path, name):
    with pytest.raises(InputError, match="cannot be used as a name"):
        write_template(tmp_path / "templates", template(name))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "spoil",
    [lambda data: data[:-1], lambda data: data[:-1] + b"\x07", lambda _: b"", lambda _: pickle.dumps({})],
)
def test_a_damaged_file_is_refused(tmp_path, spoil):
    path = write_template(tmp_path, template())
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(InputError, match=r"ann\.template is damaged"):
        read_template(tmp_path, "ann")


def test_a_missing_renamed_newer_or_huge_file_is_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match='"bob" is not enrolled'):
        read_template(tmp_path, "bob")
    write_template(tmp_path, template()).rename(tmp_path / "bob.template")
    with pytest.raises(InputError, match="holds the template of 'ann'"):
        read_template(tmp_path, "bob")
    with monkeypatch.context() as patch:
        patch.setattr(templates, "FORMAT_VERSION", 4)
        path = write_template(tmp_path, template())
    with pytest.raises(InputError, match="format version 4"):
        read_template(tmp_path, "ann")
    with path.open("wb") as file:
        file.truncate(templates.MAX_BYTES + 1)
    with pytest.raises(InputError, match="over the limit"):
        read_template(tmp_path, "ann")


def test_templates_are_listed_and_removed_even_if_damaged(cli, tmp_path):
    folder = tmp_path / "templates"
    for name in ("ann", "anna"):
        write_template(folder, Template(name, "left", False, {"pipeline": "mc"}, [], anatomy="palm"))
    (folder / "bob.template").write_text("damaged")
    listed = cli("live", "list").stdout.splitlines()
    assert listed[:2] == ["ann   left hand, by mc", "anna  left hand, by mc"]
    assert listed[2].startswith("bob   unusable")
    statuses = [cli("live", "remove", name).returncode for name in ("ann", "ann", "bob", "*", "../anna")]
    assert statuses == [0, 1, 0, 1, 1]
    assert [path.name for path in folder.iterdir()] == ["anna.template"]


@pytest.mark.parametrize(("enrolled", "other"), [("kim", "KIM"), ("007", "7")])
def test_another_spelling_of_an_enrolled_name_is_refused(tmp_path, enrolled, other):
    write_template(tmp_path, template(enrolled))
    with pytest.raises(InputError, match=f'has "{enrolled}" enrolled'):
        write_template(tmp_path, template(other), replace=True)
    for use in (read_template, templates.remove_template):
        with pytest.raises(InputError, match=f'has "{enrolled}" enrolled'):
            use(tmp_path, other)
    assert templates.enrolled_names(tmp_path) == [enrolled]
