"""What the readers of point files have in common: entries as written, and the frames that they may be in."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from priorwarp.files.frames import FLIP
from priorwarp.geometry.grid import homogeneous
from priorwarp.geometry.image import Space

FRAMES = ("lps", "ras", "voxels", "voxels1")
"""Millimetres in either world frame, and voxel indices from 0 and from 1."""


class Malformed(ValueError):
    """The text is the rest of a sentence that starts with the file's name."""


@dataclass(frozen=True)
class Entry:
    place: str
    """Where messages say that it is."""
    label: str
    cells: Sequence[Any] | None
    """Its coordinates as written. None if it is not placed."""
    covariance: np.ndarray | None = None
    """3 × 3, in the file's frame."""


@dataclass(frozen=True)
class Listing:
    entries: list[Entry]
    frame: str | None
    """One of `FRAMES`. None for bare numbers."""
    is_assumed: bool = False
    """Whether the frame is only the custom for such files, so that the user may name another."""
    unit: float = 1.0
    """In mm."""


def to_ras(frame: str, space: Space | None, columns: int = 3) -> np.ndarray:
    """The 4 × 4 matrix to RAS mm from so many coordinates in `frame`, padded with a zero."""
    if frame in ("lps", "ras"):
        return FLIP if frame == "lps" else np.eye(4)
    if space is None:
        raise Malformed("it holds voxel indices, so it needs its image's `space`")
    if columns < space.dim:
        raise Malformed("expected 3 voxel indices for each point, as the image is 3-D, and found 2")
    axes = [0, 1, 2] if columns == 3 else [*space.spanning, 3 - sum(space.spanning)]
    first = (np.arange(3) < columns) * float(frame == "voxels1")
    return space.full_affine[:, [*axes, 3]] @ homogeneous(np.eye(3), -first)


def split(text: str, delimiter: str) -> list[tuple[str, list[str]]]:
    """The place and the cells of every line that holds something. A space stands for any run of white space."""
    if delimiter == " ":
        return [(f"line {n}", line.split()) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    return [(f"line {reader.line_num}", cells) for cells in reader if any(cell.strip() for cell in cells)]


def label_of(point: dict[str, Any], key: str) -> str:
    return "" if point.get(key) is None else str(point[key])


def numerals(values: np.ndarray) -> list[str]:
    return [f"{x + 0.0:.9g}" for x in values]
