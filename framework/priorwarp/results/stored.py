"""A finished registration, in memory or opened from its folder. It needs neither its images nor its plugins."""

import contextlib
import json
import logging
import os
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from priorwarp.errors import InputError, expected_one_of
from priorwarp.files.frames import FLIP
from priorwarp.geometry.grid import Grid
from priorwarp.geometry.image import Image, Space
from priorwarp.geometry.points import Points
from priorwarp.geometry.warp import Warp
from priorwarp.interfaces.backend import Backend
from priorwarp.results.draws import Draws
from priorwarp.warning import warn

log = logging.getLogger(__name__)

FORMAT, FORMAT_VERSION = "priorwarp-run", 1
SUMMARY, TRANSFORM, REPORT = "summary.json", "transform.npz", "report.html"


def read_summary(folder: Path) -> dict[str, Any] | None:
    """The summary of a finished run's folder. None for any other folder."""
    try:
        summary = json.loads((folder / SUMMARY).read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return None
    return summary if isinstance(summary, dict) and summary.get("format") == FORMAT else None


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """The map from the fixed space to the moving space, and what is known about it. Points are RAS mm."""

    fixed: Space
    moving: Space
    pose: np.ndarray
    control: Grid
    displacement: np.ndarray
    """With `pose` and `control`, the parts of a `Warp`."""
    summary: dict[str, Any]
    folder: Path | None = None
    draws: Draws | None = None
    """Only if the sampler drew from the posterior."""

    def __repr__(self) -> str:
        return f"Run({self.fixed.shape} to {self.moving.shape}, folder={self.folder})"

    @property
    def report(self) -> Path | None:
        return self.folder / REPORT if self.folder else None

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> "Run":
        folder = Path(folder)
        summary = read_summary(folder)
        if summary is None:
            raise InputError(f"{folder}: expected the folder of a finished run, which holds its {SUMMARY}.")
        if (version := summary.get("format_version")) != FORMAT_VERSION:
            raise InputError(f"{folder} has format {version}, and this priorwarp reads {FORMAT_VERSION}. Upgrade it.")
        try:
            with np.load(folder / TRANSFORM, allow_pickle=False) as parts:
                fixed = Space(tuple(parts["fixed_shape"].tolist()), parts["fixed_affine"])
                moving = Space(tuple(parts["moving_shape"].tolist()), parts["moving_affine"], fixed)
                pose, displacement = parts["pose"], parts["displacement"].astype(np.float32)
                control = Grid(displacement.shape[1:], parts["control_affine"])
            sizes = {*pose.shape, *control.affine.shape}
            dims = {len(displacement), control.dim, fixed.dim, moving.dim}
            if dims != {fixed.dim} or sizes != {fixed.dim + 1} or not displacement.size:
                raise ValueError("its arrays do not fit together")
        except (OSError, ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile) as error:
            raise InputError(f"{folder / TRANSFORM}: missing or damaged ({error}).") from error
        return cls(fixed, moving, pose, control, displacement, summary, folder)

    def write_transform(self, folder: Path) -> None:
        np.savez(
            folder / TRANSFORM,
            fixed_shape=self.fixed.shape,
            fixed_affine=self.fixed.affine,
            moving_shape=self.moving.shape,
            moving_affine=self.moving.affine,
            pose=self.pose,
            control_affine=self.control.affine,
            displacement=self.displacement,
        )

    @contextlib.contextmanager
    def started(self) -> Iterator[Warp]:
        """The map on the CPU back end, for the length of a `with` block."""
        with Backend.build("cpu").start() as device:
            yield Warp(self.pose, self.control, device.asarray(self.displacement), device)

    def to_moving(self, points: ArrayLike) -> np.ndarray:
        """Where points (n, 3) of the fixed image lie in the moving image."""
        return self.carry_points(Points(np.asarray(points)), "moving").coordinates

    def to_fixed(self, points: ArrayLike) -> np.ndarray:
        """Where points (n, 3) of the moving image lie in the fixed image."""
        return self.carry_points(Points(np.asarray(points)), "fixed").coordinates

    def spaces(self, to: str) -> tuple[Space, Space]:
        """Where data that is carried `to` "fixed" or "moving" comes from, and where it goes."""
        if to not in ("fixed", "moving"):
            raise InputError(f"to: {expected_one_of(to, ['fixed', 'moving'])}")
        return (self.moving, self.fixed) if to == "fixed" else (self.fixed, self.moving)

    def carry_points(self, points: Points, to: str) -> Points:
        """In 2-D, a point keeps its height over the slice."""
        source, target = self.spaces(to)
        if points.are_planar and not source.is_flat_xy:
            raise InputError(f"{points.name}: expected 3 coordinates for each point. Two suit only an axial slice.")
        given, height = np.hsplit(source.from_world(points.coordinates), [source.dim])
        with self.started() as warp:
            carried = warp.to_moving(given) if to == "moving" else warp.to_fixed(given)
            if to == "fixed":
                report_inverse(np.linalg.norm(warp.to_moving(carried) - given, axis=1), source, "points")
        outside = ~self.fixed.grid.contains(given if to == "moving" else carried)
        if outside.any():
            flipped = source.from_world(points.coordinates @ FLIP[:3, :3])[:, : source.dim]
            is_swapped = source.grid.contains(flipped).all() and not source.grid.contains(given).all()
            hint = " With RAS and LPS swapped, all would lie inside." if is_swapped else ""
            warn(
                f"{points.name}: {outside.sum()} of {len(outside)} points fall outside the fixed image, "
                f"where the map is extrapolated. The first is '{points.labels[outside.argmax()]}'.{hint}"
            )
        return Points(target.to_world(np.hstack([carried, height])), points.labels, points.name)

    def jacobian(self) -> Image:
        """The whole map's Jacobian determinant on the fixed grid: moving volume for each unit of fixed volume."""
        with self.started() as warp:
            return Image(warp.jacobian(self.fixed.grid).reshape(self.fixed.shape), self.fixed.affine, "the Jacobian")


def report_inverse(residuals: np.ndarray, space: Space, what: str) -> None:
    """`residuals` are in mm."""
    largest = residuals.max()
    log.info("The inverse's largest residual is %.2g mm.", largest)
    if failures := np.count_nonzero(residuals > 0.1 * space.grid.spacing.min()):
        warn(f"The inverse misses by over a tenth of a voxel at {failures} {what}, and by {largest:.2g} mm at most.")
