"""What a pair says about the model's own settings, from a rough fit on a coarse level."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from priorwarp.factors.factor import Factor, StackedFactor
from priorwarp.inference.agreement import Agreement
from priorwarp.inference.chain import run_chain
from priorwarp.inference.matching import DISPUTED, ROUGH, matches_of
from priorwarp.inference.model import Model
from priorwarp.inference.pose import PoseModel
from priorwarp.inference.posterior import FieldModel, Posterior
from priorwarp.interfaces.kernel import Kernel
from priorwarp.interfaces.likelihood import Likelihood
from priorwarp.interfaces.prior import FieldDistribution, Position
from priorwarp.interfaces.sampler import Sampler
from priorwarp.loops import Array
from priorwarp.process import TOLERANCE
from priorwarp.sampling.gaussian import conjugate_gradients

ROUNDS, ITERATIONS, SOLVING = 3, 12, 14
BOLDNESS, MOST = 2.0, 2.5
"""MacKay's factors fall short, so they are raised to this power. None is greater than `MOST`, either way."""
LEAST = (0.9, 0.97), (1 / 3, 1.0)
"""The least gain, between two shares of the images that are explained. The evidence averages over the whole image, and
would forbid the one lesion that grew. Only where there is noise to be fitted is that worth risking."""


def _described(kernel: Kernel, part: Factor, gain: float, dim: int) -> dict[str, Any]:
    amplitude = gain * getattr(kernel, "amplitude", (part.variances().sum() / dim) ** 0.5)
    length = np.mean(getattr(kernel, "length_scale", 0)).item() or None
    return {"type": kernel.type_name, "length_scale_mm": length, "amplitude_mm": float(f"{amplitude:.3g}")}


def _determined(posterior: Posterior, mode: Position) -> Array:
    """For each coefficient, a noisy estimate of how far the data decide it: the diagonal of H (I + H)⁻¹."""
    device, information = posterior.device, posterior.information(mode)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], mode["coefficients"].size)
    probe, diagonal = device.asarray(signs), posterior.precision(mode)["coefficients"]

    def informed(vector: Array) -> Array:
        return information.apply({"coefficients": vector})["coefficients"]

    return probe * conjugate_gradients(informed, lambda r: r / diagonal, informed(probe), 0, SOLVING, device)[0]


class Survey:
    """A prior's `learnt` asks it for `gains`. The likelihoods' `learnt` then hear whether the `contrasts_differ`."""

    def __init__(self, model: Model, pose: np.ndarray) -> None:
        self.model, self.warp = model, replace(model.expected(), pose=pose)
        self.level = model.pyramid.coarse_level(ROUGH)
        self.contrasts_differ = False
        self.figures: dict[str, Any] | None = None
        """For the summary, once it has been asked."""

    def _climb(self, level: int, parts: Sequence[Factor], terms: list[Likelihood]) -> tuple[FieldModel, list[slice]]:
        """Fit on a level, with the pose held. Returns the field there, and where each part's coefficients lie in it."""
        model, pyramid, device = self.model, self.model.pyramid, self.model.pyramid.device
        control, unit = pyramid.control(level), np.eye(pyramid.native.dim)
        factors, kept = zip(*(part.coarsened(control.spacing) for part in parts), strict=True)
        factor = StackedFactor([each.mixed(gain * unit) for each, gain in zip(factors, self._gains, strict=True)])
        assert model.prior
        field = FieldModel(FieldDistribution(factor, device, mean=model.prior.mean), model.transform, control)
        posterior = self._posterior(level, terms, field)
        start = {"coefficients": device.concatenate([own[used] for own, used in zip(self._whole, kept, strict=True)])}
        self._mode = run_chain(Sampler.build("map"), posterior, start, ITERATIONS, np.random.default_rng(0))[0].position
        self.warp, places = posterior.warp(self._mode), [slice(*ends) for ends in itertools.pairwise(factor.starts)]
        for own, used, place in zip(self._whole, kept, places, strict=True):
            own[used] = self._mode["coefficients"][place]
        return field, places

    def _posterior(self, level: int, terms: list[Likelihood], field: FieldModel) -> Posterior:
        pyramid = self.model.pyramid
        return Posterior(
            pyramid.stage(level, self.warp), terms, PoseModel(self.warp.pose, pyramid.region, "none"), field
        )

    def _first_fit(self, parts: Sequence[Factor], terms: list[Likelihood]) -> None:
        pyramid = self.model.pyramid
        self.warp = replace(self.model.expected(), pose=self.warp.pose)
        self._whole = [pyramid.device.zeros((part.size,)) for part in parts]
        for level in range(max(pyramid.levels - 1, self.level), self.level - 1, -1):
            self._climb(level, parts, terms)
        agreement = Agreement(pyramid.stage(self.level, self.warp))
        self.contrasts_differ, self._least = agreement.contrasts_differ, float(np.interp(agreement.explained, *LEAST))

    def gains(self, kernels: Sequence[Kernel], most: Sequence[float], is_local: Sequence[bool]) -> np.ndarray:
        """For a sum of kernels, the factor on each one's amplitude that raises the evidence, by MacKay's rule.

        A term's variance is multiplied by its coefficients' squared length, over how many of them the data decide.
        `most` bounds the factors, and `LEAST` those of local terms. The images are compared by `ncc`, which suits any.
        """
        pyramid, device, self._gains = self.model.pyramid, self.model.pyramid.device, np.ones(len(kernels))
        likelihoods = [Likelihood.build("ncc")]
        parts, springs = [kernel.factor(pyramid.control(self.level), TOLERANCE) for kernel in kernels], []
        self._first_fit(parts, likelihoods)
        if pyramid.settings.search:
            # A fit that has missed a motion would learn a prior that forbids it.
            matches = matches_of(pyramid, self.level, self.warp.pose, not self.contrasts_differ)
            if matches.disputed(self.warp) > DISPUTED:
                self._first_fit(parts, likelihoods + (springs := [matches.likelihood()]))
        likelihoods = [each.learnt(self.contrasts_differ) for each in likelihoods]
        for _ in range(ROUNDS):
            field, places = self._climb(self.level, parts, likelihoods + springs)
            determined = _determined(self._posterior(self.level, likelihoods, field), self._mode)
            for term, (own, place) in enumerate(zip(self._whole, places, strict=True)):
                ratio = (device.dot(own, own) + 1) / (max(device.total(determined[place]), 0) + 1)
                bounds = np.array([self._least * is_local[term], most[term]]) / self._gains[term]
                change = float(np.clip(np.clip(ratio ** (BOLDNESS / 2), 1 / MOST, MOST), *bounds))
                own /= change
                self._gains[term] *= change
        terms = [_described(*each, pyramid.native.dim) for each in zip(kernels, parts, self._gains, strict=True)]
        self.figures = {"terms": terms, "contrasts_differ": self.contrasts_differ}
        return self._gains
