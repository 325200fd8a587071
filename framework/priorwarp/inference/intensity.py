"""The part that all likelihoods on intensities share: reading the moving image through the map, and the chain rule."""

from abc import abstractmethod

from priorwarp.inference.layer import bounding_box
from priorwarp.inference.stage import Stage
from priorwarp.interfaces.likelihood import Curvature, Evaluator, Site
from priorwarp.loops import Array, Channels, Loop, Volume, Whole, box, lift, real
from priorwarp.trilinear import locate, store_vector, value, value_and_slope, vector_at


@Loop
def _read(i: Whole, j: Whole, k: Whole, moving: Channels, positions: Channels, weight: Volume, out: Volume) -> None:
    if weight[i, j, k] > real(0):
        x, y, z = vector_at(positions, i, j, k)
        out[i, j, k] = value(moving, 0, locate(moving, x, y, z))
    else:
        out[i, j, k] = real(0)


@Loop
def _slopes(i: Whole, j: Whole, k: Whole, moving: Channels, positions: Channels, by: Volume, out: Channels) -> None:
    factor = by[i, j, k]
    if factor != real(0):
        x, y, z = vector_at(positions, i, j, k)
        _, dx, dy, dz = value_and_slope(moving, 0, locate(moving, x, y, z))
        store_vector(out, i, j, k, factor * dx, factor * dy, factor * dz)
    else:
        store_vector(out, i, j, k, real(0), real(0), real(0))


class IntensityEvaluator(Evaluator):
    """Subclasses score the warped moving values against `fixed`, counting each voxel by `weight`.

    All three lie on `grid`: the part of the fixed grid that holds every voxel of positive weight.
    """

    def __init__(self, stage: Stage, weight: Array | None = None) -> None:
        """`weight` is on the whole fixed grid. It defaults to the stage's overlap."""
        self.device = device = stage.device
        weight = stage.overlap if weight is None else weight
        self.crop = bounding_box(weight, device)
        self.weight = device.asarray(weight[self.crop])
        self.fixed = device.asarray(stage.fixed.values[self.crop])
        self.grid = stage.fixed.grid.cropped(self.crop)
        self.site = Site(self.grid, stage.moving.grid.inverse)
        self._moving = lift(stage.moving.values[None], weight.ndim)
        self._stage = stage

    @abstractmethod
    def score(self, warped: Array) -> float:
        """The log density of the warped values."""

    def score_gradient(self, warped: Array) -> tuple[float, Array]:
        """The score, and its derivative with respect to each warped value."""
        raise NotImplementedError

    def score_curvature(self, warped: Array) -> Curvature:
        """The curvature of the score with respect to the warped values."""
        raise NotImplementedError

    def warped(self, positions: Array | None = None) -> Array:
        """The moving values at some positions, by default those at which the stage begins. Zero where the weight is."""
        positions = self._stage.positions(self.site) if positions is None else positions
        out, dim = self.device.empty(self.grid.shape), self.grid.dim
        arrays = (lift(array, dim) for array in (positions, self.weight, out))
        self.device.launch(_read, box(self.grid.shape), self._moving, *arrays)
        return out

    def _slopes(self, positions: Array, factors: Array) -> Array:
        out, dim = self.device.empty(positions.shape), self.grid.dim
        arrays = (lift(array, dim) for array in (positions, factors, out))
        self.device.launch(_slopes, box(self.grid.shape), self._moving, *arrays)
        return out

    def log_density(self, positions: Array) -> float:
        return self.score(self.warped(positions))

    def gradient(self, positions: Array) -> tuple[float, Array]:
        score, derivative = self.score_gradient(self.warped(positions))
        return score, self._slopes(positions, derivative)

    def curvature(self, positions: Array) -> Curvature:
        slopes = self._slopes(positions, self.device.asarray(self.weight > 0))
        return _ThroughSlopes(self.score_curvature(self.warped(positions)), slopes)


class _ThroughSlopes(Curvature):
    def __init__(self, inner: Curvature, slopes: Array) -> None:
        self.inner, self.slopes, self.noise_shape = inner, slopes, inner.noise_shape

    def apply(self, direction: Array) -> Array:
        return self.slopes * self.inner.apply((self.slopes * direction).sum(axis=0))

    def root(self, noise: Array) -> Array:
        return self.slopes * self.inner.root(noise)


class DiagonalCurvature(Curvature):
    def __init__(self, diagonal: Array) -> None:
        self.diagonal, self.noise_shape = diagonal, diagonal.shape

    def apply(self, direction: Array) -> Array:
        return self.diagonal * direction

    def root(self, noise: Array) -> Array:
        return self.diagonal**0.5 * noise
