"""What the reports of runs on images and on surfaces both show."""

from typing import Any

import numpy as np

from priorwarp.inference.pose import turn_in_degrees
from priorwarp.results.stored import Run

_CHART = 200, 110


def _curve(trace: list[float]) -> dict[str, Any]:
    """A level's gain in log density against its iterations, as SVG points."""
    gains = np.subtract(trace, trace[0])
    x = np.linspace(0, _CHART[0], len(gains))
    y = _CHART[1] * (gains.max() - gains) / (np.ptp(gains) or 1)
    points = " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(x, y, strict=True))
    return {"points": points, "low": gains.min(), "high": gains.max(), "steps": len(gains) - 1}


def _pose(pose: np.ndarray, centre: np.ndarray) -> dict[str, Any]:
    """The pose as a turn, stretches, and the shift of the fixed image's centre."""
    stretches = np.linalg.svdvals(pose[:-1, :-1]).tolist()
    shift = np.linalg.norm(pose[:-1] @ [*centre, 1] - centre)
    return {"degrees": turn_in_degrees(pose), "stretches": stretches, "shift": shift}


def common_values(run: Run, experiment: str) -> dict[str, Any]:
    """For base.html.jinja and the macros of common.html.jinja."""
    return {
        "warnings": run.summary["warnings"],
        "summary": run.summary,
        "pose": _pose(run.pose, run.fixed.grid.centre),
        "curves": [level | _curve(level["log_density"]) for level in run.summary["levels"]],
        "experiment": experiment,
    }
