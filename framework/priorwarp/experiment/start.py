"""The transforms that an experiment's `start` names."""

import os
import re
from collections.abc import Mapping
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


def _entry(value: Any) -> StartFile:
    if isinstance(value, Mapping | StartFile):
        return StartFile.build(value)
    if isinstance(value, str | os.PathLike) and (ants := re.fullmatch(r"\[\s*(.+?)\s*,\s*([01])\s*]", str(value))):
        return StartFile(file=ants[1], invert=ants[2] == "1")
    return StartFile(file=_source(value))


Starts = Annotated[
    tuple[Annotated[StartFile, pydantic.PlainValidator(_entry)], ...],
    pydantic.BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [] if v is None else [v]),
]
"""One or several, in ANTs' order: the first moves a point of the fixed space first."""
