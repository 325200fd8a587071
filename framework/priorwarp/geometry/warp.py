"""A fitted map, free of the components that made it."""

from dataclasses import dataclass

import numpy as np

from priorwarp.compute.linear import mix
from priorwarp.compute.sampling import interpolation, lattice
from priorwarp.geometry.grid import Grid, transformed
from priorwarp.geometry.inverse import preimages
from priorwarp.geometry.jacobian import determinants
from priorwarp.interfaces.backend import Device
from priorwarp.loops import Array


@dataclass(frozen=True, eq=False)
class Warp:
    """φ(x) = pose(x + u(x)), from fixed to moving working coordinates.

    u is linear between the nodes of a control grid, and holds its edge values beyond them.
    """

    pose: np.ndarray
    """A homogeneous matrix."""
    control: Grid
    displacement: Array
    """u, shaped (dim, *control.shape), in steps of the control grid."""
    device: Device

    @classmethod
    def of_pose(cls, pose: np.ndarray, fixed: Grid, device: Device) -> "Warp":
        control = fixed.corners()
        return cls(pose, control, device.zeros((control.dim, *control.shape)), device)

    def on_host(self) -> "Warp":
        return Warp(self.pose, self.control, self.device.to_host(self.displacement), self.device.host)

    def nodes(self, frame: np.ndarray, less: np.ndarray | None = None) -> Array:
        """`frame` φ(x) - `less` x at the control nodes, for homogeneous matrices. Components come first.

        Subtracting the matrices, and not their results, keeps float32 exact far from the origin.
        """
        affine = frame @ self.pose @ self.control.affine
        values = mix(affine[:-1, :-1], self.displacement, self.device)
        if less is not None:
            affine = affine - less @ self.control.affine
        undeformed = lattice(self.control.shape, affine, self.device)
        return self.device.elementwise(self.device.xp.add, values, undeformed, out=values)

    def on(self, where: Grid | np.ndarray, frame: np.ndarray, less: np.ndarray | None = None) -> Array:
        """The same on a parallel grid or at points, which must lie within the control grid."""
        return interpolation(self.control, where, self.device).apply(self.nodes(frame, less))

    def reversed(self) -> "Warp":
        """The same map on `control.reversed()`."""
        flipped = self.displacement[::-1].transpose(0, *range(self.control.dim, 0, -1))
        return Warp(self.pose, self.control.reversed(), self.device.asarray(flipped), self.device)

    def to_moving(self, points: np.ndarray) -> np.ndarray:
        """φ at points (n, dim)."""
        u = self.device.to_host(interpolation(self.control, points, self.device).apply(self.displacement))
        return transformed(self.pose, points + u.T @ self.control.axes.T)

    def to_fixed(self, points: np.ndarray) -> np.ndarray:
        """φ⁻¹ at points (n, dim)."""
        targets = self.control.to_index(transformed(np.linalg.inv(self.pose), points))
        found, _ = preimages(self.displacement, self.device.asarray(targets.T), self.device)
        return self.control.to_world(self.device.to_host(found).T)

    def inverse_on(self, grid: Grid, frame: np.ndarray) -> tuple[Array, Array]:
        """`frame` ∘ φ⁻¹ at the voxels of any grid in moving space, and each one's residual in control steps."""
        targets = lattice(grid.shape, np.linalg.inv(self.pose @ self.control.affine) @ grid.affine, self.device)
        found, residuals = preimages(self.displacement, targets, self.device)
        affine = frame @ self.control.affine
        positions = mix(affine[:-1, :-1], found, self.device)
        positions += self.device.asarray(affine[:-1, -1]).reshape(-1, *(1,) * grid.dim)
        return positions, residuals

    def jacobian(self, grid: Grid) -> Array:
        """det ∂φ/∂x on a parallel grid within the control grid, by central differences between its voxels."""
        return determinants(self.on(grid, grid.inverse, less=grid.inverse), self.device)
