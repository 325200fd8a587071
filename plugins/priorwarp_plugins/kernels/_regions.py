"""The share χ² that a region has in each point's variance."""

from dataclasses import dataclass

import numpy as np

from priorwarp import Grid, Image, InputError, check_placed

MOST_LABELS = 256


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
        from scipy.ndimage import find_objects, gaussian_filter

        check_placed(image.space, image.name)
        grid = image.space.grid
        sigma = blend / grid.spacing
        [tight] = find_objects((squares > 0).view(np.uint8))
        box = tuple(
            slice(max(s.start - n, 0), s.stop + n) for s, n in zip(tight, 3 * sigma.astype(int) + 4, strict=True)
        )
        values = squares[box]
        smooth = (
            gaussian_filter(values, sigma, output=np.float32, mode="nearest", truncate=3) if blend else values.copy()
        )
        return cls(grid, box, smooth, image.name)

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
