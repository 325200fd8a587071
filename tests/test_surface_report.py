"""Pictures of surfaces, against closed forms, and the page that holds them."""

import base64
import io
import re
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
from scipy.spatial import ConvexHull

from priorwarp import Image, Mesh, Run, Space, homogeneous
from priorwarp.report.cuts import planes
from priorwarp.report.outlines import outline
from priorwarp.report.raster import rasterised
from priorwarp.report.surface import render_surface
from priorwarp.report.views import views
from priorwarp.results.fitted import FittedSurface

DIRECTIONS = np.random.default_rng(0).standard_normal((3000, 3))
DIRECTIONS /= np.linalg.norm(DIRECTIONS, axis=1, keepdims=True)
BALL = Mesh(10 * DIRECTIONS, ConvexHull(DIRECTIONS).simplices)  # Its triangles are wound either way.
ANGLES, RING = np.linspace(0, 6, 40), np.column_stack([np.arange(39), np.arange(1, 40)])
COIL = 10 * np.column_stack([np.cos(ANGLES), np.sin(ANGLES), ANGLES / 9])
MESHES = {
    "triangles": BALL,
    "cloud": Mesh(BALL.points),
    "contour": Mesh(COIL[:, :2], RING),
    "coil": Mesh(COIL, RING),
    "tetrahedra": Mesh(BALL.points[:8], np.arange(8).reshape(2, 4)),
    "degenerate": Mesh(BALL.points[:3], np.array([[0, 0, 1], [2, 2, 2]])),
    "point": Mesh(BALL.points[:1]),
}


def page(shown):
    stages, space = {"before": 9, "aligned": 2, "after": 0.25}, Space((2, 2, 2), np.eye(4))
    distances = shown.moving and stages
    summary = {
        "images": {"fixed": {"name": "<b>.ply", "vertices": 3, "cells": 1}},
        "surface": {"mean_mm": distances, "hausdorff_mm": distances, "flipped": 0, "matched": 1, "volume_mm3": None},
        "diagnostics": {"deformation_mm": {"rms": 1, "max": 2}},
        "versions": {"priorwarp": "0"},
        "warnings": ["<b>"],
        "levels": [],
    } | dict.fromkeys(["prior", "landmarks", "posterior"])
    run = Run(space, space, np.eye(4), space.grid, np.zeros((3, 2, 2, 2), np.float32), summary)
    return render_surface(run, shown, "name: <b>", None)


def test_a_sphere_has_its_depths_values_and_shading_from_both_sides():
    places = (4 * BALL.points + [50, 45, 0]).T.astype(np.float32)
    for side, seen in zip((1, -1), rasterised(places, BALL.cells, places[:2], (90, 100)), strict=True):
        y, x = np.divmod(seen.pixels, 100)
        radii = np.hypot(x - 50, y - 45)
        assert radii.max() <= 40
        assert (radii < 39).sum() == (np.hypot(*np.mgrid[-45:45, -50:50]) < 39).sum()
        np.testing.assert_allclose(np.hypot(radii, seen.depth), 40, atol=0.3)
        assert (seen.depth[radii < 39] < 0).all()
        np.testing.assert_allclose(seen.values, [x, y], atol=0.02)
        facing = np.column_stack([side * (x - 50), y - 45, seen.depth]) @ [-0.3, -0.4, -0.866]
        assert np.corrcoef(abs(facing), seen.light)[0, 1] > 0.98


@pytest.mark.parametrize("stretch", [(1, 1.1, 1.2), (1.2, 1, 1.1)])
@pytest.mark.parametrize("axis", range(3))
def test_each_view_is_of_the_side_that_it_names(stretch, axis):
    mesh, (low, high) = replace(BALL, points=BALL.points * stretch), ("LR", "PA", "IS")[axis]
    painted = {"half": (mesh.points[:, axis] > 0, ((0, 0, 255), (255, 0, 0)))}
    for view in views(FittedSurface(mesh, mesh, mesh, None, None, None), painted)[0]:
        rgb = np.array(PIL.Image.open(io.BytesIO(base64.b64decode(view.pictures["half"].split(",")[1]))))
        row, column = view.height // 2, view.width // 2
        places = (row, column), (row - 80, column), (row, column - 80)
        for letter, place in zip(view.title[0] + view.sides, places, strict=True):
            if letter in (low, high):
                assert rgb[place].argmax() == (0 if letter == high else 2)


def test_a_spheres_outline_is_a_circle():
    space = Space((40, 20, 80), homogeneous(np.diag([-1, 2, 0.5]), [19.5, -19, -19.75]))
    for cut, height in zip(planes(space, np.array([15, 12, 39])), (0.25, 5, 4.5), strict=True):
        xy = np.array(re.findall(r"([\d.]+),([\d.]+)", outline(cut, space, BALL)), float)
        np.testing.assert_allclose(np.hypot(*(xy / 8 - 20).T), np.sqrt(100 - height**2), atol=0.1)


@pytest.mark.parametrize("kind", MESHES)
def test_every_kind_of_mesh_has_a_page(kind):
    mesh = MESHES[kind]
    values = np.zeros(len(mesh.points))
    text = page(FittedSurface(mesh, mesh, mesh, mesh, values, values))
    assert text.count("<image ") == (4 if kind == "contour" else 16)
    assert "<b>" not in text
    assert "0.25 mm after" in text


@pytest.mark.parametrize(
    ("kind", "shape", "pictures"),
    [("triangles", (30, 30, 30), 13), ("cloud", (30, 30, 30), 13), ("contour", (30, 30), 4)],
)
def test_a_fit_to_an_image_has_a_page(kind, shape, pictures, rng):
    mesh, affine = MESHES[kind], homogeneous(np.eye(3), [-15, -15, -15 * (len(shape) == 3)])
    values = rng.random(shape)
    image, labels = Image(np.where(values > 0.1, values, np.nan), affine), Image(values > 0.5, affine)
    text = page(FittedSurface(mesh, mesh, mesh, None, None, None, image, labels, Image(values, affine)))
    assert text.count("<image ") == pictures
    assert '<path d="M' in text
