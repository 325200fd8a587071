"""Whether a registration can be trusted: good, doubtful or failed, with the reasons and the places."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from priorwarp.compute.linear import blur
from priorwarp.geometry.grid import Grid, transformed
from priorwarp.inference.agreement import Agreement
from priorwarp.inference.climb import Fit
from priorwarp.inference.model import Model
from priorwarp.inference.stage import NoOverlapError
from priorwarp.loops import Array
from priorwarp.warning import Doubt

VOXELS = 1_000_000
"""The images are compared on the finest level that has no more, but not on the very finest, where noise dominates."""
# Each pair of limits is for doubtful and for failed. docs/verdict.md gives the figures from which they were set.
EXPLAINED, EXPLAINED_BY_A_POSE = (0.45, 0.25), (0.17, 0.08)
OVERLAP = 0.5, 0.2
SURFACE_GAP = 0.02, 0.06
DISPUTED_SHORT, DISPUTED_UNSIGNED = 0.1, 0.4
"""The share of disputed blocks must fall this far short of the explained one or, between contrasts, under this."""
UNLIKE = 0.55
"""Images that fail that, and explain less of each other, show different things."""
STRETCH = 1.6
TIED, NEAR = 0.01, 0.15
"""A rival that loses by less is a doubt, or else a note."""
REFUTING, REFUTED = 0.25, 0.15
"""A block that scores this much more elsewhere refutes the map, and this share of them may."""
POOR, PLACES = 0.6, 5
"""A place is where more than this share of the windows around have a correlation under 0.4."""


@dataclass(eq=False)
class Verdict:
    failures: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What is worth knowing, but usual enough in good results."""
    places: list[dict[str, Any]] = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)
    mismatch: tuple[Grid, Array] | None = None
    """The share of the windows around each voxel that match poorly."""

    def weigh(self, value: float, limits: tuple[float, float], reason: str) -> None:
        sign = np.sign(limits[1] - limits[0])
        if sign * value > sign * limits[0]:
            (self.failures if sign * value > sign * limits[1] else self.doubts).append(reason)

    def summary(self, warnings: list[str]) -> dict[str, Any]:
        doubts = self.doubts + [str(text) for text in warnings if isinstance(text, Doubt)]
        name = "failed" if self.failures else "doubtful" if doubts else "good"
        return {"verdict": name, "reasons": self.failures + doubts, "places": self.places, "notes": self.notes}


def _places(share: np.ndarray, grid: Grid, to_ras: np.ndarray) -> list[dict[str, Any]]:
    """The worst points above `POOR` that lie apart, each with the width of what is poor around it."""
    points, values = grid.to_world(np.argwhere(share > POOR)), share[share > POOR]
    found: list[dict[str, Any]] = []
    digits = max(-int(np.log10(grid.spacing.min()) // 1), 0)
    while len(values) and len(found) < PLACES:
        worst = points[values.argmax()]
        is_near = np.linalg.norm(points - worst, axis=1) < grid.extent.max() / 8
        points, values, count = points[~is_near], values[~is_near], np.count_nonzero(is_near)
        if count >= 4**grid.dim:
            centre, width = transformed(to_ras, worst), (count * grid.spacing.prod()) ** (1 / grid.dim)
            found.append({"ras_mm": [round(float(x), digits) for x in centre], "width_mm": float(f"{width:.2g}")})
    return found


def _of_images(verdict: Verdict, model: Model, fit: Fit) -> None:
    pyramid, device, search = model.pyramid, model.pyramid.device, fit.search or {}
    stage = pyramid.stage(pyramid.coarse_level(VOXELS), fit.warp)
    try:
        agreement = Agreement(stage)
    except NoOverlapError:
        verdict.failures.append("The images do not overlap under the map.")
        return
    volumes = [layer.usable * layer.grid.spacing.prod() for layer in (stage.fixed, stage.moving)]
    shared = agreement.shared * stage.fixed.grid.spacing.prod()
    overlap = min(shared / min(volumes[0], volumes[1] / abs(np.linalg.det(fit.warp.pose))), 1)
    explained, disputed = agreement.explained, search.get("disputed", 0)
    verdict.figures = {"explained": round(explained, 4), "overlap_of_smaller": round(float(overlap), 4)}
    verdict.weigh(overlap, OVERLAP, f"Too little overlap: the images share only {overlap:.0%} of the smaller one.")
    poor = f"The images match poorly: from place to place, one explains only {explained:.0%} of the other."
    is_disputed = disputed > np.clip(
        explained - DISPUTED_SHORT, 0, DISPUTED_UNSIGNED if agreement.contrasts_differ else 1
    )
    if is_disputed and explained < UNLIKE:
        verdict.failures.append(f"{poor} Do they show the same body part?")
    else:
        verdict.weigh(explained, EXPLAINED if model.prior else EXPLAINED_BY_A_POSE, poor)
        if is_disputed:
            verdict.doubts.append(
                f"{disputed:.0%} of the fixed image's blocks match better elsewhere. Is the anatomy the same?"
            )
    if fit.matches:
        verdict.figures["refuted"] = refuted = round(fit.matches.disputed(fit.warp, REFUTING), 4)
        if refuted > REFUTED:
            verdict.doubts.append(f"{refuted:.0%} of the fixed image has a far better match than the map gives it.")
    if (stretch := np.linalg.cond(fit.warp.pose[:-1, :-1])) > STRETCH:
        verdict.doubts.append(f"The pose stretches the image {stretch:.2g} times more one way than another.")
    if (loss := search.get("rival_loss", NEAR)) < NEAR:
        rival = f"Another fit, {search['rival_mm']:.2g} mm away, is {'about as' if loss < TIED else 'nearly as'} good."
        (verdict.doubts if loss < TIED else verdict.notes).append(f"{rival} If the anatomy repeats, check the level.")
    if model.prior:
        around = blur(agreement.grid.shape, 2.5, device)
        counts = agreement.counts
        share = around.apply(counts * (abs(agreement.correlation) < 0.4)) / device.xp.maximum(around.apply(counts), 0.5)
        verdict.mismatch = agreement.grid, share
        verdict.places = _places(device.to_host(share), agreement.grid, pyramid.spaces[0].embedding)


def verdict_on(model: Model, fit: Fit, surface: dict[str, Any] | None) -> Verdict:
    """`surface` holds the figures of a fitted mesh. Warnings that are a `Doubt` join in the summary."""
    verdict = Verdict()
    if model.compares_intensities:
        _of_images(verdict, model, fit)
    elif surface and surface["mean_mm"] and model.prior:
        gap = surface["mean_mm"]["after"]
        share = gap / model.pyramid.scales.extent
        verdict.weigh(share, SURFACE_GAP, f"The surfaces end {gap:.3g} mm apart on average, {share:.0%} of their size.")
    else:
        verdict.notes.append("Nothing here measures how well the result fits. Look at the report.")
    return verdict
