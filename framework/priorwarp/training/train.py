"""From labelled scans to an active shape model."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pydantic

from priorwarp.errors import InputError
from priorwarp.experiment.document import Document
from priorwarp.experiment.loading import explain
from priorwarp.experiment.training import FLEXIBILITY, Training
from priorwarp.interfaces.backend import Backend, Device
from priorwarp.models.model import StatisticalModel
from priorwarp.models.storage import check_model_target
from priorwarp.progress import Progress
from priorwarp.training.correspondence import corresponded, silence, typical
from priorwarp.training.learning import appearance_of, shape_model
from priorwarp.training.naming import all_pairs
from priorwarp.training.scans import Scan, read_scan
from priorwarp.warning import collecting, log


def trained(recipe: Training, device: Device, tasks: Progress) -> StatisticalModel:
    if len(pairs := all_pairs(recipe.train)) < 2:
        raise InputError(f"Training needs at least two labelled scans, and found {len(pairs)}.")
    with tasks.task("Outlining") as advance:
        scans: list[Scan] = []
        for number, pair in enumerate(pairs, 1):
            scans.append(read_scan(pair, number, recipe.labels or (), device, scans[0] if scans else None))
            advance(number / len(pairs))
    log.info("Training on %d scans, such as %s with %s.", len(scans), scans[0].name, scans[0].labels_name)
    with tasks.task("Matching") as advance:
        shapes = corresponded(chosen := typical(scans), scans, device, advance)
    with tasks.task("Learning") as advance:
        with silence():
            model = shape_model(shapes, chosen, recipe.flexibility)
        return replace(model, appearance=appearance_of(model, shapes, scans, device, advance))


def train_model(
    scans: Any,
    output: str | os.PathLike[str] | None = None,
    *,
    labels: int | Sequence[int] | None = None,
    flexibility: float = FLEXIBILITY,
    threads: int | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> StatisticalModel:
    """An active shape model: a shape model, with the `appearance` of the images across its surface.

    `scans` is a folder, or a list of folders and files, in which images are paired by name with label maps or closed
    surfaces. The list may also hold pairs (image, label map or surface), as files or in memory.
    Of a label map, `labels` count, or else all but zero. A smooth deformation is added to the cohort's variation, and
    `flexibility` is its standard deviation as a share of the shape's size. `output` is an .h5 file.
    """
    is_many = isinstance(scans, Iterable) and not isinstance(scans, str)
    keys = {"train": list(scans) if is_many else scans, "labels": labels, "flexibility": flexibility}
    try:
        recipe, backend = Training.build(keys), Backend.build({"type": "cpu", "threads": threads})
    except pydantic.ValidationError as failure:
        raise InputError(explain(failure, Document(keys | {"threads": threads}))) from None
    if output is not None:
        check_model_target(Path(output), overwrite)
    # Each image is read twice, and should warn once.
    with backend.start() as device, collecting():
        model = trained(recipe, device, Progress(progress))
    if output is None:
        return model
    model.save(output, overwrite=overwrite)
    return replace(model, name=str(output))
