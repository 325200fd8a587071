"""Finds components through the `priorwarp` entry points. The bundled ones arrive this way too."""

import functools
import logging
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from typing import Any, TypeVar

import pluggy

from priorwarp.errors import PluginError, expected_one_of
from priorwarp.plugin import hooks

log = logging.getLogger(__name__)
C = TypeVar("C", bound=type)


@dataclass(frozen=True)
class Entry:
    provider: str
    path: str
    """module:Class"""
    loaded: type | None = None


def _path(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def _manifest(point: EntryPoint) -> list[tuple[str, str, str]]:
    """The (kind, name, path) rows of one plugin. Each has a manager of its own, so that it fails alone."""
    module = point.load()
    version = getattr(module, "PRIORWARP_API", None)
    if version != hooks.API_VERSION:
        raise PluginError(f"its PRIORWARP_API is {version}, and this priorwarp has {hooks.API_VERSION}")
    manager = pluggy.PluginManager("priorwarp")
    manager.add_hookspecs(hooks)
    manager.register(module)
    manager.check_pending()
    rows = []
    for manifest in manager.hook.priorwarp_components():
        for kind, components in manifest.items():
            if kind not in hooks.KINDS:
                raise PluginError(expected_one_of(kind, hooks.KINDS))
            rows += [(kind, name, path) for name, path in components.items()]
    return rows


@functools.cache
def _catalogue() -> dict[str, dict[str, list[Entry]]]:
    catalogue: dict[str, dict[str, list[Entry]]] = {kind: {} for kind in hooks.KINDS}
    for point in entry_points(group="priorwarp"):
        provider = point.dist.name if point.dist else point.name
        try:
            rows = _manifest(point)
        except Exception as error:
            log.warning("The plugin %s is broken and was left out: %s: %s", provider, type(error).__name__, error)
            continue
        for kind, name, path in rows:
            catalogue[kind].setdefault(name, []).append(Entry(provider, path))
    return catalogue


def plugins() -> dict[str, list[str]]:
    """The names of the installed components, by kind."""
    return {kind: sorted(components) for kind, components in _catalogue().items()}


def provide(name: str) -> Callable[[C], C]:
    """Class decorator: let this process's experiments name a component that a script or notebook defines."""

    def add(cls: Any) -> Any:
        entries = _catalogue()[cls.kind].setdefault(name, [])
        # Running a notebook cell again replaces its class.
        entries[:] = [entry for entry in entries if entry.path != _path(cls)]
        entries.append(Entry(cls.__module__, _path(cls), cls))
        return cls

    return add


def load(kind: str, name: str) -> Any:
    """The class of an installed component."""
    entry, *rivals = _catalogue()[kind][name]
    if rivals:
        providers = " and ".join(rival.provider for rival in (entry, *rivals))
        raise PluginError(f"{providers} each provide '{name}' among the {kind}. Remove or rename one of them.")
    try:
        cls = entry.loaded or pkgutil.resolve_name(entry.path)
    except Exception as error:
        raise PluginError(f"The plugin {entry.provider} cannot load '{name}' from {entry.path}: {error}") from error
    if getattr(cls, "kind", None) != kind:
        raise PluginError(f"The plugin {entry.provider} lists {entry.path} among the {kind}, but it is not one.")
    return cls


def name_of(cls: Any) -> str:
    """The name under which experiments know a component class, or its import path if it has none."""
    for name, entries in _catalogue()[cls.kind].items():
        for entry in entries:
            module, _, attribute = entry.path.partition(":")
            # A manifest may name a package that re-exports the class.
            if attribute == cls.__qualname__ and f"{cls.__module__}.".startswith(f"{module}."):
                return name
    return _path(cls)
