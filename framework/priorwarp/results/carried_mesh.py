"""Meshes under a run's map and its posterior draws."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from priorwarp.files.placement import misplacement
from priorwarp.geometry.mesh import Mesh
from priorwarp.geometry.warp import Warp
from priorwarp.results.stored import Run, report_inverse
from priorwarp.warning import warn


@dataclass(frozen=True, eq=False)
class UncertainMesh:
    """A mesh carried by the estimate, and how far the posterior draws disagree about each vertex."""

    mesh: Mesh
    uncertainty: np.ndarray
    """(n,) in mm: the root of the trace of the covariance of each vertex's position."""


def _spread(estimate: np.ndarray, drawn: Iterator[np.ndarray], count: int) -> np.ndarray:
    """Only sums are kept, since all the draws of a large mesh would not fit in memory."""
    total, squares = np.zeros_like(estimate), np.zeros(len(estimate))
    for shift in drawn:
        shift -= estimate
        total += shift
        squares += np.einsum("ij,ij->i", shift, shift)
    return np.sqrt(np.maximum(squares - (total**2).sum(axis=1) / count, 0) / (count - 1))


def _report_place(run: Run, mesh: Mesh, to: str, in_fixed: np.ndarray) -> None:
    source, target = run.spaces(to)
    if text := misplacement(mesh.points, source, mesh.name, f"the {'moving' if to == 'fixed' else 'fixed'} space"):
        is_there = misplacement(mesh.points, target, mesh.name) is None
        warn(text + f" It lies in the {to} space already: check --to." * is_there)
    elif outside := np.count_nonzero(~run.fixed.grid.contains(in_fixed)):
        warn(
            f"{mesh.name}: {outside} of {len(in_fixed)} vertices fall outside the fixed space, "
            "where the map is extrapolated."
        )


def carry_mesh(run: Run, mesh: Mesh, to: str, draws: int = 0) -> tuple[Mesh, np.ndarray | None]:
    """The mesh under the estimate, and its uncertainty over `draws` draws. In 2-D, a vertex keeps its height."""
    source, target = run.spaces(to)
    given, height = np.hsplit(source.from_world(mesh.points), [source.dim])
    worst = np.zeros(len(given))

    def under(warp: Warp) -> np.ndarray:
        if to == "moving":
            return warp.to_moving(given)
        found = warp.to_fixed(given)
        np.maximum(worst, np.linalg.norm(warp.to_moving(found) - given, axis=1), out=worst)
        return found

    with run.started() as warp:
        carried = map(under, run.warps(warp, draws))
        estimate = next(carried)
        _report_place(run, mesh, to, given if to == "moving" else estimate)
        spread = _spread(estimate, carried, draws) if draws else None
    if to == "fixed":
        report_inverse(worst, source, "vertices")
    return replace(mesh, points=target.to_world(np.hstack([estimate, height]))), spread
