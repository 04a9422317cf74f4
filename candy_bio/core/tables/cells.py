"""Splitting a line into cells, and making the text of a cell safe to write or to show."""

import csv
import re

FORMULA = r"'*[=+\-@\t\r]"
"""The start of a text that a spreadsheet would run as a formula."""
PRINTED_NUMBER = (
    r"^(?:(?:tensor|array|np\.\w+)\(\[*|\[+) *"
    r"([+-]?[\d.]+(?:e[+-]?\d+)?|-?inf|nan)"
    r" *(?:\]+|\]*(?:, *\w+=[^,]+)*\))$"
)
"""A number as Python prints it: `[0.6]`, `np.float32(0.6)` or `tensor(0.6, device='cpu')`."""


def spreadsheet_safe(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula. Reading takes it off again."""
    return f"'{text}" if re.match(FORMULA, text) else text


def column_name(cell: str) -> str:
    """A header's cell in its standard form. `Subject ID` and `# subject-id` both give `subject_id`."""
    return re.sub(r"[\s\-]+", "_", cell.strip().lstrip("#").strip().lower())


def split_cells(line: str, delimiter: str) -> list[str]:
    """The cells of one line, without the spaces and quotes around them."""
    if delimiter == " ":
        return [cell.strip('"') for cell in line.split()]  # R quotes each name
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:  # an enormous cell, so this is not the file's delimiter
        return [line]
    return [cell.strip() for cell in cells]


def printable(text: str) -> str:
    """The text with a space for each control character, which could move the cursor or end a row."""
    return "".join(character if character.isprintable() else " " for character in text)


def excerpt(text: str) -> str:
    """Text from a file, quoted and cut to fit a message."""
    return f'"{printable(text[:80])}{"..." if len(text) > 80 else ""}"'
