"""What a parcellation's experiment says."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
import pydantic

from priorwarp.files.fields import VectorField
from priorwarp.geometry.image import Image
from priorwarp.interfaces.backend import Backend
from priorwarp.interfaces.drawing import PosteriorSampler
from priorwarp.interfaces.likelihood import Likelihood
from priorwarp.interfaces.prior import Prior
from priorwarp.interfaces.regions import LinkPrior, RegionLikelihood
from priorwarp.interfaces.sampler import Sampler
from priorwarp.plugin.component import OneOrMore, Positive, Settings, reject
from priorwarp.plugin.parameters import ImageSource, InputFile, base_folder

REGION_DEFAULTS = {"prior": "ddcrp", "likelihood": "regional_affine", "sampler": "gibbs", "backend": "cpu"}

_FILE = pydantic.TypeAdapter(InputFile, config={"defer_build": True})
_TEXTS = pydantic.TypeAdapter(tuple[str | None, ...], config={"defer_build": True, "coerce_numbers_to_str": True})


def is_parcellation(description: Any) -> bool:
    return isinstance(description, Mapping) and "fields" in description


def _field(value: Any, known: pydantic.ValidationInfo) -> Any:
    if isinstance(value, np.ndarray):
        if value.ndim not in (3, 4) or value.shape[-1] != value.ndim - 1:
            reject({(): f"expected an array shaped (x, y, 2) or (x, y, z, 3), found {value.shape}."})
        return VectorField(Image(value[..., 0]).space, np.moveaxis(value, -1, 0))
    if isinstance(value, VectorField) or hasattr(value, "dataobj"):
        return value
    if isinstance(value, str | os.PathLike) and (inner := base_folder.get() / value / "velocity.nii.gz").is_file():
        if known.data.get("kind") == "displacement":
            reject({(): f"{value} is a run's folder, which gives its velocity. Pass --kind velocity."})
        value = inner.absolute()
    return _FILE.validate_python(value)


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(text or "" for text in _TEXTS.validate_python(value.tolist() if hasattr(value, "tolist") else value))


def _groups(value: Any) -> Any:
    return _FILE.validate_python(value) if isinstance(value, str | os.PathLike) else _texts(value)


def _default(key: str) -> Any:
    return pydantic.Field(default=REGION_DEFAULTS[key], validate_default=True)


class RegionExperiment(Settings):
    """Everything that determines a parcellation. docs/regions.md describes each key."""

    kind: Literal["velocity", "displacement"]
    fields: OneOrMore[Annotated[Any, pydantic.PlainValidator(_field)]]
    convention: Literal["lps", "ras", "voxels"] | None = None
    ids: Annotated[Any, pydantic.PlainValidator(_texts)] | None = None
    groups: Annotated[Any, pydantic.PlainValidator(_groups)] | None = None
    mask: ImageSource | None = None
    template: ImageSource | None = None
    header: Literal["itk", "qform", "sform"] = "itk"
    spacing: Positive | None = None
    prior: Prior = _default("prior")
    likelihood: Likelihood = _default("likelihood")
    sampler: Sampler = _default("sampler")
    permutations: Annotated[int, pydantic.Field(ge=19, le=10**5)] = 9999
    backend: Backend = _default("backend")
    seed: pydantic.NonNegativeInt = 0

    @pydantic.field_validator(*REGION_DEFAULTS, mode="before")
    @classmethod
    def _default_type(cls, value: Any, field: pydantic.ValidationInfo) -> Any:
        value = value[0] if isinstance(value, list | tuple) and len(value) == 1 else value
        return {"type": REGION_DEFAULTS[str(field.field_name)], **value} if isinstance(value, Mapping) else value

    def __post_init__(self) -> None:
        suits = {
            "prior": isinstance(self.prior, LinkPrior),
            "likelihood": isinstance(self.likelihood, RegionLikelihood),
            "sampler": isinstance(self.sampler, PosteriorSampler) and "statistics" in self.sampler.requirements(),
        }
        problems: dict[Any, str] = {
            (key,): f"'{getattr(self, key).type_name}' is not for partitions. '{REGION_DEFAULTS[key]}' is."
            for key, is_suited in suits.items()
            if not is_suited
        }
        for key in ("ids", "groups"):
            if isinstance(given := getattr(self, key), tuple) and len(given) != len(self.fields):
                problems[key,] = f"expected one for each of the {len(self.fields)} fields, found {len(given)}."
        if repeated := [name for n, name in enumerate(self.ids or ()) if name in self.ids[:n]]:  # type: ignore[index]
            problems["ids",] = f"'{repeated[0]}' is given twice."
        if problems:
            reject(problems)
