"""The runs through which data goes, each in its own direction."""

import contextlib
import itertools
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from priorwarp.errors import InputError
from priorwarp.files.images import read_volumes
from priorwarp.geometry.image import Space
from priorwarp.geometry.warp import Warp
from priorwarp.results.resampling import Leg, grid_on
from priorwarp.results.stored import Run
from priorwarp.warning import warn

RunSource = Run | str | os.PathLike[str]


def _is_same(a: Space, b: Space) -> bool:
    return a.shape3 == b.shape3 and np.allclose(a.affine, b.affine, atol=1e-3)


def _meet(a: Space, b: Space) -> bool:
    return bool(b.grid.contains(a.grid_in(b).centre) or a.grid.contains(b.grid_in(a).centre))


class Route:
    """`stages` are the runs in the order that data passes through them, each with the space that it goes to."""

    def __init__(self, runs: RunSource | Sequence[RunSource], to: str | Sequence[str]) -> None:
        given = [runs] if isinstance(runs, Run | str | os.PathLike) else list(runs)
        ways = [to] if isinstance(to, str) else list(to)
        if not given or len(ways) not in (1, len(given)):
            raise InputError(f"to: expected one space, or one for each of the {len(given)} runs; found {len(ways)}.")
        opened = [run if isinstance(run, Run) else Run.open(run) for run in given]
        self.stages = list(zip(opened, itertools.cycle(ways)))
        self.spaces = [run.spaces(way) for run, way in self.stages]
        self.source, self.target = self.spaces[0][0], self.spaces[-1][1]
        names = [str(run.folder or f"run {number}") for number, run in enumerate(opened, 1)]
        for n, ((_, arrival), (departure, other)) in enumerate(itertools.pairwise(self.spaces)):
            grid_on(arrival, departure, names[n])
            if not _is_same(arrival, departure) and (_is_same(arrival, other) or not _meet(arrival, departure)):
                warn(
                    f"{names[n]} ends in a space from which {names[n + 1]} does not seem to begin. "
                    "List the runs in the order that the data passes through them, with a --to for each."
                )

    def grid_of(self, reference: Any) -> Space:
        """Where results lie: on an image in the last target's space or, without one, on that target's own grid."""
        if reference is None:
            return self.target
        image = read_volumes(reference, self.stages[-1][0].summary["header"], name="the reference", bytes_per_voxel=64)
        grid_on(image.space, self.target, image.name)
        if not _meet(image.space, self.target):
            warn(f"{image.name} does not seem to lie in the {self.stages[-1][1]} space, as a reference must.")
        return image.space

    @contextlib.contextmanager
    def started(self, draws: int = 0) -> Iterator[Iterator[list[Leg]]]:
        """The legs under the estimates, and then under each of the first `draws` draws."""
        with self.stages[0][0].started() as first:
            warps = [
                run.warps(Warp(run.pose, run.control, first.device.asarray(run.displacement), first.device), draws)
                for run, _ in self.stages
            ]
            yield (
                [Leg(warp, to, *ends) for warp, (_, to), ends in zip(each, self.stages, self.spaces, strict=True)]
                for each in zip(*warps, strict=True)
            )
