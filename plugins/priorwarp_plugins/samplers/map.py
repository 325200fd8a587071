import math
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar

import numpy as np
import pydantic

from priorwarp import Device, Layout, OneOrMore, Position, Sampler, State, Target
from priorwarp.loops import Array

_MEMORY = 6
_TRIALS = 8


class MAP(Sampler):
    """The posterior's mode, by L-BFGS with the target's diagonal precision as its preconditioner."""

    needs: ClassVar[frozenset[str]] = frozenset({"gradient"})

    iterations: OneOrMore[pydantic.NonNegativeInt] = (25, 15, 14)
    """The most iterations on each level, ending with the finest. The first serves all coarser levels too."""
    tolerance: Annotated[float, pydantic.Field(ge=0)] = 1e-3
    """A level ends once two iterations running each gain less than this share of its gain so far."""

    def steps(self, level: int) -> int:
        return self.iterations[max(len(self.iterations) - 1 - level, 0)]

    def init(self, rng: np.random.Generator, target: Target, position: Position) -> State:
        problem = _Scaled(target, position)
        x = problem.flat(position) / problem.scale
        value, gradient = problem.evaluate(position)
        history = _History(target.device, x.size)
        return _Climb(
            position=position, log_density=value, problem=problem, x=x, gradient=gradient, history=history, first=value
        )

    def step(self, rng: np.random.Generator, state: "_Climb") -> tuple[State, dict[str, float]]:
        device, direction = state.problem.device, state.history.direction(state.gradient)
        slope = device.dot(direction, state.gradient)
        length, trials = 1.0, 0
        while slope > 0 and trials < _TRIALS:
            trials += 1
            x = device.elementwise(device.xp.add, state.x, direction)
            position = state.problem.position(x)
            value, gradient = state.problem.evaluate(position)
            gain = value - state.log_density
            if gain >= 1e-4 * length * slope and math.isfinite(gain):
                state.history.add(direction, state.gradient, gradient)
                slow = gain <= self.tolerance * (value - state.first)
                changes = {"x": x, "gradient": gradient, "slow": slow, "finished": slow and state.slow}
                moved = replace(state, position=position, log_density=value, **changes)
                return moved, {"evaluations": trials}
            # The top of the parabola through what is known, kept within a safe range.
            shrink = max(0.1, 0.5 * length * slope / (length * slope - gain)) if math.isfinite(gain) else 0.1
            direction *= shrink
            length *= shrink
        return replace(state, finished=True), {"evaluations": trials}


class _Scaled(Layout):
    """The target as a function of one flat vector, scaled so that its curvature is about one."""

    def __init__(self, target: Target, position: Position) -> None:
        super().__init__(position, target.device)
        self.target, self.scale = target, 1 / self.device.xp.sqrt(self.flat(target.precision(position)))

    def position(self, x: Array) -> Position:
        return self.split(self.device.elementwise(self.device.xp.multiply, x, self.scale))

    def evaluate(self, position: Position) -> tuple[float, Array]:
        value, gradient = self.target.gradient(position)
        flat = self.flat(gradient)
        return value, self.device.elementwise(self.device.xp.multiply, flat, self.scale, out=flat)


class _History:
    """The last steps s and gradient changes y, in the compact form of Byrd, Nocedal and Schnabel (1994).

    That form passes over the long vectors in a few matrix products, where the two-loop recursion takes dozens.
    """

    def __init__(self, device: Device, size: int) -> None:
        self.device = device
        self.pairs = device.empty((_MEMORY, 2, size))
        self.order: list[int] = []
        self.products = np.zeros((_MEMORY, 2, _MEMORY))
        """[a, 0, b] is s_a · y_b, and [a, 1, b] is y_a · y_b, where b is no older than a."""

    def _rows(self) -> Array:
        return self.pairs[: len(self.order)].reshape(2 * len(self.order), -1)

    def _project(self, vector: Array) -> np.ndarray:
        return self.device.dots(self._rows(), vector).reshape(-1, 2)

    def add(self, step: Array, before: Array, after: Array) -> None:
        device = self.device
        change = device.elementwise(device.xp.subtract, before, after)
        if device.dot(step, change) <= 0:
            return
        slot = self.order.pop(0) if len(self.order) == _MEMORY else len(self.order)
        self.order.append(slot)

        def store(part: slice) -> None:
            self.pairs[slot, 0, part], self.pairs[slot, 1, part] = step[part], change[part]

        device.in_parts(store, step.size, step.size)
        self.products[: len(self.order), :, slot] = self._project(change)

    def direction(self, gradient: Array) -> Array:
        if not self.order:
            return gradient.copy()
        order = np.array(self.order)
        sy, yy = np.triu(self.products[order, 0][:, order]), np.triu(self.products[order, 1][:, order])
        yy += np.triu(yy, 1).T
        gamma = sy[-1, -1] / yy[-1, -1]
        sg, yg = self._project(gradient)[order].T
        p = np.linalg.solve(sy, sg)
        weights = np.empty((len(order), 2))
        weights[order, 0] = np.linalg.solve(sy.T, np.diag(sy) * p + gamma * (yy @ p - yg))
        weights[order, 1] = -gamma * p
        rows, factors, result = self._rows(), self.device.asarray(weights.ravel()), self.device.empty(gradient.shape)

        def combine(part: slice) -> None:
            result[part] = factors @ rows[:, part] + float(gamma) * gradient[part]

        self.device.in_parts(combine, gradient.size, rows.size / 4)
        return result


@dataclass(frozen=True, eq=False, kw_only=True)
class _Climb(State):
    problem: _Scaled
    x: Array
    gradient: Array
    history: _History
    first: float
    slow: bool = False
