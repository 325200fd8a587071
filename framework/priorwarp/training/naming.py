"""Pairing images with their label maps or surfaces, by the names that people give them."""

import collections
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from priorwarp.errors import InputError
from priorwarp.files import images, meshes
from priorwarp.results.stored import read_summary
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
_LABEL_WORD = re.compile(
    "(label|labelmap|lbl|seg|dseg|segm|segmentation|mask|roi|gt|truth|annotation|surface|contour|mesh)(e?s)?"
)
_OTHER_WORD = re.compile("(image|img|scan|volume|vol|map|ground)s?")
_DEPTH = 2
_REMEDY = "Name them alike, such as 001.nii.gz with 001_labels.nii.gz or 001.stl, or give the pairs with --pair."


class Ambiguous(InputError):
    """Names that do not settle which files go together. Its catcher knows the remedy."""


def _suffix(path: Path) -> str:
    return next((suffix for suffix in _SUFFIXES if path.name.lower().endswith(suffix)), "")


def _is_series(folder: Path) -> bool:
    """DICOM slices that lie among other images or meshes are 2-D scans, each by itself."""
    return images.is_dicom_folder(folder) and all(_suffix(path) in ("", ".dcm") for path in folder.iterdir())


def _within(folder: Path, depth: int) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if not path.is_dir():
            yield from [path] if _suffix(path) else []
        elif _is_series(path):
            yield path
        elif depth and read_summary(path) is None:
            yield from _within(path, depth - 1)


def _identity(path: Path) -> Path:
    """The same for every way to name an image. Analyze's two files are one."""
    header = path.with_suffix(".hdr") if path.suffix == ".img" else path
    return Path(os.path.realpath(header))


def _files(paths: Sequence[Path]) -> list[Path]:
    """Each once, and by the name under which it was found: a link's target may have a meaningless one."""
    found: dict[Path, Path] = {}
    try:
        for path in paths:
            for file in _within(path, _DEPTH) if path.is_dir() and not _is_series(path) else [path]:
                found.setdefault(_identity(file), file)
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}.") from error
    return list(found.values())


def _named(path: Path, root: str) -> tuple[int, tuple[str, ...]]:
    """How many words of a file's name say that it marks a structure, and its other words. 7 and 007 are the same."""
    text = os.path.relpath(path, root)
    words = [
        word.lower()
        for word in re.findall(r"\d+|[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+", text[: -len(_suffix(path)) or None])
    ]
    kept = [word for word in words if not _LABEL_WORD.fullmatch(word)]
    key = tuple(word.lstrip("0") or "0" for word in kept if not _OTHER_WORD.fullmatch(word))
    return len(words) - len(kept), key


def _is_akin(image: tuple[str, ...], marks: tuple[str, ...]) -> bool:
    """Whether one name only goes on from the other. A further number in the labels' name may mean another scan."""
    return bool(image) and image[: len(marks)] == marks[: len(image)] and not any(map(str.isdigit, marks[len(image) :]))


def matched(
    files: Sequence[Path], taken: Collection[Path] = (), meshes_mark: bool = True
) -> tuple[dict[Path, Path | None], list[Path]]:
    """Each image with the file that marks its structures, if any; and the marks that have no image.

    Marks go with the image of the same name, or else the one whose name is akin: 001_t1 for 001_seg. Files that are
    `taken` get no partner. Unless `meshes_mark`, a mesh counts as an image.
    """
    root = os.path.commonpath([path.parent for path in files])
    pairs: dict[Path, Path | None] = {}
    pictures, marks, orphans = collections.defaultdict(list), {}, []
    named = {path: _named(path, root) for path in files}
    # Beside 1_roi_seg, 1_roi is an image.
    counts = {count for count, _ in named.values()}
    usual = min(counts) if len(counts) > 1 else 0
    for path, (count, key) in named.items():
        if count == usual and not (meshes_mark and _suffix(path) in meshes.SUFFIXES):
            pictures[key].append(path)
            pairs[path] = None
        elif path not in taken:
            marks[path] = key
    for path, key in marks.items():
        found = pictures.get(key) or [each for other in pictures if _is_akin(other, key) for each in pictures[other]]
        orphans += [] if found else [path]
        if len(free := [image for image in found if image not in taken]) > 1:
            raise Ambiguous(f"{path} could belong to {free[0]} or to {free[1]}.")
        if free and pairs[free[0]]:
            raise Ambiguous(f"{free[0]} has both {pairs[free[0]]} and {path}.")
        pairs |= dict.fromkeys(free, path)
    return pairs, orphans


def paired_by_name(paths: Sequence[Path], given: Iterable[Path] = ()) -> list[tuple[Path, Path]]:
    """Images with their label maps or surfaces, from files and from folders.

    Unlabelled images are left out, and so are the files that are `given` in pairs already.
    """
    if not (files := _files(paths)):
        raise InputError(f"{paths[0]} holds no images.")
    identities = set(map(_identity, given))
    taken = {path for path in files if _identity(path) in identities}
    try:
        found, orphans = matched(files, taken)
    except Ambiguous as error:
        raise InputError(f"{error} Keep one of them, or give the pairs with --pair.") from None
    if orphans:
        raise InputError(f"{orphans[0]} has no image of its name. {_REMEDY}")
    if not (pairs := sorted((image, marks) for image, marks in found.items() if marks)) and not taken:
        raise InputError(f"None of the {len(files)} files in {paths[0]} is named as labels or a surface. {_REMEDY}")
    if unused := [image for image, marks in found.items() if not marks and image not in taken]:
        warn(f"{len(unused)} image(s) have no labels and are left out, such as {unused[0]}.")
    return pairs


def all_pairs(entries: Sequence[Path | tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """The pairs among a recipe's entries, and then those that names make of its files and folders."""
    given: dict[object, tuple[Any, ...]] = {}
    for number, pair in enumerate(entries):
        if isinstance(pair, tuple):
            is_files = all(isinstance(each, Path) for each in pair)
            given.setdefault(tuple(map(_identity, pair)) if is_files else number, pair)
    paths = [each for each in entries if isinstance(each, Path)]
    files = [each for pair in given.values() for each in pair if isinstance(each, Path)]
    return [*given.values(), *(paired_by_name(paths, files) if paths else [])]
