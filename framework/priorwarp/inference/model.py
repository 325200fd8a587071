"""The components of an experiment, bound to one pair."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from priorwarp.compute.linear import mix
from priorwarp.compute.sampling import interpolation
from priorwarp.errors import ExperimentError
from priorwarp.experiment.landmarks import LandmarkFiles
from priorwarp.factors.conditioned import ConditionedFactor
from priorwarp.factors.factor import Factor
from priorwarp.geometry.grid import Grid
from priorwarp.geometry.pairs import Pairs
from priorwarp.geometry.warp import Warp
from priorwarp.inference.hosting import evaluator_of
from priorwarp.inference.pinning import STRAY
from priorwarp.inference.pose import PoseModel
from priorwarp.inference.posterior import FieldModel
from priorwarp.inference.pyramid import Pyramid
from priorwarp.inference.residuals import Residuals
from priorwarp.interfaces.gaussian import GaussianField, GaussianPrior
from priorwarp.interfaces.likelihood import Likelihood
from priorwarp.interfaces.prior import FieldDistribution, Prior
from priorwarp.interfaces.transform import Transform
from priorwarp.loops import Array

if TYPE_CHECKING:
    from priorwarp.inference.start import Start

MOST_REGRESSED = 1000
"""Regression takes time in the cube of the number of landmarks."""
MOST_FOR_A_START = 300


class Model:
    """Without a prior there is only the pose. `freedom` is the pose's: "none", "rigid" or "affine"."""

    start: "Start | None" = None
    """The map to begin from, if the experiment gives one."""
    survey: dict[str, Any] | None = None
    """What was learnt from the pair, if the components were."""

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

    def field_on(self, level: int) -> tuple[FieldModel, np.ndarray | slice]:
        """The part of the prior that a level resolves, and which of the coefficients it has."""
        assert self.prior
        control = self.pyramid.control(level)
        factor, kept = self.prior.factor.coarsened(control.spacing) if level else (self.prior.factor, slice(None))
        return FieldModel(replace(self.prior, factor=factor), self.transform, control), kept

    def prior_figures(self) -> dict[str, Any]:
        """The share of the variance is that before any regression, and None if the factor does not know it."""
        share = None if math.isnan(self._left_out) else float(self._left_out)
        return {"coefficients": self.prior.factor.size if self.prior else 0, "variance_left_out": share}

    @property
    def pairs(self) -> Pairs | None:
        """The landmarks of the prior and of every likelihood."""
        return Pairs.joined(self._given + self._scored)

    @property
    def reads_images(self) -> bool:
        return any(likelihood.needs_moving for likelihood in self.likelihoods)

    @property
    def compares_intensities(self) -> bool:
        is_on_surfaces = self.pyramid.sources.has_mesh or any(each.reads_meshes for each in self.likelihoods)
        return self.reads_images and not is_on_surfaces

    @property
    def segmenter(self) -> Likelihood | None:
        """The likelihood that fits a surface to the moving image's intensities."""
        return next((each for each in self.likelihoods if each.segments), None)

    def guides(self, need: str, warp: Warp) -> list[Likelihood]:
        """The likelihoods that provide something. `ncc` stands in for any others that compare the images."""
        able = [each for each in self.likelihoods if need in each.provides]
        lacking = [each for each in self.likelihoods if each.needs_moving and need not in each.provides]
        if lacking:
            stage = self.pyramid.stage(self.pyramid.coarsest, warp)
            if any(isinstance(evaluator_of(each, stage).site.where, Grid) for each in lacking):
                able.append(Likelihood.build("ncc"))
        return able

    @property
    def least_noise(self) -> float:
        """The smallest standard deviation of any likelihood's landmark, in mm."""
        pairs = Pairs.joined(self._scored)
        return math.sqrt(np.linalg.eigvalsh(pairs.noise(np.eye(self.domain.dim + 1))).min()) if pairs else math.inf

    def expected(self) -> Warp:
        """The map under the prior's mean, with no pose."""
        device, still = self.pyramid.device, np.eye(self.domain.dim + 1)
        control = self.pyramid.control(min(1, self.pyramid.coarsest))
        if self.prior is None or (mean := self.prior.mean(control, device)) is None:
            return Warp.of_pose(still, self.pyramid.native, device)
        field = mix(np.linalg.inv(control.axes), mean, device)
        return Warp(still, control, self.transform.deform(field, device).displacement, device)

    def _regression(self, pairs: Pairs, factor: Factor, pose: np.ndarray) -> tuple[ConditionedFactor, Callable]:
        """On no more pairs than are quick, and the function from a pose to what the factor has to explain."""
        assert self.prior is not None
        device, every = self.pyramid.device, math.ceil(len(pairs.fixed) / MOST_FOR_A_START)
        points, _, noise = (each[::every] for each in pairs.observations(pose, self.transform.is_flow))
        mean = self.prior.mean(self.domain, device)
        usual = 0 if mean is None else device.to_host(interpolation(self.domain, points, device).apply(mean)).T

        def values(pose: np.ndarray) -> np.ndarray:
            return pairs.observations(pose, self.transform.is_flow)[1][::every] - usual

        if any(isinstance(each, Residuals) and each.robust for each in self.likelihoods):
            sizes = np.linalg.norm(values(pose), axis=1)
            noise = noise + np.multiply.outer(
                (sizes * (sizes > STRAY * np.median(sizes))) ** 2 * 100, np.eye(self.domain.dim)
            )
        return ConditionedFactor(factor, points, noise, self.domain), values

    def likeliest_pose(self, pose: np.ndarray) -> np.ndarray:
        """The pose near this one under which the prior explains the landmarks best, by Gauss-Newton steps."""
        if self.prior is None or (pairs := self.pairs) is None:
            return pose
        regression, values = self._regression(pairs, self.prior.factor, pose)
        whitening, poses = regression.whitening(self.pyramid.device), PoseModel(pose, self.pyramid.region, self.freedom)

        def residuals(parameters: np.ndarray) -> np.ndarray:
            return np.append(whitening @ values(poses.linearised(parameters)[0]).T.ravel(), parameters)

        found = np.zeros(poses.size)
        for _ in range(4):
            here = residuals(found)
            slopes = np.array([residuals(found + step) - here for step in 1e-6 * np.eye(poses.size)]) / 1e-6
            found -= np.linalg.lstsq(slopes.T, here)[0]
        return poses.linearised(found)[0]

    def condition(self, pose: np.ndarray) -> None:
        """Turn a prior with landmarks into their regression. That holds for one pose, which is then no longer free."""
        if self._given and isinstance(self.prior, GaussianField):
            process = self.prior.process.conditioned(*self._given[0].observations(pose, self.transform.is_flow))
            self.prior, self.freedom = GaussianField.of(process, self.pyramid.device), "none"

    def first_guess(self, factor: Factor, pose: np.ndarray, slack: float) -> Array:
        """Coefficients of a part of the prior's factor: the regression on the likelihoods' landmarks, or zero."""
        if (pairs := Pairs.joined(self._scored)) is None:
            return self.pyramid.device.zeros((factor.size,))
        regression, values = self._regression(pairs.loosened(slack), factor, pose)
        return regression.centre(values(pose), self.pyramid.device)
