"""Posterior draws of the map, as a run keeps them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_LEVELS = 127


@dataclass(frozen=True, eq=False)
class Draws:
    """Each is a change d of the estimate's displacement u, so that its map is pose(x + u(x) + d(x)).

    d includes the change of the pose. It is rounded to a byte, in 127ths of that entry's largest change.
    """

    codes: np.ndarray
    """int8, shaped (draws, dim, *control.shape). Any first few come evenly from all chains and from all their length."""
    steps: np.ndarray
    """What one unit of each entry's code is, in steps of the control grid."""
    spread: np.ndarray
    """The standard deviation of each node's position in the moving space, in mm, over all draws, kept or not."""

    @classmethod
    def of(cls, changes: Sequence[np.ndarray], less: np.ndarray, spread: np.ndarray) -> "Draws":
        """From changes, each shaped (dim, *control.shape), from which `less` is subtracted."""
        largest = np.full(less.shape, 1e-20, np.float32)
        for change in changes:
            np.maximum(largest, np.abs(change - less), out=largest)
        steps, codes = largest / _LEVELS, np.empty((len(changes), *less.shape), np.int8)
        for code, change in zip(codes, changes, strict=True):
            np.rint((change - less) / steps, out=code, casting="unsafe")
        return cls(codes, steps, spread)

    def __len__(self) -> int:
        return len(self.codes)

    def change(self, index: int) -> np.ndarray:
        return self.codes[index] * self.steps
