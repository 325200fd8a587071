"""Which subjects to look at first: those that failed, were warned about, or fit much worse than the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from priorwarp.cohorts.roster import Subject
from priorwarp.files.images import read_image
from priorwarp.geometry.image import Image

DEVIATIONS = 3.0
"""A figure is doubtful this many robust standard deviations from the median, on its bad side."""
_FIGURES = {
    "correlation": (-1, 0.02, "Its correlation with the template is"),
    "label_dice": (-1, 0.05, "Its labels agree with the cohort's by a Dice of"),
    "distance_mm": (1, 0.0, "Its mean distance in mm is"),
    "deformation_mm": (1, 0.0, "Its deformation in mm is"),
}
"""Each one's bad side, the least deviation that counts, and its wording."""


@dataclass(eq=False)
class Entry:
    """How one subject fared."""

    subject: Subject
    error: str | None = None
    figures: dict[str, float] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)
    score: float = 0.0
    """Its worst figure's distance from the median, in deviations."""

    @property
    def status(self) -> str:
        return "failed" if self.error else "doubtful" if self.doubts else "ok"

    def note(self, summary: dict[str, Any]) -> None:
        found, surface = summary["diagnostics"], summary["surface"]
        self.doubts = list(dict.fromkeys([*summary.get("reasons", ()), *summary["warnings"]]))
        self.figures = {"deformation_mm": found["deformation_mm"]["rms"]}
        self.figures["size"] = float(np.linalg.det(summary["pose_ras"]))
        if surface is None:
            self.figures["correlation"] = abs(found["correlation"]["after"] or 0.0)
        elif surface["mean_mm"]:
            self.figures["distance_mm"] = surface["mean_mm"]["after"]


def majority(paths: Sequence[Path]) -> tuple[Image, list[float]]:
    """The label that most subjects give each voxel, and each subject's mean Dice with that. One is held at a time.

    It is Boyer and Moore's vote, so where no label has over half, any of them may win.
    """
    first = read_image(paths[0])
    winners, leads = np.zeros(first.data.shape, np.int64), np.zeros(first.data.shape, np.int32)
    for path in paths:
        labels = read_image(path).data
        np.copyto(winners, labels, where=leads == 0, casting="unsafe")
        leads += np.where(winners == labels, 1, -1)
    values, numbers = np.unique(winners, return_inverse=True)
    sizes, scores = np.bincount(numbers.ravel()), []
    for path in paths:
        labels = read_image(path).data
        own = np.searchsorted(values, labels[np.isin(labels, values)])
        both = np.bincount(numbers[labels == winners], minlength=len(values))
        dice = (2 * both / (sizes + np.bincount(own, minlength=len(values))))[values != 0]
        scores.append(float(dice.mean()) if dice.size else 0.0)
    return Image(winners.astype(np.int32), first.affine), scores


def ranked(entries: list[Entry]) -> list[Entry]:
    """Worst first, with their doubts filled in."""
    for name, (side, least, wording) in _FIGURES.items():
        having = [entry for entry in entries if name in entry.figures]
        values = np.array([entry.figures[name] for entry in having])
        if len(having) < 4:
            continue
        middle = np.median(values)
        deviation = max(1.4826 * np.median(abs(values - middle)), least or 0.15 * middle, 1e-9)
        for entry, value in zip(having, values, strict=True):
            entry.score = max(entry.score, score := float(side * (value - middle) / deviation))
            if score > DEVIATIONS:
                entry.doubts.append(f"{wording} {value:.3g}, where the median is {middle:.3g}.")
    return sorted(entries, key=lambda entry: (not entry.error, not entry.doubts, -entry.score))
