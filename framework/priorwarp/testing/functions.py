"""What the checks of densities share: calls that must have no side effects, and finite differences."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from priorwarp.interfaces.backend import Device
from priorwarp.testing.search import CheckFailure

_STEPS = (0.02, 0.1, 0.004, 0.0008)
"""Kinks spoil long steps and float32 short ones, so it is enough if one agrees."""
_SLACK = 0.01


def _arrays(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping | tuple):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _arrays(part)
    elif getattr(value, "ndim", 0):
        yield value


class Watch:
    """Calls methods, and fails if one changes its arguments, or the arguments or results of the call before."""

    def __init__(self, name: str, device: Device) -> None:
        self.name, self.device = name, device
        self.held: list[tuple[Any, np.ndarray]] = []

    def _copies(self, value: Any) -> list[tuple[Any, np.ndarray]]:
        return [(array, self.device.to_host(array).copy()) for array in _arrays(value)]

    def __call__(self, method: Callable[..., Any], *arguments: Any) -> Any:
        given = self._copies(arguments)
        result = method(*arguments)
        for what, held in (("its argument", given), ("an array from an earlier call", self.held)):
            if any(self.device.to_host(array).tobytes() != copy.tobytes() for array, copy in held):
                raise CheckFailure(f"{self.name}: `{method.__name__}` changed {what}.")
        self.held = given + self._copies(result)
        return result


def check_slope(function: Callable[[np.ndarray], float], at: np.ndarray, gradient: np.ndarray, fault: str) -> None:
    """A gradient matches central differences to about 1%: uphill, which tests its size, and in random directions."""
    if gradient.shape != at.shape or not np.isfinite(gradient).all():
        raise CheckFailure(f"{fault}: expected finite numbers of shape {at.shape}, found shape {gradient.shape}.")
    first, *others = np.random.default_rng(0).uniform(0.5, 1, (3, *at.shape))
    signs = np.random.default_rng(1).choice([-1, 1], (2, *at.shape))
    for direction in (np.sign(gradient) * first, *(signs * others)):
        expected, found = (gradient * direction).sum(), []
        for step in _STEPS:
            found.append((function(at + step * direction) - function(at - step * direction)) / (2 * step))
            if abs(found[-1] - expected) <= _SLACK * (abs(expected) + np.linalg.norm(gradient)):
                break
        else:
            raise CheckFailure(f"{fault}: it gives the slope {expected:.5g}, and finite differences {found[0]:.5g}.")
