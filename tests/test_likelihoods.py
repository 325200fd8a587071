"""Values against their formulas, and derivatives against finite differences."""

import itertools

import numpy as np
import pytest
from scipy import ndimage

import scenes
from priorwarp import FieldDistribution, Image, Kernel, Likelihood, Stage, Transform
from priorwarp.geometry.warp import Warp
from priorwarp.inference.layer import Layer
from priorwarp.inference.pose import PoseModel
from priorwarp.inference.posterior import FieldModel, Posterior
from priorwarp_plugins.likelihoods import ncc

LIKELIHOODS = ["ssd", "ncc", {"type": "ncc", "window": 5}, {"type": "ncc", "window": "global"}, "mi"]
SHAPES = [(50, 46), (20, 18, 16)]
every = pytest.mark.parametrize(("name", "shape"), list(itertools.product(LIKELIHOODS, SHAPES)), ids=str)


def make_stage(device, shape, masked=False, shift=(0.6, -0.8, 0.7)):
    """Oblique grids that are half a voxel out of step, so that no sample sits on a kink of the interpolant."""
    axes = scenes.turn(0, 0, 20) if len(shape) == 2 else scenes.turn(10, -15, 20)
    spacing, shift = np.array([1.0, 1.2, 1.4]), np.multiply(shift, [1, 1, len(shape) == 3])
    fixed = scenes.picture(lambda x: scenes.texture(x + shift), shape, spacing, axes)
    moving = scenes.picture(scenes.texture, tuple(n + 7 for n in shape), spacing, axes)
    masks = [
        Image(scenes.waves(scenes.voxel_points(i.data.shape, i.affine), 5, (20, 30)) < 0.8, i.affine)
        for i in (fixed, moving)
    ]
    layers = [
        Layer.of(image, mask if masked else None, device) for image, mask in zip((fixed, moving), masks, strict=True)
    ]
    return Stage(*layers, Warp.of_pose(np.eye(len(shape) + 1), fixed.space.grid, device), (fixed.space, moving.space))


def bound(name, stage):
    evaluator = Likelihood.build(name).bind(stage)
    return evaluator, stage.positions(evaluator.site)


def noise(rng, shape):
    return rng.uniform(-1, 1, shape).astype(np.float32)


@every
@pytest.mark.parametrize("masked", [False, True])
def test_gradient(device, rng, name, shape, masked):
    evaluator, positions = bound(name, make_stage(device, shape, masked))
    value, gradient = evaluator.gradient(positions)
    assert value == pytest.approx(evaluator.log_density(positions))
    for direction in (np.sign(gradient) * abs(noise(rng, gradient.shape)), noise(rng, gradient.shape)):
        ahead, behind = (evaluator.log_density(positions + step * direction) for step in (0.03, -0.03))
        expected = (gradient * direction).sum()
        assert (ahead - behind) / 0.06 == pytest.approx(expected, rel=3e-3, abs=0.02 * float(np.linalg.norm(gradient)))


@every
def test_curvature_is_the_hessian_at_a_match(device, rng, name, shape):
    stage = make_stage(device, shape, masked=True, shift=(0, 0, 0))
    evaluator, positions = bound(name, stage)
    direction = noise(rng, positions.shape)
    ahead, behind = (evaluator.gradient(positions + step * direction)[1] for step in (0.01, -0.01))
    hessian = ((behind - ahead) * direction).sum() / 0.02
    gauss_newton = (evaluator.curvature(positions).apply(direction) * direction).sum()
    assert gauss_newton == pytest.approx(hessian, rel=0.35 if name == "mi" else 0.1)


@pytest.mark.parametrize("name", LIKELIHOODS, ids=str)
@pytest.mark.parametrize("shape", [(11, 9), (6, 6, 3)], ids=str)
def test_the_root_squares_to_the_curvature(device, name, shape):
    evaluator, positions = bound(name, make_stage(device, shape, masked=True))
    curvature = evaluator.curvature(positions)

    def matrix(function, shape):
        units = np.eye(np.prod(shape), dtype=np.float32)
        return np.column_stack([function(unit.reshape(shape)).ravel() for unit in units])

    root, whole = matrix(curvature.root, curvature.noise_shape), matrix(curvature.apply, positions.shape)
    assert whole.max() > 0
    np.testing.assert_allclose(root @ root.T, whole, atol=2e-3 * whole.max())


@every
def test_masked_voxels_have_no_say(device, name, shape):
    stage = make_stage(device, shape, masked=True)
    evaluator, positions = bound(name, stage)
    masked = stage.fixed.weight[evaluator.crop] == 0
    assert masked.any()
    assert evaluator.log_density(positions + 3 * masked.astype(np.float32)) == evaluator.log_density(positions)
    assert not evaluator.gradient(positions)[1][:, masked].any()


@every
def test_losing_overlap_gains_nothing(device, name, shape):
    """A map that leaves the moving image scores exactly as one that stops at its edge, and worse than the match."""
    stage = make_stage(device, shape)
    evaluator, positions = bound(name, stage)
    for distance in (12, 25, 500):
        away = positions.copy()
        away[0] += distance
        stopped = away.copy()
        stopped[0] = np.minimum(stopped[0], stage.moving.grid.shape[0] - 1)
        assert evaluator.log_density(away) == evaluator.log_density(stopped) < evaluator.log_density(positions)


def values_of(stage, positions):
    return stage.fixed.values.astype(float), ndimage.map_coordinates(
        stage.moving.values, positions, order=1, output=float
    )


def test_ssd_is_gaussian_in_the_images_units(device):
    stage = make_stage(device, SHAPES[1])
    evaluator, positions = bound({"type": "ssd", "noise": 4}, stage)
    fixed, warped = values_of(stage, positions)
    residual = (fixed * stage.fixed.scale + stage.fixed.offset) - (warped * stage.moving.scale + stage.moving.offset)
    assert evaluator.log_density(positions) == pytest.approx(-(residual**2).sum() / 32, rel=1e-4)


@pytest.mark.parametrize("window", [6, "global"])
def test_ncc_by_brute_force(device, window):
    stage = make_stage(device, SHAPES[0])
    evaluator, positions = bound({"type": "ncc", "window": window}, stage)
    fixed, warped = values_of(stage, positions)

    def gain(part, share, trust):
        (a, c), (_, b) = np.cov(fixed[part].ravel(), warped[part].ravel(), bias=True)
        return (
            -share
            * fixed[part].size
            / (2 * trust)
            * np.log(1 - trust * c**2 / ((a + ncc.FLOOR) * max(b, min(0.02 * a, ncc.FLOOR))))
        )

    spans = [[slice(max(start, 0), start + 6) for start in range(-3, n, 3)] for n in fixed.shape]
    local = sum(gain(part, 1 / 4, ncc.LOCAL_TRUST) for part in itertools.product(*spans))
    expected = gain(..., ncc.GLOBAL_SHARE, ncc.GLOBAL_TRUST) if window == "global" else local
    assert evaluator.log_density(positions) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("correlation", [0.5, -0.8])
def test_mi_of_a_bivariate_normal(device, rng, correlation):
    a, b = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], (400, 400)).T
    layers = [Layer.of(Image(values), None, device) for values in (a, b)]
    stage = Stage(*layers, Warp.of_pose(np.eye(3), layers[0].grid, device), (None, None))
    evaluator, positions = bound({"type": "mi", "bins": 64}, stage)
    assert 4 * evaluator.log_density(positions) / a.size == pytest.approx(-0.5 * np.log(1 - correlation**2), rel=0.06)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("transform", ["displacement", "velocity"])
@pytest.mark.parametrize("freedom", ["rigid", "affine"])
def test_gradient_of_the_whole_posterior(device, rng, shape, transform, freedom):
    stage = make_stage(device, shape)
    grid = stage.fixed.grid
    control = grid.parallel(-2, 2, np.array(shape) // 2 + 3)
    kernel = Kernel.build({"type": "gaussian", "length_scale": 12}) + Kernel.build(
        {"type": "matern", "length_scale": 5}
    )
    field = FieldModel(FieldDistribution(kernel.factor(control, 0.01), device), Transform.build(transform), control)
    likelihoods = [Likelihood.build({"type": "ncc", "weight": 2}), Likelihood.build({"type": "ssd", "weight": 0.3})]
    posterior = Posterior(stage, likelihoods, PoseModel(np.eye(grid.dim + 1), grid, freedom), field)
    sizes = {"pose": 0.03, "coefficients": 0.7}
    position = {name: sizes[name] * noise(rng, block.shape) for name, block in posterior.origin().items()}
    value, gradient = posterior.gradient(position)
    assert value == pytest.approx(posterior.log_density(position))
    for name, size in sizes.items():
        step = (
            0.02 * size * np.sign(gradient[name]) * abs(noise(rng, gradient[name].shape)) / (1 if name == "pose" else 5)
        )
        ahead, behind = (posterior.log_density(position | {name: position[name] + sign * step}) for sign in (1, -1))
        assert (ahead - behind) / 2 == pytest.approx(gradient[name] @ step, rel=0.01)
