from typing import Annotated

import numpy as np
import pydantic

from priorwarp import Factor, Grid, Kernel, Positive

from ._placed import Centred
from .sum import Sum
from .warped import Warped


class Multiscale(Centred):
    """Σⱼ decay²ʲ k(2ʲ x, 2ʲ x′), with x measured from `centre`: the kernel, and ever finer copies of it."""

    kernel: Kernel
    levels: Annotated[int, pydantic.Field(ge=1, le=12)] = 3
    decay: Positive = 0.5
    """Each level's amplitude, as a share of the last one's."""

    def as_sum(self, dim: int) -> Kernel:
        def level(j: int) -> Kernel:
            shrink = tuple(map(tuple, 2.0**j * np.eye(dim)))
            return Warped(kernel=self.decay ** (2 * j) * self.kernel, matrix=shrink, centre=tuple(self.origin(dim)))

        return Sum(terms=(self.kernel, *map(level, range(1, self.levels))))

    def covariance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.as_sum(x.shape[1])(x, y)

    def factor(self, domain: Grid, tolerance: float) -> Factor:
        return self.as_sum(domain.dim).factor(domain, tolerance)
