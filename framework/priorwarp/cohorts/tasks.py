"""What a worker does for one subject."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from priorwarp.cohorts.roster import Subject
from priorwarp.errors import InputError
from priorwarp.experiment.document import Document
from priorwarp.experiment.keys import fingerprint, is_current, keyed, settings_key
from priorwarp.experiment.kinds import is_mesh
from priorwarp.experiment.loading import validated
from priorwarp.experiment.schema import Experiment
from priorwarp.files.images import read_image
from priorwarp.results.carry import apply
from priorwarp.results.stored import Run
from priorwarp.runner import run

LABELS = "carried_labels.nii.gz"


@dataclass(frozen=True)
class Recipe:
    """The registration that every subject gets."""

    keys: dict[str, Any]
    base: Path
    threads: int = 1

    @property
    def header(self) -> str:
        return self.keys.get("header", "itk")

    def experiment(self, template: Path, scan: Path, **changes: Any) -> Experiment:
        document = Document({**self.keys, "fixed": template, "moving": scan, **changes})
        experiment = validated(document, self.base)
        assert isinstance(experiment, Experiment)
        if getattr(experiment.backend, "threads", 1) is None:
            return experiment.replace(backend=experiment.backend.replace(threads=self.threads))
        return experiment

    def for_all(self, template: Path, scan: Path, **changes: Any) -> Experiment:
        """Left open, the grid and the default kernel would follow each subject's own detail."""
        experiment = self.experiment(template, scan, **changes)
        if experiment.pyramid.spacing or is_mesh(template):
            return experiment
        spacing = float(f"{read_image(template, self.header).space.grid.spacing.min():.4g}")
        return experiment.replace(pyramid=experiment.pyramid.replace(spacing=spacing))

    def key(self, template: Path, **changes: Any) -> str:
        description = self.experiment(template, template, **changes).describe()
        return settings_key(description | {"fixed": None, "moving": None})


def survey(subject: Subject, header: str) -> str:
    if subject.labels and not subject.labels.exists():
        raise InputError(f"{subject.labels}: no such file.")
    return fingerprint(subject.path, header)


def register(subject: Subject, template: Path, recipe: Recipe, folder: Path, key: str) -> tuple[dict[str, Any], bool]:
    """The run's summary, and whether it had to be made."""
    if is_new := not is_current(folder, key):
        with keyed(folder, key):
            run(recipe.for_all(template, subject.path), folder, overwrite=True)
    done = Run.open(folder)
    if subject.labels and not is_mesh(template):
        apply(done, subject.labels, to="fixed", labels=True, output=folder / LABELS, overwrite=True)
    else:
        (folder / LABELS).unlink(missing_ok=True)
    return done.summary, is_new
