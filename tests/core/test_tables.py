import gzip
import sys

import pytest

from candy_bio.core.errors import InputError
from candy_bio.core.tables import headers, read_table, rows, spreadsheet_safe

CLEAN = {"path": ["a.png", "b.png"], "subject_id": ["NA", "007"]}


def read(tmp_path, content, name="list.csv", **options):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, ["path|filename", "subject_id"], **options).to_pydict()


@pytest.mark.parametrize(
    "text",
    [
        "path,subject_id\na.png,NA\nb.png,007\n",
        "\ufeffPath;Subject ID\r\na.png;NA\r\nb.png;007",
        "path\tsubject-id\ra.png\tNA\rb.png\t007\r",
        "path | subject_id\n a.png | NA \nb.png|007\n",
        "path   subject_id\na.png \t NA\n\n  b.png 007\n",
        "sep=;\nMy list, final\n\npath;subject_id\n;\na.png;NA\n   \nb.png;007\n;;;\n",
        '"path", "subject_id"\n"a.png", "NA"\n"b.png","007"\n',
        "path,subject_id\na.png,NA,\nb.png,007,\n",
        "# path,subject_id\na.png,NA\n# a remark\nb.png,007\n",
        "path,subject_id\na.png,NA\npath,subject_id\nb.png,007\n",
    ],
)
def test_a_list_as_people_save_it_reads_like_the_clean_one(tmp_path, text):
    assert read(tmp_path, text) == CLEAN
    assert read(tmp_path, gzip.compress(text.encode()), "list.csv.gz") == CLEAN


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["É", "Müller", "€5", "ñ"])
def test_accents_survive_every_encoding(tmp_path, encoding, name):
    text = "path,subject_id\n" + f"{name},a\n" * 300
    assert read(tmp_path, text.encode(encoding))["path"] == [name] * 300


def test_line_numbers_count_the_lines_that_were_dropped(tmp_path):
    text = "title\npath,subject_id\n\na,1\n  \n# remark\n,\nb,2\n"
    assert read(tmp_path, text, line_column="line")["line"] == [4, 8]


def test_line_numbers_hold_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "MAX_LINE_BYTES", 256)
    text = "path,subject_id\n" + "".join(f"{line},x\n" if line % 7 else " \n" for line in range(2, 900))
    table = read(tmp_path, text, line_column="line")
    assert table["line"] == [int(path) for path in table["path"]] == [n for n in range(2, 900) if n % 7]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "list.csv is empty"),
        ("path,subject_id\n", "line 1: there is a header but no row"),
        ("title\npath,subject\na,b\n", 'line 2: no column subject_id in "path,subject"'),
        ("path,subject_id\na,b\n\nc\n", 'line 4: expected 2 cells, found 1 cell in "c"'),
        ("path subject_id\na b c\n", "line 2: expected 2 cells, found 3"),
        ("path,subject_id,Path\na,b,c\n", 'two columns are called "path"'),
        ('path,subject_id\na,"b\nc,d\ne,f\n', "line 2: the quote before .* is never closed"),
        (b"path,subject_id\n\x81\xff,b\n", "not text in one encoding"),
        ("path,subject_id\na,b\n".encode("utf-16-le"), "not text"),
        (b"x" * 2**22, "at most 2 MiB"),
    ],
    ids=range(10),
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_a_files_name_need_not_be_utf8(tmp_path):
    content = gzip.compress(b"path,subject_id\na.png,NA\nb.png,007\n")
    assert read(tmp_path, content, "caf\udce9.csv.GZ") == CLEAN


def test_a_truncated_archive_is_refused(tmp_path):
    whole = gzip.compress(("path,subject_id\n" + "".join(f"{n},x\n" for n in range(999))).encode())
    with pytest.raises(InputError, match="cannot be read"):
        read(tmp_path, whole[:-40], "list.csv.gz")


def test_the_size_limit_counts_decompressed_text(tmp_path, monkeypatch):
    monkeypatch.setattr(headers, "MAX_WHOLE_BYTES", 10_000)
    with pytest.raises(InputError, match="more than the limit"):
        read(tmp_path, gzip.compress(b"path,subject_id\n" + b"a,b\n" * 9999), "list.csv.gz")


@pytest.mark.parametrize(
    ("limit", "text"),
    [
        ("MAX_LINES", "path,subject_id\n" + "\n" * 99),
        ("MAX_REMARKS", "path,subject_id\n" + "#\n" * 99),
        ("MAX_COLUMNS", "path,subject_id" + "," * 99),
    ],
)
def test_lines_and_cells_that_hold_nothing_count_towards_the_limits(tmp_path, monkeypatch, limit, text):
    monkeypatch.setattr(rows, limit, 50)
    with pytest.raises(InputError, match="more than the limit of 50 "):
        read(tmp_path, text)


@pytest.mark.parametrize("text", ["=1+1", "+a", "-a", "@a", "'=a", "'a", "a=b"])
def test_formulas_are_disarmed_and_read_back_as_they_were(tmp_path, text):
    assert spreadsheet_safe(text)[0] not in "=+-@"
    assert read(tmp_path, f"path,subject_id\na,{spreadsheet_safe(text)}\n")["subject_id"] == [text]
