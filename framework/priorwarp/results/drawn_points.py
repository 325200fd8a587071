"""Points under the posterior draws."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from priorwarp.geometry.points import Points
from priorwarp.geometry.warp import Warp
from priorwarp.results.draws import Draws


def drawn_shifts(warp: Warp, draws: Draws, count: int, points: np.ndarray) -> np.ndarray:
    """How far each draw takes fixed points (n, dim) from where the estimate does: (count, n, dim), in mm.

    Only the corners of the points' cells are decoded.
    """
    last = np.array(warp.control.shape) - 1
    index = np.clip(warp.control.to_index(points), 0, last)
    low = index.astype(int)
    changes = np.zeros((count, *points.T.shape))
    for corner in itertools.product((0, 1), repeat=warp.control.dim):
        weights = np.where(corner, index - low, 1 - (index - low)).prod(axis=1)
        nodes = (..., *np.minimum(low + corner, last).T)
        changes += draws.codes[:count][nodes] * (draws.steps[nodes] * weights)
    return changes.mT @ (warp.pose[:-1, :-1] @ warp.control.axes).T


@dataclass(frozen=True, eq=False)
class PointDraws:
    """Where some points lie under each posterior draw. Indexing gives one draw's `Points`."""

    coordinates: np.ndarray
    """(draws, n, 3) in RAS mm."""
    labels: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.coordinates)

    def __getitem__(self, draw: int) -> Points:
        return Points(self.coordinates[draw], self.labels)

    def __iter__(self) -> Iterator[Points]:
        return map(self.__getitem__, range(len(self)))
