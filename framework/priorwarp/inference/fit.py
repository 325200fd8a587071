"""Coarse-to-fine inference: the sampler runs on each level, from where it ended on the last."""

from dataclasses import replace

import numpy as np

from priorwarp.inference import rivals
from priorwarp.inference.climb import Climb, Fit
from priorwarp.inference.model import Model
from priorwarp.inference.posterior import FieldModel
from priorwarp.inference.unfold import LEAST, unfolded
from priorwarp.interfaces.sampler import Sampler
from priorwarp.progress import Progress

MESH_LEVELS = 4


def _plan(model: Model) -> list[tuple[int, float]]:
    """Each stage's level and its slack for landmarks. A last stage holds those tighter than half a voxel."""
    if not model.reads_images:
        return [(0, 0.0)]
    pyramid = model.pyramid
    is_on_surfaces = not model.compares_intensities
    levels = pyramid.settings.levels or (MESH_LEVELS if is_on_surfaces else pyramid.levels)
    if model.start and model.start.deforms and model.prior and not pyramid.settings.levels:
        levels = min(levels, model.start.LEVELS)
    plan = [(level, pyramid.spacing(0).min() / 2) for level in reversed(range(levels))]
    if is_on_surfaces:
        # The noise and the partners are taken anew at each stage, and on the finest level both still change.
        plan.append(plan[-1])
    return plan + [(0, 0.0)] * bool(model.least_noise < 0.9 * plan[-1][1])


def fit(model: Model, pose: np.ndarray, sampler: Sampler, rng: np.random.Generator, progress: Progress) -> Fit:
    pyramid, prior, device, plan = model.pyramid, model.prior, model.pyramid.device, _plan(model)
    result = first = Fit(replace(model.expected(), pose=pose), device.zeros((prior.factor.size if prior else 0,)))
    is_given = model.start and model.start.deforms and prior
    if is_given and model.start:
        first.warp = model.start.warp(pyramid.control(plan[0][0]), device)
    may_search = pyramid.settings.search and prior and model.compares_intensities and not is_given
    searched = pyramid.coarse_level(rivals.VOXELS) if may_search else 0
    climb = Climb(model, sampler, rng, first.warp)
    for number, (level, slack) in enumerate(plan, 1):
        with progress.task(f"Level {number} of {len(plan)}") as advance:
            result = climb(result, level, slack, advance=advance)
        if level and level == searched and sampler.steps(level):
            with progress.task("Searching"):
                result = rivals.searched(climb, result, first, plan[:number])
    return settled(model, result)


def settled(model: Model, fit: Fit) -> Fit:
    """With its Jacobian and, for a flow, with its velocity and no fold."""
    result, native, device = replace(fit, unfolded_nodes=0), model.pyramid.native, model.pyramid.device
    if model.prior and model.transform.is_flow:
        result.velocity = FieldModel(model.prior, model.transform, model.domain).field(fit.coefficients)
        for least in LEAST:
            result.velocity, displacement, nodes = unfolded(result.velocity, model.transform, device, least)
            result.warp = replace(result.warp, displacement=displacement)
            result.unfolded_nodes += nodes
            result.jacobian = result.warp.jacobian(native)
            if result.jacobian.min() > 0:
                break
    else:
        result.jacobian = result.warp.jacobian(native)
    return result
