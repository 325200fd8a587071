"""Putting a run folder in place: whole, and never over anything unasked."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from priorwarp.errors import OutputError
from priorwarp.files.staging import probing, scratch_folder, swap
from priorwarp.results.stored import SUMMARY, read_summary


def _earlier_files(folder: Path, overwrite: bool) -> list[Path]:
    """The files of the run that `folder` holds, which the new run may replace."""
    try:
        folder.lstat()
    except FileNotFoundError:
        return []
    if not folder.is_dir():
        raise OutputError(f"{folder} exists and is not a folder. Choose another name.")
    present = [path for path in folder.iterdir() if not path.name.startswith(".")]
    if not present:
        return []
    summary = read_summary(folder)
    if summary is None:
        raise OutputError(f"{folder} exists and holds files that are not a run's. Choose a new or empty folder.")
    if not overwrite:
        raise OutputError(f"{folder} exists and holds a run. Choose another folder, or pass --overwrite.")
    return [path for path in present if path.name in summary.get("files", ()) and path.name != SUMMARY]


def check_target(folder: Path, overwrite: bool, inputs: Iterable[Path]) -> None:
    """Refuse now what would be refused after the work."""
    with probing(folder):
        replaced = {path.resolve() for path in _earlier_files(folder, overwrite)}
    for path in inputs:
        if path.resolve() in replaced:
            raise OutputError(f"{path} is an input, and overwriting {folder} would destroy it. Choose another folder.")


@contextlib.contextmanager
def staged_folder(folder: Path, overwrite: bool) -> Iterator[Path]:
    """Yields where to write. A folder is a run only while it holds a summary, so that leaves first and arrives last.

    An existing folder stays, with any files that the user has added to it.
    """
    with scratch_folder(folder if folder.is_dir() else folder.parent, folder) as scratch:
        (new := scratch / "new").mkdir()
        yield new
        earlier = _earlier_files(folder, overwrite)
        if not folder.exists():
            new.rename(folder)
            return
        leaving = [folder / SUMMARY, *earlier] if (folder / SUMMARY).exists() else []
        arriving = sorted(new.iterdir(), key=lambda path: path.name == SUMMARY)
        if clashes := [
            path.name for path in arriving if (folder / path.name).exists() and folder / path.name not in leaving
        ]:
            raise OutputError(f"{folder / clashes[0]} is not from the earlier run. Move it, or choose another folder.")
        swap(leaving, arriving, folder, scratch)
