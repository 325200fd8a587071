"""Kernels, factors and regression against independent answers, with their costs. DATA is as for compare.py."""

import argparse
import csv
import time
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
from scipy.interpolate import RBFInterpolator

import priorwarp
from priorwarp import Grid, Process, kernels


def relative(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def regression():
    grid, rng = Grid((64, 64, 64), np.diag([1.5, 1.5, 1.5, 1])), np.random.default_rng(0)
    seen, probes = np.split(grid.to_world(rng.integers(0, 64, (140, 3))), [40])
    values = 3 * np.sin(seen / 20)
    for name, kernel in {
        "gaussian": kernels.gaussian(length_scale=20, amplitude=3),
        "matern": kernels.matern(length_scale=25, amplitude=3),
    }.items():
        gain = np.linalg.solve(kernel(seen, seen) + np.eye(len(seen)), kernel(seen, probes)).T
        covariance = kernel(probes, probes) - gain @ kernel(seen, probes)
        for tolerance in (1e-2, 1e-4):
            posterior = Process.of(kernel, grid, tolerance=tolerance).conditioned(seen, values, 1.0)
            mean = relative(posterior.mean(probes), gain @ values)
            spread = np.sqrt(np.mean((posterior.covariance(probes)[..., 0, 0] - covariance) ** 2)) / 9
            yield f"Regression, {name}, tolerance {tolerance:g}: mean; covariance", f"{mean:.1e}; {spread:.1e}"


def splines():
    rng = np.random.default_rng(0)
    for dim, name, side in ((2, "thin_plate_spline", 201), (3, "linear", 101)):
        grid = Grid((side,) * dim, priorwarp.homogeneous(100 / (side - 1) * np.eye(dim), -50))
        seen, probes = np.split(rng.uniform(-50, 50, (530, dim)), [30])
        values, kernel = 3 * np.sin(seen / 20), kernels.thin_plate(length_scale=100, amplitude=5, affine=2000)
        expected = RBFInterpolator(seen, values, kernel=name, degree=1)(probes)
        exact = relative(kernel(probes, seen) @ np.linalg.solve(kernel(seen, seen), values), expected)
        factor = relative(Process.of(kernel, grid, tolerance=1e-3).conditioned(seen, values, 0).mean(probes), expected)
        yield f"thin_plate against SciPy, {dim}-D: the kernel; its factor", f"{exact:.1e}; {factor:.1e}"


def femur(data):
    with h5py.File(data / "femur/model_rank201.h5") as file:
        points = file["representer/points"][()].T.astype(float)
        modes = file["model/pcaBasis"][()] * np.sqrt(file["model/pcaVariance"][()].astype(float))

    def g(sigma):
        return kernels.gaussian(length_scale=sigma / 2**0.5)

    axis = np.linalg.eigh(np.cov(points.T))[1][:, -1]
    kernel = kernels.anisotropic(kernel=10 * g(90), scales=[10, 1, 1], axes=[axis]) + 5 * g(40) + 3 * g(10)
    process, seconds = timed(Process.of, kernel, points, rank=201)
    for name, blocks in (("kernel", kernel.blocks(points, points)), ("rank-201 factor", process.covariance(points))):
        found = blocks.swapaxes(1, 2).reshape(points.size, -1)
        yield f"The femur's {name} against Scalismo's model", f"{relative(found, modes @ modes.T):.2%}"
    yield "Building that factor", f"{seconds:.2f} s"


def costs():
    for length in (20, 5):
        kernel, grid = kernels.gaussian(length_scale=length), Grid((256,) * 3, np.eye(4))
        process, building = timed(Process.of, kernel, grid, tolerance=0.01)
        drawing = np.median([timed(process.sample, seed)[1] for seed in range(3)])
        name = f"gaussian of {length} voxels on 256³ at 1%, {process.rank:,} coefficients: build; draw"
        yield name, f"{building:.2f} s; {drawing:.2f} s"
    matern = kernels.matern(length_scale=30)
    cases = [("matrix-valued", kernels.anisotropic(kernel=matern, scales=[3, 2, 1]), 1000, n) for n in (1, 2, 4)]
    for name, kernel, rank, count in [*cases, ("scalar", matern, 3000, 2)]:
        points = np.random.default_rng(0).uniform(0, 200, (10_000 * count, 3))
        tracemalloc.start()
        seconds = timed(Process.of, kernel, points, rank=rank)[1]
        peak = tracemalloc.get_traced_memory()[1] / 1e9
        tracemalloc.stop()
        yield f"1,000 dense modes of a {name} kernel on {len(points):,} points", f"{seconds:.1f} s, {peak:.2f} GB"


def hybrid(data):
    cases = csv.DictReader((data / "cases.csv").read_text(encoding="utf-8-sig").splitlines())
    errors = {}
    for case in (case for case in cases if case["suite"] == "liver"):
        images = data / case["fixed"], data / case["moving"]
        fixed, moving = (priorwarp.read_points(data / case[f"{key}_truth"]).coordinates for key in ("fixed", "moving"))
        for first in range(4):
            given = np.arange(len(fixed)) % 4 == first
            marks = {"fixed_landmarks": fixed[given], "moving_landmarks": moving[given]}
            ways = {"intensities": {}, "landmarks": {**marks, "likelihood": "landmarks"}, "both": marks}
            for name, settings in ways.items():
                run, seconds = timed(priorwarp.register, *images, **settings)
                misses = np.linalg.norm(run.to_moving(fixed[~given]) - moving[~given], axis=1)
                errors.setdefault(name, []).append((misses.mean(), seconds))
    for name, rows in errors.items():
        first, (every, seconds) = np.mean(rows[::4], axis=0)[0], np.mean(rows, axis=0)
        yield (
            f"Livers from {name}: the first subset; all four; time",
            f"{first:.2f} mm; {every:.2f} mm; {seconds:.1f} s",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", help="by default, all")
    arguments = parser.parse_args()
    parts = [regression(), splines(), femur(arguments.data), costs(), hybrid(arguments.data)]
    for part in parts:
        for name, result in part if part.__name__ in (arguments.parts or [part.__name__]) else ():
            print(f"| {name} | {result} |", flush=True)


if __name__ == "__main__":
    main()
