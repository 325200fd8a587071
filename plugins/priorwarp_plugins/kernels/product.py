import functools
import math
from typing import Annotated

import numpy as np
import pydantic

from priorwarp import Correlation, Factor, Grid, Kernel

from .diagonal import Diagonal
from .lifted import Mixing
from .multiscale import Multiscale
from .scaled import Scaled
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
        whole: Kernel | None = self.terms[0]
        for term in self.terms[1:]:
            whole = whole and _multiplied(whole, term, domain)
        return (
            whole.factor(domain, tolerance)
            if whole and not self.separable(domain)
            else super().factor(domain, tolerance)
        )


def _multiplied(a: Kernel, b: Kernel, domain: Grid) -> Kernel | None:
    """a · b with the product taken inside their combinators, if it is separable wherever it ends up."""
    if a.separable(domain):
        return Product(terms=(a, b)) if b.separable(domain) else _multiplied(b, a, domain)
    if not b.is_scalar(domain.dim):
        return _multiplied(b, a, domain) if a.is_scalar(domain.dim) else None
    if isinstance(a, Multiscale):
        a = a.as_sum(domain.dim)
    if isinstance(a, Scaled | Mixing):
        inner = _multiplied(a.kernel, b, domain)
        return inner and a.replace(kernel=inner)
    if isinstance(a, Sum | Diagonal):
        key = "terms" if isinstance(a, Sum) else "kernels"
        parts = [_multiplied(part, b, domain) for part in getattr(a, key)]
        return a.replace(**{key: parts}) if all(parts) else None
    return None
