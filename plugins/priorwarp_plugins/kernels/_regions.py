"""The share χ² that a region has in each point's variance."""

from dataclasses import dataclass

import numpy as np

from priorwarp import Grid, Image, InputError, check_placed

MOST_LABELS = 256


def _blurred(values: np.ndarray, inner: tuple[slice, ...], outer: tuple[slice, ...], sigmas: np.ndarray) -> np.ndarray:
    """Values on the inner box, blurred on to the outer one. As matrix products, a wide blur costs no more."""
    from scipy.ndimage import gaussian_filter

    for part, whole, sigma in zip(inner, outer, sigmas, strict=True):
        placed = np.eye(whole.stop - whole.start, part.stop - part.start, whole.start - part.start)
        values = np.tensordot(values, gaussian_filter(placed, (sigma, 0), mode="nearest", truncate=3), (0, 1))
    return values.astype(np.float32)


@dataclass(frozen=True, eq=False)
class Share:
    """`values` lie on `box` of the image's `grid`, and are zero elsewhere on it."""

    grid: Grid
    box: tuple[slice, ...]
    values: np.ndarray
    name: str

    @classmethod
    def of(cls, squares: np.ndarray, image: Image, blend: float) -> "Share":
        """`squares` is boolean for a hard region."""
        check_placed(image.space, image.name)
        grid, used, axes = image.space.grid, squares.astype(bool, copy=False), set(range(squares.ndim))
        sigmas = blend / grid.spacing
        spans = (np.flatnonzero(used.any(axis=tuple(axes - {axis}))) for axis in sorted(axes))
        tight = tuple(slice(span[0], span[-1] + 1) for span in spans)
        margins = zip(tight, 3 * sigmas.astype(int) + 4, grid.shape, strict=True)
        box = tuple(slice(max(s.start - n, 0), min(s.stop + n, length)) for s, n, length in margins)
        return cls(
            grid, box, _blurred(squares[tight], tight, box, sigmas) if blend else squares[box].copy(), image.name
        )

    def at(self, points: np.ndarray, holds_edge: bool) -> np.ndarray:
        from scipy.ndimage import map_coordinates

        if points.shape[1] != self.grid.dim:
            raise InputError(f"{self.name} is {self.grid.dim}-D, and is being used in {points.shape[1]}-D.")
        index, last = self.grid.to_index(points).T, np.subtract(self.grid.shape, 1)[:, None]
        local = np.clip(index, 0, last) - [[part.start] for part in self.box]
        near = ((local >= 0) & (local <= np.subtract(self.values.shape, 1)[:, None])).all(axis=0)
        if not holds_edge:
            near &= ((index >= -0.5) & (index <= last + 0.5)).all(axis=0)
        shares = np.zeros(len(points))
        shares[near] = map_coordinates(self.values, local[:, near], float, int(self.values.dtype != bool), "nearest")
        return shares


def mask_squares(mask: Image) -> np.ndarray:
    """A mask of whole numbers counts where it is not zero. Any other holds χ itself."""
    values = np.nan_to_num(mask.values)
    if not values.any():
        raise InputError(f"{mask.name}: the mask is empty.")
    if (values == np.round(values)).all():
        return values != 0
    if values.min() < -0.01 or values.max() > 1.01:
        raise InputError(
            f"{mask.name}: expected whole numbers, or weights from 0 to 1; found {values.min():g} to {values.max():g}."
        )
    return np.square(np.clip(values, 0, 1), dtype=np.float32)


def labels_in(label_map: Image, most: int = MOST_LABELS) -> list[int]:
    found = np.unique(label_map.values)
    if len(found) > most or (found != np.round(found)).any():
        raise InputError(
            f"{label_map.name}: expected a label map of at most {most} whole numbers; found {len(found)} values "
            f"from {found[0]:g} to {found[-1]:g}."
        )
    return found.astype(int).tolist()
