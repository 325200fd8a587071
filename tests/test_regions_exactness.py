"""The ddCRP, its likelihood and its sampler, against enumeration and dense algebra."""

import collections
import itertools

import numpy as np
import pytest
from scipy import ndimage, special, stats

import priorwarp
import scenes
from priorwarp import Grid, Likelihood, Prior, RegionTarget, Sampler, Velocities, homogeneous, testing
from priorwarp_plugins.samplers import _partition
from priorwarp_plugins.samplers.gibbs import Gibbs

SPREADS = {"deformation": 0.3, "translation": 0.8}


def cohort(rng, shape, spacing, subjects=2, mask=None):
    grid = Grid(shape, homogeneous(np.diag(spacing), 40.0))
    mask = np.ones(shape, bool) if mask is None else mask
    values = rng.normal(0, 0.6, (mask.sum(), subjects, grid.dim)).astype(np.float32)
    return Velocities(grid, mask, values, grid.spacing)


def target_of(data, device, prior, **likelihood):
    bound = Likelihood.build({"type": "regional_affine", **SPREADS, **likelihood}).bind_cohort(data)
    return RegionTarget(Prior.build({"type": "ddcrp", **prior}).bind(data.grid, device, data.mask), bound, device)


def design(data):
    rows = np.column_stack([data.points - data.points.mean(axis=0), np.ones(len(data.points))])
    return rows, np.diag(np.square([SPREADS["deformation"]] * data.grid.dim + [SPREADS["translation"]]))


def dense(data, regions, noise, mean=None):
    rows, prior = design(data)
    covariance = rows @ prior @ rows.T * np.equal.outer(regions, regions) + noise**2 * np.eye(len(rows))
    centred = data.values - (0 if mean is None else (rows @ mean.T)[:, None])
    return stats.multivariate_normal(cov=covariance).logpdf(centred.reshape(len(rows), -1).T).sum()


def partition(links):
    """Each voxel's region, named after the least voxel on its cycle and then renumbered in order of appearance."""
    ends = []
    for voxel in range(len(links)):
        path = list(itertools.accumulate(range(2 * len(links)), lambda at, _: links[at], initial=voxel))
        ends.append(min(path[len(links) :]))
    return tuple(list(dict.fromkeys(ends)).index(end) for end in ends)


@pytest.mark.parametrize(
    ("shape", "spacing", "prior", "noise"),
    [
        ((2, 3), (1.0, 2.0), {"alpha": 0.4}, 0.5),
        ((2, 2, 2), (1.0, 1.0, 1.5), {"alpha": 0.2, "decay": "exponential", "distance": 1.0}, None),
    ],
)
def test_the_frequencies_of_partitions_are_the_exact_posterior(rng, device, monkeypatch, shape, spacing, prior, noise):
    monkeypatch.setattr(_partition, "STATION_GAP", 2)
    data = cohort(rng, shape, spacing, mask=np.arange(np.prod(shape)).reshape(shape) < 9 - len(shape) - (noise is None))
    target = target_of(data, device, prior, noise=noise)
    steps = np.abs(np.argwhere(data.mask)[:, None] - np.argwhere(data.mask))
    weights = np.exp(-np.linalg.norm(steps * spacing, axis=-1)) if "decay" in prior else 1.0 * (steps.sum(axis=-1) == 1)
    np.fill_diagonal(weights, prior["alpha"])
    masses = collections.Counter()
    for links in itertools.product(*map(np.flatnonzero, weights)):
        masses[partition(links)] += weights[range(len(links)), links].prod()
    factors, unknown = np.zeros(1) if noise else np.linspace(-8, 2, 51), target.likelihood.noise
    noises = noise * np.exp(factors) if noise else unknown.median * np.exp(factors)
    logs = np.array([[np.log(mass) + dense(data, key, each) for each in noises] for key, mass in masses.items()])
    exact = special.softmax(logs - (0 if noise else 0.5 * (factors / unknown.spread) ** 2))

    sampler, draws, counts, sampled = Sampler.build("gibbs"), 4000, collections.Counter(), []
    state = sampler.init(rng, target, target.prior.draw(rng))
    for _ in range(draws):
        state, _ = sampler.step(rng, state)
        counts[tuple(state.position["links"].tolist())] += 1
        sampled.append(state.position["noise"][0])
    found = collections.Counter()
    for links, count in counts.items():
        found[partition(links)] += count / draws
    chances = exact.sum(axis=1)
    assert set(found) <= set(masses) and chances.max() < 0.5
    errors = ([found[key] for key in masses] - chances) / np.sqrt((chances + 1 / draws) / draws)
    assert np.abs(errors).max() < 5 and np.mean(errors**2) < 2
    assert np.mean(np.exp(sampled)) == pytest.approx(exact.sum(axis=0) @ np.exp(factors), rel=0.02)


@pytest.mark.parametrize("shape", [(4, 5), (3, 4, 3)])
def test_the_marginal_and_the_transforms_are_those_of_a_dense_normal(rng, device, shape):
    dim = len(shape)
    data = cohort(rng, shape, (1.0, 2.0, 0.7)[:dim], 3)
    settings = {"mean_rotation": [0, 0, 6][-1 if dim == 2 else 0 :], "mean_scaling": 1.1, "mean_translation": [1] * dim}
    mean = np.column_stack([np.log(1.1) * np.eye(dim), np.ones(dim)])
    mean[0, 1], mean[1, 0] = -np.radians(6), np.radians(6)
    target = target_of(data, device, {"alpha": 1}, noise=0.4, **settings)
    position = target.prior.draw(rng) | {"noise": np.zeros(1)}
    assert target.log_density(position) == pytest.approx(dense(data, partition(position["links"]), 0.4, mean), 1e-6)

    (rows, prior), voxels = design(data), np.arange(7)
    x, centred = rows[voxels], np.eye(dim + 1)
    gain = prior @ x.T @ np.linalg.inv(x @ prior @ x.T + 0.4**2 * np.eye(7))
    centred[:, -1] = x.mean(axis=0)
    means, covariance = target.likelihood.transform(voxels, 0.0)
    expected = mean + (gain @ (data.values[voxels, 1] - x @ mean.T)).T
    np.testing.assert_allclose(means[1], expected @ centred, atol=1e-5)
    np.testing.assert_allclose(covariance, centred.T @ (prior - gain @ x @ prior) @ centred, atol=1e-8)


def test_smooth_residuals_count_as_fewer(rng, device):
    data = cohort(rng, (4, 5), (1.0, 2.0))
    smooth, noisy = (target_of(data, device, {}, **k) for k in ({"noise": 0.3, "smoothness": [4, 1]}, {"noise": 0.6}))
    positions = [smooth.prior.draw(rng) | {"noise": np.zeros(1)} for _ in range(5)]
    gaps = [smooth.log_density(each) - noisy.log_density(each) for each in positions]
    counts = [len(set(partition(each["links"]))) for each in positions]
    assert np.ptp(counts) and np.ptp(gaps + np.log(4) * np.array(counts)) < 1e-8


def test_regions_stay_connected_and_the_running_sums_stay_true(rng, device):
    data = cohort(rng, (9, 8, 7), (1.0, 1.0, 4.0), 1, mask=rng.random((9, 8, 7)) < 0.85)
    target = target_of(data, device, {"alpha": 0.01}, noise=0.6, translation=3)
    chain, labels = _partition.Partition(target, target.prior.draw(rng)["links"]), np.zeros(data.mask.shape, int)
    for _ in range(15):
        chain.sweep(rng.random(len(data.values)), 0.0)
        labels[data.mask] = 1 + (regions := target.prior.regions(chain.links))
        assert all(ndimage.label(labels == label)[1] == 1 for label in range(1, labels.max() + 1))
        assert len(set(zip(regions, chain.forest.root, strict=True))) == labels.max() == len(chain.roots)
    position = {"links": chain.links, "noise": np.zeros(1)}
    assert chain.noise_density()(0.0) + target.prior.log_density(position) == pytest.approx(
        target.log_density(position)
    )


@pytest.mark.parametrize(
    ("settings", "decay"),
    [
        ({"distance": 2.3}, lambda d: d <= 2.3),
        ({"decay": "exponential"}, lambda d: np.exp(-d / 2) * (d <= 6.001)),
        ({"decay": "logistic", "distance": 1.6}, lambda d: special.expit(4 - 2.5 * d) * (d <= 3.2)),
    ],
)
def test_prior_draws_follow_the_decay_in_millimetres(rng, device, settings, decay):
    grid = Grid((3, 4, 2), homogeneous(scenes.turn(10, 20, 30) * [1, 2, 1.5]))
    points, prior = grid.points().reshape(-1, 3), Prior.build({"type": "ddcrp", "alpha": 0.7, **settings})
    weights = 1.0 * decay(np.linalg.norm(points[:, None] - points, axis=-1))
    np.fill_diagonal(weights, 0.7)
    bound = prior.bind(grid, device)
    links = np.array([bound.draw(rng)["links"] for _ in range(3000)])
    found = (links[..., None] == np.arange(24)).mean(axis=0)
    np.testing.assert_allclose(found, weights / weights.sum(axis=1, keepdims=True), atol=0.035)
    assert bound.log_density({"links": links[0]}) == pytest.approx(np.log(weights[range(24), links[0]]).sum())


def test_the_kit_passes_the_bundled_components_and_fails_a_sampler_that_ignores_the_data():
    class Blind(Gibbs):
        def step(self, rng, state):
            return self.init(rng, state.target, state.target.prior.draw(rng)), {}

    testing.check_partitions(prior={"type": "ddcrp", "alpha": 0.5}, sampler="gibbs")
    with pytest.raises(testing.CheckFailure, match="another distribution"):
        testing.check_partitions(likelihood={"noise": 0.2}, sampler=Blind(), draws=200)


def test_a_likelihood_of_plain_sums_needs_nothing_new_from_the_sampler(rng):
    class Levels(priorwarp.RegionEvaluator):
        def constants(self, log_factor):
            return np.array([0.01])

        @staticmethod
        def log_marginal(statistics, constants):
            shrunk = statistics[0, 1] + constants[0]
            return 0.5 * (statistics[0, 0] ** 2 / shrunk / constants[0] - np.log(shrunk / constants[0]))

    class Constant(priorwarp.RegionLikelihood):
        def bind_cohort(self, cohort):
            bound = Levels()
            bound.design, bound.values = np.ones((len(cohort.values), 1)), cohort.values[:, :1, 0].copy()
            return bound

    field = rng.normal(0, 0.1, (12, 10, 2)) + np.sign(np.arange(10) - 5.5)[:, None]
    done = priorwarp.parcellate([field], kind="velocity", likelihood=Constant(), sweeps=8, threads=1)
    assert done.regions.data.max() < 6 and set(done.regions.data[:, :6].flat).isdisjoint(done.regions.data[:, 6:].flat)
