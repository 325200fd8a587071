"""Rigid and affine alignment from any start."""

import contextlib
from collections.abc import Sequence

import numpy as np

from priorwarp.geometry.grid import homogeneous
from priorwarp.geometry.warp import Warp
from priorwarp.inference.chain import run_chain
from priorwarp.inference.pose import PoseModel
from priorwarp.inference.posterior import Posterior
from priorwarp.inference.pyramid import Pyramid
from priorwarp.inference.search import ShiftSearch
from priorwarp.inference.stage import NoOverlapError, Stage
from priorwarp.interfaces.likelihood import Likelihood
from priorwarp.interfaces.sampler import Sampler

TURNS_TRIED = 4
TURN_MARGIN = 1.25
"""A turned start must score this many times better than the best one that trusts the headers' orientation."""
EVIDENCE = 200
"""A pose leaves residuals that are far from independent, so the overlap counts as no more voxels than this.

Taken at its word, the likelihood would outweigh the pose's prior and squash one anatomy flat to fit another's shading.
"""
LARGEST = 300_000
"""Levels with more voxels add nothing to a pose that a deformation will follow."""


class _Aligner:
    def __init__(self, pyramid: Pyramid, rng: np.random.Generator) -> None:
        self.pyramid, self.rng, self.optimiser = pyramid, rng, Sampler.build("map")
        # Local correlation, squared, suits any two contrasts and any experiment, so it judges the starts.
        self.judge = [Likelihood.build("ncc")]

    def _stage(self, pose: np.ndarray, level: int) -> Stage:
        return self.pyramid.stage(level, Warp.of_pose(pose, self.pyramid.native, self.pyramid.device))

    def refine(
        self, start: np.ndarray, levels: Sequence[int], likelihoods: Sequence[Likelihood], freedom: str, steps: int
    ) -> np.ndarray:
        """Optimise on each level in turn, under one prior about the start."""
        pose, model, position = start, PoseModel(start, self.pyramid.native, freedom), None
        for level in levels:
            stage = self._stage(pose, level)
            share = min(1.0, EVIDENCE / stage.device.total(stage.overlap))
            tempered = [likelihood.replace(weight=likelihood.weight * share) for likelihood in likelihoods]
            posterior = Posterior(stage, tempered, model, None)
            position = run_chain(self.optimiser, posterior, position or posterior.origin(), steps, self.rng)[0].position
            pose = posterior.warp(position).pose
        return pose

    def _best(self, starts: Sequence[np.ndarray], level: int) -> tuple[float, np.ndarray]:
        """The best start after rigid refinement, with its score. The earlier one wins a near tie."""
        best = 0.0, starts[0]
        for start in starts:
            with contextlib.suppress(NoOverlapError):
                pose = self.refine(start, [level], self.judge, "rigid", 12)
                stage = self._stage(pose, level)
                evaluator = self.judge[0].bind(stage)
                score = evaluator.log_density(stage.positions(evaluator.site))
                if score > 1.01 * best[0]:
                    best = score, pose
        return best

    def start(self) -> np.ndarray:
        """A rigid pose, from the headers, the images' centres, or a search over turns and shifts."""
        level = self.pyramid.coarsest
        fixed, moving = self.pyramid.layers(level)
        dim, cell = fixed.grid.dim, fixed.grid.spacing.min()
        (_, shifted), *turned = ShiftSearch(fixed, moving).over_rotations()
        upright: list[np.ndarray] = []
        for pose in np.eye(dim + 1), homogeneous(np.eye(dim), moving.grid.centre - fixed.grid.centre), shifted:
            if all(np.abs(pose - other).max() > cell / 2 for other in upright):
                upright.append(pose)
        score, pose = self._best(upright, level)
        turned.sort(key=lambda found: -found[0])
        turned_score, turned_pose = self._best([pose for _, pose in turned[:TURNS_TRIED]], level)
        return turned_pose if turned_score > TURN_MARGIN * score else pose


def align(pyramid: Pyramid, likelihoods: Sequence[Likelihood], freedom: str, rng: np.random.Generator) -> np.ndarray:
    """The pose from fixed to moving, as a homogeneous matrix. `freedom` is "none", "rigid" or "affine"."""
    if freedom == "none":
        return np.eye(pyramid.native.dim + 1)
    aligner = _Aligner(pyramid, rng)
    if not all("gradient" in likelihood.provides for likelihood in likelihoods):
        likelihoods = aligner.judge
    levels = [level for level in range(pyramid.coarsest, 0, -1) if pyramid.layers(level)[0].grid.size <= LARGEST]
    return aligner.refine(aligner.start(), [pyramid.coarsest, *levels], likelihoods, freedom, 20)
