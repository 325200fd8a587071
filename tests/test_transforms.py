"""Flows, inverses and Jacobians against closed forms."""

import numpy as np
import pytest
from scipy.linalg import expm

import scenes
from priorwarp import Grid, Transform
from priorwarp.geometry.grid import homogeneous
from priorwarp.geometry.jacobian import least_determinants
from priorwarp.geometry.warp import Warp
from priorwarp.inference.unfold import unfolded

SHAPES = [(41, 37), (45, 31, 29)]


def smooth_field(shape, size, seed=0):
    points = scenes.voxel_points(shape, np.eye(4))
    return np.stack([size * scenes.waves(points, seed + axis, (18, 40), 8) for axis in range(len(shape))]).astype(
        np.float32
    )


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_flow_of_a_linear_field_is_its_matrix_exponential(device, rng, shape):
    dim = len(shape)
    matrix, x = rng.normal(0, 0.15, (dim, dim)), np.moveaxis(np.indices(shape), 0, -1) - np.array(shape) // 2
    flow = Transform.build({"type": "velocity", "squarings": 9}).deform(
        device.asarray(np.moveaxis(x @ matrix.T, -1, 0)), device
    )
    inner = np.linalg.norm(x, axis=-1) < 9
    np.testing.assert_allclose(flow.displacement[:, inner].T, x[inner] @ (expm(matrix) - np.eye(dim)).T, atol=3e-3)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("name", ["displacement", "velocity"])
def test_derivative_and_adjoint(device, rng, name, shape):
    transform, field, change = Transform.build(name), smooth_field(shape, 2), smooth_field(shape, 1, seed=7)
    deformation = transform.deform(field, device)
    ahead, behind = (transform.deform(field + step * change, device).displacement for step in (2e-3, -2e-3))
    tangent = deformation.apply(change)
    assert np.abs((ahead - behind) / 4e-3 - tangent).mean() < 1e-3
    force = rng.normal(size=field.shape).astype(np.float32) + change
    assert device.dot(deformation.adjoint(force), change) == pytest.approx(device.dot(force, tangent), rel=1e-5)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize(("name", "size"), [("displacement", 1.0), ("velocity", 5.0)])
def test_the_inverse_undoes_the_map(device, rng, name, size, shape):
    dim = len(shape)
    control = Grid(shape, homogeneous(scenes.turn(0, 0, 25)[:dim, :dim] * [2, 1.5, 3][:dim], -40.0))
    displacement = unfolded(smooth_field(shape, size), Transform.build(name), device)[1]
    warp = Warp(homogeneous(1.1 * scenes.turn(0, 0, 70)[:dim, :dim], 30.0), control, displacement, device)
    points = control.to_world(rng.uniform(2, np.array(shape) - 3, (20_000, dim)))
    np.testing.assert_allclose(warp.to_fixed(warp.to_moving(points)), points, atol=0.1)


def test_scaling_by_a_tenth_on_an_oblique_grid(device):
    grid = Grid(
        (12, 10, 8), scenes.affine_of((12, 10, 8), (1, 2, 3), scenes.turn(20, 30, 40) * [1, -1, 1], (500, 0, 0))
    )
    by_pose = Warp.of_pose(homogeneous(1.1 * np.eye(3)), grid, device)
    by_field = Warp(np.eye(4), grid, device.asarray(0.1 * np.indices(grid.shape)), device)
    for warp in (by_pose, by_field):
        np.testing.assert_allclose(warp.jacobian(grid), 1.331, atol=1e-4)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_determinants_by_brute_force(device, shape):
    dim, u = len(shape), smooth_field(shape, 3)
    grid = Grid(shape, np.eye(dim + 1))
    slopes = np.moveaxis(np.array([np.gradient(component) for component in u]), (0, 1), (-2, -1))
    central = Warp(np.eye(dim + 1), grid, u, device).jacobian(grid)
    np.testing.assert_allclose(central, np.linalg.det(slopes + np.eye(dim)), atol=1e-4)

    inner, corners = (slice(None), *[slice(1, -1)] * dim), []
    for signs in np.ndindex(*[2] * dim):
        sides = [(np.roll(u, -s, axis + 1) - u)[inner] * s for axis, s in enumerate(2 * np.array(signs) - 1)]
        corners.append(np.linalg.det(np.moveaxis(np.array(sides), (0, 1), (-2, -1)) + np.eye(dim)))
    np.testing.assert_allclose(least_determinants(u, device)[inner[1:]], np.min(corners, axis=0), atol=1e-4)


def test_unfolding_changes_only_the_neighbourhood_of_a_fold(device, rng):
    velocity = smooth_field((60, 60), 1)
    velocity[:, 10:14, 10:14] += rng.normal(0, 6, (2, 4, 4))
    mended, displacement, folded = unfolded(velocity, Transform.build("velocity"), device)
    assert folded > 0
    assert least_determinants(displacement, device).min() > 0
    np.testing.assert_array_equal(mended[:, 35:], velocity[:, 35:])
