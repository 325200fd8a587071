"""The pictures of a run that has no folder. They are drawn only if they are asked for, from its inputs alone."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from priorwarp.experiment.inputs import Inputs, pyramid_of
from priorwarp.experiment.loading import to_yaml
from priorwarp.inference.pyramid import PyramidSettings
from priorwarp.report import sections
from priorwarp.report.templates import filled
from priorwarp.report.traces import traces
from priorwarp.results.outcome import Outcome
from priorwarp.results.stored import Run


def _page(run: Run, images: Inputs, settings: PyramidSettings, spreads: np.ndarray | None) -> str:
    levels = None if spreads is None else sections.spread_levels(spreads)
    spread = None if levels is None else sections.on_scale(run.kept().spread, levels)
    with run.started() as warp:
        pyramid = pyramid_of(images, settings, warp.device)
        cuts = sections.sections(warp, pyramid, warp.device.asarray(warp.jacobian(pyramid.native)), spread)
    shown = {"sections": cuts, "levels": levels, "spread_colours": sections.SPREAD_COLOURS}
    return filled("glance", summary=run.summary, warnings=run.summary["warnings"], **shown)


def with_pictures(run: Run, outcome: Outcome) -> Run:
    explored = outcome.exploration
    if outcome.surface:
        from priorwarp.report.surface import render_surface

        described = outcome.experiment.describe()
        text = to_yaml({key: described[key] for key in ("alignment", "transform", "sampler")})
        given: dict[str, Any] = {
            "shown": outcome.surface[0],
            "experiment_text": text,
            "traces": explored and traces(explored.chains),
        }
        return replace(run, page=functools.partial(render_surface, **given))
    spreads = explored.probe_spreads() if explored else None
    settings = outcome.experiment.pyramid
    return replace(run, page=functools.partial(_page, images=outcome.images, settings=settings, spreads=spreads))
