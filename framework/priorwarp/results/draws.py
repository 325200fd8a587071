"""Posterior draws of the map, as a run keeps them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from priorwarp.interfaces.backend import Device

_LEVELS = 127


@dataclass(frozen=True, eq=False)
class Draws:
    """Each is a change d of the estimate's displacement u, so that its map is pose(x + u(x) + d(x)).

    d includes the change of the pose. It is rounded to a byte, in 127ths of that entry's largest change.
    """

    codes: np.ndarray
    """int8, shaped (draws, dim, *control.shape). Any first few are spread over the chains and along them."""
    steps: np.ndarray
    """What one unit of each entry's code is, in steps of the control grid."""
    spread: np.ndarray
    """The standard deviation of each node's position in the moving space, in mm, over all draws, kept or not."""

    @classmethod
    def of(
        cls, changes: Sequence[np.ndarray], less: np.ndarray, to_steps: np.ndarray, spread: np.ndarray, device: Device
    ) -> "Draws":
        """Each d is the matrix `to_steps` times (change - less)."""
        codes, steps = np.empty((len(changes), *less.shape), np.int8), np.empty(less.shape, np.float32)

        def encode(planes: slice) -> None:
            for n in range(planes.start, planes.stop):
                stack = np.array([change[:, n] for change in changes], np.float32) - less[:, n]
                stack = (to_steps.astype(np.float32) @ stack.reshape(*stack.shape[:2], -1)).reshape(stack.shape)
                steps[:, n] = np.maximum(np.abs(stack).max(axis=0), 1e-20) / _LEVELS
                np.rint(stack / steps[:, n], out=codes[:, :, n], casting="unsafe")

        device.in_parts(encode, less.shape[1], codes.size)
        return cls(codes, steps, spread)

    def __len__(self) -> int:
        return len(self.codes)

    def change(self, index: int) -> np.ndarray:
        return self.codes[index] * self.steps
