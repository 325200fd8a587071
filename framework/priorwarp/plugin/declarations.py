"""What a class of settings declares: each parameter's JSON Schema, default and docstring."""

import ast
import dataclasses
import inspect
import itertools
import logging
import textwrap
import types
import typing
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from priorwarp.errors import PluginError
from priorwarp.experiment.schema import ImageOrMesh
from priorwarp.experiment.start import StartFile, Starts
from priorwarp.experiment.training import ModelSource, Training
from priorwarp.plugin import registry
from priorwarp.plugin.component import OneOrMore, Settings
from priorwarp.plugin.parameters import FieldFile, ImageSource, PlacedImage, PointsSource, Vector, Vectors

log = logging.getLogger(__name__)
Schema = dict[str, Any]

_WRITTEN_AS: list[tuple[Any, Any]] = [
    (ImageSource, Path),
    (PlacedImage, Path),
    (PointsSource, Path),
    (ImageOrMesh, Path | Training),
    (ModelSource, Path | Training),
    (Starts, Path | StartFile | list[Path | StartFile] | None),
    (Vectors, Vector | Path | FieldFile),
]
"""What a file may hold for the types that take more from Python."""
_ONE_ALONE = typing.get_args(OneOrMore)[-1]
_VALIDATORS = pydantic.PlainValidator, pydantic.BeforeValidator, pydantic.AfterValidator, pydantic.WrapValidator


def installed(kind: str) -> Iterator[tuple[str, type[Settings]]]:
    """The components of a kind that load. The others are named in a warning."""
    for name in registry.plugins()[kind]:
        try:
            yield name, registry.load(kind, name)
        except PluginError as error:
            log.warning("%s", error)


def _docstrings(cls: type) -> dict[str, str]:
    """Those that follow attributes, in the class and its bases. A class with no source file has none."""
    found = {}
    for base in filter(dataclasses.is_dataclass, reversed(cls.__mro__)):
        try:
            body = ast.parse(textwrap.dedent(inspect.getsource(base))).body[0].body  # type: ignore[attr-defined]
        except (OSError, TypeError, SyntaxError):
            continue
        for first, second in itertools.pairwise(body):
            match first, second:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    found[name] = " ".join(text.split())
    return found


def _limits(metadata: Sequence[Any]) -> list[Any]:
    parts = (part for item in metadata for part in (item.metadata if isinstance(item, FieldInfo) else [item]))
    return [part for part in parts if not isinstance(part, _VALIDATORS)]


def _leaf(hint: Any, limits: Sequence[Any]) -> Schema:
    """Anything, for a type that pydantic cannot describe in place."""
    try:
        found = pydantic.TypeAdapter(Annotated[hint, *limits] if limits else hint).json_schema()
    except pydantic.PydanticUserError:
        return {}
    return {} if "$defs" in found else found


def schema_of(hint: Any, metadata: Sequence[Any] = (), within: Sequence[type] = ()) -> Schema:
    """A kind of component is a reference to `#/definitions/KIND`. `within` are the settings that enclose this one."""
    for known, written in _WRITTEN_AS:
        if hint == known:
            return schema_of(written, (), within)
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        return schema_of(arguments[0], (*arguments[1:], *metadata), within)
    if origin in (typing.Union, types.UnionType):
        return {"anyOf": [schema_of(each, () if each is type(None) else metadata, within) for each in arguments]}
    if origin in (list, Sequence) or (origin is tuple and arguments[-1:] == (...,)):
        item = schema_of(arguments[0], (), within)
        several = _leaf(list, _limits(metadata)) | {"items": item}
        return {"anyOf": [item, several]} if any(each is _ONE_ALONE for each in metadata) else several
    if origin is dict:
        return {"type": "object", "additionalProperties": schema_of(arguments[1], (), within)}
    if origin is Literal:
        return {"enum": to_jsonable_python(arguments)}
    if origin is None and isinstance(hint, type) and issubclass(hint, Settings):
        if "kind" in vars(hint) and hasattr(hint, "type_name"):
            return {"$ref": f"#/definitions/{hint.kind}"}  # type: ignore[attr-defined]
        return {"type": "object"} if hint in within else declared(hint, within)
    return _leaf(hint, _limits(metadata))


def _default(field: FieldInfo) -> Schema:
    """Nothing for a default that is worked out later."""
    if field.is_required() or field.default_factory:
        return {}
    default = field.default.describe() if isinstance(field.default, Settings) else field.default
    return {"default": to_jsonable_python(default, fallback=repr, inf_nan_mode="strings")}


def declared(cls: type[Settings], within: Sequence[type] = ()) -> Schema:
    """The JSON Schema of a mapping of the class's parameters."""
    hints, texts, properties = typing.get_type_hints(cls, include_extras=True), _docstrings(cls), {}
    # A class's own parameters come before those that it inherits.
    names = [name for base in cls.__mro__ for name in inspect.get_annotations(base) if name in cls.parameters()]
    fields: dict[str, FieldInfo] = {name: cls.__pydantic_fields__[name] for name in names}  # type: ignore[attr-defined]
    for name, field in fields.items():
        properties[name] = schema_of(hints[name], field.metadata, (*within, cls)) | _default(field)
        if text := field.description or texts.get(name):
            properties[name]["description"] = text
    # A dataclass with no docstring is given its signature as one.
    text = "" if (cls.__doc__ or "").startswith(f"{cls.__name__}(") else inspect.cleandoc(cls.__doc__ or "")
    return {
        "type": "object",
        "description": text,
        "properties": properties,
        # A model that is the experiment's `fixed` need not be named again.
        "required": [name for name, field in fields.items() if field.is_required() and hints[name] != ModelSource],
        "additionalProperties": False,
    }
