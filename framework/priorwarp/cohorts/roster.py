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
from priorwarp.files.images import is_dicom_folder
from priorwarp.files.tables import read_table
from priorwarp.files.text import located
from priorwarp.regions.subjects import default_ids, group_name
from priorwarp.training.naming import Ambiguous, matched
from priorwarp.warning import warn

MOST_SUBJECTS = 10_000
_SCANS = (".nii", ".nii.gz", ".mha", ".mhd", ".nrrd", ".nhdr", ".hdr", ".mgz", ".mgh", ".png", ".tif", ".tiff")
_TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods")
"""The last three are taken for tables only to say how to save them."""
_OWN = ("id", "image", "mesh")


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
        unsafe = re.compile(r"^\.|[^\w .+-]|[ .]$")
        return unsafe.sub(lambda found: quote(found[0], "", errors="surrogateescape").replace(".", "%2E"), self.id)


def _is_scan(name: str) -> bool:
    return name.lower().endswith((*_SCANS, *meshes.SUFFIXES))


def _from_table(path: Path) -> list[Subject]:
    def is_header(names: list[str]) -> bool:
        return ("image" in names) != ("mesh" in names)

    def placed(cell: str) -> Path:
        return located(path.parent, cell)

    rows = read_table(path, is_header, "one column 'image' or 'mesh'")
    for place, row in rows.items():
        if lacking := [name for name in _OWN if name in row and not row[name]]:
            raise InputError(f"{path}, {place}: its '{lacking[0]}' is blank.")
    first = next(iter(rows.values()), {})
    if "labels" not in first and (files := [name for name in first if name not in _OWN and _is_scan(first[name])]):
        warn(f"{path}: the column '{files[0]}' names files, and is only copied. Label maps go in a column 'labels'.")
    paths = [placed(row.pop("image", "") or row.pop("mesh")) for row in rows.values()]
    has_ids = all("id" in row for row in rows.values())
    ids = [row.pop("id") for row in rows.values()] if has_ids else default_ids(paths)
    return [
        Subject(
            name, scan, placed(cell) if (cell := row.pop("labels", "")) else None, group_name(row.pop("group", "")), row
        )
        for name, scan, row in zip(ids, paths, rows.values(), strict=True)
    ]


def _from_files(sources: Sequence[Path], output: Path) -> list[Subject]:
    """Labels are paired with scans as for training. If all the files are labels, they are the subjects."""
    paths: list[Path] = []
    for source in sources:
        if source.is_dir() and not is_dicom_folder(source):
            found = [path for path in source.iterdir() if _is_scan(path.name) or path.is_dir()]
        else:
            found = [source] if source.exists() else list(map(Path, glob.glob(str(source), recursive=True)))  # noqa: PTH207
        # A pattern over all folders would find an earlier run's results.
        found = [path for path in found if not path.resolve().is_relative_to(output.resolve()) or path == source]
        found = [path for path in found if path.is_file() or is_dicom_folder(path)]
        if not (found := [path for path in found if not path.name.startswith(".")]):
            raise InputError(f"{source}: no scan or mesh is there.")
        paths += sorted(found)
    try:
        labels, orphans = matched(paths, meshes_mark=False)
    except Ambiguous as error:
        raise InputError(f"{error} Keep one of them, or list the subjects in a table.") from None
    if labels and orphans:
        warn(f"{orphans[0]} looks like the labels of a scan that is not there, and is left out.")
    scans = [path for path in paths if path in labels] or paths
    return [Subject(name, path, labels.get(path)) for name, path in zip(default_ids(scans), scans, strict=True)]


def read_roster(sources: Sequence[Path], output: Path) -> list[Subject]:
    """Whether each subject's files can be read is found out later, and for each by itself."""
    is_table = len(sources) == 1 and sources[0].suffix.lower() in _TABLES and "*" not in sources[0].name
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
