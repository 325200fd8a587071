"""Frozen, validated descriptions, and their conversion from and to plain mappings."""

import dataclasses
from abc import ABC
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NoReturn, Self, TypeVar, dataclass_transform

import pydantic
import pydantic.dataclasses
from pydantic_core import InitErrorDetails, PydanticCustomError, core_schema

from priorwarp.errors import expected_one_of
from priorwarp.plugin import registry

if TYPE_CHECKING:
    from priorwarp.inference.pyramid import Scales

Positive = Annotated[float, pydantic.Field(gt=0)]
T = TypeVar("T")
OneOrMore = Annotated[
    tuple[T, ...],
    pydantic.Field(min_length=1),
    pydantic.BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
]
"""A list, which may be written as its only item."""
Location = tuple[str | int, ...]

_CONFIG = pydantic.ConfigDict(extra="forbid", defer_build=True, allow_inf_nan=False, arbitrary_types_allowed=True)


def reject(problems: Mapping[Location, str]) -> NoReturn:
    """Fail validation with a message for each place. Pydantic prefixes the places of enclosing settings."""
    details = [
        InitErrorDetails(type=PydanticCustomError("priorwarp", "{text}", {"text": text}), loc=place, input=None)
        for place, text in problems.items()
    ]
    raise pydantic.ValidationError.from_exception_data("settings", details)


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Settings(ABC):  # noqa: B024
    """Every subclass is a frozen, keyword-only pydantic dataclass: annotate its parameters, and they are validated."""

    def __init_subclass__(cls) -> None:
        pydantic.dataclasses.dataclass(cls, frozen=True, kw_only=True, config=_CONFIG)

    @classmethod
    def parameters(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls)]  # type: ignore[arg-type]

    @classmethod
    def build(cls, description: Any) -> Self:
        """Validate a mapping of parameters. An instance passes through."""
        if isinstance(description, cls):
            return description
        known = cls.parameters()
        if not isinstance(description, Mapping):
            reject({(): f"expected a mapping with keys among {', '.join(known)}; found {description!r}."})
        if unknown := [key for key in description if key not in known]:
            text = "unknown key: " if known else "this component takes no parameters."
            reject({(str(key),): text + (expected_one_of(key, known) if known else "") for key in unknown})
        return cls(**description)

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some parameters changed."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]

    def resolved(self, scales: "Scales") -> Self:
        """A copy in which the parameters that were left open, here or in its parts, are chosen to suit the images."""

        def visit(value: Any) -> Any:
            if isinstance(value, Settings):
                return value.resolved(scales)
            return tuple(map(visit, value)) if isinstance(value, tuple) else value

        values = {name: getattr(self, name) for name in self.parameters()}
        return self.replace(**{name: visit(v) for name, v in values.items() if isinstance(v, Settings | tuple)})

    def describe(self) -> dict[str, Any]:
        """The mapping from which `build` makes an equal object."""
        return {name: _plain(getattr(self, name)) for name in self.parameters()}


def _plain(value: Any) -> Any:
    if isinstance(value, Settings):
        return value.describe()
    return [_plain(item) for item in value] if isinstance(value, tuple | list) else value


def as_typed(value: Any) -> str:
    """A value as it would be written on one line of YAML, without quotes."""
    if isinstance(value := _plain(value), Mapping):
        return "{" + ", ".join(f"{key}: {as_typed(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_typed, value)) + "]"
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


class Component(Settings):
    """A method that a plugin provides: parameters only. Binding it to data gives the object that does the work.

    A parameter annotated with a kind, such as `Kernel`, accepts an instance, a name, or `{"type": name, ...}`.
    """

    kind: ClassVar[str]

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: pydantic.GetCoreSchemaHandler) -> Any:
        return core_schema.no_info_plain_validator_function(cls.build) if "kind" in vars(cls) else handler(source)

    @classmethod
    def build(cls, description: Any) -> Self:
        if isinstance(description, cls) or "kind" not in vars(cls):
            return super().build(description)
        names = registry.plugins()[cls.kind]
        if not isinstance(description, Mapping):
            description = {"type": description}
        if "type" not in description:
            reject({(): f"expected the key 'type', naming one of {', '.join(names)}."})
        if description["type"] not in names:
            reject({("type",): expected_one_of(description["type"], names)})
        parameters = {key: value for key, value in description.items() if key != "type"}
        return registry.load(cls.kind, description["type"]).build(parameters)

    @property
    def type_name(self) -> str:
        return registry.name_of(type(self))

    def describe(self) -> dict[str, Any]:
        return {"type": self.type_name, **super().describe()}
