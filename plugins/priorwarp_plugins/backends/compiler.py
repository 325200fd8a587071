"""Compiles per-point loops with Numba, once for each machine."""

import functools
import hashlib
import logging
import types
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core import caching, event

from priorwarp.loops import Loop, rebuilt

log = logging.getLogger("priorwarp.backends.cpu")

# Loops allocate nothing, so reference counting can go. NaN and infinity keep their meaning.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz", "arcp"}}

_point: Any = None


def _planes(first: int, last: int, rows: int, columns: int, *arguments: Any) -> None:
    """The template of every compiled loop. A copy of it finds its own `_point` in its globals."""
    for i in range(first, last):
        for j in range(rows):
            for k in range(columns):
                _point(np.uint32(i), np.uint32(j), np.uint32(k), *arguments)


@functools.cache
def _inlined(function: Any) -> Any:
    return numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(
        rebuilt(function, _inlined)
    )


def _fingerprint(function: Any) -> str:
    """Changes with the code of a function, its helpers and its constants. Numba's cache watches only one file."""
    code, parts = function.__code__, []
    for name in code.co_names:
        used = function.__globals__.get(name)
        if getattr(used, "priorwarp_inline", False):
            parts.append(_fingerprint(used))
        elif isinstance(used, int | float | tuple | type | np.generic):
            parts.append(repr(used))
    return hashlib.sha256(repr((code.co_code, code.co_consts, code.co_names, parts)).encode()).hexdigest()[:16]


@functools.cache
def _announce() -> None:
    log.info("Compiling for this processor. This happens once: later runs reuse the result.")


class _Announcer(event.Listener):
    def on_start(self, _: Any) -> None:
        _announce()

    def on_end(self, _: Any) -> None:
        pass


class _Cache(caching.FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import its whole compiler, and SciPy with it: a quarter of a small run. Loops need neither.
        return self._load_overload(signature, context)


@functools.cache
def compiled(loop: Loop) -> Callable[..., None]:
    """A function of (first, last, rows, columns, *arguments) that runs some planes of the loop, without the GIL."""
    driver = types.FunctionType(_planes.__code__, globals() | {"_point": _inlined(loop.function)})
    driver.__qualname__ = f"{loop.function.__name__}_{_fingerprint(loop.function)}"
    arguments = [
        numba.types.Array(numba.from_dtype(dtype), ndim, "C") if ndim else numba.from_dtype(dtype)
        for dtype, ndim in loop.signature
    ]
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(driver)
    dispatcher._cache = _Cache(driver)
    with event.install_listener("numba:compile", _Announcer()):
        dispatcher.compile((*[numba.int64] * 4, numba.types.StarArgTuple(arguments)))
    return dispatcher
