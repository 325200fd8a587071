"""Carrying images, labels, points and meshes from one space of a run to the other."""

import numbers
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from priorwarp.errors import InputError, OutputError
from priorwarp.files import meshes
from priorwarp.files import points as point_files
from priorwarp.files.images import check_image_name, read_image, write_image
from priorwarp.files.staging import check_free
from priorwarp.geometry.image import Image, Space
from priorwarp.geometry.mesh import Mesh
from priorwarp.geometry.points import Points
from priorwarp.geometry.warp import Warp
from priorwarp.results.carried_mesh import UncertainMesh, carry_mesh
from priorwarp.results.drawn_points import PointDraws
from priorwarp.results.moments import ImageMoments
from priorwarp.results.probabilities import LabelProbabilities, as_channels
from priorwarp.results.resampling import resampled_each
from priorwarp.results.stored import Run
from priorwarp.warning import warn


def resampled(warp: Warp, image: Image, source: Space, target: Space, to: str, labels: bool = False) -> Image:
    """An image that lies in `source`, on the grid of `target`. Zero where it has no voxels."""
    (values,) = resampled_each([warp], image, source, target, to, labels)
    return Image(values, target.affine, image.name)


def _looks_like_labels(values: np.ndarray) -> bool:
    """Whole numbers, in patches: few of the non-zero voxels differ from their neighbour."""
    lines = values[:, :: max(1, values.shape[1] // 32)]
    marked = lines[1:] != 0
    changes = np.count_nonzero((lines[1:] != lines[:-1]) & marked)
    return bool(changes < 0.4 * np.count_nonzero(marked) and (lines == np.round(lines)).all())


def _read(run: Run, data: Any, source: Space, labels: bool) -> Image:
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
    return image


def _carry_image(
    run: Run, image: Image, to: str, labels: bool, draws: int
) -> Image | ImageMoments | LabelProbabilities:
    source, target = run.spaces(to)
    if labels and draws:
        values, image = as_channels(image)
    with run.started() as warp:
        carried = resampled_each(run.warps(warp, draws), image, source, target, to, labels)
        estimate = next(carried)
        if image.data.any() and not estimate.any():
            other = "moving" if to == "fixed" else "fixed"
            warn(f"{image.name}: the result is empty. To be carried to the {to} space, it must lie in the {other} one.")
        if not draws:
            next(carried, None)  # Its end reports on the inverse.
            return Image(estimate, target.affine, image.name)
        if labels:
            return LabelProbabilities.of(values, target, estimate, carried, draws)
        return ImageMoments.of(target, carried, image.name)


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


def _check_output(
    output: Path, data: Any, are_points: bool, labels: bool, draws: int, format: str | None
) -> list[Path]:
    """The files that will be written."""
    if isinstance(data, Mesh):
        meshes.check_mesh_name(output, data, with_values=bool(draws))
        return [output]
    if are_points:
        (point_files.check_draws_name if draws else point_files.check_points_name)(output, format)
        return [output]
    if labels and draws and not output.name.endswith((".nii", ".nii.gz")):
        raise OutputError(f"{output}: label probabilities are written as 4-D NIfTI. End the name in .nii.gz or .nii.")
    check_image_name(output)
    second = LabelProbabilities.table_path if labels else ImageMoments.sd_path
    return [output, second(output)] if draws else [output]


def apply(
    run: Run | str | os.PathLike[str],
    data: Any,
    *,
    to: str,
    output: str | os.PathLike[str] | None = None,
    labels: bool = False,
    draws: int | None = None,
    frame: str | None = None,
    format: str | None = None,
    overwrite: bool = False,
) -> Image | Points | PointDraws | LabelProbabilities | ImageMoments | Mesh | UncertainMesh:
    """Carry data `to` the "fixed" or the "moving" space of a run or its folder, from the other one.

    `data` is `Points`, a `Mesh`, a file of either, or anything that `read_image` takes. An image may lie on any grid,
    and comes out on the target image's: as float32 by linear interpolation or, with `labels`, in its own type by
    nearest neighbour. A mesh keeps its cells and the order of its vertices. `frame` is that of the input file, as in
    `read_points` and `read_mesh`, and `format` the output's, as in `write_points`.

    With `draws`, the data goes through the first so many of the run's posterior draws. Points then give `PointDraws`,
    a mesh `UncertainMesh`, labels `LabelProbabilities`, and other images `ImageMoments`. The last two write a second
    file beside `output`.
    """
    run = run if isinstance(run, Run) else Run.open(run)
    source, target = run.spaces(to)
    file = Path(data) if isinstance(data, str | os.PathLike) else None
    suffix = file.suffix.lower() if file else None
    are_points = isinstance(data, Points) or suffix in point_files.SUFFIXES
    if frame is not None and suffix not in (*point_files.SUFFIXES, *meshes.SUFFIXES):
        raise InputError("A frame is only for files of points or meshes. Images carry their own, and `Points` are RAS.")
    if file and suffix in meshes.SUFFIXES:
        data = meshes.read_mesh(file, frame)
    if labels and isinstance(data, Mesh):
        raise InputError(f"{data.name} is a mesh, and --labels is only for label maps.")
    if format is not None and (not are_points or output is None):
        raise OutputError("A format is only for writing points. An image's or a mesh's follows from the output's name.")
    least, count = 1 if are_points else 2, draws or 0
    if draws is not None and (isinstance(draws, bool) or not isinstance(draws, numbers.Integral) or draws < least):
        raise InputError(f"draws: expected a whole number of at least {least}, found {draws!r}.")
    if output is not None:
        output = Path(output)
        for path in _check_output(output, data, are_points, labels, count, format):
            check_free(path, overwrite)
            if file and path.resolve() == file.resolve():
                raise OutputError(f"{path} is the input too. Choose another name.")
    if count:
        run.kept(count)
    if isinstance(data, Mesh):
        mesh, spread = carry_mesh(run, data, to, count)
        if output is not None:
            meshes.write_mesh(
                mesh, output, values={} if spread is None else {"uncertainty": spread}, overwrite=overwrite
            )
        return mesh if spread is None else UncertainMesh(mesh, spread)
    if not are_points:
        result = _carry_image(run, _read(run, data, source, labels), to, labels, count)
        if output is not None:
            if isinstance(result, Image):
                write_image(result, output, overwrite=overwrite)
            else:
                result.write(output, overwrite)
        return result
    points = point_files.read_points(data, source, frame) if file else data
    if count:
        drawn = PointDraws(run.positions(points, to, count)[1:], points.labels)
        if output is not None:
            point_files.write_point_draws(drawn, output, overwrite)
        return drawn
    points = _carry_points(run, points, to)
    if output is not None:
        point_files.write_points(points, output, format=format, space=target, overwrite=overwrite)
    return points
