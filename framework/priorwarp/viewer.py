"""A page of what an experiment's prior believes."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from priorwarp.compute.linear import mix
from priorwarp.errors import ExperimentError, OutputError
from priorwarp.experiment.inputs import input_files
from priorwarp.experiment.kinds import is_mesh, is_model
from priorwarp.experiment.loading import Overrides, Source, read_experiment, to_yaml, validated
from priorwarp.experiment.schema import Experiment
from priorwarp.factors.expansion import expansion
from priorwarp.files.staging import check_free, staged_file
from priorwarp.geometry.grid import transformed
from priorwarp.geometry.image import Image, Space
from priorwarp.geometry.mesh import Mesh
from priorwarp.geometry.resample import linear_at
from priorwarp.geometry.warp import Warp
from priorwarp.inference.posterior import FieldModel
from priorwarp.inference.pyramid import Pyramid
from priorwarp.loops import Array
from priorwarp.progress import Progress
from priorwarp.report.cuts import FOLD_COLOUR, Section, bright_centre, cuts, grid_lines
from priorwarp.report.templates import filled
from priorwarp.report.views import FIT_COLOURS, views
from priorwarp.results.fitted import FittedSurface
from priorwarp.runner import aligned, bound, started
from priorwarp.sweeps.schema import SweepKeys, is_sweep


@dataclass(frozen=True)
class _View:
    sections: list[Section]
    rms_mm: float
    max_mm: float
    folded_share: float


def _on_mesh(warp: Warp, mesh: Mesh, space: Space) -> tuple[list[Section], np.ndarray]:
    """The deformed mesh alone and against the given one, from one or two sides. With each vertex's squared motion."""
    points = space.from_world(mesh.points)[:, : space.dim]
    landed = warp.on_host().to_moving(points)
    moved = replace(mesh, points=transformed(space.embedding, landed))
    grey = np.zeros(len(points)), [FIT_COLOURS[1]] * 2
    sections = views(FittedSurface(mesh, moved, moved, mesh, None, None), {"image": grey})[0][::2]
    return sections, ((landed - points) ** 2).sum(axis=1)


def _on_image(warp: Warp, folded: Array, pyramid: Pyramid) -> tuple[list[Section], Array]:
    """The deformed image and a grid on each cut. With each node's squared motion."""
    device, grid, fixed = warp.device, pyramid.native, pyramid.originals[0]
    still, sections = Warp.of_pose(warp.pose, grid, device), []
    for cut in cuts(pyramid, bright_centre(pyramid, None)):
        values = cut.flat(device.to_host(linear_at(fixed.values, warp.inverse_on(cut.grid, grid.inverse)[0], device)))
        picture = np.dstack([255 * np.clip(values, 0, 1)] * 3)
        # The inverse prefers an unfolded layer, so folds are marked where they land.
        landed = cut.landings(warp)[cut.through(still, grid, folded) > 0.5].astype(int)
        picture[*np.clip(landed[:, ::-1], 0, np.subtract(values.shape, 1)).T] = FOLD_COLOUR
        sections.append(cut.section({"image": picture, "under_grid": 0.7 * picture}, grid_lines(cut, warp)))
    return sections, (mix(warp.control.axes, warp.displacement, device) ** 2).sum(axis=0)


def _view(field: FieldModel, coefficients: Array, pyramid: Pyramid, fixed: Image | Mesh) -> _View:
    device, grid = field.device, pyramid.native
    displacement = field.transform.deform(field.field(coefficients), device).displacement
    warp = Warp(np.eye(grid.dim + 1), field.control, displacement, device)
    folded = device.asarray(warp.jacobian(grid) <= 0)
    if isinstance(fixed, Mesh):
        sections, squares = _on_mesh(warp, fixed, pyramid.spaces[0])
    else:
        sections, squares = _on_image(warp, folded, pyramid)
    return _View(sections, float(squares.mean()) ** 0.5, float(squares.max()) ** 0.5, device.total(folded) / grid.size)


def _loaded(source: Source, overrides: Overrides) -> Experiment:
    """A prior can be seen before there is a moving image. Of a sweep, it is the one before any key is swept."""
    document, base = read_experiment(source, overrides)
    if is_sweep(document.data):
        document.data = {key: value for key, value in document.data.items() if key not in SweepKeys.parameters()}
    if isinstance(data := document.data, Mapping) and "fixed" in data and data.get("moving") is None:
        if is_model(data["fixed"]):
            raise ExperimentError("Expected a `moving` input. For a model's own modes, use `priorwarp model report`.")
        prior, likelihood = data.get("prior"), "closest_point" if is_mesh(data["fixed"]) else "ncc"
        if not (prior.get("landmarks") if isinstance(prior, Mapping) else getattr(prior, "landmarks", None)):
            document.data = {**data, "moving": data["fixed"], "likelihood": likelihood, "sampler": "map"}
    if not isinstance(experiment := validated(document, base), Experiment):
        raise ExperimentError("Expected a registration's experiment, with a `fixed` input; found another kind.")
    return experiment


def show_prior(
    experiment: Source,
    output: str | os.PathLike[str],
    *,
    samples: int = 4,
    modes: int = 3,
    overrides: Overrides = (),
    overwrite: bool = False,
    progress: bool = False,
) -> dict[str, Any]:
    """Write an HTML page of the prior's mean, draws and leading modes on the fixed input. Returns its figures."""
    experiment, path, tasks = _loaded(experiment, overrides), Path(output), Progress(progress)
    if experiment.prior is None or samples < 1 or modes < 0:
        raise ExperimentError("There is nothing to show: expected a prior, one or more samples, and 0 or more modes.")
    if path.suffix.lower() not in (".html", ".htm") or path.resolve() in map(Path.resolve, input_files(experiment)):
        raise OutputError(f"{path}: expected the name of a page, ending in .html.")
    check_free(path, overwrite)
    with started(experiment) as (device, warnings):
        rng = np.random.default_rng(experiment.seed)
        experiment, images, model = bound(experiment, device, tasks)
        if getattr(experiment.prior, "landmarks", None):
            aligned(model, images, rng, tasks)
        prior, pyramid, domain = model.prior, model.pyramid, model.domain
        assert prior is not None
        fixed, field = images["fixed"], FieldModel(prior, model.transform, domain)
        with tasks.task("Drawing"):
            mean = _view(field, device.zeros((prior.factor.size,)), pyramid, fixed)
            draws = [_view(field, prior.draw(rng)["coefficients"], pyramid, fixed) for _ in range(samples)]
        ends, shares = [], []
        if modes:
            with tasks.task("Finding modes"):
                factor = expansion(prior.factor, modes, domain, None, device)
                field = FieldModel(replace(prior, factor=factor), model.transform, domain)
                for unit in np.eye(factor.size):
                    ends.append([_view(field, device.asarray(size * unit), pyramid, fixed) for size in (-3, 3)])
                total = factor.left_out + factor.total_variance(device)
                total = prior.factor.total_variance(device) if np.isnan(total) else total
                shares = (factor.variances() / (total or 1)).tolist()
    found = model.prior_figures() | {
        "rms_mm": float(np.mean([draw.rms_mm**2 for draw in draws])) ** 0.5,
        "folded_share": float(np.mean([draw.folded_share for draw in draws])),
        "mode_shares": shares,
    }
    description = to_yaml({key: experiment.describe()[key] for key in ("prior", "transform")})
    shown = {"mean": mean, "draws": draws, "modes": ends, "is_mesh": isinstance(fixed, Mesh)}
    page = filled("prior", name=fixed.name, warnings=warnings, found=found, description=description, **shown)
    with staged_file(path, overwrite) as staged:
        staged.write_text(page, encoding="utf-8")
    return found
