"""What a pair says about the model's own settings, from a rough fit on a coarse level."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from priorwarp.factors.factor import StackedFactor
from priorwarp.inference.agreement import Agreement
from priorwarp.inference.chain import run_chain
from priorwarp.inference.model import Model
from priorwarp.inference.pose import PoseModel
from priorwarp.inference.posterior import FieldModel, Posterior
from priorwarp.interfaces.kernel import Kernel
from priorwarp.interfaces.prior import FieldDistribution, Position
from priorwarp.interfaces.sampler import Sampler
from priorwarp.loops import Array
from priorwarp.process import TOLERANCE
from priorwarp.sampling.gaussian import conjugate_gradients

VOXELS = 150_000
"""It uses the finest level that has no more, but never the very finest if there is another."""
ROUNDS, ITERATIONS = 3, 12
BOLDNESS, MOST = 1.5, 2.5
"""MacKay's factors fall short, so they are raised to this power. None is greater than `MOST`, either way."""


def _amplitude(kernel: Kernel, point: np.ndarray) -> float:
    return float(np.sqrt(abs(kernel.blocks([point], [point])[0, 0].diagonal().mean())))


class Survey:
    """A prior's `learnt` asks it for `gains`. The likelihoods' `learnt` then hear whether the `contrasts_differ`."""

    def __init__(self, model: Model, pose: np.ndarray) -> None:
        self.model, self.warp = model, replace(model.expected(), pose=pose)
        self.level = model.pyramid.coarse_level(VOXELS)
        self.contrasts_differ = False
        self.figures: dict[str, Any] | None = None
        """For the summary, once it has been asked."""

    def _determined(self, posterior: Posterior, mode: Position) -> Array:
        """For each coefficient, a noisy estimate of how far the data decide it: the diagonal of H (I + H)⁻¹."""
        device, information = posterior.device, posterior.information(mode)
        signs = np.random.default_rng(0).choice([-1.0, 1.0], mode["coefficients"].size)
        probe, diagonal = device.asarray(signs), posterior.precision(mode)["coefficients"]

        def informed(vector: Array) -> Array:
            return information.apply({"coefficients": vector})["coefficients"]

        return probe * conjugate_gradients(informed, lambda r: r / diagonal, informed(probe), 0, ITERATIONS, device)[0]

    def gains(self, kernels: Sequence[Kernel], most: Sequence[float]) -> np.ndarray:
        """For a sum of kernels, the factor on each one's amplitude that raises the evidence, by MacKay's rule.

        A term's variance is multiplied by its coefficients' squared length, over how many of them the data decide.
        `most` bounds the factors.
        """
        model, pyramid, device = self.model, self.model.pyramid, self.model.pyramid.device
        likelihoods = [each for each in model.guides("curvature", self.warp) if each.needs_moving]
        assert model.prior
        parts = [kernel.factor(pyramid.control(self.level), TOLERANCE) for kernel in kernels]
        whole, gains = [device.zeros((part.size,)) for part in parts], np.ones(len(parts))
        levels = [*range(max(pyramid.levels - 1, self.level), self.level, -1), *[self.level] * ROUNDS]
        for done, level in enumerate(levels):
            control, unit = pyramid.control(level), np.eye(pyramid.native.dim)
            factors, kept = zip(*(part.coarsened(control.spacing) for part in parts), strict=True)
            factor = StackedFactor([each.mixed(gain * unit) for each, gain in zip(factors, gains, strict=True)])
            field = FieldModel(FieldDistribution(factor, device, mean=model.prior.mean), model.transform, control)
            held = PoseModel(self.warp.pose, pyramid.region, "none")
            posterior = Posterior(pyramid.stage(level, self.warp), likelihoods, held, field)
            start = {"coefficients": device.concatenate([own[used] for own, used in zip(whole, kept, strict=True)])}
            mode = run_chain(Sampler.build("map"), posterior, start, ITERATIONS, np.random.default_rng(0))[0].position
            self.warp = posterior.warp(mode)
            determined = self._determined(posterior, mode) if level == self.level else None
            for term, ends in enumerate(itertools.pairwise(factor.starts)):
                own, change = mode["coefficients"][slice(*ends)], 1.0
                if determined is not None:
                    ratio = (device.dot(own, own) + 1) / (max(device.total(determined[slice(*ends)]), 0) + 1)
                    change = min(max(ratio ** (BOLDNESS / 2), 1 / MOST), MOST, most[term] / gains[term])
                whole[term][kept[term]], gains[term] = own / change, gains[term] * change
            if done == len(levels) - ROUNDS:
                self.contrasts_differ = Agreement(pyramid.stage(level, self.warp)).contrasts_differ
                likelihoods = [each.learnt(self.contrasts_differ) for each in likelihoods]
        terms = [
            {
                "type": kernel.type_name,
                "length_scale_mm": np.mean(getattr(kernel, "length_scale", 0)).item() or None,
                "amplitude_mm": float(f"{gain * _amplitude(kernel, pyramid.native.centre):.3g}"),
            }
            for kernel, gain in zip(kernels, gains, strict=True)
        ]
        self.figures = {"terms": terms, "contrasts_differ": self.contrasts_differ}
        return gains
