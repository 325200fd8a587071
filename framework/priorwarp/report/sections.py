"""Cuts through the fixed image, and what the report shows on each."""

import base64
import io
from dataclasses import dataclass

import numpy as np
import PIL.Image

from priorwarp.geometry.grid import Grid
from priorwarp.geometry.image import Space
from priorwarp.geometry.resample import linear_at
from priorwarp.geometry.warp import Warp
from priorwarp.inference.layer import Layer
from priorwarp.inference.pyramid import Pyramid
from priorwarp.loops import Array

PIXELS = 320
GRID_CELLS = 26

_PLANES = {2: ("Axial", 1, 0), 1: ("Coronal", 2, 0), 0: ("Sagittal", 2, 1)}
"""For the world axis across a plane: its name, and the world axes that run up and along it."""
_ENDS = ("LR", "PA", "IS")
JACOBIAN_COLOURS = ((33, 102, 172), (146, 197, 222), (247, 247, 247), (244, 165, 130), (178, 24, 43))
"""For a quarter, a half, one, two and four times the volume."""
FOLD_COLOUR = (255, 230, 0)


@dataclass(frozen=True)
class Section:
    title: str
    sides: str
    """The directions at the top and the left."""
    width: int
    height: int
    pictures: dict[str, str]
    """Data URLs."""
    lines: str
    """The deformed grid, as an SVG path in pixels."""


def _url(rgb: np.ndarray, kind: str = "jpeg") -> str:
    buffer = io.BytesIO()
    PIL.Image.fromarray(np.clip(rgb, 0, 255).astype(np.uint8)).save(buffer, kind, quality=90, subsampling=0)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"


class _Cut:
    """A plane of square pixels, parallel to the fixed grid's axes and turned as a radiologist would see it."""

    def __init__(
        self, space: Space, centre: np.ndarray, down: tuple[int, float], right: tuple[int, float], pixels: int
    ):
        grid, self.axes = space.grid, [down[0], right[0]]
        start, step, shape = centre.astype(float), np.ones(grid.dim), np.ones(grid.dim, dtype=int)
        for axis, sign in (down, right):
            shape[axis] = max(2, round(pixels * grid.extent[axis] / grid.extent[self.axes].max()))
            step[axis] = sign * grid.shape[axis] / shape[axis]
            start[axis] = (grid.shape[axis] - 1) / 2 - step[axis] * (shape[axis] - 1) / 2
        self.grid: Grid = grid.parallel(start, step, shape)

    def flat(self, values: np.ndarray) -> np.ndarray:
        return np.moveaxis(values, self.axes, (0, 1)).reshape([self.grid.shape[axis] for axis in self.axes])

    def through(self, warp: Warp, grid: Grid, values: Array) -> np.ndarray:
        return self.flat(warp.device.to_host(linear_at(values, warp.on(self.grid, grid.inverse), warp.device)))

    def shown(self, warp: Warp, layer: Layer) -> tuple[np.ndarray, np.ndarray]:
        """A layer's values, and how far each pixel has data."""
        return self.through(warp, layer.grid, layer.values), self.through(warp, layer.grid, layer.present)


def _matching_window(fixed: np.ndarray, moving: np.ndarray, both: np.ndarray) -> tuple[float, float]:
    """The gain and offset that give the moving values the fixed ones' mean and spread, if the contrasts are alike."""
    a, b = fixed[both > 0.5], moving[both > 0.5]
    if a.size < 2 or min(a.std(), b.std()) < 1e-6 or np.corrcoef(a, b)[0, 1] < 0.7:
        return 1.0, 0.0
    return a.std() / b.std(), a.mean() - b.mean() * a.std() / b.std()


def _lines(cut: _Cut, deformation: Warp) -> str:
    """Where the deformation, without the pose, takes a regular grid. Motion across the plane is not shown."""
    moved = deformation.device.to_host(deformation.on(cut.grid, cut.grid.inverse))
    xy = np.stack([cut.flat(moved[axis]) + 0.5 for axis in reversed(cut.axes)], axis=-1)
    gap = max(xy.shape) // GRID_CELLS
    lines = [*xy[gap // 2 :: gap, ::3], *xy.swapaxes(0, 1)[gap // 2 :: gap, ::3]]
    return "".join("M" + "%.1f,%.1f " * len(line) % tuple(line.ravel().tolist()) for line in lines)


def _jacobian_picture(determinants: np.ndarray, grey: np.ndarray) -> np.ndarray:
    doublings = np.log2(np.maximum(determinants, 1e-3))
    rgb = np.stack([np.interp(doublings, range(-2, 3), channel) for channel in zip(*JACOBIAN_COLOURS, strict=True)], -1)
    rgb *= 0.75 + grey[..., None] / 1020
    rgb[determinants <= 0] = FOLD_COLOUR
    return rgb


def _centre(pyramid: Pyramid, warp: Warp) -> np.ndarray:
    """The fixed voxel at the centre of the bright part of the overlap."""
    stage = pyramid.stage(pyramid.coarsest, warp)
    mass = warp.device.to_host(stage.overlap * (abs(stage.fixed.values) + 0.01))
    return pyramid.native.to_index(np.tensordot(mass / mass.sum(), stage.fixed.grid.points(), mass.ndim)).round()


def sections(space: Space, warp: Warp, pyramid: Pyramid, jacobian: Array) -> list[Section]:
    """Three planes of a volume, or the one of a slice."""
    from nibabel.orientations import io_orientation

    (fixed, moving), grid, device = pyramid.originals, space.grid, warp.device
    still, aligned = (Warp.of_pose(pose, grid, device) for pose in (np.eye(grid.dim + 1), warp.pose))
    deformation, centre = Warp(still.pose, warp.control, warp.displacement, device), _centre(pyramid, warp)
    orientation = io_orientation(space.full_affine)[space.spanning]
    # Rows and columns run against their world axis: superior or anterior on top, right or anterior on the left.
    against = {int(world): (axis, -sign) for axis, (world, sign) in enumerate(orientation)}
    found = []
    for title, up, along in _PLANES.values():
        if up in against and along in against:
            cut = _Cut(space, centre, against[up], against[along], PIXELS if grid.dim == 3 else 480)
            values, present = cut.shown(still, fixed)
            views = {
                "before": cut.shown(still, moving),
                "aligned": cut.shown(aligned, moving),
                "after": cut.shown(warp, moving),
            }
            gain, offset = _matching_window(values, views["after"][0], present * views["after"][1])
            target = 255 * np.clip(values, 0, 1) * present
            greys = {name: 255 * np.clip(gain * v + offset, 0, 1) * there for name, (v, there) in views.items()}
            pictures = {}
            for name, grey in greys.items():
                # What only one image has is no mismatch, so it is dimmed.
                shade = 0.3 + 0.7 * present * views[name][1]
                pictures[name] = _url(np.dstack([target, grey, target]) * shade[..., None])
            determinants = cut.through(still, grid, jacobian) / np.linalg.det(warp.pose)
            pictures |= {
                "fixed": _url(target),
                "warped": _url(greys["after"]),
                "under_grid": _url(0.7 * greys["aligned"]),
                "jacobian": _url(_jacobian_picture(determinants, target)),
            }
            sides = _ENDS[up][1] + _ENDS[along][1]
            found.append(Section(title, sides, target.shape[1], target.shape[0], pictures, _lines(cut, deformation)))
    return found
