"""Likelihoods that know only NumPy, on a back end whose arrays lie elsewhere."""

from dataclasses import replace

from priorwarp.inference.stage import Stage
from priorwarp.interfaces.backend import Device
from priorwarp.interfaces.likelihood import Curvature, Evaluator, Likelihood
from priorwarp.loops import Array


def on_host(stage: Stage) -> Stage:
    warp, given = stage.warp.on_host(), stage.given and stage.given.on_host
    return replace(stage, fixed=stage.fixed.on_host(), moving=stage.moving.on_host(), warp=warp, given=given)


def evaluator_of(likelihood: Likelihood, stage: Stage) -> Evaluator:
    """One that takes and gives the stage's arrays."""
    # A subclass may have added NumPy to what it inherits, so each class says so for itself.
    if stage.device.is_host or vars(type(likelihood)).get("is_portable"):
        return likelihood.bind(stage)
    return _Copying(likelihood.bind(on_host(stage)), stage.device)


class _Copying(Evaluator):
    def __init__(self, inner: Evaluator, device: Device) -> None:
        self.inner, self.device, self.site, self.noise = inner, device, inner.site, inner.noise

    def log_density(self, positions: Array) -> float:
        return self.inner.log_density(self.device.to_host(positions))

    def gradient(self, positions: Array) -> tuple[float, Array]:
        value, force = self.inner.gradient(self.device.to_host(positions))
        self.noise_slope = self.inner.noise_slope
        return value, self.device.asarray(force)

    def curvature(self, positions: Array) -> Curvature:
        return _CopyingCurvature(self.inner.curvature(self.device.to_host(positions)), self.device)

    def with_noise(self, log_factor: float) -> Evaluator:
        return _Copying(self.inner.with_noise(log_factor), self.device)


class _CopyingCurvature(Curvature):
    def __init__(self, inner: Curvature, device: Device) -> None:
        self.inner, self.device, self.noise_shape = inner, device, inner.noise_shape

    def apply(self, direction: Array) -> Array:
        return self.device.asarray(self.inner.apply(self.device.to_host(direction)))

    def root(self, noise: Array) -> Array:
        return self.device.asarray(self.inner.root(self.device.to_host(noise)))
