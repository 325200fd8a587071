"""An estimate, and the step that improves it on one level."""

import itertools
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from priorwarp.geometry.warp import Warp
from priorwarp.inference.chain import run_chain
from priorwarp.inference.hosting import evaluator_of
from priorwarp.inference.matching import Matches
from priorwarp.inference.model import Model
from priorwarp.inference.pose import PoseModel
from priorwarp.inference.posterior import FieldModel, Posterior
from priorwarp.interfaces.likelihood import Likelihood
from priorwarp.interfaces.sampler import Sampler
from priorwarp.loops import Array
from priorwarp.progress import Advance


@dataclass(eq=False)
class Fit:
    warp: Warp
    coefficients: Array = None
    jacobian: Array = None
    """The determinant on the fixed grid."""
    velocity: Array | None = None
    """On the warp's control grid and in its steps, if the transform is a flow."""
    unfolded_nodes: int = 0
    levels: list[dict[str, Any]] = field(default_factory=list)
    """What was done on each level, coarsest first, with the trace of the log density."""
    matches: Matches | None = None
    search: dict[str, Any] | None = None
    """What the search for other optima found, for the summary."""
    rival: Warp | None = None
    """The best other optimum that lies far from this one."""


class Climb:
    """Takes estimates from stage to stage, and leaves those that it is given as they are."""

    def __init__(self, model: Model, sampler: Sampler, rng: np.random.Generator, first: Warp) -> None:
        self.model, self.sampler, self.rng = model, sampler, rng
        self.likelihoods = model.guides("gradient", first) if sampler.requirements() else model.likelihoods

    def _first(self, field_model: FieldModel, warp: Warp, slack: float) -> Array:
        if (given := self.model.start) and given.deforms:
            return given.coefficients(warp, field_model, self.rng)
        return self.model.first_guess(field_model.prior.factor, warp.pose, slack)

    def __call__(
        self, last: Fit, level: int, slack: float, *extra: Likelihood, advance: Advance = lambda share: None
    ) -> Fit:
        model, pyramid, prior = self.model, self.model.pyramid, self.model.prior
        stage, field_model, start = replace(pyramid.stage(level, last.warp), slack=slack), None, {}
        if prior:
            field_model, kept = model.field_on(level)
            start["coefficients"] = (
                last.coefficients[kept] if last.levels else self._first(field_model, last.warp, slack)
            )
        pose_model = PoseModel(last.warp.pose, pyramid.region, model.freedom)
        posterior = Posterior(stage, [*self.likelihoods, *extra], pose_model, field_model)
        steps = self.sampler.steps(level)
        state, trace = run_chain(self.sampler, posterior, posterior.origin() | start, steps, self.rng, advance)
        coefficients = last.coefficients.copy()
        if prior:
            coefficients[kept] = state.position["coefficients"]
        record = {
            "shape": list(stage.fixed.grid.shape),
            "spacing_mm": stage.fixed.grid.spacing.tolist(),
            "coefficients": field_model.prior.factor.size if field_model else 0,
            "finished": state.finished,
            "log_density": [row["log_density"] for row in trace],
        }
        levels = [*last.levels, record]
        return replace(last, warp=posterior.warp(state.position), coefficients=coefficients, levels=levels)

    def gain(self, rival: Fit, held: Fit, level: int, slack: float) -> float:
        """In log posterior, as a share of the data's part. Both are scored on the overlap of each in turn.

        The level's voxels stand for those of the finest that they cover, since that posterior is the one sought.
        """
        pyramid, device, sums = self.model.pyramid, self.model.pyramid.device, np.zeros(2)
        worth = pyramid.layers(0)[0].grid.size / pyramid.layers(level)[0].grid.size
        for one, likelihood in itertools.product((rival, held), self.likelihoods):
            evaluator = evaluator_of(likelihood, replace(pyramid.stage(level, one.warp), slack=slack))
            site, weight = evaluator.site, likelihood.weight * (worth if likelihood.needs_moving else 1) / 2
            sums += [weight * evaluator.log_density(each.warp.on(site.where, site.frame)) for each in (rival, held)]
        priors = [device.dot(each.coefficients, each.coefficients) / 2 for each in (rival, held)]
        return float((sums[0] - priors[0] - sums[1] + priors[1]) / (abs(sums).max() or 1))
