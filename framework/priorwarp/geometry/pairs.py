"""Landmarks that correspond, in the working coordinates of their images."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from priorwarp.errors import InputError
from priorwarp.geometry.grid import transformed


def noise_covariances(noise: ArrayLike, count: int, dim: int) -> np.ndarray:
    """(count, dim, dim), from a standard deviation, one for each point, or the covariances themselves."""
    noise = np.asarray(noise, dtype=float)
    if noise.shape in ((), (count,)) and (np.isfinite(noise) & (noise >= 0)).all():
        return np.multiply.outer(np.broadcast_to(noise**2, count), np.eye(dim))
    is_symmetric = noise.shape == (count, dim, dim) and np.isfinite(noise).all() and np.allclose(noise, noise.mT)
    if is_symmetric and np.linalg.eigvalsh(noise).min() >= -1e-9 * np.abs(noise).max():
        return noise
    raise InputError(
        f"noise: expected a standard deviation of 0 or more, {count} of them, or semi-definite covariances of shape "
        f"{(count, dim, dim)}; found {noise.tolist()!r:.80}."
    )


@dataclass(frozen=True, eq=False)
class Pairs:
    """Points (n, dim) of the fixed image, their partners in the moving one, and each one's covariance (n, dim, dim)."""

    fixed: np.ndarray
    moving: np.ndarray
    fixed_noise: np.ndarray
    moving_noise: np.ndarray
    labels: tuple[str, ...]

    @classmethod
    def joined(cls, sets: "list[Pairs]") -> "Pairs | None":
        if not sets:
            return None
        columns = zip(*((s.fixed, s.moving, s.fixed_noise, s.moving_noise) for s in sets), strict=True)
        fixed, moving, fixed_noise, moving_noise = map(np.concatenate, columns)
        return cls(fixed, moving, fixed_noise, moving_noise, tuple(label for s in sets for label in s.labels))

    def noise(self, pose: np.ndarray) -> np.ndarray:
        """The covariance of each pair's residual, in the moving space."""
        return self.moving_noise + pose[:-1, :-1] @ self.fixed_noise @ pose[:-1, :-1].T

    def loosened(self, least: float) -> "Pairs":
        """With a standard deviation of at least this in every direction."""
        variances, directions = np.linalg.eigh(self.fixed_noise + self.moving_noise)
        lacking = directions * np.maximum(least**2 - variances, 0)[:, None] @ directions.mT
        return replace(self, moving_noise=self.moving_noise + lacking)

    def observations(self, pose: np.ndarray, is_flow: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where the field is seen under a pose, its values there, and their covariances.

        A flow's velocity is taken to equal the displacement half way along it, which is the midpoint rule.
        """
        back = np.linalg.inv(pose)
        shifts, noise = (
            transformed(back, self.moving) - self.fixed,
            back[:-1, :-1] @ self.noise(pose) @ back[:-1, :-1].T,
        )
        return self.fixed + shifts / 2 * is_flow, shifts, noise
