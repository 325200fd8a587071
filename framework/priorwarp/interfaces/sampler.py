"""Samplers and optimisers, the proposals that they use, and the density that they explore."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from priorwarp.geometry.image import Space
from priorwarp.interfaces.backend import Device
from priorwarp.interfaces.prior import Position
from priorwarp.loops import Array
from priorwarp.plugin.component import Component
from priorwarp.sampling.metric import Metric, fitted_metric, prior_metric

if TYPE_CHECKING:
    from priorwarp.inference.sources import Sources


class Information(ABC):
    """What the data add to the prior's precision I near a position: a semi-definite matrix H over the blocks."""

    rank: int | None = None
    """Set if H = A Aᵀ with so few columns in A that `root` and `root_adjoint` are worth having."""

    @abstractmethod
    def apply(self, direction: Position) -> Position: ...

    @abstractmethod
    def draw(self, rng: np.random.Generator) -> Position:
        """Gaussian noise with this matrix as its covariance."""

    def root(self, weights: Array) -> Position:
        """A weights."""
        raise NotImplementedError

    def root_adjoint(self, direction: Position) -> Array:
        raise NotImplementedError

    def shifts(self, direction: Position) -> Array | None:
        """The change of the map, to first order, in a form that the core reads. None if the target has no map."""
        return None

    def landing(self, point: np.ndarray) -> tuple[np.ndarray, list[Position]]:
        """Where the map takes a point of the fixed image, and the gradient of each of its coordinates."""
        raise NotImplementedError

    def at(self, points: np.ndarray, directions: Iterable[Position]) -> tuple[np.ndarray, np.ndarray]:
        """Where the map takes many points (n, dim), shaped (dim, n), and how that changes along each direction."""
        raise NotImplementedError

    def simplified(self, required: bool) -> "Simplified | None":
        """A far cheaper likeness, if there is one. Unless `required`, only where exact draws would be slow."""
        return None


class Simplified(ABC):
    @abstractmethod
    def draw(self, rng: np.random.Generator, tolerance: float, iterations: int) -> tuple[Array, int, float]:
        """Shifts that are about those of N(0, (I + H)⁻¹), with the iterations and the residual of their solve."""


class Target(ABC):
    """An unnormalised density over named blocks."""

    device: Device
    spaces: tuple[Space, Space | None] | None = None
    """Where the fixed and the moving data lie, if it is about a map."""
    sources: "Sources | None" = None
    """Those data."""

    @abstractmethod
    def log_density(self, position: Position) -> float: ...

    def gradient(self, position: Position) -> tuple[float, Position]:
        """The log density and its gradient."""
        raise NotImplementedError

    def precision(self, position: Position) -> Position:
        """A rough, positive diagonal of minus the Hessian, with which to scale steps."""
        return {name: self.device.xp.ones_like(block) for name, block in position.items()}

    def information(self, position: Position) -> Information | None:
        return None

    def metric(self, position: Position, blocks: Sequence[str] = ()) -> Metric:
        """On some blocks, or on all. It is the same at every position: under `mh` and `hmc`, that at the mode."""
        return prior_metric(position, self.device, blocks)

    def local_metric(self, position: Position, blocks: Sequence[str] = ()) -> Metric:
        """That at this position. It costs about a gradient for each entry."""
        return fitted_metric(self.information(position), position, self.device, blocks)


@dataclass(frozen=True, eq=False, kw_only=True)
class State:
    """Where a chain is. A sampler subclasses it to carry its own workings."""

    position: Position
    log_density: float
    finished: bool = False
    """Set when further steps would change nothing."""


class Sampler(Component):
    """One transition of a chain, or one iteration of an optimiser. The core owns the loop and the seed."""

    kind: ClassVar[str] = "samplers"
    needs: ClassVar[frozenset[str]] = frozenset()
    """What every likelihood must provide."""

    def requirements(self) -> frozenset[str]:
        """`needs`, and what its parts need."""
        return self.needs

    @abstractmethod
    def steps(self, level: int) -> int:
        """The most steps to take on a pyramid level. Level 0 is the finest."""

    @abstractmethod
    def init(self, rng: np.random.Generator, target: Target, position: Position) -> State: ...

    @abstractmethod
    def step(self, rng: np.random.Generator, state: Any) -> tuple[State, dict[str, float]]:
        """The next state, and statistics of the step. It may reuse the buffers of the state that it was given."""


class Proposal(Component):
    """A move for a Metropolis-Hastings sampler."""

    kind: ClassVar[str] = "proposals"
    needs: ClassVar[frozenset[str]] = frozenset()
    """What every likelihood must provide."""

    blocks: tuple[str, ...] = ("coefficients",)
    """The blocks that it changes. Empty for all."""

    def leaves(self) -> "list[tuple[float, Proposal]]":
        """The proposals of which it is a mixture, each with its probability."""
        return [(1.0, self)]

    def prepared(self, target: Target, mode: Position) -> "Proposal":
        """The proposal to use on one target. `mh` asks once, so this is the place to read files."""
        return self

    @abstractmethod
    def propose(self, rng: np.random.Generator, target: Target, position: Position) -> tuple[Position, float]:
        """New values for its blocks, and log q(old | new) - log q(new | old). It changes no array."""
