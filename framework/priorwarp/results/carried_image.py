"""Images, label maps and series along a route, and under its posterior draws."""

from dataclasses import replace
from typing import Any

import numpy as np

from priorwarp.errors import InputError
from priorwarp.files.images import read_volumes
from priorwarp.files.series import Series, image_or_series
from priorwarp.geometry.image import Image, Space
from priorwarp.memory import require_memory
from priorwarp.results.moments import ImageMoments
from priorwarp.results.probabilities import LabelProbabilities, as_channels
from priorwarp.results.resampling import carried_each
from priorwarp.results.route import Route
from priorwarp.warning import warn


def _looks_like_labels(values: np.ndarray) -> bool:
    """Whole numbers, in patches: few of the non-zero voxels differ from their neighbour."""
    lines = values[:, :: max(1, values.shape[1] // 32)]
    marked = lines[1:] != 0
    changes = np.count_nonzero((lines[1:] != lines[:-1]) & marked)
    return bool(changes < 0.4 * np.count_nonzero(marked) and (lines == np.round(lines)).all())


def read_input(route: Route, data: Any, may_blur: bool) -> Image | Series:
    source = route.source
    if isinstance(data, np.ndarray):
        is_series = data.ndim == 4 and data.shape[:3] == source.shape3
        if data.shape not in (source.shape, source.grid.shape) and not is_series:
            raise InputError(
                f"A bare array must have the shape of the image it comes from, {source.shape}; found {data.shape}. "
                "Wrap points in `Points`, and an image on another grid in `Image`."
            )
        data = image_or_series(data if is_series else data.reshape(source.shape), source.affine, Image.name)
    image = read_volumes(data, route.stages[0][0].summary["header"])
    if may_blur and _looks_like_labels((image[0] if isinstance(image, Series) else image).values):
        warn(f"{image.name} looks like a label map, and is being interpolated. If it is one, pass --labels.")
    return image


def _report_empty(route: Route, image: Image | Series, result: np.ndarray) -> None:
    if not result.any() and image.data.any():
        other = "moving" if (to := route.stages[0][1]) == "fixed" else "fixed"
        warn(f"{image.name}: the result is empty. To be carried to the {to} space, it must lie in the {other} one.")


def carry_series(route: Route, series: Series, target: Space, order: int, labels: bool) -> Series:
    shape, dtype = (*target.shape3, len(series)), np.dtype(series[0].data.dtype if labels else np.float32)
    remedy = "Give a coarser grid as --reference."
    require_memory(target.grid.size * len(series) * dtype.itemsize, f"{series.name}: a result of shape {shape}", remedy)
    data = np.empty(shape, dtype, order="F")
    with route.started() as routes:
        for volume, values in enumerate(carried_each(routes, list(series), target, order, labels)):
            data[..., volume] = values.reshape(target.shape3)
    _report_empty(route, series, data)
    return replace(series, data=data, affine=target.affine)


def carry_image(
    route: Route, image: Image, target: Space, order: int, labels: bool, draws: int
) -> Image | ImageMoments | LabelProbabilities:
    if labels and draws:
        values, image = as_channels(image)
    with route.started(draws) as routes:
        carried = carried_each(routes, [image], target, order, labels)
        _report_empty(route, image, estimate := next(carried))
        if not draws:
            next(carried, None)  # Its end reports on the inverse.
            return Image(estimate, target.affine, image.name)
        if labels:
            return LabelProbabilities.of(values, target, estimate, carried, draws)
        return ImageMoments.of(target, carried, image.name)
