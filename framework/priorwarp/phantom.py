"""The demo: two synthetic heads, related by a map that is known in closed form."""

import os
from dataclasses import dataclass

import numpy as np

from priorwarp.geometry.grid import Grid, homogeneous
from priorwarp.geometry.image import Image
from priorwarp.results.stored import Run
from priorwarp.runner import register

_RADII = np.array([62.0, 78.0, 58.0], dtype=np.float32)


def _waves(points: np.ndarray, rng: np.random.Generator, count: int, wavelength: float, outputs: int) -> np.ndarray:
    """Random smooth functions of unit variance, shaped (..., outputs)."""
    directions = rng.normal(size=(3, count))
    frequencies = (
        2 * np.pi / wavelength * directions / np.linalg.norm(directions, axis=0) * rng.uniform(0.7, 1.3, count)
    )
    phases = points.astype(np.float32) @ frequencies.astype(np.float32) + rng.uniform(0, 7, count).astype(np.float32)
    return np.sin(phases, out=phases) @ (rng.normal(size=(count, outputs)) * np.sqrt(2 / count)).astype(np.float32)


def head(points: np.ndarray) -> np.ndarray:
    """The intensity at world points (..., 3): a skull, folded grey and white matter, and two ventricles."""

    def within(depth: np.ndarray) -> np.ndarray:
        return 0.5 + 0.5 * np.tanh(depth)

    points = points.astype(np.float32)
    radius = np.linalg.norm(points / _RADII, axis=-1)
    folds = _waves(points, np.random.default_rng(1), 24, 22.0, 1)[..., 0]
    beside = np.abs(points[..., 0]) - 11, points[..., 1] - 6, points[..., 2] - 8 + points[..., 1] ** 2 / 80
    ventricles = np.sqrt((beside[0] / 6) ** 2 + (beside[1] / 26) ** 2 + (beside[2] / 9) ** 2)
    brain = (55 + 45 * within(2.5 * folds + 3 * (0.7 - radius))) * (1 - 0.8 * within(5 * (1 - ventricles)))
    return brain * within(45 * (0.87 - radius)) + 80 * within(60 * (0.035 - np.abs(radius - 0.97)))


def true_map(points: np.ndarray) -> np.ndarray:
    """From the fixed head to the moving one: a smooth bend, a 12° turn, a stretch and a shift."""
    cos, sin = np.cos(np.radians(12)), np.sin(np.radians(12))
    pose = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) * [1.04, 0.97, 1.0]
    return (points + 2.5 * _waves(points, np.random.default_rng(2), 12, 90.0, 3)) @ pose.T + [5, -4, 3]


@dataclass(frozen=True)
class Demo:
    run: Run
    error_before: float
    error_after: float
    """The mean distance from the true position over the brain, in mm."""

    def _repr_html_(self) -> str:
        errors = f"{self.error_before:.2f} mm before, {self.error_after:.2f} mm after"
        return f"<p>Mean error against the true map: {errors}.</p>{self.run._repr_html_()}"


def heads() -> tuple[Image, Image]:
    """The fixed and the moving one."""
    rng, shape = np.random.default_rng(0), (80, 96, 76)
    grid = Grid(shape, homogeneous(2 * np.eye(3), 1 - np.array(shape)))
    points = grid.points()
    fixed, moving = (
        Image((head(where) + rng.normal(0, 2, shape)).astype(np.float32), grid.affine, name)
        for where, name in ((true_map(points), "the demo's fixed head"), (points, "the demo's moving head"))
    )
    return fixed, moving


def demo(output: str | os.PathLike[str] | None = None, *, overwrite: bool = False, progress: bool = False) -> Demo:
    """Make the pair, register it with the default experiment, and measure the error against the truth."""
    fixed, moving = heads()
    points = fixed.space.grid.points()
    moved = true_map(points)
    run = register(fixed, moving, output, overwrite=overwrite, progress=progress)
    brain = np.linalg.norm(moved / _RADII, axis=-1) < 0.85
    before, after = (
        np.linalg.norm(guess - moved[brain], axis=1).mean() for guess in (points[brain], run.to_moving(points[brain]))
    )
    return Demo(run, float(before), float(after))
