"""From surfaces in correspondence and their images to a model of shape and appearance."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from priorwarp.geometry.grid import transformed
from priorwarp.geometry.mesh import Mesh
from priorwarp.geometry.procrustes import procrustes
from priorwarp.geometry.profiles import ProfileReader
from priorwarp.geometry.surface import Surface
from priorwarp.inference.layer import Layer
from priorwarp.inference.sources import size_of, space_around
from priorwarp.interfaces.backend import Device
from priorwarp.models.appearance import SAMPLES, Appearance, steps_for
from priorwarp.models.augmenting import augment_model
from priorwarp.models.building import build_model
from priorwarp.models.model import StatisticalModel
from priorwarp.models.shapes import aligned
from priorwarp.progress import Advance
from priorwarp.training.scans import Scan

PROFILES = {2: 120, 3: 600}
EVIDENCE = {2: 20, 3: 100}
"""How many independent profiles a whole surface counts as."""
NEIGHBOURHOOD = 0.12
"""Profiles within about this share of the size pool their covariances: cohorts are small."""
SHRINKAGE, NOISE = 0.2, 0.1
"""Each covariance takes this share from the mean of all, and has white noise of this standard deviation added."""
SMOOTHNESS, ADDED_MODES = 0.22, {2: 30, 3: 100}
"""The length scale of the added kernel, as a share of the size, and its rank."""


def shape_model(shapes: np.ndarray, chosen: Scan, flexibility: float) -> StatisticalModel:
    """Its reference is the mean shape, which lies where the shapes (scans, n, dim) do on average."""
    dim, alike = shapes.shape[2], np.array(aligned(list(shapes), "rigid"))
    alike = transformed(procrustes(alike.mean(axis=0), shapes.mean(axis=0)), alike)
    # A contour goes in the axial, coronal or sagittal plane that is nearest to the slice whose coordinates it has.
    across = np.abs((chosen.space.partner or chosen.space).frame[:3, 2]).argmax()
    lift = np.eye(3) if dim == 3 else np.delete(np.eye(3), across, axis=0)
    model = build_model([Mesh(shape @ lift, chosen.cells) for shape in alike], alignment="none")
    # Files hold single precision, and a fit must be the same whether or not its model has been through one.
    mean = Mesh((alike.mean(axis=0) @ lift).astype(np.float32), chosen.cells)
    model, size = replace(model, reference=mean, offsets=0 * model.offsets, alignment="rigid"), size_of(mean, dim)
    if flexibility:
        kernel = {"type": "gaussian", "length_scale": SMOOTHNESS * size, "amplitude": flexibility * size}
        model = augment_model(model, kernel, rank=ADDED_MODES[dim])
    return replace(model, variances=model.variances.astype(np.float32))


def _profile_cells(surface: Surface, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Cells spread evenly over the surface and wound outwards, and the share of it for which each stands."""
    host, cells = surface.device.to_host, surface.cells
    areas, middles = np.linalg.norm(host(surface.normals()), axis=0), surface.points[cells].mean(axis=1)
    gaps, nearest, chosen = np.full(len(cells), np.inf), np.zeros(len(cells), int), [int(areas.argmax())]
    # A sliver's normal is at the mercy of rounding.
    is_sound = areas > 0.3 * np.median(areas)
    for number in range(min(count, is_sound.sum())):
        squares = ((middles - middles[chosen[number]]) ** 2).sum(axis=1)
        nearest[squares < gaps], gaps = number, np.minimum(gaps, squares)
        chosen.append(int((gaps * is_sound).argmax()))
    wound = np.where(host(surface.outward)[:, None] > 0, cells, cells[:, ::-1])
    return wound[chosen[:-1]], np.bincount(nearest, areas) / areas.sum()


def _covariances(profiles: np.ndarray, places: np.ndarray, reach: float) -> np.ndarray:
    """Of profiles (scans, scales, cells, samples) at these places (cells, dim)."""
    residuals = profiles - profiles.mean(axis=0)
    own = np.einsum("nsca,nscb->scab", residuals, residuals) / (len(profiles) - 1)
    closeness = np.exp(-0.5 * ((places[:, None] - places) ** 2).sum(axis=2) / reach**2)
    closeness = (1 - SHRINKAGE) * closeness / closeness.sum(axis=1, keepdims=True) + SHRINKAGE / len(places)
    return (closeness @ own.reshape(*own.shape[:2], -1)).reshape(own.shape) + NOISE**2 * np.eye(own.shape[-1])


def appearance_of(
    model: StatisticalModel, shapes: np.ndarray, scans: Sequence[Scan], device: Device, advance: Advance
) -> Appearance:
    mean, dim = model.reference, model.dim
    assert isinstance(mean, Mesh)
    surface, size = Surface(mean, space_around(mean, dim == 2), device), size_of(mean, dim)
    cells, shares = _profile_cells(surface, PROFILES[dim])
    steps, profiles = steps_for(size, float(np.median([scan.space.grid.spacing.min() for scan in scans]))), []
    for number, (scan, points) in enumerate(zip(scans, shapes, strict=True), 1):
        layer = Layer.of(scan.image(), None, device)
        readers = [ProfileReader(layer, points, step, SAMPLES, shares) for step in steps]
        corners = device.asarray(transformed(readers[0].frame, points)[cells].T)
        profiles.append([device.to_host(read(corners).values).T for read in readers])
        advance(number / len(scans))
    found = np.array(profiles, dtype=float)
    covariances = _covariances(found, surface.points[cells].mean(axis=1), NEIGHBOURHOOD * size)
    counts = shares * min(EVIDENCE[dim], len(cells))
    return Appearance(cells, counts, steps, found.mean(axis=0).astype(np.float32), covariances.astype(np.float32))
