"""A finished cohort, and its page and tables."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from priorwarp.cohorts.doubts import Entry
from priorwarp.errors import OutputError
from priorwarp.files.staging import staged_file
from priorwarp.files.tables import text_cell
from priorwarp.report.templates import filled
from priorwarp.results.stored import REPORT, SUMMARY

FORMAT, FORMAT_VERSION = "priorwarp-cohort", 1
MARKER = ".cohort"
_TITLES = {
    "correlation": "Correlation",
    "label_dice": "Label Dice",
    "distance_mm": "Distance (mm)",
    "deformation_mm": "Deformation (mm)",
}


@dataclass(frozen=True, eq=False)
class Cohort:
    folder: Path
    summary: dict[str, Any]

    @property
    def report(self) -> Path:
        return self.folder / REPORT

    @property
    def runs(self) -> dict[str, Path]:
        """The run folder of each subject that has one, by its id."""
        return {row["id"]: self.folder / row["folder"] for row in self.summary["subjects"] if row["status"] != "failed"}

    @property
    def failures(self) -> dict[str, str]:
        return {row["id"]: row["error"] for row in self.summary["subjects"] if row["status"] == "failed"}


def check_folder(folder: Path) -> None:
    """A cohort writes into a new or empty folder, or into one that a cohort has written to."""
    try:
        if (folder / MARKER).is_file():
            if (found := (folder / MARKER).read_text(encoding="utf-8")) != f"{FORMAT} {FORMAT_VERSION}":
                raise OutputError(f"{folder} has the format '{found:.40}', which this priorwarp cannot continue.")
        elif folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir()):
            raise OutputError(f"{folder} exists and holds files that are not a cohort's. Choose a new or empty folder.")
    except OSError as error:
        raise OutputError(f"{folder}: cannot be used: {error.strerror}.") from None


def write_text(path: Path, text: str) -> None:
    with staged_file(path, overwrite=True) as staged:
        staged.write_text(text, encoding="utf-8", errors="backslashreplace")


def claim_folder(folder: Path) -> None:
    """Until the cohort is done again, no page or table of an earlier one may pass for it."""
    write_text(folder / MARKER, f"{FORMAT} {FORMAT_VERSION}")
    for name in (SUMMARY, REPORT, "results.csv"):
        (folder / name).unlink(missing_ok=True)


def finished(folder: Path, entries: list[Entry], notes: dict[str, Any], experiment: str) -> Cohort:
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
    with (
        staged_file(folder / "results.csv", overwrite=True) as staged,
        staged.open("w", newline="", encoding="utf-8") as file,
    ):
        table = csv.writer(file)
        table.writerow(map(text_cell, ["id", "status", "group", *covariates, *figures, "notes", "folder"]))
        for row in rows:
            texts = [row["id"], row["status"], row["group"], *row["covariates"].values()]
            numbers = [f"{row['figures'][name]:.4g}" if name in row["figures"] else "" for name in figures]
            table.writerow(map(text_cell, [*texts, *numbers, row["error"] or " ".join(row["doubts"]), row["folder"]]))
    summary = {"format": FORMAT, "format_version": FORMAT_VERSION, **notes, "subjects": rows}
    links = [quote(f"{row['folder']}/{REPORT}") for row in rows]
    shown = {"summary": summary, "figures": figures, "covariates": covariates, "links": links, "experiment": experiment}
    write_text(folder / REPORT, filled("cohort", warnings=notes["warnings"], **shown))
    write_text(folder / SUMMARY, json.dumps(summary, indent=1, allow_nan=False) + "\n")
    return Cohort(folder, summary)
