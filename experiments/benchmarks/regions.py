"""Measures parcellation: on planted regions, for speed and memory, and on the spines and slices of a data folder."""

import argparse
import csv
import heapq
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from scipy import linalg, ndimage
from scipy.spatial.transform import Rotation

import priorwarp
from priorwarp import Image, VectorField
from priorwarp.regions.partitions import adjusted_rand


def slabs(rng):
    """The test of Seiler's own code: one field, in four slabs that each move about their centre."""
    turns = (Rotation.from_euler("ZY", [10, angle], degrees=True).as_matrix() for angle in (20, -20))
    maps = [(next(turns), 0), (np.eye(3), [-1, 1, 0]), (next(turns), 0), (np.diag([0.7, 1.2, 1.3]), 0)]
    points = np.moveaxis(np.indices((10, 10, 20)), 0, -1).astype(float)
    truth, field = points[..., 2].astype(int) // 5, rng.normal(0, 0.1, points.shape)
    for label, parts in enumerate(maps):
        log, x = linalg.logm(priorwarp.homogeneous(*parts)).real, points[truth == label]
        field[truth == label] += (x - x.mean(axis=0)) @ log[:3, :3].T + log[:3, 3]
    return truth, [field]


def planted(rng, subjects, side=64):
    """Twelve Voronoi cells, with shifts of 1 mm, slopes of 0.03 and noise of 0.5 mm. Fields are made on demand."""
    points = np.moveaxis(np.indices((side,) * 3), 0, -1) - (side - 1) / 2
    truth = np.linalg.norm(points[..., None, :] - rng.uniform(-side / 2, side / 2, (12, 3)), axis=-1).argmin(axis=-1)
    fields = (
        np.einsum("...ab,...b->...a", rng.normal(0, 0.03, (12, 3, 3))[truth], points)
        + rng.normal(0, 1, (12, 3))[truth]
        + rng.normal(0, 0.5, points.shape)
        for _ in range(subjects)
    )
    return truth, fields


def recovery(data, work):
    for name, (truth, fields) in (
        *((f"four slabs, seed {seed}", slabs(np.random.default_rng(seed))) for seed in range(5)),
        ("12 regions, 64³ × 20", planted(np.random.default_rng(0), 20)),
    ):
        done = priorwarp.parcellate(list(fields), kind="velocity")
        index, summary = adjusted_rand(truth.ravel(), done.regions.data.ravel()), done.summary
        print(f"{name}: index {index:.4f}, {summary['regions']} regions,", end=" ")
        print(f"converged {summary['posterior']['converged']}, {summary['seconds']['Sampling']:.1f} s")


def speed(data, work):
    """Whole sweeps, with the noise's update, once the chain has found its start."""
    rng = np.random.default_rng(0)
    truth, fields = planted(rng, 20)
    grid, values = Image(truth).space.grid, np.stack([field.reshape(-1, 3) for field in fields], 1, dtype=np.float32)
    cohort = priorwarp.Velocities(grid, np.ones(grid.shape, bool), values, np.ones(3))
    sampler, likelihood = priorwarp.Sampler.build("gibbs"), priorwarp.Likelihood.build("regional_affine")
    with priorwarp.Backend.build("cpu").start() as device:
        prior = priorwarp.Prior.build("ddcrp").bind(grid, device)
        state, times = sampler.init(rng, priorwarp.RegionTarget(prior, likelihood.bind_cohort(cohort), device), {}), []
        for _ in range(12):
            state, _ = sampler.step(rng, state)
            times.append(time.process_time())
    print(f"{10 * grid.size / (times[-1] - times[1]):,.0f} link updates a CPU second")


def scaling(data, work):
    """The whole command from files, with one chain of four sweeps."""
    truth, fields = planted(np.random.default_rng(0), 400)
    paths, before = [work / "planted" / f"{number:03}.nii" for number in range(400)], 0.0
    for path, field in zip(paths, fields, strict=True):
        VectorField(Image(truth).space, np.moveaxis(field, -1, 0)).save(path, overwrite=True)
    for count in (20, 100, 400):
        options = ["--kind", "velocity", "--sweeps", "4", "--set", "sampler.chains=1", "--overwrite"]
        command = [sys.executable, "-m", "priorwarp", "parcellate", *paths[:count], "-o", work / "scaling", *options]
        subprocess.run(command, check=True, capture_output=True)
        used, found = (
            resource.getrusage(resource.RUSAGE_CHILDREN),
            priorwarp.read_image(work / "scaling/regions.nii.gz"),
        )
        seconds, before = used.ru_utime + used.ru_stime - before, used.ru_utime + used.ru_stime
        index = adjusted_rand(truth.ravel(), found.data.ravel())
        print(f"{count} subjects: {seconds:.0f} CPU s, {used.ru_maxrss * 1024 / 1e9:.2f} GB, index {index:.4f}")


def ward(features, shape, count):
    """Ward's clustering of rows that lie on a grid, in which only clusters that share a face may join."""
    numbers, total = np.arange(len(features)).reshape(shape), 2 * len(features) - count
    means, sizes, parents = (
        np.resize(features.astype(float), (total, features.shape[1])),
        np.ones(total),
        np.arange(total),
    )
    near, heap = [set() for _ in range(total)], []

    def offer(a, others):
        costs = np.square(means[others] - means[a]).sum(axis=1) / (1 / sizes[others] + 1 / sizes[a])
        for b, cost in zip(others, costs.tolist(), strict=True):
            near[a].add(b)
            near[b].add(a)
            heapq.heappush(heap, (cost, a, b))

    for index in np.ndindex(shape):
        before = [numbers[(*index[:axis], i - 1, *index[axis + 1 :])] for axis, i in enumerate(index) if i]
        offer(int(numbers[index]), list(map(int, before)))
    for new in range(len(features), total):
        while parents[(pair := heapq.heappop(heap))[1]] != pair[1] or parents[pair[2]] != pair[2]:
            pass
        both = list(pair[1:])
        parents[both], sizes[new] = new, sizes[both].sum()
        means[new] = sizes[both] @ means[both] / sizes[new]
        offer(new, [b for b in near[both[0]] | near[both[1]] if parents[b] == b])
    for node in reversed(range(total)):
        parents[node] = parents[parents[node]]
    return parents[: len(features)]


def unexplained(labels, points, values):
    """The sum of squares that is left when each column of values is fitted affinely in each region."""
    rows, left = np.column_stack([points, np.ones(len(points))]), 0.0
    for label in np.unique(labels):
        x, v = rows[labels == label], values[labels == label]
        left += np.square(v - x @ np.linalg.lstsq(x, v)[0]).sum()
    return left


def left_out(paths, folds):
    """Regions come from the other subjects. The variance is that about the others' mean field."""
    sums = np.zeros(3)
    for fold in range(folds):
        held = np.arange(len(paths)) % folds == fold
        found = priorwarp.parcellate(np.array(paths)[~held], kind="velocity", sweeps=20).regions
        points = found.space.grid.points().reshape(-1, found.space.dim)
        values = np.stack([priorwarp.read_field(path)(points) for path in paths], axis=1)
        values -= values[:, ~held].mean(axis=1, keepdims=True)
        known, new = (values[:, part].reshape(len(points), -1) for part in (~held, held))
        peer = ward(known, found.values.shape, found.data.max())
        sums += np.square(new).sum(), unexplained(found.values.ravel(), points, new), unexplained(peer, points, new)
    print(f"variance explained in left-out subjects: {1 - sums[1] / sums[0]:.1%}; by Ward {1 - sums[2] / sums[0]:.1%}")


def against_labels(regions, labels):
    """For each label, its best Dice with one region, and with the regions that lie mostly within it."""
    index = regions.space.grid.to_index(labels.space.grid.points())
    found = ndimage.map_coordinates(regions.values, np.moveaxis(index, -1, 0), order=0, mode="nearest")
    sizes, bests = np.bincount(found.ravel()), []
    for label in np.unique(labels.values)[1:]:
        shared = np.bincount(found[labels.values == label], minlength=len(sizes))
        dice, most = 2 * shared / (sizes + shared.sum()), shared > sizes / 2
        union = 2 * shared[most].sum() / (sizes[most].sum() + shared.sum())
        bests.append(int(dice.argmax()))
        print(f"label {label}: region {bests[-1]} holds {shared[bests[-1]] / shared.sum():.0%}", end=" ")
        print(f"of it, Dice {dice.max():.2f}; Dice of the regions mostly within it {union:.2f}")


def registered(images, folder):
    """The velocities to the first image. Those from an earlier call are kept."""
    for image in images:
        if not (run := folder / image.name.split(".")[0]).exists():
            priorwarp.register(images[0], image, run)
        yield run / "velocity.nii.gz"


def cohort(images, folder, spacings, folds, **settings):
    paths, start = list(registered(images, folder)), time.perf_counter()
    output = folder.with_name(f"{folder.name}-regions")
    done = priorwarp.parcellate(paths, output, kind="velocity", template=images[0], overwrite=True, **settings)
    posterior = done.summary["posterior"]
    print(f"{done.summary['regions']} regions in {time.perf_counter() - start:.0f} s on {done.summary['grid']}")
    print(f"chains: {posterior['region_count']['by_chain']}, agreement {posterior['chain_agreement']:.2f}")
    print(f"groups: {done.summary['groups']}")
    for spacing in spacings:
        counts = priorwarp.parcellate(paths, kind="velocity", spacing=spacing).counts
        print(f"spacing {spacing} mm: {counts.mean():.1f} regions")
    left_out(paths, folds)
    return done


def spines(data, work):
    images = sorted((data / "spine").glob("??.nii.gz"))
    done = cohort(images, work / "spine", (3, 6, 12), 3)
    against_labels(done.regions, labels_of(images[0]))


def labels_of(image):
    return priorwarp.read_image(str(image).replace(".nii", "_labels.nii"))


def polyaffine(data, work):
    """Regions from the first eight spines, as the prior for the other four."""
    images = sorted((data / "spine").glob("??.nii.gz"))
    paths, truth = list(registered(images, work / "spine")), labels_of(images[0]).data
    regions = priorwarp.parcellate(paths[:8], kind="velocity", sweeps=20).regions
    for image, path in zip(images[8:], paths[8:], strict=True):
        prior, scores = {"kernel": {"type": "polyaffine", "regions": regions}}, []
        for run in (priorwarp.register(images[0], image, prior=prior), priorwarp.Run.open(path.parent)):
            found = priorwarp.apply(run, labels_of(image), to="fixed", labels=True).data
            pairs = [(found == label, truth == label) for label in np.unique(truth)[1:]]
            dice = np.mean([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairs])
            scores.append(f"Dice {dice:.3f} with {run.summary['prior']['coefficients']:,} coefficients")
        print(f"{image.name}: polyaffine {scores[0]}; default {scores[1]}")


def slices(data, work):
    with (table := data / "slices" / "subjects.csv").open() as file:
        images = [table.with_name(row["image"]) for row in csv.DictReader(file)]
    cohort(images, work / "slices", (2, 4, 8), 5, groups=table)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (recovery, speed, scaling, spines, polyaffine, slices)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds spine/ and slices/")
    parser.add_argument("work", type=Path, help="a folder for the runs")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    for name in arguments.only:
        print(f"== {name}")
        parts[name](arguments.data, arguments.work)
