"""What Markov-chain samplers share: dispersed starts, warm-up, thinning and parallel tempering."""

import collections
import contextlib
import copy
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar

import numpy as np
import pydantic

from priorwarp.interfaces.drawing import Arrays, PosteriorSampler
from priorwarp.interfaces.prior import Position
from priorwarp.interfaces.sampler import Sampler, State, Target
from priorwarp.sampling.gaussian import polished
from priorwarp.sampling.tempered import Tempered, Visit
from priorwarp.sampling.tuning import Dial, acceptance

DISPERSION = 1.5
"""Chains start this many times wider than the metric's Gaussian, so that R-hat can tell if they fail to meet."""


class Transition(ABC):
    """A step that leaves its target's density as it is."""

    dials: dict[str, Dial]
    """As they start. Each chain and temperature gets a copy."""

    @abstractmethod
    def advance(
        self, rng: np.random.Generator, target: Target, position: Position, dials: dict[str, Dial]
    ) -> tuple[Position, dict[str, float]]:
        """The next position, and statistics. `accepted_NAME` and `proposed_NAME` are reported as an acceptance rate."""


@dataclass(frozen=True, eq=False, kw_only=True)
class _Ladder(State):
    transition: Transition
    rungs: list[Tempered]
    """Coldest first. Each one's `here` is where its replica is."""
    dials: list[dict[str, Dial]]
    refusals: np.ndarray
    """For each two neighbours, the summed probability of refusing to swap, since the powers last changed."""
    count: int = 0
    """Transitions so far."""


class MarkovSampler(PosteriorSampler):
    is_markov: ClassVar[bool] = True
    remedy: ClassVar[str] = "Try more `sampler.draws` and `warmup` or, if the chains sit apart, `temperatures`."

    optimiser: Sampler = pydantic.Field(default={"type": "map", "iterations": (50, 100)}, validate_default=True)
    warmup: pydantic.NonNegativeInt = 200
    """Draws that are discarded. Step sizes and temperatures adapt during these alone."""
    thin: pydantic.PositiveInt = 1
    """Transitions for each draw."""
    temperatures: Annotated[int, pydantic.Field(ge=1, le=256)] = 1
    """Replicas in each chain, with the likelihood raised to ever lower powers. Neighbours swap their positions."""
    least_power: Annotated[float, pydantic.Field(gt=0, lt=1)] = 0.1
    """That of the hottest replica."""

    @abstractmethod
    def transition(self, target: Target, mode: Position) -> Transition: ...

    def steps(self, level: int) -> int:
        return self.warmup + self.draws

    def init(self, rng: np.random.Generator, target: Target, position: Position) -> State:
        cold = Tempered(target, Visit(position))
        metric = cold.metric(position)
        with contextlib.suppress(NotImplementedError):
            position = polished(target, metric, position)
        metric.centre = metric.layout.flat(position)
        cold = Tempered(target, Visit(position, metrics={tuple(position): metric}))
        return _Ladder(
            position=position,
            log_density=cold.log_density(position),
            transition=self.transition(cold, position),
            rungs=[cold],
            dials=[],
            refusals=np.zeros(0),
        )

    def _placed(self, state: _Ladder, powers: Any, visits: list[Visit], **changes: Any) -> _Ladder:
        rungs = [Tempered(state.rungs[0].target, state.rungs[0].mode, float(power)) for power in powers]
        for rung, visit in zip(rungs, visits, strict=True):
            rung.here = visit
        return replace(state, rungs=rungs, **changes)

    def _dispersed(self, rng: np.random.Generator, state: _Ladder) -> _Ladder:
        cold, mode, count = state.rungs[0], state.position, self.temperatures
        metric, visits = cold.metric(mode), []
        for _ in range(count):
            change, least = DISPERSION * metric.coloured(metric.white(rng)), state.log_density - 3 * metric.layout.size
            while cold.log_density(start := metric.layout.split(metric.layout.flat(mode) + change)) < least - 20:
                change *= 0.5
            visits.append(cold.visit(start))
        dials = [copy.deepcopy(state.transition.dials) for _ in range(count)]
        powers = np.geomspace(1, self.least_power, count)
        return self._placed(state, powers, visits, dials=dials, refusals=np.zeros(count - 1))

    def _swap(self, rng: np.random.Generator, state: _Ladder) -> dict[str, float]:
        """Even and odd pairs take turns, so that replicas keep their direction along the ladder (Syed et al. 2022)."""
        rungs, swaps = state.rungs, []
        ratios = [rung.log_ratio(rung.here) for rung in rungs]
        for n in range(len(rungs) - 1):
            chance = acceptance((rungs[n].power - rungs[n + 1].power) * (ratios[n + 1] - ratios[n]))
            state.refusals[n] += 1 - chance
            if n % 2 == state.count % 2:
                swaps.append(rng.random() < chance)
                if swaps[-1]:
                    rungs[n].here, rungs[n + 1].here = rungs[n + 1].here, rungs[n].here
        return {"accepted_swap": sum(swaps), "proposed_swap": len(swaps)}

    def _respaced(self, state: _Ladder) -> _Ladder:
        """With the powers at which all neighbours should refuse equally often."""
        barrier = np.cumsum([0, *(state.refusals + 1e-3)])
        logs = np.interp(np.linspace(0, barrier[-1], len(barrier)), barrier, [math.log(r.power) for r in state.rungs])
        return self._placed(state, np.exp(logs), [rung.here for rung in state.rungs], refusals=0 * state.refusals)

    def _sweep(self, rng: np.random.Generator, state: _Ladder) -> tuple[_Ladder, dict[str, float]]:
        warm, found = self.warmup * self.thin, []
        for rung, dials in zip(state.rungs, state.dials, strict=True):
            for dial in dials.values():
                dial.is_free &= state.count < warm
            position, statistics = state.transition.advance(rng, rung, rung.here.position, dials)
            rung.here = rung.visit(position)
            found.append(statistics)
        if self.temperatures > 1:
            found[0] |= self._swap(rng, state)
            if state.count > 10 and state.count in (warm // 4, warm // 2):
                state = self._respaced(state)
        return replace(state, count=state.count + 1), found[0]

    def step(self, rng: np.random.Generator, state: _Ladder) -> tuple[State, dict[str, float]]:
        """The statistics are the coldest replica's means over the transitions."""
        totals: collections.Counter[str] = collections.Counter()
        with np.errstate(all="ignore"):
            state = state if state.count else self._dispersed(rng, state)
            for _ in range(self.thin):
                state, statistics = self._sweep(rng, state)
                totals.update(statistics)
        cold = state.rungs[0]
        state = replace(state, position=cold.here.position, log_density=cold.log_density(cold.here.position))
        return state, {name: total / self.thin for name, total in totals.items()}

    def saved(self, state: _Ladder) -> Arrays:
        device, layout = state.rungs[0].device, state.rungs[0].metric(state.position).layout
        return {
            "positions": np.array([device.to_host(layout.flat(rung.here.position)) for rung in state.rungs]),
            "log_densities": np.array([rung.here.log_density for rung in state.rungs], float),
            "powers": np.array([rung.power for rung in state.rungs]),
            "dials": np.array([[(dial.value, dial.turns) for dial in dials.values()] for dials in state.dials]),
            "refusals": state.refusals,
            "count": np.array(state.count),
        }

    def restored(self, first: _Ladder, arrays: Arrays) -> State:
        device, layout = first.rungs[0].device, first.rungs[0].metric(first.position).layout
        visits = [
            Visit(layout.split(device.asarray(flat)), value)
            for flat, value in zip(arrays["positions"], arrays["log_densities"].tolist(), strict=True)
        ]
        starts = first.transition.dials
        dials = [
            {name: replace(starts[name], value=row[0], turns=row[1]) for name, row in zip(starts, rows, strict=True)}
            for rows in arrays["dials"].tolist()
        ]
        changes = {"dials": dials, "refusals": arrays["refusals"], "count": int(arrays["count"])}
        return self._placed(first, arrays["powers"], visits, **changes)
