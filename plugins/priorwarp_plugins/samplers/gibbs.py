from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
import pydantic

from priorwarp import Arrays, ExperimentError, Position, PosteriorSampler, RegionTarget, State, Target

from ._merging import merged_start
from ._partition import Partition


@dataclass(frozen=True, eq=False, kw_only=True)
class _Links(State):
    target: RegionTarget


def _slice_draw(rng: np.random.Generator, density: Callable[[float], float], x: float) -> tuple[float, float]:
    """Neal's slice sampler, shrinking a window of width 1: the next value and its log density."""
    level, low = density(x) - rng.exponential(), x - rng.random()
    high = low + 1
    while (found := density(trial := rng.uniform(low, high))) < level:
        low, high = (trial, high) if trial < x else (low, trial)
    return trial, found


class Gibbs(PosteriorSampler):
    """Collapsed Gibbs sampling of a partition. A step is a sweep: each link in turn, and then the noise.

    Unless `init` is given links, each chain finds a start of its own in its first step.
    """

    needs: ClassVar[frozenset[str]] = frozenset({"statistics"})
    is_markov: ClassVar[bool] = True
    remedy: ClassVar[str] = (
        "On real fields each chain tends to keep near a partition of its own: trust the boundaries that they share."
    )
    optimiser: ClassVar[None] = None  # type: ignore[misc]

    draws: Annotated[int, pydantic.Field(ge=1, le=10**7)] = 100
    """The sweeps that each chain records."""
    warmup: pydantic.NonNegativeInt | None = None
    """The sweeps before those. By default a tenth as many."""

    def steps(self, level: int) -> int:
        return self.draws + (self.draws // 10 if self.warmup is None else self.warmup)

    def init(self, rng: np.random.Generator, target: Target, position: Position) -> State:
        if not isinstance(target, RegionTarget):
            raise ExperimentError("The sampler 'gibbs' is for an experiment with `fields`, not images.")
        # This loads the compiled code once, and not in each chain's process.
        partition = Partition(target, target.prior.targets[:, 0])
        partition.sweep(np.empty(0), 0.0)
        partition.scores(0.0, np.empty(0, int))
        position = {"noise": np.zeros(1), **position}
        density = target.log_density(position) if "links" in position else -np.inf
        return _Links(position=position, log_density=density, target=target)

    def step(self, rng: np.random.Generator, state: _Links) -> tuple[State, dict[str, float]]:
        target, position = state.target, state.position
        links, log_factor = (
            (position["links"], float(position["noise"][0])) if "links" in position else merged_start(rng, target)
        )
        partition = Partition(target, links)
        partition.sweep(rng.random(len(links)), log_factor)
        density = partition.noise_density()
        log_factor, rest = (
            _slice_draw(rng, density, log_factor) if target.likelihood.noise else (log_factor, density(log_factor))
        )
        position = {"links": partition.links, "noise": np.array([log_factor])}
        following = _Links(position=position, log_density=rest + target.prior.log_density(position), target=target)
        return following, {"relinked": float(np.mean(links != partition.links))}

    def saved(self, state: _Links) -> Arrays:
        return {**state.position, "log_density": np.array(state.log_density)}

    def restored(self, first: _Links, arrays: Arrays) -> State:
        position = {name: array for name, array in arrays.items() if name != "log_density"}
        return _Links(position=position, log_density=float(arrays["log_density"]), target=first.target)
