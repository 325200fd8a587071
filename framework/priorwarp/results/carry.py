"""Carrying images, labels and points from one space of a run to the other."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from priorwarp.errors import InputError, OutputError
from priorwarp.files import points as point_files
from priorwarp.files.images import check_image_name, read_image, write_image
from priorwarp.files.staging import check_free
from priorwarp.geometry.image import Image, Space
from priorwarp.geometry.points import Points
from priorwarp.geometry.resample import linear_at, nearest_at
from priorwarp.geometry.warp import Warp
from priorwarp.results.stored import Run, report_inverse
from priorwarp.warning import warn


def resampled(warp: Warp, image: Image, source: Space, target: Space, to: str, labels: bool = False) -> Image:
    """An image that lies in `source`, on the grid of `target`. Zero where it has no voxels."""
    if image.space.dim != source.dim:
        raise InputError(f"{image.name} is {image.space.dim}-D, and the run is {source.dim}-D.")
    grid = image.space.grid_in(source)
    if abs(np.linalg.det(grid.axes)) < 0.9 * abs(np.linalg.det(image.space.grid.axes)):
        raise InputError(f"{image.name}: its slice is not parallel to the one that was registered.")
    # Files store the first axis fastest. Working with the axes reversed spares transposing whole images.
    device, values, frame = warp.device, image.values.T, grid.reversed().inverse
    if to == "fixed":
        positions = warp.reversed().on(target.grid.reversed(), frame)
    else:
        positions, residuals = warp.inverse_on(target.grid.reversed(), frame)
        report_inverse(device.to_host(residuals) * float(warp.control.spacing.max()), source, "voxels")
    if labels:
        result = nearest_at(values, device.to_host(positions))
    else:
        result = device.to_host(linear_at(device.asarray(values), positions, device))
    return Image(result.T.reshape(target.shape), target.affine, image.name)


def _looks_like_labels(values: np.ndarray) -> bool:
    """Whole numbers, in patches: few of the non-zero voxels differ from their neighbour."""
    lines = values[:, :: max(1, values.shape[1] // 32)]
    marked = lines[1:] != 0
    changes = np.count_nonzero((lines[1:] != lines[:-1]) & marked)
    return bool(changes < 0.4 * np.count_nonzero(marked) and (lines == np.round(lines)).all())


def _carry_image(run: Run, data: Any, source: Space, target: Space, to: str, labels: bool) -> Image:
    if isinstance(data, np.ndarray):
        if data.shape not in (source.shape, source.grid.shape):
            raise InputError(
                f"A bare array must have the shape of the image it comes from, {source.shape}; found {data.shape}. "
                "Wrap points in `Points`, and an image on another grid in `Image`."
            )
        data = Image(data.reshape(source.shape), source.affine)
    image = read_image(data, run.summary["header"])
    if not labels and _looks_like_labels(image.values):
        warn(f"{image.name} looks like a label map, and is being interpolated. If it is one, pass --labels.")
    with run.started() as warp:
        result = resampled(warp, image, source, target, to, labels)
    if image.data.any() and not result.data.any():
        other = "moving" if to == "fixed" else "fixed"
        warn(f"{image.name}: the result is empty. To be carried to the {to} space, it must lie in the {other} one.")
    return result


def _derivatives(run: Run, points: np.ndarray) -> np.ndarray:
    """The map's Jacobian matrices (n, 3, 3) in RAS, at points of the fixed space. In 2-D, heights are unchanged."""
    dim, step = run.fixed.dim, run.control.spacing.min() / 4
    at, derivatives = run.fixed.from_world(points)[:, :dim], np.tile(np.eye(3), (len(points), 1, 1))
    with run.started() as warp:
        for axis, shift in enumerate(step * np.eye(dim)):
            derivatives[:, :dim, axis] = (warp.to_moving(at + shift) - warp.to_moving(at - shift)) / (2 * step)
    return run.moving.frame[:3, :3] @ derivatives @ run.fixed.frame[:3, :3].T


def _carry_points(run: Run, points: Points, to: str) -> Points:
    """A covariance C becomes J C Jᵀ, with J the derivative of the map at its point."""
    carried, covariances = run.carry_points(points, to).coordinates, points.covariances
    if covariances is not None:
        linear = _derivatives(run, points.coordinates) if to == "moving" else np.linalg.pinv(_derivatives(run, carried))
        covariances = linear @ covariances @ linear.mT
    columns = 2 if points.are_planar and run.spaces(to)[1].is_flat_xy else 3
    return replace(points, coordinates=carried[:, :columns], are_planar=False, covariances=covariances)


def apply(
    run: Run | str | os.PathLike[str],
    data: Any,
    *,
    to: str,
    output: str | os.PathLike[str] | None = None,
    labels: bool = False,
    frame: str | None = None,
    format: str | None = None,
    overwrite: bool = False,
) -> Image | Points:
    """Carry data `to` the "fixed" or the "moving" space of a run or its folder, from the other one.

    `data` is `Points`, a point file, or anything that `read_image` takes. An image may lie on any grid, and comes out
    on the target image's: as float32 by linear interpolation or, with `labels`, in its own type by nearest neighbour.
    For points, `frame` is that of the input file, as in `read_points`, and `format` the output's, as in `write_points`.
    """
    run = run if isinstance(run, Run) else Run.open(run)
    source, target = run.spaces(to)
    is_file = isinstance(data, str | os.PathLike)
    are_points = isinstance(data, Points) or (is_file and Path(data).suffix.lower() in point_files.SUFFIXES)
    if frame is not None and not (are_points and is_file):
        raise InputError("A frame is only for files of points. Images carry their own, and `Points` are RAS.")
    if format is not None and (not are_points or output is None):
        raise OutputError("A format is only for writing points. An image's follows from the output's name.")
    if output is not None:
        output = Path(output)
        if are_points:
            point_files.check_points_name(output, format)
        else:
            check_image_name(output)
        check_free(output, overwrite)
        if is_file and output.resolve() == Path(data).resolve():
            raise OutputError(f"{output} is the input too. Choose another name.")
    if are_points:
        points = _carry_points(run, point_files.read_points(data, source, frame) if is_file else data, to)
        if output is not None:
            point_files.write_points(points, output, format=format, space=target, overwrite=overwrite)
        return points
    image = _carry_image(run, data, source, target, to, labels)
    if output is not None:
        write_image(image, output, overwrite=overwrite)
    return image
