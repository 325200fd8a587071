"""Densities that are known exactly, on which to try proposals and samplers."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from scipy import integrate, special

from priorwarp.geometry.grid import homogeneous
from priorwarp.geometry.image import Space
from priorwarp.interfaces.backend import Device
from priorwarp.interfaces.prior import Position
from priorwarp.interfaces.sampler import Information, Target
from priorwarp.sampling.layout import Layout

BLOCKS = {"pose": 1, "coefficients": 3}
_TABLE = np.linspace(-8, 8, 16_001)


class KnownTarget(Target):
    """N(0, I) times a likelihood that is a product along oblique axes, each of which is integrated numerically.

    It stands for a map of a 64 mm square about the origin, linear in the position, that moves points by a few mm.
    """

    def __init__(self, device: Device, blocks: Mapping[str, int] = BLOCKS, *, has_gradient: bool = True) -> None:
        self.device, self.has_gradient = device, has_gradient
        self.layout = Layout({name: np.empty(size) for name, size in blocks.items()}, device)
        self.spaces = Space((64, 64), homogeneous(np.eye(3), [-31.5, -31.5, 0])), None
        size = self.layout.size
        self.axes = np.linalg.qr(np.random.default_rng(0).standard_normal((size, size)))[0]
        logs = self.terms(np.outer(_TABLE, np.ones(size)))[0].T - _TABLE**2 / 2
        masses = integrate.cumulative_trapezoid(np.exp(logs - logs.max(axis=1, keepdims=True)), initial=0)
        self._shares, self.mode = masses / masses[:, -1:], self.position(self.axes @ _TABLE[logs.argmax(axis=1)])

    @abstractmethod
    def terms(self, along: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """At coordinates (..., size) along the axes: each one's log likelihood, its slope, and its information."""

    def position(self, vector: np.ndarray) -> Position:
        return self.layout.split(self.device.asarray(vector))

    def vector(self, position: Position) -> np.ndarray:
        return np.concatenate([self.device.to_host(position[name]) for name in self.layout.slices], dtype=float)

    def draws(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Exact and independent, as vectors (count, size)."""
        return np.column_stack([np.interp(rng.random(count), row, _TABLE) for row in self._shares]) @ self.axes.T

    def scores(self, vectors: np.ndarray) -> np.ndarray:
        """A one-to-one function of vectors (..., size) under which this density becomes N(0, I)."""
        along = np.moveaxis(vectors @ self.axes, -1, 0)
        shares = [np.interp(values, _TABLE, row) for values, row in zip(along, self._shares, strict=True)]
        return special.ndtri(np.clip(np.stack(shares, axis=-1), 1e-12, 1 - 1e-12))

    def _evaluated(self, position: Position) -> tuple[float, np.ndarray]:
        values, slopes, _ = self.terms(along := self.vector(position) @ self.axes)
        return float(values.sum() - along @ along / 2), slopes - along

    def log_density(self, position: Position) -> float:
        return self._evaluated(position)[0]

    def gradient(self, position: Position) -> tuple[float, Position]:
        if not self.has_gradient:
            raise NotImplementedError("A gradient was asked for, and `needs` does not list it.")
        value, slopes = self._evaluated(position)
        return value, self.position(self.axes @ slopes)

    def information(self, position: Position) -> Information:
        return _Explicit(self, vector := self.vector(position), self.axes * self.terms(vector @ self.axes)[2] ** 0.5)


class _Explicit(Information):
    def __init__(self, target: KnownTarget, vector: np.ndarray, factor: np.ndarray) -> None:
        self.target, self.vector, self.factor = target, vector, factor

    def apply(self, direction: Position) -> Position:
        return self.target.position(self.factor @ (self.target.vector(direction) @ self.factor))

    def draw(self, rng: np.random.Generator) -> Position:
        return self.target.position(self.factor @ rng.standard_normal(len(self.vector)))

    def landing(self, point: np.ndarray) -> tuple[np.ndarray, list[Position]]:
        rows = 2 * np.cos(np.outer(np.arange(1, len(point) + 1) + point / 40, np.arange(len(self.vector))))
        return point + rows @ self.vector, [self.target.position(row) for row in rows]


class GaussianTarget(KnownTarget):
    """Off centre and correlated, with standard deviations from 0.7 to 0.3. Its information is exact."""

    def terms(self, along: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        precisions, misses = 1 + 12 * np.arange(self.layout.size) / self.layout.size, along - 1
        return -precisions * misses**2 / 2, -precisions * misses, precisions


class SkewedTarget(KnownTarget):
    """Each likelihood is that of one Poisson event, whose log rate is linear. Its information varies with the rate."""

    steepness: ClassVar[float] = 2.0

    def terms(self, along: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        slopes = self.steepness * (1 - np.arange(self.layout.size) % 2 / 4)
        rates = np.exp(np.minimum(slopes * along, 40))
        return slopes * along - rates, slopes * (1 - rates), slopes**2 * rates
