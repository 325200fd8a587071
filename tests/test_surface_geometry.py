"""Closest points, insides and outlines."""

import numpy as np
import pytest

import scenes
import shapes
from priorwarp import Image, InputError, Mesh, Surface
from priorwarp.geometry.outline import enclosed, outline
from priorwarp.inference.sources import is_planar, space_around


def surface_of(mesh, device):
    return Surface(mesh, space_around(mesh, is_planar(mesh)), device)


def local(surface, points):
    return surface.device.asarray((points - surface.centre).T)


@pytest.mark.parametrize("count", [4, 5, 37, 900])
def test_the_nearest_place_is_vtks(device, rng, count):
    mesh, points = shapes.bone(count), rng.normal(0, 25, (300, 3))
    surface, bent = surface_of(mesh, device), shapes.moved(mesh, lambda x: scenes.bend(x, 4))
    np.testing.assert_allclose(
        surface.nearest(local(surface, points)).distances, shapes.distances(points, mesh), atol=1e-3
    )
    match = surface.nearest(local(surface, points), local(surface, bent.points))
    np.testing.assert_allclose(match.distances, shapes.distances(points, bent), atol=1e-3)
    assert match.weights.min() > -1e-6


def test_segments_and_bare_points_by_brute_force(device, rng):
    ring, points = shapes.ring(30, lambda a: 20 + 5 * np.sin(3 * a)), rng.normal(0, 20, (100, 2))
    dense = np.linspace(*ring.points[ring.cells.T, :2], 400).reshape(-1, 2)
    for mesh, places in ((ring, dense), (Mesh(ring.points), ring.points[:, :2])):
        surface = surface_of(mesh, device)
        expected = np.linalg.norm(points[:, None] - places, axis=2).min(axis=1)
        np.testing.assert_allclose(surface.nearest(local(surface, points)).distances, expected, atol=0.01)


@pytest.mark.parametrize("mesh", [shapes.sphere(radius=20), shapes.ring()])
def test_inside_and_outward_whatever_the_winding(device, rng, mesh):
    surface = surface_of(mesh, device)
    points = rng.normal(0, 14, (3000, len(surface.centre)))
    radii = np.linalg.norm(points, axis=1)
    clear = abs(radii - 20) > 0.3
    np.testing.assert_array_equal(surface.encloses(local(surface, points))[clear], radii[clear] < 20)
    assert ((surface.normals() * surface.outward * surface.points[surface.cells[:, 0]].T).sum(axis=0) > 0).all()


def test_a_messy_mesh_is_the_same_surface(device, rng):
    ball = shapes.sphere(200, 20)
    soup = np.arange(3 * len(ball.cells)).reshape(-1, 3)
    cells = np.vstack([soup, soup[:50, ::-1], [[0, 0, 1], [2, 2, 2]]])
    messy = surface_of(Mesh(np.vstack([ball.points[ball.cells.ravel()], [[900, 0, 0]]]), cells), device)
    assert messy.is_closed
    assert len(messy.cells) == len(ball.cells)
    np.testing.assert_allclose(messy.centre, surface_of(ball, device).centre, atol=1e-6)
    assert not surface_of(shapes.part(ball, ball.points[:, 2] < 15), device).is_closed


@pytest.mark.parametrize("shape", [(30, 34, 24), (40, 44)])
def test_an_outline_encloses_its_labels(device, shape):
    axes = scenes.turn(10, 20, 30) if len(shape) == 3 else None
    labels = scenes.picture(lambda x: np.linalg.norm(x / [14, 18, 12], axis=-1) < 1, shape, 1.5, axes)
    surface = Surface(outline(labels, device), labels.space, device)
    assert surface.is_closed
    indices = device.asarray(labels.space.grid.to_index(surface.points).T)
    assert (enclosed(surface, indices, labels.space) != labels.data).sum() < 0.02 * labels.data.sum()
    with pytest.raises(InputError, match="expected a label map"):
        outline(Image(labels.data + 0.5, labels.affine), device)
