"""Point files of Slicer, elastix, ANTs and Scalismo."""

import csv
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from priorwarp.errors import InputError, OutputError
from priorwarp.files.frames import FLIP
from priorwarp.files.staging import staged_file
from priorwarp.geometry.grid import transformed
from priorwarp.geometry.image import Space
from priorwarp.geometry.points import Points

SUFFIXES = (".csv", ".tsv", ".fcsv", ".json", ".txt", ".pts")

_FRAMES = {"RAS": np.eye(4), "0": np.eye(4), "LPS": FLIP, "1": FLIP}
_COLUMNS = {"lps": FLIP, "ras": np.eye(4), "xyz": FLIP, "xy": FLIP}
_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.]+$)")
"""The start of a cell that a spreadsheet would evaluate."""

Row = tuple[str, str, Sequence[Any]]
"""A point's place in its file, its label, and its coordinates as written."""


class _Malformed(ValueError):
    pass


def _frame(name: Any) -> np.ndarray:
    if str(name).strip().upper() not in _FRAMES:
        raise _Malformed(f"expected the coordinate system RAS or LPS, found {name!r}")
    return _FRAMES[str(name).strip().upper()]


def _from_json(text: str) -> tuple[list[Row], np.ndarray]:
    tree = json.loads(text)
    if isinstance(tree, list):
        return [(f"point {n}", str(point["id"]), point["coordinates"]) for n, point in enumerate(tree, 1)], FLIP
    if len(tree["markups"]) != 1:
        raise _Malformed(f"expected one list of markups, found {len(tree['markups'])}")
    markup = tree["markups"][0]
    unit = markup.get("coordinateUnits", "mm")
    scale = {"mm": 1.0, "um": 1e-3}[unit if isinstance(unit, str) else unit[0]]
    rows: list[Row] = [
        (f"point {n}", str(point.get("label", n)), point["position"])
        for n, point in enumerate(markup["controlPoints"], 1)
        if point.get("positionStatus", "defined") == "defined"
    ]
    return rows, _frame(markup.get("coordinateSystem", "LPS")) @ np.diag([scale, scale, scale, 1])


def _cells(text: str, delimiter: str) -> list[tuple[str, list[str]]]:
    reader = csv.reader(text.splitlines(keepends=True), delimiter=delimiter, skipinitialspace=True)
    return [(f"line {reader.line_num}", cells) for cells in reader if any(cell.strip() for cell in cells)]


def _uncommented(text: str) -> list[tuple[str, list[str]]]:
    return [(place, cells) for place, cells in _cells(text, ",") if not cells[0].startswith("#")]


def _from_fcsv(text: str) -> tuple[list[Row], np.ndarray]:
    system = re.search(r"^#\s*CoordinateSystem\s*=\s*(\w+)", text, re.MULTILINE | re.IGNORECASE)
    lines = _uncommented(text)
    return [(place, c[11 if len(c) > 11 else 0], c[1:4]) for place, c in lines], _frame(system[1] if system else "RAS")


def _from_table(text: str) -> tuple[list[Row], np.ndarray]:
    for delimiter in ",;\t":
        lines = _cells(text, delimiter)
        for header, (_, cells) in enumerate(lines[:10]):
            names = [cell.strip().lower() for cell in cells]
            axes = next((axes for axes in _COLUMNS if set(axes) <= set(names)), None)
            if axes:
                rows = lines[header + 1 :]
                placed = [row for row in rows if dict(zip(names, row[1], strict=False)).get("defined") != "0"]
                return [_row(*row, names, axes, delimiter) for row in placed], _COLUMNS[axes]
    lines = _uncommented(text)
    # Scalismo's rows are id,x,y,z. With numbers for ids they cannot be told from x,y,z,t in an unknown frame.
    if (
        lines
        and all(len(cells) == 4 for _, cells in lines)
        and any(re.search("[a-df-z]", c[0], re.I) for _, c in lines)
    ):
        return [(place, cells[0], cells[1:]) for place, cells in lines], FLIP
    raise _Malformed("expected a header row that names the frame: l,p,s or r,a,s (or x,y,z, which is LPS), in mm")


def _row(place: str, cells: list[str], names: list[str], axes: str, delimiter: str) -> Row:
    if any(cell.strip() for cell in cells[len(names) :]):
        raise _Malformed(f"{place}: expected {len(names)} cells, as in the header, and found {len(cells)}")
    named = dict(zip(names, cells, strict=False))
    label = next((named[key].strip() for key in ("label", "name", "id") if key in named), "")
    numbers = [named.get(axis, "") for axis in axes]
    if label.startswith("'") and _FORMULA.match(label[1:]):
        label = label[1:]
    return place, label, numbers if delimiter == "," else [number.replace(",", ".") for number in numbers]


def _from_elastix(text: str, space: Space | None) -> tuple[list[Row], np.ndarray]:
    (_, (kind, *_)), (_, count), *lines = [
        (n, line.split()) for n, line in enumerate(text.splitlines(), 1) if line.strip()
    ]
    if count != [str(len(lines))]:
        raise _Malformed(f"its second line announces {' '.join(count)} points, and {len(lines)} follow")
    rows: list[Row] = [(f"line {n}", "", cells) for n, cells in lines]
    if kind.lower() == "point":
        return rows, FLIP
    if space is None:
        raise _Malformed("it holds voxel indices, so it needs its image's `space`")
    return rows, space.affine


def _numbers(place: str, cells: Sequence[Any], count: int) -> list[float]:
    try:
        if len(cells) == count and count in (2, 3):
            return [float(cell) for cell in cells]
    except ValueError:
        pass
    raise _Malformed(f"{place}: expected {count if count in (2, 3) else 3} numbers, found {list(cells)}")


def read_points(path: str | os.PathLike[str], space: Space | None = None) -> Points:
    """Read any of the formats in docs/files.md. `space` is the image's, for files of voxel indices."""
    path = Path(path)
    try:
        text, suffix = path.read_text(encoding="utf-8-sig"), path.suffix.lower()
        if suffix in (".json", ".fcsv"):
            rows, frame = _from_json(text) if suffix == ".json" else _from_fcsv(text)
        elif re.match(r"\s*(point|index)\s*\n", text, re.IGNORECASE):
            rows, frame = _from_elastix(text, space)
        else:
            rows, frame = _from_table(text)
        if not rows:
            raise _Malformed("it holds no points")
        numbers = np.array([_numbers(place, cells, len(rows[0][2])) for place, _, cells in rows])
    except _Malformed as error:
        raise InputError(f"{path}: {error}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: expected UTF-8 text. Save it again in that encoding.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError, AttributeError, csv.Error) as error:
        raise InputError(f"{path}: cannot be read as points ({type(error).__name__}: {error}).") from None
    written = Points(numbers, tuple(label or str(n) for n, (_, label, _) in enumerate(rows, 1)), str(path))
    return Points(
        transformed(frame, written.coordinates),
        written.labels,
        written.name,
        are_planar=written.are_planar and frame is FLIP,
    )


def check_points_name(path: Path) -> None:
    if path.suffix.lower() != ".csv":
        raise OutputError(f"{path}: points are written as CSV, so the name should end in .csv.")


def write_points(points: Points, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """As Slicer's CSV, `label,l,p,s`. A label that a spreadsheet would evaluate gets a leading apostrophe."""
    check_points_name(Path(path))
    with staged_file(Path(path), overwrite) as staged, staged.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["label", "l", "p", "s"])
        for label, point in zip(points.labels, transformed(FLIP, points.coordinates) + 0.0, strict=True):
            table.writerow([f"'{label}" if _FORMULA.match(label) else label, *(f"{x:.9g}" for x in point)])
