"""Priors over the named blocks of a state."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from priorwarp.factors.factor import Factor
from priorwarp.geometry.grid import Grid
from priorwarp.interfaces.backend import Device
from priorwarp.loops import Array
from priorwarp.plugin.component import Component

if TYPE_CHECKING:
    from priorwarp.inference.survey import Survey

Position = dict[str, Array]
"""A flat array for each named block, such as "coefficients" and "pose". Continuous blocks are whitened."""


class Distribution(ABC):
    """A prior bound to a domain."""

    @property
    @abstractmethod
    def blocks(self) -> dict[str, int]:
        """The size of each block that it covers."""

    @abstractmethod
    def draw(self, rng: np.random.Generator) -> Position: ...

    @abstractmethod
    def log_density(self, position: Position) -> float:
        """Up to a constant."""

    def gradient(self, position: Position) -> Position:
        """Of the log density, for each of its blocks. The caller owns the arrays."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class FieldDistribution(Distribution):
    """The field mean + factor θ, with the block "coefficients" θ ~ N(0, I). A subclass may give θ another density."""

    factor: Factor
    device: Device
    mean: Callable[[Grid, Device], Array | None] = field(default=lambda grid, device: None, kw_only=True)
    """On a grid parallel to the domain, shaped (dim, *grid.shape) in mm. None stands for zero."""

    @property
    def blocks(self) -> dict[str, int]:
        return {"coefficients": self.factor.size}

    def draw(self, rng: np.random.Generator) -> Position:
        return {"coefficients": self.device.asarray(rng.standard_normal(self.factor.size, dtype=np.float32))}

    def log_density(self, position: Position) -> float:
        return -0.5 * self.device.dot(position["coefficients"], position["coefficients"])

    def gradient(self, position: Position) -> Position:
        return {"coefficients": self.device.elementwise(self.device.xp.multiply, position["coefficients"], -1.0)}


class Prior(Component):
    kind: ClassVar[str] = "priors"

    @property
    def is_velocity(self) -> bool | None:
        """Whether its fields must be taken as velocities, or as displacements. None if either will do."""
        return None

    @property
    def learns(self) -> bool:
        return False

    def learnt(self, survey: "Survey") -> Self:
        """If it `learns`: a copy that suits a pair of aligned images, and has nothing left to learn."""
        raise NotImplementedError

    @abstractmethod
    def bind(self, domain: Grid, device: Device) -> Distribution:
        """The distribution on a domain. Registration needs a `FieldDistribution`."""
