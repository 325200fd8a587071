"""A cohort's or a sweep's folder, written again at every rerun. It replaces only what it wrote."""

import contextlib
import itertools
import json
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, ClassVar

from priorwarp.errors import OutputError
from priorwarp.files.staging import staged_file, writing_to
from priorwarp.identity import file_digest
from priorwarp.results.stored import REPORT, SUMMARY
from priorwarp.warning import warn

TABLE = "results.csv"
EARLIER, _LAST = "earlier", "earlier/last-finished"


def worst(verdicts: Iterable[str | None]) -> str:
    found = set(verdicts)
    return next((name for name in ("failed", "doubtful") if name in found), "good")


class BatchFolder:
    """Its `notes` are kept between runs."""

    job: ClassVar[str]
    version: ClassVar[int]
    own: ClassVar[tuple[str, ...]]
    """The files that every rerun writes, beside the page and the summary."""
    subfolders: ClassVar[tuple[str, ...]] = ()
    """Those in which no input may lie."""

    def __init__(self, path: Path) -> None:
        """It must be new or empty, or such a job's. Nothing is written yet."""
        self.path, self._record = path, path / f".{self.job}"
        self.notes: dict[str, Any] = {"format": f"priorwarp-{self.job}", "format_version": self.version, "files": {}}
        try:
            if self._record.is_file():
                self.notes = json.loads(self._record.read_text(encoding="utf-8"))
            elif path.exists() and any(not each.name.startswith(".") for each in path.iterdir()):
                raise OutputError(
                    f"{path} exists and holds files that are not a {self.job}'s. Choose a new or empty folder."
                )
        except (OSError, ValueError) as error:
            raise OutputError(f"{path}: cannot be used as a {self.job}'s folder ({error}).") from None
        if self.notes.get("format_version") != self.version:
            raise OutputError(f"{path} is from a later priorwarp, which this one cannot continue. Upgrade it.")

    def check_inputs(self, inputs: Iterable[Path]) -> None:
        own = [(self.path / name).resolve() for name in (*self.own, *self.subfolders)]
        for path in inputs:
            if any(path.resolve().is_relative_to(each) for each in own):
                raise OutputError(
                    f"{path} is an input, and the {self.job} writes there. Move it, or choose another folder."
                )

    def _save(self) -> None:
        with staged_file(self._record, overwrite=True) as staged:
            staged.write_text(json.dumps(self.notes), encoding="utf-8")

    def note(self, name: str, value: Any) -> None:
        self.notes[name] = value
        self._save()

    def begin(self) -> None:
        """Until the job is done again, no page or table of an earlier one may pass for it."""
        self._save()
        for name in (SUMMARY, REPORT, *self.own):
            self.retire(name)

    def retire(self, name: str) -> None:
        """Keep a file of the last finished job, out of the way, until this one's `end`."""
        self._spare_changes(name)
        if (path := self.path / name).exists() and not (kept := self.path / _LAST / name).exists():
            self._move(path, kept)
        path.unlink(missing_ok=True)

    def end(self) -> None:
        shutil.rmtree(self.path / _LAST, ignore_errors=True)
        with contextlib.suppress(OSError):
            (self.path / EARLIER).rmdir()

    def _move(self, path: Path, target: Path) -> None:
        with writing_to(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            path.rename(target)

    @staticmethod
    def _unused(first: Path) -> Path:
        names = itertools.chain([first], (first.with_name(f"{n}-{first.name}") for n in itertools.count(2)))
        return next(name for name in names if not name.exists())

    def set_aside(self, path: Path, reason: str) -> None:
        if path.exists():
            self._move(path, target := self._unused(self.path / EARLIER / path.relative_to(self.path)))
            warn(f"{path} {reason}, and is now {target}.")

    def _spare_changes(self, name: str) -> None:
        if not (path := self.path / name).is_file() or file_digest(path) != self.notes["files"].get(name):
            self.set_aside(path, f"is not as the {self.job} wrote it")

    @contextlib.contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Yields where to write one of the folder's own files."""
        with staged_file(self.path / name, overwrite=True) as staged:
            yield staged
            self._spare_changes(name)
            self.notes["files"][name] = file_digest(staged)
            self._save()

    def write_text(self, name: str, text: str) -> None:
        with self.writing(name) as staged:
            staged.write_text(text, encoding="utf-8", errors="backslashreplace")
