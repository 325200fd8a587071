"""Synthetic subjects for statistical models."""

import numpy as np

import scenes
from priorwarp import Mesh, Space, VectorField


def surface(count=60):
    """An ellipsoid's triangles, inside `scenes.organ`."""
    from scipy.spatial import ConvexHull

    directions = np.random.default_rng(1).normal(size=(count, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return Mesh(directions * [20, 25, 16], ConvexHull(directions).simplices)


def motion(points, subject):
    return np.stack([scenes.waves(points, 3 * subject + axis + 50, (50, 90), 6) for axis in range(3)], axis=-1)


def shapes(count=8, first=0):
    base = surface()
    return [Mesh(base.points + motion(base.points, subject), base.cells) for subject in range(first, first + count)]


def oblique_space(shape=(7, 6, 5)):
    return Space(shape, scenes.affine_of(shape, (5, 6, 7), scenes.turn(70, -20, 110) * [1, -1, 1], (3, -2, 1)))


def field(function, space):
    """`function` takes and returns world points and vectors."""
    vectors = function(scenes.voxel_points(space.shape, space.affine)) @ space.embedding[:3, :-1]
    return VectorField(space, np.moveaxis(vectors, -1, 0).reshape(space.dim, *space.grid.shape))


def fields(count=6, space=None):
    return [field(lambda x, s=subject: motion(x, s), space or oblique_space()) for subject in range(count)]


def rows(subjects):
    """One for each subject, in a model's order: components first."""
    return np.array([(s.points.T if isinstance(s, Mesh) else s.vectors).ravel() for s in subjects], dtype=float)


def covariance(model):
    modes = model.modes.reshape(model.rank, -1).astype(float)
    return modes.T @ modes
