import math
from typing import Annotated, ClassVar

import pydantic

from priorwarp import Deformation, Device, Transform
from priorwarp.loops import Array, Channels, Loop, Whole, accumulate, inline, lift, real
from priorwarp.trilinear import deposit, locate, store_vector, vector, vector_and_slopes, vector_at


class Velocity(Transform):
    """φ = A ∘ exp(v): the flow of a stationary velocity for unit time, by scaling and squaring."""

    is_flow: ClassVar[bool] = True

    squarings: Annotated[int, pydantic.Field(ge=1, le=12)] = 3
    """The flow is taken in 2 ** squarings steps."""

    def deform(self, field: Array, device: Device) -> Deformation:
        return _Flow(field, self.squarings, device)


@inline
def _landing(u: Channels, i: Whole, j: Whole, k: Whole) -> tuple:
    x, y, z = vector_at(u, i, j, k)
    return locate(u, real(i) + x, real(j) + y, real(k) + z)


@Loop
def _square(i: Whole, j: Whole, k: Whole, u: Channels, out: Channels) -> None:
    """out(x) = u(x) + u(x + u(x))"""
    x, y, z = vector_at(u, i, j, k)
    a, b, c = vector(u, _landing(u, i, j, k))
    store_vector(out, i, j, k, x + a, y + b, z + c)


@Loop
def _square_tangent(i: Whole, j: Whole, k: Whole, u: Channels, du: Channels, out: Channels) -> None:
    cell = _landing(u, i, j, k)
    x, y, z = vector_at(du, i, j, k)
    there = vector(du, cell)
    p, q, r = vector_and_slopes(u, cell)
    a = x + there[0] + p[1] * x + p[2] * y + p[3] * z
    b = y + there[1] + q[1] * x + q[2] * y + q[3] * z
    c = z + there[2] + r[1] * x + r[2] * y + r[3] * z
    store_vector(out, i, j, k, a, b, c)


@Loop
def _square_adjoint(i: Whole, j: Whole, k: Whole, u: Channels, force: Channels, out: Channels) -> None:
    x, y, z = vector_at(force, i, j, k)
    if x != real(0) or y != real(0) or z != real(0):
        cell, last = _landing(u, i, j, k), u.shape[0] - 1
        p, q, r = vector_and_slopes(u, cell)
        deposit(out, 0, cell, x)
        accumulate(out, (0, i, j, k), x + p[1] * x + q[1] * y + r[1] * z)
        if last == 2:
            deposit(out, 1, cell, y)
            accumulate(out, (1, i, j, k), y + p[2] * x + q[2] * y + r[2] * z)
        deposit(out, last, cell, z)
        accumulate(out, (last, i, j, k), z + p[3] * x + q[3] * y + r[3] * z)


class _Flow(Deformation):
    def __init__(self, velocity: Array, squarings: int, device: Device) -> None:
        self.device, self.shape, self.scale = device, velocity.shape, 0.5**squarings
        u = lift(device.elementwise(device.xp.multiply, velocity, self.scale), len(velocity))
        self.steps = []
        for _ in range(squarings):
            self.steps.append(u)
            u = device.empty(u.shape)
            device.launch(_square, u.shape[1:], self.steps[-1], u)
        self.displacement = u.reshape(self.shape)

    def apply(self, x: Array) -> Array:
        change = lift(x * self.scale, len(x))
        for u in self.steps:
            previous, change = change, self.device.empty(u.shape)
            self.device.launch(_square_tangent, u.shape[1:], u, previous, change)
        return change.reshape(self.shape)

    def adjoint(self, y: Array) -> Array:
        force = lift(y, len(y))
        for u in reversed(self.steps):
            # Two points deposit on one node only if their first components can bridge the gap between them.
            spread = max(float(u[0].max()), 0) - min(float(u[0].min()), 0) if self.device.is_host else math.inf
            reach = math.ceil(spread) + 2 if spread < u.shape[1] else u.shape[1]
            previous, force = force, self.device.zeros(u.shape)
            self.device.launch(_square_adjoint, u.shape[1:], u, previous, force, reach=reach)
        force *= self.scale
        return force.reshape(self.shape)
