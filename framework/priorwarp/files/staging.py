"""Writing results aside and moving them into place, so that a failure leaves nothing that looks finished."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

from priorwarp.errors import OutputError


@contextlib.contextmanager
def scratch_folder(parent: Path, target: Path) -> Iterator[Path]:
    """A hidden folder in `parent`, removed afterwards. File-system errors become errors that name `target`."""
    scratch = parent / f".priorwarp-partial-{secrets.token_hex(4)}"
    try:
        scratch.mkdir(parents=True)
        yield scratch
    except OSError as error:
        raise OutputError(f"{target}: cannot be written: {error.strerror or error}.") from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def probing(target: Path) -> contextlib.AbstractContextManager[Path]:
    """A `scratch_folder` that shows whether `target` could be written, without making the folders that lead to it."""
    nearest = next(path for path in (target.absolute(), *target.absolute().parents) if os.path.lexists(path))
    return scratch_folder(nearest if nearest.is_dir() or nearest != target.absolute() else nearest.parent, target)


def beside(path: Path, tag: str, suffix: str | None = None) -> Path:
    """The name of a file that goes with `path`: its stem and `tag`, then `suffix` or its own. .nii.gz is one suffix."""
    own = "".join(path.suffixes[-2:]) if path.suffix == ".gz" else path.suffix
    return path.with_name(path.name.removesuffix(own) + tag + (suffix or own))


def check_free(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise OutputError(f"{path}: expected the name of a file, found a folder.")
    if path.exists() and not overwrite:
        raise OutputError(f"{path} exists. Choose another name, or pass --overwrite.")


@contextlib.contextmanager
def staged_file(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yields where to write `path`. Files written beside it, such as a header's data, move with it."""
    check_free(path, overwrite)
    with scratch_folder(path.parent, path) as scratch:
        yield scratch / path.name
        written = sorted(scratch.iterdir(), key=lambda file: file.name == path.name)
        for file in written:
            check_free(path.with_name(file.name), overwrite)
        for file in written:
            file.replace(path.with_name(file.name))
