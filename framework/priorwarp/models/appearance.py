"""What images look like across a model's surface."""

import functools
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from priorwarp.errors import InputError

if TYPE_CHECKING:
    from priorwarp.files.trees import Tree

GROUP = "priorwarp/appearance"
FORMAT_VERSION = 1
SAMPLES, SCALES = 9, 4
FINEST, COARSEST = 1 / 80, 1 / 10
"""Steps along a profile, as shares of the shape's size."""


def steps_for(size: float, voxel: float) -> np.ndarray:
    """`Appearance.steps` for a shape of this size. The finest is at least a voxel."""
    finest = max(FINEST * size, voxel)
    return np.geomspace(finest, max(COARSEST * size, 2 * finest), SCALES)


@dataclass(frozen=True, eq=False, repr=False)
class Appearance:
    """At each of several scales, a Gaussian for the profile that `ProfileReader` reads at each of some cells."""

    cells: np.ndarray
    """(profiles, dim): vertex numbers of the reference, wound outwards."""
    counts: np.ndarray
    """What each profile counts for. Neighbours are far from independent, so that is less than 1."""
    steps: np.ndarray
    """For each scale, finest first, the distance between a profile's samples in mm."""
    means: np.ndarray
    """(scales, profiles, samples), from the inside out."""
    covariances: np.ndarray
    """(scales, profiles, samples, samples)"""

    @functools.cached_property
    def whitening(self) -> np.ndarray:
        """Matrices W with WᵀW the inverse of each covariance."""
        return np.linalg.inv(np.linalg.cholesky(self.covariances.astype(float)))

    def check(self, vertices: int, dim: int, name: str) -> None:
        shape = *self.steps.shape, *self.counts.shape, *self.means.shape[2:]
        is_sound = (
            self.means.ndim == 3
            and self.means.size
            and (self.cells.shape, self.means.shape) == ((*self.counts.shape, dim), shape)
            and self.covariances.shape == (*shape, shape[-1])
            and self.cells.dtype.kind in "iu"
            and 0 <= self.cells.min() <= self.cells.max() < vertices
            and np.diff(np.sort(self.cells, axis=1), axis=1).all()
            and np.ptp(self.means, axis=(1, 2)).all()
            and all(np.isfinite(getattr(self, each.name)).all() for each in fields(self))
            and min(self.counts.min(), self.steps.min(), np.linalg.eigvalsh(self.covariances).min()) > 0
        )
        if not is_sound:
            raise InputError(f"{name}: its intensity profiles are damaged, or are not those of its surface.")

    def write(self, file: Any) -> None:
        """To an open HDF5 file."""
        arrays = {each.name: getattr(self, each.name) for each in fields(self)}
        file.create_group(GROUP).update(arrays, formatVersion=np.int32(FORMAT_VERSION))

    @classmethod
    def read(cls, tree: "Tree", name: str) -> "Appearance | None":
        from priorwarp.files.statismo import array

        if (version := tree(f"{GROUP}/formatVersion")) is None:
            return None
        if version[()] != FORMAT_VERSION:
            raise InputError(
                f"{name} has profiles of format {version[()]}, and this priorwarp reads {FORMAT_VERSION}. Upgrade it."
            )
        return cls(**{each.name: array(tree, f"{GROUP}/{each.name}") for each in fields(cls)})
