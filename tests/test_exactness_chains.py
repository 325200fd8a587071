"""Chains on targets that are not Gaussian, the integrator, and what chains do when things go wrong."""

import itertools

import numpy as np
import pytest
from scipy import special

import faults
from faults import SEED
from priorwarp import Sampler
from priorwarp.sampling.chains import Observation, run_chains
from priorwarp.sampling.tempered import Tempered, Visit
from priorwarp.testing import CheckFailure, GaussianTarget, KnownTarget, SkewedTarget, check_moments, sampled
from priorwarp_plugins.proposals.manifold_mala import ManifoldMALA
from priorwarp_plugins.samplers.hmc import leapfrog

ONE = {"coefficients": 1}


def built(name, **settings):
    return Sampler.build({"type": name, "chains": 2, "warmup": 50, "thin": 1} | settings)


def chains_of(sampler, target):
    first = sampler.init(np.random.default_rng(SEED), target, target.mode)
    return run_chains(sampler, first, lambda s: Observation({"x": target.vector(s.position)}), SEED, target.device)


def test_manifold_mala_recovers_a_skewed_target_only_with_its_determinant(device):
    """The metric of a Gaussian is the same everywhere, so the landmark posterior cannot show this."""
    target = SkewedTarget(device, ONE)
    right, wrong = (
        target.scores(sampled(built("mh", proposal=proposal, draws=1800), target, SEED))
        for proposal in (ManifoldMALA(step=1), faults.ManifoldWithoutDeterminant(step=1))
    )
    check_moments(right)
    with pytest.raises(CheckFailure, match="wrong distribution"):
        check_moments(wrong)


class TwoModes(KnownTarget):
    """A quarter of the mass lies at -1.2 and the rest at 1.2, with a trough of 20 nats between them."""

    def terms(self, along):
        parts = np.stack([np.log(share) - (along - mean) ** 2 / 0.06 for share, mean in ((0.25, -1.2), (0.75, 1.2))])
        value = np.logaddexp(*parts)
        mean = 1.2 * (2 * np.exp(parts[1] - value) - 1)
        return value, (mean - along) / 0.03, np.full(along.shape, 1 / 0.03)


@pytest.mark.parametrize(("name", "settings"), [("hmc", {}), ("mh", {"proposal": "mala", "thin": 2})])
def test_tempering_recovers_the_weights_of_two_modes(device, name, settings):
    target = TwoModes(device, ONE)
    draws = sampled(built(name, temperatures=3, least_power=0.02, draws=800, **settings), target, SEED) @ target.axes
    # Standardised, the indicator has a variance of 1 and a kurtosis below a Gaussian's.
    check_moments(draws < 0, 0.25, [[0.25 * 0.75]])
    check_moments(target.scores(draws @ target.axes.T))
    with pytest.raises(CheckFailure):
        check_moments(target.scores(sampled(built(name, draws=200, **settings), target, SEED)))


@pytest.fixture
def flow(device):
    """Leapfrog steps as a function of the position and the momentum, end to end, and the rise in energy."""
    known = SkewedTarget(device)
    target = Tempered(known, Visit(known.mode))

    def flow(state, step=0.25, count=8):
        position, momentum = known.position(state[:4]), device.asarray(state[4:])
        *_, (end, after, value) = itertools.islice(leapfrog(target, position, momentum, step), count)
        rise = target.log_density(position) - value + (after @ after - momentum @ momentum) / 2
        return np.append(known.vector(end), after), rise

    return flow


START = np.array([0.3, -0.4, 0.1, 0.2, 1.0, -0.5, 0.8, -1.2])


def test_leapfrog_is_reversible(flow):
    flip = np.repeat([1, -1], 4)
    end = flow(START)[0]
    assert np.linalg.norm(end - START) > 1
    np.testing.assert_allclose(flip * flow(flip * end)[0], START, atol=1e-5)


def test_leapfrog_keeps_volume(flow):
    jacobian = np.array([flow(START + step)[0] - flow(START - step)[0] for step in 2e-3 * np.eye(8)]) / 4e-3
    assert np.linalg.det(jacobian) == pytest.approx(1, abs=2e-3)


def test_leapfrog_is_of_second_order(flow):
    assert flow(START, 0.1, 10)[1] / flow(START, 0.05, 20)[1] == pytest.approx(4, rel=0.05)


def test_divergences_are_counted_and_rejected(device):
    sampler = built("hmc", step_size=1000, length=10_000, warmup=0, draws=20, thin=2)
    chains = chains_of(sampler, SkewedTarget(device))
    assert sampler.figures(chains.statistics) == {"divergences": 2 * 20 * 2}
    assert sampler.problems(chains.statistics) == ["100.0% of the trajectories diverged"]
    assert not np.ptp(chains.recorded["x"], axis=1).any()


class Holed(GaussianTarget):
    """NaN beyond the upper quartile."""

    def is_lost(self, position):
        return not self.scores(self.vector(position))[0] < special.ndtri(0.75)

    def log_density(self, position):
        return np.nan if self.is_lost(position) else super().log_density(position)

    def gradient(self, position):
        return (np.nan, self.position([np.nan])) if self.is_lost(position) else super().gradient(position)


@pytest.mark.parametrize("proposal", [None, "pcn", "mala", "manifold_mala"])
def test_a_nan_is_a_rejection(device, proposal):
    target = Holed(device, ONE)
    chains = chains_of(
        built("mh", proposal=proposal, thin=2) if proposal else built("hmc", step_size=0.5, length=1, thin=2), target
    )
    shares = special.ndtr(target.scores(chains.recorded["x"])) / 0.75
    assert shares.max() < 1
    check_moments(special.ndtri(shares))
    assert proposal or chains.statistics["diverging"].any()


@pytest.mark.parametrize(
    ("name", "settings"), [("hmc", {}), ("mh", {"proposal": {"type": "mixture", "proposals": ["mala", "random_walk"]}})]
)
def test_steps_and_temperatures_adapt_in_warm_up_alone(device, name, settings):
    sampler, target = built(name, warmup=25, thin=2, temperatures=3, **settings), SkewedTarget(device)
    rng, rows = np.random.default_rng(SEED), []
    state = sampler.init(rng, target, target.mode)
    for _ in range(2 * sampler.warmup):
        saved = sampler.saved(state := sampler.step(rng, state)[0])
        rows.append(np.append(saved["dials"][..., 0], saved["powers"][1]))
    assert np.ptp(rows[: sampler.warmup], axis=0).all()
    assert not np.ptp(rows[sampler.warmup - 1 :], axis=0).any()
