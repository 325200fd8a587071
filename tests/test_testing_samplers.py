"""Every bundled proposal and sampler passes the kit's checks, and planted faults do not."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import pytest
from scipy import signal

import faults
import priorwarp_plugins
from faults import SEED
from priorwarp import Proposal
from priorwarp.testing import CheckFailure, check_moments, check_proposal, check_sampler
from priorwarp_plugins.proposals.mala import MALA
from priorwarp_plugins.samplers.hmc import HMC
from priorwarp_plugins.samplers.laplace import Laplace

BUNDLED = priorwarp_plugins.priorwarp_components()
CANDIDATES = {"fixed": [[10, 5], [10, 5], [-12, 8]], "moving": [[11, 4], [19, 14], [-13, 8.5]], "noise": 1}
PROPOSALS = {
    "random_walk": {"type": "random_walk"},
    "random_walk, one block": {"type": "random_walk", "blocks": ["noise"]},
    "random_walk, entries": {"type": "random_walk", "entries": 2},
    "pcn": {"type": "pcn", "step": 0.8},
    "pcn, prior": {"type": "pcn", "reference": "prior", "blocks": ["coefficients"]},
    "mala": {"type": "mala"},
    "mala, one block": {"type": "mala", "blocks": ["coefficients"]},
    "manifold_mala": {"type": "manifold_mala", "step": 0.8},
    "detections": {"type": "detections", **CANDIDATES},
    "mixture": {"type": "mixture", "proposals": ["pcn", "mala"], "weights": [3, 1]},
}
QUICK = {"chains": 2, "warmup": 50}
SAMPLERS = {
    "map": {"type": "map"},
    "laplace": {"type": "laplace"},
    "hmc": {"type": "hmc", **QUICK},
    "mh": {"type": "mh", "thin": 4, **QUICK},
    "mh, tempered": {"type": "mh", "proposal": "mala", "temperatures": 2, "thin": 2, **QUICK},
}


def test_no_bundled_name_is_left_out():
    # closest_point needs surfaces, on which test_surfaces_posterior.py checks it.
    assert {each["type"] for each in PROPOSALS.values()} | {"closest_point"} == set(BUNDLED["proposals"])
    # That of partitions is checked in test_regions_exactness.py.
    assert {each["type"] for each in SAMPLERS.values()} | {"gibbs"} == set(BUNDLED["samplers"])


@pytest.mark.parametrize("name", PROPOSALS)
def test_bundled_proposals(name):
    check_proposal(PROPOSALS[name], seed=SEED)


@pytest.mark.parametrize("name", SAMPLERS)
def test_bundled_samplers(name):
    check_sampler(SAMPLERS[name], seed=SEED)


class Walk(Proposal):
    fault: str

    def propose(self, rng, target, position):
        rng = np.random.default_rng() if self.fault == "unseeded" else rng
        step = {"wide": 100, "none": 0}.get(self.fault, 0.5) * rng.standard_normal(3) + 0.25 * (self.fault == "drift")
        if self.fault == "in place":
            position["coefficients"] += step
        changes = {"coefficients": position["coefficients"] + step}
        return changes | ({"pose": -position["pose"]} if self.fault == "pose" else {}), 0.0


class SecretMALA(MALA):
    needs: ClassVar = frozenset()


@pytest.mark.parametrize(
    ("proposal", "message"),
    [
        (faults.PCNWithoutRatio(), "ratio is wrong"),
        (faults.PCNWithoutRatio(reference="prior"), "ratio is wrong"),
        (faults.MALAWithoutRatio(), "ratio is wrong"),
        (faults.ManifoldWithoutDeterminant(step=0.8), "ratio is wrong"),
        (faults.DetectionsWithoutRatio(**CANDIDATES), "ratio is wrong"),
        (Walk(fault="drift"), "ratio is wrong"),
        (Walk(fault="pose"), "none of its `blocks`"),
        (Walk(fault="in place"), "changed its argument"),
        (Walk(fault="unseeded"), "does not repeat"),
        (Walk(fault="wide"), "too few to judge"),
        (Walk(fault="none"), "too few to judge"),
        (SecretMALA(), "`needs` does not list it"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_faults_in_proposals(proposal, message):
    with pytest.raises(CheckFailure, match=message):
        check_proposal(proposal, seed=SEED)


class MarkovLaplace(Laplace):
    is_markov: ClassVar = True


class Unseeded(Laplace):
    def step(self, rng, state):
        return super().step(np.random.default_rng(), state)


class Drifting(Laplace):
    def step(self, rng, state):
        state.position["pose"] += 0.01
        return super().step(rng, state)


class Forgetful(HMC):
    def restored(self, first, arrays):
        return replace(super().restored(first, arrays), count=1)


@pytest.mark.parametrize(
    ("sampler", "message"),
    [
        ({"type": "map", "iterations": 1}, "from the mode"),
        ({"type": "mh", "proposal": faults.PCNWithoutRatio(), "thin": 2, **QUICK}, "GaussianTarget has the wrong"),
        ({"type": "hmc", "step_size": 0.01, "length": 0.01, **QUICK}, "too slowly|wrong distribution"),
        (MarkovLaplace(), "SkewedTarget has the wrong"),
        (Unseeded(), "does not repeat"),
        (Drifting(), "changed the state that `init` gave"),
        (Forgetful(**QUICK), "do not continue to the same draws"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults_in_samplers(sampler, message):
    with pytest.raises(CheckFailure, match=message):
        check_sampler(sampler, seed=SEED)


def test_moments_allow_for_autocorrelation_and_no_more():
    noise = np.random.default_rng(SEED).standard_normal((4, 5000, 3))
    draws = signal.lfilter([0.6], [1, -0.8], noise, axis=1)
    check_moments(draws)
    for wrong in (draws + 0.2, 1.1 * draws, draws @ [[1, 0.2, 0], [0, 0.98, 0], [0, 0, 1]]):
        with pytest.raises(CheckFailure, match="wrong distribution"):
            check_moments(wrong)
    for wrong, message in ((0 * draws, "stuck"), (np.nan * draws, "not finite"), (draws[:1, :60], "too slowly")):
        with pytest.raises(CheckFailure, match=message):
            check_moments(wrong)
