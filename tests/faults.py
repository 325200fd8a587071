"""Bundled proposals with their transition ratios spoilt, and the seed of the statistical tests."""

import os

import numpy as np

from priorwarp import Proposal
from priorwarp_plugins.proposals.detections import Detections
from priorwarp_plugins.proposals.mala import MALA
from priorwarp_plugins.proposals.manifold_mala import ManifoldMALA
from priorwarp_plugins.proposals.pcn import PCN

SEED = int(os.environ.get("TEST_SEED", "0"))
"""Tolerances come from Monte Carlo error, so any other must do."""


class PCNWithoutRatio(PCN):
    def move(self, *arguments):
        return super().move(*arguments)[0], 0.0


class MALAWithoutRatio(MALA):
    def move(self, *arguments):
        return super().move(*arguments)[0], 0.0


class ManifoldWithoutDeterminant(ManifoldMALA):
    def move(self, rng, target, position, step):
        changes, ratio = super().move(rng, target, position, step)
        if np.isfinite(ratio):
            here, there = (target.local_metric(each).log_determinant() for each in (position, position | changes))
            ratio -= (there - here) / 2
        return changes, ratio


class _WithoutRatio(Proposal):
    inner: Proposal

    def propose(self, *arguments):
        return self.inner.propose(*arguments)[0], 0.0


class DetectionsWithoutRatio(Detections):
    def prepared(self, target, mode):
        return _WithoutRatio(inner=super().prepared(target, mode))
