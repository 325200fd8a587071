"""Priors and likelihoods of partitions. Voxels are numbered in C order among those that a mask keeps."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from priorwarp.errors import ExperimentError
from priorwarp.geometry.grid import Grid
from priorwarp.interfaces.backend import Device
from priorwarp.interfaces.likelihood import Evaluator, Likelihood, Noise
from priorwarp.interfaces.prior import Distribution, Position, Prior
from priorwarp.interfaces.sampler import Target

if TYPE_CHECKING:
    from priorwarp.inference.stage import Stage


@dataclass(frozen=True, eq=False)
class Velocities:
    """A cohort's velocity fields on one grid."""

    grid: Grid
    mask: np.ndarray
    """Boolean, shaped like the grid."""
    values: np.ndarray
    """(voxels, subjects, dim) in mm, float32."""
    smoothness: np.ndarray
    """Along each of the grid's axes, the distance in mm between independent values."""
    resolution: np.ndarray | None = None
    """If the values are means over finer voxels, those voxels' spacing."""
    lost: float = 0.0
    """The variance in mm² of each component within a voxel, which those means leave out."""

    @property
    def points(self) -> np.ndarray:
        """(voxels, dim)"""
        return self.grid.points()[self.mask]


def components(sources: np.ndarray, targets: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` voxels, the number from 0 of its connected component under these edges."""
    from scipy.sparse import coo_array, csgraph

    edges = coo_array((np.ones(len(sources), bool), (sources, targets)), shape=(count, count))
    return csgraph.connected_components(edges, directed=False)[1]


@dataclass(frozen=True, eq=False)
class LinkDistribution(Distribution):
    """The block "links": each voxel links to one of its `targets`, independently of the others."""

    targets: np.ndarray
    """(voxels, choices), int32, and -1 where a choice is lacking. The first is the voxel itself. It is symmetric."""
    weights: np.ndarray
    """(choices,), to which the probabilities are proportional."""

    @property
    def blocks(self) -> dict[str, int]:
        return {"links": len(self.targets)}

    def draw(self, rng: np.random.Generator) -> Position:
        sums = np.cumsum((self.targets >= 0) * self.weights, axis=1)
        choices = (sums < rng.random((len(sums), 1)) * sums[:, -1:]).sum(axis=1)
        return {"links": self.targets[np.arange(len(sums)), choices]}

    def log_density(self, position: Position) -> float:
        counts = np.bincount(np.flatnonzero(self.targets == position["links"][:, None]) % len(self.weights))
        return float(counts @ np.log(self.weights[: len(counts)])) if counts.sum() == len(self.targets) else -np.inf

    @staticmethod
    def regions(links: np.ndarray) -> np.ndarray:
        """Each voxel's region, numbered from 0."""
        return components(np.arange(len(links)), links, len(links))

    def edges(self) -> tuple[np.ndarray, np.ndarray]:
        """The two ends of every possible link between two voxels, once."""
        sources, choices = np.nonzero(self.targets > self.targets[:, :1])
        return sources, self.targets[sources, choices]


class LinkPrior(Prior):
    @abstractmethod
    def bind(self, domain: Grid, device: Device, mask: np.ndarray | None = None) -> LinkDistribution:
        """`mask` is boolean, and shaped like the domain."""


class RegionEvaluator(ABC):
    """A likelihood bound to a cohort. Its log is `common`, plus `log_marginal` for each region.

    A region's statistics are Xᵀ [V X], with X its rows of `design` and V its rows of `values`, so they add up when
    regions join. A design of ones gives plain sums. `log_factor` is the log of the noise over `noise.median`.
    """

    design: np.ndarray
    """(voxels, p), float64."""
    values: np.ndarray
    """(voxels, m), float32."""
    noise: Noise | None = None
    """Set if the noise is to be inferred. Otherwise `log_factor` is always 0."""
    log_marginal: Callable[[np.ndarray, np.ndarray], float]
    """A static function of statistics (p, m + p) and `constants`, for Numba to compile. It allocates no array."""

    @abstractmethod
    def constants(self, log_factor: float) -> np.ndarray:
        """A float64 vector."""

    def common(self, log_factor: float) -> float:
        """The terms that are the same for every partition."""
        return 0.0

    def statistics(self, voxels: np.ndarray) -> np.ndarray:
        rows = self.design[voxels]
        parts = np.array_split(voxels, 1 + len(voxels) // 4096)
        return np.hstack([sum(self.design[part].T @ self.values[part] for part in parts), rows.T @ rows])

    def transform(self, voxels: np.ndarray, log_factor: float) -> tuple[np.ndarray, np.ndarray] | None:
        """If a region moves affinely, the posterior of M in v = M (x - centroid, 1).

        That is its mean (subjects, dim, dim + 1), and the covariance that each of its independent rows has.
        """
        return None


class RegionLikelihood(Likelihood):
    provides: ClassVar[frozenset[str]] = frozenset({"statistics"})

    def bind(self, stage: "Stage") -> Evaluator:
        raise ExperimentError(f"The likelihood '{self.type_name}' is for an experiment with `fields`, not images.")

    def suited(self, cohort: Velocities) -> "RegionLikelihood":
        """A copy in which the parameters that were left open are chosen to suit the cohort."""
        return self

    @abstractmethod
    def bind_cohort(self, cohort: Velocities) -> RegionEvaluator:
        """The evaluator applies `weight` itself, since it goes inside the marginal."""


def members(regions: np.ndarray) -> list[np.ndarray]:
    """The voxels of each region, in the order of the regions' numbers."""
    order = np.argsort(regions, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(regions[order])) + 1)


@dataclass(eq=False)
class RegionTarget(Target):
    """The posterior over the blocks "links" and "noise", which holds `log_factor` alone."""

    prior: LinkDistribution
    likelihood: RegionEvaluator
    device: Device

    def noise_terms(self, log_factor: float) -> float:
        """All of the log density that does not depend on the links."""
        noise = self.likelihood.noise
        return self.likelihood.common(log_factor) - (0.5 * (log_factor / noise.spread) ** 2 if noise else 0)

    def log_density(self, position: Position) -> float:
        log_factor, likelihood = float(position["noise"][0]), self.likelihood
        regions, constants = members(self.prior.regions(position["links"])), likelihood.constants(log_factor)
        marginals = sum(likelihood.log_marginal(likelihood.statistics(voxels), constants) for voxels in regions)
        return self.prior.log_density(position) + self.noise_terms(log_factor) + marginals
