"""A balanced tree of boxes over triangles, for closest points and ray crossings.

The tree's shape is built once, and its boxes follow the vertices as they move: mesh libraries rebuild theirs instead,
which would cost more than all the rest of a gradient. A segment is the triangle (a, b, b), and a point (a, a, a).
Node n has the children 2n and 2n + 1, so a walk needs no stack.
"""

import functools
from typing import Any

import numpy as np

from priorwarp.interfaces.backend import Device
from priorwarp.loops import Array, Channels, Loop, Real, Volume, Whole, inline, real, whole

_LEAF = 4
"""The most cells in a leaf."""


@inline
def _gap(boxes: Volume, node: Whole, x: Real, y: Real, z: Real) -> Real:
    """The squared distance to a node's box."""
    a = max(max(boxes[0, 0, node] - x, x - boxes[1, 0, node]), real(0))
    b = max(max(boxes[0, 1, node] - y, y - boxes[1, 1, node]), real(0))
    c = max(max(boxes[0, 2, node] - z, z - boxes[1, 2, node]), real(0))
    return a * a + b * b + c * c


@inline
def _corner(corners: Channels, n: Any, slot: Any, leaf: Whole, x: Real, y: Real, z: Real) -> Any:
    return corners[0, n, slot, leaf] - x, corners[1, n, slot, leaf] - y, corners[2, n, slot, leaf] - z


@inline
def _dot(a: Any, b: Any) -> Real:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def _share(part: Real, total: Real) -> Real:
    return min(max(part / total, real(0)), real(1)) if total > real(0) else real(0)


@inline
def _nearest_in(a: Any, b: Any, c: Any) -> Any:
    """The squared distance from the origin to a triangle, and the weights of b and c there (Ericson 2005, 5.1.5)."""
    p, q = (b[0] - a[0], b[1] - a[1], b[2] - a[2]), (c[0] - a[0], c[1] - a[1], c[2] - a[2])
    pp, pq, qq, pa, qa = _dot(p, p), _dot(p, q), _dot(q, q), -_dot(p, a), -_dot(q, a)
    area, v, w = pp * qq - pq * pq, qq * pa - pq * qa, pp * qa - pq * pa
    if area > real(1e-6) * pp * qq and v >= real(0) and w >= real(0) and v + w <= area:
        v, w = v / area, w / area
    else:
        s, t, u = _share(pa, pp), _share(qa, qq), _share(qa - pa + pp - pq, pp - real(2) * pq + qq)
        rest = real(1) - u
        on_p, on_q = s * (s * pp - real(2) * pa), t * (t * qq - real(2) * qa)
        far = rest * (rest * pp + real(2) * (u * pq - pa)) + u * (u * qq - real(2) * qa)
        v, w = rest, u
        if on_p <= on_q and on_p <= far:
            v, w = s, real(0)
        elif on_q <= far:
            v, w = real(0), t
    there = (a[0] + v * p[0] + w * q[0], a[1] + v * p[1] + w * q[1], a[2] + v * p[2] + w * q[2])
    return _dot(there, there), v, w


@inline
def _past(node: Whole) -> Whole:
    """The next node of a walk that skips this one's children. 0 after the last."""
    after = node
    while after & whole(1):
        after = whole(after >> whole(1))
    return whole(after + whole(1)) if after else whole(0)


@functools.partial(Loop, cost=40)
def _nearest(i: Whole, j: Whole, k: Whole, corners: Channels, boxes: Volume, points: Volume, out: Volume) -> None:
    """out holds the slot, its leaf, and two weights. The walk begins with the likeliest leaf."""
    x, y, z, leaves = points[0, j, i], points[1, j, i], points[2, j, i], whole(corners.shape[3])
    best, node, is_first = real(3e38), whole(1), True
    while node < leaves:
        left, right = whole(node + node), whole(node + node + whole(1))
        node = left if _gap(boxes, left, x, y, z) <= _gap(boxes, right, x, y, z) else right
    while node:
        is_near = _gap(boxes, node, x, y, z) < best
        if is_near and node < leaves:
            node = whole(node + node)
        else:
            if is_near:
                leaf = whole(node - leaves)
                for slot in range(corners.shape[2]):
                    a, b = _corner(corners, 0, slot, leaf, x, y, z), _corner(corners, 1, slot, leaf, x, y, z)
                    square, v, w = _nearest_in(a, b, _corner(corners, 2, slot, leaf, x, y, z))
                    if square < best:
                        best, out[0, j, i], out[1, j, i] = square, real(slot), real(leaf)
                        out[2, j, i], out[3, j, i] = v, w
            node, is_first = whole(1) if is_first else _past(node), False


@functools.partial(Loop, cost=40)
def _crossings(i: Whole, j: Whole, k: Whole, corners: Channels, boxes: Volume, points: Volume, out: Volume) -> None:
    """How many cells a ray along +x crosses. Those in the plane z = 0 are taken as segments."""
    x, y, z, leaves = points[0, j, i], points[1, j, i], points[2, j, i], whole(corners.shape[3])
    count, node, is_planar = real(0), whole(1), boxes[0, 2, 1] == boxes[1, 2, 1]
    while node:
        is_hit = _gap(boxes, node, max(x, boxes[0, 0, node]), y, z) == real(0)
        if is_hit and node < leaves:
            node = whole(node + node)
        else:
            leaf = whole(node - leaves) if is_hit else whole(0)
            for slot in range(corners.shape[2] if is_hit else 0):
                a, b = _corner(corners, 0, slot, leaf, x, y, z), _corner(corners, 1, slot, leaf, x, y, z)
                c = _corner(corners, 2, slot, leaf, x, y, z)
                u, v, w = b[1] * c[2] - b[2] * c[1], c[1] * a[2] - c[2] * a[1], a[1] * b[2] - a[2] * b[1]
                is_across = min(u, min(v, w)) > real(0) or max(u, max(v, w)) < real(0)
                # That is u + v + w, in a form which is exactly zero for a cell of no size.
                area = (b[1] - a[1]) * (c[2] - a[2]) - (b[2] - a[2]) * (c[1] - a[1])
                if is_planar:
                    u, v, w, area = b[1], -a[1], real(0), b[1] - a[1]
                    is_across = (a[1] > real(0)) != (b[1] > real(0))
                if is_across and (u * a[0] + v * b[0] + w * c[0]) * area > real(0):
                    count += real(1)
            node = _past(node)
    out[0, j, i] = count


class BoxTree:
    """Over cells (m, 3) of points (dim, n). Points are given components first, and near the origin."""

    def __init__(self, points: np.ndarray, cells: np.ndarray, device: Device) -> None:
        depth = max(0, int(np.ceil(np.log2(len(cells) / _LEAF))))
        self.device, self.leaves, slots = device, 2**depth, -(-len(cells) // 2**depth)
        # The slots that are left over hold single vertices, which no ray crosses.
        spare = np.linspace(0, len(cells) - 1, slots * self.leaves - len(cells)).astype(int)
        numbers, padded = np.append(np.arange(len(cells)), spare), np.vstack([cells, cells[spare, :1].repeat(3, 1)])
        centres, order = points.astype(np.float32)[:, padded.T].sum(axis=1), np.arange(len(padded))[None]
        for _ in range(depth):
            own = centres[:, order]
            widest = own[np.ptp(own, axis=2).argmax(axis=0), np.arange(len(order))]
            order = np.take_along_axis(order, np.argpartition(widest, order.shape[1] // 2, axis=1), 1)
            order = order.reshape(2 * len(order), -1)
        self.numbers, self.vertices = (device.xp.asarray(a) for a in (numbers[order.T], padded[order].T.copy()))

    def _lifted(self, points: Array) -> Array:
        return points if len(points) == 3 else self.device.xp.concatenate([points, 0 * points[:1]])

    def boxed(self, points: Array) -> tuple[Array, Array]:
        """The cells' corners and the nodes' boxes, with the vertices at these points."""
        xp, corners = self.device.xp, self._lifted(points).take(self.vertices, axis=1)
        boxes, width = xp.zeros((2, 3, 2 * self.leaves), np.float32), self.leaves
        for side, over, choose in zip(boxes, (xp.min, xp.max), (xp.minimum, xp.maximum), strict=True):
            side[:, width:] = over(corners.reshape(3, -1, width), axis=1)
            for first in (width >> level for level in range(1, width.bit_length())):
                children = side[:, 2 * first : 4 * first]
                choose(children[:, ::2], children[:, 1::2], out=side[:, first : 2 * first])
        return corners, boxes

    def _launch(self, loop: Loop, boxed: tuple[Array, Array], points: Array, out: Array) -> Array:
        queries = self.device.asarray(self._lifted(points))[:, None]
        self.device.launch(loop, (points.shape[1], 1, 1), *boxed, queries, out[:, None])
        return out

    def nearest(self, boxed: tuple[Array, Array], points: Array) -> tuple[Array, Array]:
        """Each point's nearest cell, and the weights (3, n) of that cell's corners at the nearest place."""
        slot, leaf, v, w = self._launch(_nearest, boxed, points, self.device.zeros((4, points.shape[1])))
        return self.numbers[slot.astype(int), leaf.astype(int)], self.device.xp.stack([1 - v - w, v, w])

    def encloses(self, boxed: tuple[Array, Array], points: Array) -> Array:
        """Whether each point is within the cells, which must be closed. Their winding does not matter."""
        # Voxel centres often line up with vertices, where a crossing would be miscounted.
        size = float((boxed[1][1, :, 1] - boxed[1][0, :, 1]).max())
        nudged = points + self.device.asarray(size * np.array([0, 1.13e-5, 0.71e-5])[: len(points), None])
        return self._launch(_crossings, boxed, nudged, self.device.empty((1, points.shape[1])))[0] % 2 == 1
