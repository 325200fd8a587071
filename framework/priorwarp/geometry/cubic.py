"""The cubic B-spline that passes through an image's values, mirrored at its edges as in ITK."""

import math
from typing import Any

import numpy as np

from priorwarp.compute.linear import Separable, banded
from priorwarp.interfaces.backend import Device
from priorwarp.loops import Array, Channels, Loop, Real, Volume, Whole, box, inline, lift, real, whole
from priorwarp.trilinear import vector_at

_PAD, _TAPS = 2, 13


def _prefilter(length: int) -> np.ndarray:
    """From samples to coefficients, with `_PAD` more at each end. Its response is √3 (√3 - 2)^|lag|."""
    lags, period = np.arange(-_TAPS, _TAPS + 1), max(2 * length - 2, 1)
    places = (np.arange(-_PAD, length + _PAD)[:, None] + lags) % period
    return banded(np.minimum(places, period - places), math.sqrt(3) * (math.sqrt(3) - 2) ** abs(lags), length)


@inline
def _taps(x: Real) -> Any:
    """The first of four padded coefficients, and their weights."""
    first = whole(x + real(1))
    t = x + real(1) - real(first)
    s, sixth = real(1) - t, real(1 / 6)
    inner = real(2 / 3) - t * t * (real(1) - real(0.5) * t), real(2 / 3) - s * s * (real(1) - real(0.5) * s)
    return first, sixth * s * s * s, inner[0], inner[1], sixth * t * t * t


@inline
def _line(c: Volume, i: Whole, j: Whole, z: Any) -> Real:
    k = z[0]
    near = z[1] * c[i, j, k] + z[2] * c[i, j, whole(k + 1)]
    return near + z[3] * c[i, j, whole(k + 2)] + z[4] * c[i, j, whole(k + 3)]


@inline
def _plane(c: Volume, i: Whole, y: Any, z: Any) -> Real:
    if c.shape[1] == 1:
        return _line(c, i, whole(0), z)
    j = y[0]
    near = y[1] * _line(c, i, j, z) + y[2] * _line(c, i, whole(j + 1), z)
    return near + y[3] * _line(c, i, whole(j + 2), z) + y[4] * _line(c, i, whole(j + 3), z)


@inline
def _within(x: Real, padded: Any) -> bool:
    return padded == 1 or (x >= real(-0.5) and x < real(padded) - real(2 * _PAD + 0.5))


@Loop
def _cubic(i: Whole, j: Whole, k: Whole, c: Volume, positions: Channels, out: Volume) -> None:
    p, q, r = vector_at(positions, i, j, k)
    if _within(p, c.shape[0]) and _within(q, c.shape[1]) and _within(r, c.shape[2]):
        x, y, z = _taps(p), _taps(q), _taps(r)
        near = x[1] * _plane(c, x[0], y, z) + x[2] * _plane(c, whole(x[0] + 1), y, z)
        out[i, j, k] = near + x[3] * _plane(c, whole(x[0] + 2), y, z) + x[4] * _plane(c, whole(x[0] + 3), y, z)
    else:
        out[i, j, k] = real(0)


def cubic_at(values: Array, positions: Array, device: Device) -> Array:
    """At index positions (dim, ...). Zero outside."""
    coefficients = Separable(list(map(_prefilter, values.shape)), device).apply(values)
    out = device.empty(positions.shape[1:])
    arguments = lift(coefficients, values.ndim), lift(positions, out.ndim), lift(out, out.ndim)
    device.launch(_cubic, box(out.shape), *arguments)
    return out
