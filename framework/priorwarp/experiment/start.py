"""The transforms that an experiment's `start` names."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import pydantic

from priorwarp.plugin.component import Settings, reject
from priorwarp.plugin.parameters import input_path
from priorwarp.results.stored import TRANSFORM, Run, read_summary


@dataclass(frozen=True, eq=False)
class HeldTransform:
    """A SimpleITK transform, of which the run folder gets a copy."""

    transform: Any
    suffix: ClassVar[str] = ".h5"

    def save(self, path: Path) -> None:
        self.transform.WriteTransform(str(path))


def _source(value: Any) -> Any:
    from priorwarp.files.fields import VectorField

    if isinstance(value, HeldTransform | VectorField):
        return value
    if hasattr(value, "TransformPoint"):
        return HeldTransform(value)
    if isinstance(value, Run) and value.folder is None:
        from priorwarp.results.carry import apply

        return apply(value, to="fixed", field=True)
    path = input_path(value.folder.absolute() if isinstance(value, Run) and value.folder else value)
    if not path.is_dir():
        return path
    if read_summary(path) is None:
        reject({(): f"expected a transform's file or the folder of a finished run, and {path} is another folder."})
    # Named by its file, the earlier run is an input like any other, and so is never overwritten by this one.
    return path / TRANSFORM


class StartFile(Settings):
    file: Annotated[Any, pydantic.PlainValidator(_source)]
    """An ITK transform, a displacement field or a run folder."""
    invert: bool = False
    """For a linear transform or a run."""
    convention: Literal["lps", "ras", "voxels"] | None = None
    """For a field that does not say what its vectors mean."""


def _spelt_out(value: Any) -> Any:
    """ANTs' [FILE,1] as a mapping. Without quotes, YAML has made a list of it."""
    if isinstance(value, str | os.PathLike) and (ants := re.fullmatch(r"\[\s*(.+?)\s*,\s*([01])\s*]", str(value))):
        value = [ants[1], ants[2]]
    if isinstance(value, list) and len(value) == 2 and str(value[1]) in ("0", "1"):
        return {"file": value[0], "invert": str(value[1]) == "1"}
    return value


def with_files(value: Any, change: Callable[[Any], Path]) -> Any:
    """A start or several, as written, with each path changed."""
    if isinstance(value := _spelt_out(value), list | tuple):
        return [with_files(each, change) for each in value]
    if isinstance(value, Mapping):
        return {key: with_files(each, change) if key == "file" else each for key, each in value.items()}
    return change(value) if isinstance(value, str | os.PathLike) else value


def _entry(value: Any) -> StartFile:
    if isinstance(value := _spelt_out(value), Mapping | StartFile):
        return StartFile.build(value)
    return StartFile(file=_source(value))


def _entries(value: Any) -> Any:
    return value if isinstance(value := _spelt_out(value), list | tuple) else [] if value is None else [value]


Starts = Annotated[
    tuple[Annotated[StartFile, pydantic.PlainValidator(_entry)], ...],
    pydantic.BeforeValidator(_entries),
]
"""One or several, in ANTs' order: the first moves a point of the fixed space first."""
