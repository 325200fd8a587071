from typing import ClassVar

import numpy as np

from priorwarp import Position, Target, TunedProposal


class MALA(TunedProposal):
    """Langevin's move x + (step² / 2) M⁻¹ ∇ log p + step ξ, where ξ has the metric's covariance M⁻¹."""

    needs: ClassVar[frozenset[str]] = frozenset({"gradient"})
    aim: ClassVar[float] = 0.57

    def first_step(self, size: int) -> float:
        return 1.65 / size ** (1 / 6)

    def move(self, rng: np.random.Generator, target: Target, position: Position, step: float) -> tuple[Position, float]:
        metric, dot = target.metric(position, self.blocks), target.device.dot
        layout, there = metric.layout, metric.white(rng)
        drift = step / 2 * metric.pulled(layout.flat(target.gradient(position)[1]))
        changes = layout.split(layout.flat(position) + step * metric.coloured(there + drift))
        back = there + drift + step / 2 * metric.pulled(layout.flat(target.gradient(position | changes)[1]))
        return changes, 0.5 * (dot(there, there) - dot(back, back))
