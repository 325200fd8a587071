"""A cohort's folder, which keeps nothing stale."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from priorwarp.results.batch import EARLIER, TABLE, BatchFolder
from priorwarp.results.stored import REPORT, SUMMARY
from priorwarp.warning import warn

FORMAT, FORMAT_VERSION = "priorwarp-cohort", 1
LABELS = "labels.nii.gz"
DEFAULTS = 2
"""Counts the changes to the default registration. Subjects from either side of one cannot be compared."""


class CohortFolder(BatchFolder):
    job, version, own, subfolders = "cohort", FORMAT_VERSION, (TABLE, LABELS), ("subjects", "regions")

    def spare_other_defaults(self, template: Path | None) -> None:
        """Nobody asked for such results to be replaced. A given `template` stays where it is."""
        if self.notes["files"] and (old := self.notes.get("defaults", 1)) != DEFAULTS:
            names = [*self.subfolders, *self.own, REPORT, SUMMARY, "template.nii.gz", "template.vtk"]
            target = self.path / EARLIER / f"defaults-{old}"
            for name in names:
                if (path := self.path / name).exists() and not (template and path.samefile(template)):
                    self._move(path, self._unused(target / name))
            warn(f"{self.path} was made under other defaults, so all is done again. What it held is now in {target}.")
        self.note("defaults", DEFAULTS)

    def keep_only(self, runs: Iterable[Path]) -> None:
        """Among the subjects' folders, so that a pattern over them finds the cohort as it is now."""
        for litter in list(self.path.glob("subjects/**/.priorwarp-partial-*")):
            shutil.rmtree(litter, ignore_errors=True)
        current = list(runs)
        for path in sorted(self.path.glob("subjects/*/")):
            # A file system may spell a name otherwise than it was given.
            if path.is_dir() and path not in current and not any(map(path.samefile, current)):
                self.set_aside(path, "is of a subject that has failed or left")
