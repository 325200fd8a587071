"""Karhunen-Loève expansions of any factor, and truncation to their leading modes."""

from abc import abstractmethod

import numpy as np

from priorwarp.compute.linear import Chain, Dense, LinearMap
from priorwarp.errors import ExperimentError
from priorwarp.factors.factor import Factor
from priorwarp.geometry.grid import Grid
from priorwarp.interfaces.backend import Device
from priorwarp.loops import Array

MOST_COMPUTED = 2000
"""The most modes of an expansion that is not known in closed form."""
_QUADRATURE = 10_000


class Reparametrised(Factor):
    """Another factor, whose θ is a linear function of this one's."""

    inner: Factor

    @abstractmethod
    def _to_inner(self, device: Device) -> LinearMap: ...

    def on(self, grid: Grid, device: Device) -> LinearMap:
        return Chain(self._to_inner(device), self.inner.on(grid, device))

    def at(self, points: np.ndarray, domain: Grid, device: Device) -> LinearMap:
        return Chain(self._to_inner(device), self.inner.at(points, domain, device))


class _Expansion(Reparametrised):
    """`choice` is the indices of the inner coefficients that it keeps, or rows that combine them."""

    is_expansion = True

    def __init__(self, inner: Factor, choice: np.ndarray, eigenvalues: np.ndarray, total: float) -> None:
        self.inner, self.choice, self.eigenvalues = inner, choice, eigenvalues
        self.left_out = max(total - eigenvalues.sum(dtype=float), 0.0)

    @property
    def size(self) -> int:
        return len(self.choice)

    def variances(self) -> np.ndarray:
        return self.eigenvalues

    def _to_inner(self, device: Device) -> LinearMap:
        if self.choice.ndim == 2:
            return Dense(self.choice, (self.inner.size,), device)
        return _Embedding(device.xp.asarray(self.choice), self.inner.size, device)


class _Embedding(LinearMap):
    def __init__(self, indices: Array, size: int, device: Device) -> None:
        self.indices, self.size, self.device = indices, size, device

    def apply(self, x: Array) -> Array:
        result = self.device.zeros((self.size,))
        result[self.indices] = x
        return result

    def adjoint(self, y: Array) -> Array:
        return y[self.indices]


def _leading(basis: LinearMap, variances: np.ndarray, count: int, device: Device) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues of basisᵀ basis and their vectors, by subspace iteration: they come in multiples."""
    from scipy.linalg import qr

    def times(rows: np.ndarray) -> np.ndarray:
        return np.array([device.to_host(basis.adjoint(basis.apply(device.asarray(row)))) for row in rows])

    size, width = len(variances), count + max(30, count // 2)
    if size <= 4 * width:
        rows = np.eye(size, dtype=np.float32)
    else:
        rows = np.random.default_rng(0).standard_normal((width, size), np.float32) * np.sqrt(
            variances / variances.max()
        )
        for _ in range(3):
            rows = qr(times(rows).T, mode="economic", overwrite_a=True, check_finite=False)[0].T
    values, vectors = np.linalg.eigh((times(rows) @ rows.T).astype(float))
    return np.maximum(values[::-1][:count], 0), vectors[:, ::-1][:, :count].T.astype(np.float32) @ rows


def check_rank(factor: Factor, count: int) -> None:
    if count > MOST_COMPUTED and not factor.is_expansion:
        raise ExperimentError(
            f"A rank of {count} is over the limit of {MOST_COMPUTED} for this kernel, whose modes have to be computed. "
            "Give a `tolerance` instead, which costs far less."
        )


def expansion(factor: Factor, count: int, domain: Grid, points: np.ndarray | None, device: Device) -> Factor:
    """The `count` leading modes, largest first, over the domain or, if given, over points within it."""
    variances = factor.variances()
    if factor.is_expansion:
        chosen = np.argsort(-variances, kind="stable")[:count]
        return _Expansion(factor, chosen, variances[chosen], factor.left_out + variances.sum(dtype=float))
    check_rank(factor, count if factor.size > MOST_COMPUTED else factor.size)
    if points is None:
        nodes = domain.resized(domain.thinned_shape(max(_QUADRATURE, 10 * count)))
        smooth, kept = (
            (factor, np.arange(factor.size)) if nodes.shape == domain.shape else factor.coarsened(nodes.spacing)
        )
        whole, basis, size = factor.on(nodes, device), smooth.on(nodes, device), nodes.size
    else:
        whole = basis = factor.at(points, domain, device)
        smooth, kept, size = factor, np.arange(factor.size), len(points)
    values, vectors = _leading(basis, smooth.variances(), count, device)
    # What the other modes hold, from random fields without the leading ones.
    rng, rest = np.random.default_rng(0), 0.0
    for _ in range(probes := int(np.clip(2e6 / (factor.size + size), 4, 200))):
        theta = rng.choice(np.array([-1, 1], np.float32), factor.size)
        theta[kept] -= vectors @ theta[kept] @ vectors
        field = whole.apply(device.asarray(theta))
        rest += device.dot(field, field) / probes
    return _Expansion(smooth, vectors, values / size, factor.left_out + (values.sum() + rest) / size)
