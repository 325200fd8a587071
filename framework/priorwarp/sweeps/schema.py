"""What a sweep's experiment says."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pydantic

from priorwarp.experiment.landmarks import LandmarkFiles
from priorwarp.experiment.schema import Experiment
from priorwarp.plugin.component import Settings, as_typed, reject
from priorwarp.plugin.parameters import PlacedImage

MOST_COMBINATIONS = 500


def is_sweep(description: Any) -> bool:
    return isinstance(description, Mapping) and ("sweep" in description or "score" in description)


class LabelFiles(Settings):
    """Two label maps that number their structures alike. Each may be on any grid."""

    fixed: PlacedImage
    moving: PlacedImage


class Score(Settings):
    """Held-out data, which no registration sees. Give either or both."""

    labels: Annotated[LabelFiles, pydantic.PlainValidator(LabelFiles.build)] | None = None
    """For the mean Dice over the fixed map's labels, other than 0."""
    landmarks: Annotated[LandmarkFiles, pydantic.PlainValidator(LandmarkFiles.build)] | None = None
    """For the mean and the largest distance in mm from where a fixed point lands to its partner."""

    def __post_init__(self) -> None:
        if self.labels is None and self.landmarks is None:
            reject({(): "expected `labels` or `landmarks`, each with its `fixed` and `moving` file."})


def _values(given: Any) -> tuple[Any, ...]:
    values = given.tolist() if isinstance(given, np.ndarray) else given
    if not isinstance(values, list | tuple | range) or not values:
        reject({(): f"expected a dotted key with a list, as in `pyramid.levels: [2, 3]`; found {given!r:.80}."})
    return tuple(values)


class SweepKeys(Settings):
    """The keys that make a registration's experiment a sweep."""

    sweep: dict[str, Annotated[tuple[Any, ...], pydantic.PlainValidator(_values)]]
    """Dotted keys, as for --set, and the values that each takes. Every combination is run."""
    score: Annotated[Score, pydantic.PlainValidator(Score.build)]

    def __post_init__(self) -> None:
        if not self.sweep:
            reject({("sweep",): "expected one or more keys, each with a list of values."})
        if (count := math.prod(map(len, self.sweep.values()))) > MOST_COMBINATIONS:
            reject({("sweep",): f"that is {count:,} combinations, and the limit is {MOST_COMBINATIONS}."})


def name_of(values: Mapping[str, Any]) -> str:
    """Of a combination."""
    return ", ".join(f"{key}={as_typed(value)}" for key, value in values.items())


@dataclass(frozen=True)
class SweepExperiment:
    written: Mapping[str, Any]
    base: Path
    """What the paths in `written` are relative to."""
    score: Score
    combinations: tuple[tuple[dict[str, Any], Experiment], ...]
    """The swept keys' values, and the registration that they give."""
