"""Trilinear interpolation at one point, for use inside loops. Beyond the outermost voxel centres, values hold."""

from typing import Any

from priorwarp.loops import Channels, Real, Whole, accumulate, inline, real, whole


@inline
def vector_at(vectors: Channels, i: Whole, j: Whole, k: Whole) -> Any:
    """The three components of a field's vector. In 2-D the middle one is zero."""
    if vectors.shape[0] == 3:
        return vectors[0, i, j, k], vectors[1, i, j, k], vectors[2, i, j, k]
    return vectors[0, i, j, k], real(0), vectors[1, i, j, k]


@inline
def store_vector(vectors: Channels, i: Whole, j: Whole, k: Whole, x: Real, y: Real, z: Real) -> None:
    vectors[0, i, j, k] = x
    if vectors.shape[0] == 3:
        vectors[1, i, j, k] = y
        vectors[2, i, j, k] = z
    else:
        vectors[1, i, j, k] = z


@inline
def _bracket(x: Real, length: Any) -> Any:
    last = real(length - 1)
    if x >= real(0) and x < last:
        low = whole(x)
        return low, whole(low + 1), x - real(low)
    # A NaN comes this way too, so no position can index outside the array.
    edge = whole(length - 1) if x >= last else whole(0)
    return edge, edge, real(0)


@inline
def locate(array: Channels, x: Real, y: Real, z: Real) -> Any:
    """The cell that holds an index position: for each axis the two indices, and the fraction between them."""
    x0, x1, fx = _bracket(x, array.shape[1])
    y0, y1, fy = _bracket(y, array.shape[2])
    z0, z1, fz = _bracket(z, array.shape[3])
    return x0, x1, fx, y0, y1, fy, z0, z1, fz


@inline
def value_and_slope(array: Channels, c: Any, cell: Any) -> Any:
    """Channel c in a cell, and its derivatives along the three axes. The compiler drops whatever goes unused."""
    x0, x1, fx, y0, y1, fy, z0, z1, fz = cell
    d00 = array[c, x0, y0, z1] - array[c, x0, y0, z0]
    d01 = array[c, x0, y1, z1] - array[c, x0, y1, z0]
    d10 = array[c, x1, y0, z1] - array[c, x1, y0, z0]
    d11 = array[c, x1, y1, z1] - array[c, x1, y1, z0]
    v00 = array[c, x0, y0, z0] + fz * d00
    v10 = array[c, x1, y0, z0] + fz * d10
    e0 = array[c, x0, y1, z0] + fz * d01 - v00
    e1 = array[c, x1, y1, z0] + fz * d11 - v10
    v0 = v00 + fy * e0
    dx = v10 + fy * e1 - v0
    d0 = d00 + fy * (d01 - d00)
    d1 = d10 + fy * (d11 - d10)
    return v0 + fx * dx, dx, e0 + fx * (e1 - e0), d0 + fx * (d1 - d0)


@inline
def value(array: Channels, c: Any, cell: Any) -> Real:
    return value_and_slope(array, c, cell)[0]


@inline
def vector_and_slopes(vectors: Channels, cell: Any) -> Any:
    """`value_and_slope` for each of three components. Spelt out, it runs faster than a loop over channels."""
    if vectors.shape[0] == 3:
        return value_and_slope(vectors, 0, cell), value_and_slope(vectors, 1, cell), value_and_slope(vectors, 2, cell)
    none = real(0), real(0), real(0), real(0)
    return value_and_slope(vectors, 0, cell), none, value_and_slope(vectors, 1, cell)


@inline
def vector(vectors: Channels, cell: Any) -> Any:
    p, q, r = vector_and_slopes(vectors, cell)
    return p[0], q[0], r[0]


@inline
def _deposit_on_edge(array: Channels, c: Any, x: Whole, y: Whole, z0: Whole, z1: Whole, fz: Real, amount: Real) -> None:
    accumulate(array, (c, x, y, z0), amount - amount * fz)
    accumulate(array, (c, x, y, z1), amount * fz)


@inline
def deposit(array: Channels, c: Any, cell: Any, amount: Real) -> None:
    """The adjoint of `value`: share an amount among a cell's corners."""
    x0, x1, fx, y0, y1, fy, z0, z1, fz = cell
    far = amount * fx
    near = amount - far
    _deposit_on_edge(array, c, x0, y0, z0, z1, fz, near - near * fy)
    _deposit_on_edge(array, c, x0, y1, z0, z1, fz, near * fy)
    _deposit_on_edge(array, c, x1, y0, z0, z1, fz, far - far * fy)
    _deposit_on_edge(array, c, x1, y1, z0, z1, fz, far * fy)
