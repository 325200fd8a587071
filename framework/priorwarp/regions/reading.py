"""Streaming a cohort's fields onto the working grid, one at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from priorwarp.compute.linear import Separable
from priorwarp.errors import InputError
from priorwarp.files.fields import VectorField, read_field
from priorwarp.files.images import read_image
from priorwarp.geometry.grid import Grid
from priorwarp.geometry.image import Image, Space
from priorwarp.geometry.resample import nearest_values
from priorwarp.interfaces.backend import Device
from priorwarp.interfaces.regions import Velocities
from priorwarp.models.cohort import check_memory
from priorwarp.models.fields import at_spacing, common_kind, is_same, vectors_on
from priorwarp.progress import Advance
from priorwarp.regions.logarithm import logarithm
from priorwarp.regions.schema import RegionExperiment
from priorwarp.regions.smoothness import smoothness
from priorwarp.warning import warn

MOST_VOXELS = 4_000_000
_QUICK, _MOST_BY_DEFAULT = 40_000, 300_000
"""Voxels. By default a grid is coarsened to the first if the fields are smooth enough, and to the second anyway."""
_LEAST_VOXELS = 4
_MEASURED = 8
"""The smoothness is that of so many of the fields."""


@dataclass(frozen=True, eq=False)
class Inputs:
    space: Space
    """The working grid's."""
    cohort: Velocities
    spacing: float
    """One that gives the same working grid again."""
    images: dict[str, Image]
    """The mask and the template, if they are given."""

    def image(self, values: np.ndarray) -> Image:
        """Of a value for each of the cohort's voxels. It is zero outside the mask."""
        data = np.zeros(self.cohort.mask.shape, values.dtype)
        data[self.cohort.mask] = values
        return Image(data.reshape(self.space.shape), self.space.affine)


def _averaged(values: np.ndarray, shape: Sequence[int], device: Device) -> np.ndarray:
    """Means over the voxels of another division of the same box. Leading axes are carried along."""
    if (old := values.shape[-len(shape) :]) == tuple(shape):
        return values
    matrices = [
        np.diff(np.clip(np.linspace(0, n, m + 1)[:, None] - np.arange(n), 0, 1), axis=0) * m / n
        for n, m in zip(old, shape, strict=True)
    ]
    return device.to_host(Separable(matrices, device).apply(device.asarray(values)))


def _within_voxels(vectors: np.ndarray, kept: np.ndarray, device: Device) -> float:
    """The mean variance of a component within the working grid's voxels."""
    if vectors.shape[1:] == kept.shape:
        return 0.0
    variances = _averaged(vectors**2, kept.shape, device) - _averaged(vectors, kept.shape, device) ** 2
    return max(float(variances[:, kept].mean(dtype=float)), 0.0)


def _placed(source: Any, key: str, space: Space) -> Image:
    image = read_image(source, name=f"the {key}")
    if isinstance(source, np.ndarray):
        if source.shape not in (space.shape, space.grid.shape):
            raise InputError(f"The {key} is a bare array, so it needs the fields' shape, {space.grid.shape}.")
        image = Image(source.reshape(space.shape), space.affine, image.name)
    if image.space.dim != space.dim or abs(image.space.frame[:3, 2] @ space.frame[:3, 2]) < 0.99:
        raise InputError(f"{image.name}: expected a {space.dim}-D {key} that lies as the fields do.")
    probes = space.grid.resized(space.grid.thinned_shape(1000)).points()
    if not (grid := image.space.grid_in(space)).contains(probes).any() and not space.grid.contains(grid.centre):
        raise InputError(f"{image.name} lies wholly outside the fields. Compare their headers' origins.")
    return image


def _default_spacing(grid: Grid, inside: int, lengths: np.ndarray) -> float:
    def giving(voxels: int) -> float:
        """Axes that are already coarser than a spacing stay as they are."""
        spacing = grid.spacing.min()
        while inside * np.minimum(grid.spacing / spacing, 1).prod() > voxels:
            spacing *= 1.01
        return spacing

    return max(min(giving(_QUICK), lengths.min() / 2), giving(_MOST_BY_DEFAULT))


class _Fields:
    """Each subject's vectors (dim, *shape) on the first one's grid."""

    def __init__(self, experiment: RegionExperiment, ids: Sequence[str]) -> None:
        self.experiment = experiment
        sources = zip(experiment.fields, ids, strict=True)
        self.names = [str(source) if isinstance(source, Path) else f"the field '{name}'" for source, name in sources]
        self.space = self._read(0).space

    def _read(self, number: int) -> VectorField:
        return read_field(self.experiment.fields[number], self.experiment.convention)

    def __getitem__(self, number: int) -> np.ndarray:
        field, first, name = self._read(number), self.names[0], self.names[number]
        vectors = vectors_on(self.space, first, field, name)
        if not is_same(field.space, self.space):
            warn(f"{name} is not on the grid of {first}. It is resampled, as a field on the same template.")
        return vectors.reshape(-1, *self.space.grid.shape)


def read_cohort(experiment: RegionExperiment, ids: Sequence[str], device: Device, advance: Advance) -> Inputs:
    fields, count = _Fields(experiment, ids), len(ids)
    common_kind(experiment.fields, fields.names, experiment.kind, "none")
    native, given = fields.space.grid, {"mask": experiment.mask, "template": experiment.template}
    images = {key: _placed(source, key, fields.space) for key, source in given.items() if source is not None}
    inside = np.ones(native.shape, bool)
    if mask := images.get("mask"):
        inside = nearest_values(np.nan_to_num(mask.values) != 0, mask.space.grid_in(fields.space), native, device)
        if not inside.any():
            raise InputError(f"{mask.name}: the mask is empty where the fields lie.")
    # It is measured before any coarsening, so that the working grid's spacing has no part in it.
    measured = np.unique(np.linspace(0, count - 1, _MEASURED).round().astype(int))
    lengths = smoothness((fields[number] for number in measured), native, inside)
    spacing = experiment.spacing or float(f"{_default_spacing(native, inside.sum(), lengths):.6g}")
    if spacing < 0.9 * native.spacing.min():
        warn(f"The fields' own spacing, {native.spacing.min():.3g} mm, is used: a finer one would add nothing.")
    space = at_spacing(fields.space, spacing)
    grid = space.grid
    # What a field holds outside the mask, often zero, must not be averaged in.
    kept = _averaged(inside, grid.shape, device) >= 0.999
    if not _LEAST_VOXELS <= (voxels := int(kept.sum())) <= MOST_VOXELS:
        raise InputError(
            f"At a spacing of {spacing:.3g} mm there are {voxels:,} voxels to divide, and there must be from "
            f"{_LEAST_VOXELS} to {MOST_VOXELS:,}. Change --spacing{' or the mask' if mask else ''}."
        )
    check_memory(count + 100, voxels * grid.dim, f"Pass --spacing {2 * spacing:.2g} or more.")
    values, lost = np.empty((voxels, count, grid.dim), np.float32), 0.0
    for number, name in enumerate(fields.names):
        vectors = fields[number]
        lost += _within_voxels(vectors, kept, device) / count
        if experiment.kind == "displacement":
            finer = native.resized(np.minimum(native.shape, 2 * np.array(grid.shape)))
            vectors = logarithm(_averaged(vectors, finer.shape, device), finer, name, device)
        values[:, number] = _averaged(vectors, grid.shape, device)[:, kept].T
        advance((number + 1) / count)
    if not values.any():
        raise InputError(f"{fields.names[0]}, like every other field, is zero throughout: nothing moves.")
    return Inputs(space, Velocities(grid, kept, values, lengths, native.spacing, lost), spacing, images)
