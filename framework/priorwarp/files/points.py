"""Point files of Slicer, elastix, ANTs and Scalismo, and bare numbers."""

import csv
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from priorwarp.errors import InputError, OutputError, expected_one_of
from priorwarp.files import point_tables, scalismo, slicer
from priorwarp.files.listing import FRAMES, Entry, Listing, Malformed, to_ras
from priorwarp.files.staging import staged_file
from priorwarp.files.text import read_text
from priorwarp.geometry.grid import transformed
from priorwarp.geometry.image import Space
from priorwarp.geometry.points import Points
from priorwarp.warning import warn

SUFFIXES = (".csv", ".tsv", ".fcsv", ".json", ".txt", ".pts")

FORMATS = {
    "markups": (".mrk.json",),
    "fcsv": (".fcsv",),
    "csv": (".csv",),
    "tsv": (".tsv",),
    "elastix": (".txt", ".pts"),
    "scalismo": (".json",),
    "scalismo-csv": (".csv",),
    "ants": (".csv",),
    **dict.fromkeys(FRAMES, (".txt", ".csv", ".tsv", ".pts")),
}
"""How the name of a file of each format may end. The first format that suits a name is its default."""

_DELIMITERS = {"csv": ",", "tsv": "\t"}

_NO_FRAME = (
    "expected a header row that names the frame: l,p,s or r,a,s (or x,y,z, which is LPS), in mm. For bare numbers, "
    "give the frame: lps or ras (mm), voxels (indices from 0, as Learn2Reg's) or voxels1 (from 1, as DIR-Lab's)"
)


def _listing(text: str, suffix: str) -> Listing:
    if suffix == ".json":
        tree = json.loads(text)
        return scalismo.from_scalismo(tree) if isinstance(tree, list) else slicer.from_markups(tree)
    return (slicer.from_fcsv(text) if suffix == ".fcsv" else None) or point_tables.from_text(text)


def _numbers(place: str, cells: Any, count: int) -> list[float]:
    try:
        if isinstance(cells, list) and len(cells) == count:
            return [float(cell) for cell in cells]
    except (ValueError, TypeError):
        pass
    hint = ". To read more columns, add a header row such as id,l,p,s" if np.size(cells) > 3 else ""
    raise Malformed(f"{place}: expected {count} numbers, found {cells}{hint}")


def _covariances(entries: list[Entry], linear: np.ndarray) -> np.ndarray | None:
    if all(entry.covariance is None for entry in entries):
        return None
    written = [np.full((3, 3), np.nan) if entry.covariance is None else entry.covariance for entry in entries]
    return linear @ np.array(written) @ linear.T


def _points(listing: Listing, name: str, space: Space | None, named: str | None) -> Points:
    placed = [entry for entry in listing.entries if entry.cells is not None]
    if not placed:
        raise Malformed("none of its points is placed" if listing.entries else "it holds no points")
    if (frame := named or listing.frame) is None:
        raise Malformed(_NO_FRAME)
    if listing.frame not in (None, frame) and not listing.is_assumed:
        raise Malformed(f"its own frame is {listing.frame}, and {frame} was given. Give none for this file")
    count = 2 if np.size(placed[0].cells) == 2 else 3  # type: ignore[arg-type]
    written = Points(np.array([_numbers(entry.place, entry.cells, count) for entry in placed]), name=name)
    matrix = to_ras(frame, space, count)
    return Points(
        transformed(matrix, written.coordinates * listing.unit),
        tuple(entry.label for entry in placed),
        name,
        are_planar=count == 2 and frame in ("lps", "ras"),
        covariances=_covariances(placed, matrix[:3, :3]),
        unplaced=tuple((n, entry.label) for n, entry in enumerate(listing.entries) if entry.cells is None),
    )


def read_points(path: str | os.PathLike[str], space: Space | None = None, frame: str | None = None) -> Points:
    """Read any of the formats in docs/files.md. `space` is the image's, for files of voxel indices.

    `frame` is for files that state none: "lps" or "ras" in mm, "voxels" from 0, or "voxels1" from 1.
    """
    path = Path(path)
    if frame is not None and (frame := frame.lower()) not in FRAMES:
        raise InputError(f"{path}: frame: {expected_one_of(frame, FRAMES)}")
    try:
        return _points(_listing(read_text(path), path.suffix.lower()), str(path), space, frame)
    except Malformed as error:
        raise InputError(f"{path}: {error}.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, csv.Error) as error:
        raise InputError(f"{path}: cannot be read as points ({type(error).__name__}: {error}).") from None


def check_points_name(path: Path, format: str | None = None) -> str:
    """The format in which `path` will be written."""
    if format is not None and format not in FORMATS:
        raise OutputError(f"{path}: format: {expected_one_of(format, FORMATS)}")
    options = {format: FORMATS[format]} if format else FORMATS
    for name, endings in options.items():
        if path.name.lower().endswith(endings):
            return name
    allowed = " or ".join(dict.fromkeys(ending for endings in options.values() for ending in endings))
    raise OutputError(f"{path}: for points{f' in the format {format}' if format else ''}, end the name in {allowed}.")


def check_draws_name(path: Path, format: str | None = None) -> str:
    """The format in which draws of points will be written to `path`."""
    if (format or path.suffix.lower()[1:]) not in _DELIMITERS:
        raise OutputError(
            f"{path}: draws of points need a `draw` column, which only the formats csv and tsv have. "
            f"End the name in .csv or .tsv{', and give no format' if format else ''}."
        )
    return check_points_name(path, format)


def write_point_draws(draws: Iterable[Points], path: Path, overwrite: bool) -> None:
    """The table draw,label,l,p,s, with a block of rows for each draw. Draws are numbered from 0."""
    text = point_tables.to_draws_table(draws, _DELIMITERS[check_draws_name(path)])
    with staged_file(path, overwrite) as staged:
        staged.write_text(text, encoding="utf-8", newline="")


def _text(points: Points, format: str, suffix: str, space: Space | None) -> str:
    match format:
        case "markups" | "scalismo":
            tree = slicer.to_markups(points) if format == "markups" else scalismo.to_scalismo(points)
            return json.dumps(tree, indent=2) + "\n"
        case "fcsv":
            return slicer.to_fcsv(points)
        case "csv" | "tsv":
            return point_tables.to_table(points, _DELIMITERS[format])
        case "scalismo-csv":
            return point_tables.to_scalismo_csv(points)
        case "ants":
            return point_tables.to_ants(points)
        case "elastix":
            return point_tables.to_elastix(points, space)
    return point_tables.to_bare(points, format, space, "," if suffix == ".csv" else "\t")


def write_points(
    points: Points,
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    space: Space | None = None,
    overwrite: bool = False,
) -> None:
    """In one of `FORMATS`, by default the one that the name suggests. `space` is the image's, for voxel indices.

    In a table, a label that a spreadsheet would evaluate gets a leading apostrophe.
    """
    path = Path(path)
    format = check_points_name(path, format)
    try:
        text = _text(points, format, path.suffix.lower(), space)
    except OutputError as error:
        raise OutputError(f"{path}: {error}.") from None
    with staged_file(path, overwrite) as staged:
        staged.write_text(text, encoding="utf-8", newline="")
    if points.unplaced and format in ("elastix", "ants", *FRAMES):
        warn(f"{path} holds no labels and lacks the unplaced point '{points.unplaced[0][1]}', so later rows move up.")
