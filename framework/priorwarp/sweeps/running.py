"""Running a sweep's combinations in turn, so that their times compare. `sweep` only fills in an experiment."""

import logging
import os
import secrets
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, cast

from priorwarp import warning
from priorwarp.errors import PriorwarpError
from priorwarp.experiment.checking import check_sweep
from priorwarp.experiment.inputs import input_files, leaves
from priorwarp.experiment.keys import is_current, keyed, settings_key
from priorwarp.experiment.loading import Overrides, Source, read_experiment, validated
from priorwarp.experiment.schema import Experiment
from priorwarp.plugin.component import as_typed
from priorwarp.results.stored import Run
from priorwarp.runner import run
from priorwarp.sweeps.outcome import FORMAT, FORMAT_VERSION, Sweep, SweepFolder, rank, write_sweep
from priorwarp.sweeps.schema import SweepExperiment, name_of
from priorwarp.sweeps.scoring import scores

log = logging.getLogger(__name__)


def _key(experiment: Experiment) -> str:
    """Of its settings and its files' contents. Inputs from memory, and folders, are taken to be new every time."""
    description = experiment.describe()
    for _, holder, key in leaves(description):
        value = holder[key]
        if not (value.is_file() if isinstance(value, Path) else isinstance(value, str | int | float | None)):
            return secrets.token_hex(32)
    return settings_key(description | {"threads": getattr(experiment.backend, "threads", None)})


def _registered(experiment: Experiment, output: Path | None, overwrite: bool, progress: bool) -> tuple[Run, bool]:
    """The run, and whether it had to be made."""
    if output is None:
        return cast(Run, run(experiment, progress=progress)), True
    key = _key(experiment)
    folder = output / "runs" / key[:12]
    if is_new := overwrite or not is_current(folder, key):
        with keyed(folder, key):
            run(experiment, folder, overwrite=True, progress=progress)
    return Run.open(folder), is_new


def _figures(summary: dict[str, Any]) -> dict[str, Any]:
    seconds = summary["seconds"].get("total") or sum(summary["seconds"].values())
    if summary["surface"]:
        found = {"seconds": seconds, "flipped_cells": summary["surface"]["flipped"]}
    else:
        found = {"seconds": seconds, "folded_voxels": summary["diagnostics"]["folded_voxels"]}
    return found | ({"verdict": summary["verdict"]} if summary.get("verdict") else {})


def run_sweep(experiment: SweepExperiment, output: Path | None, overwrite: bool, progress: bool) -> Sweep:
    folder, score, count = output and SweepFolder(output), experiment.score, len(experiment.combinations)
    rows: list[dict[str, Any]] = []
    before: dict[str, float] = {}
    best, made = None, 0
    with warning.collecting() as warnings:
        check_sweep(experiment)
        if folder:
            parts = [score, *(each for _, each in experiment.combinations)]
            folder.check_inputs({path for part in parts for path in input_files(part)})
            folder.begin()
        for number, (values, each) in enumerate(experiment.combinations, 1):
            log.info("%d of %d: %s", number, count, name_of(values))
            row: dict[str, Any] = {"values": {key: as_typed(value) for key, value in values.items()}}
            rows.append(row)
            try:
                done, is_new = _registered(each, output, overwrite, progress)
                made += is_new
                before = before or scores(done, score, is_registered=False)
                row |= scores(done, score) | _figures(done.summary)
            except Exception as error:
                cause = str(error) if isinstance(error, PriorwarpError) else f"{type(error).__name__}: {error}"
                row |= {"error": cause, "folder": None}
                log.info("It failed: %s", cause)
            else:
                row |= {"error": None, "folder": done.folder and f"runs/{done.folder.name}"}
                best = done if min(rows, key=rank) is row else best
    summary = {"format": FORMAT, "format_version": FORMAT_VERSION, "registered": made, "warnings": warnings}
    finished = Sweep(summary | {"before": before, "rows": sorted(rows, key=rank)}, best, output)
    if folder:
        write_sweep(folder, finished)
    return finished


def sweep(
    experiment: Source,
    values: Mapping[str, Iterable[Any]],
    output: str | os.PathLike[str] | None = None,
    *,
    score: Mapping[str, Any],
    overrides: Overrides = (),
    overwrite: bool = False,
    progress: bool = False,
) -> Sweep:
    """Run a pair's experiment under every combination of `values`, which maps dotted keys to lists, and score each.

    `score` holds `labels`, `landmarks` or both, each a mapping with `fixed` and `moving`. Paths are relative to the
    experiment's file, if it is one. Run again on the same folder, it does only what is missing or has changed, unless
    `overwrite`. The rest are as for `run`.
    """
    document, base = read_experiment(experiment, overrides)
    if isinstance(document.data, Mapping):
        document.data = {**document.data, "sweep": values, "score": score}
    loaded = cast(SweepExperiment, validated(document, base))
    return run_sweep(loaded, None if output is None else Path(output), overwrite, progress)
