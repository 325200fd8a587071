"""Turns per-point loops into CUDA kernels, with cupyx.jit."""

import functools
import linecache
from typing import Any

import cupy
import numpy as np
from cupyx import jit
from cupyx.jit import _cuda_types

from priorwarp.loops import Loop, accumulate, rebuilt

# CuPy's tuple type has no hash, which is all that keeps tuples from being passed to functions.
_cuda_types.Tuple.__hash__ = lambda self: hash(str(self))

# cupyx.jit takes no *arguments, so each loop gets a kernel of its own. Neighbouring threads take neighbouring k.
_KERNEL = """def kernel(count, rows, columns, {names}):
    n = whole(jit.grid(1))
    if n < count:
        line = whole(n // columns)
        point(whole(line // rows), whole(line % rows), whole(n % columns), {names})
"""


def _atomic(array: Any, index: Any, value: Any) -> None:
    jit.atomic_add(array, index, value)


@functools.cache
def _on_device(function: Any) -> Any:
    copy = rebuilt(_atomic if function is accumulate else function, _on_device)
    copy.__globals__["np"] = cupy
    return jit.rawkernel(device=True)(copy)


def kernel_function(loop: Loop) -> Any:
    """Of (count, rows, columns, *arguments), for one thread."""
    source = _KERNEL.format(names=", ".join(f"a{n}" for n in range(len(loop.signature))))
    # cupyx.jit reads a function's source.
    name = f"<{loop.function.__module__}.{loop.function.__qualname__}>"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    scope = {"jit": jit, "point": _on_device(loop.function), "whole": np.uint32}
    exec(compile(source, name, "exec"), scope)
    return scope["kernel"]


@functools.cache
def kernel(loop: Loop) -> Any:
    return jit.rawkernel()(kernel_function(loop))
