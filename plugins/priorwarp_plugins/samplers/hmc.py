import math
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar

import numpy as np
import pydantic

from priorwarp import Arrays, Dial, MarkovSampler, Position, Positive, Target, Transition, acceptance
from priorwarp.loops import Array

DIVERGENCE = 1000.0
"""A trajectory whose energy rises by more is abandoned."""
MOST_DIVERGING = 0.01


class HMC(MarkovSampler):
    """Hamiltonian Monte Carlo, with the metric at the mode as its mass matrix."""

    needs: ClassVar[frozenset[str]] = frozenset({"gradient"})

    step_size: Positive | None = None
    """The integrator's, in the metric's standard deviations. By default it adapts."""
    length: Positive | None = None
    """A trajectory's mean duration. A Gaussian's period is 2π. By default it adapts."""
    aim: Annotated[float, pydantic.Field(gt=0, lt=1)] = 0.7
    """The acceptance rate to which the step adapts."""
    most_steps: pydantic.PositiveInt = 128
    """In a trajectory."""

    def transition(self, target: Target, mode: Position) -> Transition:
        return _Trajectories(self, target.metric(mode).layout.size)

    def figures(self, statistics: Arrays) -> dict[str, Any]:
        return {"divergences": round(statistics["diverging"].sum() * self.thin)}

    def problems(self, statistics: Arrays) -> list[str]:
        share = statistics["diverging"].mean()
        return [f"{share:.1%} of the trajectories diverged"] * bool(share > MOST_DIVERGING)


def leapfrog(
    target: Target, position: Position, momentum: Array, step: float
) -> Iterator[tuple[Position, Array, float]]:
    """The position, momentum and log density after each step. Momenta are in the metric's white coordinates."""
    metric = target.metric(position)
    layout = metric.layout
    flat, kick = layout.flat(position), step / 2 * metric.pulled(layout.flat(target.gradient(position)[1]))
    while True:
        momentum = momentum + kick
        flat = flat + step * metric.coloured(momentum)
        value, gradient = target.gradient(position := layout.split(flat))
        kick = step / 2 * metric.pulled(layout.flat(gradient))
        momentum += kick
        yield position, momentum, value


class _Trajectories(Transition):
    def __init__(self, settings: HMC, size: int) -> None:
        self.settings = settings
        self.dials = {
            "step": Dial(settings.step_size or size**-0.25, is_free=settings.step_size is None),
            "length": Dial(settings.length or math.pi / 2, is_free=settings.length is None),
        }

    def advance(
        self, rng: np.random.Generator, target: Target, position: Position, dials: dict[str, Dial]
    ) -> tuple[Position, dict[str, float]]:
        dot, metric, most = target.device.dot, target.metric(position), self.settings.most_steps
        # Random lengths and steps keep trajectories from closing on themselves.
        step = dials["step"].value * rng.uniform(0.8, 1.2)
        count = math.ceil(min(dials["length"].value / step, most / 1.5) * rng.uniform(0.5, 1.5))
        momentum = metric.white(rng)
        energy = 0.5 * dot(momentum, momentum) - target.log_density(position)
        path, taken, rise = leapfrog(target, position, momentum, step), 0, 0.0
        while taken < count and rise < DIVERGENCE:
            end, momentum, value = next(path)
            taken, rise = taken + 1, 0.5 * dot(momentum, momentum) - value - energy
        chance = acceptance(-rise)
        statistics = {"step_size": dials["step"].value, "n_steps": taken, "diverging": not rise < DIVERGENCE}
        dials["step"].turn(chance - self.settings.aim)
        if chance and dials["length"].is_free:
            # The squared jump grows as the duration to this power. At 1 the jump for each gradient is greatest.
            jump = metric.whitened(metric.layout.flat(end) - metric.layout.flat(position))
            power = 2 * count * step * dot(jump, momentum) / (dot(jump, jump) + 1e-30)
            dials["length"].most = max(most * dials["step"].value, math.pi)
            dials["length"].turn(0.3 * chance * min(max(power - 1, -2), 2))
        is_taken = rng.random() < chance
        statistics |= {"acceptance_rate": chance, "accepted_trajectory": is_taken, "proposed_trajectory": 1}
        return end if is_taken else position, statistics | {"energy": energy + rise if is_taken else energy}
