"""A model's report, and the table of its subjects' coefficients."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from priorwarp import warning
from priorwarp.errors import OutputError
from priorwarp.files.staging import check_free, staged_file
from priorwarp.files.tables import write_table
from priorwarp.models.cohort import listed
from priorwarp.models.measures import DRAWS, ModelMeasures, measure_model
from priorwarp.models.model import StatisticalModel
from priorwarp.models.pictures import DEVIATIONS, mode_pictures
from priorwarp.models.storage import read_model
from priorwarp.report.notebook import framed
from priorwarp.report.templates import filled

_CHART = 300, 170
_SHOWN = 8
"""The page lists this many coefficients of each subject."""


def _ticks(top: float, least: float = 0) -> np.ndarray:
    """Round numbers from 0 to `top` or just beyond."""
    rough = max(top / 5, least) or 1
    step = min(s for s in np.array([1, 2, 5, 10]) * 10.0 ** math.floor(math.log10(rough)) if s >= rough * (1 - 1e-6))
    return step * np.arange(max(math.ceil(top / step - 1e-6), 1) + 1)


def _chart(values: np.ndarray) -> dict[str, Any]:
    """A curve against the number of modes, in SVG coordinates."""
    across, up = _ticks(len(values) - 1, least=1), _ticks(values.max())
    x, y = np.arange(len(values)) * _CHART[0] / across[-1], _CHART[1] * (1 - values / up[-1])
    return {
        "points": " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(x, y, strict=True)),
        "across": [(f"{tick:g}", round(_CHART[0] * tick / across[-1], 1)) for tick in across],
        "up": [(f"{tick:g}", round(_CHART[1] * (1 - tick / up[-1]), 1)) for tick in up],
    }


def _page(model: StatisticalModel, found: ModelMeasures, warnings: list[str], table: str) -> str:
    shares = (share for share in (0.9, 0.95, 0.99) if share <= found.compactness[-1])
    return filled(
        "model",
        axes=_chart,
        model=model,
        found=found,
        generalisation=found.generalisation,
        needed={share: int(np.searchsorted(found.compactness, share)) for share in shares},
        pictures=mode_pictures(model),
        deviations=DEVIATIONS,
        draws=DRAWS,
        shown=min(model.rank, _SHOWN),
        table=table,
        warnings=warnings,
    )


def in_notebook(model: StatisticalModel) -> str:
    return framed(_page(model, measure_model(model), [], ""))


def _write_table(path: Path, found: ModelMeasures) -> None:
    assert found.coefficients is not None and found.residuals is not None
    modes = {f"mode_{k}": column for k, column in enumerate(found.coefficients.T, 1)}
    write_table(path, {"subject": found.subjects, "residual_mm": found.residuals} | modes)


def report_model(
    model: StatisticalModel | str | os.PathLike[str],
    subjects: Any = (),
    *,
    output: str | os.PathLike[str],
    alignment: str | None = None,
    convention: str | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> list[Path]:
    """Write `measure_model`'s findings as one .html page, and any subjects' coefficients as a .csv beside it.

    Returns the paths written.
    """
    page, (sources, _) = Path(output), listed(subjects)
    if page.suffix != ".html":
        raise OutputError(f"{page}: expected a report's name to end in .html.")
    table = page.with_suffix(".csv")
    if any(isinstance(source, str | os.PathLike) and Path(source).resolve() == table.resolve() for source in sources):
        raise OutputError(f"{table} is a subject, and the table of coefficients would replace it. Choose another name.")
    for path in (written := [page, table] if sources else [page]):
        check_free(path, overwrite)
    with warning.collecting() as warnings:
        model = read_model(model)
        found = measure_model(model, sources, alignment=alignment, convention=convention, progress=progress)
    with staged_file(page, overwrite) as staged:
        staged.write_text(_page(model, found, warnings, table.name), encoding="utf-8", errors="backslashreplace")
        if sources:
            _write_table(staged.with_name(table.name), found)
    return written
