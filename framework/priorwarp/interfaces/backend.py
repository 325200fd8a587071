"""Where arrays live and loops run."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar

import numpy as np

from priorwarp.loops import Array, Loop
from priorwarp.plugin.component import Component

_RUN = 1024


class Device(ABC):
    """A started back end. Its arrays are C-contiguous float32 unless a method says otherwise."""

    xp: Any
    """The array namespace: NumPy, or one that imitates it."""

    @property
    def host(self) -> "Device":
        """The one whose arrays are NumPy's, for work that stays on the processor."""
        return self

    @property
    def is_host(self) -> bool:
        return self.host is self

    def asarray(self, values: Any) -> Array:
        return self.xp.ascontiguousarray(self.xp.asarray(values, dtype=np.float32))

    def empty(self, shape: tuple[int, ...]) -> Array:
        return self.xp.empty(shape, dtype=np.float32)

    def zeros(self, shape: tuple[int, ...]) -> Array:
        return self.xp.zeros(shape, dtype=np.float32)

    def normal(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """Standard normal numbers, which the generator alone decides."""
        return self.asarray(rng.standard_normal(shape, np.float32))

    def held_bytes(self) -> float | None:
        """How much memory it holds, if it has memory of its own."""
        return None

    def concatenate(self, vectors: Sequence[Array]) -> Array:
        return self.xp.concatenate(vectors, out=self.empty((sum(vector.size for vector in vectors),)))

    def total(self, values: Array) -> float:
        """The sum of an array, accumulated in float64."""
        return float(values.sum(dtype=np.float64))

    def elementwise(self, operation: Any, a: Array, b: Array | float, out: Array | None = None) -> Array:
        """A binary ufunc, such as `xp.add`, on all cores. `b` is a number, or shaped like the last axes of `a`."""
        result = self.empty(a.shape) if out is None else out
        if isinstance(b, float):
            b = self.xp.broadcast_to(self.xp.asarray(b, dtype=np.float32), (a.size,))
        rows, row, target = a.reshape(-1, b.size), b.reshape(-1), result.reshape(-1, b.size)
        self.in_parts(lambda part: operation(rows[:, part], row[part], out=target[:, part]), b.size, a.size)
        return result

    def dots(self, rows: Array, vector: Array) -> np.ndarray:
        """The product of a wide matrix and a vector, on the host. Short runs are summed, then added in float64."""
        runs, length = vector.size // _RUN, vector.size - vector.size % _RUN
        total = (rows[:, length:] @ vector[length:]).astype(np.float64)
        if runs:
            left = rows[:, :length].reshape(len(rows), runs, _RUN).transpose(1, 0, 2)
            right = vector[:length].reshape(runs, _RUN, 1)
            for sums in self.in_parts(lambda part: left[part] @ right[part], runs, rows.size / 4):
                total += sums.sum(axis=(0, 2), dtype=np.float64)
        return self.to_host(total)

    def dot(self, a: Array, b: Array) -> float:
        """The sum of a * b, whose rounding error does not grow with the size."""
        return float(self.dots(a.reshape(1, -1), b.reshape(-1))[0])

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

    def apart(
        self,
        job: Callable[[int, Callable[[float], None]], Any],
        count: int,
        advance: Callable[[float], None] = lambda share: None,
    ) -> list[Any]:
        """The results of long, independent jobs, which may run in other processes and so must change nothing shared.

        Each gets its number, and a function to tell how far it is. `advance` hears how far they all are.
        """
        return [job(n, lambda share, n=n: advance((n + share) / count)) for n in range(count)]  # type: ignore[misc]


class Backend(Component):
    kind: ClassVar[str] = "backends"

    @abstractmethod
    def start(self) -> AbstractContextManager[Device]:
        """Acquire the hardware for the length of a `with` block, or raise an error that says why not."""
