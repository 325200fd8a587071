"""From a cohort's velocities to its regions."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from priorwarp.cohorts import tasks
from priorwarp.cohorts.roster import Subject
from priorwarp.cohorts.schema import CohortExperiment
from priorwarp.errors import ExperimentError, InputError
from priorwarp.experiment.document import Document
from priorwarp.experiment.kinds import is_mesh
from priorwarp.experiment.loading import validated
from priorwarp.experiment.schema import Experiment
from priorwarp.files.images import read_image, write_image
from priorwarp.geometry.image import Image
from priorwarp.regions.running import run_parcellation
from priorwarp.regions.schema import RegionExperiment
from priorwarp.regions.subjects import groups_of
from priorwarp.results.stored import read_summary

BACKGROUND = 0.05
"""Of the template's range."""


def _experiment(cohort: CohortExperiment, **keys: Any) -> RegionExperiment:
    given = cohort.regions if isinstance(cohort.regions, dict) else {}
    experiment = validated(Document({"kind": "velocity", **keys, **given}), cohort.base)
    assert isinstance(experiment, RegionExperiment)
    return experiment


def _groups(subjects: Sequence[Subject]) -> tuple[str, ...] | None:
    groups = tuple(subject.group for subject in subjects)
    return groups if len(set(groups) - {""}) > 1 else None


def check_regions(cohort: CohortExperiment, registration: Experiment, subjects: Sequence[Subject]) -> bool:
    """Whether there are to be regions. What would stop them is refused now, before the registrations."""
    has_velocities = registration.prior is not None and registration.transform.is_flow
    if isinstance(cohort.regions, dict) and not has_velocities:
        raise ExperimentError("regions: they need velocities. Give the registration a prior and `transform: velocity`.")
    if cohort.regions is False or not has_velocities:
        return False
    _experiment(cohort, fields=[registration.fixed] * len(subjects))
    if groups := _groups(subjects):
        groups_of([subject.id for subject in subjects], groups)
    return True


def _foreground(template: Image) -> Image:
    from scipy.ndimage import binary_fill_holes

    values = np.nan_to_num(template.values)
    low, high = np.quantile(values, [0.001, 0.999])
    inside = binary_fill_holes(values > low + BACKGROUND * (high - low))
    return Image(inside.astype(np.uint8).reshape(template.data.shape), template.affine)


def find_regions(
    cohort: CohortExperiment, folder: Path, template: Path, keys: Mapping[Subject, str], progress: bool
) -> dict[str, Any]:
    """For the cohort's summary. `keys` are those of the subjects' runs."""
    if len(keys) < 2:
        raise InputError("fewer than two subjects were registered.")
    subjects, output, pictures = list(keys), folder / "regions", {}
    if not is_mesh(template):
        image = read_image(template, cohort.registration.get("header", "itk"))
        write_image(_foreground(image), folder / "mask.nii.gz", overwrite=True)
        pictures = {"template": template, "mask": folder / "mask.nii.gz"}
    fields = [folder / "subjects" / subject.folder_name / "velocity.nii.gz" for subject in subjects]
    experiment = _experiment(cohort, fields=fields, ids=[s.id for s in subjects], groups=_groups(subjects), **pictures)
    key = tasks.digest(tasks.settings_key(experiment.describe() | {"fields": None}), *keys.values())
    if not tasks.is_current(output, key):
        (output / tasks.KEY).unlink(missing_ok=True)
        run_parcellation(experiment, output, True, progress)
        (output / tasks.KEY).write_text(key, encoding="utf-8")
    summary = read_summary(output) or {}
    return {"count": summary["regions"], "groups": summary["groups"], "converged": summary["posterior"]["converged"]}
