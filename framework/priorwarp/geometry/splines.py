"""The B-spline of order 2 to 5 that passes through an image's values, mirrored at its edges as in ITK."""

import math
from typing import Any

import numpy as np

from priorwarp.compute.linear import Separable, banded
from priorwarp.interfaces.backend import Device
from priorwarp.loops import Array, Channels, Loop, Real, Volume, Whole, box, inline, lift, real, whole
from priorwarp.trilinear import vector_at

_PAD = 3
"""Coefficients beyond each end."""


def _pieces(order: int) -> np.ndarray:
    """(taps, 6): each tap's weight as a polynomial in the fraction of a step, constant term first."""
    pieces = np.zeros((order + 1, 6))
    for tap, power in np.ndindex(order + 1, order + 1):
        terms = (
            (-1) ** k * math.comb(order + 1, k) * (order - tap - k) ** (order - power) for k in range(order - tap + 1)
        )
        pieces[tap, power] = math.comb(order, power) * sum(terms) / math.factorial(order)
    return pieces


def _prefilter(pieces: np.ndarray, length: int) -> np.ndarray:
    """From samples to padded coefficients: the inverse of the sampled spline, cut off below float32's precision."""
    order = len(pieces) - 1
    sampled = pieces @ (0.5 * (order % 2 == 0)) ** np.arange(6)
    response = np.fft.irfft(1 / abs(np.fft.rfft(sampled, 128)))
    lags, period = np.arange(-4 * order - 2, 4 * order + 3), max(2 * length - 2, 1)
    places = (np.arange(-_PAD, length + _PAD)[:, None] + lags) % period
    return banded(np.minimum(places, period - places), response[lags], length)


@inline
def _weight(p: Volume, m: Any, t: Real) -> Real:
    if m >= p.shape[1]:
        return real(0)
    high = p[0, m, 3] + t * (p[0, m, 4] + t * p[0, m, 5])
    return p[0, m, 0] + t * (p[0, m, 1] + t * (p[0, m, 2] + t * high))


@inline
def _cell(p: Volume, x: Real) -> Any:
    """The first tap, and the fraction of a step."""
    shifted = x + (real(_PAD + 1) - real(0.5) * real(p.shape[1]))
    return whole(shifted), shifted - real(whole(shifted))


@inline
def _weights(p: Volume, t: Real) -> Any:
    return _weight(p, 0, t), _weight(p, 1, t), _weight(p, 2, t), _weight(p, 3, t), _weight(p, 4, t), _weight(p, 5, t)


@inline
def _line(c: Volume, i: Whole, j: Whole, k: Whole, w: Any, taps: Any) -> Real:
    total = w[0] * c[i, j, k] + w[1] * c[i, j, whole(k + 1)] + w[2] * c[i, j, whole(k + 2)]
    if taps > 3:
        total += w[3] * c[i, j, whole(k + 3)]
        if taps > 4:
            total += w[4] * c[i, j, whole(k + 4)]
            if taps > 5:
                total += w[5] * c[i, j, whole(k + 5)]
    return total


@inline
def _plane(c: Volume, i: Whole, j: Whole, k: Whole, v: Any, w: Any, taps: Any) -> Real:
    if c.shape[1] == 1:
        return _line(c, i, whole(0), k, w, taps)
    total = v[0] * _line(c, i, j, k, w, taps) + v[1] * _line(c, i, whole(j + 1), k, w, taps)
    total += v[2] * _line(c, i, whole(j + 2), k, w, taps)
    if taps > 3:
        total += v[3] * _line(c, i, whole(j + 3), k, w, taps)
        if taps > 4:
            total += v[4] * _line(c, i, whole(j + 4), k, w, taps)
            if taps > 5:
                total += v[5] * _line(c, i, whole(j + 5), k, w, taps)
    return total


@inline
def _within(x: Real, padded: Any) -> bool:
    return padded == 1 or (x >= real(-0.5) and x < real(padded) - real(2 * _PAD + 0.5))


@Loop
def _spline(i: Whole, j: Whole, k: Whole, c: Volume, pieces: Volume, positions: Channels, out: Volume) -> None:
    p, q, r = vector_at(positions, i, j, k)
    total, taps = real(0), pieces.shape[1]
    if _within(p, c.shape[0]) and _within(q, c.shape[1]) and _within(r, c.shape[2]):
        x, y, z = _cell(pieces, p), _cell(pieces, q), _cell(pieces, r)
        v, w = _weights(pieces, y[1]), _weights(pieces, z[1])
        for m in range(taps):
            total += _weight(pieces, m, x[1]) * _plane(c, whole(x[0] + m), y[0], z[0], v, w, taps)
    out[i, j, k] = total


def spline_at(values: Array, positions: Array, order: int, device: Device) -> Array:
    """At index positions (dim, ...). Zero outside."""
    pieces, out = _pieces(order), device.empty(positions.shape[1:])
    coefficients = Separable([_prefilter(pieces, length) for length in values.shape], device).apply(values)
    tables = lift(coefficients, values.ndim), device.asarray(pieces[None])
    device.launch(_spline, box(out.shape), *tables, lift(positions, out.ndim), lift(out, out.ndim))
    return out
