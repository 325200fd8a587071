"""Checking an experiment without running it: it is validated, and every file that it names is read."""

import contextlib
import typing
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from priorwarp import warning
from priorwarp.cohorts.schema import CohortExperiment
from priorwarp.errors import InputError, PriorwarpError
from priorwarp.experiment.inputs import input_files, read_inputs
from priorwarp.experiment.kinds import is_mesh
from priorwarp.experiment.landmarks import LandmarkFiles
from priorwarp.experiment.loading import Overrides, Source, load_experiment
from priorwarp.experiment.schema import Experiment
from priorwarp.experiment.start import StartFile
from priorwarp.experiment.training import ModelSource, Training
from priorwarp.files.fields import read_field
from priorwarp.files.images import read_image, trusted_header
from priorwarp.geometry.image import Space
from priorwarp.inference.sources import spaces_of
from priorwarp.models.shapes import is_shape, read_shape
from priorwarp.models.storage import read_model
from priorwarp.plugin.component import Settings
from priorwarp.plugin.parameters import (
    FieldFile,
    PlacedImage,
    Vectors,
    check_placed,
    holding,
    vector_function,
    working_space,
)
from priorwarp.regions.schema import RegionExperiment
from priorwarp.regions.subjects import default_ids, groups_of
from priorwarp.results.stored import TRANSFORM, Run
from priorwarp.sweeps.schema import SweepExperiment
from priorwarp.sweeps.scoring import read_labels

Spaces = tuple[Space, Space | None]


@contextlib.contextmanager
def _gathering() -> Iterator[Callable[..., Any]]:
    """Yields a function that calls a check, and keeps its error to be raised with the others."""
    problems: dict[str, None] = {}

    def attempt(check: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return check(*arguments)
        except PriorwarpError as error:
            problems.update(dict.fromkeys(str(error).splitlines()))

    yield attempt
    if problems:
        raise InputError("\n".join(problems))


def _read(source: Any) -> Any:
    return read_shape(source, str(source)) if is_shape(source) else read_image(source)


def _placed(source: Any) -> None:
    image = read_image(source)
    check_placed(image.space, image.name)


def _mentions(hint: Any, part: Any) -> bool:
    return hint == part or any(_mentions(inner, part) for inner in typing.get_args(hint))


def _parts(value: Any, hint: Any, spaces: Spaces | None, attempt: Callable[..., Any]) -> None:
    """Read what components name, as their annotations say. Of a plugin's own kind of file, only that it exists."""
    if isinstance(value, Training):
        from priorwarp.training.naming import all_pairs

        for pair in attempt(all_pairs, value.train) or ():
            for path in (each for each in pair if isinstance(each, Path)):
                attempt(_read, path)
    elif isinstance(value, StartFile) and isinstance(value.file, Path):
        from priorwarp.files.transforms import read_transform

        if value.file.name == TRANSFORM:
            attempt(Run.open, value.file.parent)
        else:
            attempt(read_transform, value.file, value.convention)
    elif isinstance(value, tuple):
        for each in value:
            _parts(each, hint, spaces, attempt)
    elif isinstance(value, Path | FieldFile):
        for kind, read in ((PlacedImage, _placed), (Vectors, vector_function), (ModelSource, read_model)):
            if _mentions(hint, kind):
                attempt(read, value)
    if isinstance(value, LandmarkFiles) and spaces:
        attempt(value.pairs, *spaces)
    if isinstance(value, Settings):
        hints = typing.get_type_hints(type(value), include_extras=True)
        for name in value.parameters():
            _parts(getattr(value, name), hints[name], spaces, attempt)


def _spaces(experiment: Experiment) -> Spaces | None:
    """None where the fixed one is that of a model yet to be trained."""
    if isinstance(experiment.fixed, Training):
        if experiment.moving is not None:
            _read(experiment.moving)
        return None
    images = read_inputs(experiment)
    return spaces_of(images["fixed"], images.get("moving"), 1.0)


def _pair(experiment: Experiment) -> Spaces | None:
    with holding(trusted_header, experiment.header), _gathering() as attempt:
        spaces = attempt(_spaces, experiment)
        with holding(working_space, spaces and spaces[0]):
            _parts(experiment, None, spaces, attempt)
    return spaces


def _parcellation(experiment: RegionExperiment) -> None:
    with holding(trusted_header, experiment.header), _gathering() as attempt:
        for source in experiment.fields:
            attempt(read_field, source, experiment.convention)
        for image in (each for each in (experiment.mask, experiment.template) if each is not None):
            attempt(read_image, image)
        if experiment.groups is not None:
            attempt(groups_of, experiment.ids or default_ids(experiment.fields), experiment.groups)


def _cohort(experiment: CohortExperiment, output: Path) -> int:
    from priorwarp.cohorts.folder import CohortFolder
    from priorwarp.cohorts.regions import check_regions
    from priorwarp.cohorts.roster import read_roster
    from priorwarp.cohorts.tasks import Recipe
    from priorwarp.experiment.keys import read

    subjects, recipe = read_roster(experiment.subjects, output), Recipe(experiment.registration, experiment.base)
    start = experiment.template or subjects[0].path
    if unlike := [subject.path for subject in subjects if is_mesh(subject.path) != is_mesh(start)]:
        raise InputError(f"{start} and {unlike[0]}: expected all images, or all meshes.")
    with _gathering() as attempt:
        for path in (path for subject in subjects for path in (subject.path, subject.labels) if path):
            attempt(read, path, recipe.header)
        if start.exists() and (registration := attempt(recipe.experiment, start, start)):
            attempt(_pair, registration)
            attempt(check_regions, experiment, registration, subjects, CohortFolder(output))
    return len(subjects)


def check_sweep(sweep: SweepExperiment) -> None:
    """Each set of files that its combinations name, and the files that score them."""
    score, distinct = sweep.score, {(*input_files(each), each.header): each for _, each in sweep.combinations}
    with _gathering() as attempt:
        for each in distinct.values():
            if (spaces := attempt(_pair, each)) and score.labels:
                attempt(read_labels, score.labels, spaces[0], spaces[1] or spaces[0], each.header)
            if spaces and score.landmarks:
                attempt(score.landmarks.pairs, *spaces)
    seen = {path.resolve() for each in distinct.values() for path in input_files(each)}
    for path in (path for path in input_files(score) if path.resolve() in seen):
        warning.warn(f"{path} is not held out: the registration uses it too, so its score is too good.")


def check_experiment(experiment: Source, overrides: Overrides = ()) -> str:
    """Validate an experiment of any kind and read its files, without running it. Returns what it is, in words.

    The error names every file that cannot be used. The arguments are as for `load_experiment`.
    """
    loaded = load_experiment(experiment, overrides)
    with warning.collecting():
        if isinstance(loaded, CohortExperiment):
            stem = Path(experiment).stem if isinstance(experiment, str | Path) else "cohort"
            return f"a cohort of {_cohort(loaded, Path(f'{stem}-run'))} subjects"
        if isinstance(loaded, RegionExperiment):
            _parcellation(loaded)
            return f"a parcellation of {len(loaded.fields)} fields"
        if isinstance(loaded, SweepExperiment):
            check_sweep(loaded)
            return f"a sweep of {len(loaded.combinations)} combinations"
        spaces = _pair(loaded)
    return f"a {spaces[0].dim}-D registration" if spaces else "a registration, after training"
