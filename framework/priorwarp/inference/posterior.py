"""The pipeline from a state to its log density, and back to its gradient."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from priorwarp.compute.linear import LinearMap, mix
from priorwarp.compute.sampling import interpolation, lattice
from priorwarp.geometry.grid import Grid
from priorwarp.geometry.warp import Warp
from priorwarp.inference.pose import PoseModel
from priorwarp.inference.stage import Stage
from priorwarp.interfaces.likelihood import Likelihood
from priorwarp.interfaces.prior import FieldDistribution, Position
from priorwarp.interfaces.sampler import Target
from priorwarp.interfaces.transform import Deformation, Transform
from priorwarp.loops import Array

CONCENTRATION = 16
"""Information gathers at edges, where it exceeds its mean over the domain by some such factor."""


class FieldModel:
    """The deformation as a function of the block "coefficients", on one control grid."""

    def __init__(self, prior: FieldDistribution, transform: Transform, control: Grid) -> None:
        self.prior, self.transform, self.control, self.device = prior, transform, control, prior.device
        self.basis = prior.factor.on(control, self.device)
        self.mean = prior.mean(control, self.device)
        self._to_steps = np.linalg.inv(control.axes)

    def field(self, coefficients: Array) -> Array:
        """In steps of the control grid."""
        field = self.basis.apply(coefficients)
        if self.mean is not None:
            self.device.elementwise(self.device.xp.add, field, self.mean, out=field)
        return mix(self._to_steps, field, self.device)

    def adjoint(self, field: Array) -> Array:
        return self.basis.adjoint(mix(self._to_steps.T, field, self.device))


@dataclass(frozen=True, eq=False)
class _Point:
    """The map at one position, with what its derivatives need."""

    warp: Warp
    pose_derivatives: np.ndarray
    deformation: Deformation | None


class Posterior(Target):
    """Prior times likelihoods, over the blocks "pose" (unless it is held) and "coefficients" (if there is a field)."""

    def __init__(self, stage: Stage, likelihoods: Sequence[Likelihood], pose: PoseModel, field: FieldModel | None):
        self.device, self.pose, self.field = stage.device, pose, field
        self.control = field.control if field else stage.warp.control
        self.terms = [(likelihood.weight, likelihood.bind(stage)) for likelihood in likelihoods]
        self._indices = lattice(self.control.shape, np.eye(self.control.dim + 1), self.device)
        self._to_sites: list[LinearMap] = [
            interpolation(self.control, evaluator.site.where, self.device) for _, evaluator in self.terms
        ]

    def origin(self) -> Position:
        """The prior's centre: the starting pose and no deformation."""
        sizes = ({"pose": self.pose.size} if self.pose.size else {}) | (self.field.prior.blocks if self.field else {})
        return {name: self.device.zeros((size,)) for name, size in sizes.items()}

    def _at(self, position: Position) -> _Point:
        parameters = self.device.to_host(position["pose"]) if self.pose.size else np.zeros(0)
        pose, derivatives = self.pose.linearised(parameters)
        if self.field is None:
            still = self.device.zeros((self.control.dim, *self.control.shape))
            return _Point(Warp(pose, self.control, still, self.device), derivatives, None)
        deformation = self.field.transform.deform(self.field.field(position["coefficients"]), self.device)
        return _Point(Warp(pose, self.control, deformation.displacement, self.device), derivatives, deformation)

    def warp(self, position: Position) -> Warp:
        return self._at(position).warp

    def _positions(self, point: _Point, term: int) -> Array:
        return self._to_sites[term].apply(point.warp.nodes(self.terms[term][1].site.frame))

    def _log_prior(self, position: Position) -> float:
        pose = -0.5 * self.device.dot(position["pose"], position["pose"]) if self.pose.size else 0.0
        return pose + (self.field.prior.log_density(position) if self.field else 0.0)

    def log_density(self, position: Position) -> float:
        point = self._at(position)
        return self._log_prior(position) + sum(
            weight * evaluator.log_density(self._positions(point, term))
            for term, (weight, evaluator) in enumerate(self.terms)
        )

    def _pull(self, point: _Point, forces: Sequence[Array]) -> Position:
        """The adjoint: from a derivative with respect to each term's positions to one for each block."""
        device, dim, warp = self.device, self.control.dim, point.warp
        to_moving = (warp.pose @ self.control.affine)[:dim, :dim]
        total = None if self.terms else device.zeros(warp.displacement.shape)
        for (weight, evaluator), to_site, force in zip(self.terms, self._to_sites, forces, strict=True):
            to_frame = evaluator.site.frame[:dim, :dim] @ to_moving
            on_nodes = mix(weight * to_frame.T, to_site.adjoint(force), device)
            total = on_nodes if total is None else total + on_nodes
        assert total is not None
        result = {}
        if self.pose.size:
            moved, flat = device.elementwise(device.xp.add, self._indices, warp.displacement), total.reshape(dim, -1)
            columns = [device.dots(flat, axis.reshape(-1)) for axis in moved]
            moments = np.column_stack([*columns, device.to_host(flat.sum(axis=1))])
            changes = np.linalg.inv(to_moving) @ (point.pose_derivatives @ self.control.affine)[:, :dim]
            result["pose"] = device.asarray((changes * moments).sum(axis=(1, 2)))
        if self.field and point.deformation:
            result["coefficients"] = self.field.adjoint(point.deformation.adjoint(total))
        return result

    def gradient(self, position: Position) -> tuple[float, Position]:
        point, value, forces = self._at(position), self._log_prior(position), []
        for term, (weight, evaluator) in enumerate(self.terms):
            density, force = evaluator.gradient(self._positions(point, term))
            value += weight * density
            forces.append(force)
        gradient = self._pull(point, forces)
        if self.pose.size:
            gradient["pose"] -= position["pose"]
        if self.field:
            for name, block in self.field.prior.gradient(position).items():
                self.device.elementwise(self.device.xp.add, gradient[name], block, out=gradient[name])
        return value, gradient

    def precision(self, position: Position) -> Position:
        """1 + information × the mean squared motion of each parameter, with the data's information spread evenly.

        The information is the empirical Fisher's, the sum of squared gradients, which every gradient provides.
        """
        point, dim, information = self._at(position), self.control.dim, 0.0
        for term, (weight, evaluator) in enumerate(self.terms):
            _, force = evaluator.gradient(self._positions(point, term))
            per_mm = abs(np.linalg.det(evaluator.site.frame)) ** (2 / dim)
            information += weight * per_mm * self.device.dot(force, force) / dim
        result = {}
        if self.pose.size:
            motion = self.pose.mean_squared_motion(point.pose_derivatives)
            result["pose"] = self.device.asarray(1 + information * motion)
        if self.field:
            variances = self.device.asarray(self.field.prior.factor.variances())
            result["coefficients"] = 1 + CONCENTRATION * information * variances
        return result
