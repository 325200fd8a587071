"""Link updates, compiled. Numba's cache watches one file, so all that they call is here.

A region's links hold one cycle. One voxel on it is the root, and the other links make a tree. An update needs the
statistics of all that hangs from a voxel. A scattering of voxels, the stations, keep theirs: a walk down stops at them,
and a new link changes them only on the short loop that it closes.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np

OPTIONS = {"_nrt": False, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz", "arcp"}}
_inner = numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)
_entry = numba.njit(cache=True, nogil=True, no_cfunc_wrapper=True, **OPTIONS)

Ints = np.ndarray
Reals = np.ndarray
wide: Any = np.int64
"""Voxels are stored in 32 bits and passed in 64, so that each function is compiled once."""


class Forest(NamedTuple):
    """-1 stands for no voxel."""

    parent: Ints
    child: Ints
    sibling: Ints
    size: Ints
    """How many voxels hang from each, itself included."""
    root: Ints
    queue: Ints


class Sums(NamedTuple):
    design: Reals
    values: Reals
    station: Ints
    """Each voxel's row of `kept`, or -1."""
    kept: Reals
    owners: Ints
    """The roots whose regions' `totals` and `scores` are at hand, each at its number modulo their length."""
    totals: Reals
    scores: Reals
    work: Reals


@_inner
def _combine(a: Reals, sign: float, b: Reals, out: Reals) -> None:
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            out[row, column] = a[row, column] + sign * b[row, column]


@_inner
def _add(sign: float, b: Reals, out: Reals) -> None:
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            out[row, column] += sign * b[row, column]


@_inner
def _gather(f: Forest, s: Sums, top: int, out: Reals) -> None:
    """The statistics of all that hangs from `top`."""
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            out[row, column] = 0.0
    m, waiting = s.values.shape[1], 1
    f.queue[0] = top
    while waiting:
        waiting -= 1
        voxel = f.queue[waiting]
        for row in range(out.shape[0]):
            x = s.design[voxel, row]
            for column in range(m):
                out[row, column] += x * s.values[voxel, column]
            for column in range(out.shape[0]):
                out[row, m + column] += x * s.design[voxel, column]
        below = f.child[voxel]
        while below >= 0:
            if s.station[below] >= 0:
                _add(1.0, s.kept[s.station[below]], out)
            else:
                f.queue[waiting] = below
                waiting += 1
            below = f.sibling[below]


@_inner
def _region(f: Forest, s: Sums, root: int, marginal: Any, constants: Reals) -> int:
    """Where a region's total and score are, until the next call."""
    slot = root % len(s.owners)
    if s.owners[slot] != root:
        _gather(f, s, root, s.totals[slot])
        s.owners[slot], s.scores[slot] = root, marginal(s.totals[slot], constants)
    return slot


@_inner
def _hangs(f: Forest, voxel: int, top: int) -> bool:
    while f.size[voxel] < f.size[top] and f.parent[voxel] >= 0:
        voxel = f.parent[voxel]
    return voxel == top


@_inner
def _move(f: Forest, s: Sums, voxel: int, new: int, part: Reals) -> None:
    """Give a voxel, whose statistics are `part`, another parent."""
    old = f.parent[voxel]
    if old >= 0 and f.child[old] == voxel:
        f.child[old] = f.sibling[voxel]
    elif old >= 0:
        before = f.child[old]
        while f.sibling[before] != voxel:
            before = f.sibling[before]
        f.sibling[before] = f.sibling[voxel]
    f.parent[voxel] = new
    if new >= 0:
        f.sibling[voxel], f.child[new] = f.child[new], voxel
    # Sizes grow towards a root, so climbing from the smaller of the two ends where their paths meet.
    while old != new:
        if new < 0 or (old >= 0 and f.size[old] <= f.size[new]):
            passed, sign, old = old, -1, f.parent[old]
        else:
            passed, sign, new = new, 1, f.parent[new]
        f.size[passed] += sign * f.size[voxel]
        if s.station[passed] >= 0:
            _add(float(sign), part, s.kept[s.station[passed]])


@_inner
def _assign(f: Forest, top: int, root: int) -> int:
    """Set the root of all that hangs from `top`. They are left in the queue, parents first. Returns their number."""
    f.queue[0], done, count = top, 0, 1
    while done < count:
        f.root[f.queue[done]], below = root, f.child[f.queue[done]]
        done += 1
        while below >= 0:
            f.queue[count], below = below, f.sibling[below]
            count += 1
    return count


@_inner
def _rehome(f: Forest, s: Sums, top: int, root: int) -> None:
    s.owners[f.root[top] % len(s.owners)] = s.owners[root % len(s.owners)] = -1
    _assign(f, top, root)


@_entry
def plant(f: Forest, s: Sums, links: Ints, order: Ints) -> None:
    """Fill a forest that holds -1 throughout. `order` is scratch."""
    for start in range(len(links)):
        voxel = start
        while f.root[voxel] < 0:
            f.root[voxel], f.parent[voxel], f.size[voxel] = start, links[voxel], 1
            voxel = wide(links[voxel])
        if f.root[voxel] == start:
            f.parent[voxel] = -1
    for voxel in range(len(links)):
        above = f.parent[voxel]
        if above >= 0:
            f.sibling[voxel], f.child[above] = f.child[above], voxel
    for root in range(len(links)):
        count = _assign(f, root, root) if f.parent[root] < 0 else 0
        for place in range(count):
            order[place] = f.queue[count - 1 - place]
        for place in range(count):
            voxel = wide(order[place])
            if s.station[voxel] >= 0:
                _gather(f, s, voxel, s.kept[s.station[voxel]])
            if voxel != root:
                f.size[f.parent[voxel]] += f.size[voxel]


@_entry
def sweep(f: Forest, s: Sums, marginal: Any, constants: Reals, links: Ints, choices: tuple, uniforms: Reals) -> None:
    """Draw each link in turn from its full conditional. `choices` is the targets, their weights, and scratch."""
    targets, weights, homes, gains, odds = choices
    part, other = s.work[0], s.work[1]
    for voxel in range(len(uniforms)):
        root = wide(f.root[voxel])
        if voxel != root and _hangs(f, wide(links[root]), voxel):
            # It lies on the cycle, so cutting its link splits nothing. It becomes the root.
            for top, new in ((voxel, -1), (root, wide(links[root]))):
                _gather(f, s, top, part)
                _move(f, s, top, new, part)
            _rehome(f, s, voxel, voxel)
            root = voxel
        _gather(f, s, voxel, part)
        alone, best = marginal(part, constants), 0.0
        for k in range(len(weights)):
            target = wide(targets[voxel, k])
            home = wide(f.root[target]) if target >= 0 else -1
            home = voxel if home == root and _hangs(f, target, voxel) else home
            homes[k], gains[k], first = home, 0.0, 0
            while homes[first] != home:
                first += 1
            if first < k:
                gains[k] = gains[first]
            elif home >= 0 and home != voxel:
                slot, sign = _region(f, s, home, marginal, constants), -1.0 if home == root else 1.0
                _combine(s.totals[slot], sign, part, other)
                gains[k] = sign * (marginal(other, constants) - s.scores[slot]) - alone
                best = max(best, gains[k])
        total = 0.0
        for k in range(len(weights)):
            if homes[k] >= 0 and gains[k] > best - 700:
                total += weights[k] * math.exp(gains[k] - best)
            odds[k] = total
        k = 0
        while odds[k] <= uniforms[voxel] * total and odds[k] < total:
            k += 1
        links[voxel] = targets[voxel, k]
        _move(f, s, voxel, -1 if homes[k] == voxel else wide(links[voxel]), part)
        if homes[k] != root:
            _rehome(f, s, voxel, homes[k])


@_entry
def score(f: Forest, s: Sums, marginal: Any, constants: Reals, firsts: Ints, seconds: Ints, out: Reals) -> None:
    """The log marginal of the union of each pair of regions, given by their roots. A second may be -1."""
    for n in range(len(out)):
        _gather(f, s, firsts[n], s.work[0])
        if seconds[n] >= 0:
            _gather(f, s, seconds[n], s.work[1])
            _add(1.0, s.work[1], s.work[0])
        out[n] = marginal(s.work[0], constants)


@_entry
def spread(targets: Ints, groups: Ints, queue: Ints, count: int, links: Ints) -> None:
    """Link voxels, breadth first and within their groups, to the `count` that begin the queue. Others hold -1."""
    done = 0
    while done < count:
        voxel = queue[done]
        done += 1
        for k in range(1, targets.shape[1]):
            target = targets[voxel, k]
            if target >= 0 and links[target] < 0 and groups[target] == groups[voxel]:
                links[target], queue[count] = voxel, target
                count += 1
