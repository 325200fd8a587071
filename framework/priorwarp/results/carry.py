"""Carrying images, labels, series, points and meshes from one space of a run to the other."""

import numbers
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from priorwarp.errors import InputError, OutputError
from priorwarp.files import meshes
from priorwarp.files import points as point_files
from priorwarp.files.images import check_image_name, check_series_name, write_image
from priorwarp.files.series import Series
from priorwarp.files.staging import check_free
from priorwarp.geometry.image import Image, Space
from priorwarp.geometry.mesh import Mesh
from priorwarp.geometry.points import Points
from priorwarp.geometry.warp import Warp
from priorwarp.results.carried_image import carry_image, carry_series, read_input
from priorwarp.results.carried_mesh import UncertainMesh, carry_mesh
from priorwarp.results.carried_points import carry_points
from priorwarp.results.drawn_points import PointDraws
from priorwarp.results.moments import ImageMoments
from priorwarp.results.probabilities import LabelProbabilities
from priorwarp.results.resampling import resampled_each
from priorwarp.results.route import Route, RunSource

if TYPE_CHECKING:
    from priorwarp.files.fields import VectorField

_OPTIONS = {
    "an image": ("labels", "order", "reference", "draws"),
    "points": ("labels", "draws"),
    "a mesh": ("draws",),
    "a field": ("reference",),
    "a Jacobian": ("reference",),
}


def resampled(warp: Warp, image: Image, source: Space, target: Space, to: str, labels: bool = False) -> Image:
    """An image that lies in `source`, on the grid of `target`. Zero where it has no voxels."""
    (values,) = resampled_each([warp], image, source, target, to, labels)
    return Image(values, target.affine, image.name)


def _check_whole(name: str, value: Any, least: int, most: float = float("inf")) -> None:
    if value is not None and (
        isinstance(value, bool) or not isinstance(value, numbers.Integral) or not least <= int(value) <= most
    ):
        limit = f" and at most {most}" if isinstance(most, int) else ""
        raise InputError(f"{name}: expected a whole number of at least {least}{limit}, found {value!r}.")


def _written(output: Path, kind: str, data: Any, labels: bool, draws: int, format: str | None) -> list[Path]:
    """The files that will be written, if the output's name suits them."""
    if kind == "a mesh":
        meshes.check_mesh_name(output, data, with_values=bool(draws))
    elif kind == "points":
        (point_files.check_draws_name if draws else point_files.check_points_name)(output, format)
    elif (kind == "a field" or (labels and draws)) and not output.name.endswith((".nii", ".nii.gz")):
        what = "label probabilities are written as 4-D" if draws else "a field is written as"
        raise OutputError(f"{output}: {what} NIfTI. End the name in .nii.gz or .nii.")
    else:
        check_image_name(output)
        if draws:
            return [output, (LabelProbabilities.table_path if labels else ImageMoments.sd_path)(output)]
    return [output]


def _mesh(route: Route, mesh: Mesh, draws: int, output: Path | None, overwrite: bool) -> Mesh | UncertainMesh:
    for run, to in route.stages:
        mesh, spread = carry_mesh(run, mesh, to, draws)
    if output is not None:
        meshes.write_mesh(mesh, output, values={} if spread is None else {"uncertainty": spread}, overwrite=overwrite)
    return mesh if spread is None else UncertainMesh(mesh, spread)


def _points(
    route: Route, points: Points, draws: int, output: Path | None, format: str | None, overwrite: bool
) -> Points | PointDraws:
    if draws:
        ((run, to),) = route.stages
        drawn = PointDraws(run.positions(points, to, draws)[1:], points.labels)
        if output is not None:
            point_files.write_point_draws(drawn, output, overwrite)
        return drawn
    for run, to in route.stages:
        points = carry_points(run, points, to)
    if output is not None:
        point_files.write_points(points, output, format=format, space=route.target, overwrite=overwrite)
    return points


def apply(
    run: RunSource | Sequence[RunSource],
    data: Any = None,
    *,
    to: str | Sequence[str],
    output: str | os.PathLike[str] | None = None,
    labels: bool = False,
    order: int | None = None,
    reference: Any = None,
    field: bool = False,
    jacobian: bool = False,
    draws: int | None = None,
    frame: str | None = None,
    format: str | None = None,
    overwrite: bool = False,
) -> "Image | Series | VectorField | Points | PointDraws | LabelProbabilities | ImageMoments | Mesh | UncertainMesh":
    """Carry data `to` the "fixed" or the "moving" space of a run or its folder, from the other one.

    Several runs are passed through in their order, in one resampling. `to` may then name a space for each.

    `data` is `Points`, a `Mesh`, a file of either, or anything that `read_volumes` takes. An image or a series may lie
    on any grid, and comes out on the target image's or on that of `reference`. It is float32, by B-splines of an
    `order` from 0 to 5, linear by default. With `labels` it keeps its type, by nearest neighbour or, for order 1, by
    vote. A mesh keeps its cells and the order of its vertices. `frame` is that of the input file, as in `read_points`
    and `read_mesh`, and `format` the output's, as in `write_points`.

    In place of data, `field` gives the displacement field with which ITK would carry an image that way, and
    `jacobian` its determinant.

    With `draws`, the data goes through the first so many of one run's posterior draws. Points then give `PointDraws`,
    a mesh `UncertainMesh`, labels `LabelProbabilities`, and other images `ImageMoments`. The last two write a second
    file beside `output`.
    """
    if (data is not None) + field + jacobian != 1:
        raise InputError("Expected exactly one of an input, --field and --jacobian.")
    route, path, count = Route(run, to), None if output is None else Path(output), draws or 0
    file = Path(data) if isinstance(data, str | os.PathLike) else None
    suffix = file.suffix.lower() if file else None
    if frame is not None and suffix not in (*point_files.SUFFIXES, *meshes.SUFFIXES):
        raise InputError("A frame is only for files of points or meshes. Images carry their own, and `Points` are RAS.")
    if file and suffix in meshes.SUFFIXES:
        data = meshes.read_mesh(file, frame)
    kind = "a field" if field else "a Jacobian" if jacobian else "a mesh" if isinstance(data, Mesh) else "an image"
    kind = "points" if isinstance(data, Points) or suffix in point_files.SUFFIXES else kind
    for name, value in {"labels": labels or None, "order": order, "reference": reference, "draws": draws}.items():
        if value is not None and name not in _OPTIONS[kind]:
            only = {"labels": "label maps", "draws": "an input"}.get(name, "images")
            raise InputError(f"{file or 'This'} is {kind}, and --{name} is only for {only}.")
    if format is not None and (kind != "points" or path is None):
        raise OutputError("A format is only for writing points. An image's or a mesh's follows from the output's name.")
    _check_whole("draws", draws, 1 if kind == "points" else 2)
    _check_whole("order, for labels" if labels else "order", order, 0, 1 if labels else 5)
    inputs = [Path(each).resolve() for each in (file, reference) if isinstance(each, str | os.PathLike)]
    for each in _written(path, kind, data, labels, count, format) if path else ():
        check_free(each, overwrite)
        if each.resolve() in inputs:
            raise OutputError(f"{each} is the input too. Choose another name.")
    if count:
        if len(route.stages) > 1:
            raise InputError("--draws takes one run, not a chain of them.")
        route.stages[0][0].kept(count)
    if kind == "a mesh":
        return _mesh(route, data, count, path, overwrite)
    if kind == "points":
        points = point_files.read_points(file, route.source, frame) if file else data
        return _points(route, points, count, path, format, overwrite)
    target, order = route.grid_of(reference), int(not labels) if order is None else order
    result: Image | Series | LabelProbabilities | ImageMoments
    if data is None:
        from priorwarp.results import maps

        if field:
            return maps.field_on(route, target, path, overwrite)
        result = maps.jacobian_on(route, target)
    elif isinstance(image := read_input(route, data, may_blur=not labels and order > 0), Series):
        if count:
            raise InputError(f"{image.name} is a series, and --draws takes one volume.")
        if path:
            check_series_name(path)
        result = carry_series(route, image, target, order, labels)
    else:
        result = carry_image(route, image, target, order, labels, count)
    if path and isinstance(result, LabelProbabilities | ImageMoments):
        result.write(path, overwrite)
    elif path:
        write_image(result, path, overwrite=overwrite)
    return result
