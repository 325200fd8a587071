"""From a cohort's velocities to its regions."""

import collections
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from priorwarp.cohorts.folder import CohortFolder
from priorwarp.cohorts.roster import Subject
from priorwarp.cohorts.schema import CohortExperiment
from priorwarp.errors import ExperimentError, InputError, nearest
from priorwarp.experiment.document import Document
from priorwarp.experiment.inputs import input_files
from priorwarp.experiment.keys import is_current, keyed, settings_key
from priorwarp.experiment.kinds import is_mesh
from priorwarp.experiment.loading import validated
from priorwarp.experiment.schema import Experiment
from priorwarp.files.images import read_image
from priorwarp.geometry.image import Image
from priorwarp.identity import digest
from priorwarp.regions.running import run_parcellation
from priorwarp.regions.schema import RegionExperiment
from priorwarp.regions.subjects import groups_of
from priorwarp.results.stored import read_summary
from priorwarp.warning import warn

BACKGROUND = 0.05
"""Of the template's range."""


def _experiment(cohort: CohortExperiment, **keys: Any) -> RegionExperiment:
    given = cohort.regions if isinstance(cohort.regions, dict) else {}
    experiment = validated(Document({"kind": "velocity", **keys, **given}), cohort.base)
    assert isinstance(experiment, RegionExperiment)
    return experiment


def _groups(subjects: Sequence[Subject]) -> tuple[str, ...] | None:
    """Those that can be compared."""
    sizes = collections.Counter(subject.group for subject in subjects if subject.group)
    groups = tuple(subject.group if sizes[subject.group] > 1 else "" for subject in subjects)
    if lone := [name for name, size in sizes.items() if size == 1]:
        hint = nearest(lone[0], sizes.keys() - lone, cutoff=0.6)
        warn(f"The group '{lone[0]}' has only one subject, and is not compared.{hint}")
    if (count := len(set(groups) - {""})) < 2 and sizes:
        warn("There are not two groups of two or more subjects, so nothing is compared.")
    return groups if count > 1 else None


def check_regions(
    cohort: CohortExperiment, registration: Experiment, subjects: Sequence[Subject], folder: CohortFolder
) -> bool:
    """Whether there are to be regions. What would stop them is refused now, before the registrations."""
    has_velocities = registration.prior is not None and registration.transform.is_flow
    if isinstance(cohort.regions, dict) and not has_velocities:
        raise ExperimentError("regions: they need velocities. Give the registration a prior and `transform: velocity`.")
    if cohort.regions is False or not has_velocities:
        return False
    folder.check_inputs(input_files(_experiment(cohort, fields=[registration.fixed] * len(subjects))))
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
    subjects, output = sorted(keys, key=lambda subject: subject.id), folder / "regions"
    shown: dict[str, Any] = {"header": cohort.registration.get("header", "itk")}
    if not is_mesh(template):
        shown |= {"template": template, "mask": _foreground(read_image(template, shown["header"]))}
    fields = [folder / "subjects" / subject.folder_name / "velocity.nii.gz" for subject in subjects]
    experiment = _experiment(cohort, fields=fields, ids=[s.id for s in subjects], groups=_groups(subjects), **shown)
    key = digest(settings_key(experiment.describe() | {"fields": None}), *map(keys.get, subjects))
    if not (is_old := is_current(output, key)):
        with keyed(output, key):
            run_parcellation(experiment, output, True, progress)
    summary = read_summary(output) or {}
    for text in summary["warnings"]:
        warn(text, is_logged=is_old)
    return {"count": summary["regions"], "groups": summary["groups"], "converged": summary["posterior"]["converged"]}
