import numpy as np
import pydantic

from priorwarp import Position, Target, TunedProposal


class RandomWalk(TunedProposal):
    """x + step ξ, where ξ has the metric's covariance."""

    entries: pydantic.PositiveInt | None = None
    """If given, each move changes only a run of this many entries, each by its own standard deviation."""

    def first_step(self, size: int) -> float:
        return 2.38 / min(size, self.entries or size) ** 0.5

    def move(self, rng: np.random.Generator, target: Target, position: Position, step: float) -> tuple[Position, float]:
        metric = target.metric(position, self.blocks)
        flat, size = metric.layout.flat(position), metric.layout.size
        if self.entries is None:
            flat += step * metric.coloured(metric.white(rng))
        else:
            run = (rng.integers(size) + np.arange(min(self.entries, size))) % size
            flat[run] += target.device.asarray(step * rng.standard_normal(len(run))) / metric.diagonal()[run] ** 0.5
        return metric.layout.split(flat), 0.0
