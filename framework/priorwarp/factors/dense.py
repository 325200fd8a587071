"""The factor of any kernel, by pivoted Cholesky."""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack, solve_triangular

from priorwarp.compute.linear import LinearMap
from priorwarp.errors import ExperimentError
from priorwarp.factors.explicit import ExplicitFactor, SplineFactor
from priorwarp.factors.factor import Factor
from priorwarp.factors.separable import enough
from priorwarp.geometry.grid import Grid
from priorwarp.interfaces.backend import Device
from priorwarp.memory import require_memory
from priorwarp.warning import warn

Covariance = Callable[[np.ndarray, np.ndarray], np.ndarray]

NODES = {2: 96**2, 3: 24**3}
"""A dense factor of a grid lives on about this many nodes."""
MOST_MODES = 1200
"""Unless a rank is asked for. A scalar kernel's modes serve every component."""
MOST_ASKED = 10_000
_BLOCK = 96


class _Matrix:
    """A kernel as a matrix on some points, with a row for each channel of each point: one channel, or `dim`."""

    def __init__(self, covariance: Covariance, points: np.ndarray) -> None:
        self.covariance, self.points = covariance, points
        self.channels = 1 if covariance(points[:1], points[:1]).ndim == 2 else points.shape[1]

    def rows(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Against every channel of other points."""
        used, order = np.unique(rows // self.channels, return_inverse=True)
        blocks = self.covariance(self.points[used], others).reshape(len(used), len(others), self.channels, -1)
        return blocks[order, :, rows % self.channels].reshape(len(rows), -1)

    def diagonal(self) -> np.ndarray:
        chunks = np.array_split(self.points, math.ceil(len(self.points) / 32))
        blocks = (self.covariance(x, x).reshape(len(x), len(x), self.channels, -1) for x in chunks)
        return np.concatenate([np.einsum("nncc->nc", block).ravel() for block in blocks], dtype=float)


def _cholesky(matrix: _Matrix, tolerance: float, most: int, name: str) -> tuple[np.ndarray, np.ndarray, float]:
    """L with Lᵀ L ≈ the matrix, its pivots, and the matrix's trace.

    Pivots are taken a block at a time, which turns the work into matrix products. Candidates are drawn in proportion
    to the variance that is left (Chen, Epperly, Tropp and Webber), then taken greedily until they grow redundant.
    """
    rng, channels, left = np.random.default_rng(0), matrix.channels, matrix.diagonal()
    trace, largest, pivots = left.sum(), np.abs(left).max(), np.zeros(0, int)
    lower = np.empty((min(most, len(left)), len(left)))
    while True:
        if not left.min() >= -1e-4 * largest:
            raise ExperimentError(
                f"The kernel '{name}' is not positive semi-definite here: it leaves a variance of {left.min():.3g}. "
                "priorwarp.testing.check_kernel finds a small example."
            )
        if (done := len(pivots)) == len(lower) or left.sum() <= tolerance * trace:
            break
        odds = np.maximum(left, 0).reshape(-1, channels).sum(axis=1) / rng.exponential(size=len(matrix.points))
        points = np.sort(np.argsort(-odds)[: _BLOCK // channels])
        rows = (points[:, None] * channels + np.arange(channels)).ravel()
        known = lower[:done, rows]
        block = matrix.rows(rows, matrix.points[points]) - known.T @ known
        least = max(0.01 * block.diagonal().max(), 1e-12 * largest)
        if block.diagonal().max() <= least:
            break
        root, order, count, _ = lapack.dpstrf(block, least, lower=True)
        order = order[: min(count, len(lower) - done)] - 1
        rest = matrix.rows(rows[order], matrix.points) - known[:, order].T @ lower[:done]
        inverse = solve_triangular(root[: len(order), : len(order)], np.eye(len(order)), lower=True)
        new = np.matmul(inverse, rest, out=lower[done : done + len(order)])
        left -= np.einsum("ri,ri->i", new, new)
        pivots = np.append(pivots, rows[order])
    return lower[: len(pivots)], pivots, trace


def _check_modes(modes: int, rows: int) -> None:
    if modes > MOST_ASKED:
        raise ExperimentError(f"{modes:,} dense modes are over the limit of {MOST_ASKED:,}. Ask for a lower rank.")
    require_memory(modes * (15 * rows + 24 * modes), f"A dense factor of {modes:,} modes", "Ask for a lower rank.")


class NystromFactor(ExplicitFactor):
    """The Karhunen-Loève expansion of a kernel on some points, which Nyström's formula extends to all others.

    It has at least `rank` coefficients if the kernel has as many, or else enough for `tolerance`.
    """

    is_expansion = True

    def __init__(self, covariance: Covariance, points: np.ndarray, tolerance: float, rank: int | None = None) -> None:
        self.matrix, (count, dim) = _Matrix(covariance, points), points.shape
        name, copies = (
            getattr(getattr(covariance, "__self__", covariance), "type_name", "dense"),
            dim // self.matrix.channels,
        )
        most = math.ceil(rank / copies) if rank else MOST_MODES
        # The expansion is the better for some pivots to spare.
        spare = min(most + 20, 200) if rank else 0
        if rank:
            _check_modes(min(most, rows := count * self.matrix.channels), rows)
        lower, self.pivots, trace = _cholesky(self.matrix, 0.0 if rank else tolerance / 2, most + spare, name)
        if not len(lower):
            super().__init__(np.zeros((1, self.matrix.channels, count)), dim, 0.0)
            return
        triangle, held = lower[:, self.pivots], np.einsum("ri,ri->", lower, lower)
        lower = lower.astype(np.float32 if tolerance > 1e-5 else float, copy=False)
        values, vectors = (part[..., ::-1] for part in np.linalg.eigh((lower @ lower.T).astype(float)))
        kept = most if rank else enough(np.append(values, max(trace - held, 0)), tolerance)
        vectors, lost = np.ascontiguousarray(vectors[:, :kept]), max(trace - held + values[kept:].sum(), 0.0)
        if not rank and len(lower) == most and lost > max(2 * tolerance, 0.01) * trace:
            warn(
                f"The kernel '{name}' has no structure to use, and its {most} dense modes leave out "
                f"{lost / trace:.0%} of its variance. Make it smoother or longer."
            )
        self.extension = solve_triangular(triangle, vectors).T
        super().__init__(self._by_channel(vectors.T.astype(lower.dtype) @ lower), dim, copies * lost / count)

    def _by_channel(self, rows: np.ndarray) -> np.ndarray:
        return rows.reshape(len(rows), -1, self.matrix.channels).swapaxes(1, 2)

    def _extended(self, points: np.ndarray) -> np.ndarray:
        if points is self.matrix.points:
            return self.modes
        if not len(self.pivots):
            return np.zeros((*self.modes.shape[:2], len(points)))
        chunks = np.array_split(points, math.ceil(len(points) / 2000))
        return np.concatenate([self._by_channel(self.extension @ self.matrix.rows(self.pivots, x)) for x in chunks], 2)

    def modes_at(self, points: np.ndarray, domain: Grid, device: Device) -> np.ndarray:
        return self._extended(points)

    def on(self, grid: Grid, device: Device) -> LinearMap:
        nodes = _nodes(grid)
        modes = self._extended(nodes.points().reshape(-1, grid.dim))
        return SplineFactor(nodes, modes.reshape(*modes.shape[:2], *nodes.shape)).on(grid, device)


def _nodes(domain: Grid) -> Grid:
    return domain.spanned(domain.thinned_shape(NODES[domain.dim]))


def dense_factor(domain: Grid, covariance: Covariance, tolerance: float) -> Factor:
    """By pivoted Cholesky on a sparse grid across the domain, with cubic splines between its nodes."""
    nodes = _nodes(domain)
    found = NystromFactor(covariance, nodes.points().reshape(-1, domain.dim), tolerance)
    factor = SplineFactor(nodes, found.modes.reshape(*found.modes.shape[:2], *nodes.shape), found.left_out)
    factor.is_expansion = nodes.shape == domain.shape
    return factor
