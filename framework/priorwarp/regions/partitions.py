"""Summaries of sampled partitions. Regions' numbers mean nothing from one draw to the next, so none is averaged."""

from collections.abc import Sequence

import numpy as np

from priorwarp.interfaces.regions import components


def _overlaps(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs of regions that share voxels, and how many."""
    width = int(b.max()) + 1
    pairs, counts = np.unique(a.astype(np.int64) * width + b, return_counts=True)
    return *np.divmod(pairs, width), counts


def adjusted_rand(a: np.ndarray, b: np.ndarray) -> float:
    """Hubert and Arabie's index: 1 for the same partition, and about 0 for unrelated ones."""
    both, first, second = (float(n @ (n - 1.0)) for n in (_overlaps(a, b)[2], np.bincount(a), np.bincount(b)))
    chance = first * second / (len(a) * (len(a) - 1))
    room = (first + second) / 2 - chance
    return (both - chance) / room if room else 1.0


def matched(regions: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Each region takes the number of the reference's region that it overlaps most."""
    own, other, counts = _overlaps(regions, reference)
    order = np.lexsort((-counts, own))
    numbers = np.zeros(own.max() + 1, np.int32)
    present, firsts = np.unique(own[order], return_index=True)
    numbers[present] = other[order][firsts]
    return numbers[regions]


def boundary(labels: np.ndarray) -> np.ndarray:
    """Whether each voxel of a label map shares a face with another region. Label 0 is no region."""
    found = np.zeros(labels.shape, bool)
    for axis in range(labels.ndim):
        along, marks = np.moveaxis(labels, axis, 0), np.moveaxis(found, axis, 0)
        differs = (along[1:] != along[:-1]) & (along[1:] > 0) & (along[:-1] > 0)
        marks[1:] |= differs
        marks[:-1] |= differs
    return found


def _whole(regions: np.ndarray, edges: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """Each region's largest piece. The other pieces go to their neighbours, if they have any."""
    a, b = edges
    same = regions[a] == regions[b]
    pieces = components(a[same], b[same], len(regions))
    is_settled = matched(regions, pieces) == pieces
    loose = ~(is_settled[a] & is_settled[b])
    a, b = np.concatenate([a[loose], b[loose]]), np.concatenate([b[loose], a[loose]])
    while (front := is_settled[a] & ~is_settled[b]).any():
        pieces[b[front]], is_settled[b[front]] = pieces[a[front]], True
    return pieces


def consensus(draws: Sequence[np.ndarray], edges: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """Each voxel's usual region in one chain's draws. Regions are connected, and numbered from 0 by falling size."""
    votes = np.array([matched(draw, draws[0]) for draw in draws])
    winners = np.argmax([(votes == vote).sum(axis=0, dtype=np.int32) for vote in votes], axis=0)
    regions = _whole(votes[winners, np.arange(votes.shape[1])], edges)
    return np.argsort(np.argsort(-np.bincount(regions), kind="stable"))[regions].astype(np.int32)
