from typing import ClassVar, Literal

import numpy as np

from priorwarp import Position, Target, TunedProposal, prior_metric


class PCN(TunedProposal):
    """Preconditioned Crank-Nicolson: w' = √(1 - step²) w + step ξ, in the white coordinates of a Gaussian.

    The move keeps that Gaussian as it is, so the step need not shrink as coefficients are added that the data ignore.
    """

    largest_step: ClassVar[float] = 1.0
    most_adapted: ClassVar[float] = 0.7
    """Nearer 1 a move forgets where it began, and sticks wherever the tails are heavier than the Gaussian's."""

    reference: Literal["laplace", "prior"] = "laplace"
    """The Gaussian: the metric's about the mode, or N(0, I)."""

    def first_step(self, size: int) -> float:
        return 0.3

    def move(self, rng: np.random.Generator, target: Target, position: Position, step: float) -> tuple[Position, float]:
        device, is_prior = target.device, self.reference == "prior"
        metric = prior_metric(position, device, self.blocks) if is_prior else target.metric(position, self.blocks)
        flat = metric.layout.flat(position)
        white = metric.whitened(flat - metric.centre)
        change = ((1 - step**2) ** 0.5 - 1) * white + step * metric.white(rng)
        return metric.layout.split(flat + metric.coloured(change)), device.dot(change, white + 0.5 * change)
