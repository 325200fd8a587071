"""A model as a Gaussian process over an image, for which a shape model has to be extended off its vertices."""

import numpy as np

from priorwarp.errors import InputError
from priorwarp.factors.warped import basis_factor
from priorwarp.files.fields import VectorField
from priorwarp.geometry.grid import Grid
from priorwarp.geometry.image import Space
from priorwarp.interfaces.backend import Device
from priorwarp.models.cohort import check_memory
from priorwarp.models.fields import space_of
from priorwarp.models.model import StatisticalModel
from priorwarp.process import Process, started
from priorwarp.warning import warn

KNOTS = 2000
NODES = 100_000
MARGIN = 0.1
"""The spline is evaluated this far around the shape's box, as a share of the box's longest side."""


def _spread(points: np.ndarray, step: float) -> np.ndarray:
    """The numbers of at most `KNOTS` points: one from each cube of a side no less than `step`."""
    while True:
        cubes = ((points - points.min(axis=0)) // step).astype(np.int64)
        chosen = np.unique(np.ravel_multi_index(tuple(cubes.T), tuple(cubes.max(axis=0) + 1)), return_index=True)[1]
        if len(chosen) <= KNOTS:
            return chosen
        step *= 1.1


def _box(points: np.ndarray, domain: Grid) -> Grid:
    """A grid around the points, parallel to the domain and no finer. It ends where the domain does."""
    indices = domain.to_index(points)
    low, high = indices.min(axis=0), indices.max(axis=0)
    margin = MARGIN * ((high - low) * domain.spacing).max() / domain.spacing
    last = np.array(domain.shape) - 1
    first = np.clip(np.floor(low - margin), 0, last - 1)
    box = domain.parallel(first, 1, np.clip(np.ceil(high + margin), first + 1, last) - first + 1)
    return box.spanned(box.thinned_shape(NODES))


def _radial(x: np.ndarray, y: np.ndarray, is_thin_plate: bool) -> np.ndarray:
    """r² log r, or r, between two sets of points."""
    left, right = (
        np.column_stack(parts) for parts in ([-2 * x, (x**2).sum(1), x[:, 0] ** 0], [y, y[:, 0] ** 0, (y**2).sum(1)])
    )
    squares = np.abs(product := left @ right.T, out=product)
    return 0.5 * squares * np.log(squares + 1e-30) if is_thin_plate else np.sqrt(squares, out=squares)


def _extended(model: StatisticalModel, grid: Grid, device: Device) -> np.ndarray:
    """The mean and then the modes, (1 + rank, dim, *grid.shape), by the interpolating spline that bends least.

    SciPy's `RBFInterpolator` gives the same, but importing and evaluating it would double the time of a small fit.
    """
    check_memory(model.rank, model.dim * grid.size, "Truncate the model.")
    knots, size = _spread(model.points, grid.spacing.min() / 4), np.ptp(model.points, axis=0).max()
    values = np.concatenate([model.offsets[None, :, knots], model.modes[:, :, knots]]).reshape(-1, len(knots))
    middle = model.points[knots].mean(axis=0)
    points, nodes = ((each - middle) / size for each in (model.points[knots], grid.points().reshape(-1, grid.dim)))
    # Points in one plane or on one line do not determine an affine part.
    is_solid = np.linalg.matrix_rank(points, rtol=1e-3) == model.dim
    is_thin_plate = bool(is_solid and model.dim == 2)
    affine, at_nodes = (np.insert(each, 0, 1, axis=1)[:, : 1 + model.dim * is_solid] for each in (points, nodes))
    system = np.block([[_radial(points, points, is_thin_plate), affine], [affine.T, np.zeros((affine.shape[1],) * 2)]])
    # The thin plate's weights cancel more than single precision allows.
    kind = float if is_thin_plate else np.float32
    weights = np.linalg.solve(system, np.pad(values.T, [(0, affine.shape[1]), (0, 0)])).T.astype(kind)
    result = (weights[:, len(knots) :] @ at_nodes.T).astype(np.float32)

    def fill(part: slice) -> None:
        for start in range(part.start, part.stop, 256):
            block = slice(start, min(start + 256, part.stop))
            result[:, block] += weights[:, : len(knots)] @ _radial(points, nodes[block], is_thin_plate).astype(kind)

    device.in_parts(fill, grid.size, grid.size * len(knots))
    return result.reshape(-1, grid.dim, *grid.shape)


def _check_overlap(model: StatisticalModel, domain: Grid) -> None:
    if model.dim != domain.dim:
        raise InputError(f"{model.name} is {model.dim}-D, and the fixed image is {domain.dim}-D.")
    remedy = "A model lies in the space of its reference, which the fixed image must share."
    if isinstance(model.reference, Space):
        nodes = domain.resized(domain.thinned_shape(10_000)).points()
        grid = model.reference.grid
        share = grid.contains(nodes).mean()
        if not share and not domain.contains(grid.centre):
            raise InputError(f"{model.name} lies wholly outside the fixed image. {remedy}")
        if share < 0.5:
            warn(f"{model.name} covers {share:.0%} of the fixed image. Beyond that, its edge values stand in.")
    elif not (share := domain.contains(model.points).mean()):
        raise InputError(f"{model.name} lies wholly outside the fixed image. {remedy}")
    elif share < 0.5:
        warn(f"Only {share:.0%} of the points of {model.name} lie in the fixed image. {remedy}")


def as_process(model: StatisticalModel, domain: Grid, device: Device | None) -> Process:
    _check_overlap(model, domain)
    if isinstance(model.reference, Space):
        space, shape = model.reference, (model.dim, *model.reference.grid.shape)
        mean, modes = model.offsets.reshape(shape), model.modes.reshape(-1, *shape)
    else:
        with started(device) as at_hand:
            extended = _extended(model, grid := _box(model.points, domain), at_hand)
        space, mean, modes = space_of(grid), extended[0], extended[1:]
    return Process(basis_factor(domain, space.grid, modes), domain, VectorField(space, mean, model.name), device)
