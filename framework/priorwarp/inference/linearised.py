"""The posterior's Gauss-Newton approximation about one position."""

import numpy as np

from priorwarp.compute.linear import mix
from priorwarp.inference.posterior import Posterior
from priorwarp.interfaces.prior import Position
from priorwarp.interfaces.sampler import Information
from priorwarp.loops import Array


class Linearised(Information):
    """Jᵀ W J, with J the map's derivative at the likelihoods' sites and W their curvature. See `Point` for shifts."""

    def __init__(self, posterior: Posterior, position: Position) -> None:
        self.posterior, self.device, self.point = posterior, posterior.device, posterior.at(position)
        evaluators = posterior.evaluators(position)
        self.curvatures = [each.curvature(posterior.positions(self.point, n)) for n, each in enumerate(evaluators)]
        self.moved = posterior.indices + self.point.warp.displacement
        self.noise = posterior.noise_information()

    def shifts(self, direction: Position) -> Array:
        device, field, deformation = self.device, self.posterior.field, self.point.deformation
        parts = [deformation.apply(field.change(direction["coefficients"]))] if field and deformation else []
        if self.posterior.pose.size:
            matrix = np.tensordot(device.to_host(direction["pose"]), self.point.pose_shifts(), 1)
            parts.append(mix(matrix[:, :-1], self.moved, device))
            parts[-1] += device.asarray(matrix[:, -1]).reshape(-1, *(1,) * len(matrix))
        return parts[0] if len(parts) == 1 else device.elementwise(device.xp.add, parts[0], parts[1], out=parts[0])

    def resistance(self, shifts: Array) -> Array:
        """W between the nodes."""
        posterior, forces = self.posterior, []
        for (_, evaluator), to_site, curvature in zip(
            posterior.terms, posterior.to_sites, self.curvatures, strict=True
        ):
            to_frame = evaluator.site.frame[:-1, :-1] @ self.point.to_moving
            forces.append(curvature.apply(to_site.apply(mix(to_frame, shifts, self.device))))
        return posterior.gathered(self.point, forces)

    def apply(self, direction: Position) -> Position:
        result = self.posterior.pulled(self.point, self.resistance(self.shifts(direction)))
        return result | ({"noise": self.noise * direction["noise"]} if self.noise.size else {})

    def draw(self, rng: np.random.Generator) -> Position:
        def white(shape: tuple[int, ...]) -> Array:
            return self.device.asarray(rng.standard_normal(shape, np.float32))

        forces = [curvature.root(white(curvature.noise_shape)) for curvature in self.curvatures]
        result = self.posterior.pulled(self.point, self.posterior.gathered(self.point, forces, power=0.5))
        return result | ({"noise": self.noise**0.5 * white(self.noise.shape)} if self.noise.size else {})
