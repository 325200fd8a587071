"""The arrays of an HDF5 file, or of the same tree as HDF5/JSON, by their paths."""

import contextlib
import io
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from priorwarp.memory import require_memory

Tree = Callable[[str], Any]
"""From a path such as "model/mean" to an array, which may be read lazily by slices. None if there is none."""


def _in_hdf5(node: Any, name: str) -> Any:
    for step in name.split("/"):
        link = node.get(step, getlink=True)
        if link is None:
            return None
        if not isinstance(link, h5py.HardLink):
            raise ValueError(f"{name} is a link, and only what the file itself holds is read")
        node = node[step]
    if node.external or node.is_virtual:
        raise ValueError(f"{name} is stored in other files, and only what the file itself holds is read")
    require_memory(1.5 * node.nbytes, f"{node.file.filename}: {name}", "Use a model with fewer modes or points.")
    return node


def _in_json(document: Any, name: str) -> np.ndarray | None:
    node = document["groups"][document["root"]]
    for step in name.split("/"):
        link = next((link for link in node.get("links", ()) if link["title"] == step), None)
        if link is None:
            return None
        node = document[link["collection"]][link["id"]]
    return np.asarray(node["value"]).reshape(node["shape"].get("dims", ()))


@contextlib.contextmanager
def in_memory(path: Path) -> Iterator[io.BytesIO]:
    """Yields where to build an HDF5 file for `path`. When a write to disk fails, HDF5 may crash the process."""
    yield (buffer := io.BytesIO())
    path.write_bytes(buffer.getbuffer())


@contextlib.contextmanager
def open_tree(path: Path) -> Iterator[Tree]:
    """The content decides, since Scalismo writes JSON under the name .h5 too."""
    with path.open("rb") as file:
        is_json = file.read(256).lstrip().startswith(b"{")
    if is_json:
        document = json.loads(path.read_bytes())
        yield lambda name: _in_json(document, name)
    else:
        with h5py.File(path, "r") as root:
            yield lambda name: _in_hdf5(root, name)
