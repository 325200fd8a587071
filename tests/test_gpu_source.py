"""Every per-point loop keeps to the subset that cupyx.jit turns into CUDA, and NVRTC builds the result."""

import importlib
import pkgutil
from pathlib import Path

import numpy as np
import pytest

import priorwarp
import priorwarp_plugins
from priorwarp.loops import Loop

pytest.importorskip("cupyx.jit", reason="needs the nvrtc extra")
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


@pytest.mark.parametrize("loop", all_loops().values(), ids=all_loops())
def test_compiles_for_an_h100(loop):
    from cupy.cuda import compiler
    from cupyx.jit import _compile, _cuda_types

    from priorwarp_plugins.backends.cuda import kernel_function

    signature = [(np.uint32, 0)] * 3 + loop.signature
    types = [_cuda_types.Scalar(dtype) for dtype, _ in signature]
    types = [_cuda_types.CArray(t, n, True, True) if n else t for t, (_, n) in zip(types, signature, strict=True)]
    result = _compile.transpile(kernel_function(loop), ['extern "C"', "__global__"], "cuda", types, _cuda_types.void)
    code = "#include <cupy/carray.cuh>\n#include <cupy/atomics.cuh>\n" + result.code
    options = (*result.options, *(f"-I{folder}" for folder in include_folders()), "-arch=sm_90", "-default-device")
    binary, _ = compiler._NVRTCProgram(code, "loop.cu", method="cubin").compile(options)
    assert result.func_name.encode() in binary
