"""Planes through the fixed image, and the means of drawing on them."""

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
from priorwarp.interfaces.backend import Device
from priorwarp.loops import Array

PIXELS = {2: 480, 3: 320}
GRID_CELLS = 26

_PLANES = {2: ("Axial", 1, 0), 1: ("Coronal", 2, 0), 0: ("Sagittal", 2, 1)}
"""For the world axis across a plane: its name, and the world axes that run up and along it."""
_ENDS = ("LR", "PA", "IS")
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
    """The deformed grid or an outline, as an SVG path in pixels."""


def data_url(picture: np.ndarray) -> str:
    """Of grey or RGB values from 0 to 255, or of RGBX packed into uint32."""
    if picture.dtype == np.uint32:
        image = PIL.Image.frombuffer("RGBX", picture.shape[::-1], picture.tobytes(), "raw", "RGBX", 0, 1)
    else:
        image = PIL.Image.fromarray(np.clip(picture, 0, 255).astype(np.uint8))
    buffer = io.BytesIO()
    image.save(buffer, "jpeg", quality=90, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"


class Cut:
    """A plane of square pixels, parallel to the fixed grid's axes and turned as a radiologist would see it."""

    def __init__(
        self, title: str, sides: str, grid: Grid, centre: np.ndarray, down: tuple[int, float], right: tuple[int, float]
    ):
        self.title, self.sides, self.axes, pixels = title, sides, [down[0], right[0]], PIXELS[grid.dim]
        start, step, shape = centre.astype(float), np.ones(grid.dim), np.ones(grid.dim, dtype=int)
        for axis, sign in (down, right):
            shape[axis] = max(2, round(pixels * grid.extent[axis] / grid.extent[self.axes].max()))
            step[axis] = sign * grid.shape[axis] / shape[axis]
            start[axis] = (grid.shape[axis] - 1) / 2 - step[axis] * (shape[axis] - 1) / 2
        self.grid: Grid = grid.parallel(start, step, shape)

    def flat(self, values: np.ndarray) -> np.ndarray:
        return np.moveaxis(values, self.axes, (0, 1)).reshape([self.grid.shape[axis] for axis in self.axes])

    def section(self, pictures: dict[str, np.ndarray], lines: str = "") -> Section:
        height, width = (self.grid.shape[axis] for axis in self.axes)
        return Section(self.title, self.sides, width, height, {k: data_url(v) for k, v in pictures.items()}, lines)

    def landings(self, warp: Warp) -> np.ndarray:
        """Where each pixel's centre goes within the plane, as x and y on the picture."""
        moved = warp.device.to_host(warp.on(self.grid, self.grid.inverse))
        return np.stack([self.flat(moved[axis]) + 0.5 for axis in reversed(self.axes)], axis=-1)

    def _at(self, values: Array, positions: Array, device: Device) -> np.ndarray:
        return self.flat(device.to_host(linear_at(values, positions, device)))

    def through(self, warp: Warp, grid: Grid, values: Array) -> np.ndarray:
        return self._at(values, warp.on(self.grid, grid.inverse), warp.device)

    def shown(self, warp: Warp, layer: Layer) -> tuple[np.ndarray, np.ndarray]:
        """A layer's values, and how far each pixel has data."""
        positions = warp.on(self.grid, layer.grid.inverse)
        return self._at(layer.values, positions, warp.device), self._at(layer.present, positions, warp.device)


def grid_lines(cut: Cut, deformation: Warp) -> str:
    """Where the deformation, without the pose, takes a regular grid. Motion across the plane is not shown."""
    xy = cut.landings(deformation)
    gap = max(xy.shape) // GRID_CELLS
    lines = [*xy[gap // 2 :: gap, ::3], *xy.swapaxes(0, 1)[gap // 2 :: gap, ::3]]
    return "".join("M" + "%.1f,%.1f " * len(line) % tuple(line.ravel().tolist()) for line in lines)


def bright_centre(pyramid: Pyramid, warp: Warp | None) -> np.ndarray:
    """The fixed voxel at the centre of the bright part of the image or, under a map, of the overlap."""
    fixed = pyramid.layers(pyramid.coarsest)[0]
    weight = pyramid.stage(pyramid.coarsest, warp).overlap if warp and pyramid.spaces[1] else fixed.present
    mass = fixed.device.to_host(weight * (abs(fixed.values) + 0.01))
    return pyramid.native.to_index(np.tensordot(mass / mass.sum(), fixed.grid.points(), mass.ndim)).round()


def cuts(pyramid: Pyramid, centre: np.ndarray) -> list[Cut]:
    return planes(pyramid.spaces[0], centre)


def planes(space: Space, centre: np.ndarray) -> list[Cut]:
    """Three planes of a volume through a voxel, or the one of a slice."""
    from nibabel.orientations import io_orientation

    orientation = io_orientation(space.full_affine)[space.spanning]
    # Rows and columns run against their world axis: superior or anterior on top, right or anterior on the left.
    against = {int(world): (axis, -sign) for axis, (world, sign) in enumerate(orientation)}
    return [
        Cut(title, _ENDS[up][1] + _ENDS[along][1], space.grid, centre, against[up], against[along])
        for title, up, along in _PLANES.values()
        if up in against and along in against
    ]
