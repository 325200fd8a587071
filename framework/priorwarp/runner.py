"""Running an experiment from its images to its folder. `register` only fills in an experiment."""

import os
import time
from pathlib import Path
from typing import Any

import numpy as np

from priorwarp import warning
from priorwarp.experiment.inputs import read_inputs
from priorwarp.experiment.loading import Overrides, Source, load_experiment
from priorwarp.experiment.schema import IMAGES, Experiment
from priorwarp.geometry.image import Image
from priorwarp.inference.alignment import align
from priorwarp.inference.fit import Model, fit
from priorwarp.inference.layer import Layer
from priorwarp.inference.pyramid import Pyramid
from priorwarp.interfaces.backend import Device
from priorwarp.progress import Progress
from priorwarp.results.export import write_results, write_summary
from priorwarp.results.folder import check_target, staged_folder
from priorwarp.results.outcome import Outcome
from priorwarp.results.stored import Run


def _unmasked(images: dict[str, Image], pyramid: Pyramid) -> Pyramid | None:
    """The pair without those masks that hide most of their image, if there are any."""
    layers, device = dict(zip(("fixed", "moving"), pyramid.originals, strict=True)), pyramid.device
    small = [key for key, layer in layers.items() if f"{key}_mask" in images and layer.usable < layer.grid.size / 2]
    layers |= {key: Layer.of(images[key], None, device) for key in small}
    return Pyramid(layers["fixed"], layers["moving"], pyramid.settings) if small else None


def _solve(experiment: Experiment, device: Device, tasks: Progress) -> Outcome:
    rng = np.random.default_rng(experiment.seed)
    with tasks.task("Reading"):
        images = read_inputs(experiment)
        fixed, moving = (Layer.of(images[key], images.get(f"{key}_mask"), device) for key in ("fixed", "moving"))
        pyramid = Pyramid(fixed, moving, experiment.pyramid)
    if experiment.prior:
        experiment = experiment.replace(prior=experiment.prior.resolved(pyramid.scales))
    model = Model(pyramid, experiment.alignment, experiment.prior, experiment.transform, experiment.likelihood)
    with tasks.task("Aligning"):
        if experiment.alignment == "none":
            pose = np.eye(pyramid.native.dim + 1)
        else:
            pose = align(pyramid, experiment.likelihood, experiment.alignment, rng, _unmasked(images, pyramid))
    return Outcome(experiment, images, pyramid, fit(model, pose, experiment.sampler, rng, tasks))


def run(
    experiment: Source,
    output: str | os.PathLike[str] | None = None,
    *,
    overrides: Overrides = (),
    overwrite: bool = False,
    progress: bool = False,
) -> Run:
    """Run an experiment: a YAML file, a mapping or an `Experiment`. `overrides` are as for `load_experiment`.

    With `output`, write the run folder there. A folder that holds an earlier run is refused unless `overwrite`.
    `progress` draws bars if standard error is a terminal.
    """
    start, tasks = time.perf_counter(), Progress(progress)
    experiment = load_experiment(experiment, overrides)
    folder = None if output is None else Path(output)
    if folder:
        check_target(folder, overwrite, [s for key in IMAGES if isinstance(s := getattr(experiment, key), Path)])
    with warning.collecting() as warnings, experiment.backend.start() as device:
        outcome = _solve(experiment, device, tasks)
        with tasks.task("Finishing"):
            done = outcome.as_run(folder, warnings=warnings, seconds=tasks.seconds)
            if folder:
                with staged_folder(folder, overwrite) as staged:
                    write_results(staged, done, outcome)
                    tasks.seconds["total"] = round(time.perf_counter() - start, 3)
                    write_summary(staged, done.summary)
    return done


def register(
    fixed: Any,
    moving: Any,
    output: str | os.PathLike[str] | None = None,
    *,
    threads: int | None = None,
    overrides: Overrides = (),
    overwrite: bool = False,
    progress: bool = False,
    **settings: Any,
) -> Run:
    """Register two images with the default experiment, changed by `settings`: any of an experiment's keys.

    The images are paths, arrays, or nibabel, SimpleITK or priorwarp images. The other arguments are as for `run`.
    """
    experiment = load_experiment({"fixed": fixed, "moving": moving, **settings}, overrides)
    limits = {} if threads is None else {"backend.threads": threads}
    return run(experiment, output, overrides=limits, overwrite=overwrite, progress=progress)
