"""Keys of data and settings, by which a rerun of a cohort or a sweep tells the runs that it can keep."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from priorwarp.experiment.inputs import leaves
from priorwarp.experiment.kinds import is_mesh
from priorwarp.files.images import read_image
from priorwarp.files.staging import staged_file
from priorwarp.geometry.image import Image
from priorwarp.geometry.mesh import Mesh
from priorwarp.identity import digest, file_digest
from priorwarp.models.shapes import read_shape
from priorwarp.results.stored import read_summary

KEY = ".cohort-key"


def read(path: Path, header: str) -> Image | Mesh:
    return read_shape(path, str(path)) if is_mesh(path) else read_image(path, header)


def fingerprint(path: Path, header: str) -> str:
    """Of the data, which a header and its file of voxels hold between them. A new name or date changes nothing."""
    data = read(path, header)
    return digest(data.points, data.cells) if isinstance(data, Mesh) else digest(data.data, data.affine)


def settings_key(description: dict[str, Any]) -> str:
    """Of a described experiment, with the contents of the files that it names and without its threads."""
    description = description | {"backend": description["backend"]["type"]}
    for _, holder, key in list(leaves(description)):
        if isinstance(holder[key], Path):
            path = holder[key]
            is_header = path.is_dir() or path.suffix.lower() in (".mhd", ".nhdr", ".hdr")
            holder[key] = fingerprint(path, "itk") if is_header else file_digest(path)
    return digest(description)


def is_current(folder: Path, key: str) -> bool:
    """Whether a finished run's folder is whole, and was made from the same data and settings."""
    summary = read_summary(folder)
    is_whole = summary is not None and all((folder / name).is_file() for name in [*summary["files"], KEY])
    return is_whole and (folder / KEY).read_text(encoding="utf-8") == key


@contextlib.contextmanager
def keyed(folder: Path, key: str) -> Iterator[None]:
    """About the making of a run. No key stands beside a run that it is not of, however that ends."""
    (folder / KEY).unlink(missing_ok=True)
    yield
    with staged_file(folder / KEY, overwrite=True) as staged:
        staged.write_text(key, encoding="utf-8")
