"""Opening a file as UTF-8 text, whether it is compressed, in a tar, in a workbook or in another encoding."""

import csv
import fnmatch
import io
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pyarrow as pa
from charset_normalizer import from_bytes

from candy_bio.core.accounts import Account
from candy_bio.core.errors import InputError
from candy_bio.core.names import first_few

MAX_WHOLE_BYTES = 2**30
"""The most text in a file that is read whole."""
_CODECS = {".gz": "gzip", ".bz2": "bz2"}
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SAMPLE_BYTES = 2**21
_TARS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*>(?=<(?:\w+:)?[vfi])')
"""In a sheet's XML: the column and row of a cell that has a value, a formula or text."""
_SPARE_CELLS = 1_000_000


def open_stream(path: Path, mode: Literal["r", "w"]) -> pa.NativeFile:
    """Open a file to read or write bytes, which are compressed if its ending says so."""
    wrap = pa.input_stream if mode == "r" else pa.output_stream
    file = pa.OSFile(os.fsencode(path), mode)  # as text, Arrow would refuse a name that is not UTF-8
    return wrap(file, compression=_CODECS.get(path.suffix.lower()))


def file_and_part(path: Path) -> tuple[Path, str]:
    """Split a path such as `book.xlsx:dev` into the file and its part: a sheet, an array or a tar member."""
    file, _, part = str(path).rpartition(":")
    if not path.exists() and Path(file).is_file():
        return Path(file), part
    if not path.is_file():
        raise InputError(f"{path} is not a regular file" if path.exists() else f"{path} does not exist")
    return path, ""


def chosen_part(file: Path, part: str, names: list[str], kind: str) -> str:
    """The part that was asked for, or else the only one."""
    if part in names or (not part and len(names) == 1):
        return part or names[0]
    if not names:
        raise InputError(f"{file} is empty")
    fault = f'no {kind} "{part}"' if part else f"{len(names)} {kind}s"
    raise InputError(f"{file} has {fault}; choose from {first_few(names)}, as in {file}:{names[0]}")


def account_of_parts(file: Path, names: list[str], used: Collection[str], kind: str) -> Account:
    """The account of a file's sheets, arrays or members."""
    others = [name for name in names if name not in used]
    return Account.of_names(f"{kind}s", len(names), {"used": list(used)}, {"not chosen": others}, str(file))


@dataclass(frozen=True)
class TextFile:
    """Text that can be read more than once: a file, a member of a tar, or a sheet of a workbook as CSV."""

    path: Path
    unpacked: bytes | None = None
    accounts: tuple[Account, ...] = ()
    """The account of the file's members or sheets, if it has several."""

    @classmethod
    def at(cls, path: Path) -> "TextFile":
        """The text that a path names. A sheet or a member of a tar is unpacked now."""
        file, part = file_and_part(path)
        if file.name.lower().endswith(_TARS):
            kind, unpack = "file", _tar_member
        elif file.suffix.lower() in _WORKBOOKS:
            kind, unpack = "sheet", _sheet
        elif part:
            raise InputError(f'{file} has no sheets or arrays; leave out ":{part}"')
        else:
            return cls(path)
        with _faults_named(path):
            text, chosen, names = unpack(file, part)
        accounts = (account_of_parts(file, names, [chosen], kind),) if len(names) > 1 else ()
        return cls(path, text, accounts)

    @contextmanager
    def open(self) -> Iterator[pa.NativeFile]:
        """The text as UTF-8."""
        with _faults_named(self.path):
            with self._bytes() as stream:
                encoding = _encoding(stream.read(_SAMPLE_BYTES))
            with self._bytes() as stream:
                if encoding == "utf_8":
                    yield stream
                else:
                    yield pa.BufferReader(_whole(stream, self.path).decode(encoding).encode())

    def _bytes(self) -> pa.NativeFile:
        return open_stream(self.path, "r") if self.unpacked is None else pa.BufferReader(self.unpacked)


@contextmanager
def _faults_named(path: Path) -> Iterator[None]:
    """Turn the errors of a damaged or unreadable file into an `InputError` that names it."""
    try:
        yield
    except tarfile.TarError:
        raise InputError(f"{path} cannot be read: it is not a whole tar archive") from None
    except (OSError, EOFError, UnicodeError, pa.ArrowInvalid) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise InputError(f"{path} is not text in one encoding; save it as CSV in UTF-8") from None
        raise InputError(f"{path} cannot be read: {error}") from None


def _encoding(sample: bytes) -> str:
    """The first of the known encodings in which the start of a file is valid text."""
    if len(sample) == _SAMPLE_BYTES:
        sample = sample.rstrip(bytes(range(128, 256)))  # no half of a letter at the cut
    readings = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=99, preemptive_behaviour=False)
    return min((one.encoding for one in readings), key=_ENCODINGS.index, default="utf_8")


def _whole(stream: pa.NativeFile | io.BufferedReader, file: Path) -> bytes:
    """Read all of a stream, unless it is too large to hold in memory."""
    data = bytearray()
    while block := stream.read(2**24):
        data += block
        if len(data) > MAX_WHOLE_BYTES:
            raise InputError(
                f"{file} holds over {MAX_WHOLE_BYTES / 2**30:g} GiB; save it as plain UTF-8 text"
            )
    return bytes(data)


def _tar_member(file: Path, part: str) -> tuple[bytes, str, list[str]]:
    """The chosen member's content, its name, and the names of all."""
    with tarfile.open(file) as archive:
        names = [one.name for one in archive if one.isfile() and not Path(one.name).name.startswith(".")]
        chosen = chosen_part(file, part, names, "file")
        return _whole(archive.extractfile(chosen), file), chosen, names


def _sheet(file: Path, part: str) -> tuple[bytes, str, list[str]]:
    """The chosen sheet as CSV, its name, and the names of all sheets that hold anything."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(file):
            _refuse_distant_cells(file)
        with file.open("rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
        every = (book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names)
        sheets = {sheet.name: sheet for sheet in every if sheet.height}
        chosen = chosen_part(file, part, list(sheets), "sheet")
        rows = sheets[chosen].to_python(skip_empty_area=False)
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{file} cannot be read as a workbook: {error}") from None
    text = io.StringIO()
    csv.writer(text).writerows(map(_as_shown, row) for row in rows)
    return text.getvalue().encode(), chosen, list(sheets)


def _as_shown(cell: object) -> object:
    """A workbook's cell as the spreadsheet shows it. The workbook holds the subject 7 as 7.0."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _refuse_distant_cells(file: Path) -> None:
    """Refuse an .xlsx sheet that is nearly all empty between A1 and its furthest cell.

    Calamine makes room for that whole rectangle, and cannot be asked for its size beforehand.
    """
    with zipfile.ZipFile(file) as archive:
        for member in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
            with archive.open(member) as stream:
                cells = _FILLED_CELL.findall(_whole(stream, file))
            if not cells:
                continue
            letters = max({letters for letters, _ in cells}, key=lambda letters: (len(letters), letters))
            width = sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(letters[::-1]))
            height = int(cells[-1][1])
            if width * height > _SPARE_CELLS + 10 * len(cells):
                raise InputError(
                    f"{file}: a sheet with {len(cells):,} filled cells reaches column {letters.decode()} and "
                    f"row {height}; delete the stray cells that lie far from the table"
                )
