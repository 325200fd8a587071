"""What an experiment says."""

import contextlib
from collections.abc import Mapping
from dataclasses import field
from typing import Annotated, Any, Literal

import pydantic

from priorwarp.errors import PluginError
from priorwarp.inference.pyramid import PyramidSettings
from priorwarp.interfaces.backend import Backend
from priorwarp.interfaces.drawing import PosteriorSampler
from priorwarp.interfaces.likelihood import Likelihood
from priorwarp.interfaces.prior import Prior
from priorwarp.interfaces.sampler import Sampler
from priorwarp.interfaces.transform import Transform
from priorwarp.plugin import registry
from priorwarp.plugin.component import Settings, reject
from priorwarp.plugin.parameters import ImageSource

DEFAULTS = {
    "transform": "velocity",
    "prior": "gaussian_process",
    "likelihood": "ncc",
    "sampler": "map",
    "backend": "cpu",
}
IMAGES = ("fixed", "moving", "fixed_mask", "moving_mask")


def _default(key: str) -> Any:
    return pydantic.Field(default=DEFAULTS[key], validate_default=True)


class Experiment(Settings):
    """Everything that determines a run. docs/experiments.md describes each key."""

    fixed: ImageSource
    moving: ImageSource | None = None
    fixed_mask: ImageSource | None = None
    moving_mask: ImageSource | None = None
    header: Literal["itk", "qform", "sform"] = "itk"
    alignment: Literal["none", "rigid", "affine"] = "affine"
    prior: Prior | None = _default("prior")
    transform: Transform = pydantic.Field(default=None, validate_default=True)
    """By default velocity, unless the prior is one of displacements."""
    likelihood: tuple[Likelihood, ...] = _default("likelihood")
    sampler: Sampler = _default("sampler")
    uncertainty: bool = False
    """Whether to replace a sampler that only finds the mode by one that draws, and suits the problem."""
    pyramid: Annotated[PyramidSettings, pydantic.PlainValidator(PyramidSettings.build)] = field(
        default_factory=PyramidSettings
    )
    backend: Backend = _default("backend")
    seed: pydantic.NonNegativeInt = 0

    @pydantic.field_validator(*DEFAULTS, mode="before")
    @classmethod
    def _default_type(cls, value: Any, field: pydantic.ValidationInfo) -> Any:
        key = str(field.field_name)
        if key in ("prior", "likelihood") and isinstance(value, str) and value.lower() == "none":
            return None if key == "prior" else ()
        if key == "transform" and value is None:
            prior = field.data.get("prior")
            return "displacement" if prior and prior.is_velocity is False else DEFAULTS[key]
        value = {"type": DEFAULTS[key], **value} if isinstance(value, Mapping) else value
        return [value] if key == "likelihood" and not isinstance(value, list | tuple) else value

    def __post_init__(self) -> None:
        if self.prior is None and self.alignment == "none":
            reject({("prior",): "with no prior and no alignment there is nothing to fit."})
        if not self.likelihood and not getattr(self.prior, "landmarks", None):
            reject({("likelihood",): "with no likelihood, and no landmarks in the prior, there is nothing to fit."})
        if self.moving is None:
            if readers := [each.type_name for each in self.likelihood if each.needs_moving]:
                reject({(): f"expected the key 'moving': the likelihood '{readers[0]}' needs a moving image."})
            if self.moving_mask is not None:
                reject({("moving_mask",): "there is no moving image to mask."})
        if self.prior and self.prior.is_velocity not in (None, self.transform.is_flow):
            kind = "velocity" if self.prior.is_velocity else "displacement"
            reject(
                {("transform",): f"the prior's fields are {kind} fields. Leave the transform out, or give '{kind}'."}
            )
        is_replaced = self.uncertainty and not isinstance(self.sampler, PosteriorSampler)
        needs = frozenset() if is_replaced else self.sampler.requirements()
        for index, likelihood in enumerate(self.likelihood):
            if missing := needs - likelihood.provides:
                samplers = _fitting("samplers", lambda sampler, has=likelihood.provides: sampler.needs <= has)
                others = _fitting("likelihoods", lambda other: needs <= other.provides)
                problem = (
                    f"the sampler '{self.sampler.type_name}' needs a {' and a '.join(sorted(missing))}, which "
                    f"'{likelihood.type_name}' lacks. Likelihoods that suit the sampler: {others}. "
                    f"Samplers that suit the likelihood: {samplers}."
                )
                if missing - self.sampler.needs:
                    proposals = _fitting("proposals", lambda proposal, has=likelihood.provides: proposal.needs <= has)
                    problem += f" It is a proposal that needs it. Those that do not: {proposals}."
                reject({("likelihood", index): problem})


def _fitting(kind: str, fits: Any) -> str:
    names = []
    for name in registry.plugins()[kind]:
        with contextlib.suppress(PluginError):
            names += [name] if fits(registry.load(kind, name)) else []
    return ", ".join(names) or "none is installed"
