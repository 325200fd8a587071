"""Finds components through the `priorwarp` entry points. The bundled ones arrive this way too."""

import contextlib
import functools
import inspect
import logging
import pkgutil
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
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


Catalogue = dict[str, dict[str, list[Entry]]]
_reading = threading.RLock()


def _path(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def _cause(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return f"it called sys.exit({error.code!r})"
    return str(error) if isinstance(error, PluginError) else f"{type(error).__name__}: {error}"


def _manifest(point: EntryPoint) -> list[tuple[str, str, str]]:
    """The (kind, name, path) rows of one plugin. Each has a manager of its own, so that it fails alone."""
    module = point.load()
    version = getattr(module, "PRIORWARP_API", None)
    if version != hooks.API_VERSION:
        raise PluginError(f"expected PRIORWARP_API = {hooks.API_VERSION} in {point.value}, found {version!r}.")
    manager = pluggy.PluginManager("priorwarp")
    manager.add_hookspecs(hooks)
    manager.register(module)
    manager.check_pending()
    if not (manifests := manager.hook.priorwarp_components()):
        raise PluginError(f"{point.value} has no priorwarp_components that is marked @hookimpl and returns a mapping.")
    rows = []
    for manifest in manifests:
        if not isinstance(manifest, Mapping) or not all(isinstance(each, Mapping) for each in manifest.values()):
            raise PluginError(f"expected {{kind: {{name: 'module:Class'}}}}, found {manifest!r:.80}.")
        rows += [(kind, name, path) for kind, components in manifest.items() for name, path in components.items()]
    for kind, name, path in rows:
        if kind not in hooks.KINDS:
            raise PluginError(expected_one_of(kind, hooks.KINDS))
        if not (isinstance(name, str) and isinstance(path, str)):
            raise PluginError(f"expected a name and 'module:Class', both as text, found {name!r} and {path!r}.")
    return rows


def _clash(kind: str, name: str, entries: list[Entry]) -> str:
    providers = " and ".join(entry.provider for entry in entries)
    return f"{providers} each provide '{name}' among the {kind}. It cannot be used until one is removed or renamed."


def _add(point: EntryPoint, catalogue: Catalogue) -> None:
    provider = point.dist.name if point.dist else point.name
    try:
        with contextlib.redirect_stdout(sys.stderr):
            rows = _manifest(point)
    except (Exception, SystemExit) as error:
        log.warning("The plugin %s is broken and was left out: %s", provider, _cause(error))
        return
    for kind, name, path in rows:
        entries = catalogue[kind].setdefault(name, [])
        if all(entry.path != path for entry in entries):
            entries.append(Entry(provider, path))
            if len(entries) > 1:
                log.warning("%s", _clash(kind, name, entries))


@functools.cache
def _discovery() -> tuple[Catalogue, Iterator[EntryPoint]]:
    """What has been read, and what has not. A manifest may itself ask for components: that reads all the others."""
    return {kind: {} for kind in hooks.KINDS}, iter(entry_points(group="priorwarp"))


def _catalogue() -> Catalogue:
    with _reading:
        catalogue, unread = _discovery()
        for point in unread:
            _add(point, catalogue)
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
        raise PluginError(_clash(kind, name, [entry, *rivals]))
    fault = f"The plugin {entry.provider} cannot load '{name}' from {entry.path}"
    try:
        cls = entry.loaded or pkgutil.resolve_name(entry.path)
    except (Exception, SystemExit) as error:
        raise PluginError(f"{fault}: {_cause(error)}") from error
    if not isinstance(cls, type) or getattr(cls, "kind", None) != kind:
        raise PluginError(f"{fault}: it is listed among the {kind}, but is no class of that kind.")
    if inspect.isabstract(cls):
        raise PluginError(f"{fault}: it lacks {', '.join(sorted(vars(cls)['__abstractmethods__']))}.")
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
