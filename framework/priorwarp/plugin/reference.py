"""Components' declarations in words: for the terminal, and as the manual's reference."""

import textwrap
from collections.abc import Iterator

from priorwarp.errors import PluginError, nearest
from priorwarp.plugin import registry
from priorwarp.plugin.component import as_typed
from priorwarp.plugin.declarations import Schema, declared, installed

_BOUNDS = {"exclusiveMinimum": ">", "minimum": "≥", "exclusiveMaximum": "<", "maximum": "≤"}
_INTRODUCTION = """\
# Components

In an [experiment](experiments.md), a component is its name, or a mapping with `type` and parameters. A parameter is
optional unless it is marked as required. A vector is a list of 2 or 3 numbers. [Methods](methods.md) has formulas.

This page is made from the components' declarations, by `priorwarp plugins --markdown > docs/components.md`.
"""


def _words(schema: Schema) -> str:
    if "anyOf" in schema:
        options = [each for each in schema["anyOf"] if each.get("type") != "null"]
        if len(options) == 2 and options[1].get("items") == options[0]:
            return f"{_words(options[0])}, or a list of them"
        return " or ".join(map(_words, options))
    if "$ref" in schema:
        return schema["$ref"].rpartition("/")[2].removesuffix("s")
    if "enum" in schema:
        return " or ".join(f"`{value}`" for value in schema["enum"])
    if "properties" in schema:
        return f"{{{', '.join(schema['properties'])}}}"
    if schema.get("type") == "array" and "items" in schema:
        item = _words(schema["items"])
        is_vector = (item, schema.get("minItems"), schema.get("maxItems")) == ("number", 2, 3)
        return "vector" if is_vector else f"list of ({item})" if " or " in item else f"list of {item}"
    kind = schema.get("type", "anything")
    name = schema.get("format") or {"string": "text", "object": "mapping"}.get(kind, kind)
    bounds = ", ".join(f"{sign} {schema[key]:g}" for key, sign in _BOUNDS.items() if key in schema)
    return f"{name} {bounds}".strip()


def _rows(schema: Schema, prefix: str = "") -> Iterator[tuple[str, str, str, str]]:
    """Each parameter's name, type, default and meaning, followed by those of a mapping that it takes."""
    for name, each in schema["properties"].items():
        default = "" if each.get("default") is None else f"`{as_typed(each['default'])}`"
        is_required = name in schema["required"]
        yield prefix + name, _words(each), "required" if is_required else default, each.get("description", "")
        options = [option.get("items", option) for option in each.get("anyOf", [each]) if option.get("type") != "null"]
        if len(options) == 1 and "properties" in options[0]:
            yield from _rows(options[0], f"{prefix}{name}.")


def _paragraphs(schema: Schema) -> list[str]:
    return [" ".join(text.split()) for text in schema["description"].split("\n\n") if text]


def _text(kind: str, name: str) -> str:
    schema = declared(registry.load(kind, name))
    lines = [f"{name} ({kind.removesuffix('s')})", *(textwrap.fill(text, 100) for text in _paragraphs(schema)), ""]
    for parameter, words, default, meaning in _rows(schema):
        note = f" ({default})" if default == "required" else f" (default: {default})" if default else ""
        lines.append(f"  {parameter}: {words}{note}".replace("`", ""))
        lines += textwrap.wrap(meaning, 100, initial_indent=" " * 6, subsequent_indent=" " * 6)
    return "\n".join(lines if schema["properties"] else [*lines, "  It takes no parameters."])


def describe_component(name: str) -> str:
    """The docstring and the parameters of each installed component of this name, with their types and defaults."""
    found = registry.plugins()
    if not (kinds := [kind for kind, names in found.items() if name in names]):
        suggestion = nearest(name, [each for names in found.values() for each in names], cutoff=0.4)
        raise PluginError(f"No component is named {name!r}.{suggestion} `priorwarp plugins` lists them.")
    return "\n\n".join(_text(kind, name) for kind in kinds)


def component_reference() -> str:
    """The same for every installed component, as a page of Markdown."""
    parts = [_INTRODUCTION.rstrip()]
    for kind in registry.plugins():
        parts.append(f"## {kind.capitalize()}")
        for name, cls in installed(kind):
            schema = declared(cls)
            parts += [f"### {name}", *_paragraphs(schema)]
            rows = [[f"`{name}`", *(cell.replace("|", r"\|") for cell in cells)] for name, *cells in _rows(schema)]
            table = ["| Parameter | Type | Default | Meaning |", "|---|---|---|---|"]
            parts += ["\n".join(table + [f"| {' | '.join(row)} |" for row in rows])] if rows else []
    return "\n\n".join(parts) + "\n"
