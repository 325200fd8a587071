"""Algebra on a few very long float32 rows. Sums are float64, block by block, so that no row is copied whole."""

from collections.abc import Iterator

import numpy as np
from threadpoolctl import threadpool_limits

NULL = 1e-10
"""Directions with less than this share of the largest variance are rounding error."""
_BLOCK_VALUES = 2_000_000


def blocks(length: int, rows: int) -> Iterator[slice]:
    step = max(1, _BLOCK_VALUES // max(rows, 1))
    return (slice(start, start + step) for start in range(0, length, step))


def _flat(rows: np.ndarray) -> np.ndarray:
    return rows.reshape(len(rows), -1)


def products(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The inner product of each row of `a` with each of `b`. Rows may have any shape."""
    total, is_gram, a, b = np.zeros((len(a), len(b))), a is b, _flat(a), _flat(b)
    # On products this thin, BLAS's threads wait for each other: 50 times longer than one takes, if a core is busy.
    with threadpool_limits(1, "blas"):
        for block in blocks(a.shape[1], len(a) + len(b)):
            left = a[:, block].astype(float)
            total += left @ (left if is_gram else b[:, block].astype(float)).T
    return total


def squares(rows: np.ndarray) -> np.ndarray:
    """Each row's squared length."""
    return np.einsum("ij,ij->i", _flat(rows), _flat(rows), dtype=float)


def spectrum(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A semi-definite matrix's non-null eigenvalues, largest first, and their eigenvectors as columns."""
    values, vectors = np.linalg.eigh(matrix)
    kept = np.flatnonzero(values > NULL * max(values[-1], 0))[::-1]
    return values[kept], vectors[:, kept]


def principal(rows: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal rows U and variances λ with Uᵀ diag(λ) U = Aᵀ A, for A = `weights` @ `rows`.

    They come from the small matrix A Aᵀ, so time and memory grow linearly with a row's length.
    """
    variances, vectors = spectrum(weights @ products(rows, rows) @ weights.T)
    # An eigenvector's sign is arbitrary. Fixing it makes coefficients alike on every machine.
    leading = (abs(vectors) > 0.5 * abs(vectors).max(axis=0)).argmax(axis=0)
    mixture = (vectors * np.sign(vectors[leading, range(len(variances))]) / np.sqrt(variances)).T @ weights
    source = _flat(rows)
    basis = np.empty((len(variances), source.shape[1]), dtype=np.float32)
    with threadpool_limits(1, "blas"):
        for block in blocks(source.shape[1], len(source)):
            basis[:, block] = mixture @ source[:, block]
    return basis.reshape(len(variances), *rows.shape[1:]), variances
