"""Every bundled prior and likelihood passes the kit's checks, and planted faults do not."""

import copy
from typing import Any, ClassVar

import numpy as np
import pytest

import cohorts
import priorwarp
import priorwarp_plugins
import scenes
from faults import SEED
from priorwarp import Curvature, Distribution, Evaluator, Likelihood, Noise, Prior, Site
from priorwarp.testing import CheckFailure, check_likelihood, check_prior

BUNDLED = priorwarp_plugins.priorwarp_components()
MARKS = scenes.probes((15, 15, 0), 8)
LANDMARKS = {"type": "landmarks", "fixed": MARKS, "moving": scenes.bend(MARKS, 3) * [1, 1, 0], "noise_spread": 0.5}
PRIORS = {
    "gaussian_process": lambda: check_prior("gaussian_process", draws=500, seed=SEED),
    "statistical_model": lambda: check_prior(
        {"type": "statistical_model", "model": priorwarp.build_model(cohorts.fields())}, dims=[3], seed=SEED
    ),
}
LIKELIHOODS = {
    "ssd": {"type": "ssd"},
    "ssd, known noise": {"type": "ssd", "noise": 5},
    "ssd, robust": {"type": "ssd", "robust": True},
    "ncc": {"type": "ncc"},
    "ncc, global": {"type": "ncc", "window": "global"},
    "closest_point": {"type": "closest_point", "noise_spread": 0.5},
    "signed_distance": {"type": "signed_distance"},
    "signed_distance, vertices": {"type": "signed_distance", "at": "vertices", "robust": True},
    "mi": {"type": "mi"},
    "landmarks": LANDMARKS,
    "landmarks, robust": LANDMARKS | {"robust": True, "noise": 1},
}


def test_no_bundled_name_is_left_out():
    # Those of partitions are checked in test_regions_exactness.py, and asm in test_segmentation.py.
    assert {*PRIORS, "ddcrp"} == set(BUNDLED["priors"])
    assert {each["type"] for each in LIKELIHOODS.values()} | {"regional_affine", "asm"} == set(BUNDLED["likelihoods"])


@pytest.mark.parametrize("name", PRIORS)
def test_bundled_priors(name):
    PRIORS[name]()


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_bundled_likelihoods(name):
    check_likelihood(LIKELIHOODS[name], seed=SEED)


def test_a_likelihood_on_given_images_with_too_many_voxels_to_form_the_root():
    check_likelihood("ssd", images=scenes.pair(shape=(66, 66), spacing=1.0, scene=scenes.texture), seed=SEED)


class Logistic(Distribution):
    blocks: ClassVar = {"coefficients": 30}

    def draw(self, rng):
        return {"coefficients": rng.logistic(size=30).astype(np.float32)}

    def log_density(self, position):
        return float(-2 * np.log(np.cosh(position["coefficients"].astype(float) / 2)).sum())

    def gradient(self, position):
        return {"coefficients": -np.tanh(position["coefficients"] / 2)}


class Given(Prior):
    bound: Any

    def bind(self, domain, device):
        return self.bound


def spoilt(cls, **methods):
    for name, method in methods.items():
        method.__name__ = name
    return type(cls.__name__, (cls,), methods)


def drawing(function):
    return {"draw": lambda self, rng: {"coefficients": function(rng).astype(np.float32)}}


def in_place(self, position):
    position["coefficients"] *= -1
    return position


def test_a_prior_that_is_not_gaussian_passes():
    check_prior(Given(bound=Logistic()), dims=[2], seed=SEED)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        (drawing(lambda rng: rng.logistic(0, 1.15, 30)), "disagree about the width"),
        (drawing(lambda rng: rng.logistic(0.3, 1, 30)), "disagree about the centre"),
        (drawing(lambda rng: rng.uniform(-3, 3, 30)), "disagree"),
        (drawing(lambda rng: np.random.default_rng().logistic(size=30)), "does not repeat"),
        (drawing(lambda rng: rng.logistic(size=29)), "for the blocks"),
        ({"gradient": lambda self, position: {"coefficients": -position["coefficients"] / 2}}, "`gradient` is not"),
        ({"gradient": in_place}, "`gradient` changed its argument"),
        ({"log_density": lambda self, position: np.nan}, "is nan at one of its own draws"),
    ],
)
def test_faults_in_priors(methods, message):
    with pytest.raises(CheckFailure, match=message):
        check_prior(Given(bound=spoilt(Logistic, **methods)()), dims=[2], draws=1500, seed=SEED)


class Stiffness(Curvature):
    def __init__(self, precision, shape):
        self.precision, self.noise_shape = precision, shape

    def apply(self, direction):
        return self.precision * direction

    def root(self, noise):
        return self.precision**0.5 * noise


class Spring(Evaluator):
    """Draws some points to the origin."""

    site, noise, precision = Site(MARKS[:, :2], np.eye(3)), Noise(7.0, 0.5, 2 * MARKS[:, :2].size), 0.02

    def log_density(self, positions):
        return float(positions.size * np.log(self.precision) - self.precision * (positions**2).sum()) / 2

    def gradient(self, positions):
        self.noise_slope = self.precision * float((positions**2).sum()) - positions.size
        return Spring.log_density(self, positions), -self.precision * positions

    def curvature(self, positions):
        return Stiffness(self.precision, positions.shape)

    def with_noise(self, log_factor):
        other = copy.copy(self)
        other.precision = self.precision * np.exp(-2 * log_factor)
        return other


class Bound(Likelihood):
    provides: ClassVar = frozenset({"gradient", "curvature"})
    evaluator: Any

    def bind(self, stage):
        return self.evaluator


def gradient_with(value=1.0, slope=1.0, noise_slope=1.0):
    def gradient(self, positions):
        found = Spring.gradient(self, positions)
        self.noise_slope *= noise_slope
        return value * found[0], slope * found[1]

    return {"gradient": gradient}


def curving(**methods):
    return {"curvature": lambda self, positions: spoilt(Stiffness, **methods)(self.precision, positions.shape)}


def adapting(self, positions):
    self.precision *= 1.01
    return Spring.log_density(self, positions)


def overwriting(self, positions):
    return Spring.log_density(self, positions), np.multiply(positions, -self.precision, out=positions)


def reusing(self, positions):
    buffer = vars(self).setdefault("buffer", np.empty_like(positions))
    return Spring.log_density(self, positions), np.multiply(positions, -self.precision, out=buffer)


def without_copy(self, log_factor):
    self.precision = Spring.precision * np.exp(-2 * log_factor)
    return self


def test_a_likelihood_at_points_passes():
    check_likelihood(Bound(evaluator=Spring()), dims=[2], seed=SEED)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        (gradient_with(slope=1.03), "`gradient` is not that of `log_density`"),
        (gradient_with(value=1.01), "`gradient` gives the value"),
        (gradient_with(noise_slope=0.9), "`noise_slope` is not"),
        ({"gradient": overwriting}, "`gradient` changed its argument"),
        ({"gradient": reusing}, "changed an array from an earlier call"),
        ({"gradient": lambda self, positions: Evaluator.gradient(self, positions)}, "lacks a method"),
        ({"log_density": adapting}, "not pure"),
        ({"log_density": lambda self, positions: np.nan if positions.max() > 100 else 0.0}, "not finite"),
        ({"with_noise": without_copy}, "must return a copy"),
        (curving(apply=lambda self, direction: np.roll(direction, 1)), "not symmetric"),
        (curving(apply=lambda self, direction: -self.precision * direction), "not semi-definite"),
        (curving(root=lambda self, noise: 1.01 * self.precision**0.5 * noise), "not the square of its root"),
    ],
)
def test_faults_in_likelihoods(methods, message):
    with pytest.raises(CheckFailure, match=message):
        check_likelihood(Bound(evaluator=spoilt(Spring, **methods)()), dims=[2], seed=SEED)
