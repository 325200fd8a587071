"""Every check of a kernel, on drawn parameters, points and grids."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from priorwarp.interfaces.backend import Backend, Device
from priorwarp.interfaces.kernel import Kernel
from priorwarp.testing.covariances import ROUNDING, check_batching, check_positive_semidefinite, check_symmetry
from priorwarp.testing.factors import TOLERANCE, check_factor, check_factor_adjoints
from priorwarp.testing.geometry import LAYOUTS, grids, point_sets
from priorwarp.testing.parameters import instances
from priorwarp.testing.search import search

Kernels = st.SearchStrategy[Kernel]
Subject = Kernel | type[Kernel] | Kernels | Callable[[int], Kernels]

_SIZES = (128, 96)
"""Subsets of points that pass, pass too. So small sets add little, and a failure is shrunk anyway."""


def _strategy(subject: Subject, dim: int, overrides: Mapping[str, Any] | None) -> Kernels:
    if isinstance(subject, type):
        return instances(subject, dim, overrides)
    if overrides:
        raise InvalidArgument("`overrides` is for a kernel class, whose parameters are drawn.")
    if isinstance(subject, Kernel):
        return st.just(subject)
    if isinstance(subject, st.SearchStrategy):
        return subject
    if not callable(subject):
        raise InvalidArgument(f"Expected a kernel, a kernel class or a strategy for kernels, found {subject!r:.80}.")
    return subject(dim)


def _length(kernel: Kernel, dim: int) -> float:
    """About how far from the origin the covariance with it halves, or 20 mm if it does not."""
    distances = np.concatenate([[0], np.geomspace(1e-3, 1e4, 100)])
    with np.errstate(all="ignore"):
        along = np.einsum("naa->n", kernel.blocks(np.outer(distances, np.ones(dim) / dim**0.5), np.zeros(dim))[:, 0])
    halved = distances[along < along[0] / 2]
    return float(halved[0]) if len(halved) and along[0] > 0 else 20.0


@contextlib.contextmanager
def _noting(text: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        error.add_note(text)
        raise


def _check_covariance(data: st.DataObject, kernels: Kernels, dim: int, radius: float, rounding: float) -> None:
    kernel = data.draw(kernels)
    with _noting(f"kernel = {kernel!r}"):
        length = _length(kernel, dim)
        for layout in LAYOUTS:
            sizes = _SIZES if layout == "rim" else (64, 27, 1)
            points = data.draw(point_sets(dim, layouts=[layout], length=length, radius=radius, sizes=sizes))
            # Coordinates keep their digits, not their precision in mm, so far points are placed less exactly.
            allowed = rounding * max(1, 1e-3 * np.abs(points).max() / length)
            for check in (check_symmetry, check_batching, check_positive_semidefinite):
                check(kernel, points, rounding=allowed)


def _check_factor(data: st.DataObject, kernels: Kernels, dim: int, radius: float, device: Device) -> None:
    kernel = data.draw(kernels)
    domain = data.draw(grids(dim, length=_length(kernel, dim), radius=radius))
    with _noting(f"kernel = {kernel!r}\ndomain = Grid({domain.shape}, np.array({domain.affine.tolist()}))"):
        factor = kernel.factor(domain, TOLERANCE)
        check_factor_adjoints(factor, domain, device=device)
        check_factor(kernel, factor, domain, device=device)


def check_kernel(
    kernel: Subject,
    *,
    overrides: Mapping[str, Any] | None = None,
    dims: Sequence[int] = (2, 3),
    radius: float = math.inf,
    examples: int = 20,
    seed: int = 0,
    rounding: float = ROUNDING,
    backend: str = "cpu",
) -> None:
    """Raise `CheckFailure`, with a small example, unless a kernel is a covariance and its factor agrees with it.

    `kernel` is an instance; a class, whose parameters are drawn as by `instances` with `overrides`; a strategy; or a
    function from the dimension to a strategy. Give `radius` if it is meant to hold only so near to the origin, in mm.
    In each of `dims`, `examples` kernels meet a point set of every layout, and half as many meet a grid.
    """
    __tracebackhide__ = True
    if not dims or not set(dims) <= {2, 3} or not radius > 0:
        raise InvalidArgument(f"Expected dimensions among 2 and 3 and a positive radius, found {dims} and {radius}.")
    strategies = {dim: _strategy(kernel, dim, overrides) for dim in dims}
    with Backend.build(backend).start() as device:
        # A factor of what is no covariance fails too, but less tellingly.
        for dim, kernels in strategies.items():
            check = partial(_check_covariance, kernels=kernels, dim=dim, radius=radius, rounding=rounding)
            search(check, examples, seed)
        for dim, kernels in strategies.items():
            check = partial(_check_factor, kernels=kernels, dim=dim, radius=radius, device=device)
            search(check, math.ceil(examples / 2), seed)
