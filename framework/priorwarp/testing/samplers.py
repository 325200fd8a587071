"""Checks of proposals and samplers on targets that are known exactly."""

import contextlib
import copy
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from priorwarp.geometry.image import Space
from priorwarp.inference.chain import run_chain
from priorwarp.interfaces.backend import Backend, Device
from priorwarp.interfaces.drawing import PosteriorSampler
from priorwarp.interfaces.sampler import Proposal, Sampler, State
from priorwarp.sampling.chains import Observation, run_chains
from priorwarp.sampling.tempered import Tempered, Visit
from priorwarp.sampling.tuning import acceptance
from priorwarp.testing.functions import Watch
from priorwarp.testing.search import CheckFailure
from priorwarp.testing.statistics import LEAST_EFFECTIVE, check_balance, check_moments
from priorwarp.testing.targets import BLOCKS, GaussianTarget, KnownTarget, SkewedTarget

_NEAR = 0.2
"""How many standard deviations from the mode an optimiser may end."""
_REPEATED = 6


class _Steep(SkewedTarget):
    """Chains would cross it slowly, but single moves show faults more clearly: in a varying metric and, since it lies
    far off centre, in the prior's share of a ratio.
    """

    steepness = 4.5

    def terms(self, along: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return super().terms(along - 1.5)


@contextlib.contextmanager
def _started(backend: Any, name: str) -> Iterator[Device]:
    with Backend.build(backend).start() as device:
        try:
            yield device
        except NotImplementedError as error:
            raise CheckFailure(f"{name} uses something that the target lacks. {error}".strip()) from error


def _check_moves(name: str, proposal: Proposal, known: KnownTarget, rng: np.random.Generator, moves: int) -> None:
    target, watch, taken = Tempered(known, Visit(known.mode)), Watch(name, known.device), []
    prepared = proposal.prepared(target, known.mode)
    for number, start in enumerate(known.draws(rng, moves)):
        target.here = Visit(position := known.position(start))
        twin = copy.deepcopy(rng) if number < _REPEATED else None
        changes, ratio = watch(prepared.propose, rng, target, position)
        for block, values in changes.items():
            if block not in (proposal.blocks or position) or values.shape != position[block].shape:
                raise CheckFailure(f"{name} gives '{block}' of shape {values.shape}, which is none of its `blocks`.")
        end = known.vector(proposed := position | changes)
        if twin and not np.array_equal(end, known.vector(position | prepared.propose(twin, target, position)[0])):
            raise CheckFailure(f"{name} does not repeat under a seed. Use only the given generator.")
        rise = target.log_density(proposed) - target.log_density(position)
        if rng.random() < acceptance(rise + ratio) and not np.array_equal(end, known.vector(position)):
            taken.append((start, end, rise, rise + ratio))
    if len(taken) < LEAST_EFFECTIVE:
        raise CheckFailure(f"{name}: only {len(taken)} of {moves} moves were accepted, which is too few to judge.")
    starts, ends, rises, odds = map(np.array, zip(*taken, strict=True))
    before, after = known.scores(starts), known.scores(ends)
    found = {"the log density": rises, "the log density plus the ratio": odds}
    found["the sum of the coordinates"] = (after - before).sum(axis=1)
    for axis, (old, new) in enumerate(zip(before.T, after.T, strict=True)):
        found |= {f"coordinate {axis}": new - old, f"the size of coordinate {axis}": abs(new) - abs(old)}
    check_balance(found, f"{name} breaks detailed balance, so its transition ratio is wrong")


def check_proposal(
    proposal: Any,
    *,
    blocks: Mapping[str, int] = BLOCKS,
    spaces: tuple[Space, Space | None] | None = None,
    moves: int = 2000,
    seed: int = 0,
    backend: Any = "cpu",
) -> None:
    """Raise `CheckFailure` unless a proposal changes only its blocks, and its ratio gives detailed balance.

    `proposal` is an instance, a name or a mapping. It makes one move from each of `moves` exact draws of a skewed
    target with these `blocks`, and 4 entries in any other that it names. `spaces` replace the target's.
    """
    proposal = Proposal.build(proposal)
    leaves, name = [leaf for _, leaf in proposal.leaves()], type(proposal).__name__
    blocks = {block: 4 for leaf in leaves for block in leaf.blocks} | dict(blocks)
    with _started(backend, name) as device, np.errstate(all="ignore"):
        target = _Steep(device, blocks, has_gradient=any("gradient" in leaf.needs for leaf in leaves))
        target.spaces = spaces or target.spaces
        _check_moves(name, proposal, target, np.random.default_rng(seed), moves)


def _check_optimiser(name: str, sampler: Sampler, target: KnownTarget, seed: int) -> None:
    def end() -> np.ndarray:
        start, rng = target.position(np.zeros(target.layout.size)), np.random.default_rng(seed)
        return target.vector(run_chain(sampler, target, start, sampler.steps(0), rng)[0].position)

    if not np.array_equal(found := end(), end(), equal_nan=True):
        raise CheckFailure(f"{name} does not repeat under a seed. Use only the given generator.")
    if not (miss := math.dist(target.scores(found), target.scores(target.vector(target.mode)))) <= _NEAR:
        raise CheckFailure(f"{name} ends {miss:.3g} standard deviations from the mode.")


def _check_repeats(name: str, sampler: PosteriorSampler, target: KnownTarget, seed: int) -> None:
    def begin() -> State:
        return sampler.init(np.random.default_rng(seed), target, copy.deepcopy(target.mode))

    def path(state: State, rng: np.random.Generator, steps: int = _REPEATED) -> tuple[State, list[bytes]]:
        visited = []
        for _ in range(steps):
            state, _ = sampler.step(rng, state)
            visited.append(target.vector(state.position).tobytes())
        return state, visited

    first = begin()
    once, twice, again = (path(state, np.random.default_rng(seed))[1] for state in (first, begin(), first))
    if once != twice:
        raise CheckFailure(f"{name} does not repeat under a seed. Use only the given generator.")
    if once != again:
        raise CheckFailure(f"{name}: `step` changed the state that `init` gave, from which every chain starts.")
    state, rng, done = first, np.random.default_rng(seed), 0
    # Once while it may still adapt, and once when it no longer does.
    for stop in (2, max(sampler.steps(0) - sampler.draws, _REPEATED) + 3):
        state = path(state, rng, stop - done)[0]
        arrays, twin = {key: np.array(value) for key, value in sampler.saved(state).items()}, copy.deepcopy(rng)
        if odd := [key for key, value in arrays.items() if value.dtype.hasobject]:
            raise CheckFailure(f"{name}: `saved` must give plain arrays, and '{odd[0]}' is none.")
        (state, expected), done = path(state, rng), stop + _REPEATED
        if path(sampler.restored(begin(), arrays), twin)[1] != expected:
            raise CheckFailure(f"{name}: after step {stop}, `saved` and `restored` do not continue to the same draws.")


def sampled(sampler: PosteriorSampler, target: KnownTarget, seed: int = 0) -> np.ndarray:
    """Vectors (chain, draw, size), from chains that start at the mode."""
    first = sampler.init(np.random.default_rng(seed), target, target.mode)
    chains = run_chains(sampler, first, lambda s: Observation({"x": target.vector(s.position)}), seed, target.device)
    return chains.recorded["x"]


def check_sampler(
    sampler: Any, *, blocks: Mapping[str, int] = BLOCKS, draws: int = 500, seed: int = 0, backend: Any = "cpu"
) -> None:
    """Raise `CheckFailure` unless a sampler repeats under a seed and recovers a Gaussian, or an optimiser its mode.

    A Markov one must recover a skewed target too. `sampler` is an instance, a name or a mapping. It keeps its settings,
    but for the `draws` of each chain.
    """
    sampler = Sampler.build(sampler)
    name, has_gradient = type(sampler).__name__, "gradient" in sampler.requirements()
    with _started(backend, name) as device:
        gaussian, skewed = (kind(device, blocks, has_gradient=has_gradient) for kind in (GaussianTarget, SkewedTarget))
        if not isinstance(sampler, PosteriorSampler):
            return _check_optimiser(name, sampler, gaussian, seed)
        sampler, targets = sampler.replace(draws=draws), [gaussian, skewed] if sampler.is_markov else [gaussian]
        _check_repeats(name, sampler, targets[-1], seed)
        for target in targets:
            check_moments(target.scores(sampled(sampler, target, seed)), name=f"{name} on a {type(target).__name__}")
