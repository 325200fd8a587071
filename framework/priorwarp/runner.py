"""Running an experiment from its images to its folder. `register` only fills in an experiment."""

import contextlib
import functools
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from priorwarp import warning
from priorwarp.cohorts.schema import CohortExperiment
from priorwarp.errors import ExperimentError
from priorwarp.experiment.footprint import check_footprint
from priorwarp.experiment.inputs import input_files, pyramid_of, read_inputs
from priorwarp.experiment.kinds import is_mesh
from priorwarp.experiment.loading import Overrides, Source, load_experiment, read_experiment, validated
from priorwarp.experiment.schema import Experiment
from priorwarp.experiment.training import Training, with_models
from priorwarp.experiment.uncertainty import checkpoints_of, suitable_sampler
from priorwarp.files.images import read_image, trusted_header
from priorwarp.geometry.image import Image
from priorwarp.inference.alignment import align
from priorwarp.inference.exploring import explore
from priorwarp.inference.fit import fit
from priorwarp.inference.model import Model
from priorwarp.inference.pyramid import Pyramid
from priorwarp.inference.survey import Survey
from priorwarp.interfaces.backend import Device
from priorwarp.interfaces.drawing import PosteriorSampler
from priorwarp.plugin.parameters import holding, working_space
from priorwarp.progress import Progress
from priorwarp.regions.schema import RegionExperiment
from priorwarp.report.glance import with_pictures
from priorwarp.results.export import write_results, write_summary
from priorwarp.results.folder import check_target, staged_folder
from priorwarp.results.outcome import Outcome
from priorwarp.results.stored import Run
from priorwarp.sweeps.schema import SweepExperiment

if TYPE_CHECKING:
    from priorwarp.cohorts.outcome import Cohort
    from priorwarp.regions.outcome import Parcellation
    from priorwarp.sweeps.outcome import Sweep


def _unmasked(images: dict[str, Image], pyramid: Pyramid) -> Pyramid | None:
    """The pair without those masks that hide most of their image, if there are any."""
    layers = zip(("fixed_mask", "moving_mask"), pyramid.originals, strict=True)
    small = [key for key, layer in layers if key in images and layer.usable < layer.grid.size / 2]
    kept = {key: image for key, image in images.items() if key not in small}
    return pyramid_of(kept, pyramid.settings, pyramid.device) if small else None


@contextlib.contextmanager
def started(experiment: Experiment | RegionExperiment) -> Iterator[tuple[Device, list[str]]]:
    """The experiment's back end, and the list in which its warnings gather."""
    with (
        holding(trusted_header, experiment.header),
        warning.collecting() as warnings,
        experiment.backend.start() as device,
    ):
        yield device, warnings


def _trained(experiment: Experiment, device: Device, tasks: Progress, recipe: Training) -> Any:
    from priorwarp.training.train import trained

    if experiment.moving is not None and not is_mesh(experiment.moving):
        read_image(experiment.moving)  # A damaged file is better found before the training than after.
    return trained(recipe, device, tasks)


def bound(experiment: Experiment, device: Device, tasks: Progress) -> tuple[Experiment, dict[str, Image], Model]:
    """The experiment with its open parameters filled in, its images, and its model."""
    experiment = with_models(experiment, functools.partial(_trained, experiment, device, tasks), [])
    with tasks.task("Reading"):
        images = read_inputs(experiment)
        # A model's modes are smoother than the default kernel's finest term.
        pyramid = pyramid_of(images, experiment.pyramid, device, 1.5 if hasattr(experiment.prior, "model") else 1.0)
        with holding(working_space, pyramid.spaces[0]):
            if experiment.prior:
                experiment = experiment.replace(prior=experiment.prior.resolved(pyramid.scales))
            model = Model(pyramid, experiment.alignment, experiment.prior, experiment.transform, experiment.likelihood)
        if experiment.start:
            from priorwarp.inference.start import Start

            model.start = Start(experiment.start, pyramid.spaces, model.freedom, device)
    return experiment, images, model


def aligned(model: Model, images: dict[str, Image], rng: np.random.Generator, tasks: Progress) -> np.ndarray:
    """The pose, on which the model's prior is then conditioned."""
    with tasks.task("Aligning"):
        pose = align(model, rng, None if model.freedom == "none" else _unmasked(images, model.pyramid))
        model.condition(pose)
    return pose


def learnt(experiment: Experiment, model: Model, pose: np.ndarray, tasks: Progress) -> tuple[Experiment, Model]:
    """With what a pair of images says about the prior and the likelihoods."""
    if experiment.prior is None or not experiment.prior.learns or not model.compares_intensities:
        return experiment, model
    with tasks.task("Learning"), holding(working_space, model.pyramid.spaces[0]):
        prior = experiment.prior.learnt(survey := Survey(model, pose))
        likelihoods = tuple(each.learnt(survey.contrasts_differ) for each in experiment.likelihood)
        taught = Model(model.pyramid, model.freedom, prior, model.transform, likelihoods)
        taught.start, taught.survey = model.start, survey.figures
    return experiment.replace(prior=prior, likelihood=likelihoods), taught


def _solve(experiment: Experiment, device: Device, tasks: Progress, folder: Path | None) -> Outcome:
    rng = np.random.default_rng(experiment.seed)
    experiment, images, model = bound(experiment, device, tasks)
    if experiment.uncertainty:
        experiment = experiment.replace(sampler=suitable_sampler(model, experiment), uncertainty=True)
    check_footprint(model, experiment.sampler)
    pose = aligned(model, images, rng, tasks)
    experiment, model = learnt(experiment, model, pose, tasks)
    if not isinstance(sampler := experiment.sampler, PosteriorSampler):
        return Outcome(experiment, images, model, fit(model, pose, sampler, rng, tasks))
    mode = fit(model, pose, sampler.optimiser, rng, tasks)
    store = functools.partial(checkpoints_of, experiment, folder)
    return Outcome(experiment, images, model, *explore(model, mode, sampler, experiment.seed, tasks, store))


def run(
    experiment: Source,
    output: str | os.PathLike[str] | None = None,
    *,
    overrides: Overrides = (),
    overwrite: bool = False,
    progress: bool = False,
) -> "Run | Parcellation | Cohort | Sweep":
    """Run an experiment: a YAML file, a mapping or an `Experiment`. `overrides` are as for `load_experiment`.

    With `output`, write the run folder there. A folder that holds an earlier run is refused unless `overwrite`.
    `progress` draws bars if standard error is a terminal.
    """
    start, tasks = time.perf_counter(), Progress(progress)
    experiment = load_experiment(experiment, overrides)
    folder = None if output is None else Path(output)
    if isinstance(experiment, CohortExperiment):
        from priorwarp.cohorts.running import run_cohort

        return run_cohort(experiment, folder, progress)
    if isinstance(experiment, RegionExperiment):
        from priorwarp.regions.running import run_parcellation

        return run_parcellation(experiment, folder, overwrite, progress)
    if isinstance(experiment, SweepExperiment):
        from priorwarp.sweeps.running import run_sweep

        return run_sweep(experiment, folder, overwrite, progress)
    if folder:
        check_target(folder, overwrite, input_files(experiment))
    with started(experiment) as (device, warnings):
        outcome = _solve(experiment, device, tasks, folder)
        with tasks.task("Finishing"):
            done = outcome.as_run(folder, warnings=warnings, seconds=tasks.seconds)
            if folder:
                with staged_folder(folder, overwrite) as staged:
                    write_results(staged, done, outcome)
                    tasks.seconds["total"] = round(time.perf_counter() - start, 3)
                    write_summary(staged, done.summary)
                if outcome.exploration and outcome.exploration.checkpoints:
                    outcome.exploration.checkpoints.remove()
    return done if folder else with_pictures(done, outcome)


def register(
    fixed: Any,
    moving: Any,
    output: str | os.PathLike[str] | None = None,
    *,
    fixed_landmarks: Any = None,
    moving_landmarks: Any = None,
    frame: str | None = None,
    model: Any = None,
    threads: int | None = None,
    overrides: Overrides = (),
    overwrite: bool = False,
    progress: bool = False,
    **settings: Any,
) -> Run:
    """Register two images with the default experiment, changed by `settings`: any of an experiment's keys.

    The images are paths, arrays, or nibabel, SimpleITK or priorwarp images. Landmarks are files, `Points` or arrays of
    RAS mm, and join the likelihood. `frame` is for their files of bare numbers.
    `model` is a statistical model or its file. The rest are as for `run`.
    """
    if (fixed_landmarks is None) != (moving_landmarks is None):
        raise ExperimentError("Landmarks come in pairs: give both the fixed and the moving ones.")
    if frame and fixed_landmarks is None:
        raise ExperimentError("A frame is for landmarks' files. For a mesh in RAS, see `read_mesh` and `write_mesh`.")
    if model is not None:
        if "prior" in settings:
            raise ExperimentError("A model is a prior: give one or the other.")
        settings["prior"] = {"type": "statistical_model", "model": model}
    landmarks = (
        None
        if fixed_landmarks is None
        else {"fixed": fixed_landmarks, "moving": moving_landmarks} | ({"frame": frame} if frame else {})
    )
    experiment = validated(*read_experiment({"fixed": fixed, "moving": moving, **settings}, overrides, landmarks))
    limits = {} if threads is None else {"backend.threads": threads}
    return cast(Run, run(experiment, output, overrides=limits, overwrite=overwrite, progress=progress))
