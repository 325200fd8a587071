"""One chain's links, with the buffers that the compiled updates work in."""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from priorwarp import RegionTarget

from ._forest import OPTIONS, Forest, Sums, plant, score, sweep

STATION_GAP = 12
STATION_BYTES = 400e6
"""One voxel in `STATION_GAP` keeps its statistics, or fewer if they would take more than this."""
_REGIONS_AT_HAND = 1021


@functools.cache
def _compiled(function: Callable[..., float]) -> Any:
    compiler = functools.partial(numba.cfunc, "f8(f8[:, ::1], f8[::1])", **OPTIONS)
    try:
        return compiler(cache=True)(function)
    except RuntimeError:
        # A function that was typed at a prompt has no file beside which to cache it.
        return compiler()(function)


@functools.lru_cache(maxsize=2)
def _stations(voxels: int, count: int) -> np.ndarray:
    """Scattered at random: a lattice would line up with chains of links."""
    rows = np.full(voxels, -1, np.int32)
    rows[np.sort(np.random.default_rng(0).permutation(voxels)[:count])] = np.arange(count)
    return rows


class Partition:
    """It is built anew from the links for each sweep, so rounding does not build up and the links are the state."""

    def __init__(self, target: RegionTarget, links: np.ndarray) -> None:
        design, values = target.likelihood.design, target.likelihood.values
        self.target, self.links = target, links.astype(np.int32)
        self.marginal = _compiled(target.likelihood.log_marginal)
        voxels, shape = len(links), (design.shape[1], design.shape[1] + values.shape[1])
        count = min(voxels // STATION_GAP, int(STATION_BYTES / (8 * shape[0] * shape[1])))
        kept, totals, work = (np.empty((rows, *shape)) for rows in (count, min(voxels, _REGIONS_AT_HAND), 2))
        owners, scores = np.full(len(totals), -1), np.empty(len(totals))
        self.forest = Forest(*np.full((6, voxels), -1, np.int32))
        self.sums = Sums(design, values, _stations(voxels, count), kept, owners, totals, scores, work)
        plant(self.forest, self.sums, self.links, np.empty(voxels, np.int32))

    @property
    def roots(self) -> np.ndarray:
        return np.flatnonzero(self.forest.parent < 0)

    def _arguments(self, log_factor: float) -> tuple[Any, ...]:
        return self.forest, self.sums, self.marginal, self.target.likelihood.constants(log_factor)

    def sweep(self, uniforms: np.ndarray, log_factor: float) -> None:
        """Update a link for each uniform, from the first voxel on."""
        prior = self.target.prior
        choices = prior.targets, prior.weights, np.empty(len(prior.weights), int), *np.empty((2, len(prior.weights)))
        self.sums.owners.fill(-1)
        sweep(*self._arguments(log_factor), self.links, choices, uniforms)

    def scores(self, log_factor: float, firsts: np.ndarray, seconds: np.ndarray | None = None) -> np.ndarray:
        """The log marginals of the regions with these roots, each joined with its second."""
        out, seconds = np.empty(len(firsts)), np.full(len(firsts), -1) if seconds is None else seconds
        score(*self._arguments(log_factor), firsts, seconds, out)
        return out

    def noise_density(self) -> Callable[[float], float]:
        """The log posterior without the links' prior, as a function of the noise's log factor."""
        roots = self.roots
        return lambda log_factor: self.target.noise_terms(log_factor) + float(self.scores(log_factor, roots).sum())
