"""From a YAML file or a mapping to a validated experiment, with errors that say where and what."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pydantic
import yaml

from priorwarp.cohorts.schema import CohortExperiment, is_cohort
from priorwarp.errors import ExperimentError, nearest
from priorwarp.experiment.document import MAX_BYTES, Document
from priorwarp.experiment.kinds import defaults_for
from priorwarp.experiment.schema import IMAGES, Experiment
from priorwarp.experiment.start import with_files
from priorwarp.plugin.component import Settings
from priorwarp.plugin.parameters import base_folder, holding
from priorwarp.regions.schema import REGION_DEFAULTS, RegionExperiment, is_parcellation
from priorwarp.sweeps.schema import SweepExperiment, is_sweep

S = TypeVar("S", bound=Settings)
AnyExperiment = Experiment | RegionExperiment | CohortExperiment | SweepExperiment
Source = str | os.PathLike[str] | Mapping[str, Any] | AnyExperiment
Overrides = Mapping[str, Any] | Iterable[str]


def _problem(error: Any) -> str:
    if error["type"] == "priorwarp":
        return error["msg"]
    if error["type"].startswith("missing"):
        return f"expected the key '{error['loc'][-1]}', which has no default."
    expected = re.sub(
        "^(Input should be|Tuple should have) (a valid )?", lambda m: "a valid " * bool(m[2]), error["msg"]
    )
    expected = expected.split(", unable to")[0].removesuffix(" after validation, not 0").replace("valid tuple", "list")
    options = re.findall("'(.*?)'", error["ctx"]["expected"]) if error["type"] == "literal_error" else []
    found = "nothing" if error["input"] is None else f"{error['input']!r:.80}"
    if error["type"] in ("value_error", "assertion_error"):
        return f"{error['ctx']['error']}"
    return f"expected {expected}; found {found}.{nearest(error['input'], options, cutoff=0.3)}"


def explain(failure: pydantic.ValidationError, document: Document) -> str:
    errors, lines = failure.errors(), []
    for error in errors:
        # Pydantic drops a list's bad items and then finds the list too short.
        if error["type"] == "too_short" and error["input"]:
            continue
        path, place = document.find(error["loc"])
        lines.append(": ".join(filter(None, [place, ".".join(map(str, path)), _problem(error)])))
    return "\n".join(lines)


def _read(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            return Document.parse(file.read(MAX_BYTES + 1), str(path))
    except OSError as error:
        raise ExperimentError(f"{path}: {error.strerror}.") from None


def _assignments(overrides: Overrides) -> Iterable[tuple[str, Any, str]]:
    """(key, value, how a message names the assignment)"""
    if isinstance(overrides, Mapping):
        yield from ((key, value, "") for key, value in overrides.items())
        return
    for text in [overrides] if isinstance(overrides, str) else overrides:
        key, _, value = text.partition("=")
        if not key.strip() or not value.strip():
            raise ExperimentError(f"--set {text}: expected KEY=VALUE, such as sampler.iterations=20.")
        yield key.strip(), Document.parse(value, f"--set {text}", lines=False).data, f"--set {text}"


def _join(data: dict[str, Any], landmarks: Mapping[str, Any]) -> None:
    """Give landmarks to the likelihood that is named for them, or else add one."""
    default = defaults_for(data)["likelihood"]
    default = {"type": default} if isinstance(default, str) else default
    terms = data.get("likelihood", default)
    terms = [] if terms == "none" else terms if isinstance(terms, list | tuple) else [terms]
    terms = [{"type": term} if isinstance(term, str) else term for term in terms]
    terms = [{**({} if "type" in term else default), **term} if isinstance(term, Mapping) else term for term in terms]
    named = [term for term in terms if isinstance(term, dict) and term["type"] == "landmarks"]
    waiting = [term for term in named if term.get("fixed", landmarks["fixed"]) is landmarks["fixed"]]
    if not waiting:
        terms.append({"type": "landmarks"})
    (waiting or terms)[-1].update(landmarks)
    data["likelihood"] = terms


def read_experiment(
    source: Source, overrides: Overrides, landmarks: Mapping[str, Any] | None = None
) -> tuple[Document, Path]:
    """Not yet validated, with the folder to which its paths are relative.

    `landmarks` holds the `fixed` and `moving` of a further likelihood, whatever the overrides make of the others.
    """
    if isinstance(source, SweepExperiment):
        document, base = Document(source.written), source.base
    elif isinstance(source, AnyExperiment):
        document, base = Document({name: getattr(source, name) for name in source.parameters()}), Path()
    elif isinstance(source, Mapping):
        document, base = Document(source), Path()
    else:
        document, base = _read(Path(source)), Path(source).parent
    with holding(base_folder, base):
        _override(document, overrides, landmarks)
    return document, base


def assign(document: Document, key: str, value: Any, place: str) -> None:
    """At a dotted key. In a sweep, `sweep.KEY` gives a key its values, and setting a swept key holds it."""
    swept, name = document.data.get("sweep", {}), key.removeprefix("sweep.")
    if isinstance(swept, Mapping) and (key in swept or name != key):
        document.data = {**document.data, "sweep": {**swept, name: [value] if name == key else value}}
        document.places["sweep", name] = place
        return
    defaults = REGION_DEFAULTS if is_parcellation(document.data) else defaults_for(document.data)
    # A default's model is filled in later, from `fixed` as the last override leaves it.
    names = {name: each["type"] if isinstance(each, Mapping) else each for name, each in defaults.items()}
    document.set(key, value, place, names)


def _from_here(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111


def _override(document: Document, overrides: Overrides, landmarks: Mapping[str, Any] | None) -> None:
    for key, value, place in _assignments(overrides) if isinstance(document.data, Mapping) else ():
        if re.fullmatch(r"start(\.\d+)?(\.file)?", key):
            value = with_files(value, _from_here)
        elif key in (*IMAGES, "mask", "template", "groups") and isinstance(value, str | os.PathLike):
            value = _from_here(value)
        if landmarks and re.match(r"likelihood\.\d", key):
            _join(document.data, landmarks)
        assign(document, key, value, place)
    if landmarks:
        _join(document.data, landmarks)


def load_experiment(source: Source, overrides: Overrides = ()) -> AnyExperiment:
    """Validate a YAML file or a mapping. `overrides` maps dotted keys to values, or lists "KEY=VALUE" in YAML.

    Paths in a file are relative to that file. Other paths are relative to the working directory.
    """
    return validated(*read_experiment(source, overrides))


def validated(document: Document, base: Path) -> AnyExperiment:
    data = document.data
    if is_sweep(data):
        from priorwarp.sweeps.expanding import expanded

        return expanded(document, base)
    if is_cohort(data):
        return built(CohortExperiment, document, base)
    return built(RegionExperiment, document, base) if is_parcellation(data) else built(Experiment, document, base)


def built(kind: type[S], document: Document, base: Path) -> S:
    try:
        with holding(base_folder, base):
            return kind.build(document.data)
    except pydantic.ValidationError as failure:
        raise ExperimentError(explain(failure, document)) from None


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_multi_representer(Path, lambda dumper, path: dumper.represent_str(str(path)))
_Dumper.add_multi_representer(np.ndarray, lambda dumper, array: dumper.represent_data(array.tolist()))
_Dumper.add_multi_representer(np.generic, lambda dumper, number: dumper.represent_data(number.item()))  # type: ignore[type-abstract]
# A plugin's parameter of some other type must not cost the user a finished run.
_Dumper.add_multi_representer(object, lambda dumper, other: dumper.represent_str(repr(other)))


def to_yaml(description: Mapping[str, Any]) -> str:
    return yaml.dump(dict(description), Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None)
