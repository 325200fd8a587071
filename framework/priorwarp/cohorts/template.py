"""An unbiased template: the cohort's mean, in the cohort's mean shape (Guimond et al. 2000)."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from priorwarp.cohorts.roster import Subject
from priorwarp.cohorts.tasks import Recipe
from priorwarp.errors import InputError
from priorwarp.experiment.keys import read
from priorwarp.geometry.grid import Grid, homogeneous
from priorwarp.geometry.image import Image, Space
from priorwarp.geometry.mesh import Mesh
from priorwarp.interfaces.drawing import PosteriorSampler
from priorwarp.results.carry import apply
from priorwarp.results.stored import Run
from priorwarp.runner import run


@dataclass(frozen=True, eq=False)
class Share:
    """One subject's part in the mean."""

    space: Space
    control: Grid
    displacement: np.ndarray
    log_stretch: np.ndarray
    """Of its pose, without the turn."""
    values: Any = 0.0
    """Its intensities on the template, on a scale that all share. NaN where it has none."""


def _function_of(symmetric: np.ndarray, function: Any) -> np.ndarray:
    values, vectors = np.linalg.eigh(symmetric)
    return vectors * function(values) @ vectors.T


def share(subject: Subject, template: Path, recipe: Recipe) -> Share:
    """For a worker."""
    experiment = recipe.for_all(template, subject.path, uncertainty=False)
    if isinstance(experiment.sampler, PosteriorSampler):
        experiment = experiment.replace(sampler=experiment.sampler.optimiser)
    done, scan = run(experiment), read(subject.path, recipe.header)
    assert isinstance(done, Run)
    linear = done.pose[:-1, :-1]
    found = Share(done.fixed, done.control, done.displacement, _function_of(linear.T @ linear, np.log) / 2)
    if isinstance(scan, Mesh):
        return found
    low, high = np.nanquantile(scan.data, [0.001, 0.999])
    # The shift keeps the scan's own values apart from the zeros that lie beyond it.
    warped = apply(done, replace(scan, data=np.clip((scan.data - low) / (high - low or 1), 0, 2) + 1), to="fixed")
    assert isinstance(warped, Image)
    return replace(found, values=np.where(warped.data > 0, warped.data - 1, np.nan))


def averaged(template: Image | Mesh, shares: Iterable[Share]) -> Image | Mesh:
    """The next template. The shares are added up as they come."""
    first, count = None, 0
    sums: list[Any] = [0.0] * 4
    for each in shares:
        first = first or each
        parts = each.displacement, each.log_stretch, np.nan_to_num(each.values), np.isfinite(each.values)
        sums, count = [total + part for total, part in zip(sums, parts, strict=True)], count + 1
    if first is None:
        raise InputError("No subject could be registered to the first, so there is no template.")
    stretch, centre = _function_of(sums[1] / count, np.exp), first.space.grid.centre
    pose, displacement = homogeneous(stretch, centre - stretch @ centre), (sums[0] / count).astype(np.float32)
    mean_map = Run(first.space, first.space, pose, first.control, displacement, {"header": "itk"})
    if isinstance(template, Image):
        template = Image((sums[2] / np.maximum(sums[3], 1)).astype(np.float32), template.affine, template.name)
    return apply(mean_map, template, to="moving")  # type: ignore[return-value]
