"""Coarse-to-fine inference: the sampler runs on each level, from where it ended on the last."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from priorwarp.geometry.warp import Warp
from priorwarp.inference.chain import run_chain
from priorwarp.inference.model import Model
from priorwarp.inference.pose import PoseModel
from priorwarp.inference.posterior import FieldModel, Posterior
from priorwarp.inference.unfold import LEAST, unfolded
from priorwarp.interfaces.sampler import Sampler
from priorwarp.loops import Array
from priorwarp.progress import Progress

MESH_LEVELS = 4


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


def _plan(model: Model) -> list[tuple[int, float]]:
    """Each stage's level and its slack for landmarks. A last stage holds those tighter than half a voxel."""
    if not model.reads_images:
        return [(0, 0.0)]
    pyramid = model.pyramid
    is_on_surfaces = pyramid.sources.has_mesh or any(each.reads_meshes for each in model.likelihoods)
    levels = pyramid.settings.levels or (MESH_LEVELS if is_on_surfaces else pyramid.levels)
    if model.start and model.start.deforms and model.prior and not pyramid.settings.levels:
        levels = min(levels, model.start.LEVELS)
    plan = [(level, pyramid.spacing(0).min() / 2) for level in reversed(range(levels))]
    if is_on_surfaces:
        # The noise and the partners are taken anew at each stage, and on the finest level both still change.
        plan.append(plan[-1])
    return plan + [(0, 0.0)] * bool(model.least_noise < 0.9 * plan[-1][1])


def fit(model: Model, pose: np.ndarray, sampler: Sampler, rng: np.random.Generator, progress: Progress) -> Fit:
    pyramid, prior, device = model.pyramid, model.prior, model.pyramid.device
    coefficients = device.zeros((prior.factor.size if prior else 0,))
    result = Fit(replace(model.expected(), pose=pose))
    plan = _plan(model)
    given = model.start if model.start and model.start.deforms and prior else None
    if given:
        result.warp = given.warp(pyramid.control(plan[0][0]), device)
    likelihoods = model.guides("gradient", result.warp) if sampler.requirements() else model.likelihoods
    for number, (level, slack) in enumerate(plan, 1):
        stage, field_model, start = replace(pyramid.stage(level, result.warp), slack=slack), None, {}
        if prior:
            control = pyramid.control(level)
            factor, kept = prior.factor.coarsened(control.spacing) if level else (prior.factor, slice(None))
            field_model = FieldModel(replace(prior, factor=factor), model.transform, control)
            if result.levels:
                start["coefficients"] = coefficients[kept]
            elif given:
                start["coefficients"] = given.coefficients(result.warp, field_model, rng)
            else:
                start["coefficients"] = model.first_guess(factor, pose, slack)
        with progress.task(f"Level {number} of {len(plan)}") as advance:
            pose_model = PoseModel(result.warp.pose, pyramid.region, model.freedom)
            posterior = Posterior(stage, likelihoods, pose_model, field_model)
            state, trace = run_chain(sampler, posterior, posterior.origin() | start, sampler.steps(level), rng, advance)
        if prior:
            coefficients[kept] = state.position["coefficients"]
        result.warp = posterior.warp(state.position)
        result.levels.append(
            {
                "shape": list(stage.fixed.grid.shape),
                "spacing_mm": stage.fixed.grid.spacing.tolist(),
                "coefficients": field_model.prior.factor.size if field_model else 0,
                "finished": state.finished,
                "log_density": [row["log_density"] for row in trace],
            }
        )
    return settled(model, replace(result, coefficients=coefficients))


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
