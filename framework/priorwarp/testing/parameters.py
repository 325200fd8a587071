"""Strategies for a component's parameters, derived from its annotations."""

import enum
import math
import types
import typing
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, TypeVar

import hypothesis
import pydantic
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument
from pydantic.fields import FieldInfo

from priorwarp.interfaces.kernel import Kernel
from priorwarp.plugin.component import Settings
from priorwarp.plugin.parameters import Matrix, PlacedImage, Vector, Vectors
from priorwarp.testing import values
from priorwarp.testing.values import Strategy

S = TypeVar("S", bound=Settings)

_LIMITS = ("gt", "ge", "lt", "le", "min_length", "max_length")


class _Underivable(Exception):
    """An annotation does not say what values a parameter takes."""


def _limits(metadata: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    for item in metadata:
        if isinstance(item, FieldInfo):
            yield from _limits(item.metadata)
        else:
            yield from ((name, getattr(item, name)) for name in _LIMITS if getattr(item, name, None) is not None)


def _numbers(kind: type, limits: Mapping[str, Any]) -> Strategy:
    """Numbers of everyday size, the bounds where they are allowed, and values near and between them."""
    low, high = limits.get("ge", limits.get("gt", -math.inf)), limits.get("le", limits.get("lt", math.inf))
    options = [1, 2, 3, 4, 0, -1] if kind is int else list(values.NUMBERS)
    if math.isfinite(high - low):
        options += [low + share * (high - low) for share in (0.5, 0.02, 0.98)] if kind is float else []
    options += [bound + step for bound in (low, high) if math.isfinite(bound) for step in (0, 1, -1)]
    allowed = [kind(v) for v in options if low <= v <= high and v not in (limits.get("gt"), limits.get("lt"))]
    return st.sampled_from(list(dict.fromkeys(allowed)))


def _derived(hint: Any, dim: int, parts: Strategy, metadata: Sequence[Any] = ()) -> Strategy:
    for known, strategy in (
        (Vector, values.vectors(dim)),
        (Matrix, values.matrices(dim)),
        (Vectors, values.waves() | values.vectors(dim) | values.stored_fields(dim)),
        (PlacedImage, values.label_images(dim)),
        (Kernel, parts),
        (bool, st.booleans()),
        (type(None), st.none()),
    ):
        if hint == known:
            return strategy
    origin, arguments, limits = typing.get_origin(hint), typing.get_args(hint), dict(_limits(metadata))
    if origin is Annotated:
        return _derived(arguments[0], dim, parts, (*arguments[1:], *metadata))
    if hint in (int, float):
        return _numbers(hint, limits)
    if origin is Literal or isinstance(hint, enum.EnumType):
        return st.sampled_from(arguments or hint)
    if origin in (typing.Union, types.UnionType):
        return st.one_of([_derived(option, dim, parts, metadata) for option in arguments])
    if origin is tuple and arguments[-1:] != (...,):
        return st.tuples(*(_derived(item, dim, parts) for item in arguments))
    if origin in (tuple, list, Sequence):
        least = limits.get("min_length", 0)
        most = limits.get("max_length", max(least, 3))
        return st.lists(_derived(arguments[0], dim, parts), min_size=least, max_size=min(most, least + 3))
    if isinstance(hint, type) and issubclass(hint, Settings) and "kind" not in vars(hint):
        return instances(hint, dim, parts=parts)
    raise _Underivable


def instances(
    cls: type[S], dim: int, overrides: Mapping[str, Any] | None = None, *, parts: Strategy | None = None
) -> st.SearchStrategy[S]:
    """Instances of a component class for `dim` dimensions, whose parameters are drawn as their annotations allow.

    `overrides` gives some parameters a value or a strategy, and `parts` is the strategy for those that are kernels. A
    parameter whose annotation says too little keeps its default. Draws that the class's validators refuse are dropped.
    """
    overrides, hints = overrides or {}, typing.get_type_hints(cls, include_extras=True)
    if unknown := [name for name in overrides if name not in cls.parameters()]:
        raise InvalidArgument(f"{cls.__name__} has no parameter {unknown[0]!r}. It has {', '.join(cls.parameters())}.")
    required = {name: v if isinstance(v, st.SearchStrategy) else st.just(v) for name, v in overrides.items()}
    optional: dict[str, Strategy] = {}
    parts = values.simple_kernels() if parts is None else parts
    for name, field in cls.__pydantic_fields__.items():  # type: ignore[attr-defined]
        if name in overrides or name not in cls.parameters():
            continue
        try:
            strategy = _derived(hints[name], dim, parts, field.metadata)
        except _Underivable:
            if field.is_required():
                raise InvalidArgument(
                    f"The annotation of {cls.__name__}.{name} does not say what to draw. "
                    f"Give a value or a strategy: overrides={{{name!r}: ...}}."
                ) from None
        else:
            (required if field.is_required() else optional)[name] = strategy

    def build(parameters: dict[str, Any]) -> S:
        try:
            return cls(**parameters)
        except pydantic.ValidationError:
            hypothesis.reject()

    return st.fixed_dictionaries(required, optional=optional).map(build)
