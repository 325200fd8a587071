"""From the mode to draws: the posterior on the finest level, and what is noted of each draw."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from priorwarp.compute.linear import mix
from priorwarp.compute.sampling import interpolation
from priorwarp.geometry.grid import homogeneous, transformed
from priorwarp.geometry.resample import linear_at
from priorwarp.geometry.warp import Warp
from priorwarp.inference.allowance import Allowance, drawing_level
from priorwarp.inference.chain import check_start
from priorwarp.inference.climb import Fit
from priorwarp.inference.fit import settled
from priorwarp.inference.model import Model
from priorwarp.inference.pose import PoseModel
from priorwarp.inference.posterior import Posterior
from priorwarp.interfaces.drawing import LinearDraw, PosteriorSampler
from priorwarp.interfaces.likelihood import Likelihood
from priorwarp.interfaces.prior import Position
from priorwarp.interfaces.sampler import State
from priorwarp.loops import Array
from priorwarp.progress import Progress
from priorwarp.results.draws import Draws
from priorwarp.sampling.chains import Chains, Observation, run_chains
from priorwarp.sampling.checkpoints import Checkpoints

PROBES = 64
MOST_RECORDED = 1024
"""A larger block's draws are not recorded."""
LEAST_KEPT, KEPT_BYTES = 64, 16e6


@dataclass(frozen=True, eq=False)
class Exploration:
    chains: Chains
    draws: Draws
    probes: np.ndarray
    """Points of the fixed image, in RAS mm. Where the draws take them is recorded as "probes"."""
    vertex_spread: np.ndarray | None
    """For a mesh, the standard deviation of each vertex's position, in mm."""
    checkpoints: Checkpoints | None
    allowed: np.ndarray | None = None
    """The probes' standard deviations, if they have allowances that a Markov chain's record leaves out."""

    def probe_spreads(self) -> np.ndarray:
        if self.allowed is not None:
            return self.allowed
        return np.sqrt(self.chains.recorded["probes"].var(axis=(0, 1), ddof=1).sum(axis=-1))


def final_posterior(
    model: Model, fit: Fit, frees_noise: bool = True, level: int = 0, power: float = 1.0
) -> tuple[Posterior, Position]:
    """With the overlap and the noise's prior taken at the fit, and the fit as a position.

    The likelihoods that compare the images are raised to `power`.
    """
    pyramid, stage, field, mode = model.pyramid, model.pyramid.stage(level, fit.warp), None, {}
    pose = PoseModel(fit.warp.pose, pyramid.region, model.freedom)
    if model.prior:
        field, kept = model.field_on(level)
        mode["coefficients"] = fit.coefficients[kept]

    def tempered(likelihoods: Sequence[Likelihood]) -> list[Likelihood]:
        return [
            each.replace(weight=each.weight * power) if power != 1 and each.needs_moving else each
            for each in likelihoods
        ]

    posterior = Posterior(stage, tempered(model.likelihoods), pose, field, frees_noise)
    if (guides := model.guides("curvature", fit.warp)) != list(model.likelihoods):
        posterior.guide = Posterior(stage, tempered(guides), pose, field)
    return posterior, posterior.origin() | mode


def _probes(model: Model) -> np.ndarray:
    """Nodes scattered over the bright part of the fixed image, as flat indices."""
    fixed, control, device = model.pyramid.layers(0)[0], model.domain, model.pyramid.device
    still = Warp.of_pose(np.eye(control.dim + 1), control, device).on(control, fixed.grid.inverse)
    weight = device.to_host(linear_at(fixed.present * ((abs(fixed.values) > 0.1) + np.float32(1e-4)), still, device))
    weight = weight.ravel().astype(float) + 1e-12
    return np.sort(np.random.default_rng(0).choice(weight.size, min(PROBES, weight.size), False, weight / weight.sum()))


class _Observer:
    """A draw is noted as its change from the mode at the nodes: in the moving space, with `unit` mm as the unit."""

    def __init__(self, model: Model, posterior: Posterior, mode: Position, is_markov: bool, held: Fit | None) -> None:
        """The draws about a `held` estimate get allowances."""
        self.posterior, self.device, self.is_markov = posterior, posterior.device, is_markov
        self.point, self.unit, grid = posterior.at(mode), float(model.domain.spacing.min()), model.domain
        self.to_vertices = None
        if model.pyramid.sources.has_mesh:
            surface = model.pyramid.sources.on_host.fixed
            nodes = surface.points[surface.sample(PROBES)[0]]
            self.to_vertices = interpolation(posterior.control, surface.points, self.device)
        else:
            nodes = grid.to_world(np.column_stack(np.unravel_index(_probes(model), grid.shape)))
        fixed, moving = model.pyramid.spaces
        self.embedding, self.probes = (moving or fixed).embedding, transformed(fixed.embedding, nodes)
        self.to_probes = interpolation(posterior.control, nodes, self.device)
        self.landings = (held or self.point).warp.to_moving(nodes)
        self.allowance = held and Allowance(model, held, posterior.control, self.unit)
        self.to_allowed = interpolation(held.warp.control, nodes, self.device) if held else self.to_probes

    def change(self, warp: Warp) -> Array:
        mode, frame = self.point.warp, homogeneous(np.eye(warp.control.dim) / self.unit)
        change = warp.nodes(frame, less=frame @ mode.pose)
        change -= mix(self.point.to_moving / self.unit, mode.displacement, self.device)
        return change

    def __call__(self, state: State) -> Observation:
        host, position = self.device.to_host, state.position
        if isinstance(state, LinearDraw):
            change = mix(self.point.to_moving / self.unit, state.shifts, self.device)
        else:
            change = self.change(self.posterior.warp(position))
        moves = host(self.to_probes.apply(change))
        if self.allowance:
            # The draw seeds its own allowance, so that neither checkpoints nor the number of cores can change it.
            change = self.allowance.added(change, np.random.default_rng(np.frombuffer(moves.tobytes(), np.uint32)))
            # Independent noise would flatter a chain's R-hat.
            moves = moves if self.is_markov else host(self.to_allowed.apply(change))
        landings = self.landings + self.unit * moves.T
        recorded = {name: host(block) for name, block in position.items() if block.size <= MOST_RECORDED}
        recorded["probes"] = transformed(self.embedding, landings)
        if "noise" in recorded:
            levels = zip(self.posterior.noises.values(), recorded["noise"], strict=True)
            recorded["noise"] = np.array([noise.median * math.exp(noise.spread * white) for noise, white in levels])
        streamed = {"change": change} | (position if self.is_markov else {})
        if self.to_vertices:
            streamed["vertices"] = self.to_vertices.apply(change)
        return Observation(recorded, streamed, lambda: host(change.astype(np.float16)))


def explore(
    model: Model,
    fit: Fit,
    sampler: PosteriorSampler,
    seed: int,
    progress: Progress,
    store: Callable[[Iterable[bytes]], Checkpoints | None],
) -> tuple[Fit, Exploration]:
    """The estimate that the draws give, and the draws. `store` finds a posterior's checkpoints."""
    device = model.pyramid.device
    with progress.task("Curvature"):
        held = fit if sampler.calibrated and model.compares_intensities else None
        posterior, mode = final_posterior(
            model, fit, sampler.is_markov, *(drawing_level(model, fit.warp) if held else (0, 1.0))
        )
        check_start(value := posterior.log_density(mode))
        first = sampler.init(np.random.default_rng(seed), posterior, mode)
        observer = _Observer(model, posterior, first.position, sampler.is_markov, held)
    with progress.task("Sampling") as advance:
        # Elsewhere the mode does not repeat to the bit, and a chain's sums are measured from it.
        checkpoints = store([repr(value).encode(), *(b.tobytes() for b in mode.values())]) if device.is_host else None
        keep = sampler.keep or max(LEAST_KEPT, int(KEPT_BYTES / fit.warp.displacement.size))
        chains = run_chains(sampler, first, observer, seed, device, keep, checkpoints, advance)
        estimate: Any = first.position
        if sampler.is_markov:
            estimate = {name: device.asarray(chains.means[name]) for name in mode}
        if estimate is not mode and not held:
            moved = replace(fit, warp=posterior.warp(estimate), coefficients=estimate.get("coefficients"))
            fit = settled(model, moved)
        # Linear draws go with the estimate wherever it was unfolded. The others are maps in their own right.
        less = (
            observer.change(fit.warp) if sampler.is_markov and not held else device.zeros(fit.warp.displacement.shape)
        )
        if observer.allowance and not sampler.is_markov and observer.allowance.odds < 1e-3:
            # Their true mean is the estimate. That of a few draws would only add noise to whatever is made of them.
            less = device.asarray(chains.means["change"])
            chains.recorded["probes"] -= observer.unit * (
                device.to_host(observer.to_allowed.apply(less)).T @ observer.embedding[:3, :-1].T
            )
        to_steps = observer.unit * np.linalg.inv(fit.warp.pose[:-1, :-1] @ fit.warp.control.axes)
        spreads = {
            name: observer.unit * np.sqrt(variances.sum(axis=0), dtype=np.float32)
            for name, variances in chains.variances.items()
            if name not in mode
        }
        draws = Draws.of(chains.samples, device.to_host(less), to_steps, spreads["change"], device.host)
    allowed = None
    if held and sampler.is_markov:
        allowed = device.to_host(observer.to_allowed.apply(device.asarray(draws.spread[None])))[0]
    chains = replace(chains, samples=[], means={}, variances={})
    return fit, Exploration(chains, draws, observer.probes, spreads.get("vertices"), checkpoints, allowed)
