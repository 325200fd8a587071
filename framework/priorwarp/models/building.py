"""Building a model from subjects, by principal component analysis."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from priorwarp.errors import InputError
from priorwarp.geometry.image import Space
from priorwarp.models import cohort, shapes
from priorwarp.models.linear import principal, squares
from priorwarp.models.model import StatisticalModel
from priorwarp.models.storage import check_model_target
from priorwarp.progress import Progress


def _principal_model(found: cohort.Cohort) -> StatisticalModel:
    """Centres the cohort's vectors in place."""
    vectors, (count, _, points) = found.vectors, found.vectors.shape
    mean = vectors.mean(axis=0, dtype=float).astype(np.float32)
    vectors -= mean
    reference = found.reference
    size = reference.grid.spacing.min() if isinstance(reference, Space) else np.ptp(reference.points, axis=0).max()
    if np.sqrt(squares(vectors).mean() / points) < 1e-6 * size:
        after = "" if found.alignment == "none" else f" after {found.alignment} alignment"
        raise InputError(f"The {count} subjects are all the same{after}, so there is no variation to model.")
    # Centring again, exactly, keeps the mean's rounding error from becoming a mode.
    basis, variances = principal(vectors, (np.eye(count) - 1 / count) / np.sqrt(count - 1))
    return StatisticalModel(reference, mean, basis, variances, found.kind, found.alignment)


def build_model(
    subjects: Any,
    output: str | os.PathLike[str] | None = None,
    *,
    kind: str | None = None,
    alignment: str | None = None,
    convention: str | None = None,
    spacing: float | None = None,
    rank: int | None = None,
    variance: float | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> StatisticalModel:
    """The mean and the principal modes of shapes in correspondence, or of fields and runs in one fixed space.

    Shapes are files, `Mesh`, `Points` or arrays (n, dim); fields are files, `VectorField`, `Run` or run folders.
    `alignment` is "none", "rigid" or "similarity": by default rigid for shapes, and none for fields. For fields, `kind`
    is "displacement" or "velocity", `convention` is as for `read_field`, and `spacing` coarsens the grid, in mm.
    The model keeps at most `rank` modes, and no more than explain the share `variance`. `output` is an .h5 file.
    """
    cohort.check_choice("kind", kind, cohort.KINDS)
    cohort.check_choice("alignment", alignment, cohort.ALIGNMENTS)
    for key, value, most in (("rank", rank, np.inf), ("spacing", spacing, np.inf), ("variance", variance, 1)):
        if value is not None and not 0 < value <= most:
            raise InputError(f"{key}: expected a number above 0{' and at most 1' * (most == 1)}, found {value}.")
    if output is not None:
        check_model_target(Path(output), overwrite)
    sources, names = cohort.listed(subjects)
    if len(sources) < 2:
        raise InputError(f"A model needs at least two subjects, and found {len(sources)}.")
    with Progress(progress).task("Reading") as advance:
        if not shapes.is_shape(sources[0]):
            found = cohort.gather_fields(sources, names, alignment or "none", advance, kind, convention, spacing)
        elif kind or convention or spacing:
            raise InputError(f"{names[0]} is a shape, and kind, convention and spacing apply only to fields.")
        else:
            found = cohort.gather_shapes(sources, names, alignment or "rigid", advance)
    model = _principal_model(found)
    shares = np.cumsum(model.variances) / model.variances.sum()
    model = model.truncated(min(rank or model.rank, int(np.searchsorted(shares, variance or 1)) + 1))
    if output is None:
        return model
    model.save(output, overwrite=overwrite)
    return replace(model, name=str(output))
