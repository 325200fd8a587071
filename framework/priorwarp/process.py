"""Low-rank Gaussian processes, for use from Python and by priors."""

import contextlib
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from priorwarp.compute.linear import LinearMap
from priorwarp.errors import InputError
from priorwarp.factors.conditioned import ConditionedFactor
from priorwarp.factors.expansion import check_rank, expansion
from priorwarp.factors.factor import Factor
from priorwarp.factors.warped import PointMap
from priorwarp.geometry.grid import Grid
from priorwarp.geometry.pairs import noise_covariances
from priorwarp.interfaces.backend import Backend, Device
from priorwarp.interfaces.kernel import Kernel
from priorwarp.loops import Array
from priorwarp.plugin.parameters import vector_function

Where = Grid | np.ndarray
TOLERANCE = 0.01


def _points(points: ArrayLike, dim: int | None = None) -> np.ndarray:
    points = np.atleast_2d(np.asarray(points, dtype=float))
    dims = [dim] if dim else [2, 3]
    if points.ndim != 2 or points.shape[1] not in dims or not points.size or not np.isfinite(points).all():
        raise InputError(f"Expected finite numbers shaped (n, {dim or '2 or 3'}), found shape {points.shape}.")
    return points


def started(device: Device | None) -> contextlib.AbstractContextManager[Device]:
    return contextlib.nullcontext(device) if device else Backend.build("cpu").start()


@dataclass(frozen=True, eq=False, repr=False)
class Process:
    """mean + factor θ with θ ~ N(0, I), over the nodes of a grid or over points (n, dim).

    Fields are in mm, shaped (*grid.shape, dim) or (n, dim). `where` is a grid parallel to the domain or any points,
    and by default the domain. Eigenvalues are mean squared lengths in mm², so they add up to the mean variance.
    """

    factor: Factor
    domain: Where
    mean_function: PointMap | None = None
    device: Device | None = None
    """By default, each call starts the CPU back end."""
    shifts: tuple[tuple[Factor, np.ndarray], ...] = ()
    """What regression has added to the mean: factors, and their coefficients."""

    @classmethod
    def of(
        cls,
        kernel: Any,
        domain: Grid | ArrayLike,
        *,
        rank: int | None = None,
        tolerance: float = TOLERANCE,
        mean: Any = None,
        device: Device | None = None,
    ) -> "Process":
        """The `rank` leading modes of a kernel or, without one, all but `tolerance` of its variance.

        `mean` is a vector, a field, or a function of points (n, dim).
        """
        kernel, function = Kernel.build(kernel), None if mean is None else vector_function(mean)
        if not 0 < tolerance < 1 or (rank is not None and rank < 1):
            raise InputError(f"Expected a tolerance between 0 and 1 and a positive rank, found {tolerance} and {rank}.")
        if isinstance(domain, Grid):
            # The back end keeps BLAS's threads from spinning over many small matrices.
            with started(device):
                factor = kernel.factor(domain, tolerance)
                if rank and factor.left_out != 0:
                    check_rank(factor, rank)
                # The leading modes are right only if the factor holds a good many more.
                while rank and factor.size < 2 * rank and tolerance > 1e-8 and factor.left_out != 0:
                    factor = kernel.factor(domain, tolerance := tolerance / 30)
        else:
            from priorwarp.factors.dense import NystromFactor

            factor = NystromFactor(kernel, domain := _points(domain), tolerance, rank)
        process = cls(factor, domain, function, device)
        return process.truncated(rank) if rank else process

    def __repr__(self) -> str:
        where = (
            f"a grid of shape {self.domain.shape}" if isinstance(self.domain, Grid) else f"{len(self.domain)} points"
        )
        return f"Process(rank {self.rank} on {where})"

    @property
    def rank(self) -> int:
        return self.factor.size

    @property
    def left_out(self) -> float:
        """The share of the variance that the factor lacks. NaN if it does not know."""
        with started(self.device) as device:
            return self.factor.left_out / ((self.factor.left_out + self.factor.total_variance(device)) or 1)

    @property
    def _grid(self) -> Grid:
        if isinstance(self.domain, Grid):
            return self.domain
        return Grid.around(self.domain, np.eye(self.domain.shape[1]) * (np.ptp(self.domain, axis=0).max() or 1) / 64)

    def _where(self, where: Grid | ArrayLike | None) -> Where:
        if isinstance(where, Grid) and not (where.dim == self._grid.dim and where.is_parallel(self._grid)):
            raise InputError("Expected a grid parallel to the domain. For any other, give its points.")
        if where is None or isinstance(where, Grid):
            return where or self.domain
        return _points(where, self._grid.dim)

    def _basis(self, factor: Factor, where: Where, device: Device) -> LinearMap:
        return factor.on(where, device) if isinstance(where, Grid) else factor.at(where, self._grid, device)

    def mean_on(self, where: Where, device: Device) -> Array | None:
        """The mean on a device, with its components first. None if it is zero."""
        parts = [self._basis(factor, where, device).apply(device.asarray(theta)) for factor, theta in self.shifts]
        if self.mean_function:
            points = where.points() if isinstance(where, Grid) else where
            vectors = self.mean_function(points.reshape(-1, points.shape[-1])).reshape(points.shape)
            parts.append(device.asarray(np.moveaxis(vectors, -1, 0)))
        return sum(parts[1:], start=parts[0]) if parts else None

    def instance(self, coefficients: ArrayLike, where: Grid | ArrayLike | None = None) -> np.ndarray:
        """The field with this θ."""
        if np.shape(coefficients) != (self.rank,):
            raise InputError(f"Expected {self.rank} coefficients, found shape {np.shape(coefficients)}.")
        where = self._where(where)
        with started(self.device) as device:
            field = self._basis(self.factor, where, device).apply(device.asarray(coefficients))
            if (mean := self.mean_on(where, device)) is not None:
                field += mean
            return np.moveaxis(device.to_host(field), 0, -1)

    def mean(self, where: Grid | ArrayLike | None = None) -> np.ndarray:
        return self.instance(np.zeros(self.rank, np.float32), where)

    def sample(self, rng: np.random.Generator | int, where: Grid | ArrayLike | None = None) -> np.ndarray:
        """A random field, from a generator or a seed."""
        return self.instance(np.random.default_rng(rng).standard_normal(self.rank, np.float32), where)

    def covariance(self, points: ArrayLike) -> np.ndarray:
        """Among some points, shaped (n, n, dim, dim)."""
        count, dim = (points := _points(points, self._grid.dim)).shape
        with started(self.device) as device:
            matrix = self.factor.covariance(points, self._grid, device)
        return matrix.reshape(dim, count, dim, count).transpose(1, 3, 0, 2)

    def truncated(self, rank: int) -> "Process":
        """The process of the leading Karhunen-Loève modes. Its coefficients are theirs, largest first."""
        if rank < 1:
            raise InputError(f"Expected one or more modes, found {rank}.")
        points = None if isinstance(self.domain, Grid) else self.domain
        with started(self.device) as device:
            return replace(self, factor=expansion(self.factor, rank, self._grid, points, device))

    def eigenvalues(self, count: int | None = None) -> np.ndarray:
        """The largest, or all."""
        return self.truncated(count or self.rank).factor.variances().astype(float)

    def modes(self, count: int, where: Grid | ArrayLike | None = None) -> np.ndarray:
        """The leading eigenfunctions, stacked. Each has a mean squared length of 1 over the domain."""
        factor = self.truncated(count).factor
        with started(self.device) as device:
            basis = self._basis(factor, self._where(where), device)
            units = np.diag(np.maximum(factor.variances(), 1e-30) ** -0.5)
            return np.array([np.moveaxis(device.to_host(basis.apply(device.asarray(e))), 0, -1) for e in units])

    def coefficients(self, field: ArrayLike, noise: float | None = None) -> np.ndarray:
        """The most probable θ of a field on the domain, seen with noise of this standard deviation: next to none."""
        from scipy.sparse import diags_array
        from scipy.sparse.linalg import LinearOperator, cg

        mean, variances = self.mean(), self.factor.variances().astype(float)
        if np.shape(field) != mean.shape or not np.isfinite(field).all():
            raise InputError(f"Expected a finite field of shape {mean.shape}, found shape {np.shape(field)}.")
        ridge = noise**2 if noise else 1e-6 * variances.sum()
        with started(self.device) as device:
            basis = self._basis(self.factor, self.domain, device)

            def normal(theta: np.ndarray) -> np.ndarray:
                return device.to_host(basis.adjoint(basis.apply(device.asarray(theta)))) + ridge * theta

            target = device.to_host(basis.adjoint(device.asarray(np.moveaxis(field - mean, -1, 0)))).astype(float)
            scaling = diags_array(1 / (math.prod(mean.shape[:-1]) * variances + ridge))
            return cg(LinearOperator(scaling.shape, normal, dtype=float), target, rtol=1e-6, maxiter=300, M=scaling)[0]

    def project(self, field: ArrayLike, noise: float | None = None) -> np.ndarray:
        """The instance nearest to a field on the domain."""
        return self.instance(self.coefficients(field, noise))

    def conditioned(self, points: ArrayLike, values: ArrayLike, noise: ArrayLike) -> "Process":
        """The posterior, given the field's values (n, dim) at points.

        `noise` is a standard deviation, one for each point, or covariances (n, dim, dim).
        """
        points, values = _points(points, self._grid.dim), _points(values, self._grid.dim)
        if len(points) != len(values):
            raise InputError(f"There are {len(points)} points but {len(values)} values.")
        factor = ConditionedFactor(self.factor, points, noise_covariances(noise, *points.shape), self._grid)
        with started(self.device) as device:
            mean = self.mean_on(points, device)
            theta = device.to_host(factor.centre(values if mean is None else values - device.to_host(mean).T, device))
        return replace(self, factor=factor, shifts=(*self.shifts, (self.factor, theta)))
