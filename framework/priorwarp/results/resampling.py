"""One image under several maps."""

from collections.abc import Iterable, Iterator

import numpy as np

from priorwarp.errors import InputError
from priorwarp.geometry.image import Image, Space
from priorwarp.geometry.resample import linear_at, nearest_at
from priorwarp.geometry.warp import Warp
from priorwarp.results.stored import report_inverse


def resampled_each(
    warps: Iterable[Warp], image: Image, source: Space, target: Space, to: str, labels: bool
) -> Iterator[np.ndarray]:
    """Under each map, the values on `target`'s grid of an image that lies in `source`. Zero where it has no voxels.

    The inverse's residual is reported once, after the last.
    """
    if image.space.dim != source.dim:
        raise InputError(f"{image.name} is {image.space.dim}-D, and the run is {source.dim}-D.")
    grid = image.space.grid_in(source)
    if abs(np.linalg.det(grid.axes)) < 0.9 * abs(np.linalg.det(image.space.grid.axes)):
        raise InputError(f"{image.name}: its slice is not parallel to the one that was registered.")
    # Files store the first axis fastest. Working with the axes reversed spares transposing whole images.
    values, frame, worst = image.values.T, grid.reversed().inverse, np.zeros((), np.float32)
    for warp in warps:
        device = warp.device
        if to == "fixed":
            positions = warp.reversed().on(target.grid.reversed(), frame)
        else:
            positions, residuals = warp.inverse_on(target.grid.reversed(), frame)
            worst = np.maximum(worst, device.to_host(residuals) * float(warp.control.spacing.max()))
        if labels:
            result = nearest_at(values, device.to_host(positions))
        else:
            values = device.asarray(values)
            result = device.to_host(linear_at(values, positions, device))
        yield result.T.reshape(target.shape)
    if to == "moving":
        report_inverse(worst, source, "voxels")
