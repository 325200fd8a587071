"""Results in a notebook. A page is shown in a frame of its own, so that neither's styles touch the other."""

import html
import json
import os
from dataclasses import dataclass
from pathlib import Path

from priorwarp.errors import InputError

# A notebook cannot follow a page's relative links.
_UNLINKED = "<style>a { pointer-events: none; color: inherit; text-decoration: none; } body { margin: 0; }</style>"


def framed(page: str) -> str:
    height = 720 if "<svg" in page else min(720, 170 + 32 * page.count("<tr"))
    source = html.escape(page.replace("</head>", _UNLINKED + "</head>", 1))
    style = f"width: 100%; height: {height}px; border: 1px solid #ccc; resize: vertical"
    return f'<iframe sandbox="allow-same-origin" title="priorwarp" style="{style}" srcdoc="{source}"></iframe>'


@dataclass(frozen=True)
class Reports:
    paths: tuple[Path, ...]

    def _repr_html_(self) -> str:
        return "".join(framed(path.read_text(encoding="utf-8")) for path in self.paths)


def show(folder: str | os.PathLike[str]) -> Reports:
    """The report in any finished result's folder, for a notebook to display.

    A sweep's is followed by its best run's, and a cohort's by its regions' and its worst subject's.
    """
    folder = Path(folder)
    try:
        summary = json.loads((folder / "summary.json").read_text(encoding="utf-8"))
        job = summary["format"]
        (folder / "report.html").stat()
    except (OSError, ValueError, LookupError, TypeError):
        raise InputError(f"{folder}: expected a finished result's folder, with summary.json and report.html.") from None
    rows = summary.get({"priorwarp-cohort": "subjects", "priorwarp-sweep": "rows"}.get(job), ())
    parts = [".", "regions", *[row["folder"] for row in rows if not row["error"]][:1]]
    return Reports(tuple(path for part in parts if (path := folder / part / "report.html").is_file()))
