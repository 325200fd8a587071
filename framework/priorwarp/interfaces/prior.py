"""Priors over the named blocks of a state."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from priorwarp.factors.factor import Factor
from priorwarp.geometry.grid import Grid
from priorwarp.interfaces.backend import Device
from priorwarp.loops import Array
from priorwarp.plugin.component import Component

if TYPE_CHECKING:
    from priorwarp.inference.pyramid import Scales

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
    """The field `factor` θ, with the block "coefficients" θ ~ N(0, I). A subclass may give θ another density."""

    factor: Factor
    device: Device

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

    def resolved(self, scales: "Scales") -> Self:
        """A copy in which the parameters that were left open are chosen to suit the images."""
        return self

    @abstractmethod
    def bind(self, domain: Grid, device: Device) -> Distribution:
        """The distribution on a domain. Registration needs a `FieldDistribution`."""
