"""Tables that people open in spreadsheets, and the text in their cells."""

import csv
import re
from collections.abc import Callable, Iterable, Mapping
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from priorwarp.errors import InputError
from priorwarp.files.text import read_text

MOST_TITLE_LINES = 50
"""Above a header."""
_MOST_BYTES = 20_000_000
_FLOATS = float, np.floating
_FORMULA = re.compile(r"'*(?:[=@\t\r]|[+-](?![\d.,]+(?:[eE][+-]?\d+)?\Z))")
"""The start of a cell that a spreadsheet would evaluate, or of one that looks as if it had been guarded."""


def text_cell(text: str) -> str:
    """The text, with a leading apostrophe if a spreadsheet would evaluate it."""
    return f"'{text}" if _FORMULA.match(text) else text


def cell_text(cell: str) -> str:
    """The inverse of `text_cell`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell


def write_table(path: Path, columns: Mapping[str, Iterable[Any]]) -> None:
    """As CSV. Text stays text in a spreadsheet, floats keep six digits, and None is blank."""

    def cell(value: Any) -> Any:
        return text_cell(value) if isinstance(value, str) else f"{value:.6g}" if isinstance(value, _FLOATS) else value

    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        rows = [columns, *zip(*columns.values(), strict=True)]
        csv.writer(file, lineterminator="\n").writerows(map(cell, row) for row in rows)


def read_table(path: Path, is_header: Callable[[list[str]], bool], expected: str) -> dict[str, dict[str, str]]:
    """The rows under the header, by their places in the file. Columns' names are put in lower case."""
    from priorwarp.files.images import reading
    from priorwarp.files.listing import split

    with reading(path, "a table"):
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{path}: expected a table of at most {_MOST_BYTES:,} bytes.")
        text = read_text(path)
    for delimiter in ",;\t":
        try:
            lines = split(text, delimiter)
        except csv.Error:
            continue
        for number, (_, cells) in enumerate(lines[: MOST_TITLE_LINES + 1]):
            if is_header(names := [cell.strip().lower() for cell in cells]):
                return _rows(path, names, lines[number + 1 :])
    raise InputError(f"{path}: expected a table whose header has {expected}.")


def _rows(path: Path, names: list[str], lines: list[tuple[str, list[str]]]) -> dict[str, dict[str, str]]:
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"{path}: the column '{twice[0]}' is given twice.")
    rows = {}
    for place, cells in lines:
        if any(cell.strip() for cell in cells[len(names) :]):
            raise InputError(f"{path}, {place}: expected {len(names)} cells, as in the header, and found {len(cells)}.")
        row = {name: cell_text(cell.strip()) for name, cell in zip_longest(names, cells, fillvalue="") if name}
        if any(row.values()):
            rows[place] = row
    return rows
