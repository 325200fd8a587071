"""Laplace draws for large volumes, at a small part of the cost of exact ones.

The likelihoods' curvature is lumped into one small matrix for each node. The coarse band of the prior, which a grid of
twice the spacing resolves, is solved for on that grid. The fine band is drawn from the prior, and shrunk node by node.
Each band's stiffness is scaled so that its draws have the energy that the true curvature gives them.
"""

import numpy as np

from priorwarp.compute.linear import mix
from priorwarp.compute.sampling import interpolation, lattice
from priorwarp.geometry.grid import Grid
from priorwarp.inference.linearised import Linearised
from priorwarp.inference.posterior import FieldModel
from priorwarp.interfaces.backend import Device
from priorwarp.interfaces.prior import Position
from priorwarp.interfaces.sampler import Information, Simplified
from priorwarp.loops import Array
from priorwarp.sampling.gaussian import gaussian_draw
from priorwarp.sampling.metric import fitted_metric

_BATCH = 16_384
"""Matrices for one call of `eigh`. CuPy's needs a thousand numbers of room for each."""


def _times(matrices: Array, vectors: Array, device: Device) -> Array:
    """Each node's matrix (dim, dim, ...) times its vector (dim, ...)."""
    if not device.is_host:
        # CuPy's einsum would make a matrix product of every node.
        return (matrices * vectors).sum(axis=1)
    out = device.empty(vectors.shape)

    def multiply(part: slice) -> None:
        np.einsum("ab...,b...->a...", matrices[:, :, part], vectors[:, part], out=out[:, part])

    device.in_parts(multiply, vectors.shape[1], matrices.size)
    return out


class _NodeMatrices:
    """The semi-definite parts of symmetric matrices (dim, dim, ...), of which most may be zero."""

    def __init__(self, matrices: Array, device: Device) -> None:
        self.shape, self.device, xp = matrices.shape, device, device.xp
        rows = matrices.reshape(*matrices.shape[:2], -1)
        self.used = xp.flatnonzero(rows.any(axis=(0, 1)))
        stack = rows[:, :, self.used].T

        def solve(part: slice) -> list[Array]:
            own = stack[part]
            return [xp.linalg.eigh(own[start : start + _BATCH]) for start in range(0, max(len(own), 1), _BATCH)]

        parts = [batch for found in device.in_parts(solve, len(stack), 20 * stack.size) for batch in found]
        self.values = xp.maximum(xp.concatenate([values for values, _ in parts]), 0)
        self.vectors = xp.concatenate([vectors for _, vectors in parts])

    def raised(self, exponent: float, gain: float = 1.0, plus: float = 0.0) -> Array:
        """(plus I + gain W) ** exponent."""
        dim, result = self.shape[0], self.device.zeros(self.shape)
        result.reshape(dim * dim, -1)[:: dim + 1] = plus**exponent
        scaled = self.vectors * ((plus + gain * self.values) ** exponent)[:, None]
        result.reshape(dim, dim, -1)[:, :, self.used] = (scaled @ self.vectors.swapaxes(1, 2)).T
        return result


class _Coarse(Information):
    """The lumped information on the pose and the coarse band. The flow is taken as the identity."""

    def __init__(self, exact: Linearised, field: FieldModel, grid: Grid, stiffness: Array) -> None:
        self.device, self.to_steps, control = field.device, field.to_steps, field.control
        self.factor, kept = field.prior.factor.coarsened(grid.spacing)
        self.kept = self.device.xp.asarray(kept)
        if self.factor.size == field.prior.factor.size:
            grid = control
        self.basis, self.pose = self.factor.on(grid, self.device), exact.point.pose_shifts()
        nodes = lattice(grid.shape, control.inverse @ grid.affine, self.device).reshape(grid.dim, -1)
        self.nodes = self.device.xp.concatenate([nodes, self.device.xp.ones_like(nodes[:1])])
        gathered = interpolation(grid, control, self.device).adjoint(stiffness.reshape(-1, *control.shape))
        lumped = _NodeMatrices(gathered.reshape(grid.dim, grid.dim, *grid.shape), self.device)
        # In millimetres, so that the basis needs no conversion.
        self.to_mm, self.roots = control.axes, mix(self.to_steps.T, lumped.raised(0.5), self.device)
        self.stiffness = self.device.xp.einsum("ab...,cb...->ac...", self.roots, self.roots)

    def origin(self) -> Position:
        return {"pose": self.device.zeros((len(self.pose),)), "coefficients": self.device.zeros((self.factor.size,))}

    def _pulled(self, force: Array) -> Position:
        moments = self.to_mm.T @ self.device.to_host(force.reshape(len(force), -1) @ self.nodes.T)
        pose = self.device.asarray((self.pose * moments).sum(axis=(1, 2)))
        return {"pose": pose, "coefficients": self.basis.adjoint(force)}

    def apply(self, direction: Position) -> Position:
        change = self.basis.apply(direction["coefficients"])
        matrix = self.to_mm @ np.tensordot(self.device.to_host(direction["pose"]), self.pose, 1)
        change += (self.device.asarray(matrix) @ self.nodes).reshape(change.shape)
        return self._pulled(_times(self.stiffness, change, self.device))

    def draw(self, rng: np.random.Generator) -> Position:
        white = self.device.normal(rng, self.roots.shape[1:])
        return self._pulled(_times(self.roots, white, self.device))


class Banded(Simplified):
    def __init__(self, exact: Linearised, field: FieldModel) -> None:
        self.exact, self.field, self.device = exact, field, field.device
        device, control, rng = field.device, field.control, np.random.default_rng(0)
        units = device.xp.eye(control.dim, dtype=np.float32).reshape(control.dim, control.dim, *(1,) * control.dim)
        rows = device.xp.stack([exact.resistance(device.zeros(exact.moved.shape) + unit) for unit in units])
        stiffness = (rows + rows.swapaxes(0, 1)) / 2
        # As in the pyramid, axes with a coarser spacing join in only as the finest one passes them.
        step = np.clip(np.round(2 * control.spacing.min() / control.spacing), 1, 2)
        grid = control.parallel(0, step, np.ceil((np.array(control.shape) - 1) / step) + 1)
        self.coarse = _Coarse(exact, field, grid, stiffness)
        self.smooth = self.coarse.factor.on(control, device)
        self.metric = metric = fitted_metric(self.coarse, self.coarse.origin(), device)
        for _ in range(2):
            change = metric.layout.split(gaussian_draw(self.coarse, self.metric, rng, 0.05, 20)[0])
            lumped = device.dot(metric.layout.flat(change), metric.layout.flat(self.coarse.apply(change)))
            self.metric = metric.tempered(self._energy(self._coarse_field(change), change["pose"]) / (lumped or 1))
        self.shrinking = None
        if self.coarse.factor.size < field.prior.factor.size:
            rough = self._fine_field(rng)
            pulled = field.adjoint(rough)
            pulled[self.coarse.kept] = 0
            variance = device.dot(pulled, pulled) / (device.dot(rough, rough) or 1)
            share = self._energy(rough, None) / (device.dot(rough, _times(stiffness, rough, device)) or 1)
            self.shrinking = _NodeMatrices(stiffness, device).raised(-0.5, max(share, 0) * variance, plus=1.0)

    def _coarse_field(self, change: Position) -> Array:
        return mix(self.field.to_steps, self.smooth.apply(change["coefficients"]), self.device)

    def _fine_field(self, rng: np.random.Generator) -> Array:
        white = self.device.normal(rng, (self.field.prior.factor.size,))
        white[self.coarse.kept] = 0
        return self.field.change(white)

    def _shifts(self, field: Array, pose: Array | None) -> Array:
        """The pose's share goes through the flow too, so that it still cancels against the field's."""
        if pose is not None and pose.size:
            field = field + self.exact.pose_shifts(pose, self.exact.posterior.indices)
        assert self.exact.point.deformation
        return self.exact.point.deformation.apply(field)

    def _energy(self, field: Array, pose: Array | None) -> float:
        shifts = self._shifts(field, pose)
        return self.device.dot(shifts, self.exact.resistance(shifts))

    def draw(self, rng: np.random.Generator, tolerance: float, iterations: int) -> tuple[Array, int, float]:
        flat, count, residual = gaussian_draw(self.coarse, self.metric, rng, tolerance, iterations)
        change = self.metric.layout.split(flat)
        field = self._coarse_field(change)
        if self.shrinking is not None:
            field += _times(self.shrinking, self._fine_field(rng), self.device)
        return self._shifts(field, change["pose"]), count, residual
