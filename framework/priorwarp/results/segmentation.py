"""What a closed surface encloses in the image to which it was fitted."""

from dataclasses import replace

import numpy as np

from priorwarp.geometry.image import Image
from priorwarp.geometry.outline import enclosed
from priorwarp.geometry.surface import Surface
from priorwarp.geometry.warp import Warp
from priorwarp.results.draws import Draws
from priorwarp.results.fitted import FittedSurface
from priorwarp.warning import Doubt, warn

MOST_DRAWS = 128
"""That go into the probability."""


def volume(surface: Surface, points: np.ndarray) -> float:
    """Within a closed surface whose vertices are at `points`, by the divergence theorem. In 2-D, the area."""
    device, dim = surface.device, points.shape[1]
    moved = device.asarray((points - points.mean(axis=0)).T)
    first = moved[:, device.xp.asarray(surface.cells[:, 0])]
    return device.total(surface.outward * surface.normals(moved) * first) / (2 * dim)


def segmented(shown: FittedSurface, surface: Surface, image: Image, warp: Warp, draws: Draws | None) -> FittedSurface:
    """With the image, its labels and, if there are draws, their probability."""
    space, device = image.space, warp.device

    def inside(change: np.ndarray | float) -> np.ndarray:
        drawn = replace(warp, displacement=warp.displacement + device.asarray(change))
        return enclosed(surface, drawn.on(surface.points, space.grid.inverse), space)

    if (share := space.grid.contains(warp.to_moving(surface.points)) @ surface.shares) < 0.9:
        warn(
            Doubt(
                f"{1 - share:.0%} of the fitted surface lies outside {image.name}. Does that show the whole structure?"
            )
        )
    shown = replace(shown, image=image, labels=Image(inside(0.0).astype(np.uint8), image.affine, "the labels"))
    if draws is None:
        return shown
    count, votes = min(len(draws), MOST_DRAWS), np.zeros(space.shape, np.float32)
    for number in range(count):
        votes += inside(draws.change(number))
    return replace(shown, probability=Image(votes / count, image.affine, "the probability"))
