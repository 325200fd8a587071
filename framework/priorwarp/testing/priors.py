"""Checks of a prior's draws, density and gradient against each other."""

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from priorwarp.geometry.grid import Grid, homogeneous
from priorwarp.inference.pyramid import Scales
from priorwarp.interfaces.backend import Backend, Device
from priorwarp.interfaces.prior import Distribution, FieldDistribution, Prior
from priorwarp.sampling.layout import Layout
from priorwarp.sampling.tuning import acceptance
from priorwarp.testing.factors import check_factor_adjoints
from priorwarp.testing.functions import Watch, check_slope
from priorwarp.testing.search import CheckFailure
from priorwarp.testing.statistics import check_balance

_SHAPES = {2: (9, 8), 3: (6, 5, 4)}
_PILOT = 200
_WATCHED = ("the log density", "the position along the draws' mean", "the weight in the peak and the tails")


class _Flat:
    """A distribution as functions of one vector on the host."""

    def __init__(self, name: str, bound: Distribution, device: Device) -> None:
        self.name, self.bound, self.device, self.watch = name, bound, device, Watch(name, device)
        self.layout = Layout({block: np.empty(size) for block, size in bound.blocks.items()}, device)

    def _vector(self, method: Callable[[Any], Any], argument: Any) -> np.ndarray:
        blocks = self.watch(method, argument)
        shapes = {name: block.shape for name, block in blocks.items()}
        if shapes != {name: (size,) for name, size in self.bound.blocks.items()}:
            raise CheckFailure(f"{self.name}: `{method.__name__}` gives {shapes} for the blocks {self.bound.blocks}.")
        return self.device.to_host(self.layout.flat(blocks)).astype(float)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        return self._vector(self.bound.draw, rng)

    def log_density(self, vector: np.ndarray) -> float:
        return self.watch(self.bound.log_density, self.layout.split(self.device.asarray(vector)))

    def gradient(self, vector: np.ndarray) -> np.ndarray:
        return self._vector(self.bound.gradient, self.layout.split(self.device.asarray(vector)))


def _check_draws(flat: _Flat, rng: np.random.Generator, draws: int) -> None:
    """Metropolis moves under the density must keep the draws as they are. Each kind is keenest on one fault."""
    pilot = np.array([flat.draw(rng) for _ in range(_PILOT)])
    mean, spread, size = pilot.mean(axis=0), pilot.std(axis=0) + 1e-15, pilot.shape[1]
    outwards = mean / spread / (np.linalg.norm(mean / spread) + 1e-15)

    def scaled(x: np.ndarray) -> tuple[np.ndarray, float]:
        exponent = rng.standard_normal() / size**0.5
        return x * math.exp(exponent), exponent * size

    def watched(x: np.ndarray, value: float) -> np.ndarray:
        white = (x - mean) / spread
        return np.array([value, white @ outwards, np.abs(np.abs(white) - 1).sum()])

    moves: dict[str, Callable[[np.ndarray], tuple[np.ndarray, float]]] = {
        "width": scaled,
        "centre": lambda x: (x + 2 * rng.standard_normal() * spread * outwards, 0.0),
        "shape": lambda x: (x + 1.5 * spread * rng.standard_normal(size) * (rng.random(size) < 3 / size), 0.0),
    }
    rows: dict[str, list[np.ndarray]] = {kind: [] for kind in moves}
    for _ in range(draws):
        if not math.isfinite(value := flat.log_density(start := flat.draw(rng))):
            raise CheckFailure(f"{flat.name}: `log_density` is {value} at one of its own draws.")
        before = watched(start, value)
        for kind, move in moves.items():
            end, ratio = move(start)
            if rng.random() < acceptance((other := flat.log_density(end)) - value + ratio):
                rows[kind].append(watched(end, other) - before)
    for kind, taken in rows.items():
        changes = dict(zip(_WATCHED, np.reshape(taken, (-1, len(_WATCHED))).T, strict=True))
        check_balance(changes, f"{flat.name}: `draw` and `log_density` disagree about the {kind}")


def _check_field(name: str, bound: FieldDistribution, domain: Grid, device: Device, seed: int) -> None:
    check_factor_adjoints(bound.factor, domain, device=device, seed=seed)
    for grid in (domain, domain.parallel(0.5, 2, np.maximum(np.array(domain.shape) // 2, 2))):
        mean, shape = bound.mean(grid, device), (grid.dim, *grid.shape)
        if mean is not None and not (mean.shape == shape and np.isfinite(device.to_host(mean)).all()):
            raise CheckFailure(f"{name}: `mean` should give finite numbers of shape {shape}, found shape {mean.shape}.")


def check_prior(
    prior: Any,
    *,
    dims: Sequence[int] = (2, 3),
    domain: Grid | None = None,
    draws: int = 1000,
    seed: int = 0,
    backend: Any = "cpu",
) -> None:
    """Raise `CheckFailure` unless a prior's draws, density and gradient belong to one continuous distribution.

    `prior` is an instance, a name or a mapping. It is bound to `domain` or, in each of `dims`, a grid about the origin.
    """
    prior = Prior.build(prior)
    grids = [Grid(_SHAPES[dim], homogeneous(5 * np.eye(dim), 2.5 - 2.5 * np.array(_SHAPES[dim]))) for dim in dims]
    with Backend.build(backend).start() as device:
        for grid in [domain] if domain else grids:
            bound = prior.resolved(Scales.of(grid)).bind(grid, device)
            flat = _Flat(f"{type(prior).__name__} in {grid.dim}-D", bound, device)
            point, again = (flat.draw(np.random.default_rng(seed)) for _ in range(2))
            if not np.array_equal(point, again):
                raise CheckFailure(f"{flat.name}: `draw` does not repeat under a seed. Use only the given generator.")
            _check_draws(flat, np.random.default_rng(seed), draws)
            with contextlib.suppress(NotImplementedError):
                fault = f"{flat.name}: `gradient` is not that of `log_density`"
                check_slope(flat.log_density, point, flat.gradient(point), fault)
            if isinstance(bound, FieldDistribution):
                _check_field(flat.name, bound, grid, device, seed)
