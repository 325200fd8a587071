"""Running a cohort from its roster to its folder. `register_cohort` only fills in an experiment."""

import collections
import json
import math
import os
import shutil
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from priorwarp import warning
from priorwarp.cohorts import tasks, template, workers
from priorwarp.cohorts.doubts import Entry, majority, ranked
from priorwarp.cohorts.outcome import Cohort, check_folder, claim_folder, finished, write_text
from priorwarp.cohorts.regions import check_regions, find_regions
from priorwarp.cohorts.roster import read_roster
from priorwarp.cohorts.schema import CohortExperiment
from priorwarp.cohorts.tasks import Recipe
from priorwarp.cohorts.workers import Failure, Workers
from priorwarp.errors import InputError, OutputError, PriorwarpError
from priorwarp.experiment.inputs import BYTES_PER_FIXED_VOXEL
from priorwarp.experiment.kinds import is_mesh
from priorwarp.experiment.loading import Overrides, load_experiment, to_yaml
from priorwarp.files.images import write_image
from priorwarp.files.meshes import write_mesh
from priorwarp.geometry.image import Image
from priorwarp.geometry.mesh import Mesh
from priorwarp.progress import Progress

_WORKER_BYTES = 4e8


def _first_readable(entries: list[Entry], header: str) -> tuple[Path, Image | Mesh]:
    errors = []
    for entry in entries:
        try:
            return entry.subject.path, tasks.read(entry.subject.path, header)
        except PriorwarpError as error:
            errors.append(error)
    raise InputError(f"No subject can be read. The first: {errors[0]}")


def _save(data: Image | Mesh, path: Path) -> None:
    write_mesh(data, path, overwrite=True) if isinstance(data, Mesh) else write_image(data, path, overwrite=True)


class _Job:
    def __init__(self, experiment: CohortExperiment, folder: Path, recipe: Recipe, pool: Workers, progress: Progress):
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

    def template(self, start: Path) -> tuple[Path, int]:
        """With the number of subjects that it is the mean of. One that most of them went into already is kept."""
        path, record = self.folder / f"template{'.vtk' if is_mesh(start) else '.nii.gz'}", self.folder / ".template"
        key, prints = tasks.digest(self.recipe.key(start), self.experiment.rounds), set(self.prints.values())
        if path.is_file() and record.is_file():
            earlier, *members = json.loads(record.read_text(encoding="utf-8"))
            if earlier == key and 2 * len(prints.intersection(members)) >= len(prints.union(members)):
                return path, len(members)
        record.unlink(missing_ok=True)
        for number in range(1, self.experiment.rounds + 1):
            with self.progress.task(f"Template {number} of {self.experiment.rounds}") as advance:
                found = self.pool.each(template.share, [(e.subject, start, self.recipe) for e in self.prints], advance)
                shares = (each for each in found if not isinstance(each, Failure))
                _save(template.averaged(tasks.read(start, self.recipe.header), shares), start := path)
        write_text(record, json.dumps([key, *prints]))
        return path, len(self.prints)

    def register(self, fixed: Path) -> int:
        """How many had to be registered. Each one's print becomes its run's key."""
        common, made = (self.recipe.key(fixed), tasks.fingerprint(fixed, self.recipe.header)), 0
        self.prints = {entry: tasks.digest(own, *common) for entry, own in self.prints.items()}
        runs = {entry: self.folder / "subjects" / entry.subject.folder_name for entry in self.prints}
        with self.progress.task("Registering") as advance:
            jobs = [(entry.subject, fixed, self.recipe, run, self.prints[entry]) for entry, run in runs.items()]
            for entry, found in zip(runs, self.pool.each(tasks.register, jobs, advance), strict=True):
                if isinstance(found, Failure):
                    entry.error = found.message
                    del self.prints[entry]
                else:
                    entry.note(found[0])
                    made += found[1]
        for litter in list(self.folder.glob("subjects/**/.priorwarp-partial-*")):
            shutil.rmtree(litter, ignore_errors=True)
        carried = {entry: path for entry in self.prints if (path := runs[entry] / tasks.LABELS).is_file()}
        if carried:
            labels, scores = majority(list(carried.values()))
            write_image(labels, self.folder / "labels.nii.gz", overwrite=True)
            for entry, score in zip(carried, scores, strict=True):
                entry.figures["label_dice"] = score
        return made


def run_cohort(experiment: CohortExperiment, folder: Path | None, progress: bool) -> Cohort:
    if folder is None:
        raise OutputError("A cohort needs a folder for its runs.")
    began, folder, steps = time.perf_counter(), folder.absolute(), Progress(progress)
    check_folder(folder)
    with warning.collecting() as warnings:
        entries = [Entry(subject) for subject in read_roster(experiment.subjects)]
        recipe, given = Recipe(experiment.registration, experiment.base), experiment.template
        start, data = (given, tasks.read(given, recipe.header)) if given else _first_readable(entries, recipe.header)
        if unlike := [entry.subject.path for entry in entries if is_mesh(entry.subject.path) != is_mesh(start)]:
            raise InputError(f"{start} and {unlike[0]}: expected all images, or all meshes.")
        if isinstance(data, Image):
            recipe = recipe.at_spacing(float(data.space.grid.spacing.min()))
        wants_regions = check_regions(experiment, recipe.experiment(start, start), [e.subject for e in entries])
        need = _WORKER_BYTES + (0 if isinstance(data, Mesh) else BYTES_PER_FIXED_VOXEL * math.prod(data.data.shape))
        with workers.started(experiment.scheduler, experiment.workers, len(entries), need) as pool:
            claim_folder(folder)
            write_text(folder / "experiment.yaml", text := to_yaml(experiment.describe()))
            job = _Job(experiment, folder, recipe, pool, steps)
            job.survey(entries)
            fixed, members = (given, 0) if given else job.template(start)
            made = job.register(fixed)
        regions, keys = None, {entry.subject: key for entry, key in job.prints.items()}
        if wants_regions:
            try:
                regions = find_regions(experiment, folder, fixed, keys, progress)
            except PriorwarpError as error:
                regions = {"error": str(error)}
                warning.warn(f"There are no regions: {error}")
        steps.seconds["total"] = round(time.perf_counter() - began, 3)
        notes = {"template": {"path": str(fixed), "built_from": members}, "registered": made, "regions": regions}
        return finished(folder, ranked(entries), notes | {"warnings": warnings, "seconds": steps.seconds}, text)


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
