"""Kernels against their closed forms, and factors against their kernels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import scenes
from priorwarp import ExperimentError, Grid, Kernel, PluginError, Prior, StackedFactor
from priorwarp.geometry.grid import homogeneous


def kernel(name, **parameters):
    return Kernel.build({"type": name, **parameters})


def domain(shape, spacing=(1.0, 1.3, 0.9)):
    dim = len(shape)
    axes = scenes.turn(10 * (dim - 2), 0, 30)[:dim, :dim] * np.broadcast_to(spacing, 3)[:dim]
    return Grid(shape, homogeneous(axes, 100.0))


def factor_covariance(factor, grid, voxel, device):
    """The covariance of every voxel's first component with one voxel's, and the largest with its other components."""
    basis, impulse = factor.on(grid, device), np.zeros((grid.dim, *grid.shape), np.float32)
    impulse[0, *voxel] = 1
    column = basis.apply(basis.adjoint(impulse))
    return column[0].ravel(), abs(column[1:]).max()


@pytest.mark.parametrize(
    ("parameters", "formula"),
    [
        ({"name": "gaussian"}, lambda r: np.exp(-(r**2) / 2)),
        ({"name": "matern", "nu": 0.5}, lambda r: np.exp(-r)),
        ({"name": "matern", "nu": 1.5}, lambda r: (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r)),
        ({"name": "matern", "nu": 2.5}, lambda r: (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r)),
    ],
)
def test_closed_forms(rng, parameters, formula):
    x = np.vstack([rng.normal(0, 8, (20, 3)), [0, 0, 0], [1e-200, 0, 0], [1e12, 0, 0]])
    found = kernel(**parameters, length_scale=7, amplitude=3)(x, x)
    np.testing.assert_allclose(found, 9 * formula(np.linalg.norm(x[:, None] - x, axis=-1) / 7), atol=1e-10)


@given(st.floats(0.1, 50), st.floats(-3, 3), st.sampled_from([2, 3]), st.integers(0, 999))
def test_sums_are_positive_semidefinite(nu, exponent, dim, seed):
    x = np.random.default_rng(seed).normal(size=(25, dim))
    total = kernel("matern", nu=nu, length_scale=10**exponent) + kernel("gaussian", length_scale=1)
    assert np.linalg.eigvalsh(total(x, x)).min() > -1e-9
    np.testing.assert_allclose(np.diag(total(x, x)), 2)


CASES = [
    kernel("gaussian", length_scale=5, amplitude=2),
    kernel("gaussian", length_scale=500),
    kernel("matern", length_scale=6, amplitude=3),
    kernel("matern", length_scale=5, nu=20),
    kernel("matern", length_scale=60, nu=0.5),
    kernel("gaussian", length_scale=15, amplitude=2) + kernel("matern", length_scale=5, nu=2.5),
]


@pytest.mark.parametrize("shape", [(40, 33), (24, 20, 18)], ids=str)
@pytest.mark.parametrize("case", CASES, ids=lambda case: str(case)[:50])
def test_a_factor_has_its_kernels_covariance(device, case, shape):
    grid = domain(shape)
    factor = case.factor(grid, 0.002)
    for voxel in [(0,) * grid.dim, tuple(n // 2 for n in shape)]:
        expected = case(grid.points().reshape(-1, grid.dim), grid.to_world(voxel))[:, 0]
        found, across = factor_covariance(factor, grid, voxel, device)
        np.testing.assert_allclose(found, expected, atol=0.015 * expected.max())
        assert across == 0
    assert factor.variances().sum() == pytest.approx(grid.dim * expected.max(), rel=0.015)


@pytest.mark.parametrize("case", CASES, ids=lambda case: str(case)[:50])
def test_coefficients_mean_the_same_on_every_grid(device, rng, case):
    grid = domain((25, 21, 17))
    factor, sparse = case.factor(grid, 0.01), grid.parallel(0, 4, (7, 6, 5))
    coarse, kept = factor.coarsened(sparse.spacing)
    theta = np.zeros(factor.size, np.float32)
    theta[kept] = rng.normal(size=coarse.size)
    whole = factor.on(grid, device).apply(theta)
    np.testing.assert_allclose(coarse.on(sparse, device).apply(theta[kept]), whole[:, ::4, ::4, ::4], atol=1e-4)


def test_a_million_coefficients(device, rng):
    grid = domain((70, 70, 70), 1.0)
    prior = Prior.build({"type": "gaussian_process", "kernel": kernel("matern", length_scale=3, nu=1, amplitude=2)})
    bound = prior.bind(grid, device)
    theta = bound.draw(rng)["coefficients"]
    assert theta.size > 1e6
    assert bound.log_density({"coefficients": theta}) == pytest.approx(
        -0.5 * (theta.astype(float) ** 2).sum(), rel=1e-7
    )
    assert bound.factor.on(grid, device).apply(theta).std() == pytest.approx(2, rel=0.05)


def test_a_long_rough_kernel_is_split_and_an_absurd_one_refused():
    grid = domain((40, 40, 40), 2.0)
    factor = kernel("matern", length_scale=80, nu=0.5).factor(grid, 0.01)
    assert isinstance(factor, StackedFactor)
    assert factor.size < 25 * 3 * grid.size
    with pytest.raises(ExperimentError, match="this rough and this long"):
        kernel("matern", length_scale=1e5, nu=0.1).factor(grid, 0.01)


def test_scalar_and_matrix_kernels_add_and_shapes_are_checked():
    class Constant(Kernel):
        shape: tuple[int, ...]

        def covariance(self, x, y):
            return np.ones((len(x), len(y), *self.shape))

    x = np.zeros((1, 2))
    total = Constant(shape=(2, 2)) + kernel("gaussian", length_scale=1)
    np.testing.assert_array_equal(total(x, x)[0, 0], [[2, 1], [1, 2]])
    with pytest.raises(PluginError, match="expected a covariance of shape"):
        Constant(shape=(5,))(x, x)
