"""The posterior's Gauss-Newton approximation about one position."""

import functools
import math
from collections.abc import Iterable, Sequence

import numpy as np

from priorwarp.compute.linear import mix
from priorwarp.compute.sampling import interpolation
from priorwarp.geometry.grid import Grid
from priorwarp.inference.posterior import Posterior
from priorwarp.interfaces.prior import Position
from priorwarp.interfaces.sampler import Information, Simplified
from priorwarp.loops import Array
from priorwarp.sampling.metric import MOST_DENSE

MOST_SOLVED = 10_000
"""Exact draws take seconds for images of this many voxels, and grow in proportion."""
MOST_NODES = 200_000
"""The same for many points, such as a surface's, whose simplified draws are a third too narrow."""


class Linearised(Information):
    """Jᵀ W J, with J the map's derivative at the likelihoods' sites and W their curvature. See `Point` for shifts.

    `noise` is the information on that block, which is taken as independent of the others.
    """

    def __init__(self, posterior: Posterior, position: Position, noise: Array) -> None:
        self.posterior, self.device, self.point = posterior, posterior.device, posterior.at(position)
        evaluators = posterior.evaluators(position)
        self.curvatures = [each.curvature(posterior.positions(self.point, n)) for n, each in enumerate(evaluators)]
        self.moved, self.noise = posterior.indices + self.point.warp.displacement, noise
        self.sites = [evaluator.site.where for evaluator in evaluators]
        self.shapes = [*(curvature.noise_shape for curvature in self.curvatures), noise.shape]
        if not any(isinstance(site, Grid) for site in self.sites):
            self.rank = sum(map(math.prod, self.shapes))

    def pose_shifts(self, parameters: Array, nodes: Array) -> Array:
        matrix = np.tensordot(self.device.to_host(parameters), self.point.pose_shifts(), 1)
        shifts = mix(matrix[:, :-1], nodes, self.device)
        shifts += self.device.asarray(matrix[:, -1]).reshape(-1, *(1,) * len(matrix))
        return shifts

    def shifts(self, direction: Position) -> Array:
        device, field, deformation = self.device, self.posterior.field, self.point.deformation
        parts = [deformation.apply(field.change(direction["coefficients"]))] if field and deformation else []
        if self.posterior.pose.size:
            parts.append(self.pose_shifts(direction["pose"], self.moved))
        return parts[0] if len(parts) == 1 else device.elementwise(device.xp.add, parts[0], parts[1], out=parts[0])

    def _at_sites(self, shifts: Array) -> list[Array]:
        return [
            to_site.apply(mix(evaluator.site.frame[:-1, :-1] @ self.point.to_moving, shifts, self.device))
            for (_, evaluator), to_site in zip(self.posterior.terms, self.posterior.to_sites, strict=True)
        ]

    def resistance(self, shifts: Array) -> Array:
        """W between the nodes."""
        changes = zip(self.curvatures, self._at_sites(shifts), strict=True)
        return self.posterior.gathered(self.point, [curvature.apply(change) for curvature, change in changes])

    def apply(self, direction: Position) -> Position:
        result = self.posterior.pulled(self.point, self.resistance(self.shifts(direction)))
        return result | ({"noise": self.noise * direction["noise"]} if self.noise.size else {})

    def _coloured(self, whites: Sequence[Array]) -> Position:
        forces = [curvature.root(white) for curvature, white in zip(self.curvatures, whites[:-1], strict=True)]
        result = self.posterior.pulled(self.point, self.posterior.gathered(self.point, forces, power=0.5))
        return result | ({"noise": self.noise**0.5 * whites[-1]} if self.noise.size else {})

    def draw(self, rng: np.random.Generator) -> Position:
        return self._coloured([self.device.normal(rng, shape) for shape in self.shapes])

    def root(self, weights: Array) -> Position:
        parts = self.device.xp.split(weights, np.cumsum([math.prod(shape) for shape in self.shapes[:-1]]).tolist())
        return self._coloured([part.reshape(shape) for part, shape in zip(parts, self.shapes, strict=True)])

    @functools.cached_property
    def _transposed_roots(self) -> list[Array]:
        xp, found = self.device.xp, []
        for (weight, _), curvature in zip(self.posterior.terms, self.curvatures, strict=True):
            units = xp.eye(math.prod(curvature.noise_shape), dtype=np.float32).reshape(-1, *curvature.noise_shape)
            found.append(weight**0.5 * xp.stack([curvature.root(unit).ravel() for unit in units]))
        return found

    def root_adjoint(self, direction: Position) -> Array:
        changes = zip(self._transposed_roots, self._at_sites(self.shifts(direction)), strict=True)
        noise = self.noise**0.5 * direction.get("noise", self.noise)
        return self.device.concatenate([*(root @ change.ravel() for root, change in changes), noise])

    def landing(self, point: np.ndarray) -> tuple[np.ndarray, list[Position]]:
        to_point = interpolation(self.posterior.control, point[None], self.device)
        forces = [to_point.adjoint(self.device.asarray(row[:, None])) for row in self.point.to_moving]
        unmoved = {"noise": 0 * self.noise} if self.noise.size else {}
        slopes = [self.posterior.pulled(self.point, force) | unmoved for force in forces]
        return self.point.warp.to_moving(point[None])[0], slopes

    def at(self, points: np.ndarray, directions: Iterable[Position]) -> tuple[np.ndarray, np.ndarray]:
        to_points, host = interpolation(self.posterior.control, points, self.device), self.device.to_host
        changes = [self.point.to_moving @ host(to_points.apply(self.shifts(each))) for each in directions]
        return self.point.warp.to_moving(points).T, np.array(changes)

    def simplified(self, required: bool) -> Simplified | None:
        from priorwarp.inference.banded import Banded

        field, voxels = self.posterior.field, sum(site.size for site in self.sites if isinstance(site, Grid))
        is_large = voxels > MOST_SOLVED
        if self.rank is not None:
            is_large = self.rank > MOST_DENSE and self.posterior.control.size > MOST_NODES
        if field is None or not (required or (is_large and field.prior.factor.size > MOST_DENSE)):
            return None
        return Banded(self, field)
