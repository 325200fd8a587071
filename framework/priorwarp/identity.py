"""Keys by which earlier work is known to be of the same data and settings."""

import hashlib
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np


def digest(*parts: Any) -> str:
    """Of this release, of the contents of arrays and bytes, and of anything else as Python prints it."""
    found = hashlib.sha256(metadata.version("priorwarp").encode())
    for part in parts:
        if isinstance(part, np.ndarray):
            found.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
            part = part.shape
        found.update(part if isinstance(part, bytes) else repr(part).encode())
    return found.hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
