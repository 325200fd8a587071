"""The components of an experiment, bound to one pair."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from priorwarp.compute.sampling import interpolation
from priorwarp.errors import ExperimentError
from priorwarp.experiment.landmarks import LandmarkFiles
from priorwarp.factors.conditioned import ConditionedFactor
from priorwarp.factors.factor import Factor
from priorwarp.geometry.pairs import Pairs
from priorwarp.inference.pyramid import Pyramid
from priorwarp.interfaces.gaussian import GaussianField, GaussianPrior
from priorwarp.interfaces.likelihood import Likelihood
from priorwarp.interfaces.prior import FieldDistribution, Prior
from priorwarp.interfaces.transform import Transform
from priorwarp.loops import Array

MOST_REGRESSED = 1000
"""Regression takes time in the cube of the number of landmarks."""
MOST_FOR_A_START = 300


class Model:
    """Without a prior there is only the pose. `freedom` is the pose's: "none", "rigid" or "affine"."""

    def __init__(
        self,
        pyramid: Pyramid,
        freedom: str,
        prior: Prior | None,
        transform: Transform,
        likelihoods: Sequence[Likelihood],
    ) -> None:
        self.pyramid, self.freedom, self.transform, self.likelihoods = pyramid, freedom, transform, likelihoods
        self.domain = pyramid.control(0)
        self._scored = [each.pairs(*pyramid.spaces) for each in likelihoods if isinstance(each, LandmarkFiles)]
        self._given = (
            [prior.landmarks.pairs(*pyramid.spaces)] if isinstance(prior, GaussianPrior) and prior.landmarks else []
        )
        if self._given and (count := len(self._given[0].fixed)) > MOST_REGRESSED:
            raise ExperimentError(
                f"A prior takes at most {MOST_REGRESSED} landmarks, and there are {count}. "
                "The `landmarks` likelihood takes any number."
            )
        self.prior: FieldDistribution | None = None
        self._left_out = math.nan
        if prior:
            bound = prior.bind(self.domain, pyramid.device)
            if not isinstance(bound, FieldDistribution):
                raise ExperimentError(f"The prior '{prior.type_name}' is not one on fields. Use gaussian_process.")
            lacking = bound.factor.left_out
            self.prior, self._left_out = bound, lacking / ((lacking + bound.factor.total_variance(pyramid.device)) or 1)

    def prior_figures(self) -> dict[str, Any]:
        """The share of the variance is that before any regression, and None if the factor does not know it."""
        share = None if math.isnan(self._left_out) else float(self._left_out)
        return {"coefficients": self.prior.factor.size if self.prior else 0, "variance_left_out": share}

    @property
    def pairs(self) -> Pairs | None:
        """The landmarks of the prior and of every likelihood."""
        return Pairs.joined(self._given + self._scored)

    def condition(self, pose: np.ndarray) -> None:
        """Turn a prior with landmarks into their regression. That holds for one pose, which is then no longer free."""
        if self._given and isinstance(self.prior, GaussianField):
            process = self.prior.process.conditioned(*self._given[0].observations(pose, self.transform.is_flow))
            self.prior, self.freedom = GaussianField.of(process, self.pyramid.device), "none"

    def first_guess(self, factor: Factor, pose: np.ndarray) -> Array:
        """Coefficients of a part of the prior's factor: the regression on the likelihoods' landmarks, or zero."""
        pairs, device = Pairs.joined(self._scored), self.pyramid.device
        if pairs is None or self.prior is None:
            return device.zeros((factor.size,))
        every = math.ceil(len(pairs.fixed) / MOST_FOR_A_START)
        points, values, noise = (each[::every] for each in pairs.observations(pose, self.transform.is_flow))
        if (mean := self.prior.mean(self.domain, device)) is not None:
            values = values - device.to_host(interpolation(self.domain, points, device).apply(mean)).T
        return ConditionedFactor(factor, points, noise, self.domain).centre(values, device)
