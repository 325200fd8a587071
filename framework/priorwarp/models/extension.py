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
from priorwarp.models.linear import blocks
from priorwarp.models.model import StatisticalModel
from priorwarp.process import Process
from priorwarp.warning import warn

KNOTS = 2000
NODES = 100_000
MARGIN = 0.1
"""The spline is evaluated this far around the shape's box, as a share of the box's longest side."""


def _spread(points: np.ndarray, count: int) -> list[int]:
    """Up to `count` distinct points, each the farthest from those before it."""
    columns, chosen, squares = np.ascontiguousarray(points.T), [0], np.full(len(points), np.inf)
    least = (1e-5 * np.ptp(points, axis=0).max()) ** 2
    while len(chosen) < count:
        np.minimum(squares, np.square(columns - points[chosen[-1], :, None]).sum(axis=0), out=squares)
        if squares.max() <= least:
            break
        chosen.append(int(squares.argmax()))
    return chosen


def _box(points: np.ndarray, domain: Grid) -> Grid:
    """A grid around the points, parallel to the domain and no finer."""
    tight = Grid.around(points, domain.axes)
    margin = np.ceil(MARGIN * tight.extent.max() / tight.spacing)
    box = tight.parallel(-margin, 1, tight.shape + 2 * margin)
    return box.spanned(box.thinned_shape(NODES))


def _extended(model: StatisticalModel, grid: Grid) -> np.ndarray:
    """The mean and then the modes, (1 + rank, dim, *grid.shape), by the interpolating spline that bends least."""
    from scipy.interpolate import RBFInterpolator

    check_memory(model.rank, model.dim * grid.size, "Truncate the model.")
    knots = _spread(points := model.points, KNOTS)
    values = np.concatenate([model.offsets[None, :, knots], model.modes[:, :, knots]]).reshape(-1, len(knots))
    # Points in one plane or on one line do not determine an affine part.
    is_solid = np.linalg.matrix_rank(points[knots] - points[0], rtol=1e-3) == model.dim
    kernel = "thin_plate_spline" if is_solid and model.dim == 2 else "linear"
    spline = RBFInterpolator(points[knots], values.T.astype(float), kernel=kernel, degree=int(is_solid))
    nodes, result = grid.points().reshape(-1, grid.dim), np.empty((len(values), grid.size), dtype=np.float32)
    for block in blocks(grid.size, len(values)):
        result[:, block] = spline(nodes[block]).T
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
        extended = _extended(model, grid := _box(model.points, domain))
        space, mean, modes = space_of(grid), extended[0], extended[1:]
    return Process(basis_factor(domain, space.grid, modes), domain, VectorField(space, mean, model.name), device)
