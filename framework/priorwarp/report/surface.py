"""Fills the report of a run on surfaces."""

from typing import Any

import numpy as np

from priorwarp.report.common import common_values
from priorwarp.report.outlines import PROBABILITY_COLOURS, outlined
from priorwarp.report.sections import SPREAD_COLOURS, on_scale, spread_levels
from priorwarp.report.templates import filled
from priorwarp.report.views import Colours, views
from priorwarp.results.fitted import FittedSurface
from priorwarp.results.stored import Run

DISTANCE_COLOURS = ((69, 117, 180), (145, 191, 219), (254, 224, 144), (252, 141, 89), (215, 48, 39))


def _distance_levels(distances: np.ndarray) -> np.ndarray:
    """Round, equal steps from 0 that leave out a hundredth of the vertices at most."""
    step = max(np.quantile(distances, 0.99), 1e-3) / (len(DISTANCE_COLOURS) - 1)
    steps = 10 ** np.floor(np.log10(step)) * np.array([1, 1.5, 2, 2.5, 3, 4, 5, 7.5, 10])
    return steps[np.searchsorted(steps[:-1], step)] * np.arange(len(DISTANCE_COLOURS))


def render_surface(run: Run, shown: FittedSurface, experiment_text: str, traces: list[dict[str, Any]] | None) -> str:
    """`traces` are those of `report.traces.traces`, or None without draws."""
    painted: dict[str, tuple[np.ndarray, Colours]] = {}
    levels, cuts = {}, []
    if shown.distances is not None:
        levels["distance"] = _distance_levels(abs(shown.distances))
        painted["distance"] = abs(shown.distances) / levels["distance"][1], DISTANCE_COLOURS
    if shown.spread is not None:
        levels["uncertainty"] = spread_levels(shown.spread)
        painted["uncertainty"] = on_scale(shown.spread, levels["uncertainty"]), SPREAD_COLOURS
    if shown.image is not None:
        with run.started() as warp:
            cuts = outlined(shown, shown.image, warp.device)
    sides, gap = views(shown, painted)
    return filled(
        "surface",
        **common_values(run, experiment_text),
        shown=shown,
        views=sides,
        gap=gap,
        cuts=cuts,
        levels=levels,
        colours={"distance": DISTANCE_COLOURS, "uncertainty": SPREAD_COLOURS, "probability": PROBABILITY_COLOURS},
        spread=None if shown.spread is None else np.quantile(shown.spread, [0.5, 1]).tolist(),
        traces=traces or [],
    )
