"""Points in rows of text: under a header, as elastix lists them, or as bare numbers."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Sequence

import numpy as np

from priorwarp.errors import OutputError
from priorwarp.files.frames import FLIP
from priorwarp.files.listing import Entry, Listing, Malformed, numerals, split, to_ras
from priorwarp.files.spreadsheets import check_summaries, is_number, with_decimal_points
from priorwarp.files.tables import MOST_TITLE_LINES, cell_text, text_cell
from priorwarp.geometry.grid import transformed
from priorwarp.geometry.image import Space
from priorwarp.geometry.points import Points

_COLUMNS = {"lps": "lps", "ras": "ras", "xyz": "lps", "xy": "lps"}
"""The frame that a header's columns stand for."""
_COMMENT = re.compile(r"^[ \t]*#(?![A-Z/0]+[!?]|N/A).*", re.MULTILINE)
"""A spreadsheet's error, such as #DIV/0!, is no comment: skipping its row would shift the others."""
_MILLIMETRES = re.compile(r"\s*[(\[_ ]mm[)\]]?$")
_LABELS = ("label", "name", "id")


def from_text(text: str) -> Listing:
    if re.match(r"\s*(point|index)\s*\n", text, re.IGNORECASE):
        return _from_elastix(text)
    listing = _from_table(text) or _from_bare(text)
    check_summaries(listing.entries)
    return listing


def _from_table(text: str) -> Listing | None:
    for delimiter in ",;\t ":
        lines = split(text, delimiter)
        for header, (place, cells) in enumerate(lines[: MOST_TITLE_LINES + 1]):
            titles = (cell.lstrip("#").strip().lower() for cell in cells if delimiter != " " or cell != "#")
            names = [_MILLIMETRES.sub("", title) for title in titles]
            axes = next((axes for axes in _COLUMNS if set(axes) <= set(names)), None)
            # Between spaces, a header is known from a sentence about x and y by having only known names.
            if axes and (delimiter != " " or set(names) <= {*axes, "t", *_LABELS}):
                _check_header(place, names, axes)
                entries = with_decimal_points(_entries(lines[header + 1 :], names, axes), delimiter)
                return Listing(entries, _COLUMNS[axes], is_assumed="x" in axes and "t" not in names)
    return None


def _check_header(place: str, names: list[str], axes: str) -> None:
    if repeated := [axis for axis in axes if names.count(axis) > 1]:
        raise Malformed(f"{place}: expected one column '{repeated[0]}', found {names.count(repeated[0])}")


def _label_column(lines: list[tuple[str, list[str]]], names: list[str], axes: str) -> int | None:
    """Distinct words before the coordinates are labels, whatever their title. Without them, points pair by order."""
    if named := [name for name in _LABELS if name in names]:
        return names.index(named[0])
    for column in range(min(map(names.index, axes))):
        found = {cells[column].strip() for _, cells in lines if column < len(cells)}
        if len(found) == len(lines) and not all(map(is_number, found)):
            return column
    return None


def _entries(lines: list[tuple[str, list[str]]], names: list[str], axes: str) -> list[Entry]:
    column = _label_column(lines, names, axes)
    entries = []
    for place, cells in lines:
        if any(cell.strip() for cell in cells[len(names) :]):
            raise Malformed(f"{place}: expected {len(names)} cells, as in the header, and found {len(cells)}")
        cells = [cell.strip() for cell in cells] + [""] * (len(names) - len(cells))
        named, label = dict(zip(names, cells, strict=False)), "" if column is None else cell_text(cells[column])
        is_placed = named.get("defined", "").lower() not in ("0", "false")
        entries.append(Entry(place, label, [named[axis] for axis in axes] if is_placed else None))
    return entries


def _from_bare(text: str) -> Listing:
    """Rows of coordinates, or Scalismo's rows id,x,y,z."""
    text = _COMMENT.sub("", text)
    # The separator is the one that leaves the most numbers. Beside any other, a comma is a decimal one.
    options = {delimiter: split(text, delimiter) for delimiter in ";\t, "}
    delimiter = max(options, key=lambda key: sum(is_number(cell) for _, cells in options[key] for cell in cells))
    lines = options[delimiter]
    for _, cells in lines:
        while len(cells) > 3 and not cells[-1].strip():
            cells.pop()
    entries = [Entry(place, "", cells) for place, cells in lines]
    if has_ids := not all(is_number(cells[0]) for _, cells in lines) and all(len(cells) == 4 for _, cells in lines):
        entries = [Entry(place, cell_text(cells[0].strip()), cells[1:]) for place, cells in lines]
    frame = "lps" if has_ids and delimiter != " " else None
    return Listing(with_decimal_points(entries, delimiter), frame, is_assumed=has_ids)


def _from_elastix(text: str) -> Listing:
    (_, (kind,)), *lines = split(text, " ")
    count = " ".join(lines.pop(0)[1]) if lines else "0"
    if count != str(len(lines)):
        raise Malformed(f"its second line announces {count} points, and {len(lines)} follow")
    return Listing([Entry(place, "", cells) for place, cells in lines], "lps" if kind.lower() == "point" else "voxels")


def table_text(rows: Iterable[Sequence[str]], delimiter: str = ",") -> str:
    csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue()


def check_labels(points: Points, pattern: str, what: str) -> None:
    if bad := [label for label in points.labels if re.search(pattern, label)]:
        raise OutputError(f"this format cannot hold the label {bad[0]!r}, which has {what}. Write .mrk.json or .csv")


def _labelled(points: Points) -> list[list[str]]:
    positions = transformed(FLIP, points.coordinates)
    return [[text_cell(label), *numerals(x)] for label, x in zip(points.labels, positions, strict=True)]


def to_table(points: Points, delimiter: str) -> str:
    return table_text([["label", *"lps"], *_labelled(points)], delimiter)


def to_draws_table(draws: Iterable[Points], delimiter: str) -> str:
    rows = ([str(draw), *row] for draw, points in enumerate(draws) for row in _labelled(points))
    return table_text(itertools.chain([["draw", "label", *"lps"]], rows), delimiter)


def to_scalismo_csv(points: Points) -> str:
    check_labels(points, r'[,;"\r\n]|^\s*#', "a separator, a quote or a leading #")
    # Rows of four numbers cannot be told from x,y,z,t. Scalismo skips the comment that says which they are.
    return ("# id,l,p,s\n" if all(map(is_number, points.labels)) else "") + table_text(_labelled(points))


def to_ants(points: Points) -> str:
    """ANTs reads every column as numbers, so labels cannot be kept."""
    return table_text([[*"xyzt"], *([*numerals(x), "0"] for x in transformed(FLIP, points.coordinates))])


def to_bare(points: Points, frame: str, space: Space | None, delimiter: str) -> str:
    """Two columns for planar points, and for an image that ITK holds as 2-D."""
    if frame in ("lps", "ras"):
        columns = 2 if points.are_planar or (space and space.is_flat_xy and len(space.shape) == 2) else 3
    elif space is None:
        raise OutputError("voxel indices need the image's `space`")
    else:
        columns = len(space.shape)
    positions = transformed(np.linalg.inv(to_ras(frame, space, columns)), points.coordinates)
    return table_text((numerals(x[:columns].round(12)) for x in positions), delimiter)


def to_elastix(points: Points, space: Space | None) -> str:
    return f"point\n{len(points.labels)}\n{to_bare(points, 'lps', space, ' ')}"
