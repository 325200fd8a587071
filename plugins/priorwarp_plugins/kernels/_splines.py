"""Spline kernels, which are definite only once affine maps are taken out and given a prior of their own."""

import itertools
import math
from abc import abstractmethod
from typing import Self

import numpy as np
import pydantic

from priorwarp import BasisFactor, Factor, Grid, Positive, Scales, StackedFactor, dense_factor

from ._placed import Centred


class Spline(Centred):
    length_scale: Positive | None = None
    """The side in mm of the cube about `centre` in which the affine part is fitted. By default the image's, or 100."""
    amplitude: Positive = 1.0
    """About how far the field bends within that cube, in mm."""
    affine: pydantic.NonNegativeFloat | None = None
    """The standard deviation in mm of the affine part's shift, and of its change over `length_scale`. By default
    `amplitude`. A very large one gives the classical spline."""

    def resolved(self, scales: Scales) -> Self:
        return super().resolved(scales).replace(length_scale=self.length_scale or float(f"{scales.extent:.4g}"))

    @property
    def side(self) -> float:
        return self.length_scale or 100.0

    @abstractmethod
    def generator(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The conditionally definite kernel, for a length scale and an amplitude of 1."""

    def reduced(self, x: np.ndarray) -> np.ndarray:
        return (x - self.origin(x.shape[1])) / self.side

    def bending(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The covariance of the generator's field less its affine fit at the cube's Gauss points."""
        x, y, dim = self.reduced(x), self.reduced(y), x.shape[1]
        anchors = np.array(list(itertools.product((-1, 1), repeat=dim))) / math.sqrt(12)
        left, right = ((1 + 12 * points @ anchors.T) / len(anchors) for points in (x, y))
        rows = self.generator(x, y) - np.tensordot(left, self.generator(anchors, y), 1)
        at_anchors = self.generator(x, anchors) - np.tensordot(left, self.generator(anchors, anchors), 1)
        return self.amplitude**2 * (rows - np.einsum("na...,ma->nm...", at_anchors, right, optimize=True))

    def _affine_modes(self, x: np.ndarray) -> np.ndarray:
        return (self.amplitude if self.affine is None else self.affine) * np.vstack(
            [np.ones(len(x)), self.reduced(x).T]
        )

    def covariance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        bending, affine = self.bending(x, y), self._affine_modes(x).T @ self._affine_modes(y)
        return bending + (affine if bending.ndim == 2 else np.multiply.outer(affine, np.eye(x.shape[1])))

    def factor(self, domain: Grid, tolerance: float) -> Factor:
        corners = domain.spanned((2,) * domain.dim)
        modes = self._affine_modes(corners.points().reshape(-1, domain.dim)).reshape(-1, 1, *corners.shape)
        # Most of the variance is in a few broad modes, and the fine ones are what a spline is wanted for.
        return StackedFactor([BasisFactor(corners, modes), dense_factor(domain, self.bending, tolerance / 10)])
