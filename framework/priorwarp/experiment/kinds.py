"""What sort of data an experiment's input is, told from its name or its type, and the defaults that follow."""

import os
import sys
from collections.abc import Mapping
from typing import Any

from priorwarp.geometry.mesh import Mesh
from priorwarp.geometry.points import Points

DEFAULTS = {
    "transform": "velocity",
    "prior": "gaussian_process",
    "likelihood": "ncc",
    "sampler": "map",
    "backend": "cpu",
}


def is_model(source: Any) -> bool:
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


def defaults_for(keys: Mapping[str, Any]) -> dict[str, Any]:
    """The components that an experiment with these inputs gets where it names none."""
    if not (is_mesh(keys.get("fixed")) or is_mesh(keys.get("moving"))):
        return DEFAULTS
    found: dict[str, Any] = DEFAULTS | {"transform": "displacement", "likelihood": "closest_point"}
    if is_model(keys.get("fixed")):
        found["prior"] = {"type": "statistical_model", "model": keys["fixed"]}
    return found
