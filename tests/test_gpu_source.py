"""Every per-point loop keeps to the subset that cupyx.jit turns into CUDA, and NVRTC builds the result."""

import functools
import importlib
import linecache
import pkgutil
from pathlib import Path

import numpy as np
import pytest

import priorwarp
import priorwarp_plugins
from priorwarp.loops import Loop, accumulate, rebuilt

jit = pytest.importorskip("cupyx.jit", reason="needs the nvrtc extra")
pytestmark = pytest.mark.filterwarnings("ignore:Decorator:RuntimeWarning", "ignore::FutureWarning")


def all_loops():
    found = {}
    for package in (priorwarp, priorwarp_plugins):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not module.name.endswith("__main__"):
                members = vars(importlib.import_module(module.name)).values()
                found |= {f"{m.function.__module__}.{m.function.__name__}": m for m in members if isinstance(m, Loop)}
    return found


def include_folders():
    import cupy
    from cuda.pathfinder import find_nvidia_header_directory

    own = Path(cupy.__file__).parent / "_core" / "include"
    return own, own / "cupy" / "_cccl" / "libcudacxx", find_nvidia_header_directory("cudart")


def atomic(array, index, value):
    jit.atomic_add(array, index, value)


@functools.cache
def on_device(function):
    import cupy

    copy = rebuilt(atomic if function is accumulate else function, on_device)
    copy.__globals__["np"] = cupy
    return jit.rawkernel(device=True)(copy)


@pytest.mark.parametrize("loop", all_loops().values(), ids=all_loops())
def test_compiles_for_an_h100(loop, monkeypatch):
    from cupy.cuda import compiler
    from cupyx.jit import _compile, _cuda_types

    # CuPy's tuple type has no hash, which is all that keeps tuples from being passed to functions.
    monkeypatch.setattr(_cuda_types.Tuple, "__hash__", lambda self: hash(str(self)))
    names = ", ".join(f"a{n}" for n in range(len(loop.signature)))
    source = f"def kernel({names}):\n    i, j, k = jit.grid(3)\n    point(whole(i), whole(j), whole(k), {names})\n"
    name = f"<{loop.function.__module__}.{loop.function.__name__}>"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    scope = {"jit": jit, "point": on_device(loop.function), "whole": np.uint32}
    exec(compile(source, name, "exec"), scope)
    types = [_cuda_types.Scalar(dtype) for dtype, _ in loop.signature]
    types = [_cuda_types.CArray(t, n, True, True) if n else t for t, (_, n) in zip(types, loop.signature, strict=True)]
    result = _compile.transpile(scope["kernel"], ['extern "C"', "__global__"], "cuda", types, _cuda_types.void)
    code = "#include <cupy/carray.cuh>\n#include <cupy/atomics.cuh>\n" + result.code
    options = (*result.options, *(f"-I{folder}" for folder in include_folders()), "-arch=sm_90", "-default-device")
    binary, _ = compiler._NVRTCProgram(code, "loop.cu", method="cubin").compile(options)
    assert result.func_name.encode() in binary
