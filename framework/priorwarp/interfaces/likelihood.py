"""How well a map explains the data."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from priorwarp.geometry.grid import Grid
from priorwarp.loops import Array
from priorwarp.plugin.component import Component, Positive

if TYPE_CHECKING:
    from priorwarp.inference.stage import Stage


@dataclass(frozen=True, eq=False)
class Site:
    """Where a likelihood needs the map, and in which coordinates it wants the answer."""

    where: Grid | np.ndarray
    """A grid parallel to the fixed image's, or points (n, dim) in the fixed image."""
    frame: np.ndarray
    """The homogeneous matrix from the moving world to those coordinates, such as the moving image's indices."""


class Curvature(ABC):
    """A semi-definite Gauss-Newton approximation H to minus the Hessian of a log density."""

    noise_shape: tuple[int, ...]

    @abstractmethod
    def apply(self, direction: Array) -> Array:
        """H direction."""

    @abstractmethod
    def root(self, noise: Array) -> Array:
        """R noise, where R Rᵀ = H: white noise of `noise_shape` comes out with covariance H."""


@dataclass(frozen=True)
class Noise:
    """A noise level with a log-normal prior."""

    median: float
    """In the data's units."""
    spread: float
    """The standard deviation of its logarithm."""
    information: float
    """Fisher's, about its logarithm: twice the number of Gaussian residuals."""


class Evaluator(ABC):
    """A likelihood bound to one stage. Positions are the map at the site: (dim, *grid.shape), or (dim, n)."""

    site: Site
    noise: "Noise | None" = None
    """Set if its noise level is uncertain. The state then has an entry for it, and the core calls `with_noise`."""
    noise_slope: float = 0.0
    """What its last `gradient` found for the derivative with respect to `with_noise`'s argument."""

    @abstractmethod
    def log_density(self, positions: Array) -> float:
        """Up to a constant, and without the likelihood's `weight`, which the core applies."""

    def gradient(self, positions: Array) -> tuple[float, Array]:
        """The log density and its gradient with respect to the positions."""
        raise NotImplementedError

    def curvature(self, positions: Array) -> Curvature:
        raise NotImplementedError

    def with_noise(self, log_factor: float) -> "Evaluator":
        """A copy with the noise multiplied by exp(log_factor), whose density includes what that changes."""
        raise NotImplementedError


class Likelihood(Component):
    kind: ClassVar[str] = "likelihoods"
    provides: ClassVar[frozenset[str]] = frozenset()
    """Which of "gradient" and "curvature" its evaluators have."""
    needs_moving: ClassVar[bool] = True
    """Whether it reads the moving image's values, or the moving surface."""
    is_portable: ClassVar[bool] = False
    """Whether its evaluators use only `device.xp` and loops. If not, they get copies. It is not inherited."""
    reads_meshes: ClassVar[bool] = False
    """Whether it reads the stage's `sources`. If not, it cannot compare meshes."""
    segments: ClassVar[bool] = False
    """Whether it fits the fixed mesh to the moving image's intensities. It then has `starts`, and a run has labels."""

    weight: Positive = 1.0
    """The power to which the likelihood is raised."""

    @abstractmethod
    def bind(self, stage: "Stage") -> Evaluator:
        """Fix whatever depends on the current estimate, such as the noise and the overlap, for one stage."""

    def learnt(self, contrasts_differ: bool) -> Self:
        """A copy whose open parameters suit the pair. It is asked only if the prior learns too."""
        return self

    def starts(self, stage: "Stage") -> list[np.ndarray]:
        """If it `segments`: rigid poses, as homogeneous matrices, that the core refines and judges by its density."""
        raise NotImplementedError
