import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

import numba
import numpy as np
import pydantic
import threadpoolctl

from priorwarp import Backend, Device
from priorwarp.loops import Array, Loop
from priorwarp_plugins.backends.buffers import Buffers
from priorwarp_plugins.backends.compiler import compiled

_GRAIN = 250_000
"""A task touches at least about this many elements; a smaller one is not worth waking a thread for."""
_LOOP_COST = 20
"""A point of a loop takes about as long as touching this many elements."""


class CPU(Backend):
    """NumPy and Numba. Work is cut into parts by its size alone, so the number of threads does not change results."""

    threads: Annotated[int, pydantic.Field(ge=1, le=1024)] | None = None
    """By default, one for each core that the process may use."""

    @contextlib.contextmanager
    def start(self) -> Iterator[Device]:
        threads = self.threads or numba.config.NUMBA_NUM_THREADS
        # Our threads share out the matrix products too. BLAS's own would spin against them between calls.
        with threadpoolctl.threadpool_limits(1, "blas"), ThreadPoolExecutor(threads, "priorwarp") as pool:
            yield _Threads(pool, threads)


def _slices(length: int, cost: float, thinnest: int = 1) -> list[slice]:
    """Even slices of range(length). Their number is a power of two, which suits most numbers of threads."""
    if cost < 2 * _GRAIN:
        return [slice(0, length)]
    most = max(1, min(length // thinnest, int(cost / _GRAIN), 32))
    count = 1 << (most.bit_length() - 1)
    return [slice(*ends) for ends in itertools.pairwise(length * part // count for part in range(count + 1))]


class _Threads(Device):
    xp = np

    def __init__(self, pool: ThreadPoolExecutor, threads: int) -> None:
        self.pool, self.threads, self.buffers = pool, threads, Buffers()
        self.is_worker = False

    def empty(self, shape: tuple[int, ...]) -> Array:
        return self.buffers.take(shape)

    def zeros(self, shape: tuple[int, ...]) -> Array:
        array = self.empty(shape)
        flat = array.reshape(-1)
        self.in_parts(lambda part: flat[part].fill(0), flat.size, flat.size / 2)
        return array

    def _each(self, task: Callable[[slice], Any], parts: list[slice]) -> list[Any]:
        if len(parts) <= 1:
            return list(map(task, parts))
        results: list[Any] = [None] * len(parts)
        queue = enumerate(parts)

        def work() -> None:
            for index, part in queue:
                results[index] = task(part)

        helpers = [self.pool.submit(work) for _ in range(min(self.threads, len(parts)) - 1)]
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        return results

    def in_parts(self, task: Callable[[slice], Any], length: int, cost: float) -> Sequence[Any]:
        return self._each(task, _slices(length, cost))

    def launch(self, loop: Loop, shape: tuple[int, ...], *arguments: Any, reach: int = 0) -> None:
        run = compiled(loop)
        values = [a if ndim else dtype(a) for a, (dtype, ndim) in zip(arguments, loop.signature, strict=True)]
        slabs = _slices(shape[0], _LOOP_COST * loop.cost * shape[0] * shape[1] * shape[2], max(reach, 1))
        # Slabs at least `reach` thick can collide only with their neighbours, so odd and even ones take turns.
        for turn in (slabs[::2], slabs[1::2]) if reach else (slabs,):
            self._each(lambda slab: run(slab.start, slab.stop, shape[1], shape[2], *values), turn)

    def apart(
        self,
        job: Callable[[int, Callable[[float], None]], Any],
        count: int,
        advance: Callable[[float], None] = lambda share: None,
    ) -> list[Any]:
        from priorwarp_plugins.backends.forking import can_fork, forked

        workers = min(count, self.threads)
        if workers < 2 or self.is_worker or not can_fork():
            return super().apart(job, count, advance)

        def begin() -> None:
            self.is_worker, self.threads = True, self.threads // workers
            self.pool = ThreadPoolExecutor(self.threads, "priorwarp")

        return forked(job, count, workers, advance, begin)

    def to_host(self, array: Array) -> np.ndarray:
        return array
