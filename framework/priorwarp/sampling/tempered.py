"""The target as a Markov transition sees it: with a metric, a temperature, and a memory of where it has just been."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from priorwarp.interfaces.prior import Position
from priorwarp.interfaces.sampler import Information, Target
from priorwarp.sampling.metric import Metric, fitted_metric


@dataclass(eq=False)
class Visit:
    """A position, and what has been computed there at full power."""

    position: Position
    log_density: float | None = None
    gradient: Position | None = None
    information: Information | None = None
    metrics: dict[tuple[str, ...], Metric] = field(default_factory=dict)

    def is_at(self, position: Position) -> bool:
        return all(position[name] is block for name, block in self.position.items())


class Tempered(Target):
    """N(0, I) (target / N(0, I)) ** power. Its log density is -inf wherever the target's is not finite.

    Positions are recognised by their arrays, so nobody may change one in place.
    """

    def __init__(self, target: Target, mode: Visit, power: float = 1.0) -> None:
        self.target, self.device, self.spaces, self.mode, self.power = target, target.device, target.spaces, mode, power
        self.sources, self.here, self.last = target.sources, mode, mode
        self._metrics: dict[tuple[str, ...], Metric] = {}

    def visit(self, position: Position) -> Visit:
        for known in (self.here, self.last, self.mode):
            if known.is_at(position):
                return known
        self.last = Visit(position)
        return self.last

    def _evaluate(self, visit: Visit, with_gradient: bool) -> float:
        if visit.log_density is None or (with_gradient and visit.gradient is None):
            try:
                if with_gradient:
                    value, visit.gradient = self.target.gradient(visit.position)
                else:
                    value = self.target.log_density(visit.position)
            except np.linalg.LinAlgError:
                value, visit.gradient = math.nan, visit.position
            # The two methods may round differently, and a chain must not depend on which of them a restart repeats.
            if visit.log_density is None:
                visit.log_density = value if math.isfinite(value) else -math.inf
        return visit.log_density

    def log_ratio(self, visit: Visit) -> float:
        """That of the target to N(0, I), which the power multiplies."""
        value = self._evaluate(visit, False)
        return value + 0.5 * self._square(visit) if math.isfinite(value) else value

    def _square(self, visit: Visit) -> float:
        return sum(self.device.dot(block, block) for block in visit.position.values())

    def _tempered(self, visit: Visit, value: float) -> float:
        if self.power == 1 or not math.isfinite(value):
            return value
        return self.power * value - (1 - self.power) / 2 * self._square(visit)

    def log_density(self, position: Position) -> float:
        visit = self.visit(position)
        return self._tempered(visit, self._evaluate(visit, False))

    def gradient(self, position: Position) -> tuple[float, Position]:
        visit, power = self.visit(position), self.power
        value = self._tempered(visit, self._evaluate(visit, True))
        assert visit.gradient is not None
        return value, {name: power * visit.gradient[name] - (1 - power) * block for name, block in position.items()}

    def information(self, position: Position) -> Information | None:
        """At full power."""
        visit = self.visit(position)
        visit.information = visit.information or self.target.information(position)
        return visit.information

    def _fitted(self, visit: Visit, blocks: Sequence[str]) -> Metric:
        key = tuple(name for name in visit.position if name in blocks or not blocks)
        if key not in visit.metrics:
            visit.metrics[key] = fitted_metric(self.information(visit.position), visit.position, self.device, key)
        return visit.metrics[key].tempered(self.power)

    def metric(self, position: Position, blocks: Sequence[str] = ()) -> Metric:
        if (key := tuple(blocks)) not in self._metrics:
            self._metrics[key] = self._fitted(self.mode, key)
        return self._metrics[key]

    def local_metric(self, position: Position, blocks: Sequence[str] = ()) -> Metric:
        return self._fitted(self.visit(position), blocks)
