"""Running a parcellation from its fields to its folder. `parcellate` only fills in an experiment."""

import functools
import os
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from priorwarp.errors import ExperimentError
from priorwarp.experiment.inputs import input_files
from priorwarp.experiment.loading import Overrides, load_experiment, to_yaml
from priorwarp.files.fields import read_field
from priorwarp.files.images import write_image
from priorwarp.files.netcdf import write_draws
from priorwarp.files.tables import write_table
from priorwarp.geometry.image import Image
from priorwarp.interfaces.backend import Device
from priorwarp.interfaces.drawing import PosteriorSampler
from priorwarp.interfaces.regions import LinkPrior, RegionLikelihood, RegionTarget, members
from priorwarp.interfaces.sampler import State
from priorwarp.progress import Progress
from priorwarp.regions import outcome
from priorwarp.regions.comparison import LEVEL, compared
from priorwarp.regions.outcome import Parcellation
from priorwarp.regions.partitions import boundary, consensus
from priorwarp.regions.reading import Inputs, read_cohort
from priorwarp.regions.report import render
from priorwarp.regions.schema import RegionExperiment
from priorwarp.regions.subjects import default_ids, groups_of
from priorwarp.results.export import write_experiment, write_summary
from priorwarp.results.folder import check_target, staged_folder
from priorwarp.results.stored import REPORT, stamp
from priorwarp.runner import started
from priorwarp.sampling.chains import Chains, Observation, run_chains
from priorwarp.sampling.checkpoints import Checkpoints
from priorwarp.warning import Doubt

_KEPT = 16
"""Draws of each chain, for the summary partition and the animation."""


def _checkpoints(experiment: RegionExperiment, inputs: Inputs, folder: Path) -> Checkpoints:
    cohort = inputs.cohort
    model = experiment.prior, experiment.likelihood, experiment.sampler, experiment.seed, cohort.lost
    return Checkpoints(folder, [model, cohort.grid.affine, cohort.mask, cohort.values])


def _sampled(
    experiment: RegionExperiment, inputs: Inputs, device: Device, tasks: Progress, checkpoints: Checkpoints | None
) -> tuple[RegionTarget, Chains]:
    prior, likelihood, sampler, cohort = experiment.prior, experiment.likelihood, experiment.sampler, inputs.cohort
    assert isinstance(prior, LinkPrior) and isinstance(likelihood, RegionLikelihood)
    assert isinstance(sampler, PosteriorSampler)
    target = RegionTarget(prior.bind(cohort.grid, device, cohort.mask), likelihood.bind_cohort(cohort), device)

    def observe(state: State) -> Observation:
        regions, noise = target.prior.regions(state.position["links"]), target.likelihood.noise
        recorded = {"regions": np.array(regions.max() + 1)}
        recorded |= {"noise": noise.median * np.exp(state.position["noise"][0])} if noise else {}
        return Observation(recorded, {"boundary": boundary(inputs.image(regions + 1).values)}, lambda: regions)

    with tasks.task("Sampling") as advance:
        first = sampler.init(np.random.default_rng(experiment.seed), target, {})
        keep = max(sampler.keep or _KEPT * sampler.chains, sampler.chains)
        return target, run_chains(sampler, first, observe, experiment.seed, device, keep, checkpoints, advance)


def _summarised(
    experiment: RegionExperiment, inputs: Inputs, target: RegionTarget, chains: Chains, folder: Path | None
) -> Parcellation:
    sampler, ids, groups = experiment.sampler, experiment.ids, experiment.groups
    assert isinstance(sampler, PosteriorSampler) and ids
    space, noise, best = inputs.space, target.likelihood.noise, int(chains.statistics["lp"].mean(axis=1).argmax())
    regions = consensus(chains.samples[best :: sampler.chains], target.prior.edges())
    voxels = members(regions)
    log_factor = float(np.log(chains.recorded["noise"][best].mean() / noise.median)) if noise else 0.0
    table, transforms, tested = outcome.region_table(space, inputs.cohort.points, voxels), {}, None
    if motions := outcome.motions_of(target.likelihood, voxels, log_factor):
        measures = motions.measures(space)
        transforms = outcome.transform_table(measures, ids, groups)
        if groups:
            found = compared(
                motions.features(), groups, experiment.permutations, np.random.default_rng(experiment.seed)
            )
            table |= outcome.comparison_table(found, measures["volume_ratio"], groups)
            differing = table["region"][found.p_corrected <= LEVEL].tolist()
            tested = {"sizes": found.sizes, "permutations": experiment.permutations, "differing_regions": differing}
    elif groups:
        raise ExperimentError(f"groups: the likelihood '{experiment.likelihood.type_name}' gives nothing to compare.")
    summary = {
        **stamp(),
        "job": "parcellation",
        "subjects": len(ids),
        "grid": {"shape": list(space.grid.shape), "spacing_mm": space.grid.spacing.tolist(), "voxels": len(regions)},
        "regions": len(voxels),
        "best_chain": best,
        "posterior": outcome.posterior_account(sampler, chains),
        "groups": tested,
    }
    chances = Image(chains.means["boundary"].astype(np.float32).reshape(space.shape), space.affine)
    return Parcellation(
        inputs.image(regions + 1), chances, chains.recorded["regions"], table, transforms, summary, folder
    )


def _write(folder: Path, done: Parcellation, experiment: RegionExperiment, inputs: Inputs, chains: Chains) -> None:
    write_image(done.regions, folder / "regions.nii.gz")
    write_image(done.boundary, folder / "boundary.nii.gz")
    write_draws(folder / "posterior.nc", {"posterior": chains.recorded, "sample_stats": chains.statistics})
    for name, table in (("regions", done.table), ("transforms", done.transforms)):
        if table:
            write_table(folder / f"{name}.csv", table)
    fields = [
        read_field(each, experiment.convention) if hasattr(each, "dataobj") else each for each in experiment.fields
    ]
    # Fields from memory are written as files that say what their vectors mean.
    convention = experiment.convention if any(isinstance(each, Path) for each in fields) else None
    text = write_experiment(folder, experiment.replace(fields=fields, convention=convention), inputs.images)
    page = render(done, inputs, chains.samples, text)
    (folder / REPORT).write_text(page, encoding="utf-8", errors="backslashreplace")


def run_parcellation(
    experiment: RegionExperiment, folder: Path | None, overwrite: bool, progress: bool
) -> Parcellation:
    start, tasks = time.perf_counter(), Progress(progress)
    if folder:
        check_target(folder, overwrite, input_files(experiment))
    with started(experiment) as (chosen, warnings):
        device = chosen.host
        with tasks.task("Reading") as advance:
            ids = experiment.ids or default_ids(experiment.fields)
            groups = None if experiment.groups is None else groups_of(ids, experiment.groups)
            inputs = read_cohort(experiment, ids, device, advance)
        assert isinstance(experiment.likelihood, RegionLikelihood)
        likelihood = experiment.likelihood.suited(inputs.cohort)
        experiment = experiment.replace(ids=ids, groups=groups, spacing=inputs.spacing, likelihood=likelihood)
        checkpoints = _checkpoints(experiment, inputs, folder) if folder else None
        target, chains = _sampled(experiment, inputs, device, tasks, checkpoints)
        with tasks.task("Finishing"):
            done = _summarised(experiment, inputs, target, chains, folder)
            doubts = [text for text in warnings if isinstance(text, Doubt)]
            done.summary.update(verdict=done.verdict, reasons=doubts, warnings=warnings, seconds=tasks.seconds)
            if folder and checkpoints:
                with staged_folder(folder, overwrite) as staged:
                    _write(staged, done, experiment, inputs, chains)
                    tasks.seconds["total"] = round(time.perf_counter() - start, 3)
                    write_summary(staged, done.summary)
                checkpoints.remove()
    if folder:
        return done
    text = to_yaml({key: experiment.describe()[key] for key in ("prior", "likelihood", "sampler")})
    return replace(done, page=functools.partial(render, inputs=inputs, draws=chains.samples, experiment=text))


def parcellate(
    fields: Any,
    output: str | os.PathLike[str] | None = None,
    *,
    kind: str,
    ids: Any = None,
    groups: Any = None,
    template: Any = None,
    mask: Any = None,
    spacing: float | None = None,
    sweeps: int | None = None,
    threads: int | None = None,
    overrides: Overrides = (),
    overwrite: bool = False,
    progress: bool = False,
    **settings: Any,
) -> Parcellation:
    """Find the regions that move as one in a cohort's fields, which share one template.

    `fields` lists files, run folders, `VectorField`s, NIfTI images, or arrays (*shape, dim) of RAS mm on 1 mm voxels.
    `kind` is "velocity" or "displacement". `ids` names the subjects. `groups` lists the group of each, or is a CSV file
    with the columns id and group. `template` is a picture for the report. `spacing` is the working grid's, in mm, and
    `sweeps` is how many each chain records. `settings` are any of the experiment's keys. The rest are as for `run`.
    """
    is_one = isinstance(fields, str | os.PathLike) or not hasattr(fields, "__iter__")
    given = {"ids": ids, "groups": groups, "template": template, "mask": mask, "spacing": spacing}
    description = {"fields": [fields] if is_one else list(fields), "kind": kind, **given, **settings}
    shortcuts = {"sampler.draws": sweeps, "backend.threads": threads}
    experiment = load_experiment(description, overrides)
    experiment = load_experiment(experiment, {key: value for key, value in shortcuts.items() if value is not None})
    assert isinstance(experiment, RegionExperiment)
    return run_parcellation(experiment, None if output is None else Path(output), overwrite, progress)
