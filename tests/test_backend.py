"""The CPU back end and the numerical blocks on it, against NumPy and SciPy."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from priorwarp import Backend, Sampler, Separable, Target
from priorwarp.compute.linear import gaussian_weights
from priorwarp.compute.sampling import Sampling
from priorwarp.inference.chain import run_chain


@given(st.lists(st.tuples(st.integers(1, 90), st.integers(1, 90)), min_size=2, max_size=3), st.booleans())
def test_separable_is_the_kronecker_product(sizes, banded):
    rng = np.random.default_rng(0)
    matrices = [
        gaussian_weights(np.linspace(0, n - 1, m), n, 1.0) if banded else rng.normal(size=(m, n)) for m, n in sizes
    ]
    x, y = (rng.normal(size=(2, *shape)).astype(np.float32) for shape in list(zip(*sizes, strict=True))[::-1])
    with Backend.build("cpu").start() as device:
        product = Separable(matrices, device)
        for found, expected, factors in (
            (product.apply(x), x, matrices),
            (product.adjoint(y), y, [m.T for m in matrices]),
        ):
            for axis, matrix in enumerate(factors, start=1):
                expected = np.moveaxis(np.tensordot(matrix, expected, (1, axis)), 0, axis)
            np.testing.assert_allclose(found, expected, atol=1e-5 * abs(expected).max())


@pytest.mark.parametrize("shape", [(9, 7), (9, 7, 5)], ids=str)
def test_sampling_is_scipys(device, rng, shape):
    source = rng.normal(size=(2, *shape)).astype(np.float32)
    positions = rng.uniform(-3, 11, (len(shape), 60_000)).astype(np.float32)
    sampling = Sampling(shape, positions, device)
    found = sampling.apply(source)
    expected = [ndimage.map_coordinates(channel, positions, order=1, mode="nearest") for channel in source]
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert device.dot(sampling.adjoint(found), source) == pytest.approx(device.dot(found, found), rel=1e-4)


def test_no_position_reads_outside_the_array(device):
    source = np.arange(8, dtype=np.float32).reshape(1, 2, 2, 2)
    positions = np.tile(np.float32([np.nan, np.inf, -np.inf, 3e38]), (3, 1))
    np.testing.assert_array_equal(Sampling((2, 2, 2), positions, device).apply(source), [[0, 7, 0, 7]])


def test_a_buffer_is_reused_only_when_its_last_view_is_gone(device):
    first = device.empty((100, 1000))
    address, view = first.ctypes.data, first[50:].T
    del first
    second = device.empty((100, 1000))
    assert not np.shares_memory(second, view)
    del view
    assert device.empty((100, 1000)).ctypes.data == address


def test_map_finds_the_mode_of_a_gaussian(device, rng):
    root = rng.normal(size=(30, 30))
    precision, mean = root @ root.T + np.eye(30), rng.normal(size=30)

    class Gaussian(Target):
        def log_density(self, position):
            return self.gradient(position)[0]

        def gradient(self, position):
            offset = np.concatenate([position["a"], position["b"]]) - mean
            slope = (-precision @ offset).astype(np.float32)
            # A wall of NaN, which the first step runs into.
            value = np.nan if abs(offset).max() > 20 else -0.5 * offset @ precision @ offset
            return value, {"a": slope[:10], "b": slope[10:]}

    target, start = Gaussian(), {"a": device.zeros((10,)), "b": device.zeros((20,))}
    target.device = device
    state, trace = run_chain(Sampler.build({"type": "map", "tolerance": 0}), target, start, 150, rng)
    np.testing.assert_allclose(np.concatenate([state.position["a"], state.position["b"]]), mean, atol=1e-3)
    assert (np.diff([row["log_density"] for row in trace]) >= 0).all()


def test_a_loop_compiles_once_says_so_and_notices_a_changed_helper(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    script = """
import logging, priorwarp
from priorwarp.loops import Loop, Volume, Whole, inline, real
logging.basicConfig(level="INFO")

@inline
def helper(i):
    return real(i) * real({})

@Loop
def fill(i: Whole, j: Whole, k: Whole, out: Volume) -> None:
    out[i, j, k] = helper(i)

with priorwarp.Backend.build("cpu").start() as device:
    device.launch(fill, (3, 1, 1), out := device.empty((3, 1, 1)))
    print(out.sum())
"""
    for factor, compiles in ((2, True), (2, False), (5, True)):
        done = subprocess.run([sys.executable, "-c", script.format(factor)], capture_output=True, text=True, check=True)
        assert float(done.stdout) == 3 * factor
        assert ("This happens once" in done.stderr) == compiles
