"""The pipeline from a state to its log density, and back to its gradient."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from priorwarp.compute.linear import LinearMap, mix
from priorwarp.compute.sampling import interpolation, lattice
from priorwarp.geometry.grid import Grid
from priorwarp.geometry.warp import Warp
from priorwarp.inference.hosting import evaluator_of
from priorwarp.inference.pose import PoseModel
from priorwarp.inference.stage import Stage
from priorwarp.interfaces.likelihood import Evaluator, Likelihood, Noise
from priorwarp.interfaces.prior import FieldDistribution, Position
from priorwarp.interfaces.sampler import Target
from priorwarp.interfaces.transform import Deformation, Transform
from priorwarp.loops import Array

if TYPE_CHECKING:
    from priorwarp.inference.linearised import Linearised

CONCENTRATION = 16
"""Information gathers at edges, where it exceeds its mean over the domain by some such factor."""


class FieldModel:
    """The deformation as a function of the block "coefficients", on one control grid."""

    def __init__(self, prior: FieldDistribution, transform: Transform, control: Grid) -> None:
        self.prior, self.transform, self.control, self.device = prior, transform, control, prior.device
        self.basis = prior.factor.on(control, self.device)
        self.mean = prior.mean(control, self.device)
        self.to_steps = np.linalg.inv(control.axes)

    def field(self, coefficients: Array) -> Array:
        """In steps of the control grid."""
        field = self.basis.apply(coefficients)
        if self.mean is not None:
            self.device.elementwise(self.device.xp.add, field, self.mean, out=field)
        return mix(self.to_steps, field, self.device)

    def change(self, coefficients: Array) -> Array:
        """The field less its mean."""
        return mix(self.to_steps, self.basis.apply(coefficients), self.device)

    def adjoint(self, field: Array) -> Array:
        return self.basis.adjoint(mix(self.to_steps.T, field, self.device))


@dataclass(frozen=True, eq=False)
class Point:
    """The map at one position, with what its derivatives need.

    A *shift* is a small change of the map at the control nodes, in their steps and before the pose.
    """

    warp: Warp
    pose_derivatives: np.ndarray
    deformation: Deformation | None

    @property
    def to_moving(self) -> np.ndarray:
        """The matrix from shifts to the moving world."""
        return self.warp.pose[:-1, :-1] @ self.warp.control.axes

    def pose_shifts(self) -> np.ndarray:
        """For each of the pose's parameters, the matrix from a displaced node (with a 1 appended) to its shift."""
        return np.linalg.inv(self.to_moving) @ (self.pose_derivatives @ self.warp.control.affine)[:, :-1]


class Posterior(Target):
    """Prior times likelihoods, over the blocks "pose" (unless it is held) and "coefficients" (if there is a field).

    Without a field, the stage's own deformation is held.

    With `frees_noise`, the block "noise" has an entry for each likelihood whose noise is uncertain.
    """

    def __init__(
        self,
        stage: Stage,
        likelihoods: Sequence[Likelihood],
        pose: PoseModel,
        field: FieldModel | None,
        frees_noise: bool = False,
    ) -> None:
        self.device, self.pose, self.field, self.stage = stage.device, pose, field, stage
        self.spaces, self.sources = stage.spaces, stage.given
        self.guide: Posterior | None = None
        """If set, its curvature stands for this one's."""
        self.control = field.control if field else stage.warp.control
        self.terms = [(likelihood.weight, evaluator_of(likelihood, stage)) for likelihood in likelihoods]
        levels = [evaluator.noise for _, evaluator in self.terms if frees_noise]
        self.noises = {term: noise for term, noise in enumerate(levels) if isinstance(noise, Noise)}
        self.indices = lattice(self.control.shape, np.eye(self.control.dim + 1), self.device)
        self.to_sites: list[LinearMap] = [
            interpolation(self.control, evaluator.site.where, self.device) for _, evaluator in self.terms
        ]

    def origin(self) -> Position:
        """The prior's centre: the starting pose and no deformation."""
        sizes = {"pose": self.pose.size, **(self.field.prior.blocks if self.field else {}), "noise": len(self.noises)}
        return {name: self.device.zeros((size,)) for name, size in sizes.items() if size}

    def at(self, position: Position) -> Point:
        parameters = self.device.to_host(position["pose"]) if self.pose.size else np.zeros(0)
        pose, derivatives = self.pose.linearised(parameters)
        if self.field is None:
            return Point(replace(self.stage.warp, pose=pose), derivatives, None)
        deformation = self.field.transform.deform(self.field.field(position["coefficients"]), self.device)
        return Point(Warp(pose, self.control, deformation.displacement, self.device), derivatives, deformation)

    def warp(self, position: Position) -> Warp:
        return self.at(position).warp

    def evaluators(self, position: Position) -> list[Evaluator]:
        """Each term's, at the position's noise."""
        found = [evaluator for _, evaluator in self.terms]
        for entry, (term, noise) in enumerate(self.noises.items()):
            found[term] = found[term].with_noise(min(max(noise.spread * float(position["noise"][entry]), -20), 20))
        return found

    def positions(self, point: Point, term: int) -> Array:
        return self.to_sites[term].apply(point.warp.nodes(self.terms[term][1].site.frame))

    def _log_prior(self, position: Position) -> float:
        plain = sum(self.device.dot(position[name], position[name]) for name in ("pose", "noise") if name in position)
        return -0.5 * plain + (self.field.prior.log_density(position) if self.field else 0.0)

    def log_density(self, position: Position) -> float:
        point = self.at(position)
        return self._log_prior(position) + sum(
            self.terms[term][0] * evaluator.log_density(self.positions(point, term))
            for term, evaluator in enumerate(self.evaluators(position))
        )

    def gathered(self, point: Point, forces: Sequence[Array], power: float = 1.0) -> Array:
        """From a derivative by each term's positions to one by the shifts. Weights are raised to `power`."""
        total = None
        for (weight, evaluator), to_site, force in zip(self.terms, self.to_sites, forces, strict=True):
            to_frame = evaluator.site.frame[:-1, :-1] @ point.to_moving
            on_nodes = mix(weight**power * to_frame.T, to_site.adjoint(force), self.device)
            total = on_nodes if total is None else total + on_nodes
        return self.device.zeros(point.warp.displacement.shape) if total is None else total

    def pulled(self, point: Point, force: Array) -> Position:
        """From a derivative by the shifts to one for the pose and the coefficients."""
        device, result = self.device, {}
        if self.pose.size:
            moved = device.elementwise(device.xp.add, self.indices, point.warp.displacement)
            flat = force.reshape(len(force), -1)
            columns = [device.dots(flat, axis.reshape(-1)) for axis in moved]
            moments = np.column_stack([*columns, [device.total(row) for row in flat]])
            result["pose"] = device.asarray((point.pose_shifts() * moments).sum(axis=(1, 2)))
        if self.field and point.deformation:
            result["coefficients"] = self.field.adjoint(point.deformation.adjoint(force))
        return result

    def gradient(self, position: Position) -> tuple[float, Position]:
        point, value, forces, evaluators = self.at(position), self._log_prior(position), [], self.evaluators(position)
        for term, evaluator in enumerate(evaluators):
            density, force = evaluator.gradient(self.positions(point, term))
            value += self.terms[term][0] * density
            forces.append(force)
        gradient = self.pulled(point, self.gathered(point, forces))
        if self.pose.size:
            gradient["pose"] -= position["pose"]
        if self.field:
            for name, block in self.field.prior.gradient(position).items():
                self.device.elementwise(self.device.xp.add, gradient[name], block, out=gradient[name])
        if self.noises:
            slopes = [self.terms[n][0] * noise.spread * evaluators[n].noise_slope for n, noise in self.noises.items()]
            gradient["noise"] = self.device.asarray(slopes) - position["noise"]
        return value, gradient

    def noise_information(self) -> Array:
        return self.device.asarray(
            [self.terms[n][0] * each.spread**2 * each.information for n, each in self.noises.items()]
        )

    def precision(self, position: Position) -> Position:
        """1 + information × the mean squared motion of each parameter, with the data's information spread evenly.

        The information is the empirical Fisher's, the sum of squared gradients, which every gradient provides.
        """
        point, dim, information = self.at(position), self.control.dim, 0.0
        for term, (weight, evaluator) in enumerate(self.terms):
            _, force = evaluator.gradient(self.positions(point, term))
            per_mm = abs(np.linalg.det(evaluator.site.frame)) ** (2 / dim)
            information += weight * per_mm * self.device.dot(force, force) / dim
        result = {"noise": 1 + self.noise_information()} if self.noises else {}
        if self.pose.size:
            motion = self.pose.mean_squared_motion(point.pose_derivatives)
            result["pose"] = self.device.asarray(1 + information * motion)
        if self.field:
            variances = self.device.asarray(self.field.prior.factor.variances())
            result["coefficients"] = 1 + CONCENTRATION * information * variances
        return result

    def information(self, position: Position) -> "Linearised":
        from priorwarp.inference.linearised import Linearised

        return Linearised(self.guide or self, position, self.noise_information())
