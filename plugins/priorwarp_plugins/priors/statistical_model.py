import dataclasses
import functools

from priorwarp import (
    Device,
    GaussianPrior,
    Grid,
    Kernel,
    ModelSource,
    Process,
    StackedFactor,
    StatisticalModel,
    Training,
    read_model,
)


class StatisticalModelPrior(GaussianPrior):
    """The mean and the modes that were learnt from a cohort. The fixed image must lie in the model's space."""

    model: ModelSource
    """A file of ours, statismo's or Scalismo's or, from Python, a `StatisticalModel`."""
    kernel: Kernel | None = None
    """If given, its covariance is added to the model's, for what the cohort does not span."""

    @functools.cached_property
    def _model(self) -> StatisticalModel:
        return read_model(self.model)

    @property
    def is_velocity(self) -> bool:
        return not isinstance(self.model, Training) and self._model.kind == "velocity"

    def process(self, domain: Grid, device: Device) -> Process:
        process = self._model.process(domain, device)
        if self.kernel is None:
            return process
        added = Process.of(self.kernel, domain, rank=self.rank, tolerance=self.tolerance, device=device)
        return dataclasses.replace(process, factor=StackedFactor([process.factor, added.factor]))
