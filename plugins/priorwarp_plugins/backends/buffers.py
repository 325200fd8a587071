"""Reuses large arrays' memory. Fresh pages from the system cost more to touch than most loops spend on them."""

import math
import threading
import weakref

import numpy as np

_SMALL = 32_000


class Buffers:
    def __init__(self) -> None:
        self._free: list[np.ndarray] = []
        self._lock = threading.Lock()

    def take(self, shape: tuple[int, ...]) -> np.ndarray:
        """An uninitialised float32 array, whose memory returns here when it and all its views are gone."""
        size = math.prod(shape)
        if size < _SMALL:
            return np.empty(shape, np.float32)
        with self._lock:
            fits = [(b.size, -place) for place, b in enumerate(self._free) if size <= b.size <= 1.4 * size]
            if fits:
                buffer = self._free.pop(-min(fits)[1])
            else:
                # What has lain unused longest makes room, so that buffers of sizes no longer wanted do not pile up.
                del self._free[:-16]
                buffer = np.empty(size, np.float32)
        # Through a memoryview, this array and not the buffer is what later views keep alive.
        array = np.frombuffer(buffer.data, np.float32, size)
        weakref.finalize(array, self._free.append, buffer).atexit = False
        return array.reshape(shape)
