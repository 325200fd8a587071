"""Whether a mesh lies where it should, and whether the frame of its file is why not."""

import numpy as np

from priorwarp.files.frames import FLIP
from priorwarp.geometry.image import Space

READ_AS_LPS = "A mesh file is read as LPS unless it is marked SPACE=RAS."
_SAMPLE = 20_000


def _share_inside(points: np.ndarray, space: Space) -> float:
    return float(space.grid.contains(space.from_world(points)[:, : space.dim]).mean())


def misplacement(points: np.ndarray, space: Space, name: str, place: str = "its image") -> str | None:
    """What to tell the user if most points (n, 3) miss a space, else None. In 2-D, heights are ignored."""
    sample = points[:: len(points) // _SAMPLE + 1]
    inside = _share_inside(sample, space)
    if inside >= 0.5:
        return None
    swapped = _share_inside(sample @ FLIP[:3, :3], space)
    found = f"{name}: {f'only {100 * inside:.2g}%' if inside else 'none'} of it lies inside {place}."
    if swapped < max(0.5, 2 * inside):
        return f"{found} Swapping RAS and LPS would not mend that."
    return f"{found} With RAS and LPS swapped, {swapped:.0%} would. {READ_AS_LPS}"
