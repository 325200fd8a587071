"""Running an experiment from its images to its folder. `register` only fills in an experiment."""

import os
import platform
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from priorwarp import warning
from priorwarp.errors import InputError
from priorwarp.experiment.loading import Overrides, Source, load_experiment
from priorwarp.experiment.schema import IMAGES, Experiment
from priorwarp.files.images import read_image
from priorwarp.geometry.image import Image
from priorwarp.inference.alignment import align
from priorwarp.inference.fit import Fit, Model, fit
from priorwarp.inference.layer import Layer
from priorwarp.inference.pyramid import Pyramid
from priorwarp.interfaces.backend import Device
from priorwarp.progress import Progress
from priorwarp.report.page import render
from priorwarp.results import export
from priorwarp.results.diagnostics import diagnose
from priorwarp.results.folder import check_target, staged_folder
from priorwarp.results.stored import FORMAT, FORMAT_VERSION, REPORT, Run

BYTES_PER_FIXED_VOXEL = 200
"""A little over the default experiment's measured peak."""


def _read_images(experiment: Experiment) -> dict[str, Image]:
    images = {
        key: read_image(
            source,
            experiment.header,
            name=f"the {key.replace('_', ' ') if 'mask' in key else key + ' image'}",
            bytes_per_voxel=BYTES_PER_FIXED_VOXEL if key == "fixed" else 32,
        )
        for key in IMAGES
        if (source := getattr(experiment, key)) is not None
    }
    for key in ("fixed", "moving"):
        mask, image = getattr(experiment, f"{key}_mask"), images[key]
        if isinstance(mask, np.ndarray):
            if mask.shape not in (image.space.shape, image.space.grid.shape):
                raise InputError(f"The {key} mask is a bare array, so it needs its image's shape, {image.space.shape}.")
            images[f"{key}_mask"] = Image(mask.reshape(image.space.shape), image.affine, f"the {key} mask")
    fixed, moving = images["fixed"], images["moving"]
    if fixed.space.dim != moving.space.dim:
        raise InputError(
            f"{fixed.name} is {fixed.space.dim}-D and {moving.name} is {moving.space.dim}-D. "
            "Both must be slices, or both volumes."
        )
    return images


def _pyramid(experiment: Experiment, images: dict[str, Image], device: Device) -> Pyramid:
    fixed, moving = (Layer.of(images[key], images.get(f"{key}_mask"), device) for key in ("fixed", "moving"))
    return Pyramid(fixed, moving, experiment.pyramid)


def _summary(
    experiment: Experiment, images: dict[str, Image], result: Fit, diagnostics: dict[str, Any]
) -> dict[str, Any]:
    fixed, moving = images["fixed"].space, images["moving"].space
    pose, used = np.eye(4), [*range(fixed.dim), 3]
    pose[np.ix_(used, used)] = result.warp.pose
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "versions": {"python": platform.python_version()}
        | {name: metadata.version(name) for name in ("priorwarp", "numpy", "numba", "nibabel")},
        "header": experiment.header,
        "images": {
            key: {"name": image.name, "shape": list(image.space.shape), "spacing_mm": image.space.grid.spacing.tolist()}
            for key, image in images.items()
        },
        "pose_ras": (moving.frame @ pose @ np.linalg.inv(fixed.frame)).tolist(),
        "diagnostics": diagnostics | {"unfolded_nodes": result.unfolded_nodes},
        "levels": result.levels,
    }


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
    rng = np.random.default_rng(experiment.seed)
    with warning.collecting() as warnings, experiment.backend.start() as device:
        with tasks.task("Reading"):
            images = _read_images(experiment)
            pyramid = _pyramid(experiment, images, device)
        if experiment.prior:
            experiment = experiment.replace(prior=experiment.prior.resolved(pyramid.scales))
        model = Model(pyramid, experiment.alignment, experiment.prior, experiment.transform, experiment.likelihood)
        with tasks.task("Aligning"):
            pose = align(pyramid, experiment.likelihood, experiment.alignment, rng)
        result = fit(model, pose, experiment.sampler, rng, tasks)
        with tasks.task("Finishing"):
            warp = result.warp
            jacobian = warp.jacobian(pyramid.native)
            summary = _summary(experiment, images, result, diagnose(warp, pyramid, jacobian))
            summary |= {"warnings": warnings, "seconds": tasks.seconds}
            spaces = images["fixed"].space, images["moving"].space
            done = Run(*spaces, warp.pose, warp.control, device.to_host(warp.displacement).copy(), summary, folder)
            if folder:
                with staged_folder(folder, overwrite) as staged, ThreadPoolExecutor(2) as pool:
                    jobs = export.write_maps(staged, done, result, images["moving"], pool)
                    text = export.write_experiment(staged, experiment, images)
                    (staged / REPORT).write_text(render(done, warp, pyramid, jacobian, text), encoding="utf-8")
                    for job in jobs:
                        job.result()
                    summary["seconds"] = tasks.seconds | {"total": round(time.perf_counter() - start, 3)}
                    export.write_summary(staged, summary)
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
