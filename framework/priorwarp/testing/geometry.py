"""Strategies for point sets and grids, in mm about the origin."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from hypothesis import strategies as st

from priorwarp.geometry.grid import Grid, homogeneous
from priorwarp.testing.search import generators

_MOST_NODES = {2: 20, 3: 10}


def _directions(rng: np.random.Generator, count: int, dim: int) -> np.ndarray:
    vectors = rng.standard_normal((count, dim))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _ball(rng: np.random.Generator, count: int, dim: int) -> np.ndarray:
    return _directions(rng, count, dim) * rng.random((count, 1)) ** (1 / dim)


def _rim(rng: np.random.Generator, count: int, dim: int) -> np.ndarray:
    """Some kernels pass in an evenly filled ball and on its rim alone, and fail only on a mixture of the two."""
    return _directions(rng, count, dim) * (1 - rng.random((count, 1)) ** 5)


def _lattice(rng: np.random.Generator, count: int, dim: int) -> np.ndarray:
    ticks = np.linspace(-1, 1, max(2, int(count ** (1 / dim) + 1e-9))) / math.sqrt(dim)
    return np.stack(np.meshgrid(*[ticks] * dim), axis=-1).reshape(-1, dim)[:count]


def _duplicates(rng: np.random.Generator, count: int, dim: int) -> np.ndarray:
    """Points that coincide, and points that differ by little more than rounding."""
    points = rng.choice(_ball(rng, math.ceil(count / 4), dim), count)
    return points * (1 - rng.choice([0, 0, 1e-15, 1e-9, 1e-4], points.shape))


def _scales(rng: np.random.Generator, count: int, dim: int) -> np.ndarray:
    """The origin, and points at distances from it that span six decades."""
    points = _directions(rng, count, dim) * 10 ** rng.uniform(-6, 0, (count, 1))
    points[0] = 0
    return points


_UNIT: dict[str, Callable[[np.random.Generator, int, int], np.ndarray]] = {
    "lattice": _lattice,
    "rim": _rim,
    "ball": _ball,
    "duplicates": _duplicates,
    "scales": _scales,
}
LAYOUTS = tuple(_UNIT)


@st.composite
def point_sets(
    draw: st.DrawFn,
    dim: int,
    *,
    layouts: Sequence[str] = LAYOUTS,
    length: float = 20.0,
    radius: float = math.inf,
    sizes: Sequence[int] = (128, 64, 27, 5, 1),
) -> np.ndarray:
    """Points (n, dim) in one of `LAYOUTS`, about as many as one of `sizes` and never more.

    A set's radius is mostly within a factor of ten of `length`, and sometimes a million times more or less. If
    `radius` is finite, no point lies further than that from the origin, and many sets reach that far.
    """
    points = _UNIT[draw(st.sampled_from(layouts))](draw(generators), draw(st.sampled_from(sizes)), dim)
    scales = [length * factor for factor in (1, 0.3, 3, 0.1, 10, 0.01, 100, 1e-6, 1e6)]
    if math.isfinite(radius):
        scales = [radius] * 4 + [scale for scale in scales if scale < radius]
    return points * draw(st.sampled_from(scales))


def rotations(dim: int) -> st.SearchStrategy[np.ndarray]:
    """Orthogonal matrices, mirrors among them. The simplest is the identity."""
    return st.just(np.eye(dim)) | generators.map(lambda rng: np.linalg.qr(rng.standard_normal((dim, dim)))[0])


@st.composite
def grids(draw: st.DrawFn, dim: int, *, length: float = 20.0, radius: float = math.inf) -> Grid:
    """Small grids near the origin, within `radius` of it: oblique, anisotropic and of either hand.

    The simplest has eight steps to a `length`. Others have from one to sixteen.
    """
    most = _MOST_NODES[dim]
    shape = draw(st.tuples(*[st.sampled_from([most, most - 1, most - 3, most // 2])] * dim))
    aspect = draw(st.tuples(*[st.sampled_from([1, 0.8, 1.3])] * dim))
    axes = draw(rotations(dim)) * aspect * length / draw(st.sampled_from([8, 5, 3, 16, 1]))
    middle = (np.array(shape) - 1) / 2 + draw(st.sampled_from([0, 0.37, -2.2]))
    affine = homogeneous(axes, -axes @ middle)
    reach = np.linalg.norm(Grid(shape, affine).corners().points(), axis=-1).max()
    affine[:-1] *= min(1, radius / reach)
    return Grid(shape, affine)
