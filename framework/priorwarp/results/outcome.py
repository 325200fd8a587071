"""All that a registration knows when it ends, and the part of it that is kept."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from priorwarp.experiment.inputs import Inputs
from priorwarp.experiment.schema import Experiment
from priorwarp.geometry.image import Image
from priorwarp.geometry.mesh import Mesh
from priorwarp.inference.climb import Fit
from priorwarp.inference.exploring import Exploration
from priorwarp.inference.model import Model
from priorwarp.interfaces.drawing import PosteriorSampler
from priorwarp.results.diagnostics import diagnose, landmark_misses
from priorwarp.results.stored import Run, stamp
from priorwarp.results.verdict import Verdict, verdict_on
from priorwarp.sampling.convergence import judged

if TYPE_CHECKING:
    from priorwarp.results.fitted import FittedSurface


def _described(data: Image | Mesh) -> dict[str, Any]:
    if isinstance(data, Mesh):
        return {"name": data.name, "vertices": len(data.points), "cells": len(data.cells)}
    return {"name": data.name, "shape": list(data.data.shape), "spacing_mm": data.space.grid.spacing.tolist()}


@dataclass(frozen=True, eq=False)
class Outcome:
    experiment: Experiment
    """With the parameters that were left open filled in."""
    images: Inputs
    model: Model
    fit: Fit
    exploration: Exploration | None = None

    @functools.cached_property
    def surface(self) -> "tuple[FittedSurface, dict[str, Any]] | None":
        if not self.model.pyramid.sources.has_mesh:
            return None
        from priorwarp.results.surface import fitted_surface

        return fitted_surface(self.model, self.fit.warp.on_host(), self.exploration)

    @functools.cached_property
    def verdict(self) -> Verdict:
        return verdict_on(self.model, self.fit, self.surface[1] if self.surface else None)

    def _posterior(self) -> dict[str, Any] | None:
        if self.exploration is None:
            return None
        assert isinstance(self.experiment.sampler, PosteriorSampler)
        recorded, spreads = self.exploration.chains.recorded, self.exploration.probe_spreads()
        return judged(self.experiment.sampler, self.exploration.chains) | {
            "kept": len(self.exploration.draws),
            "spread_mm": {"median": float(np.median(spreads)), "max": float(spreads.max())},
            "noise": recorded["noise"].mean(axis=(0, 1)).tolist() if "noise" in recorded else [],
        }

    def as_run(self, folder: Path | None, **notes: Any) -> Run:
        """`notes` join the summary."""
        (fixed, given), warp, pairs = self.model.pyramid.spaces, self.fit.warp, self.model.pairs
        moving = given or fixed
        pose, used = np.eye(4), [*range(fixed.dim), 3]
        pose[np.ix_(used, used)] = warp.pose
        posterior = self._posterior()
        summary = {
            **stamp(),
            **notes,
            "posterior": posterior,
            "diagnostics": diagnose(warp, self.model.pyramid, self.fit.jacobian)
            | {"unfolded_nodes": self.fit.unfolded_nodes}
            | self.verdict.figures,
            "learnt": self.model.survey,
            "search": self.fit.search,
            "prior": self.model.prior and self.model.prior_figures(),
            "landmarks": pairs and landmark_misses(warp, pairs),
            "surface": self.surface and self.surface[1],
            "images": {key: _described(data) for key, data in self.images.items()},
            "header": self.experiment.header,
            "pose_ras": (moving.frame @ pose @ np.linalg.inv(fixed.frame)).tolist(),
            "levels": self.fit.levels,
        }
        summary = self.verdict.summary(notes["warnings"]) | summary
        displacement = warp.device.to_host(warp.displacement).copy()
        draws = self.exploration.draws if self.exploration else None
        return Run(fixed, moving, warp.pose, warp.control, displacement, summary, folder, draws)
