"""The one loop that drives every sampler."""

import math
from collections.abc import Callable

import numpy as np

from priorwarp.errors import ExperimentError
from priorwarp.interfaces.prior import Position
from priorwarp.interfaces.sampler import Sampler, State, Target


def check_start(log_density: float) -> None:
    if not math.isfinite(log_density):
        raise ExperimentError(f"The log density starts at {log_density}. Is a weight or a noise level extreme?")


def run_chain(
    sampler: Sampler,
    target: Target,
    start: Position,
    steps: int,
    rng: np.random.Generator,
    advance: Callable[[float], None] = lambda share: None,
) -> tuple[State, list[dict[str, float]]]:
    """The last state, and a row of statistics for the start and for each step. `advance` hears the share done."""
    state = sampler.init(rng, target, start)
    check_start(state.log_density)
    trace = [{"log_density": state.log_density}]
    while len(trace) <= steps and not state.finished:
        state, statistics = sampler.step(rng, state)
        advance(len(trace) / steps)
        trace.append({"log_density": state.log_density, **statistics})
    return state, trace
