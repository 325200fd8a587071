"""A finished registration, in memory or opened from its folder. It needs neither its images nor its plugins."""

import contextlib
import json
import logging
import os
import platform
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from priorwarp.compute.sampling import interpolation
from priorwarp.errors import InputError, expected_one_of
from priorwarp.files.frames import FLIP
from priorwarp.geometry.grid import Grid
from priorwarp.geometry.image import Image, Space
from priorwarp.geometry.points import Points
from priorwarp.geometry.warp import Warp
from priorwarp.interfaces.backend import Backend
from priorwarp.report.notebook import framed, show
from priorwarp.results.drawn_points import drawn_shifts
from priorwarp.results.draws import Draws
from priorwarp.results.draws_file import DRAWS, StoredDraws, write_draws
from priorwarp.warning import warn

log = logging.getLogger(__name__)

FORMAT, FORMAT_VERSION = "priorwarp-run", 1
SUMMARY, TRANSFORM, REPORT = "summary.json", "transform.npz", "report.html"


def stamp() -> dict[str, Any]:
    """How every run's summary begins."""
    versions = {name: metadata.version(name) for name in ("priorwarp", "numpy", "numba", "nibabel")}
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "versions": versions | {"python": platform.python_version()},
    }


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
    page: Callable[["Run"], str] | None = None
    """Draws the pictures of a run that has no folder."""

    def __repr__(self) -> str:
        return f"Run({self.fixed.shape} to {self.moving.shape}, folder={self.folder})"

    def _repr_html_(self) -> str | None:
        if self.folder:
            return show(self.folder)._repr_html_()
        return self.page and framed(self.page(self))

    @property
    def verdict(self) -> str | None:
        """good, doubtful or failed, with its "reasons" in the summary. None if the folder holds none."""
        return self.summary.get("verdict")

    @property
    def report(self) -> Path | None:
        return self.folder / REPORT if self.folder else None

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> "Run":
        folder = Path(folder)
        summary = read_summary(folder)
        if summary is None:
            raise InputError(f"{folder}: expected the folder of a finished run of one pair, with its {SUMMARY}.")
        if (version := summary.get("format_version")) != FORMAT_VERSION:
            raise InputError(f"{folder} has format {version}, and this priorwarp reads {FORMAT_VERSION}. Upgrade it.")
        if summary.get("job") == "parcellation":
            raise InputError(f"{folder} holds a parcellation, which has no map. Expected a registration's folder.")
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
        draws = StoredDraws(folder, pose, displacement) if DRAWS in summary.get("files", ()) else None
        return cls(fixed, moving, pose, control, displacement, summary, folder, draws)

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
        if self.draws is not None:
            write_draws(folder, self.draws, self.pose, self.displacement)

    def kept(self, count: int | None = None) -> Draws:
        """`draws`, or an error that says how to get them, or `count` of them."""
        name = self.folder or "The run"
        if self.draws is None:
            raise InputError(f"{name} has no posterior draws. Register again with --uncertainty.")
        if count is not None and count > len(self.draws):
            raise InputError(
                f"{name} keeps {len(self.draws)} draws, and {count} are needed. "
                f"Ask for fewer, or register again with --uncertainty --set sampler.keep={count}."
            )
        return self.draws

    def drawn(self, index: int) -> "Run":
        """The run whose map is this posterior draw, counted from 0. Its summary still describes the estimate."""
        if not 0 <= index < (count := len(self.kept())):
            raise InputError(f"draw: expected 0 to {count - 1}, found {index}.")
        displacement = self.displacement + self.kept().change(index)
        return replace(self, displacement=displacement, folder=None, draws=None, page=None)

    @contextlib.contextmanager
    def started(self) -> Iterator[Warp]:
        """The map on the CPU back end, for the length of a `with` block."""
        with Backend.build("cpu").start() as device:
            yield Warp(self.pose, self.control, device.asarray(self.displacement), device)

    def warps(self, started: Warp, draws: int) -> Iterator[Warp]:
        """The estimate, as `started` gives it, and then the first `draws` draws, one at a time."""
        yield started
        for index in range(draws):
            displacement = started.device.asarray(self.kept(draws).change(index))
            displacement += started.displacement
            yield replace(started, displacement=displacement)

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
        return Points(self.positions(points, to)[0], points.labels, points.name)

    def positions(self, points: Points, to: str, draws: int = 0) -> np.ndarray:
        """Where points are carried by the estimate, and then by each of the first `draws` draws: (1 + draws, n, 3)."""
        source, target = self.spaces(to)
        if points.are_planar and not source.is_flat_xy:
            raise InputError(f"{points.name}: expected 3 coordinates for each point. Two suit only an axial slice.")
        given, height = np.hsplit(source.from_world(points.coordinates), [source.dim])
        with self.started() as warp:
            if to == "moving":
                carried = [warp.to_moving(given)]
                carried.extend(carried[0] + drawn_shifts(warp, self.kept(draws), draws, given) if draws else ())
            else:
                carried, worst = [], np.zeros(len(given))
                for each in self.warps(warp, draws):
                    carried.append(each.to_fixed(given))
                    worst = np.maximum(worst, np.linalg.norm(each.to_moving(carried[-1]) - given, axis=1))
                report_inverse(worst, source, "points")
        outside = ~self.fixed.grid.contains(given if to == "moving" else carried[0])
        if outside.any():
            flipped = source.from_world(points.coordinates @ FLIP[:3, :3])[:, : source.dim]
            is_swapped = source.grid.contains(flipped).all() and not source.grid.contains(given).all()
            hint = " With RAS and LPS swapped, all would lie inside." if is_swapped else ""
            warn(
                f"{points.name}: {outside.sum()} of {len(outside)} points fall outside the fixed image, "
                f"where the map is extrapolated. The first is '{points.labels[outside.argmax()]}'.{hint}"
            )
        return target.to_world(np.array([np.hstack([each, height]) for each in carried]))

    def jacobian(self) -> Image:
        """The whole map's Jacobian determinant on the fixed grid: moving volume for each unit of fixed volume."""
        with self.started() as warp:
            return Image(warp.jacobian(self.fixed.grid).reshape(self.fixed.shape), self.fixed.affine, "the Jacobian")

    def uncertainty(self) -> Image:
        """On the fixed grid, in mm: the root of the trace of the covariance of each voxel's moving position."""
        spread = self.kept().spread
        with self.started() as warp:
            values = interpolation(self.control, self.fixed.grid, warp.device).apply(warp.device.asarray(spread[None]))
        return Image(values.reshape(self.fixed.shape), self.fixed.affine, "the uncertainty")


def report_inverse(residuals: np.ndarray, space: Space, what: str) -> None:
    """`residuals` are in mm."""
    largest = residuals.max()
    log.info("The inverse's largest residual is %.2g mm.", largest)
    if failures := np.count_nonzero(residuals > 0.1 * space.grid.spacing.min()):
        warn(f"The inverse misses by over a tenth of a voxel at {failures} {what}, and by {largest:.2g} mm at most.")
