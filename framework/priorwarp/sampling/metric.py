"""The Gauss-Newton Fisher metric I + H, in the form that suits its size."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from priorwarp.compute.linear import LinearMap
from priorwarp.interfaces.backend import Device
from priorwarp.interfaces.prior import Position
from priorwarp.loops import Array
from priorwarp.sampling.layout import Layout

if TYPE_CHECKING:
    from priorwarp.interfaces.sampler import Information

MOST_DENSE = 1500
"""The side of the largest matrix that is formed. Each column costs about as much as a gradient."""
_COUPLED = 1000
"""That of the dense block within a larger metric."""
_PROBES = 32
"""Draws from which a diagonal is estimated."""


class Metric(ABC):
    """A Gaussian on flat vectors of some blocks, with precision M = I + power H, and a root R Rᵀ = M⁻¹."""

    layout: Layout
    centre: Array
    is_exact: bool = True
    """Whether H is the whole information, and not its leading block and its diagonal."""
    power: float = 1.0

    @abstractmethod
    def coloured(self, white: Array) -> Array:
        """R white."""

    @abstractmethod
    def pulled(self, gradient: Array) -> Array:
        """Rᵀ gradient: the gradient with respect to the white coordinates."""

    @abstractmethod
    def whitened(self, change: Array) -> Array:
        """R⁻¹ change."""

    @abstractmethod
    def log_determinant(self) -> float:
        """Of M."""

    @abstractmethod
    def diagonal(self) -> Array:
        """Of M, or an estimate of it."""

    def white(self, rng: np.random.Generator) -> Array:
        return self.layout.device.normal(rng, (self.layout.size,))

    def solved(self, gradient: Array) -> Array:
        """M⁻¹ gradient."""
        return self.coloured(self.pulled(gradient))

    def tempered(self, power: float) -> Self:
        """That of the likelihood raised to a power."""
        other = copy.copy(self)
        other.power = self.power * power
        other._scale()
        return other

    @abstractmethod
    def _scale(self) -> None:
        """Work out what depends on the power."""


class _Blocked(Metric):
    """H is `matrix` among the entries `leading`, and its diagonal elsewhere."""

    def __init__(self, layout: Layout, centre: Array, diagonal: Array, leading: np.ndarray, matrix: np.ndarray) -> None:
        self.layout, self.centre, self.entries, device = layout, centre, diagonal, layout.device
        values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
        self.values, self.vectors = device.asarray(np.maximum(values, 0)), device.asarray(vectors)
        self.leading, self.is_exact = device.xp.asarray(leading), len(leading) == layout.size
        self._scale()

    def _scale(self) -> None:
        self.deviations = (1 + self.power * self.entries) ** -0.5
        self.deviations[self.leading] = (1 + self.power * self.values) ** -0.5

    def _turned(self, vector: Array, matrix: Array) -> Array:
        vector[self.leading] = matrix @ vector[self.leading]
        return vector

    def coloured(self, white: Array) -> Array:
        return self._turned(white * self.deviations, self.vectors)

    def pulled(self, gradient: Array) -> Array:
        return self._turned(gradient.copy(), self.vectors.T) * self.deviations

    def whitened(self, change: Array) -> Array:
        return self._turned(change.copy(), self.vectors.T) / self.deviations

    def log_determinant(self) -> float:
        return -2 * self.layout.device.total(self.layout.device.xp.log(self.deviations))

    def diagonal(self) -> Array:
        return 1 + self.power * self.entries


class _LowRank(Metric):
    """H = A Aᵀ, where A has few columns and is never formed. `gram` is Aᵀ A."""

    def __init__(self, layout: Layout, centre: Array, diagonal: Array, root: LinearMap, gram: np.ndarray) -> None:
        self.layout, self.centre, self.entries, self.root = layout, centre, diagonal, root
        values, self.vectors = np.linalg.eigh((gram + gram.T) / 2)
        self.values = np.maximum(values, 1e-12)
        self._scale()

    def _scale(self) -> None:
        self.logs = np.log1p(self.power * self.values)

    def _raised(self, vector: Array, exponent: float) -> Array:
        device, gains = self.layout.device, np.expm1(exponent * self.logs) / self.values
        weights = self.vectors @ (gains * (device.to_host(self.root.adjoint(vector)) @ self.vectors))
        return vector + self.root.apply(device.asarray(weights))

    def coloured(self, white: Array) -> Array:
        return self._raised(white, -0.5)

    def pulled(self, gradient: Array) -> Array:
        return self._raised(gradient, -0.5)

    def whitened(self, change: Array) -> Array:
        return self._raised(change, 0.5)

    def log_determinant(self) -> float:
        return float(self.logs.sum())

    def diagonal(self) -> Array:
        return 1 + self.power * self.entries


def prior_metric(position: Position, device: Device, blocks: Sequence[str] = ()) -> Metric:
    """N(0, I)."""
    layout = Layout(position, device, blocks)
    zeros = device.zeros((layout.size,))
    return _Blocked(layout, zeros, zeros, np.zeros(0, int), np.zeros((0, 0)))


def _matrix(times: Callable[[Array], Array], size: int, chosen: np.ndarray, device: Device) -> np.ndarray:
    """The chosen rows and columns of a symmetric map."""

    def column(index: int) -> np.ndarray:
        unit = device.zeros((size,))
        unit[index] = 1
        return device.to_host(times(unit)[chosen])

    parts = np.array_split(chosen, max(1, len(chosen) // 64))
    rows = device.apart(lambda part, _: [column(index) for index in parts[part]], len(parts))
    return np.array([row for part in rows for row in part], float).reshape(len(chosen), len(chosen))


class _Restricted(LinearMap):
    """An information's root, on the flat vectors of some blocks."""

    def __init__(self, information: "Information", layout: Layout, zeros: Position) -> None:
        self.information, self.layout, self.zeros = information, layout, zeros

    def apply(self, x: Array) -> Array:
        return self.layout.flat(self.information.root(x))

    def adjoint(self, y: Array) -> Array:
        return self.information.root_adjoint(self.zeros | self.layout.split(y))


def fitted_metric(
    information: "Information | None", position: Position, device: Device, blocks: Sequence[str] = ()
) -> Metric:
    """Centred on the position, of which it is a fixed function. The other blocks are held.

    It is exact up to `MOST_DENSE` entries, or that rank. Beyond, only the best-informed entries are coupled.
    """
    if information is None:
        return prior_metric(position, device, blocks)
    layout, zeros = Layout(position, device, blocks), {name: 0 * block for name, block in position.items()}
    centre, size = layout.flat(position), layout.size

    def times(vector: Array) -> Array:
        return layout.flat(information.apply(zeros | layout.split(vector)))

    if size <= MOST_DENSE:
        matrix = _matrix(times, size, np.arange(size), device)
        return _Blocked(layout, centre, device.asarray(np.abs(matrix.diagonal())), np.arange(size), matrix)
    rng, diagonal = np.random.default_rng(0), device.zeros((size,))
    for _ in range(_PROBES):
        diagonal += layout.flat(information.draw(rng)) ** 2 / _PROBES
    if (rank := information.rank) is not None and rank <= MOST_DENSE:
        root = _Restricted(information, layout, zeros)
        gram = _matrix(lambda unit: root.adjoint(root.apply(unit)), rank, np.arange(rank), device)
        return _LowRank(layout, centre, diagonal, root, gram)
    leading = np.sort(np.argpartition(-device.to_host(diagonal), _COUPLED)[:_COUPLED])
    return _Blocked(layout, centre, diagonal, leading, _matrix(times, size, leading, device))
