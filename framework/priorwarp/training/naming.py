"""Pairing images with their label maps or surfaces, by the names that people give them."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from priorwarp.errors import InputError
from priorwarp.files import images, meshes
from priorwarp.results.stored import SUMMARY
from priorwarp.warning import warn

_IMAGES = (
    *images.NIBABEL_SUFFIXES,
    *images.WRITTEN_SUFFIXES,
    ".nhdr",
    ".png",
    ".tif",
    ".tiff",
    ".jpg",
    ".jpeg",
    ".dcm",
)
_SUFFIXES = sorted({*_IMAGES, *meshes.SUFFIXES}, key=len, reverse=True)
_LABEL_WORD = re.compile("(label|labelmap|lbl|seg|segmentation|mask|gt|truth|annotation|surface|contour|mesh)(e?s)?")
_OTHER_WORD = re.compile("(image|img|scan|volume|vol|map|ground)s?")
_DEPTH = 2
_REMEDY = "Name them alike, such as 001.nii.gz with 001_labels.nii.gz or 001.stl, or give the pairs with --pair."


def _suffix(path: Path) -> str:
    return next((suffix for suffix in _SUFFIXES if path.name.lower().endswith(suffix)), "")


def _within(folder: Path, depth: int) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if not path.is_dir():
            yield from [path] if _suffix(path) else []
        elif depth and not (path / SUMMARY).exists():
            yield from _within(path, depth - 1)


def _files(paths: Sequence[Path]) -> list[Path]:
    try:
        found = dict.fromkeys(file for path in paths for file in (_within(path, _DEPTH) if path.is_dir() else [path]))
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}.") from error
    # Analyze's two files are one image.
    return [path for path in found if not (path.suffix == ".img" and path.with_suffix(".hdr") in found)]


def _named(path: Path, root: str) -> tuple[bool, tuple[str, ...]]:
    """Whether a file marks a structure, and the words of its name that do not say so. 7 and 007 are the same."""
    text = os.path.relpath(path, root)
    words = [
        word.lower()
        for word in re.findall(r"\d+|[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+", text[: -len(_suffix(path)) or None])
    ]
    kept = [word for word in words if not _LABEL_WORD.fullmatch(word)]
    key = tuple(word.lstrip("0") or "0" for word in kept if not _OTHER_WORD.fullmatch(word))
    return len(kept) < len(words) or _suffix(path) in meshes.SUFFIXES, key


def _partner(marks: Path, key: tuple[str, ...], pictures: dict[Path, tuple[str, ...]]) -> Path:
    """The image of the same name, or else the one whose name only goes on or stops short: 001_t1 for 001_seg."""
    same = [path for path, other in pictures.items() if other == key]
    found = same or [path for path, other in pictures.items() if other and other[: len(key)] == key[: len(other)]]
    if not found:
        raise InputError(f"{marks} has no image of its name. {_REMEDY}")
    if len(found) > 1:
        raise InputError(f"{marks} could belong to {found[0]} or to {found[1]}. Give the pairs with --pair.")
    return found[0]


def paired_by_name(paths: Sequence[Path]) -> list[tuple[Path, Path]]:
    """Images with their label maps or surfaces, from files and from folders. Unlabelled images are left out."""
    if not (files := _files(paths)):
        raise InputError(f"{paths[0]} holds no images.")
    root = os.path.commonpath([path.parent for path in files])
    named = {path: _named(path, root) for path in files}
    pictures = {path: key for path, (is_marks, key) in named.items() if not is_marks}
    pairs: dict[Path, Path] = {}
    for path in (path for path in files if path not in pictures):
        if (other := pairs.setdefault(image := _partner(path, named[path][1], pictures), path)) != path:
            raise InputError(f"{image} has both {other} and {path}. Keep one of them, or give the pairs with --pair.")
    if not pairs:
        raise InputError(f"None of the {len(files)} files in {root} is named as a label map or a surface. {_REMEDY}")
    if unused := [path for path in pictures if path not in pairs]:
        warn(f"{len(unused)} image(s) have no labels and are left out, such as {unused[0]}.")
    return sorted(pairs.items())
