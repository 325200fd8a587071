"""Comparisons of random draws with what they should be, within Monte Carlo error."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from priorwarp.sampling.mixing import effective_sizes
from priorwarp.testing.search import CheckFailure

SIGMAS = 5.0
"""An error of so many standard errors is a fault. By chance, a Gaussian error is so large about once in a million."""
LEAST_EFFECTIVE = 50
"""Fewer effective draws or accepted moves would let gross faults pass."""


def check_moments(
    draws: ArrayLike, mean: ArrayLike = 0.0, covariance: ArrayLike | None = None, *, name: str = "The chain"
) -> None:
    """Draws (chain, draw, size) have the mean and the covariance of a Gaussian, by default N(0, I).

    They are whitened by it first. Standard errors come from the Gaussian and each moment's effective sample size.
    """
    white = np.asarray(draws, dtype=float) - mean
    if white.ndim != 3:
        raise ValueError(f"Expected draws shaped (chain, draw, size), found shape {white.shape}.")
    if not np.isfinite(white).all():
        raise CheckFailure(f"{name} has draws that are not finite.")
    if not np.ptp(white, axis=1).all():
        raise CheckFailure(f"{name} is stuck: an entry is the same in all the draws of a chain.")
    if covariance is not None:
        white = white @ np.linalg.inv(np.linalg.cholesky(np.asarray(covariance, dtype=float))).T
    entries, size = np.moveaxis(white, -1, 0), white.shape[-1]
    moments = {"the mean variance": ((entries**2).mean(axis=0), 1, 2 / size)}
    for i, entry in enumerate(entries):
        moments |= {f"the mean of entry {i}": (entry, 0, 1), f"the variance of entry {i}": (entry**2, 1, 2)}
        moments |= {f"the covariance of entries {j} and {i}": (entries[j] * entry, 0, 1) for j in range(i)}
    values, expected, variances = map(np.array, zip(*moments.values(), strict=True))
    found, counts = values.mean(axis=(1, 2)), effective_sizes(values)
    errors = np.abs(found - expected) / np.sqrt(variances / counts)
    if errors[worst := errors.argmax()] > SIGMAS:
        raise CheckFailure(
            f"{name} has the wrong distribution. Once whitened, {list(moments)[worst]} is {found[worst]:.3g} and "
            f"should be {expected[worst]}, which is {errors[worst]:.1f} standard errors away."
        )
    if not counts.min() >= LEAST_EFFECTIVE:
        raise CheckFailure(
            f"{name} mixes too slowly to judge: {list(moments)[counts.argmin()]} has {counts.min():.0f} effective "
            f"draws, and needs {LEAST_EFFECTIVE}. Take more draws."
        )


def check_balance(changes: Mapping[str, np.ndarray], fault: str) -> None:
    """Quantities rise as much as they fall, over moves that began at independent exact draws and were accepted.

    Under detailed balance each change is as likely as its opposite, so Hoeffding's bound holds whatever their sizes.
    """
    # A few large changes must not drown the rest, and the floor keeps those that are all rounding from counting.
    changes = {what: np.tanh(each) for what, each in changes.items()}
    errors = {what: each.sum() / np.sqrt((each**2 + 1e-4).sum()) for what, each in changes.items() if len(each)}
    if errors and not abs(errors[what := max(errors, key=lambda what: abs(errors[what]))]) <= SIGMAS:
        raise CheckFailure(
            f"{fault}: over {len(changes[what])} accepted moves, {what} {'rises' if errors[what] > 0 else 'falls'} "
            f"by {abs(errors[what]):.1f} standard errors."
        )
