"""Checks of a likelihood's value, gradient, curvature and noise against each other."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from priorwarp.geometry.grid import homogeneous
from priorwarp.geometry.image import Image
from priorwarp.geometry.warp import Warp
from priorwarp.inference.hosting import evaluator_of
from priorwarp.inference.layer import Layer
from priorwarp.inference.pyramid import Scales
from priorwarp.inference.sources import Sources
from priorwarp.inference.stage import Stage
from priorwarp.interfaces.backend import Backend, Device
from priorwarp.interfaces.likelihood import Evaluator, Likelihood
from priorwarp.testing.functions import Watch, check_slope
from priorwarp.testing.search import CheckFailure
from priorwarp.testing.statistics import SIGMAS

_SHAPES = {2: (16, 14), 3: (8, 7, 6)}
_ROUNDING = 2e-3
_PROBES, _MOST_COLUMNS = 4, 4000


def _picture(shape: tuple[int, ...], spacing: np.ndarray, shift: float) -> Image:
    affine = homogeneous(np.diag(spacing), -spacing * (np.array((*shape, 1)[:3]) - 1) / 2)
    points = Image(np.zeros(shape), affine).space.grid.points() + shift
    frequencies = np.random.default_rng(0).normal(0, 0.15, (len(shape), 12))
    return Image((100 + 15 * np.sin(points @ frequencies + np.arange(12)).sum(axis=-1)).astype(np.float32), affine)


def _pair(dim: int) -> tuple[Image, Image]:
    """Their grids are half a voxel out of step, so that no sample sits on a kink of the interpolant."""
    spacing = 44 / np.array((*_SHAPES[dim], 1)[:3])
    return _picture(_SHAPES[dim], spacing, 1.5), _picture(tuple(n + 3 for n in _SHAPES[dim]), spacing, 0)


def _check_gradient(watch: Watch, evaluator: Evaluator, at: np.ndarray, whose: str = "") -> None:
    device = watch.device

    def density(positions: np.ndarray) -> float:
        return watch(evaluator.log_density, device.asarray(positions))

    value, gradient = watch(evaluator.gradient, device.asarray(at))
    watch(evaluator.gradient, device.asarray(at + 0.1))
    if not math.isclose(value, expected := density(at), rel_tol=1e-4, abs_tol=1e-4):
        raise CheckFailure(f"{watch.name}: {whose}`gradient` gives the value {value}, and `log_density` {expected}.")
    check_slope(density, at, device.to_host(gradient), f"{watch.name}: {whose}`gradient` is not that of `log_density`")


def _check_curvature(watch: Watch, evaluator: Evaluator, at: np.ndarray, rng: np.random.Generator) -> None:
    """On the span of a few random directions. A matrix that equals R Rᵀ is semi-definite on all others too."""
    device, curvature = watch.device, watch(evaluator.curvature, watch.device.asarray(at))
    probes = rng.standard_normal((_PROBES, at.size))

    def seen(method: Any, argument: np.ndarray) -> np.ndarray:
        result = device.to_host(watch(method, device.asarray(argument)))
        if result.shape != at.shape or not np.isfinite(result).all():
            raise CheckFailure(
                f"{watch.name}: the curvature's `{method.__name__}` should give finite numbers of shape {at.shape}, "
                f"found shape {result.shape}."
            )
        return probes @ result.ravel()

    matrix = np.array([seen(curvature.apply, probe.reshape(at.shape)) for probe in probes])
    allowed = _ROUNDING * (largest := np.abs(matrix).max())
    if (error := np.abs(matrix - matrix.T).max()) > allowed:
        raise CheckFailure(f"{watch.name}: the curvature is not symmetric: ⟨u, H v⟩ - ⟨v, H u⟩ = {error:.3g}.")
    if (least := np.linalg.eigvalsh(matrix)[0]) < -allowed:
        raise CheckFailure(f"{watch.name}: the curvature is not semi-definite: ⟨v, H v⟩ = {least:.3g} for some v.")
    if (size := math.prod(shape := curvature.noise_shape)) <= _MOST_COLUMNS:
        noises = (np.eye(1, size, index).reshape(shape) for index in range(size))
    else:
        noises = (rng.standard_normal(shape) / _MOST_COLUMNS**0.5 for _ in range(_MOST_COLUMNS))
        allowed += SIGMAS * (2 / _MOST_COLUMNS) ** 0.5 * largest
    columns = np.array([seen(curvature.root, noise) for noise in noises])
    if (errors := np.abs((square := columns.T @ columns) - matrix)).max() > allowed:
        raise CheckFailure(
            f"{watch.name}: the curvature is not the square of its root: "
            f"⟨u, H v⟩ = {matrix.flat[errors.argmax()]:.5g}, and ⟨u, R Rᵀ v⟩ = {square.flat[errors.argmax()]:.5g}."
        )


def _check_noise(watch: Watch, evaluator: Evaluator, at: np.ndarray, has_gradient: bool) -> None:
    positions = watch.device.asarray(at)

    def density(log_factor: np.ndarray) -> float:
        return evaluator.with_noise(float(log_factor[0])).log_density(positions)

    if not math.isclose(value := evaluator.log_density(positions), same := density(np.zeros(1)), rel_tol=1e-5):
        raise CheckFailure(f"{watch.name}: `with_noise(0)` changes the log density from {value} to {same}.")
    for log_factor in (-0.4, 0.7):
        other = evaluator.with_noise(log_factor)
        if not math.isclose(evaluator.log_density(positions), value, rel_tol=1e-9):
            raise CheckFailure(f"{watch.name}: `with_noise` changed the evaluator. It must return a copy.")
        if has_gradient:
            _check_gradient(watch, other, at, "after `with_noise`, ")
            other.gradient(positions)
            fault = f"{watch.name}: `noise_slope` is not the derivative by `with_noise`'s argument"
            check_slope(density, np.array([log_factor]), np.array([other.noise_slope]), fault)


def _check_on(likelihood: Likelihood, images: tuple[Image, Image], device: Device, rng: np.random.Generator) -> None:
    grid, (fixed, moving) = images[0].space.grid, (Layer.of(image, None, device) for image in images)
    spaces = images[0].space, images[1].space
    # What reads surfaces gets the outlines of the images' brighter parts.
    first, second = (Image((each.data > np.median(each.data)).astype(np.uint8), each.affine) for each in images)
    still = Warp.of_pose(np.eye(grid.dim + 1), grid, device)
    stage = Stage(fixed, moving, still, spaces, given=Sources((first, second), spaces, device))
    evaluator, provides = evaluator_of(likelihood.resolved(Scales.of(grid)), stage), likelihood.provides
    watch = Watch(f"{type(likelihood).__name__} in {grid.dim}-D", device)
    start = device.to_host(stage.positions(evaluator.site))
    at = start + rng.uniform(-0.3, 0.3, start.shape)
    values = [watch(evaluator.log_density, device.asarray(each)) for each in (at, at + 1000, start, at)]
    if not np.isfinite([values[0], values[2]]).all() or not values[1] < math.inf:
        raise CheckFailure(f"{watch.name}: `log_density` is not finite: near, far from and at the start, {values[:3]}.")
    if not math.isclose(values[0], values[-1], rel_tol=1e-9):
        raise CheckFailure(f"{watch.name}: `log_density` is not pure: it gives {values[0]}, and later {values[-1]}.")
    if "gradient" in provides:
        _check_gradient(watch, evaluator, at)
    if "curvature" in provides:
        _check_curvature(watch, evaluator, at, rng)
    if evaluator.noise:
        _check_noise(watch, evaluator, at, "gradient" in provides)


def check_likelihood(
    likelihood: Any,
    *,
    dims: Sequence[int] = (2, 3),
    images: tuple[Image, Image] | None = None,
    seed: int = 0,
    backend: Any = "cpu",
) -> None:
    """Raise `CheckFailure` unless a likelihood's density is pure, and all that it `provides` agrees with it.

    `likelihood` is an instance, a name or a mapping. It is bound to `images`, fixed and moving, or in each of `dims` to
    a small textured pair that reaches 20 mm from the origin.
    """
    likelihood, rng = Likelihood.build(likelihood), np.random.default_rng(seed)
    with Backend.build(backend).start() as device:
        for pair in [images] if images else map(_pair, dims):
            try:
                _check_on(likelihood, pair, device, rng)
            except NotImplementedError as error:
                raise CheckFailure(
                    f"{type(likelihood).__name__} lacks a method that its `provides` or its `noise` promises."
                ) from error
