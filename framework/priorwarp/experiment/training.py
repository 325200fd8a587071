"""Where an experiment's model comes from: a file, memory, or scans on which to train it first."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import pydantic

from priorwarp.experiment.kinds import is_model, is_recipe
from priorwarp.plugin.component import OneOrMore, Settings, reject
from priorwarp.plugin.parameters import InputFile, base_folder

FLEXIBILITY = 0.06


def _placed(value: Any) -> Any:
    if not isinstance(value, str | os.PathLike):
        return value
    path = (base_folder.get() / os.path.expanduser(value)).absolute()  # noqa: PTH111
    if not value or not os.path.exists(path):  # noqa: PTH110
        reject({(): f"there is no file or folder {path}."})
    return path


def _scans(value: Any) -> Path | tuple[Any, ...]:
    if isinstance(value, str | os.PathLike):
        return _placed(value)
    if not isinstance(value, list | tuple) or len(value) != 2:
        reject(
            {(): f"expected a folder, a file, or a pair of an image and its labels or surface; found {value!r:.80}."}
        )
    return tuple(map(_placed, value))


class Training(Settings):
    """The recipe for an active shape model. `train_model` describes each key."""

    train: OneOrMore[Annotated[Any, pydantic.PlainValidator(_scans)]]
    labels: OneOrMore[int] | None = None
    flexibility: Annotated[float, pydantic.Field(ge=0, le=1)] = FLEXIBILITY


def as_training(value: Any, otherwise: Callable[[Any], Any]) -> Any:
    return Training.build(value) if is_recipe(value) else otherwise(value)


def _model_source(value: Any, as_file: Callable[[Any], Path]) -> Any:
    return as_training(value, lambda v: v if is_model(v) and not isinstance(v, str | os.PathLike) else as_file(v))


ModelSource = Annotated[InputFile, pydantic.WrapValidator(_model_source)]
"""What `read_model` takes. In an experiment also `{train: ...}`, for which the core puts the trained model."""


def with_models(value: Any, train: Callable[[Training], Any], done: list[tuple[Training, Any]]) -> Any:
    """Settings with a model in place of each recipe. `done` gathers those, so that each is followed once."""
    if isinstance(value, Training):
        if all(value != recipe for recipe, _ in done):
            done.append((value, train(value)))
        return next(model for recipe, model in done if recipe == value)
    parts: dict[Any, Any]
    if isinstance(value, Settings):
        parts = {name: getattr(value, name) for name in value.parameters()}
    else:
        parts = dict(enumerate(value)) if isinstance(value, tuple) else {}
    changed = {key: new for key, old in parts.items() if (new := with_models(old, train, done)) is not old}
    if not changed:
        return value
    return value.replace(**changed) if isinstance(value, Settings) else tuple((parts | changed).values())
