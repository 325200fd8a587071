"""A finished cohort, and its page and tables."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from priorwarp.cohorts.doubts import Entry
from priorwarp.cohorts.folder import FORMAT, FORMAT_VERSION, TABLE, CohortFolder
from priorwarp.files.tables import text_cell
from priorwarp.report.notebook import show
from priorwarp.report.templates import filled
from priorwarp.results.stored import REPORT, SUMMARY

_TITLES = {
    "correlation": "Correlation",
    "label_dice": "Label Dice",
    "distance_mm": "Distance (mm)",
    "deformation_mm": "Deformation (mm)",
    "size": "Size",
}


@dataclass(frozen=True, eq=False)
class Cohort:
    folder: Path
    summary: dict[str, Any]

    def _repr_html_(self) -> str:
        return show(self.folder)._repr_html_()

    @property
    def report(self) -> Path:
        return self.folder / REPORT

    @property
    def runs(self) -> dict[str, Path]:
        """The run folder of each subject that has one, by its id."""
        return {row["id"]: self.folder / row["folder"] for row in self.summary["subjects"] if row["status"] != "failed"}

    @property
    def verdict(self) -> str:
        """The worst of the subjects' statuses."""
        statuses = {row["status"] for row in self.summary["subjects"]}
        return next((name for name in ("failed", "doubtful") if name in statuses), "good")

    @property
    def failures(self) -> dict[str, str]:
        return {row["id"]: row["error"] for row in self.summary["subjects"] if row["status"] == "failed"}


def finished(folder: CohortFolder, entries: list[Entry], notes: dict[str, Any], experiment: str) -> Cohort:
    """`entries` are in the order in which to list them."""
    rows: list[dict[str, Any]] = [
        {
            "id": entry.subject.id,
            "status": entry.status,
            "group": entry.subject.group,
            "figures": entry.figures,
            "covariates": entry.subject.covariates,
            "doubts": entry.doubts,
            "error": entry.error,
            "folder": f"subjects/{entry.subject.folder_name}",
        }
        for entry in entries
    ]
    figures = {name: title for name, title in _TITLES.items() if any(name in row["figures"] for row in rows)}
    covariates = list(rows[0]["covariates"])
    own = ["id", "status", "group", *figures, "notes", "folder"]
    header = [*own[:3], *(f"covariate_{name}" if name in own else name for name in covariates), *own[3:]]
    with (
        folder.writing(TABLE) as staged,
        staged.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        table = csv.writer(file)
        table.writerow(map(text_cell, header))
        for row in rows:
            texts = [row["id"], row["status"], row["group"], *row["covariates"].values()]
            numbers = [f"{row['figures'][name]:.4g}" if name in row["figures"] else "" for name in figures]
            table.writerow(map(text_cell, [*texts, *numbers, row["error"] or " ".join(row["doubts"]), row["folder"]]))
    summary = {"format": FORMAT, "format_version": FORMAT_VERSION, **notes, "subjects": rows}
    links = [quote(f"{row['folder']}/{REPORT}") for row in rows]
    shown = {"summary": summary, "figures": figures, "covariates": covariates, "links": links, "experiment": experiment}
    folder.write_text(REPORT, filled("cohort", warnings=notes["warnings"], **shown))
    folder.write_text(SUMMARY, json.dumps(summary, indent=1, allow_nan=False) + "\n")
    return Cohort(folder.path, summary)
