"""A check of the components of a parcellation, on a grid so small that every set of links can be listed."""

import collections
import itertools
from typing import Any

import numpy as np

from priorwarp.geometry.grid import Grid
from priorwarp.interfaces.regions import LinkPrior, RegionLikelihood, RegionTarget, Velocities
from priorwarp.regions.schema import REGION_DEFAULTS, RegionExperiment
from priorwarp.testing.search import CheckFailure
from priorwarp.testing.statistics import SIGMAS

_GRID = Grid((2, 2), np.diag([5.0, 6.0, 1.0]))


def _compare(draws: list[np.ndarray], densities: dict[tuple[int, ...], float], fault: str) -> None:
    counts = collections.Counter(tuple(links.tolist()) for links in draws)
    if strays := counts.keys() - densities.keys():
        raise CheckFailure(f"{fault}: the links {strays.pop()} are not among the prior's `targets`.")
    expected = np.exp(np.array(list(densities.values())) - max(densities.values()))
    expected *= len(draws) / expected.sum()
    misses = np.array([counts[links] for links in densities]) - expected
    # Each link's own distribution shows faults that are spread too thinly over the sets of links to show there.
    choices = np.equal.outer(np.array(list(densities)), np.arange(_GRID.size)).reshape(len(densities), -1)
    sums = np.hstack([np.eye(len(densities)), choices])
    errors = np.abs(misses @ sums) / np.sqrt(expected @ sums + 2)
    if not errors.max() <= SIGMAS:
        raise CheckFailure(f"{fault}: a frequency of links is off by {errors.max():.1f} standard errors.")


def check_partitions(*, draws: int = 1000, seed: int = 0, **components: Any) -> None:
    """Raise `CheckFailure` unless the prior draws from its density, and a sweep keeps the posterior as it is.

    `components` are any of an experiment's prior, likelihood, sampler and backend. The noise must be given.
    """
    rng = np.random.default_rng(seed)
    fields = rng.normal(0, 1, (2, *_GRID.shape, 2))
    settings = REGION_DEFAULTS | {"prior": {"alpha": 0.5}, "likelihood": {"noise": 1.0}} | components
    experiment = RegionExperiment.build({"fields": list(fields), "kind": "velocity", **settings})
    assert isinstance(experiment.prior, LinkPrior) and isinstance(experiment.likelihood, RegionLikelihood)
    values = np.ascontiguousarray(fields.reshape(2, -1, 2).swapaxes(0, 1), np.float32)
    likelihood = experiment.likelihood.bind_cohort(Velocities(_GRID, np.ones((2, 2), bool), values, _GRID.spacing))
    if likelihood.noise:
        raise ValueError("Expected a likelihood whose noise is given, and not inferred.")
    with experiment.backend.start() as device:
        target = RegionTarget(prior := experiment.prior.bind(_GRID, device), likelihood, device)
        listed = itertools.product(*(row[row >= 0].tolist() for row in prior.targets))
        positions = {links: {"links": np.array(links, np.int32), "noise": np.zeros(1)} for links in listed}
        densities = {links: prior.log_density(position) for links, position in positions.items()}
        _compare([prior.draw(rng)["links"] for _ in range(draws)], densities, "The prior's draws and density disagree")

        sampler, ends = experiment.sampler, []
        firsts = [sampler.init(rng, target, position) for position in positions.values()]
        densities = {links: target.log_density(position) for links, position in positions.items()}
        for first in np.argmax(list(densities.values()) + rng.gumbel(size=(draws, len(firsts))), axis=1):
            state = sampler.step(rng, firsts[first])[0]
            ends.append(state.position["links"])
        if not np.isclose(state.log_density, target.log_density(state.position)):
            raise CheckFailure("The state's `log_density` is not the target's.")
        _compare(ends, densities, "A step from the posterior leads to another distribution")
