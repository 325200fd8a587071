"""The JSON Schema of experiments, for editors. It knows names, types and ranges, but not what suits what."""

from typing import Any

from priorwarp.cohorts.schema import CohortExperiment
from priorwarp.experiment.schema import Experiment
from priorwarp.plugin.declarations import Schema, declared, installed
from priorwarp.plugin.hooks import KINDS
from priorwarp.regions.schema import RegionExperiment
from priorwarp.sweeps.schema import SweepKeys

_PATH = {"type": "string", "format": "path"}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _kind(kind: str) -> dict[str, Schema]:
    """The definitions of its components, of a choice among them, and of a choice that may leave out its `type`."""
    parts = {name: declared(cls) for name, cls in installed(kind)}
    for name, part in parts.items():
        part["properties"] = {"type": {"const": name}, **part["properties"]}
    names, refs = {"enum": list(parts)}, {name: _ref(f"{kind}.{name}") for name in parts}
    cases = [{"if": {"properties": {"type": {"const": name}}}, "then": ref} for name, ref in refs.items()]
    typed = {"required": ["type"], "properties": {"type": names}, "allOf": cases}
    untyped = {"type": "object", "not": {"required": ["type"]}}
    return {f"{kind}.{name}": part for name, part in parts.items()} | {
        kind: {"if": {"type": "object"}, "then": typed, "else": names},
        f"{kind}-or-default": {"if": untyped, "then": {"anyOf": list(refs.values())}, "else": _ref(kind)},
    }


def _defaulting(schema: Any) -> Any:
    """A copy in which components may leave out their `type`."""
    if isinstance(schema, dict):
        return {key: f"{value}-or-default" if key == "$ref" else _defaulting(value) for key, value in schema.items()}
    return list(map(_defaulting, schema)) if isinstance(schema, list) else schema


def _with(schema: Schema, **keys: Schema) -> Schema:
    """Other forms for some keys, which keep their descriptions."""
    own = schema["properties"]
    texts = {key: {"description": each["description"]} for key, each in own.items() if "description" in each}
    return schema | {"properties": own | {key: texts.get(key, {}) | form for key, form in keys.items()}}


def json_schema() -> Schema:
    """For experiments of every kind, with the components that are installed now."""
    pair, regions = (_defaulting(declared(cls)) for cls in (Experiment, RegionExperiment))
    none, term, flag = {"enum": ["none", None]}, _ref("likelihoods-or-default"), {"type": "boolean"}
    pair = _with(
        pair,
        prior={"if": none, "else": _ref("priors-or-default")},
        likelihood={"if": {"type": "array"}, "then": {"items": term}, "else": {"if": none, "else": term}},
        uncertainty={"if": flag, "else": {"allOf": [{"type": "object"}, _ref("samplers-or-default")]}},
    )
    regions = _with(regions, fields={"anyOf": [_PATH, {"type": "array", "items": _PATH}]})
    cohort = _with(
        declared(CohortExperiment),
        registration=pair | {"required": []},
        regions={"if": flag, "else": regions | {"required": []}},
    )
    keys = declared(SweepKeys)
    # A swept key may be one that a pair requires.
    sweep = keys | {"properties": pair["properties"] | keys["properties"]}
    choice = _ref("pair")
    for key, name in (("fields", "parcellation"), ("subjects", "cohort"), ("sweep", "sweep")):
        choice = {"if": {"required": [key]}, "then": _ref(name), "else": choice}
    definitions = {"pair": pair, "parcellation": regions, "cohort": cohort, "sweep": sweep}
    definitions |= {name: each for kind in KINDS for name, each in _kind(kind).items()}
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "A priorwarp experiment", "type": "object"}
    return head | choice | {"definitions": definitions}
