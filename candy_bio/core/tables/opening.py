"""Opening a file as UTF-8 text, whether it is compressed, in a tar, in a workbook or in another encoding."""

import csv
import io
import os
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import pyarrow as pa
from charset_normalizer import from_bytes

from candy_bio.core.errors import InputError
from candy_bio.core.names import first_few

MAX_WHOLE_BYTES = 2**30
"""The most text in a file that is read whole."""
_CODECS = {".gz": "gzip", ".bz2": "bz2"}
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SAMPLE_BYTES = 2**21
_TARS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz")


def open_stream(path: Path, mode: Literal["r", "w"]) -> pa.NativeFile:
    """Compressed as its ending says. Given a name as text, Arrow refuses one that is not UTF-8."""
    wrap = pa.input_stream if mode == "r" else pa.output_stream
    return wrap(pa.OSFile(os.fsencode(path), mode), compression=_CODECS.get(path.suffix.lower()))


def file_and_part(path: Path) -> tuple[Path, str]:
    """`book.xlsx:dev` names a part of a file: a sheet, an array, or a member of a tar."""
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


@contextmanager
def open_text(path: Path) -> Iterator[pa.NativeFile]:
    """A file's text as UTF-8. A sheet of a workbook comes as CSV."""
    file, part = file_and_part(path)
    try:
        unpacked = _unpacked(file, part)
        with open_stream(file, "r") if unpacked is None else pa.BufferReader(unpacked) as stream:
            sample = stream.read(_SAMPLE_BYTES)
        if len(sample) == _SAMPLE_BYTES:
            sample = sample.rstrip(bytes(range(128, 256)))  # no half of a letter at the cut
        readings = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=99, preemptive_behaviour=False)
        encoding = min((one.encoding for one in readings), key=_ENCODINGS.index, default="utf_8")
        with open_stream(file, "r") if unpacked is None else pa.BufferReader(unpacked) as stream:
            yield (
                stream
                if encoding == "utf_8"
                else pa.BufferReader(_whole(stream, file).decode(encoding).encode())
            )
    except (OSError, EOFError, UnicodeError, pa.ArrowInvalid, tarfile.TarError) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise InputError(f"{path} is not text in one encoding; save it as CSV in UTF-8") from None
        reason = "it is not a whole tar archive" if isinstance(error, tarfile.TarError) else error
        raise InputError(f"{path} cannot be read: {reason}") from None


def _whole(stream: pa.NativeFile | io.BufferedReader, file: Path) -> bytes:
    data = bytearray()
    while block := stream.read(2**24):
        data += block
        if len(data) > MAX_WHOLE_BYTES:
            raise InputError(
                f"{file} holds over {MAX_WHOLE_BYTES / 2**30:g} GiB; save it as plain UTF-8 text"
            )
    return bytes(data)


def _unpacked(file: Path, part: str) -> bytes | None:
    if file.name.lower().endswith(_TARS):
        with tarfile.open(file) as archive:
            names = [one.name for one in archive if one.isfile() and not Path(one.name).name.startswith(".")]
            return _whole(archive.extractfile(chosen_part(file, part, names, "file")), file)
    return _sheet(file, part) if file.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods") else None


def _sheet(file: Path, part: str) -> bytes:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with file.open("rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
        every = (book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names)
        sheets = {sheet.name: sheet for sheet in every if sheet.height}
        rows = sheets[chosen_part(file, part, list(sheets), "sheet")].to_python(skip_empty_area=False)
    except CalamineError as error:
        raise InputError(f"{file} cannot be read as a workbook: {error}") from None
    text = io.StringIO()
    csv.writer(text).writerows(  # a workbook holds the subject 7 as 7.0
        [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row] for row in rows
    )
    return text.getvalue().encode()
