import dataclasses
import functools
from typing import Annotated, Any

import pydantic

from priorwarp import (
    Device,
    GaussianPrior,
    Grid,
    InputFile,
    Kernel,
    Process,
    StackedFactor,
    StatisticalModel,
    read_model,
)


def _file_or_model(value: Any, as_file: pydantic.ValidatorFunctionWrapHandler) -> Any:
    return value if isinstance(value, StatisticalModel) else as_file(value)


class StatisticalModelPrior(GaussianPrior):
    """The mean and the modes that were learnt from a cohort. The fixed image must lie in the model's space."""

    model: Annotated[InputFile, pydantic.WrapValidator(_file_or_model)]
    """A file of ours, statismo's or Scalismo's or, from Python, a `StatisticalModel`."""
    kernel: Kernel | None = None
    """If given, its covariance is added to the model's, for what the cohort does not span."""

    @functools.cached_property
    def _model(self) -> StatisticalModel:
        return read_model(self.model)

    @property
    def is_velocity(self) -> bool:
        return self._model.kind == "velocity"

    def process(self, domain: Grid, device: Device) -> Process:
        process = self._model.process(domain, device)
        if self.kernel is None:
            return process
        added = Process.of(self.kernel, domain, rank=self.rank, tolerance=self.tolerance, device=device)
        return dataclasses.replace(process, factor=StackedFactor([process.factor, added.factor]))
