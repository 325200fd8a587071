"""PLY files.

VTK's reader corrupts memory on a truncated file, and splits the vertices of a textured one. Its writer drops values.
"""

import re
from collections.abc import Mapping

import numpy as np

_SIZED = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "float32", "float64")
_TYPES = dict(zip(("char", "uchar", "short", "ushort", "int", "uint", "float", "double"), _SIZED, strict=True))
_TYPES |= {name: name for name in _SIZED}
_ORDERS = {"ascii": None, "binary_little_endian": "<", "binary_big_endian": ">"}


def _layout(body: bytes, at: int, properties: list[list[str]], order: str | None) -> np.dtype:
    """Of the row that starts at byte `at`. A list's length goes under its name with "#" before it."""

    def stored(name: str) -> np.dtype:
        return np.dtype(_TYPES[name]).newbyteorder(order) if order else np.dtype(float)  # type: ignore[arg-type]

    fields: list[tuple] = []
    for *types, name in properties:
        if types[0] == "list":
            length = int(np.frombuffer(body, stored(types[1]), 1, at + np.dtype(fields).itemsize)[0])
            fields += [(f"#{name}", stored(types[1])), (name, stored(types[2]), (length,))]
        else:
            fields.append((name, stored(types[0])))
    return np.dtype(fields)


def _rows(body: bytes, at: int, count: int, properties: list[list[str]], order: str | None) -> list[np.ndarray]:
    """An element's rows, in runs whose lists are equally long."""
    runs, ahead = [], count
    while count:
        layout = _layout(body, at, properties, order)
        run = np.frombuffer(body, layout, max(1, min(count, ahead, (len(body) - at) // layout.itemsize)), at)
        for name in layout.names or ():
            if name.startswith("#") and (unlike := run[name] != run[name][0]).any():
                run = run[: unlike.argmax()]
        runs.append(run)
        at, count, ahead = at + run.nbytes, count - len(run), 2 * len(run)
    return runs


def parse(content: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Points and triangles; a polygon becomes a fan. A malformed file raises ValueError or LookupError."""
    if not content.startswith(b"ply") or not (end := re.search(rb"^end_header *\r?\n", content, re.MULTILINE)):
        raise ValueError("it has no whole PLY header")
    lines = [line.split() for line in content[: end.start()].decode("latin-1").split("\n") if line.strip()]
    elements: list[tuple[str, int, list[list[str]]]] = []
    for keyword, *words in lines:
        if keyword == "element":
            elements.append((words[0], int(words[1]), []))
        elif keyword == "property":
            elements[-1][2].append(words)
    order, body = _ORDERS[{line[0]: line for line in lines}["format"][1]], content[end.end() :]
    if order is None:
        body = np.array(body.split(), dtype=float).tobytes()
    found, at = {}, 0
    for name, count, properties in elements:
        found[name] = _rows(body, at, max(count, 0), properties, order) if properties else []
        at += sum(run.nbytes for run in found[name])
    points = np.vstack([np.column_stack([run[axis] for axis in "xyz"]) for run in found["vertex"]])
    triangles = [np.zeros((0, 3))]
    for run in found.get("face", ()):
        polygons = run["vertex_index" if "vertex_index" in (run.dtype.names or ()) else "vertex_indices"]
        fan = np.array([(0, n - 1, n) for n in range(2, polygons.shape[1])], dtype=int)
        triangles.append(polygons[:, fan].reshape(-1, 3))
    return points.astype(float), np.vstack(triangles).astype(int)


def encoded(points: np.ndarray, triangles: np.ndarray, values: Mapping[str, np.ndarray], comment: str) -> bytes:
    """A binary file, with `values` as further properties of the vertices."""
    header = ["ply", "format binary_little_endian 1.0", f"comment {comment}", f"element vertex {len(points)}"]
    header += [f"property float {name}" for name in (*"xyz", *values)]
    header += [f"element face {len(triangles)}", "property list uchar int vertex_indices", "end_header\n"]
    faces = np.empty(len(triangles), [("count", "u1"), ("corners", "<i4", (3,))])
    faces["count"], faces["corners"] = 3, triangles.reshape(-1, 3)
    vertices = np.column_stack([points, *values.values()]).astype("<f4")
    return "\n".join(header).encode() + vertices.tobytes() + faces.tobytes()
