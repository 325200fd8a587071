"""Who is in a cohort: from a table, or from folders, patterns and files."""

import glob
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from unicodedata import normalize
from urllib.parse import quote

from priorwarp.errors import InputError
from priorwarp.files import meshes
from priorwarp.files.tables import read_table
from priorwarp.regions.subjects import default_ids
from priorwarp.warning import warn

MOST_SUBJECTS = 10_000
_SCANS = (".nii", ".nii.gz", ".mha", ".mhd", ".nrrd", ".nhdr", ".hdr", ".mgz", ".mgh", ".png", ".tif", ".tiff")
_LABELS = re.compile(r"[_.-](labels?|seg|segmentation|mask)$", re.IGNORECASE)


@dataclass(frozen=True)
class Subject:
    id: str
    path: Path
    labels: Path | None = None
    group: str = ""
    covariates: dict[str, str] = field(default_factory=dict, hash=False)

    @property
    def folder_name(self) -> str:
        """The id, with whatever a file system might mind written as %XX."""
        return re.sub(r"^\.|[^\w .+-]|[ .]$", lambda found: quote(found[0], safe="").replace(".", "%2E"), self.id)


def _group(cell: str) -> str:
    """R and spreadsheets write a missing value in words."""
    return "" if cell.upper() in ("NA", "N/A", "#N/A", "NAN") else cell


def _from_table(path: Path) -> list[Subject]:
    def is_header(names: list[str]) -> bool:
        return ("image" in names) != ("mesh" in names)

    def placed(cell: str) -> Path:
        return (path.parent / Path(cell.replace("\\", "/")).expanduser()).absolute()

    rows = read_table(path, is_header, "one column 'image' or 'mesh'")
    for place, row in rows.items():
        if lacking := [name for name in ("id", "image", "mesh") if name in row and not row[name]]:
            raise InputError(f"{path}, {place}: its '{lacking[0]}' is blank.")
    paths = [placed(row.pop("image", "") or row.pop("mesh")) for row in rows.values()]
    has_ids = all("id" in row for row in rows.values())
    ids = [row.pop("id") for row in rows.values()] if has_ids else default_ids(paths)
    return [
        Subject(
            name, scan, placed(cell) if (cell := row.pop("labels", "")) else None, _group(row.pop("group", "")), row
        )
        for name, scan, row in zip(ids, paths, rows.values(), strict=True)
    ]


def _stem(path: Path) -> str:
    return str(path.with_name(Path(path.name.removesuffix(".gz")).stem))


def _from_files(sources: Sequence[Path], output: Path) -> list[Subject]:
    """A file that is named as another, with _labels or the like after it, holds that one's labels."""
    paths: list[Path] = []
    for source in sources:
        if source.is_dir():
            found = [path for path in source.iterdir() if path.name.lower().endswith((*_SCANS, *meshes.SUFFIXES))]
        else:
            found = [source] if source.exists() else list(map(Path, glob.glob(str(source), recursive=True)))  # noqa: PTH207
        # A pattern over all folders would find an earlier run's results.
        found = [path for path in found if not path.resolve().is_relative_to(output.resolve()) or path == source]
        if not (found := [path for path in found if path.is_file() and not path.name.startswith(".")]):
            raise InputError(f"{source}: no scan or mesh is there.")
        paths += sorted(found)
    scans = [path for path in paths if not _LABELS.search(_stem(path))] or paths
    labels: dict[str, Path] = {}
    for path in (path for path in paths if path not in scans):
        if (other := labels.setdefault(_LABELS.sub("", _stem(path)), path)) != path:
            raise InputError(f"{other} and {path} both look like one scan's labels. List the subjects in a table.")
    if orphans := labels.keys() - set(map(_stem, scans)):
        warn(f"{labels[min(orphans)]} looks like the labels of a scan that is not there, and is left out.")
    return [Subject(name, path, labels.get(_stem(path))) for name, path in zip(default_ids(scans), scans, strict=True)]


def read_roster(sources: Sequence[Path], output: Path) -> list[Subject]:
    """Whether each subject's files can be read is found out later, and for each by itself."""
    is_table = len(sources) == 1 and sources[0].suffix.lower() in (".csv", ".tsv") and "*" not in sources[0].name
    subjects, seen = _from_table(sources[0]) if is_table else _from_files(sources, output), set()
    if not 2 <= len(subjects) <= MOST_SUBJECTS:
        raise InputError(f"{sources[0]}: expected from 2 to {MOST_SUBJECTS:,} subjects, found {len(subjects)}.")
    for subject in subjects:
        # Many file systems ignore case.
        if (name := normalize("NFC", subject.folder_name).casefold()) in seen or len(name.encode()) > 200:
            problem = "is given twice" if name in seen else "is too long for a folder's name"
            raise InputError(f"{sources[0]}: the id '{subject.id}' {problem}.")
        seen.add(name)
    return subjects
