"""How well a run's map matches held-out labels and landmarks."""

from dataclasses import replace

import numpy as np

from priorwarp.errors import InputError
from priorwarp.files.images import read_image
from priorwarp.geometry.image import Image, Space
from priorwarp.geometry.warp import Warp
from priorwarp.plugin.parameters import check_placed, holding, working_space
from priorwarp.results.resampling import resampled_each
from priorwarp.results.stored import Run
from priorwarp.sweeps.schema import LabelFiles, Score


def read_labels(files: LabelFiles, fixed: Space, moving: Space, header: str) -> tuple[Image, Image]:
    """The two maps, if they can be compared."""
    first, second = (read_image(source, header) for source in (files.fixed, files.moving))
    for image, space in ((first, fixed), (second, moving)):
        if image.space.dim != space.dim:
            raise InputError(f"{image.name} is {image.space.dim}-D, and the registration is {space.dim}-D.")
        if image.data.dtype.kind == "f" and (image.data != np.round(image.data)).any():
            raise InputError(f"{image.name}: expected a label map, of whole numbers.")
    with holding(working_space, fixed):
        check_placed(first.space, first.name)
    if not np.isin(first.data[first.data != 0], second.data[second.data != 0]).any():
        raise InputError(f"{first.name} and {second.name} have no label in common, other than 0.")
    return replace(first, partner=fixed), second


def mean_dice(fixed: np.ndarray, carried: np.ndarray) -> float:
    """Over the labels of `fixed`, other than 0."""
    labels, sizes = np.unique(fixed[fixed != 0], return_counts=True)

    def counts(values: np.ndarray) -> np.ndarray:
        return np.bincount(np.searchsorted(labels, values[np.isin(values, labels)]), minlength=len(labels))

    return float(np.mean(2 * counts(carried[carried == fixed]) / (sizes + counts(carried))))


def scores(run: Run, score: Score, *, is_registered: bool = True) -> dict[str, float]:
    """Without `is_registered`, of the pair as it was given."""
    found = {}
    with run.started() as fitted:
        warp = fitted if is_registered else Warp.of_pose(np.eye(len(run.pose)), run.control, fitted.device)
        if score.labels:
            fixed, moving = read_labels(score.labels, run.fixed, run.moving, run.summary["header"])
            (carried,) = resampled_each([warp], moving, run.moving, fixed.space, "fixed", True)
            found["dice"] = mean_dice(fixed.data, carried)
        if score.landmarks:
            pairs = score.landmarks.pairs(run.fixed, run.moving if "moving" in run.summary["images"] else None)
            misses = np.linalg.norm(warp.to_moving(pairs.fixed) - pairs.moving, axis=1)
            found |= {"mean_mm": float(misses.mean()), "max_mm": float(misses.max())}
    return found
