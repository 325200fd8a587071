"""The samplers on real pairs. docs/benchmarks.md gives the method. DATA is as for compare.py."""

import argparse
import tempfile
import time
from pathlib import Path

import compare
import measures
import numpy as np
from scipy.stats import spearmanr

import priorwarp
from priorwarp.geometry.grid import transformed
from priorwarp.sampling import mixing


def scattered(image, where, count):
    """The centres of random voxels, in RAS mm."""
    indices = np.random.default_rng(0).permutation(np.argwhere(where))[:count]
    return priorwarp.Points(transformed(image.affine, indices))


def changes(run, points, count):
    """From the estimate to each draw, shaped (draws, points, 3)."""
    return priorwarp.apply(run, points, to="moving", draws=count).coordinates - run.to_moving(points.coordinates)


def hippocampus(cases):
    """The worst R-hat and bulk ESS among the coordinates of the run's own probes, and of those in the hippocampus."""
    settings = {
        "prior": {"kernel": {"type": "matern", "nu": 1.5, "length_scale": 12, "amplitude": 1.5}, "tolerance": 0.04},
        "likelihood": {"type": "ncc", "window": "global", "weight": 0.1},
        "transform": "displacement",
        "sampler": {"type": "hmc", "warmup": 50, "draws": 600, "keep": 2400},
    }
    for case in cases["hippocampus"][:3]:
        start = time.perf_counter()
        run = priorwarp.register(case["fixed"], case["moving"], **settings)
        seconds, labels = time.perf_counter() - start, priorwarp.read_image(case["fixed_truth"])
        # Stored draws are shuffled along the chains, which take turns.
        stored = changes(run, scattered(labels, labels.data > 0, 64), 2400).reshape(600, 4, -1).swapaxes(0, 1)
        inside = mixing.measures(stored[:, np.argsort(np.arange(600) * (5**0.5 - 1) / 2 % 1)])
        whole = run.summary["posterior"]["mixing"]["probes"]
        yield (
            f"hmc, {case['fixed'].name}, {run.summary['prior']['coefficients']:,} coefficients",
            f"{seconds:.0f} s; whole crop: R-hat {whole['rhat']:.3f}, ESS {whole['ess_bulk']:.0f}; "
            f"hippocampus: R-hat {inside['rhat'].max():.3f}, ESS {inside['ess_bulk'].min():.0f}",
        )


def brain(cases):
    """Whole processes. The memory is that of the run and its workers together."""
    case = cases["brain"][0]
    with tempfile.TemporaryDirectory() as scratch:
        command = compare.PRIORWARP, "register", case["fixed"], case["moving"], "-o", scratch, "--uncertainty"
        seconds, memory = measures.timed_with_children(*command)
        yield "--uncertainty", f"{seconds:.1f} s, {memory:.2f} GB"
        yield "greedy", f"{compare.greedy(case, Path(scratch))[1]:.1f} s"


def _landmarks(case, rng):
    """Each landmark's error, its spread, and the distances of its draws, with half a voxel of picking error added."""
    run = priorwarp.register(case["fixed"], case["moving"], fixed_mask=case["fixed_mask"] or None, uncertainty=True)
    fixed, moving = (priorwarp.read_points(case[f"{side}_truth"]) for side in ("fixed", "moving"))
    moves = changes(run, fixed, 64)
    picking = rng.uniform(-0.5, 0.5, moves.shape) @ run.moving.affine[:3, :3].T * (case["suite"] != "multimodal")
    errors = np.linalg.norm(run.to_moving(fixed.coordinates) - moving.coordinates, axis=1)
    return errors, np.sqrt(moves.var(axis=0).sum(axis=1)), np.linalg.norm(moves + picking, axis=2).T


def coverage(cases):
    """Of landmarks that the runs never saw, by balls about the estimate that hold a share of the draws."""
    rng = np.random.default_rng(0)
    for suite in ("liver", "lung", "multimodal"):
        errors, spreads, reach = map(np.concatenate, zip(*(_landmarks(c, rng) for c in cases[suite]), strict=True))
        radii = np.quantile(reach, [0.5, 0.95], axis=1, method="weibull")
        half, most = (errors <= radii).mean(axis=1)
        figures = spearmanr(spreads, errors)[0], radii[1].mean() / np.quantile(errors, most)
        yield f"{suite} | {len(errors)}", f"{half:.0%} | {most:.0%} | " + "{:.2f} | {:.2f}".format(*figures)


def solves(cases):
    """The same number of draws from each solver, so that both medians have the same bias."""
    for suite in ("hippocampus", "liver", "brain"):
        case, medians = cases[suite][0], []
        fixed = priorwarp.read_image(case["fixed"])
        points = scattered(fixed, fixed.data > 0.1 * np.quantile(fixed.data, 0.99), 5000)
        for solver in ({}, {"solver": "exact", "tolerance": 0.02, "iterations": 2000}):
            sampler = {"type": "laplace", "chains": 2, "draws": 2, **solver}
            run = priorwarp.register(case["fixed"], case["moving"], sampler=sampler)
            assert run.summary["posterior"]["converged"]
            medians.append(np.median(np.sqrt((changes(run, points, 4) ** 2).sum(axis=-1).mean(axis=0))))
        yield f"Median spread, {suite}: as by default; solved exactly", "{:.3f} mm; {:.3f} mm".format(*medians)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", help="by default, all")
    arguments = parser.parse_args()
    cases = compare.suites_in(arguments.data)
    for part in (coverage, brain, solves, hippocampus):
        for name, result in part(cases) if part.__name__ in (arguments.parts or [part.__name__]) else ():
            print(f"| {name} | {result} |", flush=True)


if __name__ == "__main__":
    main()
