"""What spreadsheets do to a table of points: local ways to write numbers, and rows that sum it up."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from priorwarp.files.listing import Entry, Malformed

_MINUS = "\N{MINUS SIGN}"
_THOUSANDS = re.compile(r"\s*\W?[1-9]\d{0,2}[.,]\d{3}\s*")
_SUMMARY = re.compile(
    r"((grand )?total[es]?|sum(me|a)?|somm[ae]|gesamt|mean|average|avg|median|mittelwert|moyenne|media|promedio"
    r"|sd|std|st\.? ?dev\.?|standard deviation|min(imum)?|max(imum)?):?",
    re.IGNORECASE,
)
_STATISTICS: dict[str, Callable[..., Any]] = {
    "sum": np.sum,
    "mean": np.mean,
    "median": np.median,
    "least": np.min,
    "greatest": np.max,
    "standard deviation": lambda rows, axis: np.std(rows, axis, ddof=1),
}


def _plain(cell: str) -> str:
    return cell.replace(",", ".").replace(_MINUS, "-")


def is_number(cell: str) -> bool:
    try:
        float(_plain(cell))
    except ValueError:
        return False
    return not cell.endswith(",")


def _mended(cell: str) -> str:
    """What is no number stays as it was typed, for the message."""
    return _plain(cell) if is_number(cell) else cell


def with_decimal_points(entries: list[Entry], delimiter: str) -> list[Entry]:
    """A comma in a number is a decimal one. 1,200 is refused where the rest of the table leaves that in doubt."""
    cells = [(entry.place, cell) for entry in entries for cell in entry.cells or ()]
    marked = {mark: [(place, cell) for place, cell in cells if mark in cell] for mark in ",."}
    for mark, other in (",.", ".,"):
        is_other_decimal = mark == delimiter or marked[other]
        if marked[mark] and is_other_decimal and all(_THOUSANDS.fullmatch(cell) for _, cell in marked[mark]):
            place, cell = marked[mark][0]
            raise Malformed(f"{place}: '{cell}' is ambiguous. Save the table without thousands separators")
    if not marked[","] and not any(_MINUS in cell for _, cell in cells):
        return entries
    return [replace(entry, cells=entry.cells and list(map(_mended, entry.cells))) for entry in entries]


def check_summaries(entries: list[Entry]) -> None:
    """Refuse a row that is named like "Total" or "Mean", or is last and alone unnamed, and is such a statistic."""
    placed = [entry for entry in entries if entry.cells]
    suspects = [entry for entry in placed if _SUMMARY.fullmatch(entry.label)]
    if [entry for entry in placed if not entry.label] == placed[-1:]:
        suspects += placed[-1:]
    if not suspects or len(placed) - len(suspects) < 2:
        return
    places = {entry.place for entry in suspects}
    try:
        points = np.array([entry.cells for entry in placed if entry.place not in places], float)
        rows = np.array([entry.cells for entry in suspects], float).reshape(len(suspects), points.shape[1])
    except ValueError:
        return  # The bad number is named as the points are read.
    slack = min(0.5, 0.05 * np.ptp(points))  # It may be rounded.
    for name, statistic in _STATISTICS.items():
        for row in np.flatnonzero((abs(rows - statistic(points, axis=0)) <= slack).all(axis=1)):
            raise Malformed(
                f"{suspects[row].place}: this row holds the {name} of the others. Delete it or, if it is a point, "
                "give it another label"
            )
