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
_POWER = 0.5
"""At 1 the mean squared jump for each gradient is greatest, and at 0 trajectories turn back. Slow directions need more
than the mean does."""
LARGEST_STEP = 0.7
"""On a Gaussian any step is exact, and this one still leaves a choice of lengths."""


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
        return _Trajectories(self)

    def figures(self, statistics: Arrays) -> dict[str, Any]:
        return {"divergences": round(statistics["diverging"].sum() * self.thin)}

    def problems(self, statistics: Arrays) -> list[str]:
        share = statistics["diverging"].mean()
        return [f"{share:.1%} of the trajectories diverged"] * bool(share > MOST_DIVERGING)


def leapfrog(
    target: Target, position: Position, momentum: Array, step: float
) -> Iterator[tuple[Position, Array, float]]:
    """The position, momentum and log density after each step. Momenta are in the metric's white coordinates.

    Between kicks it follows the metric's Gaussian exactly, which is a rotation (Shahbaba et al. 2014). So coefficients
    that the data ignore add no error, however many they are.
    """
    metric, cosine, sine = target.metric(position), math.cos(step), math.sin(step)
    layout = metric.layout
    flat = layout.flat(position)
    white = metric.whitened(flat - metric.centre)
    kick = step / 2 * (metric.pulled(layout.flat(target.gradient(position)[1])) + white)
    while True:
        momentum = momentum + kick
        change = (cosine - 1) * white + sine * momentum
        flat, white, momentum = flat + metric.coloured(change), white + change, cosine * momentum - sine * white
        value, gradient = target.gradient(position := layout.split(flat))
        kick = step / 2 * (metric.pulled(layout.flat(gradient)) + white)
        momentum += kick
        yield position, momentum, value


class _Trajectories(Transition):
    def __init__(self, settings: HMC) -> None:
        self.settings = settings
        self.dials = {
            "step": Dial(settings.step_size or 0.2, LARGEST_STEP, settings.step_size is None),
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
            # The directions that the data inform are the slow ones, so the jump is measured mostly in those.
            jump = metric.whitened(metric.layout.flat(end) - metric.layout.flat(position))
            informed = jump - 0.999 * metric.pulled(metric.coloured(jump))
            # Its square grows as the duration to this power.
            power = 2 * count * step * dot(informed, momentum) / (dot(informed, jump) + 1e-30)
            dials["length"].most = max(most * dials["step"].value, math.pi)
            dials["length"].turn(0.3 * chance * min(max(power - _POWER, -2), 2))
        is_taken = rng.random() < chance
        statistics |= {"acceptance_rate": chance, "accepted_trajectory": is_taken, "proposed_trajectory": 1}
        return end if is_taken else position, statistics | {"energy": energy + rise if is_taken else energy}
