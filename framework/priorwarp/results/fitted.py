"""What a run on surfaces found."""

from dataclasses import dataclass

import numpy as np

from priorwarp.geometry.image import Image
from priorwarp.geometry.mesh import Mesh


@dataclass(frozen=True, eq=False)
class FittedSurface:
    """A mesh fitted to another mesh, or to an image. Everything is in RAS mm."""

    fixed: Mesh
    aligned: Mesh
    """`fixed` under the pose alone."""
    fitted: Mesh
    moving: Mesh | None
    """None for a fit to an image."""
    distances: np.ndarray | None
    """From each fitted vertex to the moving surface."""
    spread: np.ndarray | None
    """The posterior standard deviation of each fitted vertex. None without draws."""
    image: Image | None = None
    labels: Image | None = None
    """On the image's grid: 1 inside the fitted surface, and 0 elsewhere."""
    probability: Image | None = None
    """On the image's grid: the posterior probability of lying inside."""
