"""A tree of plain values that remembers where each was written."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import yaml

from priorwarp.errors import ExperimentError
from priorwarp.plugin.component import Location

MAX_BYTES = 4_000_000
MAX_VALUES = 50_000
MAX_DEPTH = 40
_OVER = f"over the limit of {MAX_VALUES:,} values or {MAX_DEPTH} levels of nesting."
_CAUSES = {
    r"\t": "Use spaces, not tabs.",
    "[\xa0\u202f]": "The text has no-break spaces, as copied from a web page. Type plain ones.",
    r'"[^"\n]*\\': "Within double quotes a backslash starts an escape. Write paths with /, or in single quotes.",
}
"""What is hard to see in a line that YAML refuses."""


def _cause(error: yaml.MarkedYAMLError) -> str:
    """The fault may lie a line above the place where it shows."""
    mark = error.problem_mark
    lines = "\n".join((mark.buffer or "").splitlines()[max(mark.line - 1, 0) : mark.line + 1]) if mark else ""
    return next((f" {cause}" for pattern, cause in _CAUSES.items() if re.search(pattern, lines)), "")


class _Loader(yaml.SafeLoader):
    """It stops at the limit, since a whole file of short values would take a minute."""

    count = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.count += 1
        if self.count > 2 * MAX_VALUES:  # Keys count here too.
            raise OverflowError
        return super().compose_node(parent, index)


@dataclass
class Document:
    data: Any
    places: dict[Location, str] = field(default_factory=dict)
    """Such as "study.yaml:12", for the keys and items that were read from text."""

    @classmethod
    def parse(cls, text: bytes | str, source: str, lines: bool = True) -> "Document":
        """Read YAML, leaving every scalar but null as text for its parameter's type to interpret.

        PyYAML's own types would read 1e-3 as text, 010 as 8 and no as false, and let a repeated key win silently.
        """
        document, budget = cls(None), iter(range(MAX_VALUES))

        def place(mark: Any) -> str:
            return f"{source}:{mark.line + 1}" if lines and mark else source

        def walk(node: yaml.Node, path: Location) -> Any:
            here = place(node.start_mark)
            if next(budget, None) is None or len(path) > MAX_DEPTH:
                raise ExperimentError(f"{here}: {_OVER}")
            if not node.tag.startswith("tag:yaml.org,2002:") or "python/" in node.tag:
                raise ExperimentError(f"{here}: expected plain YAML, found the tag {node.tag}.")
            document.places.setdefault(path, here)
            if isinstance(node, yaml.ScalarNode):
                # A value left blank is not null: `prior:` with its lines commented out must not mean "no prior".
                return None if node.tag.endswith(":null") and node.value else node.value
            if isinstance(node, yaml.SequenceNode):
                return [walk(item, (*path, index)) for index, item in enumerate(node.value)]
            own: dict[str, Any] = {}
            merged: dict[str, Any] = {}
            for key, value in node.value:
                if not isinstance(key, yaml.ScalarNode):
                    raise ExperimentError(f"{place(key.start_mark)}: expected a name as a key.")
                if key.value in own:
                    first = document.places[*path, key.value]
                    raise ExperimentError(f"{place(key.start_mark)}: '{key.value}' is given twice, first at {first}.")
                document.places[*path, key.value] = place(key.start_mark)
                if key.tag.endswith(":merge") and isinstance(value, yaml.MappingNode):
                    merged = walk(value, (*path, key.value)) | merged
                else:
                    own[key.value] = walk(value, (*path, key.value))
            return merged | own

        if len(text) > MAX_BYTES:
            raise ExperimentError(f"{source}: expected an experiment in YAML of at most {MAX_BYTES:,} bytes.")
        try:
            root = yaml.compose(text, _Loader)
        except yaml.MarkedYAMLError as error:
            begun = f"{error.context} (from {place(error.context_mark)}), " if error.context_mark else ""
            problem = f"not valid YAML: {begun}{error.problem}.{_cause(error)}"
            raise ExperimentError(f"{place(error.problem_mark)}: {problem}") from None
        except yaml.YAMLError as error:
            raise ExperimentError(f"{source}: expected YAML in UTF-8: {str(error).splitlines()[0]}.") from None
        except (RecursionError, OverflowError):
            raise ExperimentError(f"{source}: {_OVER}") from None
        document.places[()] = place(root.start_mark) if root else source
        document.data = walk(root, ()) if root else None
        return document

    def set(self, key: str, value: Any, source: str, defaults: Mapping[str, Any]) -> None:
        """Assign at a dotted key such as likelihood.0.weight. `defaults` name the components that were left out."""
        self.data = dict(self.data)
        holder: Any = self.data
        path: list[str | int] = []
        steps = key.split(".")
        while steps:
            step: str | int = steps.pop(0)
            if isinstance(holder, list):
                if len(holder) == 1 and not str(step).isdigit():
                    step, steps = 0, [str(step), *steps]
                if not str(step).isdigit() or int(step) >= len(holder):
                    raise ExperimentError(f"{source}: expected an index from 0 to {len(holder) - 1}, found '{step}'.")
                step = int(step)
                inner = holder[step]
            else:
                inner = holder.get(step, {} if path else defaults.get(str(step), {}))
            path.append(step)
            self.places.setdefault(tuple(path), source)
            if steps:
                inner = _editable(inner)
                if steps[0].isdigit() and not isinstance(inner, list):
                    if "type" not in inner:
                        raise ExperimentError(
                            f"{source}: the experiment spells out no list at {'.'.join(map(str, path))}. Give the "
                            "whole value, or start from a run's experiment.yaml, which spells out every default."
                        )
                    inner = [inner]
                holder[step] = holder = inner
        holder[step] = value
        self.places = {at: place for at, place in self.places.items() if list(at[: len(path)]) != path}
        self.places[tuple(path)] = source

    def find(self, location: Location) -> tuple[Location, str]:
        """The part of a validator's location that the document holds, and where that was written."""
        value: Any = self.data
        path, place = [], self.places.get((), "")
        for step in location:
            is_list = isinstance(value, list | tuple)
            if step in (value if isinstance(value, Mapping) else range(len(value)) if is_list else ()):
                value = value[step]
                path.append(step)
                place = self.places.get(tuple(path), place)
        return tuple(path), place


def _editable(value: Any) -> Any:
    """A shallow copy to assign into. A component, or its bare name, becomes its mapping."""
    if hasattr(value, "describe"):
        return value.describe()
    if isinstance(value, str) and value.isidentifier():
        return {"type": value}
    return list(value) if isinstance(value, list | tuple) else dict(value) if isinstance(value, Mapping) else {}
