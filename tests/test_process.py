"""Expansions, regression and the prior's page, against dense algebra."""

import numpy as np
import pytest

import priorwarp
import scenes
from priorwarp import ExperimentError, Grid, Kernel, OutputError, Process, homogeneous, kernels

GRID = Grid((18, 15), homogeneous(scenes.turn(0, 0, 25)[:2, :2] * [1.5, 2], 50))
NODES = GRID.points().reshape(-1, 2)


class Cauchy(Kernel):
    """A third party's, with nothing but a covariance."""

    length: float = 10.0

    def covariance(self, x, y):
        return 9 / (1 + ((x[:, None] - y) ** 2).sum(axis=-1) / self.length**2)


GAUSSIAN = kernels.gaussian(length_scale=7, amplitude=3)
KERNELS = {
    "separable": GAUSSIAN,
    "stacked": GAUSSIAN + kernels.matern(length_scale=12, nu=3),
    "dense": Cauchy(),
    "mixed": kernels.lifted(kernel=Cauchy(), matrix=[[1, 0.5], [0, 1]]),
}
each_kernel = pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
each_domain = pytest.mark.parametrize("domain", [GRID, NODES], ids=["grid", "points"])


def flat(blocks):
    return blocks.swapaxes(1, 2).reshape(2 * len(blocks), -1)


@each_kernel
@each_domain
def test_the_expansion_is_the_gram_matrixs(kernel, domain):
    gram, process = flat(kernel.blocks(NODES, NODES)) / len(NODES), Process.of(kernel, domain, tolerance=1e-4)
    values, modes = np.linalg.eigvalsh(gram)[::-1], process.modes(12).reshape(12, -1)
    np.testing.assert_allclose(process.eigenvalues(12), values[:12], rtol=3e-3)
    np.testing.assert_allclose(modes @ modes.T / len(NODES), np.eye(12), atol=1e-3)
    np.testing.assert_allclose(modes @ gram, values[:12, None] * modes, atol=0.01)
    cut = Process.of(kernel, domain, rank=12)
    assert (cut.rank, cut.left_out) == (12, pytest.approx(values[12:].sum() / values.sum(), abs=0.01))


@each_kernel
@each_domain
def test_regression_is_the_dense_formula(kernel, domain, rng):
    seen, probes, values = NODES[::23], NODES[5::19], rng.normal(0, 2, (12, 2))
    roots = rng.normal(0, 0.3, (12, 2, 2)) + np.eye(2)
    noise = flat(np.einsum("nm,nab->nmab", np.eye(12), roots @ roots.mT))
    across = flat(kernel.blocks(probes, seen))
    gain = across @ np.linalg.inv(flat(kernel.blocks(seen, seen)) + noise)
    prior = Process.of(kernel, domain, tolerance=1e-5, mean=np.sin)
    halves = prior.conditioned(seen[:5], values[:5], (roots @ roots.mT)[:5]).conditioned(
        seen[5:], values[5:], (roots @ roots.mT)[5:]
    )
    for posterior in (prior.conditioned(seen, values, roots @ roots.mT), halves):
        expected = np.sin(probes).ravel() + gain @ (values - np.sin(seen)).ravel()
        np.testing.assert_allclose(posterior.mean(probes).ravel(), expected, atol=3e-3)
        expected = flat(kernel.blocks(probes, probes)) - gain @ across.T
        np.testing.assert_allclose(flat(posterior.covariance(probes)), expected, atol=3e-3)


def test_samples_and_projections(rng, device):
    process = Process.of(GAUSSIAN, GRID, rank=20, mean=[1, -2], device=device)
    draws = np.array([process.sample(rng, NODES[[0, 40]]).ravel() for _ in range(1500)])
    np.testing.assert_allclose(draws.mean(axis=0), [1, -2, 1, -2], atol=0.3)
    np.testing.assert_allclose(np.cov(draws.T), flat(process.covariance(NODES[[0, 40]])), atol=0.9)
    basis = np.array([(process.instance(unit) - [1, -2]).ravel() for unit in np.eye(20)]).T
    field = rng.normal(size=(*GRID.shape, 2))
    theta = np.linalg.lstsq(basis, (field - [1, -2]).ravel())[0]
    np.testing.assert_allclose(process.coefficients(field), theta, atol=1e-3)
    np.testing.assert_allclose(process.project(field), process.instance(theta), atol=1e-3)


def test_a_bare_covariance_drives_a_registration():
    run = priorwarp.register(*scenes.pair(), prior={"kernel": Cauchy(length=45.0)})
    assert scenes.error(run, scenes.bend) < 0.4
    assert 0 < run.summary["prior"]["variance_left_out"] <= 0.011


def test_an_indefinite_kernel_is_refused():
    class Box(Kernel):
        def covariance(self, x, y):
            return 1.0 * (np.linalg.norm(x[:, None] - y, axis=-1) < 9)

    with pytest.raises(ExperimentError, match="not positive semi-definite"):
        Process.of(Box(), GRID)


def test_the_page_measures_motion_and_folds(slices, tmp_path, cli):
    def shown(transform, amplitude):
        kernel = kernels.gaussian(length_scale=5, amplitude=amplitude)
        experiment = {"fixed": slices[0], "moving": slices[1], "transform": transform, "prior": {"kernel": kernel}}
        return priorwarp.show_prior(experiment, tmp_path / "prior.html", overwrite=True)

    gentle, wild = shown("displacement", 0.5), shown("displacement", 5)
    assert (gentle["rms_mm"], gentle["folded_share"]) == (pytest.approx(0.5 * 2**0.5, rel=0.1), 0)
    assert wild["folded_share"] > 0.15 > 0.03 > shown("velocity", 5)["folded_share"]

    study = tmp_path / "study.yaml"
    study.write_text("fixed: fixed.nii.gz")
    with pytest.raises(OutputError, match="exists"):
        priorwarp.show_prior(study, tmp_path / "prior.html")
    assert "folds 0.00%" in cli("prior", study, "-o", tmp_path / "new.html", "--samples", 2, "--modes", 1).stdout
    assert (tmp_path / "new.html").read_text().count("<image") == 2 * (1 + 2 + 1)
