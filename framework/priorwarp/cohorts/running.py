"""Running a cohort from its roster to its folder. `register_cohort` only fills in an experiment."""

import collections
import contextlib
import os
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from priorwarp import warning
from priorwarp.cohorts import tasks, template, workers
from priorwarp.cohorts.doubts import Entry, majority, ranked
from priorwarp.cohorts.folder import LABELS, CohortFolder
from priorwarp.cohorts.outcome import Cohort, finished
from priorwarp.cohorts.regions import check_regions, find_regions
from priorwarp.cohorts.roster import read_roster
from priorwarp.cohorts.schema import CohortExperiment
from priorwarp.cohorts.tasks import Recipe
from priorwarp.cohorts.workers import Failure, Workers
from priorwarp.errors import InputError, OutputError, PriorwarpError
from priorwarp.experiment.inputs import BYTES_PER_FIXED_VOXEL, input_files
from priorwarp.experiment.keys import fingerprint, read
from priorwarp.experiment.kinds import is_mesh
from priorwarp.experiment.loading import Overrides, load_experiment, to_yaml
from priorwarp.files.images import write_image
from priorwarp.files.meshes import write_mesh
from priorwarp.geometry.image import Image
from priorwarp.geometry.mesh import Mesh
from priorwarp.identity import digest
from priorwarp.interfaces.drawing import PosteriorSampler
from priorwarp.progress import Progress

_WORKER_BYTES = 4e8
_BYTES_TO_DRAW = 120
"""For each voxel."""


def _first_readable(entries: list[Entry], header: str) -> tuple[Path, Image | Mesh]:
    errors = []
    for entry in entries:
        try:
            return entry.subject.path, read(entry.subject.path, header)
        except PriorwarpError as error:
            errors.append(error)
    raise InputError(f"No subject can be read. The first: {errors[0]}")


def _save(data: Image | Mesh, path: Path) -> None:
    write_mesh(data, path) if isinstance(data, Mesh) else write_image(data, path)


class _Job:
    def __init__(
        self, experiment: CohortExperiment, folder: CohortFolder, recipe: Recipe, pool: Workers, progress: Progress
    ):
        self.experiment, self.folder, self.pool, self.progress = experiment, folder, pool, progress
        self.recipe = replace(recipe, threads=pool.threads)
        self.prints: dict[Entry, str] = {}
        """Of the data of the subjects that have not failed."""

    def survey(self, entries: list[Entry]) -> None:
        with self.progress.task("Reading") as advance:
            jobs = [(entry.subject, self.recipe.header) for entry in entries]
            for entry, found in zip(entries, self.pool.each(tasks.survey, jobs, advance), strict=True):
                if isinstance(found, Failure):
                    entry.error = found.message
                else:
                    self.prints[entry] = found
        for print_, count in collections.Counter(self.prints.values()).items():
            if count > 1:
                same = [entry.subject.id for entry, own in self.prints.items() if own == print_]
                warning.warn(f"These subjects have identical data: {', '.join(same)}.")

    def _shares(self, found: Iterable[Any], members: list[str]) -> Iterator[template.Share]:
        for own, each in zip(self.prints.values(), found, strict=True):
            if not isinstance(each, Failure):
                members.append(own)
                yield each

    def built(self, start: Path) -> tuple[Path, int]:
        """With the number of subjects that it is the mean of. One that most of them went into already is kept."""
        name = "template.vtk" if is_mesh(start) else "template.nii.gz"
        path, prints = self.folder.path / name, set(self.prints.values())
        key = digest(self.recipe.key(start, uncertainty=False), self.experiment.rounds)
        earlier, *members = self.folder.notes.pop("template", [None])
        if not (path.is_file() and earlier == key and 2 * len(prints & set(members)) >= len(prints | set(members))):
            self.folder.retire(name)
            for number in range(1, self.experiment.rounds + 1):
                with self.progress.task(f"Template {number} of {self.experiment.rounds}") as advance:
                    jobs = [(entry.subject, start, self.recipe) for entry in self.prints]
                    shares = self._shares(self.pool.each(template.share, jobs, advance), members := [])
                    mean = template.averaged(read(start, self.recipe.header), shares)
                with self.folder.writing(name) as staged:
                    _save(mean, staged)
                start = path
        self.folder.note("template", [key, *members])
        return path, len(members)

    def register(self, fixed: Path) -> int:
        """How many had to be registered. Each one's print becomes its run's key."""
        common, made = (self.recipe.key(fixed), fingerprint(fixed, self.recipe.header)), 0
        self.prints = {entry: digest(own, *common) for entry, own in self.prints.items()}
        runs = {entry: self.folder.path / "subjects" / entry.subject.folder_name for entry in self.prints}
        with self.progress.task("Registering") as advance:
            jobs = [(entry.subject, fixed, self.recipe, run, self.prints[entry]) for entry, run in runs.items()]
            for entry, found in zip(runs, self.pool.each(tasks.register, jobs, advance), strict=True):
                if isinstance(found, Failure):
                    entry.error = found.message
                    del self.prints[entry]
                else:
                    entry.note(found[0])
                    made += found[1]
        self.folder.keep_only(runs[entry] for entry in self.prints)
        carried = {entry: path for entry in self.prints if (path := runs[entry] / tasks.LABELS).is_file()}
        if carried:
            labels, scores = majority(list(carried.values()))
            with self.folder.writing(LABELS) as staged:
                write_image(labels, staged)
            for entry, score in zip(carried, scores, strict=True):
                entry.figures["label_dice"] = score
        return made


def _record(folder: CohortFolder, experiment: CohortExperiment) -> str:
    """A file that says the same already stays as it is, with any comments."""
    text, path = to_yaml(experiment.describe()), folder.path / "experiment.yaml"
    with contextlib.suppress(PriorwarpError):
        if load_experiment(path) == experiment:
            return text
    folder.write_text(path.name, text)
    return text


def run_cohort(experiment: CohortExperiment, output: Path | None, progress: bool) -> Cohort:
    if output is None:
        raise OutputError("A cohort needs a folder for its runs.")
    began, folder, steps = time.perf_counter(), CohortFolder(output.absolute()), Progress(progress)
    with warning.collecting() as warnings:
        entries = [Entry(subject) for subject in read_roster(experiment.subjects, output)]
        recipe, given = Recipe(experiment.registration, experiment.base), experiment.template
        start, data = (given, read(given, recipe.header)) if given else _first_readable(entries, recipe.header)
        if unlike := [entry.subject.path for entry in entries if is_mesh(entry.subject.path) != is_mesh(start)]:
            raise InputError(f"{start} and {unlike[0]}: expected all images, or all meshes.")
        subjects, registration = [entry.subject for entry in entries], recipe.experiment(start, start)
        files = [path for subject in subjects for path in (subject.path, subject.labels) if path]
        folder.check_inputs([*experiment.subjects, *files, *input_files(registration)])
        wants_regions = check_regions(experiment, registration, subjects, folder)
        draws = registration.uncertainty or isinstance(registration.sampler, PosteriorSampler)
        each = BYTES_PER_FIXED_VOXEL + (_BYTES_TO_DRAW if draws else 0)
        need = _WORKER_BYTES + (0 if isinstance(data, Mesh) else each * data.data.size)
        with workers.started(experiment.scheduler, experiment.workers, len(entries), need) as pool:
            folder.spare_other_defaults(given)
            folder.begin()
            text = _record(folder, experiment)
            job = _Job(experiment, folder, recipe, pool, steps)
            job.survey(entries)
            fixed, members = (given, 0) if given else job.built(start)
            made = job.register(fixed)
        regions, keys = None, {entry.subject: key for entry, key in job.prints.items()}
        if wants_regions:
            try:
                regions = find_regions(experiment, folder.path, fixed, keys, progress)
            except PriorwarpError as error:
                regions = {"error": str(error)}
                warning.warn(f"There are no regions: {error}")
        if regions is None or "error" in regions:
            folder.set_aside(folder.path / "regions", "is not of the cohort as it is now")
        steps.seconds["total"] = round(time.perf_counter() - began, 3)
        notes = {"template": {"path": str(fixed), "built_from": members}, "registered": made, "regions": regions}
        done = finished(folder, ranked(entries), notes | {"warnings": warnings, "seconds": steps.seconds}, text)
    folder.end()
    return done


def register_cohort(
    subjects: Any,
    output: str | os.PathLike[str],
    *,
    overrides: Overrides = (),
    progress: bool = False,
    **settings: Any,
) -> Cohort:
    """Register every subject to one template and, for images, find the regions that move as one.

    `subjects` is a table, or folders, patterns and files. `settings` are any of the cohort experiment's keys.
    Run again on the same folder, it does only what is missing or has changed. The rest are as for `run`.
    Workers import the calling script, so call it under `if __name__ == "__main__":`.
    """
    experiment = load_experiment({"subjects": subjects, **settings}, overrides)
    assert isinstance(experiment, CohortExperiment)
    return run_cohort(experiment, Path(output), progress)
