import tomllib

import pytest

from candy_bio.core.errors import InputError
from candy_bio.core.toml_files import read_toml


@pytest.mark.parametrize("part", ["a.", "a . ", '"a.\\"b".', "'a b'\t.", '"".'])
@pytest.mark.parametrize("form", ["{}z = 1", "[{}z]", "[[{}z]]", "t = {{ {}z = 1 }}"])
def test_a_long_dotted_key_never_reaches_the_parser(tmp_path, monkeypatch, part, form):
    (path := tmp_path / "a.toml").write_text(form.format(part * 31))
    assert read_toml(path, 1) == tomllib.loads(path.read_text())
    monkeypatch.setattr(tomllib, "loads", None)
    path.write_text(form.format(part * 100_000))
    with pytest.raises(InputError, match="over the limit of 32 parts"):
        read_toml(path, 1)


def test_many_decimal_points_are_no_key(tmp_path):
    (path := tmp_path / "a.toml").write_text(f"# {'.' * 80}\nlight = {[0.5] * 100}")
    assert read_toml(path, 1) == {"light": [0.5] * 100}


@pytest.mark.parametrize("value", ["1" * 5000, "[" * 5000], ids=["number", "nesting"])
def test_what_the_parser_cannot_hold_gives_a_message(tmp_path, value):
    (path := tmp_path / "a.toml").write_text(f"a = {value}")
    with pytest.raises(InputError, match="is not TOML"):
        read_toml(path, 1)
