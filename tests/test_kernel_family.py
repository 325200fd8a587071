"""The splines and the combinators against their formulas, written out afresh."""

import numpy as np
import pytest
from scipy import integrate, stats
from scipy.interpolate import BSpline, RBFInterpolator

import priorwarp
import scenes
from priorwarp import ExperimentError, Grid, Image, InputError, Kernel, Process, VectorField, homogeneous, kernels

SMOOTH, ROUGH = kernels.gaussian(length_scale=9, amplitude=2), kernels.matern(length_scale=14)


@pytest.fixture(params=[2, 3])
def x(request, rng):
    return rng.uniform(-20, 20, (14, request.param))


@pytest.mark.parametrize("nu", [0.3, 4, 49, 51, 3000])
@pytest.mark.parametrize("count", [6, 60_000])
def test_matern_is_a_gamma_mixture_of_gaussians(nu, count):
    r, gamma = np.linspace(0, 4, count), stats.gamma(nu, scale=1 / nu)
    found = kernels.matern(length_scale=1, nu=nu)(np.column_stack([r, 0 * r]), [0, 0])[:, 0]

    def term(log_scale, r):
        return np.exp(log_scale + gamma.logpdf(np.exp(log_scale)) - r**2 / 2 / np.exp(log_scale))

    for i in np.linspace(0, count - 1, 4).astype(int):
        mixed = integrate.quad(term, *np.log([gamma.ppf(1e-13), gamma.isf(1e-13)]), args=(r[i],))[0]
        assert found[i] == pytest.approx(mixed, abs=1e-7)


def test_thin_plate_interpolates_as_scipy_does(x, rng):
    values, probes = rng.normal(size=x.shape), rng.uniform(-25, 25, (30, x.shape[1]))
    expected = RBFInterpolator(x, values, kernel={2: "thin_plate_spline", 3: "linear"}[x.shape[1]], degree=1)(probes)
    kernel = kernels.thin_plate(length_scale=40, affine=1e4)
    np.testing.assert_allclose(kernel(probes, x) @ np.linalg.solve(kernel(x, x), values), expected, atol=1e-4)


def test_elastic_body_solves_naviers_equation(x):
    """In 3-D each column is the response to a force along its own axis."""
    kernel, dim, h = kernels.elastic_body(length_scale=1, poisson_ratio=0.3), x.shape[1], 0.01
    d = x[:, None] - x
    r = np.linalg.norm(d, axis=-1)[..., None, None]
    davis = ((12 * 0.7 - 1) * r**2 * np.eye(dim) - 3 * d[..., None] * d[..., None, :]) * r / (12 * 0.7 - 1)
    blind = np.linalg.svd(np.column_stack([np.ones(len(x)), x]))[0][:, dim + 1 :]
    seen = [np.einsum("ni,nmab,mj->ijab", blind, blocks, blind) for blocks in (kernel(x, x), davis)]
    np.testing.assert_allclose(*seen, atol=1e-3)
    if dim == 3:
        steps = h * np.eye(3)

        def column(p):
            return kernel.generator(np.array([p]), np.zeros((1, 3)))[0, 0, :, 0]

        second = np.array(
            [
                [
                    column(x[0] + a + b) - column(x[0] + a - b) - column(x[0] - a + b) + column(x[0] - a - b)
                    for a in steps
                ]
                for b in steps
            ]
        ) / (4 * h * h)
        force = np.einsum("aac->c", second) + np.einsum("cbb->c", second) / (1 - 2 * 0.3)
        np.testing.assert_allclose(force[1:] / force[0], 0, atol=1e-4)


def test_bspline_and_its_multiscale_sum_over_knots(x):
    beta, knots = BSpline.basis_element(np.arange(-2, 3), extrapolate=False), np.arange(-12, 13)

    def level(spacing):
        bases = np.nan_to_num(beta(x[..., None] / spacing - knots))
        return np.einsum("nak,mak->nma", bases, bases).prod(axis=-1) / (151 / 315) ** x.shape[1]

    kernel = kernels.bspline(spacing=12, amplitude=2)
    np.testing.assert_allclose(kernel(x, x), 4 * level(12), atol=1e-12)
    expected = 4 * (level(12) + 0.09 * level(6) + 0.0081 * level(3))
    np.testing.assert_allclose(kernels.multiscale(kernel=kernel, decay=0.3)(x, x), expected, atol=1e-12)


def test_the_construction_rules(x, rng):
    dim, k, m = x.shape[1], SMOOTH(x, x), ROUGH(x, x)
    a, turn, scales = rng.normal(size=(dim, dim)), scenes.turn(0, 0, 35)[:dim, :dim], [9, 1, 4][:dim]
    lifted, outer = kernels.lifted(kernel=SMOOTH, matrix=a), kernels.outer_product(function=np.sin)
    pattern = np.sin(x)[:, None, :, None] * np.sin(x)[None, :, None, :]
    cases = [
        (3 * SMOOTH, 3 * k),
        (sum([SMOOTH, ROUGH]) * ROUGH, (k + m) * m),
        (lifted, k[..., None, None] * (a @ a.T)),
        (outer, pattern),
        (outer * ROUGH, pattern * m[..., None, None]),
        (outer * lifted, pattern * lifted(x, x)),
        (kernels.lifted(kernel=outer, matrix=a), a @ pattern @ a.T),
        (kernels.warped(kernel=ROUGH, matrix=a, displacement=np.cos), ROUGH(*[x @ a.T + np.cos(x)] * 2)),
        (kernels.anisotropic(kernel=ROUGH, scales=scales, axes=turn), m[..., None, None] * (turn.T * scales @ turn)),
        (
            kernels.diagonal(kernels=[SMOOTH, ROUGH, ROUGH][:dim]),
            np.stack([k, m, m][:dim], -1)[..., None] * np.eye(dim),
        ),
    ]
    for kernel, expected in cases:
        np.testing.assert_allclose(kernel(x, x), expected, atol=1e-10)
        assert Kernel.build(kernel.describe()) == kernel


def test_structure_survives_the_combinators(monkeypatch):
    monkeypatch.setattr("priorwarp.factors.dense.dense_factor", None)
    spline, grid = kernels.bspline(spacing=8), Grid((20, 22, 18), homogeneous(2 * scenes.turn(5, 10, 20)))
    inner = (2 * SMOOTH + SMOOTH) * SMOOTH + kernels.multiscale(kernel=spline) + 3 * ROUGH
    warped = kernels.warped(kernel=kernels.anisotropic(kernel=inner, scales=[2, 1, 1]), displacement=np.sin)
    plain = kernels.anisotropic(kernel=kernels.multiscale(kernel=SMOOTH, levels=2), scales=[2, 1, 1])
    product, x = (SMOOTH + 2 * SMOOTH) * plain, grid.to_world([[0, 0, 0], [3, 2, 1]])
    np.testing.assert_allclose(Process.of(product, grid, tolerance=1e-4).covariance(x), product(x, x), atol=0.05)
    assert Process.of(kernels.diagonal(kernels=[warped, ROUGH, spline]), grid).rank > 5000


@pytest.fixture
def halves():
    return Image(np.repeat([[1], [2]], 20, axis=0) * np.ones((1, 30), np.uint8))


def test_regions_slide_or_blend(halves):
    x = np.array([[5.0, 9], [19, 9], [20, 9], [35, 20]])
    hard = kernels.spatially_varying(label_map=halves, regions=[{"labels": 1, "kernel": SMOOTH}], elsewhere=ROUGH)
    left = x[:, 0] < 19.5
    np.testing.assert_allclose(hard(x, x), np.outer(left, left) * SMOOTH(x, x) + np.outer(~left, ~left) * ROUGH(x, x))
    soft = kernels.spatially_varying(label_map=halves, kernel=SMOOTH, blend=3)(x, x)
    np.testing.assert_allclose(np.diag(soft), 4, rtol=1e-5)
    assert soft[1, 2] > 3.8
    weighted = kernels.spatially_varying(regions=[{"mask": Image(halves.data / 4), "kernel": ROUGH}])
    np.testing.assert_allclose(np.diag(weighted(x, x)), np.array([1, 1, 4, 4]) / 16)


def test_regions_let_a_registration_slide():
    def truth(x):
        return x + np.where(x[..., :1] > 0, 1, -1) * np.array([0, 2.5, 0])

    fixed, moving = scenes.pair(truth, (60, 60), 1.0, scenes.texture)
    labels = scenes.picture(lambda x: x[..., 0] > 0, (60, 60))
    smooth, probes = kernels.gaussian(length_scale=30, amplitude=3), scenes.probes((5, 20, 0))
    probes = probes[abs(probes[:, 0]) > 2]
    plain, sliding = (
        scenes.error(priorwarp.register(fixed, moving, alignment="none", prior={"kernel": kernel}), truth, probes)
        for kernel in (smooth, kernels.spatially_varying(label_map=labels, kernel=smooth))
    )
    assert sliding < 0.3 < 1 < plain


def test_mistakes_are_named(halves):
    x = np.zeros((1, 2))
    with pytest.raises(InputError, match=r"has no label 7. Its labels are \[1, 2\]"):
        kernels.spatially_varying(label_map=halves, regions=[{"labels": 7, "kernel": SMOOTH}])(x, x)
    with pytest.raises(ExperimentError, match="expected 2 components in 2-D"):
        kernels.anisotropic(kernel=SMOOTH, scales=[1, 2, 3])(x, x)
    with pytest.raises(ExperimentError, match="at right angles"):
        kernels.anisotropic(kernel=SMOOTH, scales=[1, 2], axes=[[1, 0], [1, 1]])(x, x)
    with pytest.raises(AttributeError, match="Did you mean 'thin_plate'"):
        _ = kernels.thinplate


def test_inputs_from_another_space_are_refused_and_a_lost_region_is_named(halves):
    pair = scenes.pair(shape=(30, 30))
    far = VectorField(scenes.picture(scenes.organ, (5, 5), centre=(500, 0, 0)).space, np.ones((2, 5, 5)))
    with pytest.raises(InputError, match="wholly outside"):
        priorwarp.register(*pair, prior={"mean": far})
    coronal = Image(halves.data, scenes.affine_of(halves.data.shape, axes=scenes.turn(90, 0, 0)))
    with pytest.raises(InputError, match="not parallel"):
        priorwarp.register(*pair, prior={"kernel": kernels.spatially_varying(label_map=coronal, kernel=SMOOTH)})
    speck = {"mask": Image(np.ones((2, 2)), scenes.affine_of((2, 2), 0.1)), "kernel": SMOOTH}
    run = priorwarp.register(*pair, prior={"kernel": kernels.spatially_varying(regions=[speck], elsewhere=SMOOTH)})
    assert "none of the field's nodes" in run.summary["warnings"][0]
