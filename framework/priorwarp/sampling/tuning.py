"""Step sizes that adapt during warm-up, and the proposals that have one."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from priorwarp.interfaces.prior import Position
from priorwarp.interfaces.sampler import Proposal, Target
from priorwarp.plugin.component import Positive
from priorwarp.sampling.layout import Layout


@dataclass(eq=False)
class Dial:
    """A positive number that seeks the value at which some error is zero on average (Robbins and Monro)."""

    value: float
    most: float = math.inf
    is_free: bool = True
    """The core clears it when warm-up ends."""
    turns: float = 0

    def turn(self, error: float) -> None:
        """A positive error, of order one, raises the value."""
        if self.is_free:
            self.turns += 1
            self.value = min(self.value * math.exp(error * self.turns**-0.6), self.most)


def acceptance(log_ratio: float) -> float:
    """The Metropolis-Hastings probability. A NaN is a rejection."""
    return 0.0 if math.isnan(log_ratio) else math.exp(min(log_ratio, 0.0))


class TunedProposal(Proposal):
    """A proposal with a step size, which `mh` adapts during warm-up."""

    aim: ClassVar[float] = 0.25
    """The share of its moves that should be accepted."""
    largest_step: ClassVar[float] = math.inf
    most_adapted: ClassVar[float] = math.inf

    blocks: tuple[str, ...] = ()
    step: Positive | None = None
    """In units of the metric's standard deviations. If given, it is held."""

    def __post_init__(self) -> None:
        if self.step and self.step > self.largest_step:
            raise ValueError(f"expected a step of at most {self.largest_step}, found {self.step}.")

    @abstractmethod
    def first_step(self, size: int) -> float:
        """What would suit a Gaussian with this many entries."""

    @abstractmethod
    def move(self, rng: np.random.Generator, target: Target, position: Position, step: float) -> tuple[Position, float]:
        """As `propose`."""

    def dial(self, target: Target, position: Position) -> Dial:
        step = self.step or self.first_step(Layout(position, target.device, self.blocks).size)
        return Dial(min(step, self.largest_step), min(self.largest_step, self.most_adapted), self.step is None)

    def propose(self, rng: np.random.Generator, target: Target, position: Position) -> tuple[Position, float]:
        return self.move(rng, target, position, self.dial(target, position).value)
