"""Calibration on images, the pose against quadrature, and the robust likelihoods."""

import numpy as np
import pytest
from scipy import ndimage, special, stats

import faults
import priorwarp
import scenes
from faults import SEED
from priorwarp import Grid, Image, Likelihood, Points, Prior, Sampler, Stage, Transform, homogeneous, kernels
from priorwarp.geometry.warp import Warp
from priorwarp.inference.layer import Layer
from priorwarp.inference.pose import SHIFT, TURN, PoseModel
from priorwarp.inference.posterior import FieldModel, Posterior
from priorwarp.sampling.chains import Observation, run_chains
from priorwarp.testing import CheckFailure, check_moments
from test_likelihoods import bound, make_stage, values_of

STILL = np.eye(3)


def drawn(sampler, posterior, seed, observe):
    first = sampler.init(np.random.default_rng(seed), posterior, posterior.origin())
    return run_chains(sampler, first, lambda state: Observation(observe(state)), seed, posterior.device).recorded


def calibration_scores(device, sampler, trials):
    """The truth's ranks among the draws, as numbers that are N(0, 1) if the ranks are uniform (Talts et al. 2018).

    The layers are made by hand, since standardising and clipping a simulated image would change the model. The moving
    image is the larger, so that the overlap is whole.
    """
    grid, wider, noise = Grid((12, 12), STILL), Grid((24, 24), homogeneous(np.eye(2), -6)), 0.25
    values = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal(wider.shape), 1.5)
    moving = Layer(wider, device.asarray(0.25 * values / values.std()), None, 0.0, 1.0, device)
    prior = Prior.build(
        {"type": "gaussian_process", "kernel": kernels.gaussian(length_scale=8, amplitude=0.7), "rank": 4}
    )
    field = FieldModel(prior.bind(grid, device), Transform.build("displacement"), grid)
    modes = np.array([field.prior.process.instance(unit) for unit in np.eye(4)])
    likelihoods, sampler = [Likelihood.build({"type": "ssd", "noise": noise})], Sampler.build(sampler | {"chains": 1})

    def trial(number, _):
        rng = np.random.default_rng([SEED, number])
        truth = rng.standard_normal(4)
        landings = wider.to_index(grid.points() + np.tensordot(truth, modes, 1)).transpose(2, 0, 1)
        image = ndimage.map_coordinates(moving.values, landings, order=1, mode="nearest") + rng.normal(
            0, noise, grid.shape
        )
        fixed = Layer(grid, device.asarray(image), None, 0.0, 1.0, device)
        stage = Stage(fixed, moving, Warp.of_pose(STILL, grid, device), (None, None))
        posterior = Posterior(stage, likelihoods, PoseModel(STILL, grid, "none"), field, frees_noise=True)

        def watched(position):
            return {"x": np.append(position["coefficients"], posterior.log_density(position))}

        draws = drawn(sampler, posterior, int(rng.integers(2**31)), lambda state: watched(state.position))["x"][0]
        ranks = (draws < watched({"coefficients": device.asarray(truth)})["x"]).sum(axis=0)
        return special.ndtri((ranks + rng.random(5)) / (len(draws) + 1))

    return np.array(device.apart(trial, trials))


def check_calibration(scores):
    """The quantities' ranks are correlated, so each is judged by itself."""
    for column in scores.T:
        check_moments(column[None, :, None])


def test_simulation_based_calibration(device):
    check_calibration(calibration_scores(device, {"type": "hmc", "warmup": 5, "draws": 9, "thin": 2}, 120))


def test_calibration_fails_on_a_wrong_ratio(device):
    sampler = {"type": "mh", "proposal": faults.PCNWithoutRatio(step=1), "warmup": 5, "draws": 9, "thin": 2}
    with pytest.raises(CheckFailure, match="wrong distribution"):
        check_calibration(calibration_scores(device, sampler, 120))


@pytest.mark.parametrize("sampler", [{"type": "hmc"}, {"type": "mh", "thin": 3}], ids=["hmc", "mh"])
def test_a_rigid_pose_against_quadrature(device, sampler):
    """The angle is integrated numerically. Given it, the shift is Gaussian."""
    image = scenes.picture(scenes.texture, (20, 20), 2.0)
    marks, partners, noise = np.array([[9.0, 2], [-3, 8], [6, -7]]), np.array([[9.0, 9], [-6, 3], [13, 0]]), 3.0
    layer, grid = Layer.of(image, None, device), image.space.grid
    stage = Stage(layer, layer, Warp.of_pose(STILL, grid, device), (image.space, None))
    likelihood = Likelihood.build({"type": "landmarks", "fixed": marks, "moving": partners, "noise": noise})
    posterior = Posterior(stage, [likelihood], PoseModel(STILL, grid, "rigid"), None)
    sampler = Sampler.build(sampler | {"chains": 2, "warmup": 50})
    poses = drawn(sampler, posterior, SEED, lambda state: {"x": posterior.warp(state.position).pose})["x"]
    precision = len(marks) / noise**2 + (SHIFT * 40) ** -2

    def given(angles):
        """The shift's mean, and the log evidence. Points are complex numbers."""
        misses = partners @ [1, 1j] - np.exp(1j * angles)[..., None] * (marks @ [1, 1j])
        mean = misses.sum(axis=-1) / noise**2 / precision
        return mean, (precision * abs(mean) ** 2 - (abs(misses) ** 2).sum(axis=-1) / noise**2) / 2

    whites = np.linspace(-8, 8, 16_001)
    table, angles = 2 * np.arctan(TURN * whites / 2), np.arctan2(poses[..., 1, 0], poses[..., 0, 0])
    mass = np.cumsum(special.softmax(given(table)[1] - whites**2 / 2))
    shifts = (poses[..., :2, 2] @ [1, 1j] - given(angles)[0]) * precision**0.5
    check_moments(np.dstack([shifts.real, shifts.imag, special.ndtri(np.interp(angles, table, mass))]))


def assert_same_but_for_a_constant(evaluator, positions, rng, log_density):
    """Over other positions and other noise levels."""
    cases = [(positions + rng.normal(0, size, positions.shape).astype(np.float32), size - 1) for size in (0, 0.5, 1, 2)]
    found = np.array([evaluator.with_noise(log_factor).log_density(at) for at, log_factor in cases])
    expected = np.array([log_density(at, np.exp(log_factor)) for at, log_factor in cases])
    np.testing.assert_allclose(found[1:] - found[0], expected[1:] - expected[0], rtol=1e-3)


@pytest.mark.parametrize("robust", [False, True])
def test_the_density_of_ssd(device, rng, robust):
    stage = make_stage(device, (20, 18))
    evaluator, positions = bound({"type": "ssd", "noise": 4, "noise_spread": 1, "robust": robust, "dof": 3}, stage)

    def log_density(at, factor):
        at = np.clip(at, 0, np.reshape(stage.moving.grid.shape, (2, 1, 1)) - 1)
        layers = zip(values_of(stage, at), (stage.fixed, stage.moving), strict=True)
        residuals = np.subtract(*(values * layer.scale + layer.offset for values, layer in layers))
        return (stats.t(3, scale=4 * factor) if robust else stats.norm(scale=4 * factor)).logpdf(residuals).sum()

    assert_same_but_for_a_constant(evaluator, positions, rng, log_density)


@pytest.mark.parametrize("robust", [False, True])
def test_the_density_of_landmarks(device, rng, robust):
    marks = scenes.probes((5, 5, 5), 10)
    roots, partners = np.eye(3) + rng.normal(0, 0.3, (len(marks), 3, 3)), scenes.bend(marks)
    settings = {"fixed": marks, "moving": Points(partners, covariances=roots @ roots.mT), "robust": robust, "dof": 3}
    evaluator, positions = bound({"type": "landmarks", "noise_spread": 1, **settings}, make_stage(device, (20, 18, 16)))

    def log_density(at, factor):
        family = (lambda *given: stats.multivariate_t(*given, df=3)) if robust else stats.multivariate_normal
        rows = zip(at.T - evaluator.site.frame[:3, 3], roots @ roots.mT, partners, strict=True)
        return sum(family(landing, factor**2 * shape).logpdf(partner) for landing, shape, partner in rows)

    assert_same_but_for_a_constant(evaluator, positions, rng, log_density)


def errors(experiment, likelihood, truth):
    """Of the Gaussian likelihood and of the robust one, in mm."""
    runs = [priorwarp.run(experiment | {"likelihood": likelihood | {"robust": robust}}) for robust in (False, True)]
    return [scenes.error(run, truth, scenes.probes((15, 15, 0))) for run in runs]


def flat_bend(points):
    return scenes.bend(points) * [1, 1, 0]


COMMON = {"alignment": "none", "prior": {"kernel": kernels.gaussian(length_scale=20, amplitude=2)}}


def test_robust_ssd_shrugs_off_a_lesion():
    fixed, moving = scenes.pair(flat_bend, (48, 48), 1.0, scenes.texture)
    values = fixed.data.copy()
    values[14:24, 20:32] = values.max()
    experiment = COMMON | {"fixed": Image(values, fixed.affine), "moving": moving}
    gaussian, robust = errors(experiment, {"type": "ssd", "noise": 2}, flat_bend)
    assert robust < 0.15 < 0.5 < gaussian


def test_robust_landmarks_shrug_off_a_wrong_pair():
    marks = scenes.probes((22, 22, 0), 60)
    partners = flat_bend(marks)
    partners[np.linalg.norm(marks, axis=1).argmin()] += [15, -10, 0]
    likelihood = {"type": "landmarks", "fixed": marks, "moving": partners, "noise": 0.2}
    gaussian, robust = errors(COMMON | {"fixed": scenes.picture(scenes.texture, (48, 48))}, likelihood, flat_bend)
    assert robust < 0.15 < 0.5 < gaussian
