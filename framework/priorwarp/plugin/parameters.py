"""Parameter types for what components read: files, images, fields and landmarks."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pydantic
from numpy.typing import ArrayLike

from priorwarp.errors import ExperimentError, InputError, nearest
from priorwarp.files.images import read_image
from priorwarp.files.text import located
from priorwarp.geometry.image import Image, Space
from priorwarp.geometry.points import Points
from priorwarp.plugin.component import Settings, reject

base_folder: ContextVar[Path] = ContextVar("base_folder", default=Path())
"""What relative paths are relative to, while an experiment is validated."""
working_space: ContextVar[Space | None] = ContextVar("working_space", default=None)
"""The fixed image's, while a prior is bound to it."""


@contextlib.contextmanager
def holding(variable: ContextVar, value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def check_placed(space: Space, name: str) -> None:
    """Refuse a component's image or field that does not lie where the running experiment's fixed image does."""
    if (fixed := working_space.get()) is None or space.dim != fixed.dim:
        return
    if space.dim == 2 and abs(space.frame[:3, 2] @ fixed.frame[:3, 2]) < 0.99:
        raise InputError(f"{name}: its slice is not parallel to the fixed image's.")
    probes = fixed.grid.resized(fixed.grid.thinned_shape(1000)).points()
    if not space.grid.contains(probes).any() and not fixed.grid.contains(space.grid.centre):
        raise InputError(f"{name} lies wholly outside the fixed image. Compare their headers' origins.")


def input_path(value: Any) -> Path:
    """An existing file or folder, relative to the experiment's own."""
    if not isinstance(value, str | os.PathLike) or not value:
        reject({(): f"expected the path of a file, found {value!r:.80}."})
    path = located(base_folder.get(), value)
    if not os.path.isfile(path) and not os.path.isdir(path):  # noqa: PTH112, PTH113
        siblings = [file.name for file in path.parent.glob("*")] if os.path.isdir(path.parent) else []  # noqa: PTH112
        reject({(): f"there is no file {path}.{nearest(path.name, siblings, cutoff=0.7)}"})
    return path


def _input_file(value: Any) -> Path:
    if (path := input_path(value)).is_dir():
        reject({(): f"expected a file, and {path} is a folder."})
    return path


def _is_image(value: Any) -> bool:
    return isinstance(value, Image) or hasattr(value, "dataobj") or hasattr(value, "GetDirection")


def _image_source(value: Any) -> Any:
    return value if _is_image(value) or isinstance(value, np.ndarray) else input_path(value)


def _placed_image(value: Any) -> Image | Path:
    if isinstance(value, np.ndarray):
        reject({(): "a bare array does not say where it lies. Give priorwarp.Image(array, affine)."})
    return read_image(value) if _is_image(value) else input_path(value)


def _points_source(value: Any) -> Points | Path:
    if isinstance(value, np.ndarray | list | tuple):
        return Points(np.asarray(value, dtype=float))
    return value if isinstance(value, Points) else _input_file(value)


def _listed(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray) else value


def _even(rows: tuple[tuple[float, ...], ...]) -> tuple[tuple[float, ...], ...]:
    if len({len(row) for row in rows}) != 1:
        raise ValueError("expected one or more rows, all of one length.")
    return rows


InputFile = Annotated[Path, pydantic.PlainValidator(_input_file)]
"""An existing file, relative to the experiment's own."""
ImagePath = Annotated[Path, pydantic.PlainValidator(input_path)]
"""The same, or a DICOM folder."""
ImageSource = Annotated[Any, pydantic.PlainValidator(_image_source)]
"""Anything that `read_image` takes."""
PlacedImage = Annotated[Any, pydantic.PlainValidator(_placed_image)]
"""The same, but not a bare array."""
PointsSource = Annotated[Any, pydantic.PlainValidator(_points_source)]
"""A file of points, `Points`, or an array of RAS mm."""
Vector = Annotated[tuple[float, ...], pydantic.Field(min_length=2, max_length=3), pydantic.BeforeValidator(_listed)]
Matrix = Annotated[tuple[Vector, ...], pydantic.BeforeValidator(_listed), pydantic.AfterValidator(_even)]
"""A list of rows."""


class FieldFile(Settings):
    file: InputFile
    convention: Literal["lps", "ras", "voxels"] | None = None


class _Constant(Settings):
    vector: Vector


def _vectors(value: Any) -> Any:
    if isinstance(value, Mapping | FieldFile):
        return FieldFile.build(value)
    if isinstance(value, list | tuple | np.ndarray):
        return _Constant.build({"vector": value}).vector
    return value if callable(value) else _input_file(value)


Vectors = Annotated[Any, pydantic.PlainValidator(_vectors)]
"""A vector for each point: a constant, a field's file, `{file, convention}`, or a function of points (n, dim)."""


def for_dimension(values: ArrayLike, dim: int, what: str) -> np.ndarray:
    """A parameter's vector or rows, which must have `dim` components."""
    values = np.asarray(values, dtype=float)
    if values.shape[-1] != dim:
        raise ExperimentError(f"{what}: expected {dim} components in {dim}-D, found {values.tolist()}.")
    return values


def vector_function(source: Any) -> Callable[[np.ndarray], np.ndarray]:
    """`Vectors` as a function from points (n, dim) to vectors (n, dim)."""
    from priorwarp.files.fields import VectorField, read_field

    source = _vectors(source)
    if isinstance(source, tuple):
        return lambda x: np.broadcast_to(for_dimension(source, x.shape[1], "A constant vector"), x.shape)
    if not callable(source) or isinstance(source, VectorField):
        field = read_field(source.file, source.convention) if isinstance(source, FieldFile) else read_field(source)
        check_placed(field.space, field.name)
        return field

    def checked(x: np.ndarray) -> np.ndarray:
        if (vectors := np.asarray(source(x), dtype=float)).shape != x.shape or not np.isfinite(vectors).all():
            raise ExperimentError(f"{source!r:.80}: expected finite vectors of shape {x.shape}, got {vectors.shape}.")
        return vectors

    return checked
