"""The cells of a mesh, as rows of vertex numbers."""

import numpy as np


def _distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first of each set of equal rows, each row's set, and the sets' sizes. np.unique is far slower on rows."""
    order = np.lexsort(rows.T)
    is_new = np.append(True, (rows[order[1:]] != rows[order[:-1]]).any(axis=1))[: len(rows)]
    sets = np.empty(len(rows), int)
    sets[order] = np.cumsum(is_new) - 1
    return order[is_new], sets, np.bincount(sets)


def _faces(cells: np.ndarray) -> np.ndarray:
    """What bounds each cell: a segment's ends, a triangle's sides or a tetrahedron's triangles."""
    return np.vstack([np.delete(cells, corner, axis=1) for corner in range(cells.shape[1])])


def sound(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """With coincident vertices joined, and no cell that repeats a vertex or another cell. Of a solid, its skin."""
    first, sets, _ = _distinct(points)
    cells = first[sets[cells]]
    cells = cells[(np.diff(np.sort(cells, axis=1), axis=1) > 0).all(axis=1)]
    cells = cells[np.sort(_distinct(np.sort(cells, axis=1))[0])]
    return boundary(cells) if cells.shape[1] == 4 else cells


def boundary(cells: np.ndarray) -> np.ndarray:
    """The faces that an odd number of cells share."""
    first, _, counts = _distinct(faces := np.sort(_faces(cells), axis=1))
    return faces[first[counts % 2 == 1]]


def halved(points: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Segments or triangles with a new vertex in the middle of every side. Those come last."""
    if cells.shape[1] == 2:
        sides, (a, b), new = cells, cells.T, len(points) + np.arange(len(cells))
        parts = [[a, new], [new, b]]
    else:
        first, sets, _ = _distinct(faces := np.sort(_faces(cells), axis=1))
        sides, (a, b, c), (bc, ac, ab) = faces[first], cells.T, len(points) + sets.reshape(3, -1)
        parts = [[a, ab, ac], [b, bc, ab], [c, ac, bc], [ab, bc, ac]]
    return np.vstack([points, points[sides].mean(axis=1)]), np.hstack(parts).T


def sizes_of(sides: np.ndarray) -> np.ndarray:
    """In proportion to the cells' areas or lengths, from their sides (m, corners - 1, dim). Points all count 1."""
    if sides.shape[1] == 2:
        return np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=-1) + 1e-30
    return np.linalg.norm(sides[:, 0], axis=-1) if sides.shape[1] else np.ones(len(sides))
