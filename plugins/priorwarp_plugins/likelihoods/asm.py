import functools
from typing import ClassVar

import numpy as np

from priorwarp import (
    Appearance,
    Curvature,
    Evaluator,
    InputError,
    Likelihood,
    ModelSource,
    Positive,
    ProfileReader,
    Reading,
    Residuals,
    Site,
    Stage,
    StatisticalModel,
    read_model,
)
from priorwarp.loops import Array

from ._search import searched

LEARNT_SLOPE = 0.55
"""The curvature's share of the mean profile's slope. The image's own is mostly texture, which holds no surface in
place: with it alone, the curvature is over twice that of the density across the posterior."""


class ASM(Likelihood):
    """An active shape model's intensity profiles, along the normals of the deformed surface.

    log p = -½ Σᵢ cᵢ (ν + k) log(1 + (gᵢ - μᵢ)ᵀ Σᵢ⁻¹ (gᵢ - μᵢ) / ν) for profiles gᵢ of k samples, each counting for cᵢ.
    """

    provides: ClassVar[frozenset[str]] = frozenset({"gradient", "curvature"})
    reads_meshes: ClassVar[bool] = True
    segments: ClassVar[bool] = True

    model: ModelSource
    """One that `train_model` made. By default, the experiment's `fixed`."""
    robust: bool = True
    """Whether profiles follow Student's t, which discounts one that is unlike any in training, or the Gaussian."""
    dof: Positive = 10.0
    """ν"""

    @functools.cached_property
    def _model(self) -> StatisticalModel:
        return read_model(self.model)

    def bind(self, stage: Stage) -> "_Profiles":
        if (appearance := self._model.appearance) is None:
            raise InputError(
                f"{self._model.name} has no intensity profiles, which asm needs. `priorwarp model train` learns them."
            )
        if stage.fixed.grid.dim != self._model.dim:
            raise InputError(f"{self._model.name} is {self._model.dim}-D, and the image is {stage.fixed.grid.dim}-D.")
        if not stage.fixed.grid.contains(points := self._model.points).all():
            raise InputError(f"{self._model.name} lies outside the fixed input, which should be that model itself.")
        extent, size = stage.original.grid.extent.max(), np.ptp(points, axis=0).prod() ** (1 / self._model.dim)
        if extent < size / 8:
            raise InputError(
                f"The image is {extent:.3g} mm across, and {self._model.name} about {size:.3g} mm. "
                "Are both in millimetres?"
            )
        return _Profiles(stage, points, appearance, Residuals(robust=self.robust, dof=self.dof))

    def starts(self, stage: Stage) -> list[np.ndarray]:
        bound = self.bind(stage)
        return searched(stage.original, bound.step, *bound.template(stage.positions(bound.site)))


class _Profiles(Evaluator):
    def __init__(self, stage: Stage, points: np.ndarray, appearance: Appearance, density: Residuals) -> None:
        self.device, self.density, scale = stage.device, density, min(stage.level, len(appearance.steps) - 1)
        self.step, self.means = float(appearance.steps[scale]), self.device.asarray(appearance.means[scale].T)
        self.reliability = appearance.counts / np.diagonal(appearance.covariances[scale], axis1=1, axis2=2).T
        self.whitening = self.device.asarray(appearance.whitening[scale].transpose(1, 2, 0))
        where = points[appearance.cells.T.ravel()]
        near = stage.warp.to_moving(where)
        self.reader = ProfileReader(stage.original, near, self.step, len(self.means), appearance.counts)
        self.site = Site(where, self.reader.frame)
        # Where the image has no data, a profile costs what a blank one would, so that no pose gains by leaving it.
        present = self.reader.presence(self.corners(stage.positions(self.site)))
        self.counts = self.device.asarray(appearance.counts * present)
        blanks = self._costs(self.whitened(self.means))[0]
        self.absent = self.device.dot(self.device.asarray(appearance.counts) - self.counts, blanks)

    @staticmethod
    def corners(positions: Array) -> Array:
        return positions.reshape(len(positions), len(positions), -1)

    def template(self, positions: Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where each sample lies in the moving space, its mean, and how far that can be relied on."""
        reading, host = self.reader(self.corners(positions)), self.device.to_host
        places = host(reading.middles[:, None] + self.reader.offsets * reading.normals[:, None])
        return (
            places.reshape(len(places), -1).T - self.site.frame[:-1, -1],
            host(self.means).ravel(),
            self.reliability.ravel(),
        )

    def _costs(self, residuals: Array) -> tuple[Array, Array | float]:
        return self.density.costs((residuals**2).sum(axis=0), len(residuals), self.device)

    def whitened(self, profiles: Array) -> Array:
        return self.device.xp.einsum("abc,bc->ac", self.whitening, profiles)

    def pulled(self, reading: Reading, residuals: Array) -> Array:
        """The adjoint of the whitened profiles' derivative by the positions."""
        corners = reading.adjoint(self.device.xp.einsum("abc,ac->bc", self.whitening, residuals))
        return corners.reshape(len(corners), -1)

    def _scored(self, positions: Array) -> tuple[float, Reading, Array, Array]:
        """With the whitened residuals and each profile's precision."""
        reading = self.reader(self.corners(positions))
        residuals = self.whitened(reading.values - self.means)
        costs, trust = self._costs(residuals)
        return -0.5 * (self.device.dot(self.counts, costs) + self.absent), reading, residuals, self.counts * trust

    def log_density(self, positions: Array) -> float:
        return self._scored(positions)[0]

    def gradient(self, positions: Array) -> tuple[float, Array]:
        value, reading, residuals, precisions = self._scored(positions)
        return value, self.pulled(reading, -precisions * residuals)

    def curvature(self, positions: Array) -> Curvature:
        _, reading, _, precisions = self._scored(positions)
        slopes = self.device.xp.gradient(self.means, self.step, axis=0)
        return _GaussNewton(self, reading.towards(slopes, LEARNT_SLOPE), precisions**0.5)


class _GaussNewton(Curvature):
    def __init__(self, profiles: _Profiles, reading: Reading, roots: Array) -> None:
        self.profiles, self.reading, self.roots, self.noise_shape = profiles, reading, roots, profiles.means.shape

    def apply(self, direction: Array) -> Array:
        return self.root(self.roots * self.profiles.whitened(self.reading.apply(self.profiles.corners(direction))))

    def root(self, noise: Array) -> Array:
        return self.profiles.pulled(self.reading, self.roots * noise)
