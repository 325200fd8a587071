"""A finished parcellation, and how it is made from its chains."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from priorwarp.geometry.grid import transformed
from priorwarp.geometry.image import Image, Space
from priorwarp.interfaces.drawing import PosteriorSampler
from priorwarp.interfaces.regions import RegionEvaluator
from priorwarp.regions.comparison import Comparison
from priorwarp.regions.motions import Motions
from priorwarp.regions.partitions import adjusted_rand
from priorwarp.report.notebook import framed, show
from priorwarp.results.stored import REPORT
from priorwarp.sampling.chains import Chains
from priorwarp.sampling.convergence import judged

Table = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False, repr=False)
class Parcellation:
    """Images lie on the working grid. Tables map a column's name to its values."""

    regions: Image
    """Numbered from 1 by falling size, and 0 outside the mask."""
    boundary: Image
    """The posterior probability that a voxel shares a face with another region."""
    counts: np.ndarray
    """The number of regions in each draw, shaped (chain, draw)."""
    table: Table
    """A row for each region, with the comparison of the groups if there is one."""
    transforms: Table
    """A row for each subject in each region. Empty if the likelihood has no transforms."""
    summary: dict[str, Any]
    folder: Path | None = None
    page: Callable[["Parcellation"], str] | None = None
    """Draws the report of one that has no folder."""

    def __repr__(self) -> str:
        return f"Parcellation({len(self.table['region'])} regions, folder={self.folder})"

    def _repr_html_(self) -> str | None:
        return show(self.folder)._repr_html_() if self.folder else self.page and framed(self.page(self))

    @property
    def verdict(self) -> str:
        """good if the chains converged, or else doubtful."""
        return "good" if self.summary["posterior"]["converged"] else "doubtful"

    @property
    def report(self) -> Path | None:
        return self.folder / REPORT if self.folder else None


def motions_of(likelihood: RegionEvaluator, voxels: list[np.ndarray], log_factor: float) -> Motions | None:
    found = [each for part in voxels if (each := likelihood.transform(part, log_factor))]
    return Motions(*map(np.array, zip(*found, strict=True))) if found else None


def region_table(space: Space, points: np.ndarray, voxels: list[np.ndarray]) -> Table:
    sizes = np.array([len(part) for part in voxels])
    centres = transformed(space.embedding, [points[part].mean(axis=0) for part in voxels])
    extent = {"volume_mm3" if space.dim == 3 else "area_mm2": sizes * abs(np.linalg.det(space.grid.axes))}
    places = {f"centre_{axis}_mm": values for axis, values in zip("ras", centres.T, strict=True)}
    return {"region": 1 + np.arange(len(voxels)), "voxels": sizes} | extent | places


def comparison_table(comparison: Comparison, ratios: np.ndarray, groups: tuple[str, ...]) -> Table:
    """`ratios` is each subject's volume ratio, shaped (regions, subjects). A group's is their geometric mean."""
    means = {
        f"volume_ratio_{name}": np.exp(np.log(ratios[:, np.array(groups) == name]).mean(axis=1))
        for name in comparison.sizes
    }
    return means | {key: getattr(comparison, key) for key in ("statistic", "p", "p_corrected")}


def transform_table(measures: Table, ids: tuple[str, ...], groups: tuple[str, ...] | None) -> Table:
    count = len(measures["volume_ratio"])
    subjects = {"id": np.repeat(ids, count)} | ({"group": np.repeat(groups, count)} if groups else {})
    regions = {"region": np.tile(1 + np.arange(count), len(ids))}
    return subjects | regions | {name: values.T.ravel() for name, values in measures.items()}


def posterior_account(sampler: PosteriorSampler, chains: Chains) -> dict[str, Any]:
    counts = chains.recorded["regions"]
    # What never varies has no R-hat. That is a failure in a density, but not in a count on which all chains agree.
    moving = {name: values for name, values in chains.recorded.items() if np.ptp(values) > 0}
    lasts = itertools.combinations(chains.samples[: sampler.chains], 2)
    agreements = [adjusted_rand(*pair) for pair in itertools.islice(lasts, 28)]
    values, draws = np.unique(counts, return_counts=True)
    return judged(sampler, replace(chains, recorded=moving)) | {
        "region_count": {
            "mean": float(counts.mean()),
            "interval_95": np.quantile(counts, [0.025, 0.975], method="nearest").tolist(),
            "by_chain": counts.mean(axis=1).tolist(),
            "probabilities": dict(zip(map(str, values), (draws / counts.size).tolist(), strict=True)),
        },
        "chain_agreement": math.fsum(agreements) / len(agreements) if agreements else None,
        "noise_mm": float(chains.recorded["noise"].mean()) if "noise" in chains.recorded else None,
    }
