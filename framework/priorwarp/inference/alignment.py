"""Rigid and affine alignment from any start."""

import contextlib
import logging
from collections.abc import Callable, Sequence

import numpy as np

from priorwarp.geometry.grid import homogeneous
from priorwarp.geometry.warp import Warp
from priorwarp.inference.chain import run_chain
from priorwarp.inference.pose import PoseModel
from priorwarp.inference.posterior import Posterior
from priorwarp.inference.pyramid import Pyramid
from priorwarp.inference.search import ShiftSearch, rotations
from priorwarp.inference.stage import NoOverlapError
from priorwarp.interfaces.likelihood import Likelihood
from priorwarp.interfaces.sampler import Sampler

log = logging.getLogger(__name__)

TURNS_TRIED = 4
TURN_MARGIN = 1.25
"""A turned start must score this many times better than the best one that trusts the headers' orientation."""
LARGEST = 300_000
"""Levels with more voxels add nothing to a pose that a deformation will follow."""


class Aligner:
    def __init__(self, pyramid: Pyramid, rng: np.random.Generator) -> None:
        self.pyramid, self.rng = pyramid, rng
        self.optimiser = Sampler.build("map")
        # Local correlation, squared, suits any two contrasts and any experiment, so it judges the starts.
        self.judge = [Likelihood.build("ncc")]

    def posterior(self, pose: np.ndarray, level: int, likelihoods: Sequence[Likelihood], freedom: str) -> Posterior:
        fixed = self.pyramid.native
        stage = self.pyramid.stage(level, Warp.of_pose(pose, fixed, self.pyramid.device))
        return Posterior(stage, likelihoods, PoseModel(pose, fixed, freedom), None)

    def refine(
        self, pose: np.ndarray, level: int, likelihoods: Sequence[Likelihood], freedom: str, steps: int
    ) -> np.ndarray:
        posterior = self.posterior(pose, level, likelihoods, freedom)
        state, _ = run_chain(self.optimiser, posterior, posterior.origin(), steps, self.rng)
        return posterior.warp(state.position).pose

    def _best(self, starts: Sequence[np.ndarray], level: int) -> tuple[float, np.ndarray]:
        """The best start after rigid refinement, with its score. The earlier one wins a near tie."""
        best = 0.0, starts[0]
        for start in starts:
            with contextlib.suppress(NoOverlapError):
                pose = self.refine(start, level, self.judge, "rigid", 15)
                posterior = self.posterior(pose, level, self.judge, "none")
                score = posterior.log_density({})
                log.debug("start %s -> %s scores %.1f", start.round(1)[:-1].tolist(), pose.round(1)[:-1,-1].tolist(), score)
                if score > 1.01 * best[0]:
                    best = score, pose
        return best

    def start(self) -> np.ndarray:
        """A rigid pose, from the headers, the images' centres, or a search over turns and shifts."""
        level = self.pyramid.coarsest
        fixed, moving = self.pyramid.layers(level)
        dim, cell = fixed.grid.dim, fixed.grid.spacing.min()
        search = ShiftSearch(fixed, moving)
        (_, shifted), *turned = [search.best(rotation) for rotation in rotations(dim)]
        upright: list[np.ndarray] = []
        for pose in np.eye(dim + 1), homogeneous(np.eye(dim), moving.grid.centre - fixed.grid.centre), shifted:
            if all(np.abs(pose - other).max() > cell / 2 for other in upright):
                upright.append(pose)
        score, pose = self._best(upright, level)
        turned.sort(key=lambda found: -found[0])
        turned_score, turned_pose = self._best([pose for _, pose in turned[:TURNS_TRIED]], level)
        return turned_pose if turned_score > TURN_MARGIN * score else pose


def align(
    pyramid: Pyramid,
    likelihoods: Sequence[Likelihood],
    freedom: str,
    rng: np.random.Generator,
    advance: Callable[[float], None],
) -> np.ndarray:
    """The pose from fixed to moving, as a homogeneous matrix. `freedom` is "none", "rigid" or "affine"."""
    if freedom == "none":
        return np.eye(pyramid.native.dim + 1)
    aligner = Aligner(pyramid, rng)
    pose = aligner.start()
    if not all("gradient" in likelihood.provides for likelihood in likelihoods):
        likelihoods = aligner.judge
    levels = [level for level in range(pyramid.coarsest, 0, -1) if pyramid.layers(level)[0].grid.size <= LARGEST]
    for done, level in enumerate([pyramid.coarsest, *levels], start=1):
        advance(done / (len(levels) + 2))
        pose = aligner.refine(pose, level, likelihoods, freedom, 20)
    return pose
