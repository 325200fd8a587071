"""The files of a run folder."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from priorwarp.compute.linear import mix
from priorwarp.experiment.inputs import leaves
from priorwarp.experiment.loading import to_yaml
from priorwarp.files import nifti
from priorwarp.files.fields import write_field
from priorwarp.files.frames import FLIP
from priorwarp.files.images import write_image
from priorwarp.files.meshes import write_mesh
from priorwarp.files.netcdf import write_draws
from priorwarp.geometry.image import Image
from priorwarp.geometry.mesh import Mesh
from priorwarp.plugin.component import Settings
from priorwarp.report.page import render
from priorwarp.report.traces import traces
from priorwarp.results.carry import resampled
from priorwarp.results.outcome import Outcome
from priorwarp.results.stored import REPORT, SUMMARY, Run


def write_experiment(folder: Path, experiment: Settings, images: dict[str, Image]) -> str:
    """Write the experiment so that it reruns as it is, with a copy of each input that came from memory."""
    description = experiment.describe()
    for name, image in images.items():
        if isinstance(image, Image) and not isinstance(description[name], Path):
            description[name] = image
            if f"{name}_volume" in description:
                description[f"{name}_volume"] = None  # The copy holds that one alone.
    saved: dict[int, str] = {}
    for path, holder, key in leaves(description):
        if isinstance(value := holder[key], Image):
            holder[key] = "_".join(path) + ".nii.gz"
            write_image(value, folder / holder[key])
        elif isinstance(value, Mesh):
            holder[key] = "_".join(path) + ".vtk"
            write_mesh(value, folder / holder[key])
        elif hasattr(value, "save") and hasattr(value, "suffix"):
            holder[key] = saved.setdefault(id(value), name := "_".join(path) + value.suffix)
            if holder[key] == name:
                value.save(folder / name)
    text = to_yaml(description)
    (folder / "experiment.yaml").write_text(text, encoding="utf-8")
    return text


def write_results(folder: Path, run: Run, outcome: Outcome) -> None:
    """Everything but the summary. Large files are compressed on other threads while the next is computed."""
    warp, velocity, fixed = outcome.fit.warp, outcome.fit.velocity, run.fixed
    device, flat, to_lps = warp.device, fixed.is_flat_xy and run.moving.is_flat_xy, FLIP @ fixed.embedding
    with ThreadPoolExecutor(2) as pool:
        shifts = warp.reversed().on(fixed.grid.reversed(), FLIP @ run.moving.embedding, less=to_lps)
        jobs = [pool.submit(write_field, folder / "warp.nii.gz", device.to_host(shifts), fixed, flat)]
        if isinstance(outcome.images.get("moving"), Image) and not outcome.surface:
            warped = resampled(warp, outcome.images["moving"], run.moving, fixed, "fixed")
            jobs.append(pool.submit(nifti.write, folder / "warped.nii.gz", warped.data, fixed.full_affine))
        if velocity is not None:
            vectors = device.to_host(mix((to_lps @ warp.control.affine)[:-1, :-1], velocity, device))
            arguments = np.moveaxis(vectors, 0, -1).T, fixed.holding(warp.control), flat
            jobs.append(pool.submit(write_field, folder / "velocity.nii.gz", *arguments))
        if explored := outcome.exploration:
            jobs.append(pool.submit(write_image, run.uncertainty(), folder / "uncertainty.nii.gz"))
            groups = {"posterior": explored.chains.recorded, "sample_stats": explored.chains.statistics}
            write_draws(folder / "posterior.nc", groups | {"constant_data": {"probes": explored.probes}})
        run.write_transform(folder)
        experiment = write_experiment(folder, outcome.experiment, outcome.images)
        if outcome.surface:
            from priorwarp.report.surface import render_surface
            from priorwarp.results.surface import write_surface

            write_surface(folder, outcome.surface[0])
            page = render_surface(run, outcome.surface[0], experiment, traces(explored.chains) if explored else None)
        else:
            page = render(run, outcome, experiment)
        (folder / REPORT).write_text(page, encoding="utf-8")
        for job in jobs:
            job.result()


def write_summary(folder: Path, summary: dict[str, Any]) -> None:
    summary["files"] = sorted([SUMMARY, *(path.name for path in folder.iterdir())])
    (folder / SUMMARY).write_text(json.dumps(summary, indent=1, allow_nan=False) + "\n", encoding="utf-8")
