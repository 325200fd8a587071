"""Adding a kernel's covariance to a model's, so that it reaches shapes that its few subjects do not span."""

import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pydantic

from priorwarp.errors import ExperimentError
from priorwarp.experiment.document import Document
from priorwarp.experiment.loading import explain
from priorwarp.geometry.grid import Grid
from priorwarp.geometry.image import Space
from priorwarp.inference.pyramid import Scales
from priorwarp.interfaces.backend import Backend
from priorwarp.interfaces.kernel import Kernel
from priorwarp.models.cohort import check_memory
from priorwarp.models.linear import principal
from priorwarp.models.model import StatisticalModel
from priorwarp.models.storage import check_model_target, read_model
from priorwarp.process import TOLERANCE, Process
from priorwarp.warning import warn

log = logging.getLogger(__name__)

MOST_MODES = 300
"""Of the kernel, unless a rank is asked for."""


def _kernel(source: Any) -> Kernel:
    document = Document.parse(source, "kernel", lines=False) if isinstance(source, str) else Document(source)
    try:
        return Kernel.build(document.data)
    except pydantic.ValidationError as failure:
        raise ExperimentError(explain(failure, document)) from None


def _stacked_modes(model: StatisticalModel, kernel: Kernel, rank: int | None, tolerance: float) -> np.ndarray:
    """The model's modes and then the kernel's, at the model's points."""
    domain = model.reference.grid if isinstance(model.reference, Space) else model.points
    box = (
        domain
        if isinstance(domain, Grid)
        else Grid.around(domain, np.eye(model.dim) * np.ptp(domain, axis=0).max() / 64)
    )
    kernel = kernel.resolved(Scales.of(box))
    remedy = "Pass a smaller --rank, or give the kernel to the statistical_model prior, which needs no stored modes."
    with Backend.build("cpu").start() as device:
        process = Process.of(kernel, domain, rank=rank, tolerance=tolerance, device=device)
        if rank is None and process.rank > MOST_MODES:
            process = process.truncated(MOST_MODES)
        check_memory(2 * (model.rank + process.rank), model.offsets.size, remedy)
        outcome = f"The kernel's {process.rank} modes leave out {(left_out := process.left_out):.1%} of its variance."
        if rank is None and left_out > 2 * tolerance:
            warn(f"{outcome} Pass a larger --rank, or make it smoother or longer.")
        else:
            log.info("%s", outcome)
        if isinstance(domain, Grid):
            basis = process.factor.on(domain, device)
        else:
            basis = process.factor.at(domain, Grid.around(domain, np.eye(model.dim)), device)
        rows = np.empty((model.rank + process.rank, *model.offsets.shape), dtype=np.float32)
        rows[: model.rank] = model.modes
        for row, unit in zip(rows[model.rank :], np.eye(process.rank), strict=True):
            row[:] = device.to_host(basis.apply(device.asarray(unit))).reshape(row.shape)
    return rows


def augment_model(
    model: StatisticalModel | str | os.PathLike[str],
    kernel: Any,
    output: str | os.PathLike[str] | None = None,
    *,
    rank: int | None = None,
    tolerance: float = TOLERANCE,
    overwrite: bool = False,
) -> StatisticalModel:
    """The model with the same mean, whose covariance is the sum of this one's and a kernel's.

    `kernel` is a `Kernel`, a mapping or YAML text. It adds its `rank` leading modes or, without one, all but
    `tolerance` of its variance, in 300 modes at most. The result's modes are the sum's principal ones.
    """
    if output is not None:
        check_model_target(Path(output), overwrite)
    kernel, model = _kernel(kernel), read_model(model)
    rows = _stacked_modes(model, kernel, rank, tolerance)
    basis, variances = principal(rows, np.eye(len(rows)))
    model = replace(model, basis=basis, variances=variances, name="the model" if output is None else str(output))
    if output is not None:
        model.save(output, overwrite=overwrite)
    return model
