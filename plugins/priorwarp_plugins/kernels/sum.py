import functools
from typing import Annotated

import numpy as np
import pydantic

from priorwarp import Factor, Grid, Kernel, StackedFactor


def added(parts: list[np.ndarray], dim: int) -> np.ndarray:
    """Covariances of which some may be scalar and some matrix-valued."""
    if any(part.ndim == 4 for part in parts):
        parts = [part if part.ndim == 4 else np.multiply.outer(part, np.eye(dim)) for part in parts]
    return functools.reduce(np.add, parts)


class Sum(Kernel):
    """The covariance of a sum of independent fields, such as a broad one and a fine one."""

    terms: Annotated[tuple[Kernel, ...], pydantic.Field(min_length=1)]

    def covariance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return added([term(x, y) for term in self.terms], x.shape[1])

    def factor(self, domain: Grid, tolerance: float) -> Factor:
        return StackedFactor([term.factor(domain, tolerance) for term in self.terms])
