"""Where a chain starts. Single links seldom join two large regions, so those joins are made here, greedily."""

from dataclasses import replace

import numpy as np

from priorwarp import LinkDistribution, RegionTarget

from ._forest import spread
from ._partition import Partition

_MOST_CELLS = 3000
_LEAST_CELL = 6
"""Voxels. Smaller cells would leave too few residuals to show the noise."""
_ROUNDS = 40
_JOINED = 0.3
"""A round removes at most this share of the regions, so that boundaries and noise keep up."""
_SETTLING = 2
"""The sweeps in which boundaries settle, after a cut or the last join."""
_RECUTS = 3


def _grown(prior: LinkDistribution, groups: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Links that join every voxel to the nearest seed of its group. What no seed reaches is seeded in turn."""
    links, queue = np.full((2, len(groups)), -1, np.int32)
    while True:
        links[seeds] = queue[: len(seeds)] = seeds
        spread(prior.targets, groups.astype(np.int32), queue, len(seeds), links)
        if not len(missed := np.flatnonzero(links < 0)):
            return links
        seeds = missed[::_LEAST_CELL]


def _likeliest_noise(partition: Partition) -> float:
    from scipy.optimize import minimize_scalar

    if (noise := partition.target.likelihood.noise) is None:
        return 0.0
    density, bounds = partition.noise_density(), (-4 * noise.spread, 4 * noise.spread)
    return float(minimize_scalar(lambda x: -density(x), bounds=bounds, options={"xatol": 2e-3}).x)


def _joins(partition: Partition, edges: tuple[np.ndarray, np.ndarray], log_factor: float) -> np.ndarray:
    """For each voxel that is a root, the root of the region that it should join: itself, if none."""
    root, roots = partition.forest.root.astype(int), partition.roots
    a, b = root[edges[0]], root[edges[1]]
    firsts, seconds = np.divmod(np.unique((np.minimum(a, b) * len(root) + np.maximum(a, b))[a != b]), len(root))
    alone, joined = np.zeros(len(root)), np.arange(len(root))
    alone[roots] = partition.scores(log_factor, roots)
    gains = partition.scores(log_factor, firsts, seconds) - alone[firsts] - alone[seconds]
    best = np.argsort(-gains)[: np.count_nonzero(gains > 0)]
    seen: set[int] = set()
    # Looking no further than the best pairs keeps a region from a poor partner when its good one is taken.
    for pair in best[: max(int(2 * _JOINED * len(roots)), 1)]:
        if seen.isdisjoint(ends := (firsts[pair], seconds[pair])) and len(seen) < 2 * _JOINED * len(roots):
            seen.update(ends)
            joined[ends[1]] = ends[0]
    return joined


def _merged(
    rng: np.random.Generator, target: RegionTarget, links: np.ndarray, log_factor: float | None
) -> tuple[float, np.ndarray, float]:
    """Join regions while that pays, with a sweep after each round. Returns the log density, links and noise."""
    prior, partition, calm = target.prior, Partition(target, links), 0
    edges = prior.edges()
    for _ in range(0 if log_factor is None else _SETTLING):
        partition.sweep(rng.random(len(links)), log_factor or 0.0)
    for _ in range(_ROUNDS):
        log_factor = _likeliest_noise(partition)
        groups = _joins(partition, edges, log_factor)[partition.forest.root]
        if len(seeds := np.unique(groups)) < len(partition.roots):
            del partition  # Its buffers are large.
            partition, calm = Partition(target, _grown(prior, groups, seeds)), 0
        elif (calm := calm + 1) > _SETTLING:
            break
        partition.sweep(rng.random(len(links)), log_factor)
    assert log_factor is not None
    return partition.noise_density()(log_factor), partition.links, log_factor


def merged_start(rng: np.random.Generator, target: RegionTarget) -> tuple[np.ndarray, float]:
    """Links and the noise's log factor. Random cells are joined; then the regions are cut up, and joined again."""
    # Two voxels that link to each other can part only through a self-link. Under a small α they would never do so.
    prior = replace(target.prior, weights=np.concatenate([[target.prior.weights.max()], target.prior.weights[1:]]))
    target, voxels = replace(target, prior=prior), len(prior.targets)
    seeds = rng.permutation(voxels)[: min(_MOST_CELLS, 1 + voxels // _LEAST_CELL)]
    best, links, log_factor = _merged(rng, target, _grown(prior, np.zeros(voxels), seeds), None)
    for _ in range(_RECUTS):
        regions = prior.regions(links)
        seeds = np.unique(regions, return_index=True)[1]
        seeds = np.union1d(seeds, rng.permutation(voxels)[: 2 * len(seeds) + 4])
        found = _merged(rng, target, _grown(prior, regions, seeds), log_factor)
        if found[0] < best + 1:
            break
        best, links, log_factor = found
    return links, log_factor
