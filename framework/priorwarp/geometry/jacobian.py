"""Jacobian determinants of x + u(x), for u in steps of its own grid."""

from typing import Any

from priorwarp.interfaces.backend import Device
from priorwarp.loops import Array, Channels, Loop, Real, Volume, Whole, box, inline, lift, real, whole
from priorwarp.trilinear import vector_at


@inline
def triple(a: Any, b: Any, c: Any) -> Real:
    """The determinant of three vectors."""
    return a[0] * (b[1] * c[2] - b[2] * c[1]) + a[1] * (b[2] * c[0] - b[0] * c[2]) + a[2] * (b[0] * c[1] - b[1] * c[0])


@inline
def _neighbours(i: Whole, length: Any) -> Any:
    low = whole(i - 1) if i > 0 else whole(0)
    high = whole(i + 1) if i + 1 < length else whole(i)
    return low, high, real(0.5) if high - low == 2 else real(1)


@inline
def _slope(a: Any, b: Any, scale: Real) -> Any:
    return (b[0] - a[0]) * scale, (b[1] - a[1]) * scale, (b[2] - a[2]) * scale


@inline
def _stretch(a: Any, b: Any, c: Any) -> Real:
    one = real(1)
    return triple((a[0] + one, a[1], a[2]), (b[0], b[1] + one, b[2]), (c[0], c[1], c[2] + one))


@Loop
def _central(i: Whole, j: Whole, k: Whole, u: Channels, out: Volume) -> None:
    i0, i1, si = _neighbours(i, u.shape[1])
    j0, j1, sj = _neighbours(j, u.shape[2])
    k0, k1, sk = _neighbours(k, u.shape[3])
    a = _slope(vector_at(u, i0, j, k), vector_at(u, i1, j, k), si)
    b = _slope(vector_at(u, i, j0, k), vector_at(u, i, j1, k), sj)
    c = _slope(vector_at(u, i, j, k0), vector_at(u, i, j, k1), sk)
    out[i, j, k] = _stretch(a, b, c)


def _run(loop: Loop, u: Array, device: Device) -> Array:
    out = device.empty(u.shape[1:])
    device.launch(loop, box(out.shape), lift(u, len(u)), lift(out, len(u)))
    return out


def determinants(u: Array, device: Device) -> Array:
    """By central differences, one-sided at the edges."""
    return _run(_central, u, device)


@inline
def _side(u: Channels, i: Whole, j: Whole, k: Whole, low: Any, high: Any, last: bool, first: bool) -> Any:
    """Along one axis, the slopes to the previous and the next node. At an end, the one that exists serves twice."""
    here = vector_at(u, i, j, k)
    before, after = _slope(low, here, real(1)), _slope(here, high, real(1))
    if first:
        return after, after
    if last:
        return before, before
    return before, after


@inline
def _least_of_four(a: Any, b: Any, c: Any) -> Real:
    return min(
        min(_stretch(a, b[0], c[0]), _stretch(a, b[0], c[1])), min(_stretch(a, b[1], c[0]), _stretch(a, b[1], c[1]))
    )


@Loop
def _corners(i: Whole, j: Whole, k: Whole, u: Channels, out: Volume) -> None:
    i0, i1, _si = _neighbours(i, u.shape[1])
    j0, j1, _sj = _neighbours(j, u.shape[2])
    k0, k1, _sk = _neighbours(k, u.shape[3])
    a = _side(u, i, j, k, vector_at(u, i0, j, k), vector_at(u, i1, j, k), i1 == i, i0 == i)
    b = _side(u, i, j, k, vector_at(u, i, j0, k), vector_at(u, i, j1, k), j1 == j, j0 == j)
    c = _side(u, i, j, k, vector_at(u, i, j, k0), vector_at(u, i, j, k1), k1 == k, k0 == k)
    out[i, j, k] = min(_least_of_four(a[0], b, c), _least_of_four(a[1], b, c))


def least_determinants(u: Array, device: Device) -> Array:
    """At each node, the least determinant of the linear interpolant among the cells that meet there."""
    return _run(_corners, u, device)
