"""A finished sweep, and its table and page."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from priorwarp.files.tables import write_table
from priorwarp.report.notebook import framed, show
from priorwarp.report.templates import filled
from priorwarp.results.batch import TABLE, BatchFolder, worst
from priorwarp.results.stored import REPORT, SUMMARY, Run
from priorwarp.sweeps.schema import name_of

FORMAT, FORMAT_VERSION = "priorwarp-sweep", 1
_FIGURES = {"dice": ".4f", "mean_mm": ".3f", "max_mm": ".3f", "seconds": ".1f"}
_FIGURES |= dict.fromkeys(["folded_voxels", "flipped_cells", "verdict"], "")


class SweepFolder(BatchFolder):
    job, version, own = "sweep", FORMAT_VERSION, (TABLE,)


def rank(row: dict[str, Any]) -> tuple[bool, float]:
    """The best row has the least: by Dice if there is one, and otherwise by the landmarks' mean."""
    return bool(row["error"]), -row["dice"] if "dice" in row else row.get("mean_mm", 0)


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    summary: dict[str, Any]
    """Its `rows` are the combinations, best first. `before` holds the scores of the pair as it was given."""
    best: Run | None
    """None if every combination failed."""
    folder: Path | None = None

    def __repr__(self) -> str:
        return f"Sweep({len(self.summary['rows'])} combinations, folder={self.folder})"

    def _repr_html_(self) -> str:
        if self.folder:
            return show(self.folder)._repr_html_()
        return framed(self._page()) + ((self.best and self.best._repr_html_()) or "")

    @property
    def report(self) -> Path | None:
        return self.folder / REPORT if self.folder else None

    @property
    def table(self) -> dict[str, list[Any]]:
        """Each column's values, best row first: the swept keys as text, the figures, `error` and `folder`."""
        rows = self.summary["rows"]
        swept = {key: [row["values"][key] for row in rows] for key in rows[0]["values"]}
        names = [name for name in _FIGURES if any(name in row for row in rows)]
        return swept | {name: [row.get(name) for row in rows] for name in [*names, "error", "folder"]}

    @property
    def verdict(self) -> str:
        """The worst of the combinations'."""
        return worst("failed" if row["error"] else row.get("verdict") for row in self.summary["rows"])

    @property
    def failures(self) -> dict[str, str]:
        return {name_of(row["values"]): row["error"] for row in self.summary["rows"] if row["error"]}

    def cells(self) -> dict[str, list[str]]:
        """The swept keys and the figures of `table`, as they are shown."""
        return {
            name: ["" if value is None else format(value, _FIGURES.get(name, "")) for value in column]
            for name, column in self.table.items()
            if name not in ("error", "folder")
        }

    def before(self) -> str:
        return ", ".join(f"{name} {value:{_FIGURES[name]}}" for name, value in self.summary["before"].items())

    def _page(self) -> str:
        shown = {"rows": self.summary["rows"], "cells": self.cells(), "before": self.before()}
        return filled("sweep", warnings=self.summary["warnings"], **shown)


def write_sweep(folder: SweepFolder, done: Sweep) -> None:
    with folder.writing(TABLE) as staged:
        write_table(staged, done.table)
    folder.write_text(REPORT, done._page())
    folder.write_text(SUMMARY, json.dumps(done.summary, indent=1, allow_nan=False) + "\n")
    folder.end()
