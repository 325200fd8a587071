"""Writes a package that holds one working component, its manifest, an experiment and their tests."""

import keyword
import os
import re
from importlib.util import find_spec
from pathlib import Path

import jinja2
import numpy as np

from priorwarp.errors import OutputError, PluginError, expected_one_of
from priorwarp.files.images import write_image
from priorwarp.files.staging import scratch_folder
from priorwarp.geometry.grid import Grid, homogeneous
from priorwarp.geometry.image import Image
from priorwarp.phantom import head
from priorwarp.plugin import hooks, registry

KINDS = tuple(kind.removesuffix("s") for kind in hooks.KINDS)
_SHIFT = [4, -3, 0]
"""How far the middle of the example's images moves, in mm."""


def _free_name(given: str, kind: str) -> str:
    """`given` in lower case with underscores, as the bundled names are."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[-_ ]+", "_", given).lower().strip("_")
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,31}", name := words.removeprefix("priorwarp_")):
        raise PluginError(
            f"Expected a name of up to 32 ASCII letters, digits, hyphens and underscores, beginning with a letter; "
            f"found {given!r}."
        )
    if keyword.iskeyword(name) or name in ("none", "null", "true", "false"):
        raise PluginError(f"'{name}' is a reserved word in Python or in experiments. Choose another name.")
    if name in registry.plugins()[f"{kind}s"]:
        raise PluginError(f"A {kind} named '{name}' is installed already. Choose another name.")
    if find_spec(f"priorwarp_{name}"):
        raise PluginError(f"A package named priorwarp_{name} is installed already. Choose another name.")
    return name


def _write_texts(folder: Path, kind: str, name: str, project: str) -> None:
    package = f"priorwarp_{name}"
    values = {"kind": kind, "name": name, "project": project, "package": package, "shift": _SHIFT}
    values["cls"] = "".join(
        word.capitalize() for word in [*name.split("_"), kind][: -1 if name.endswith(kind) else None]
    )
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("priorwarp.scaffold"),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
    )
    for path, template in {
        "README.md": "README.md",
        "pyproject.toml": "pyproject.toml",
        f"src/{package}/__init__.py": "manifest.py",
        f"src/{package}/{kind}.py": f"components/{kind}.py",
        f"tests/test_{name}.py": "tests.py",
        "example/experiment.yaml": "experiment.yaml",
    }.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        text = environment.get_template(f"{template}.jinja").render(values, api=hooks.API_VERSION)
        (folder / path).write_text(text, encoding="utf-8")


def _write_images(folder: Path) -> None:
    grid = Grid((40, 48, 1), homogeneous(4 * np.eye(3), [-78, -94, 0]))
    points = grid.points()
    moved = points + np.exp(-0.5 * (points**2).sum(axis=-1, keepdims=True) / 35**2) * _SHIFT
    for role, where in (("fixed", moved), ("moving", points)):
        write_image(Image(head(where)[..., 0].round().astype(np.uint8), grid.affine), folder / f"{role}.nii.gz")


def new_plugin(kind: str, name: str, output: str | os.PathLike[str] | None = None) -> Path:
    """Write a package with a working component of this kind, such as "kernel", and return its folder.

    Experiments know it by `name`, in lower case with underscores. `output` must be new, or hold only hidden files.
    """
    if (singular := kind.lower().removesuffix("s")) not in KINDS:
        raise PluginError(f"The kind: {expected_one_of(kind, KINDS)}")
    name = _free_name(name, singular)
    project = f"priorwarp-{name.replace('_', '-')}"
    folder = Path(output or project)
    is_there = os.path.isdir(folder)  # noqa: PTH112
    with scratch_folder(folder if is_there else folder.parent, folder) as scratch:
        if any(not path.name.startswith(".") for path in folder.iterdir()) if is_there else os.path.lexists(folder):
            raise OutputError(f"{folder} exists and is not an empty folder. Choose another with --output.")
        _write_texts(scratch, singular, name, project)
        _write_images(scratch / "example")
        folder.mkdir(exist_ok=True)
        for path in list(scratch.iterdir()):
            path.rename(folder / path.name)
    return folder
