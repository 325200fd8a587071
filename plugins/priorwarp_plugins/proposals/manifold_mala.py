import math
from typing import ClassVar

import numpy as np

from priorwarp import Position, Target
from priorwarp_plugins.proposals.mala import MALA


class ManifoldMALA(MALA):
    """`mala` under the metric at the state itself: Girolami and Calderhead's simplified form.

    The metric differs between the two directions, so its determinant enters the ratio.
    """

    needs: ClassVar[frozenset[str]] = frozenset({"gradient", "curvature"})

    def move(self, rng: np.random.Generator, target: Target, position: Position, step: float) -> tuple[Position, float]:
        here, dot = target.local_metric(position, self.blocks), target.device.dot
        layout, there = here.layout, here.white(rng)
        change = step * here.coloured(there + step / 2 * here.pulled(layout.flat(target.gradient(position)[1])))
        changes = layout.split(layout.flat(position) + change)
        value, gradient = target.gradient(position | changes)
        if not math.isfinite(value):
            return changes, -math.inf
        other = target.local_metric(position | changes, self.blocks)
        back = other.whitened(change) / step + step / 2 * other.pulled(layout.flat(gradient))
        return changes, 0.5 * (dot(there, there) - dot(back, back) + other.log_determinant() - here.log_determinant())
