"""Starting poses: for each of a set of rotations, the best shift, found among all shifts at once by FFT."""

import itertools

import numpy as np

from priorwarp.compute.sampling import lattice
from priorwarp.geometry.grid import Grid, homogeneous
from priorwarp.geometry.resample import linear_at
from priorwarp.inference.layer import Layer

LEAST_OVERLAP = 0.3
"""Shifts that leave less than this share of the largest possible overlap are not considered."""


def rotations(dim: int) -> list[np.ndarray]:
    """The identity, and then the other turns of a cube, or every 30° in 2-D."""
    if dim == 2:
        return [np.array([[np.cos(a), -np.sin(a)], [np.sin(a), np.cos(a)]]) for a in np.arange(12) * np.pi / 6]
    signed = (
        np.eye(3)[list(order)] * signs
        for order in itertools.permutations(range(3))
        for signs in itertools.product((1, -1), repeat=3)
    )
    return [matrix for matrix in signed if np.linalg.det(matrix) > 0]


def _principal_axes(layer: Layer) -> np.ndarray:
    """As columns, shortest first, of whatever differs from the background: the median of the image's first faces."""
    layer = layer.cropped(tuple(slice(None, None, n // 24 + 1) for n in layer.grid.shape))
    values, weight = layer.device.to_host(layer.values), layer.device.to_host(layer.present)
    background = np.median(np.concatenate([values.take(0, axis).ravel() for axis in range(values.ndim)]))
    mass = weight * np.minimum(np.abs(values - background), 0.2) + 1e-6
    points = layer.grid.points().reshape(-1, values.ndim)
    return np.linalg.eigh(np.cov(points.T, aweights=mass.ravel()))[1]


def quick_length(n: int) -> int:
    """The next length on which FFTs are quick."""
    return min(size for odd in (1, 3, 5, 9, 15) for power in range(14) if (size := odd << power) >= n)


class ShiftSearch:
    """Masked normalised cross-correlation (Padfield, IEEE Trans. Image Process. 2012), on the host."""

    def __init__(self, fixed: Layer, moving: Layer) -> None:
        self.fixed, self.moving, self.device = fixed, moving, fixed.device
        self.axes = range(1, fixed.grid.dim + 1)
        self._spectra: dict[tuple[int, ...], np.ndarray] = {}

    def _powers(self, values: np.ndarray, weight: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        centred = values - (weight * values).sum() / max(weight.sum(), 1e-9)
        return np.fft.rfftn(np.stack([weight, weight * centred, weight * centred**2]), shape, self.axes)

    def best(self, rotation: np.ndarray) -> tuple[float, np.ndarray]:
        """The best pose with this rotation, and its score: the overlap times -log(1 - correlation²)."""
        fixed, moving, device = self.fixed, self.moving, self.device
        # A grid parallel to the fixed one, around the moving image as the rotation turns it back.
        pose = homogeneous(rotation, moving.grid.centre - rotation @ fixed.grid.centre)
        corners = moving.grid.corners().points().reshape(-1, fixed.grid.dim)
        reach = Grid(fixed.grid.shape, pose @ fixed.grid.affine).to_index(corners)
        start = np.floor(reach.min(axis=0) + 0.99)
        cover = fixed.grid.parallel(start, 1, np.maximum(np.floor(reach.max(axis=0)) - start + 1, 1))
        positions = lattice(cover.shape, moving.grid.inverse @ pose @ cover.affine, device)
        values, weight = (device.to_host(linear_at(a, positions, device)) for a in (moving.values, moving.present))

        # Shifts that would wrap around leave too little overlap to count, so the padding can be short of full.
        shape = tuple(
            quick_length(max(n, m) + (min(n, m) * 2) // 3) for n, m in zip(fixed.grid.shape, cover.shape, strict=True)
        )
        if shape not in self._spectra:
            self._spectra[shape] = self._powers(
                device.to_host(fixed.values), device.to_host(fixed.present), shape
            ).conj()
        f, m = self._spectra[shape], self._powers(values, weight, shape)
        count, sum_f, sum_m, sum_ff, sum_mm, sum_fm = np.fft.irfftn(
            f[[0, 1, 0, 2, 0, 1]] * m[[0, 0, 1, 0, 2, 1]], shape, self.axes
        )

        allowed = count > max(LEAST_OVERLAP * count.max(), 1)
        if not allowed.any():
            return 0.0, pose
        n = count[allowed]
        mean_f, mean_m = sum_f[allowed] / n, sum_m[allowed] / n
        variances = (abs(sum_ff[allowed] / n - mean_f**2) + 1e-4) * (abs(sum_mm[allowed] / n - mean_m**2) + 1e-4)
        squared = np.minimum((sum_fm[allowed] / n - mean_f * mean_m) ** 2 / variances, 1)
        scores = -n * np.log1p(-0.99 * squared)
        peak = np.array(np.unravel_index(np.flatnonzero(allowed)[scores.argmax()], shape))
        # An index stands for two lags, a period apart: take the one nearer to aligning the centres.
        centred = (np.array(cover.shape) - fixed.grid.shape) / 2
        lag = peak - np.round((peak - centred) / shape) * shape
        return float(scores.max()), pose @ homogeneous(np.eye(len(lag)), fixed.grid.axes @ (start + lag))


def turned_starts(fixed: Layer, moving: Layer) -> list[np.ndarray]:
    """A pose for each regular turn and each that matches the images' principal axes, best first."""
    # These only have to be ranked, and there are many, so a coarser grid serves.
    search = ShiftSearch(fixed.shrunk(1.4 * fixed.grid.spacing.min()), moving)
    dim, ours, theirs = fixed.grid.dim, _principal_axes(fixed), _principal_axes(moving)
    matching = (theirs * signs @ ours.T for signs in itertools.product((1, -1), repeat=dim))
    turns = rotations(dim)[1:] + [turn for turn in matching if np.linalg.det(turn) > 0]
    cost = 200 * len(turns) * search.fixed.grid.size
    parts = fixed.device.in_parts(lambda part: [search.best(turn) for turn in turns[part]], len(turns), cost)
    return [pose for _, pose in sorted(itertools.chain(*parts), key=lambda found: -found[0])]
