"""Where arrays live and loops run."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar

import numpy as np

from priorwarp.loops import Array, Loop
from priorwarp.plugin.component import Component


class Device(ABC):
    """A started back end. Its arrays are C-contiguous float32 unless a method says otherwise."""

    xp: Any
    """The array namespace: NumPy, or one that imitates it."""

    def asarray(self, values: Any) -> Array:
        return self.xp.ascontiguousarray(self.xp.asarray(values, dtype=np.float32))

    def empty(self, shape: tuple[int, ...]) -> Array:
        return self.xp.empty(shape, dtype=np.float32)

    def zeros(self, shape: tuple[int, ...]) -> Array:
        return self.xp.zeros(shape, dtype=np.float32)

    def total(self, values: Array) -> float:
        """The sum of an array, accumulated in float64."""
        return float(values.sum(dtype=np.float64))

    @abstractmethod
    def dot(self, a: Array, b: Array) -> float:
        """The sum of a * b, whose rounding error does not grow with the size."""

    @abstractmethod
    def to_host(self, array: Array) -> np.ndarray: ...

    @abstractmethod
    def launch(self, loop: Loop, shape: tuple[int, ...], *arguments: Any, reach: int = 0) -> None:
        """Run a loop for every index of a three-axis box.

        Two points whose `i` differ by more than `reach` must not `accumulate` into the same entry.
        """

    @abstractmethod
    def in_parts(self, task: Callable[[slice], Any], length: int, cost: float) -> Sequence[Any]:
        """Call `task` on slices that cover range(length), perhaps at once, and return the results in order.

        `cost` is about the number of array elements that the whole job reads and writes.
        """


class Backend(Component):
    kind: ClassVar[str] = "backends"

    @abstractmethod
    def start(self) -> AbstractContextManager[Device]:
        """Acquire the hardware for the length of a `with` block, or raise an error that says why not."""
