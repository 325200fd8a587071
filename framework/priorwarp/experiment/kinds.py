"""What sort of data an experiment's input is, told from its name or its type, and the defaults that follow."""

import contextlib
import os
import sys
from collections.abc import Mapping
from typing import Any

from priorwarp.geometry.mesh import Mesh
from priorwarp.geometry.points import Points
from priorwarp.plugin.component import Settings
from priorwarp.plugin.parameters import base_folder

DEFAULTS = {
    "transform": "velocity",
    "prior": "gaussian_process",
    "likelihood": "ncc",
    "sampler": "map",
    "backend": "cpu",
}


def is_recipe(source: Any) -> bool:
    """Whether it says how to train a model."""
    return (
        "train" in source if isinstance(source, Mapping) else isinstance(source, Settings) and hasattr(source, "train")
    )


def is_model(source: Any) -> bool:
    if is_recipe(source):
        return True
    if isinstance(source, str | os.PathLike):
        return os.fspath(source).lower().endswith((".h5", ".h5.json"))
    # The class is slow to import, and nothing can be one until it has been.
    module = sys.modules.get("priorwarp.models.model")
    return module is not None and isinstance(source, module.StatisticalModel)


def is_mesh(source: Any) -> bool:
    """A mesh, a set of points, or a shape model, which stands for its reference."""
    from priorwarp.files import meshes, points

    if isinstance(source, str | os.PathLike) and os.fspath(source).lower().endswith(
        (*meshes.SUFFIXES, *points.SUFFIXES)
    ):
        return True
    return isinstance(source, Mesh | Points) or is_model(source)


def _has_profiles(model: Any) -> bool:
    if not isinstance(model, str | os.PathLike):
        return is_recipe(model) or model.appearance is not None
    import h5py

    from priorwarp.models.appearance import GROUP

    # What is wrong with a file is told when it is read.
    path = base_folder.get() / os.path.expanduser(model)  # noqa: PTH111
    with contextlib.suppress(OSError, LookupError, RuntimeError), h5py.File(path, "r") as file:
        return GROUP in file
    return False


def completed(value: Any, default: Any) -> Any:
    """A component's description, with what the default one has if it names that type or none."""
    default = default if isinstance(default, Mapping) else {"type": default}
    if isinstance(value, str) and value == default["type"]:
        return dict(default)
    is_default = isinstance(value, Mapping) and value.get("type", default["type"]) == default["type"]
    return {**default, **value} if is_default else value


def defaults_for(keys: Mapping[str, Any]) -> dict[str, Any]:
    """The components that an experiment with these inputs gets where it names none."""
    if not (is_mesh(keys.get("fixed")) or is_mesh(keys.get("moving"))):
        return DEFAULTS
    found: dict[str, Any] = DEFAULTS | {"transform": "displacement", "likelihood": "closest_point"}
    if is_model(keys.get("fixed")):
        found["prior"] = {"type": "statistical_model", "model": keys["fixed"]}
        if not is_mesh(keys.get("moving")) and _has_profiles(keys["fixed"]):
            found["likelihood"] = {"type": "asm", "model": keys["fixed"]}
    return found
