"""Samplers and optimisers, the proposals that they use, and the density that they explore."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from priorwarp.interfaces.backend import Device
from priorwarp.interfaces.prior import Position
from priorwarp.plugin.component import Component


class Information(ABC):
    """What the data add to the prior's precision I near a position: a semi-definite matrix over the blocks."""

    @abstractmethod
    def apply(self, direction: Position) -> Position: ...

    @abstractmethod
    def draw(self, rng: np.random.Generator) -> Position:
        """Gaussian noise with this matrix as its covariance."""


class Target(ABC):
    """An unnormalised density over named blocks."""

    device: Device

    @abstractmethod
    def log_density(self, position: Position) -> float: ...

    def gradient(self, position: Position) -> tuple[float, Position]:
        """The log density and its gradient."""
        raise NotImplementedError

    def precision(self, position: Position) -> Position:
        """A rough, positive diagonal of minus the Hessian, with which to scale steps."""
        return {name: self.device.xp.ones_like(block) for name, block in position.items()}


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
    """The blocks that it changes."""

    @abstractmethod
    def propose(self, rng: np.random.Generator, target: Target, position: Position) -> tuple[Position, float]:
        """New values for its blocks, and log q(old | new) - log q(new | old)."""
