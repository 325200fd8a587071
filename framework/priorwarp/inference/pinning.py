"""What landmarks say about the pose."""

import math
from dataclasses import replace
from typing import Annotated

import numpy as np
import pydantic

from priorwarp.geometry.grid import homogeneous, transformed
from priorwarp.geometry.pairs import Pairs
from priorwarp.geometry.procrustes import procrustes
from priorwarp.inference.landmarks import PairEvaluator
from priorwarp.inference.residuals import Residuals
from priorwarp.inference.stage import Stage
from priorwarp.interfaces.likelihood import Evaluator, Likelihood

DEFORMATION = 0.025
"""The share of the image's size by which a pose alone is expected to miss a landmark."""
STRAY = 3.0
"""A pair that a pose misses by this many times the median hardly counts."""


class Pins:
    """`pose` is the rigid fit or, with enough points, the similarity, in which stray pairs count for little."""

    def __init__(self, pairs: Pairs, sources: np.ndarray, extent: float, may_scale: bool) -> None:
        """`sources` are the fixed points under the prior's mean."""
        self.pairs, self.sources, self.weights = pairs, sources, np.ones(len(pairs.fixed))
        least, dim = DEFORMATION * extent, pairs.fixed.shape[1]
        for _ in range(8):
            self.pose = procrustes(sources, pairs.moving, self.weights, may_scale and len(self.weights) > dim)
            misses = np.linalg.norm(transformed(self.pose, sources) - pairs.moving, axis=1)
            self.slack = max(least, float(np.median(misses)) / math.sqrt(dim))
            self.weights = 1 / (1 + (misses / (STRAY * self.slack)) ** 2 / dim) ** 2

    @property
    def fixes_the_turn(self) -> bool:
        """Whether the points spread far enough from any line to give each angle to within 15° or so."""
        centred = self.pairs.fixed - np.average(self.pairs.fixed, 0, self.weights)
        moments = np.linalg.eigvalsh(centred.T * self.weights @ centred)
        return bool(moments[:2].sum() > (4 * self.slack) ** 2)

    def shifted(self, pose: np.ndarray) -> np.ndarray:
        """Another pose, moved onto the landmarks."""
        miss = np.average(self.pairs.moving - transformed(pose, self.sources), 0, self.weights)
        return homogeneous(np.eye(len(miss)), miss) @ pose

    def likelihood(self) -> Likelihood:
        """Of the pose alone, so the noise includes the deformation."""
        noise = np.multiply.outer(self.slack**2 / self.weights, np.eye(self.pairs.fixed.shape[1]))
        return _Loose(pairs=replace(self.pairs, moving_noise=self.pairs.moving_noise + noise))


class _Loose(Likelihood):
    pairs: Annotated[Pairs, pydantic.SkipValidation]

    def bind(self, stage: Stage) -> Evaluator:
        return PairEvaluator(self.pairs, stage, Residuals())
