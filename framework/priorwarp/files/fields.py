"""Vector fields as ITK, ANTs and greedy read them: NIfTI of intent 1007, float32, in LPS mm."""

from pathlib import Path

import numpy as np

from priorwarp.files import nifti
from priorwarp.geometry.image import Space


def write_field(path: Path, vectors: np.ndarray, space: Space, flat: bool) -> None:
    """Write LPS vectors shaped (3, *reversed grid shape). If `flat`, as a 2-D field, which drops their z."""
    affine, data = space.full_affine, vectors.T.reshape((*space.shape3, 1, 3), order="F")
    if flat:
        data = data[..., :2]
    elif space.shape3[2] == 1:
        # ITK takes a field whose last axis is a singleton for 2-D. With that axis in the middle it stays 3-D.
        affine, data = affine[:, [0, 2, 1, 3]], data.swapaxes(1, 2)
    nifti.write(path, data, affine, intent="vector")
