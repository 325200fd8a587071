"""statismo's model files, which Scalismo shares. They are LPS, with each point's components side by side."""

import math
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from priorwarp.files.frames import FLIP
from priorwarp.files.meshes import read_mesh
from priorwarp.files.trees import Tree
from priorwarp.geometry.grid import Grid, homogeneous
from priorwarp.geometry.mesh import Mesh

SIGNS = FLIP.diagonal()[:3]
_FLOAT = 10
"""statismo's code for a pixel type."""


@dataclass(frozen=True, eq=False)
class Stored:
    """A model as a file orders it, but in RAS. A grid's nodes run with the first index fastest."""

    reference: Mesh | Grid
    offsets: np.ndarray
    """(dim, points): the mean field, or the mean shape less the reference."""
    basis: np.ndarray
    """(rank, dim, points), without the standard deviations."""
    variances: np.ndarray


def array(tree: Tree, name: str) -> np.ndarray:
    if (found := tree(name)) is None:
        raise ValueError(f"it has no {name}")
    return np.asarray(found)


def _grid(size: Any, origin: Any, spacing: Any, direction: Any) -> Grid:
    dim = np.size(size)
    if dim not in (2, 3) or np.min(size) < 2:
        raise ValueError(f"expected a 2-D or 3-D grid, found one of size {np.ravel(size).tolist()}")
    axes = SIGNS[:dim, None] * np.reshape(direction, (dim, dim)) * np.ravel(spacing)
    if not abs(np.linalg.det(axes)) > 0:
        raise ValueError("its grid has voxels of no size")
    return Grid(tuple(int(n) for n in np.ravel(size)), homogeneous(axes, SIGNS[:dim] * np.ravel(origin)))


def _embedded(content: bytes) -> Mesh | Grid:
    """Early files hold their reference as the bytes of a legacy VTK file."""
    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch, "reference.vtk")).write_bytes(content)
        if b"STRUCTURED_POINTS" not in content[:1024]:
            return read_mesh(path)
        import SimpleITK

        image = SimpleITK.ReadImage(str(path))
    return _grid(image.GetSize(), image.GetOrigin(), image.GetSpacing(), image.GetDirection())


def _reference(tree: Tree, name: str) -> Mesh | Grid:
    if tree("representer/size") is not None:
        return _grid(*(array(tree, f"representer/{key}") for key in ("size", "origin", "spacing", "direction")))
    if tree("representer/points") is None and tree("representer/reference") is not None:
        return _embedded(array(tree, "representer/reference").tobytes())
    points, cells = array(tree, "representer/points").T, tree("representer/cells")
    cells = np.asarray(cells).T if cells is not None and len(cells) > 1 else np.zeros(0)
    return Mesh(points * SIGNS[: points.shape[1]], cells, name)


def _chunks(count: int, basis_shape: tuple[int, ...]) -> list[slice]:
    step = max(1, 1_000_000 // basis_shape[1])
    return [slice(start, start + step) for start in range(0, count, step)]


def read(tree: Tree, name: str) -> Stored:
    """A malformed tree raises ValueError, LookupError or TypeError."""
    mean, variances = (array(tree, f"model/{key}").astype(float).ravel() for key in ("mean", "pcaVariance"))
    version = [0, 8]
    if tree("version/majorVersion") is not None:
        version = [array(tree, f"version/{part}Version").item() for part in ("major", "minor")]
    if version not in ([0, 8], [0, 9]) and version[0] != 1:
        raise ValueError(f"expected statismo's version 0.8 or 0.9, found {version[0]}.{version[1]}")
    reference, columns = _reference(tree, name), tree("model/pcaBasis")
    count = reference.size if isinstance(reference, Grid) else len(reference.points)
    dim = mean.size // count
    if mean.size != dim * count or dim not in ((reference.dim,) if isinstance(reference, Grid) else (2, 3)):
        raise ValueError(f"expected a vector at each of its {count} points, and its mean has {mean.size} values")
    if not variances.size or (found := getattr(columns, "shape", None)) != (mean.size, variances.size):
        raise ValueError(f"expected model/pcaBasis of shape {(mean.size, variances.size)}, with at least one column")
    scales = np.ones(len(variances))
    if version == [0, 8]:
        scales = np.divide(1, np.sqrt(abs(variances)), out=np.zeros_like(scales), where=variances > 0)
    basis = np.empty((len(variances), dim, count), dtype=np.float32)
    for chunk in _chunks(count, found):
        block = columns[dim * chunk.start : dim * chunk.stop].reshape(-1, dim, len(variances))
        basis[..., chunk] = (block * SIGNS[:dim, None] * scales).T
    offsets = mean.reshape(count, dim) * SIGNS[:dim]
    return Stored(
        reference, (offsets if isinstance(reference, Grid) else offsets - reference.points[:, :dim]).T, basis, variances
    )


def _text(text: str) -> np.ndarray:
    """Of fixed length and ending in a zero, as both programs write it."""
    return np.array(text.encode(), dtype=f"S{len(text.encode()) + 1}")


def _write_reference(group: h5py.Group, reference: Mesh | Grid) -> tuple[str, str]:
    """Returns the representer's name and type. Scalismo casts, and does not convert: shapes and types must be these."""
    if isinstance(reference, Mesh):
        group["points"] = (reference.points * SIGNS).T.astype(np.float32)
        # statismo needs cells, and Scalismo ignores a point set's.
        cells = reference.cells.T if reference.cells.size else np.arange(len(reference.points))[None]
        group["cells"] = cells.astype(np.int32)
        return "itkStandardMeshRepresenter", {1: "POINT_SET", 4: "VOLUME_MESH"}.get(len(cells), "POLYGON_MESH")
    dim = reference.dim
    lps = SIGNS[:dim, None] * reference.affine[:dim] + 0.0
    group["imageDimension"] = group["pointData/pixelDimension"] = np.int32(dim)
    group["size"] = np.array(reference.shape, dtype=np.int32)[:, None]
    group["origin"] = lps[:, dim:].astype(np.float32)
    group["spacing"] = reference.spacing[:, None].astype(np.float32)
    group["direction"] = (lps[:, :dim] / reference.spacing).astype(np.float32)
    values = group.create_dataset("pointData/pixelValues", data=np.zeros((dim, reference.size), dtype=np.float32))
    values.attrs["datatype"] = np.int32(_FLOAT)
    return "itkStandardImageRepresenter", "IMAGE"


def write(file: h5py.File, stored: Stored, order: np.ndarray) -> None:
    """As version 0.9. The file's point i is point `order[i]` of `offsets` and `basis`, which saves copying them."""
    reference, (rank, dim, count) = stored.reference, stored.basis.shape
    file["version/majorVersion"], file["version/minorVersion"] = np.int32(0), np.int32(9)
    name, kind = _write_reference(representer := file.create_group("representer"), reference)
    representer.attrs.update(name=_text(name), version=_text("0.1"), datasetType=_text(kind))
    mean = stored.offsets.T[order] + (reference.points if isinstance(reference, Mesh) else 0)
    file["model/mean"] = (mean * SIGNS[:dim]).astype(np.float32).ravel()
    file["model/pcaVariance"] = stored.variances.astype(np.float32)
    file["model/noiseVariance"] = np.zeros(1, dtype=np.float32)
    columns = file.create_dataset("model/pcaBasis", (dim * count, rank), np.float32)
    for chunk in _chunks(count, columns.shape):
        block = stored.basis[..., order[chunk]].T * SIGNS[:dim, None].astype(np.float32)
        columns[dim * chunk.start : dim * chunk.start + math.prod(block.shape[:2])] = block.reshape(-1, rank)
    file["modelinfo/build-time"] = _text(time.asctime())
    # statismo's own sign for no scores.
    file["modelinfo/scores"] = np.zeros((1, 1), dtype=np.float32)
