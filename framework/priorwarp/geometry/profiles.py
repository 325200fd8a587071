"""An image's intensities along the normals of a surface, and their derivatives by the surface's vertices."""

import copy
import functools

import numpy as np

from priorwarp.compute.linear import LinearMap, Separable, gaussian_weights
from priorwarp.compute.sampling import Sampling
from priorwarp.geometry.grid import homogeneous
from priorwarp.inference.layer import Layer
from priorwarp.loops import Array, Channels, Loop, Whole, box, lift
from priorwarp.trilinear import locate, store_vector, value_and_slope, vector_at

BLUR = 0.6
"""The image is smoothed over this many of a profile's steps."""
FLAT = 0.001
"""A contrast below this share of the image's range is not stretched to the full."""
_CROSS = np.cross(np.eye(3)[:, None], np.eye(3), axisc=0)
"""[b, d, a] is component b of e_d × e_a."""
_QUARTER_TURNS = np.array([[0, 1], [-1, 0]])[:, :, None, None] * np.array([[-1], [1]])


@Loop
def _slopes(i: Whole, j: Whole, k: Whole, image: Channels, positions: Channels, out: Channels) -> None:
    x, y, z = vector_at(positions, i, j, k)
    _, dx, dy, dz = value_and_slope(image, 0, locate(image, x, y, z))
    store_vector(out, i, j, k, dx, dy, dz)


def smoothed(layer: Layer, step: float, spacing: float) -> Layer:
    """Blurred to suit profiles with this step, on a grid no finer than `spacing`."""
    fine, device = layer.grid, layer.device
    grid = fine.resized(np.clip(np.ceil(fine.extent / spacing), 2, fine.shape))
    widths = np.maximum(BLUR * step / fine.spacing, 0.3)
    blur = Separable(list(map(gaussian_weights, grid.coordinates_in(fine), fine.shape, widths)), device)
    weight = None if layer.weight is None else blur.apply(layer.weight)
    return Layer(grid, blur.apply(layer.values), weight, layer.offset, layer.scale, device)


class ProfileReader:
    """Reads `count` intensities, `step` mm apart, along the normal through the middle of each of some cells.

    Cells are triangles, or segments in 2-D, wound outwards. Their corners are shaped (dim, corner, cell), in mm from
    `centre`; `frame` puts them so. Only the part of the image around the points `near`, (n, dim), is looked at.
    """

    def __init__(self, layer: Layer, near: np.ndarray, step: float, count: int, shares: np.ndarray) -> None:
        grid, self.device = layer.grid, layer.device
        reach = ((count / 2 + 3 * BLUR) * step + np.ptp(near, axis=0).max() / 4) / grid.spacing
        index, shape = grid.to_index(near), np.array(grid.shape)
        low = np.clip(index.min(axis=0) - reach, 0, shape - 2).astype(int)
        high = np.clip(index.max(axis=0) + reach + 2, low + 2, shape).astype(int)
        self.layer = smoothed(layer.cropped(tuple(map(slice, low, high))), step, step / 3)
        self.frame = homogeneous(np.eye(grid.dim), -near.mean(axis=0))
        to_index = self.layer.grid.inverse @ np.linalg.inv(self.frame)
        self.axes, self.origin = (self.device.asarray(part) for part in (to_index[:-1, :-1], to_index[:-1, -1:]))
        self.offsets = self.device.asarray(step * (np.arange(count)[:, None] - (count - 1) / 2))
        self.shares = self.device.asarray(shares / shares.sum() / count)

    def __call__(self, corners: Array) -> "Reading":
        return Reading(self, corners)

    def presence(self, corners: Array) -> np.ndarray:
        """For each cell, how far the image has data at its middle: from 0 to 1."""
        layer, host = self.layer, self.device.to_host
        index = self.device.asarray(self.axes @ corners.mean(axis=1) + self.origin)
        present = host(Sampling(layer.grid.shape, index, self.device).apply(layer.present[None]))[0]
        return present * layer.grid.contains(layer.grid.to_world(host(index).T))


class Reading(LinearMap):
    """`values` (sample, cell) have the mean 0 and the variance 1 over the whole surface, whatever the image's units.

    As a linear map, it is their derivative by the corners. The normals turn with those.
    """

    def __init__(self, reader: ProfileReader, corners: Array) -> None:
        self.reader, self.device, xp = reader, reader.device, reader.device.xp
        if len(corners) == 3:
            sides = corners[:, [2, 0, 1]] - corners[:, [1, 2, 0]]
            self._levers = xp.tensordot(self.device.asarray(_CROSS), sides, (1, 0))
        else:
            self._levers = self.device.asarray(_QUARTER_TURNS)
        # The unscaled normal is linear in each corner, and `_levers` (normal, dim, corner, cell) are its slopes.
        normals = (self._levers[:, :, 1] * (corners[:, 1] - corners[:, 0])).sum(axis=1)
        self._lengths = xp.maximum((normals**2).sum(axis=0) ** 0.5, 1e-12)
        self.normals, self.middles = normals / self._lengths, corners.mean(axis=1)
        starts, steps = reader.axes @ self.middles + reader.origin, reader.axes @ self.normals
        self._at = self.device.asarray(starts[:, None] + reader.offsets * steps[:, None])
        raw = Sampling(reader.layer.grid.shape, self._at, self.device).apply(reader.layer.values[None])[0]
        raw = raw - self._mean(raw)
        self._contrast = (self._mean(raw**2) + FLAT**2) ** 0.5
        self.values = raw / self._contrast

    def _mean(self, values: Array) -> float:
        return self.device.total(values * self.reader.shares)

    @functools.cached_property
    def _gradients(self) -> Array:
        """The image's, per mm, shaped (dim, sample, cell)."""
        out, image = self.device.empty(self._at.shape), self.reader.layer.values
        self.device.launch(_slopes, box(out.shape[1:]), lift(image[None], image.ndim), lift(self._at, 2), lift(out, 2))
        return self.device.xp.tensordot(self.reader.axes.T, out, 1)

    def towards(self, slopes: Array, share: float) -> "Reading":
        """A copy whose derivative takes this share from `slopes`: those of other `values` along the normals, per mm."""
        other = copy.copy(self)
        other._gradients = (1 - share) * self._gradients + share * self._contrast * slopes * self.normals[:, None]
        return other

    def _across(self, vectors: Array) -> Array:
        return (vectors - self.normals * (self.normals * vectors).sum(axis=0)) / self._lengths

    def apply(self, x: Array) -> Array:
        turns = self._across((self._levers * x).sum(axis=(1, 2)))
        raw = (self._gradients * (x.mean(axis=1)[:, None] + self.reader.offsets * turns[:, None])).sum(axis=0)
        raw -= self._mean(raw)
        return (raw - self.values * self._mean(self.values * raw)) / self._contrast

    def adjoint(self, y: Array) -> Array:
        shares, total = self.reader.shares, self.device.total
        raw = (y - shares * self.values * total(self.values * y)) / self._contrast
        forces = self._gradients * (raw - shares * total(raw))
        torques = self._across((forces * self.reader.offsets).sum(axis=1))
        pushes = forces.sum(axis=1)[:, None] / len(forces)
        return self.device.asarray(pushes + (self._levers * torques[:, None, None]).sum(axis=0))
