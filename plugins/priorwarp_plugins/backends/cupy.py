import contextlib
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pydantic

from priorwarp import Backend, Device, ExperimentError
from priorwarp.loops import Array, Loop

_BLOCK = 128
_MANY = 4096
"""Fewer random numbers are quicker to copy than to make a generator for."""
_NO_DEVICE = 100
"""CUDA's cudaErrorNoDevice."""
_INSTALL = "Run `pip install 'priorwarp[cuda13]'`, or `[cuda12]` for drivers before 580."
_OR = "Or use `--backend cpu`."


class CuPy(Backend):
    """An NVIDIA GPU. Sums of atomic additions come in any order, so results differ slightly from run to run."""

    device: pydantic.NonNegativeInt = 0
    """Which GPU, counted among those that CUDA_VISIBLE_DEVICES leaves."""
    threads: pydantic.PositiveInt | None = None
    """For what stays on the processor."""

    def _module(self) -> Any:
        try:
            import cupy
        except ImportError as error:
            raise ExperimentError(f"CuPy cannot be imported ({str(error).strip():.200}). {_INSTALL} {_OR}") from None
        try:
            count = cupy.cuda.runtime.getDeviceCount()
        except RuntimeError as error:
            if getattr(error, "status", None) != _NO_DEVICE:
                raise ExperimentError(
                    f"CuPy finds no NVIDIA driver that suits it ({error}). Install or update the driver until "
                    f"`nvidia-smi` runs and shows a CUDA version no older than CuPy's. {_OR}"
                ) from None
            count = 0
        if self.device >= count:
            raise ExperimentError(
                f"There is no GPU number {self.device}: the driver shows {count}. "
                f"Check `nvidia-smi` and CUDA_VISIBLE_DEVICES. {_OR}"
            )
        try:
            with cupy.cuda.Device(self.device):
                cupy.eye(2) @ cupy.eye(2)
        except (ImportError, OSError, RuntimeError) as error:
            raise ExperimentError(f"CuPy lacks a CUDA library ({str(error).strip():.200}). {_INSTALL} {_OR}") from None
        return cupy

    @contextlib.contextmanager
    def start(self) -> Iterator[Device]:
        cupy = self._module()
        with (
            Backend.build({"type": "cpu", "threads": self.threads}).start() as host,
            cupy.cuda.Device(self.device) as card,
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", "cupyx.jit.* is experimental", FutureWarning)
            warnings.filterwarnings("ignore", "Decorator", RuntimeWarning)
            try:
                yield GPU(cupy, host)
            except cupy.cuda.memory.OutOfMemoryError as error:
                raise ExperimentError(
                    f"The GPU's {card.mem_info[1] / 1e9:.1f} GB do not suffice: at least "
                    f"{(error._size + error._total) / 1e9:.1f} GB were needed. Set a larger `pyramid.spacing`. {_OR}"
                ) from None


class GPU(Device):
    def __init__(self, xp: Any, host: Device) -> None:
        self.xp, self._host = xp, host

    @property
    def host(self) -> Device:
        return self._host

    def to_host(self, array: Array) -> np.ndarray:
        return self.xp.asnumpy(array)

    def normal(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        if math.prod(shape) < _MANY:
            return super().normal(rng, shape)
        return self.xp.random.default_rng(int(rng.integers(2**63))).standard_normal(shape, dtype=np.float32)

    def held_bytes(self) -> float | None:
        return self.xp.get_default_memory_pool().total_bytes()

    def in_parts(self, task: Callable[[slice], Any], length: int, cost: float) -> Sequence[Any]:
        return [task(slice(0, length))]

    def elementwise(self, operation: Any, a: Array, b: Array | float, out: Array | None = None) -> Array:
        if isinstance(b, float) or a.shape == b.shape:
            return operation(a, b, out=out)
        result = self.empty(a.shape) if out is None else out
        operation(a.reshape(-1, b.size), b.reshape(-1), out=result.reshape(-1, b.size))
        return result

    def dots(self, rows: Array, vector: Array) -> np.ndarray:
        """One row's products are added in float64. Many rows go to cuBLAS, whose sums are taken as trees."""
        if len(rows) == 1:
            return np.array([self.total(rows[0] * vector)])
        return self.to_host(rows @ vector).astype(np.float64)

    def launch(self, loop: Loop, shape: tuple[int, ...], *arguments: Any, reach: int = 0) -> None:
        values = []
        for argument, (dtype, ndim) in zip(arguments, loop.signature, strict=True):
            # cupyx.jit would compile for whatever it is given, where the CPU back end refuses.
            if ndim and (argument.dtype, argument.ndim, argument.flags.c_contiguous) != (dtype, ndim, True):
                raise TypeError(f"{loop.function.__name__} expects C-contiguous {dtype.__name__} with {ndim} axes")
            values.append(argument if ndim else dtype(argument))
        if count := math.prod(shape):
            self._start(loop, (np.uint32(count), np.uint32(shape[1]), np.uint32(shape[2]), *values))

    def _start(self, loop: Loop, arguments: tuple[Any, ...]) -> None:
        from priorwarp_plugins.backends.cuda import kernel

        kernel(loop)((-(-int(arguments[0]) // _BLOCK),), (_BLOCK,), arguments)
