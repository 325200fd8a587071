"""What a worker does for one subject."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from priorwarp.cohorts.roster import Subject
from priorwarp.errors import InputError
from priorwarp.experiment.document import Document
from priorwarp.experiment.inputs import leaves
from priorwarp.experiment.kinds import is_mesh
from priorwarp.experiment.loading import validated
from priorwarp.experiment.schema import Experiment
from priorwarp.files.images import read_image
from priorwarp.files.staging import staged_file
from priorwarp.geometry.image import Image
from priorwarp.geometry.mesh import Mesh
from priorwarp.identity import digest, file_digest
from priorwarp.models.shapes import read_shape
from priorwarp.results.carry import apply
from priorwarp.results.stored import Run, read_summary
from priorwarp.runner import run

KEY, LABELS = ".cohort-key", "carried_labels.nii.gz"


def read(path: Path, header: str) -> Image | Mesh:
    return read_shape(path, str(path)) if is_mesh(path) else read_image(path, header)


def fingerprint(path: Path, header: str) -> str:
    """Of the data, which a header and its file of voxels hold between them. A new name or date changes nothing."""
    data = read(path, header)
    return digest(data.points, data.cells) if isinstance(data, Mesh) else digest(data.data, data.affine)


def settings_key(description: dict[str, Any]) -> str:
    """Of a described experiment, with the contents of the files that it names and without its threads."""
    description = description | {"backend": description["backend"]["type"]}
    for _, holder, key in list(leaves(description)):
        if isinstance(holder[key], Path):
            path = holder[key]
            is_header = path.is_dir() or path.suffix.lower() in (".mhd", ".nhdr", ".hdr")
            holder[key] = fingerprint(path, "itk") if is_header else file_digest(path)
    return digest(description)


def is_current(folder: Path, key: str) -> bool:
    """Whether a finished run's folder is whole, and was made from the same data and settings."""
    summary = read_summary(folder)
    is_whole = summary is not None and all((folder / name).is_file() for name in [*summary["files"], KEY])
    return is_whole and (folder / KEY).read_text(encoding="utf-8") == key


@contextlib.contextmanager
def keyed(folder: Path, key: str) -> Iterator[None]:
    """About the making of a run. No key stands beside a run that it is not of, however that ends."""
    (folder / KEY).unlink(missing_ok=True)
    yield
    with staged_file(folder / KEY, overwrite=True) as staged:
        staged.write_text(key, encoding="utf-8")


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
