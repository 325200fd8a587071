"""Whole runs on landmark posteriors, which are Gaussian and known in closed form."""

import h5netcdf
import numpy as np
import pytest
from scipy import integrate, linalg, special, stats

import faults
import priorwarp
import scenes
from faults import SEED
from priorwarp import Points, Process, kernels
from priorwarp.inference import exploring
from priorwarp.sampling.metric import MOST_DENSE
from priorwarp.testing import CheckFailure, check_moments
from priorwarp_plugins.likelihoods.landmarks import Landmarks

FIXED = scenes.picture(scenes.texture, (11, 11), 4.0)
MARKS = np.array([[-12.0, -8], [8, 12], [12, -4], [-4, 16]])
"""On nodes, where the map is the field itself and no interpolation."""
SHIFTS = np.array([[2.5, -1], [-1, 2], [1.5, 3], [-2, 0.5]])
NOISE = np.array([[[1.5, 0.9], [0.9, 1]], [[1, -0.5], [-0.5, 2]], [[0.6, 0], [0, 2]], [[2, 1], [1, 1.5]]])
PRIOR = {"kernel": kernels.gaussian(length_scale=25, amplitude=2), "rank": 4}
CANDIDATES = {
    "fixed": MARKS[[0, 0, 1, 1, 2, 3]],
    "moving": MARKS[[0, 0, 1, 1, 2, 3]] + np.array([SHIFTS[0], [-6, 5], SHIFTS[1], [1, -1], SHIFTS[2], [7, 7]]),
    "noise": 0.7,
}


@pytest.fixture(autouse=True)
def few_probes(monkeypatch):
    """Their R-hats would take as long as the sampling."""
    monkeypatch.setattr(exploring, "PROBES", 4)


def mh(proposal, thin, **settings):
    return {"type": "mh", "proposal": proposal, "thin": thin, **settings}


def run_of(folder, sampler, likelihood=Landmarks, noise=NOISE, prior=PRIOR, fixed=FIXED, **settings):
    """The run, and the variables of its posterior.nc."""
    sampler = {"chains": 2, "draws": 400} | ({} if sampler["type"] == "laplace" else {"warmup": 50}) | sampler
    experiment = {
        "fixed": fixed,
        "alignment": "none",
        "transform": "displacement",
        "pyramid": {"control_step": 1},
        "prior": prior,
        "likelihood": likelihood(fixed=MARKS, moving=Points(MARKS + SHIFTS, covariances=noise), **settings),
        "sampler": sampler,
        "seed": SEED,
    }
    run = priorwarp.run(experiment, folder / "run")
    with h5netcdf.File(folder / "run/posterior.nc") as file:
        found = {name: array[...] for name, array in file["posterior"].variables.items()}
        return run, found | {"probed": file["constant_data"]["probes"][...][:, :2]}


def basis(run, points):
    """The matrix from coefficients to the displacements of some points."""
    process = Process.of(PRIOR["kernel"], run.control, rank=PRIOR["rank"])
    return np.column_stack([process.instance(unit, points).ravel() for unit in np.eye(process.rank)])


def closed_form(run):
    rows, precision = basis(run, MARKS), np.linalg.inv(linalg.block_diag(*NOISE))
    covariance = np.linalg.inv(np.eye(rows.shape[1]) + rows.T @ precision @ rows)
    return covariance @ rows.T @ precision @ SHIFTS.ravel(), covariance


SAMPLERS = {
    "laplace": {"type": "laplace"},
    "hmc": {"type": "hmc"},
    "random_walk": mh("random_walk", 6),
    "random_walk, entries": mh({"type": "random_walk", "entries": 2}, 8),
    "pcn": mh("pcn", 3),
    "pcn, prior": mh({"type": "pcn", "reference": "prior"}, 10),
    "mala": mh("mala", 2),
    "manifold_mala": mh("manifold_mala", 1),
    "detections": mh({"type": "detections", **CANDIDATES}, 4),
    "mixture, tempered": mh({"type": "mixture", "proposals": ["pcn", "mala", "random_walk"]}, 3, temperatures=2),
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_mean_and_covariance(name, tmp_path):
    run, found = run_of(tmp_path, SAMPLERS[name])
    check_moments(found["coefficients"], *closed_form(run))
    # What is reported in mm belongs to those coefficients.
    probes, kept = found["probed"], len(run.draws)
    expected = probes + (found["coefficients"] @ basis(run, probes).T).reshape(-1, *probes.shape)
    np.testing.assert_allclose(found["probes"][..., :2].reshape(expected.shape), expected, atol=1e-3)
    stored = run.positions(Points(probes), "moving", kept)[1:, :, :2]
    np.testing.assert_allclose(np.sort(stored, axis=0), np.sort(expected, axis=0), atol=0.05)


WRONG = {
    "pcn": mh(faults.PCNWithoutRatio(step=0.9), 1),
    "mala": mh(faults.MALAWithoutRatio(), 1),
    "detections": mh(faults.DetectionsWithoutRatio(**CANDIDATES), 2),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_ratio_fails(name, tmp_path):
    run, found = run_of(tmp_path, WRONG[name])
    with pytest.raises(CheckFailure, match="wrong distribution"):
        check_moments(found["coefficients"], *closed_form(run))


class ValuesOnly(Landmarks):
    provides = frozenset()

    def bind(self, stage):
        return _Values(super().bind(stage))


class _Values(priorwarp.Evaluator):
    def __init__(self, inner):
        self.inner, self.site = inner, inner.site

    def log_density(self, positions):
        return self.inner.log_density(positions)


def test_a_likelihood_with_no_gradient(tmp_path):
    run, found = run_of(tmp_path, mh("pcn", 10), ValuesOnly)
    check_moments(found["coefficients"], *closed_form(run))


def by_blocks(*names):
    return {"type": "mixture", "proposals": [{"type": "random_walk", "blocks": [name]} for name in names]}


@pytest.mark.parametrize(
    "sampler", [{"type": "hmc"}, mh(by_blocks("coefficients", "noise"), 10)], ids=["hmc", "random_walk by blocks"]
)
def test_the_noise_and_the_coefficients_given_it(sampler, tmp_path):
    run, found = run_of(tmp_path, sampler, noise_spread=0.5)
    rows, noise, logs = basis(run, MARKS), linalg.block_diag(*NOISE), np.linspace(-2.5, 2.5, 301)
    evidence = [stats.multivariate_normal.pdf(SHIFTS.ravel(), cov=rows @ rows.T + np.exp(2 * t) * noise) for t in logs]
    mass = integrate.cumulative_trapezoid(evidence * stats.norm.pdf(logs, 0, 0.5), initial=0)
    factors = found["noise"] / np.sqrt(noise.diagonal().mean())
    weighted = rows.T @ np.linalg.inv(noise) / factors[..., None] ** 2
    precisions = np.eye(rows.shape[1]) + weighted @ rows
    misses = found["coefficients"] - np.linalg.solve(precisions, weighted @ SHIFTS.reshape(-1, 1))[..., 0]
    white = np.einsum("cdi,cdij->cdj", misses, np.linalg.cholesky(precisions))
    check_moments(np.dstack([white, special.ndtri(np.interp(np.log(factors), logs, mass / mass[-1]))]))


@pytest.mark.parametrize("name", ["laplace", "hmc"])
def test_at_high_rank(name, tmp_path, monkeypatch):
    """At two tight landmarks, and away from them. The closed form is the regression under the prior's covariance."""
    kernel, noise = kernels.matern(nu=0.5, length_scale=8, amplitude=2), NOISE / 100
    points = np.vstack([MARKS[:2], [0, 0]])

    def nodes(model):
        return np.ravel_multi_index(model.domain.to_index(points).round().astype(int).T, model.domain.shape)

    monkeypatch.setattr(exploring, "_probes", nodes)
    fixed = scenes.picture(scenes.texture, (21, 21), 2.0)
    run, found = run_of(tmp_path, {"type": name}, noise=noise, prior={"kernel": kernel}, fixed=fixed)
    assert run.summary["prior"]["coefficients"] > MOST_DENSE
    # Only the low-rank metric is exact at this size, and so needs no iterations and refuses nothing.
    assert run.summary["posterior"].get("iterations", 0) == 0
    assert run.summary["posterior"]["acceptance"].get("trajectory", 1) > 0.9
    both, own, seen = np.vstack([points, MARKS]), slice(points.size), slice(points.size, None)
    prior = Process.of(kernel, run.control).covariance(both).swapaxes(1, 2).reshape(both.size, -1)
    gain = np.linalg.solve(prior[seen, seen] + linalg.block_diag(*noise), prior[seen, own]).T
    drawn = (found["probes"][..., :2] - points).reshape(2, -1, points.size)
    check_moments(drawn, gain @ SHIFTS.ravel(), prior[own, own] - gain @ prior[seen, own])
