import math
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import pydantic

from priorwarp import (
    Arrays,
    LinearDraw,
    Position,
    PosteriorSampler,
    Simplified,
    State,
    Target,
    fitted_metric,
    gaussian_draw,
    polished,
)

TOLERANCES = {"exact": 0.02, "simplified": 0.15}


class Laplace(PosteriorSampler):
    """Independent draws from the Gaussian with the Gauss-Newton precision at the mode, through the linearised map."""

    needs: ClassVar[frozenset[str]] = frozenset({"gradient", "curvature"})

    draws: Annotated[int, pydantic.Field(ge=2, le=10**7)] = 16
    solver: Literal["auto", "exact", "simplified"] = "auto"
    """`simplified` solves only for the coarse half of the detail. `auto` takes it for large images."""
    tolerance: Annotated[float, pydantic.Field(gt=0, lt=1)] | None = None
    """A solve ends when its residual has fallen to about this share. By default it depends on the solver."""
    iterations: pydantic.PositiveInt = 500
    """The most for a solve."""

    def init(self, rng: np.random.Generator, target: Target, position: Position) -> State:
        information = target.information(position)
        if information and self.solver != "exact" and (simple := information.simplified(self.solver == "simplified")):
            return _Mode(position=position, log_density=target.log_density(position), simple=simple)
        metric = fitted_metric(information, position, target.device)
        if metric.is_exact and (closer := polished(target, metric, position)) is not position:
            position, information = closer, target.information(closer)
            metric = fitted_metric(information, position, target.device)
        return _Mode(position=position, log_density=target.log_density(position), exact=(information, metric))

    def step(self, rng: np.random.Generator, state: Any) -> tuple[State, dict[str, float]]:
        mode: _Mode = state.mode if isinstance(state, _Draw) else state
        tolerance = self.tolerance or TOLERANCES["simplified" if mode.simple else "exact"]
        if mode.simple:
            position: Position = {}
            shifts, iterations, residual = mode.simple.draw(rng, tolerance, self.iterations)
        else:
            information, metric = mode.exact
            change, iterations, residual = gaussian_draw(information, metric, rng, tolerance, self.iterations)
            position = metric.layout.split(metric.layout.flat(mode.position) + change)
            shifts = information.shifts(metric.layout.split(change)) if information else None
        drawn = _Draw(position=position, log_density=math.nan, shifts=shifts, mode=mode)
        return drawn, {"n_steps": iterations, "solved": residual <= tolerance, "simplified": mode.simple is not None}

    def saved(self, state: Any) -> Arrays:
        return {}

    def restored(self, first: Any, arrays: Arrays) -> State:
        return first

    def figures(self, statistics: Arrays) -> dict[str, Any]:
        solver = "simplified" if statistics["simplified"].any() else "exact"
        return {"solver": solver, "iterations": round(float(statistics["n_steps"].mean()), 1)}

    def problems(self, statistics: Arrays) -> list[str]:
        short = np.count_nonzero(statistics["solved"] == 0)
        return [f"{short} solves stopped at {self.iterations} `iterations`, short of their tolerance"] * bool(short)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Mode(State):
    simple: Simplified | None = None
    exact: Any = None
    """The information and the metric, unless they are simplified."""


@dataclass(frozen=True, eq=False, kw_only=True)
class _Draw(LinearDraw):
    mode: _Mode
