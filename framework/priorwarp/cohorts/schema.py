"""What a cohort's experiment says."""

import glob
import os
from collections.abc import Mapping
from dataclasses import field
from pathlib import Path
from typing import Annotated, Any

import pydantic

from priorwarp.files.text import located
from priorwarp.plugin.component import OneOrMore, Settings, reject
from priorwarp.plugin.parameters import ImagePath, base_folder


def is_cohort(description: Any) -> bool:
    return isinstance(description, Mapping) and "subjects" in description


def _source(value: Any) -> Path:
    if not isinstance(value, str | os.PathLike) or not value:
        reject({(): f"expected the path of a table, a folder or a scan, or a pattern; found {value!r:.80}."})
    base, given = base_folder.get().absolute(), Path(value).expanduser()
    return path if os.path.lexists(path := located(base, value)) else Path(glob.escape(str(base))) / given


class CohortExperiment(Settings):
    """Everything that determines a cohort's results, and where the work runs. docs/cohorts.md describes each key."""

    subjects: OneOrMore[Annotated[Path, pydantic.PlainValidator(_source)]]
    template: ImagePath | None = None
    rounds: Annotated[int, pydantic.Field(ge=1, le=20)] = 2
    registration: dict[str, Any] = field(default_factory=dict)
    regions: bool | dict[str, Any] = True
    scheduler: str | None = None
    workers: pydantic.PositiveInt | None = None
    base: Annotated[Path, pydantic.PlainValidator(lambda value: (base_folder.get() / value).absolute())] = (
        pydantic.Field(default=".", validate_default=True)
    )
    """What paths under `registration` and `regions` are relative to."""

    def __post_init__(self) -> None:
        own = {"registration": ("fixed", "moving", "moving_mask"), "regions": ("fields", "kind", "ids", "template")}
        for name, keys in own.items():
            if isinstance(given := getattr(self, name), dict) and (clashes := [key for key in keys if key in given]):
                reject({(name, clashes[0]): "the cohort fills this in."})
        if self.scheduler and self.workers:
            reject({("workers",): "a scheduler has workers of its own. Give one or the other."})
