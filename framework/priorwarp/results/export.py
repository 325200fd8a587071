"""The files of a run folder."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from priorwarp.compute.linear import mix
from priorwarp.experiment.loading import to_yaml
from priorwarp.experiment.schema import Experiment
from priorwarp.files import nifti
from priorwarp.files.fields import write_field
from priorwarp.files.frames import FLIP
from priorwarp.files.images import write_image
from priorwarp.geometry.image import Image
from priorwarp.inference.fit import Fit
from priorwarp.results.carry import resampled
from priorwarp.results.stored import SUMMARY, Run


def write_experiment(folder: Path, experiment: Experiment, images: dict[str, Image]) -> str:
    """Write the experiment so that it reruns as it is, with a copy of each image that came from memory."""
    description = experiment.describe()
    for key, image in images.items():
        if not isinstance(description[key], Path):
            description[key] = f"{key}.nii.gz"
            write_image(image, folder / description[key])
    text = to_yaml(description)
    (folder / "experiment.yaml").write_text(text, encoding="utf-8")
    return text


def write_maps(folder: Path, run: Run, fit: Fit, moving: Image, pool: ThreadPoolExecutor) -> list[Any]:
    """Compute the large files, and hand each to the pool to be compressed. Returns the futures."""
    warp, device, fixed = fit.warp, fit.warp.device, run.fixed
    flat = fixed.is_flat_xy and run.moving.is_flat_xy
    shifts = warp.reversed().on(fixed.grid.reversed(), FLIP @ run.moving.embedding, less=FLIP @ fixed.embedding)
    jobs = [pool.submit(write_field, folder / "warp.nii.gz", device.to_host(shifts), fixed, flat)]
    warped = resampled(warp, moving, run.moving, fixed, "fixed")
    jobs.append(pool.submit(nifti.write, folder / "warped.nii.gz", warped.data, fixed.full_affine))
    if fit.velocity is not None:
        to_lps = (FLIP @ fixed.embedding @ warp.control.affine)[:-1, :-1]
        velocity = np.moveaxis(device.to_host(mix(to_lps, fit.velocity, device)), 0, -1).T
        jobs.append(pool.submit(write_field, folder / "velocity.nii.gz", velocity, fixed.holding(warp.control), flat))
    run.write_transform(folder)
    return jobs


def write_summary(folder: Path, summary: dict[str, Any]) -> None:
    summary["files"] = sorted([SUMMARY, *(path.name for path in folder.iterdir())])
    (folder / SUMMARY).write_text(json.dumps(summary, indent=1, allow_nan=False) + "\n", encoding="utf-8")
