"""Poses at which scattered template values correlate with an image: for each turn, all shifts at once by FFT."""

import numpy as np

from priorwarp import Layer, homogeneous, quick_length, smoothed

BUDGET = 2e6
"""Voxels, summed over the turns. A large image is searched at fewer of them."""
TURNS = {2: (24, 24), 3: (30, 200)}
"""The least and the most."""
UPRIGHT, TURNED = 4, 6
"""How many starts of each kind are returned."""
_TILT = np.radians(25)


def _about(quaternion: np.ndarray) -> np.ndarray:
    w, vector = quaternion[0], quaternion[1:]
    skew = np.cross(np.eye(3), vector)
    return np.eye(3) + 2 * skew @ (skew + w * np.eye(3))


def _turns(dim: int, count: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Those near the identity, and others that are spread evenly (Alexa's super-Fibonacci spiral, 2022)."""
    if dim == 2:
        turns = [
            _about(np.array([np.cos(a), 0, 0, np.sin(a)]))[:2, :2] for a in np.arange(-1, count - 1) * np.pi / count
        ]
        return turns[:3], turns[3:]
    tilts = [np.append(np.cos(_TILT / 2), np.sin(_TILT / 2) * axis) for axis in np.vstack([np.eye(3), -np.eye(3)])]
    steps = np.arange(count) + 0.5
    first, second = 2 * np.pi * steps / np.sqrt(2), 2 * np.pi * steps / 1.533751168755204
    inner, outer = np.sqrt(steps / count), np.sqrt(1 - steps / count)
    spiral = np.column_stack(
        [inner * np.sin(first), inner * np.cos(first), outer * np.sin(second), outer * np.cos(second)]
    )
    return [np.eye(3), *map(_about, tilts)], list(map(_about, spiral))


class _Correlation:
    def __init__(self, layer: Layer, offsets: np.ndarray, values: np.ndarray, weights: np.ndarray) -> None:
        """`offsets` (n, dim) lead from the template's centre to its values."""
        self.grid = layer.grid
        self.offsets, self.axes = offsets, tuple(range(1, self.grid.dim + 1))
        weights = weights / weights.sum()
        values = values - weights @ values
        self.amounts = np.stack([weights, weights * values / np.sqrt(weights @ values**2)])
        reach = np.linalg.norm(offsets, axis=1).max() / self.grid.spacing
        self.shape = tuple(quick_length(int(n)) for n in self.grid.shape + np.ceil(reach))
        image, present = (layer.device.to_host(each) for each in (layer.values, layer.present))
        image = image - image.mean()
        self.floor = 1e-6 * image.var()
        self.spectra = np.fft.rfftn(np.stack([present, present * image, present * image**2]), self.shape, self.axes)

    def scores(self, turn: np.ndarray) -> np.ndarray:
        """With the centre at each voxel. What lies outside the image counts as uncorrelated."""
        index = np.rint(self.offsets @ (self.grid.inverse[:-1, :-1] @ turn).T).astype(int)
        places = np.ravel_multi_index(tuple(index.T), self.shape, mode="wrap")
        template = np.array([np.bincount(places, row, np.prod(self.shape)) for row in self.amounts], np.float32)
        spectra = np.fft.rfftn(template.reshape(2, *self.shape), axes=self.axes).conj()
        sums = np.fft.irfftn(spectra[[0, 0, 0, 1, 1]] * self.spectra[[0, 1, 2, 0, 1]], self.shape, self.axes)
        inside, total, squares, template_total, products = sums[:, *map(slice, self.grid.shape)]
        mean = total / np.maximum(inside, 1e-3)
        return (products - template_total * mean) / np.sqrt(abs(squares - total * mean) + self.floor)

    def _pose(self, turn: np.ndarray, voxel: np.intp) -> np.ndarray:
        return homogeneous(turn, self.grid.to_world(np.unravel_index(voxel, self.grid.shape)))

    def best_places(self, turns: list[np.ndarray], count: int) -> list[np.ndarray]:
        """Poses at places that lie apart, each with its best turn."""
        each = np.array([self.scores(turn) for turn in turns])
        scores, chosen, poses = each.max(axis=0), each.argmax(axis=0), []
        for _ in range(count):
            poses.append(self._pose(turns[chosen.flat[best := scores.argmax()]], best))
            scores[tuple(slice(max(n - 2, 0), n + 3) for n in np.unravel_index(best, scores.shape))] = -np.inf
        return poses

    def best_turns(self, turns: list[np.ndarray], count: int) -> list[np.ndarray]:
        """Poses with different turns, each at its best place."""
        peaks = [((scores := self.scores(turn)).max(), self._pose(turn, scores.argmax())) for turn in turns]
        return [pose for _, pose in sorted(peaks, key=lambda peak: -peak[0])[:count]]


def searched(
    layer: Layer, step: float, places: np.ndarray, values: np.ndarray, weights: np.ndarray
) -> list[np.ndarray]:
    """Rigid poses for a template with `values` at `places` (n, dim), whose detail is `step` mm."""
    centre, dim = places.mean(axis=0), places.shape[1]
    search = _Correlation(smoothed(layer, step, step), places - centre, values, weights)
    upright, others = _turns(dim, int(np.clip(BUDGET / np.prod(search.shape), *TURNS[dim])))
    poses = search.best_places(upright, UPRIGHT) + search.best_turns(others, TURNED)
    return [pose @ homogeneous(np.eye(dim), -centre) for pose in poses]
