"""What an experiment says."""

import contextlib
import os
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import field
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pydantic

from priorwarp.errors import PluginError, nearest
from priorwarp.geometry.image import Image
from priorwarp.inference.pyramid import PyramidSettings
from priorwarp.interfaces.backend import Backend
from priorwarp.interfaces.likelihood import Likelihood
from priorwarp.interfaces.prior import Prior
from priorwarp.interfaces.sampler import Sampler
from priorwarp.interfaces.transform import Transform
from priorwarp.plugin import registry
from priorwarp.plugin.component import OneOrMore, Settings, reject

DEFAULTS = {
    "transform": "velocity",
    "prior": "gaussian_process",
    "likelihood": "ncc",
    "sampler": "map",
    "backend": "cpu",
}
IMAGES = ("fixed", "moving", "fixed_mask", "moving_mask")

base_folder: ContextVar[Path] = ContextVar("base_folder", default=Path())
"""What relative paths are relative to, while an experiment is validated."""


def _input_file(value: Any) -> Path:
    if not isinstance(value, str | os.PathLike) or not value:
        reject({(): f"expected the path of a file, found {value!r}."})
    path = (base_folder.get() / os.path.expanduser(value)).absolute()  # noqa: PTH111
    if not os.path.isfile(path):  # noqa: PTH113
        if os.path.isdir(path):  # noqa: PTH112
            reject({(): f"expected a file, and {path} is a folder."})
        siblings = [file.name for file in path.parent.glob("*")] if os.path.isdir(path.parent) else []  # noqa: PTH112
        reject({(): f"there is no file {path}.{nearest(path.name, siblings, cutoff=0.7)}"})
    return path


def _image_source(value: Any) -> Any:
    in_memory = isinstance(value, Image | np.ndarray) or hasattr(value, "dataobj") or hasattr(value, "GetDirection")
    return value if in_memory else _input_file(value)


InputFile = Annotated[Path, pydantic.PlainValidator(_input_file)]
"""A parameter that names an existing file, relative to the experiment's own."""
ImageSource = Annotated[Any, pydantic.PlainValidator(_image_source)]


def _default(key: str) -> Any:
    return pydantic.Field(default=DEFAULTS[key], validate_default=True)


class Experiment(Settings):
    """Everything that determines a run. docs/experiments.md describes each key."""

    fixed: ImageSource
    moving: ImageSource
    fixed_mask: ImageSource | None = None
    moving_mask: ImageSource | None = None
    header: Literal["itk", "qform", "sform"] = "itk"
    alignment: Literal["none", "rigid", "affine"] = "affine"
    transform: Transform = _default("transform")
    prior: Prior | None = _default("prior")
    likelihood: OneOrMore[Likelihood] = _default("likelihood")
    sampler: Sampler = _default("sampler")
    pyramid: Annotated[PyramidSettings, pydantic.PlainValidator(PyramidSettings.build)] = field(
        default_factory=PyramidSettings
    )
    backend: Backend = _default("backend")
    seed: pydantic.NonNegativeInt = 0

    @pydantic.field_validator(*DEFAULTS, mode="before")
    @classmethod
    def _default_type(cls, value: Any, field: pydantic.ValidationInfo) -> Any:
        if field.field_name == "prior" and isinstance(value, str) and value.lower() == "none":
            return None
        return {"type": DEFAULTS[str(field.field_name)], **value} if isinstance(value, Mapping) else value

    def __post_init__(self) -> None:
        if self.prior is None and self.alignment == "none":
            reject({("prior",): "with no prior and no alignment there is nothing to fit."})
        for index, likelihood in enumerate(self.likelihood):
            if missing := self.sampler.needs - likelihood.provides:
                samplers = _fitting("samplers", lambda sampler, has=likelihood.provides: sampler.needs <= has)
                others = _fitting("likelihoods", lambda other: self.sampler.needs <= other.provides)
                problem = (
                    f"the sampler '{self.sampler.type_name}' needs a {' and a '.join(sorted(missing))}, which "
                    f"'{likelihood.type_name}' lacks. Likelihoods that suit the sampler: {others}. "
                    f"Samplers that suit the likelihood: {samplers}."
                )
                reject({("likelihood", index): problem})


def _fitting(kind: str, fits: Any) -> str:
    names = []
    for name in registry.plugins()[kind]:
        with contextlib.suppress(PluginError):
            names += [name] if fits(registry.load(kind, name)) else []
    return ", ".join(names) or "none is installed"
