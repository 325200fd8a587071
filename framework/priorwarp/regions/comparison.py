"""Whether groups move differently in each region, by a permutation test that allows for the number of regions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

LEVEL = 0.05
_BATCH = 4_000_000


@dataclass(frozen=True, eq=False)
class Comparison:
    """The arrays have an entry for each region."""

    sizes: dict[str, int]
    """Of each group."""
    statistic: np.ndarray
    """In standard deviations above its mean under shuffling."""
    p: np.ndarray
    p_corrected: np.ndarray
    """The chance that some region would look as different if the groups were alike."""


def _whitened(features: np.ndarray) -> np.ndarray:
    """By the subjects' covariance, which shuffling leaves as it is. It is shrunk, since there may be few subjects."""
    centred, (_, subjects, entries) = features - features.mean(axis=1, keepdims=True), features.shape
    left, values, _ = np.linalg.svd(centred, full_matrices=False)
    ridge = (values**2).sum(axis=1, keepdims=True) / subjects + 1e-12 * entries
    return left * (values / np.sqrt(values**2 + ridge))[:, None]


def compared(features: np.ndarray, groups: Sequence[str], permutations: int, rng: np.random.Generator) -> Comparison:
    """`features` is (regions, subjects, entries). Subjects whose group is blank are left out.

    The statistic is Pillai's trace, and the correction is by the largest over the regions (Westfall and Young).
    """
    given = np.array(groups)
    names, codes, sizes = np.unique(given[given != ""], return_inverse=True, return_counts=True)
    scores = _whitened(features[:, given != ""])
    columns = scores.transpose(1, 0, 2).reshape(len(codes), -1)
    shuffled = np.vstack([codes, rng.permuted(np.tile(codes, (permutations, 1)), axis=1)])
    traces = np.zeros((len(shuffled), len(scores)))
    for rows in np.array_split(np.arange(len(shuffled)), 1 + len(shuffled) * columns.shape[1] // _BATCH):
        for code, size in enumerate(sizes):
            sums = ((shuffled[rows] == code) @ columns).reshape(len(rows), *scores.shape[::2])
            traces[rows] += (sums**2).sum(axis=-1) / size
    standard = (traces - traces.mean(axis=0)) / (traces.std(axis=0) + 1e-6)
    # Rounding must not break the ties between shuffles that give the same split.
    observed = standard[0] - 1e-6
    corrected = (standard.max(axis=1)[:, None] >= observed).mean(axis=0)
    counts = dict(zip(names.tolist(), sizes.tolist(), strict=True))
    return Comparison(counts, standard[0], (standard >= observed).mean(axis=0), corrected)
