"""The one runner of chains: seeds, parallel work, checkpoints, and what is kept of the draws."""

import json
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from priorwarp.interfaces.backend import Device
from priorwarp.interfaces.drawing import Arrays, PosteriorSampler
from priorwarp.progress import Advance
from priorwarp.sampling.checkpoints import Checkpoints


@dataclass(frozen=True, eq=False)
class Observation:
    """What one draw shows."""

    recorded: Arrays
    """Small quantities on the host, of which every draw is kept."""
    streamed: Arrays = field(default_factory=dict)
    """Large ones on the device, of which only the mean and the variance are. They should lie near zero."""
    sample: Callable[[], np.ndarray] | None = None
    """Called for the few draws that are kept whole."""


@dataclass(frozen=True, eq=False)
class Chains:
    recorded: Arrays
    """Each is shaped (chain, draw, ...)."""
    statistics: Arrays
    """The sampler's, and a Markov chain's log density as "lp". Each is shaped (chain, draw)."""
    means: Arrays
    variances: Arrays
    samples: list[np.ndarray]
    """Any first few are spread evenly over the chains and along them."""


class _Tally:
    """One chain's results so far, as groups of named arrays."""

    def __init__(self, draws: int, keep: int, device: Device) -> None:
        self.device = device
        self.draws, self.kept = draws, {(n + 1) * draws // min(keep, draws) - 1 for n in range(min(keep, draws))}
        self.groups: dict[str, Arrays] = {name: {} for name in ("recorded", "statistics", "sums", "squares", "samples")}

    def add(self, draw: int, seen: Observation, statistics: dict[str, float]) -> None:
        for group, values in (("recorded", seen.recorded), ("statistics", statistics)):
            table = self.groups[group]
            for name, value in values.items():
                if name not in table:
                    kind = float if group == "statistics" else np.asarray(value).dtype
                    table[name] = np.zeros((self.draws, *np.shape(value)), kind)
                table[name][draw] = value
        sums, squares = self.groups["sums"], self.groups["squares"]
        for name, array in seen.streamed.items():
            if name not in sums:
                # Single precision is twice as quick, and loses nothing over a few draws.
                precision = np.float32 if self.draws <= 256 else float
                sums[name], squares[name] = self.device.xp.zeros((2, *array.shape), precision)
            sums[name] += array
            squares[name] += array * array
        if seen.sample and draw in self.kept:
            self.groups["samples"][str(draw)] = seen.sample()

    def _moved(self, groups: dict[str, Arrays], move: Callable[[Any], Any]) -> dict[str, Arrays]:
        return groups | {group: {name: move(a) for name, a in groups[group].items()} for group in ("sums", "squares")}

    def saved(self) -> dict[str, Arrays]:
        return self._moved(self.groups, self.device.to_host)

    def restore(self, groups: dict[str, Arrays]) -> None:
        self.groups = self._moved(self.groups | groups, self.device.xp.asarray)


def _joined(tallies: list[dict[str, Arrays]], draws: int, keep: int) -> Chains:
    def stacked(group: str) -> Arrays:
        found = {name: 0 * array for tally in tallies for name, array in tally[group].items()}
        return {name: np.array([tally[group].get(name, zeros) for tally in tallies]) for name, zeros in found.items()}

    count, golden = len(tallies) * draws, (math.sqrt(5) - 1) / 2
    means: dict[str, Any] = {name: sum(tally["sums"][name] for tally in tallies) / count for name in tallies[0]["sums"]}
    variances = {
        name: np.maximum(sum(tally["squares"][name] for tally in tallies) - count * mean**2, 0) / max(count - 1, 1)
        for name, mean in means.items()
    }
    kept = sorted(tallies[0]["samples"], key=int)
    # The ranks of the golden ratio's multiples visit a range evenly, however early one stops.
    order = np.argsort(np.argsort(np.arange(len(kept)) * golden % 1))
    samples = [tally["samples"][kept[place]] for place in order for tally in tallies]
    return Chains(stacked("recorded"), stacked("statistics"), means, variances, samples[:keep])


def run_chains(
    sampler: PosteriorSampler,
    first: Any,
    observe: Callable[[Any], Observation],
    seed: int,
    device: Device,
    keep: int = 0,
    checkpoints: Checkpoints | None = None,
    advance: Advance = lambda share: None,
) -> Chains:
    """Run the sampler's chains from the state that its `init` gave, and keep `keep` samples among them.

    The draws depend on the seed alone: not on the number of cores, nor on whether a checkpoint was resumed.
    """
    steps, began = sampler.steps(0), time.monotonic()
    streams = np.random.SeedSequence(seed).spawn(sampler.chains)

    def chain(number: int, report: Advance) -> dict[str, Arrays]:
        rng, tally = (
            np.random.default_rng(streams[number]),
            _Tally(sampler.draws, math.ceil(keep / sampler.chains), device),
        )
        state, done, due = first, 0, time.monotonic() + sampler.checkpoint
        if checkpoints and (found := checkpoints.read(number)):
            place = found.pop("place")
            state, done = sampler.restored(first, found.pop("state", {})), int(place["done"])
            rng.bit_generator.state = json.loads(str(place["rng"]))
            tally.restore(found)
        while done < steps:
            state, statistics = sampler.step(rng, state)
            if (draw := done - (steps - sampler.draws)) >= 0:
                tally.add(draw, observe(state), ({"lp": state.log_density} if sampler.is_markov else {}) | statistics)
            done += 1
            report(done / steps)
            now = time.monotonic()
            if checkpoints and now >= (began + sampler.checkpoint if done == steps else due):
                place = {"done": np.array(done), "rng": np.array(json.dumps(rng.bit_generator.state))}
                checkpoints.write(number, {"place": place, "state": sampler.saved(state), **tally.saved()})
                due = time.monotonic() + sampler.checkpoint
        return tally.saved()

    return _joined(device.apart(chain, sampler.chains, advance), sampler.draws, keep)
