import functools
import itertools
import math
from typing import Annotated

import numpy as np
import pydantic

from priorwarp import Correlation, Factor, Grid, Kernel

from .sum import Sum


def _times(*correlations: Correlation) -> Correlation:
    return lambda x, y: functools.reduce(np.multiply, (correlation(x, y) for correlation in correlations))


class Product(Kernel):
    """The terms multiplied entry by entry. A scalar term multiplies every entry of a matrix-valued one."""

    terms: Annotated[tuple[Kernel, ...], pydantic.Field(min_length=1)]

    def covariance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        parts = [term(x, y) for term in self.terms]
        if any(part.ndim == 4 for part in parts):
            parts = [part if part.ndim == 4 else part[..., None, None] for part in parts]
        return functools.reduce(np.multiply, parts)

    def separable(self, domain: Grid) -> tuple[float, list[Correlation]] | None:
        found = [structure for term in self.terms if (structure := term.separable(domain))]
        if len(found) < len(self.terms):
            return None
        variances, correlations = zip(*found, strict=True)
        return math.prod(variances), list(map(_times, *correlations))

    def factor(self, domain: Grid, tolerance: float) -> Factor:
        if len(self.terms) == 1:
            return self.terms[0].factor(domain, tolerance)
        # Sums of separable kernels multiply out into one.
        choices = [term.terms if isinstance(term, Sum) else (term,) for term in self.terms]
        if 1 < math.prod(map(len, choices)) <= 16 and all(k.separable(domain) for k in itertools.chain(*choices)):
            return Sum(terms=tuple(Product(terms=t) for t in itertools.product(*choices))).factor(domain, tolerance)
        return super().factor(domain, tolerance)
