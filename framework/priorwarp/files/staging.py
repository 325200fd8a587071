"""Writing results aside and moving them into place, so that a failure leaves nothing that looks finished."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from priorwarp.errors import OutputError


@contextlib.contextmanager
def writing_to(target: Path) -> Iterator[None]:
    """File-system errors become errors that name `target`."""
    try:
        yield
    except OSError as error:
        raise OutputError(f"{target}: cannot be written: {error.strerror or error}.") from error


@contextlib.contextmanager
def scratch_folder(parent: Path, target: Path) -> Iterator[Path]:
    """A hidden folder in `parent`, removed afterwards, for `writing_to` the target."""
    scratch = parent / f".priorwarp-partial-{secrets.token_hex(4)}"
    try:
        with writing_to(target):
            scratch.mkdir(parents=True)
            yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def swap(leaving: Sequence[Path], arriving: Sequence[Path], folder: Path, scratch: Path) -> None:
    """Move files out of `folder` into `scratch`, and others into it: all of them in order or, if that fails, none."""
    (old := scratch / ".old").mkdir()
    moves = [(path, old / path.name) for path in leaving] + [(path, folder / path.name) for path in arriving]
    done = []
    try:
        for source, target in moves:
            done.append((source, target))
            source.rename(target)
    except BaseException:
        for source, target in reversed(done):
            if not os.path.lexists(source):
                target.rename(source)
        raise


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
        for target in (targets := [path.with_name(file.name) for file in written]):
            check_free(target, overwrite)
        if len(written) == 1:
            written[0].replace(targets[0])
        else:
            swap([target for target in reversed(targets) if target.exists()], written, path.parent, scratch)
