"""Where a model lies in an image: the best of the starts that its likelihood proposes."""

from dataclasses import replace

import numpy as np

from priorwarp.geometry.warp import Warp
from priorwarp.inference.chain import run_chain
from priorwarp.inference.model import Model
from priorwarp.inference.pose import TURNED, PoseModel, turn_in_degrees
from priorwarp.inference.posterior import Posterior
from priorwarp.interfaces.likelihood import Likelihood
from priorwarp.interfaces.sampler import Sampler
from priorwarp.warning import Doubt, warn

_ROUNDS = ((3, 8, 4), (1, 8, 1))
"""The level, the iterations, and how many starts go on."""
TURN_MARGIN = 1.1
"""A pose that is `TURNED` must fit this many times better than any other."""


def located(model: Model, likelihood: Likelihood, expected: Warp, rng: np.random.Generator) -> np.ndarray:
    """A rigid pose for the surface under the prior's mean."""
    pyramid, optimiser = model.pyramid, Sampler.build("map")

    def refined(start: np.ndarray, level: int, steps: int) -> tuple[float, np.ndarray]:
        stage = pyramid.stage(level, replace(expected, pose=start))
        posterior = Posterior(stage, [likelihood], PoseModel(start, pyramid.region, "rigid"), None)
        state = run_chain(optimiser, posterior, posterior.origin(), steps, rng)[0]
        pose = posterior.warp(state.position).pose
        return -state.log_density * (TURN_MARGIN if turn_in_degrees(pose) > TURNED else 1), pose

    poses = likelihood.starts(pyramid.stage(_ROUNDS[0][0], expected))
    for level, steps, survivors in _ROUNDS:
        scored = sorted((refined(pose, level, steps) for pose in poses), key=lambda found: found[0])
        poses = [pose for _, pose in scored[:survivors]]
    if (degrees := turn_in_degrees(poses[0])) > TURNED:
        warn(
            Doubt(f"The model fits best when turned by {degrees:.0f}° from how its training scans lay. See the report.")
        )
    return poses[0]
