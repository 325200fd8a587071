"""Fills the report's template."""

from priorwarp.report import sections
from priorwarp.report.common import common_values
from priorwarp.report.cuts import FOLD_COLOUR
from priorwarp.report.templates import filled
from priorwarp.report.traces import traces
from priorwarp.results.outcome import Outcome
from priorwarp.results.stored import Run


def render(run: Run, outcome: Outcome, experiment: str) -> str:
    warp, explored, levels, spread = outcome.fit.warp, outcome.exploration, None, None
    if explored:
        levels = sections.spread_levels(explored.probe_spreads())
        spread = sections.on_scale(explored.draws.spread, levels)
    return filled(
        "report",
        **common_values(run, experiment),
        found=run.summary["diagnostics"],
        sections=sections.sections(warp, outcome.model.pyramid, outcome.fit.jacobian, spread, outcome.verdict.mismatch),
        levels=levels,
        calibrated=getattr(outcome.experiment.sampler, "calibrated", False),
        spread_colours=sections.SPREAD_COLOURS,
        traces=explored and traces(explored.chains),
        colours=sections.JACOBIAN_COLOURS,
        fold_colour=FOLD_COLOUR,
    )
