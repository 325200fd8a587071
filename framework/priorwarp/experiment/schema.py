"""What an experiment says."""

import contextlib
import os
from collections.abc import Mapping
from dataclasses import field
from typing import Annotated, Any, Literal, Self

import pydantic

from priorwarp.errors import PluginError
from priorwarp.experiment.kinds import DEFAULTS, completed, defaults_for, is_mesh, is_model
from priorwarp.experiment.start import Starts
from priorwarp.experiment.training import as_training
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

IMAGES = ("fixed", "moving", "fixed_mask", "moving_mask")


_UNSAID = object()
ImageOrMesh = Annotated[
    ImageSource,
    pydantic.WrapValidator(
        lambda v, as_image: v if is_mesh(v) and not isinstance(v, str | os.PathLike) else as_image(v)
    ),
    pydantic.WrapValidator(as_training),
]


def _default() -> Any:
    """One that depends on the inputs."""
    return pydantic.Field(default_factory=lambda: _UNSAID, validate_default=True)


class Experiment(Settings):
    """Everything that determines a run. docs/experiments.md describes each key."""

    # Pydantic validates the keys that have a `Field` first, and the defaults of the others depend on these two.
    fixed: ImageOrMesh = pydantic.Field()
    moving: ImageOrMesh | None = pydantic.Field(default=None)
    fixed_mask: ImageSource | None = None
    moving_mask: ImageSource | None = None
    fixed_volume: pydantic.NonNegativeInt | None = None
    """Which volume of a 4-D series to register, from 0."""
    moving_volume: pydantic.NonNegativeInt | None = None
    """The same for the moving one."""
    header: Literal["itk", "qform", "sform"] = "itk"
    start: Starts = ()
    """Transforms to begin from, in ANTs' order: ITK files, displacement fields or run folders."""
    prior: Prior | None = _default()
    alignment: Literal["none", "rigid", "affine"] = _default()
    """By default affine, but rigid where a statistical model deforms a mesh."""
    transform: Transform = pydantic.Field(default=None, validate_default=True)
    """By default the one that the prior was learnt under. Otherwise velocity, or displacement for meshes."""
    likelihood: tuple[Likelihood, ...] = _default()
    sampler: Sampler = _default()
    uncertainty: bool | dict[str, Any] = False
    """Whether to replace a sampler that only finds the mode by one that draws, and suits the problem.
    A mapping holds parameters for it."""
    pyramid: Annotated[PyramidSettings, pydantic.PlainValidator(PyramidSettings.build)] = field(
        default_factory=PyramidSettings
    )
    backend: Backend = _default()
    seed: pydantic.NonNegativeInt = 0

    @classmethod
    def build(cls, description: Any) -> Self:
        """Under `uncertainty`, parameters that `map` does not take are meant for the sampler that will be chosen."""
        if isinstance(description, Mapping) and description.get("uncertainty") in (True, "true"):
            given = description.get("sampler")
            if isinstance(given, Mapping) and given.get("type", "map") == "map":
                own = ["type", *registry.load("samplers", "map").parameters()]
                kept, passed = (
                    {key: v for key, v in given.items() if (key in own) == is_own} for is_own in (True, False)
                )
                description = {**description, "sampler": kept, "uncertainty": passed or True}
        return super().build(description)

    @pydantic.field_validator("alignment", mode="before")
    @classmethod
    def _default_alignment(cls, value: Any, field: pydantic.ValidationInfo) -> Any:
        is_learnt = is_mesh(field.data.get("fixed")) and hasattr(field.data.get("prior"), "model")
        return ("rigid" if is_learnt else "affine") if value is _UNSAID else value

    @pydantic.field_validator(*DEFAULTS, mode="before")
    @classmethod
    def _default_type(cls, value: Any, field: pydantic.ValidationInfo) -> Any:
        key, defaults = str(field.field_name), defaults_for(field.data)
        if value is _UNSAID:
            value = defaults[key]
        if key in ("prior", "likelihood") and isinstance(value, str) and value.lower() == "none":
            return None if key == "prior" else ()
        if key == "transform" and value is None:
            prior = field.data.get("prior")
            return {None: defaults[key], True: "velocity", False: "displacement"}[prior and prior.is_velocity]
        if key != "likelihood":
            return completed(value, defaults[key])
        return [completed(term, defaults[key]) for term in (value if isinstance(value, list | tuple) else [value])]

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
        self._check_meshes()
        if self.prior and self.prior.is_velocity not in (None, self.transform.is_flow):
            kind = "velocity" if self.prior.is_velocity else "displacement"
            reject(
                {("transform",): f"the prior's fields are {kind} fields. Leave the transform out, or give '{kind}'."}
            )
        if "statistics" in self.sampler.requirements():
            reject({("sampler",): f"'{self.sampler.type_name}' is for an experiment with `fields`, not images."})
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

    def _check_meshes(self) -> None:
        meshes = [key for key in ("fixed", "moving") if is_mesh(getattr(self, key))]
        if is_model(self.moving):
            reject({("moving",): "a model is what deforms, so it goes first, as `fixed`."})
        for key in ("fixed", "moving"):
            if getattr(self, f"{key}_volume") is not None and (key in meshes or getattr(self, key) is None):
                reject({(f"{key}_volume",): f"it is for a 4-D series, and `{key}` is no image."})
        for key in meshes:
            if getattr(self, f"{key}_mask") is not None:
                reject({(f"{key}_mask",): "a mesh takes no mask. Cut away the part that is not to be used."})
        for index, each in enumerate(self.likelihood):
            if each.segments and meshes != ["fixed"]:
                reject(
                    {("likelihood", index): f"'{each.type_name}' needs its model as `fixed`, and an image as `moving`."}
                )
        for index, each in enumerate(self.likelihood if meshes else ()):
            if each.needs_moving and not each.reads_meshes:
                others = _fitting("likelihoods", lambda other: other.reads_meshes)
                problem = (
                    f"'{each.type_name}' compares images, and the {meshes[0]} input is a mesh. Use one of {others}."
                )
                reject({("likelihood", index): problem})


def _fitting(kind: str, fits: Any) -> str:
    names = []
    for name in registry.plugins()[kind]:
        with contextlib.suppress(PluginError):
            names += [name] if fits(registry.load(kind, name)) else []
    return ", ".join(names) or "none is installed"
