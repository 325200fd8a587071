"""The rank-normalised R-hat and effective sample sizes of Vehtari et al. (2021), for many quantities at once.

They equal arviz-stats', which takes a second to import and then goes through the quantities one by one.
Arrays here are (quantity, chain, draw).
"""

import functools
import math
from statistics import NormalDist

import numpy as np

_BATCH = 1_000_000


def _halves(values: np.ndarray) -> np.ndarray:
    half = values.shape[2] // 2
    return np.concatenate([values[..., :half], values[..., -half:]], axis=1)


@functools.lru_cache(1)
def _normal_scores(count: int) -> np.ndarray:
    """Of the ranks 1, 1.5, 2, ..., count."""
    return np.vectorize(NormalDist().inv_cdf)((np.arange(2, 2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4))


def _ranked(values: np.ndarray) -> np.ndarray:
    """Normal scores, in which ties share their mean rank."""
    flat = values.reshape(len(values), -1)
    scores, table = np.empty(flat.shape), _normal_scores(flat.shape[1])
    for row, out, order in zip(flat, scores, flat.argsort(), strict=True):
        ordered = row[order]
        out[order] = table[ordered.searchsorted(ordered) + ordered.searchsorted(ordered, "right") - 1]
    return scores.reshape(values.shape)


def _variances(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Within the chains, and in all."""
    within = values.var(axis=2, ddof=1).mean(axis=1)
    return within, within * (1 - 1 / values.shape[2]) + values.mean(axis=2).var(axis=1, ddof=1)


def _rhat(values: np.ndarray) -> np.ndarray:
    within, total = _variances(values)
    return np.sqrt(total / within)


def _ess(values: np.ndarray) -> np.ndarray:
    """By Geyer's initial monotone sequence of the autocorrelations, summed in pairs."""
    (within, total), length, count = _variances(values), values.shape[2], values[0].size
    spectra = np.fft.rfft(values - values.mean(axis=2, keepdims=True), 2 * length)
    covariances = np.fft.irfft((abs(spectra) ** 2).mean(axis=1))[:, : 2 * max((length - 1) // 2, 1)] / length
    rho = 1 - (within[:, None] - covariances) / total[:, None]
    rho[:, 0] = 1
    pairs = rho[:, ::2] + rho[:, 1::2]
    counted = np.logical_and.accumulate(pairs[:, :-1] > 0, axis=1)
    rows, end = np.arange(len(rho)), counted.sum(axis=1)
    last = np.where(pairs[rows, end] >= 0, rho[rows, 2 * end], np.maximum(rho[rows, 2 * end], 0))
    time = 2 * np.minimum.accumulate(pairs[:, :-1], axis=1).sum(axis=1, where=counted) - 1 + last
    return np.where(np.ptp(values, axis=(1, 2)) > 0, count / np.maximum(time, 1 / math.log10(count)), count)


def effective_sizes(values: np.ndarray) -> np.ndarray:
    """For estimating each quantity's mean."""
    with np.errstate(all="ignore"):
        return _ess(_halves(values))


def _figures(values: np.ndarray) -> np.ndarray:
    halves = _halves(values)
    bulk, folded = _ranked(halves), _ranked(abs(halves - np.median(halves, axis=(1, 2), keepdims=True)))
    tails = [_ess(1.0 * (halves <= end)) for end in np.quantile(values, (0.05, 0.95), axis=(1, 2), keepdims=True)]
    figures = np.fmax(_rhat(bulk), _rhat(folded)), _ess(bulk), np.minimum(*tails)
    return np.where(np.isnan(values).any(axis=(1, 2)), math.nan, figures)


def measures(values: np.ndarray) -> dict[str, np.ndarray]:
    """For each entry of an array (chain, draw, ...). R-hat is NaN if there are too few draws, or if none differ."""
    if len(values) == 1:
        half = values.shape[1] // 2
        values = values[0, : 2 * half].reshape(2, half, *values.shape[2:])
    names, shape = ("rhat", "ess_bulk", "ess_tail"), values.shape[2:]
    if values.shape[1] < 4:
        return dict.fromkeys(names, np.full(shape, math.nan))
    entries = np.moveaxis(values.reshape(*values.shape[:2], -1), -1, 0)
    batches = np.array_split(entries, min(len(entries), 1 + entries.size // _BATCH))
    with np.errstate(all="ignore"):
        found = np.hstack([_figures(np.ascontiguousarray(batch, float)) for batch in batches])
    return {name: row.reshape(shape) for name, row in zip(names, found, strict=True)}
