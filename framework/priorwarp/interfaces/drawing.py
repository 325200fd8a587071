"""Samplers whose states are draws from the posterior."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
import pydantic

from priorwarp.interfaces.sampler import Sampler, State
from priorwarp.loops import Array

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearDraw(State):
    """A draw of the linearised model. Its position may lack blocks."""

    shifts: Array | None
    """What `Information.shifts` makes of its distance from the state that `init` gave."""


class PosteriorSampler(Sampler):
    """The core finds the mode with `optimiser`, and calls `init` there once. Every chain then steps on from that state,
    perhaps in a process of its own, so `step` must leave it as it is. The last `draws` of `steps(0)` are the draws.
    """

    is_markov: ClassVar[bool] = False
    """If so the estimate is the draws' mean, and R-hat judges them. If not it is the position that `init` gave."""
    remedy: ClassVar[str] = ""
    """What to try if it fails to converge."""

    optimiser: Sampler = pydantic.Field(default="map", validate_default=True)
    chains: Annotated[int, pydantic.Field(ge=1, le=256)] = 4
    draws: Annotated[int, pydantic.Field(ge=2, le=10**7)] = 500
    """For each chain."""
    keep: pydantic.PositiveInt | None = None
    """How many whole draws the run stores. By default as many as fit in 16 MB, and at least 64.
    If it is given, `draws` rises to match."""
    calibrated: bool = False
    """For intensities: whether the draws also allow for correlated residuals, for places where the images disagree and
    for rival optima. The estimate is then the mode. `uncertainty` turns it on."""
    checkpoint: Annotated[float, pydantic.Field(ge=0)] = 10.0
    """Seconds between checkpoints."""

    def __post_init__(self) -> None:
        if isinstance(self.optimiser, PosteriorSampler):
            raise ValueError(f"expected an optimiser such as map to find the mode; found {self.optimiser.type_name}.")
        object.__setattr__(self, "draws", max(self.draws, -(-(self.keep or 0) // self.chains)))

    def steps(self, level: int) -> int:
        return self.draws

    @abstractmethod
    def saved(self, state: Any) -> Arrays:
        """All in which a state differs from the first, and on which later steps depend."""

    @abstractmethod
    def restored(self, first: Any, arrays: Arrays) -> State:
        """A state that steps on just as the saved one would."""

    def figures(self, statistics: Arrays) -> dict[str, Any]:
        """For the summary, from the statistics of the steps, each shaped (chain, draw)."""
        return {}

    def problems(self, statistics: Arrays) -> list[str]:
        """Reasons of its own not to trust the draws, as clauses."""
        return []
