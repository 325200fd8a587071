"""Priors that are Gaussian processes, and so can be truncated and conditioned."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Self

import pydantic

from priorwarp.experiment.landmarks import LandmarkFiles
from priorwarp.geometry.grid import Grid
from priorwarp.interfaces.backend import Device
from priorwarp.interfaces.prior import FieldDistribution, Prior
from priorwarp.process import TOLERANCE, Process


@dataclass(frozen=True, eq=False)
class GaussianField(FieldDistribution):
    process: Process

    @classmethod
    def of(cls, process: Process, device: Device) -> Self:
        return cls(process.factor, device, process, mean=process.mean_on)


class GaussianPrior(Prior):
    tolerance: Annotated[float, pydantic.Field(ge=1e-8, le=0.5)] = TOLERANCE
    """The share of each term's variance that the basis may leave out."""
    rank: pydantic.PositiveInt | None = None
    """If given, only this many of the leading Karhunen-Loève modes are kept."""
    landmarks: Annotated[LandmarkFiles, pydantic.PlainValidator(LandmarkFiles.build)] | None = None
    """If given, the prior is the regression on these. The core conditions it once the pose is known."""

    @abstractmethod
    def process(self, domain: Grid, device: Device) -> Process:
        """Before any regression. `bind` truncates it if it has more than `rank` modes."""

    def bind(self, domain: Grid, device: Device) -> GaussianField:
        process = self.process(domain, device)
        return GaussianField.of(
            process.truncated(self.rank) if self.rank and process.rank > self.rank else process, device
        )
