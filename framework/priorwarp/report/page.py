"""Fills the report's template."""

from typing import Any

import numpy as np

from priorwarp.geometry.warp import Warp
from priorwarp.inference.pose import turn_in_degrees
from priorwarp.report import sections
from priorwarp.report.cuts import FOLD_COLOUR
from priorwarp.report.templates import filled
from priorwarp.report.traces import traces
from priorwarp.results.outcome import Outcome
from priorwarp.results.stored import Run

_CHART = 200, 110


def _curve(trace: list[float]) -> dict[str, Any]:
    """A level's gain in log density against its iterations, as SVG points."""
    gains = np.subtract(trace, trace[0])
    x = np.linspace(0, _CHART[0], len(gains))
    y = _CHART[1] * (gains.max() - gains) / (np.ptp(gains) or 1)
    points = " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(x, y, strict=True))
    return {"points": points, "low": gains.min(), "high": gains.max(), "steps": len(gains) - 1}


def _pose(warp: Warp, centre: np.ndarray) -> dict[str, Any]:
    """The pose as a turn, stretches, and the shift of the fixed image's centre."""
    stretches = np.linalg.svdvals(warp.pose[:-1, :-1]).tolist()
    shift = np.linalg.norm(warp.pose[:-1] @ [*centre, 1] - centre)
    return {"degrees": turn_in_degrees(warp.pose), "stretches": stretches, "shift": shift}


def render(run: Run, outcome: Outcome, experiment: str) -> str:
    warp, explored, levels, spread = outcome.fit.warp, outcome.exploration, None, None
    if explored:
        levels = sections.spread_levels(explored.probe_spreads())
        spread = sections.on_scale(explored.draws.spread, levels)
    return filled(
        "report",
        warnings=run.summary["warnings"],
        summary=run.summary,
        found=run.summary["diagnostics"],
        pose=_pose(warp, run.fixed.grid.centre),
        sections=sections.sections(warp, outcome.model.pyramid, outcome.fit.jacobian, spread),
        levels=levels,
        spread_colours=sections.SPREAD_COLOURS,
        traces=explored and traces(explored.chains),
        curves=[level | _curve(level["log_density"]) for level in run.summary["levels"]],
        colours=sections.JACOBIAN_COLOURS,
        fold_colour=FOLD_COLOUR,
        experiment=experiment,
    )
