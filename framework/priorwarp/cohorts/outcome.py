"""A finished cohort, and its page and tables."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from priorwarp.cohorts.doubts import Entry
from priorwarp.cohorts.folder import FORMAT, FORMAT_VERSION, CohortFolder
from priorwarp.files.tables import write_table
from priorwarp.report.notebook import show
from priorwarp.report.templates import filled
from priorwarp.results.batch import TABLE, worst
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
        return worst(row["status"] for row in self.summary["subjects"])

    @property
    def failures(self) -> dict[str, str]:
        return {row["id"]: row["error"] for row in self.summary["subjects"] if row["status"] == "failed"}


def _columns(rows: list[dict[str, Any]], figures: Iterable[str], covariates: list[str]) -> dict[str, list[Any]]:
    first = {name: [row[name] for row in rows] for name in ("id", "status", "group")}
    last = {name: [f"{row['figures'][name]:.4g}" if name in row["figures"] else "" for row in rows] for name in figures}
    last["notes"] = [row["error"] or " ".join(row["doubts"]) for row in rows]
    last["folder"] = [row["folder"] for row in rows]
    for name in covariates:
        title = name
        while title in first or title in last or (title != name and title in covariates):
            title = f"covariate_{title}"
        first[title] = [row["covariates"][name] for row in rows]
    return first | last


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
    with folder.writing(TABLE) as staged:
        write_table(staged, _columns(rows, figures, covariates))
    summary = {"format": FORMAT, "format_version": FORMAT_VERSION, **notes, "subjects": rows}
    links = [quote(f"{row['folder']}/{REPORT}") for row in rows]
    shown = {"summary": summary, "figures": figures, "covariates": covariates, "links": links, "experiment": experiment}
    folder.write_text(REPORT, filled("cohort", warnings=notes["warnings"], **shown))
    folder.write_text(SUMMARY, json.dumps(summary, indent=1, allow_nan=False) + "\n")
    return Cohort(folder.path, summary)
