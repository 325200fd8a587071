"""Posteriors of surface fits."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal

import priorwarp
import scenes
import shapes
from priorwarp import Layout, Proposal, runner
from priorwarp.inference.exploring import final_posterior
from priorwarp.inference.fit import fit
from priorwarp.progress import Progress
from priorwarp.sampling.chains import Observation, run_chains
from priorwarp.sampling.tempered import Tempered, Visit
from priorwarp.testing import check_moments


def test_a_missing_part_is_completed_and_is_uncertain(tmp_path):
    bone = shapes.bone(500)
    whole = shapes.moved(bone, lambda x: scenes.bend(x, 0.7))
    prior = {"kernel": {"type": "gaussian", "length_scale": 20, "amplitude": 1.5}}
    target = shapes.part(whole, bone.points[:, 2] < 5)
    run = priorwarp.register(bone, target, tmp_path / "run", prior=prior, alignment="rigid", uncertainty=True)
    seen, unseen = bone.points[:, 2] < 0, bone.points[:, 2] > 30
    misses = np.linalg.norm(run.to_moving(bone.points) - whole.points, axis=1)
    assert misses[seen].mean() < 0.7
    assert misses[unseen].mean() < 3
    assert 0.45 < run.summary["surface"]["matched"] < 0.7

    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

    reader = vtkXMLPolyDataReader()
    reader.SetFileName(str(run.folder / "fitted.vtp"))
    reader.Update()
    spread = vtk_to_numpy(reader.GetOutput().GetPointData().GetScalars())
    np.testing.assert_allclose(spread, priorwarp.apply(run, bone, to="moving", draws=64).uncertainty, rtol=0.02)
    assert spread[unseen].mean() > 3 * spread[seen].mean()
    assert (misses[unseen] < 2 * spread[unseen]).all()


@pytest.fixture
def two_modes(device):
    """A contour with two coefficients, under noise so large that its correspondences change from state to state."""
    description = {
        "fixed": shapes.ring(40, lambda a: 10 + 3 * np.cos(2 * a)),
        "moving": shapes.ring(50, lambda a: 10 + 3 * np.cos(2 * a) + 2 * np.sin(3 * a)),
        "prior": {"kernel": {"type": "gaussian", "length_scale": 20, "amplitude": 8}, "rank": 2},
        "likelihood": {"type": "closest_point", "noise": 50},
        "pyramid": {"control_step": 16},
        "alignment": "none",
    }
    experiment = priorwarp.load_experiment(description)
    model = runner.bound(experiment, device, Progress())[2]
    return final_posterior(model, fit(model, np.eye(3), experiment.sampler, np.random.default_rng(0), Progress()))


def test_the_closest_point_ratio_is_that_of_its_gaussians(two_modes, device, rng):
    posterior, mode = two_modes
    target = Tempered(posterior, Visit(mode))
    proposal, layout = Proposal.build("closest_point").prepared(target, mode), Layout(mode, device)

    def log_density(new, old):
        mean, root = proposal.regression(old)
        return multivariate_normal(mean + 0.8 * (old - mean), 0.36 * np.linalg.inv(root @ root.T)).logpdf(new)

    for old in rng.normal(size=(5, 2)).astype(np.float32):
        changes, ratio = proposal.move(rng, target, layout.split(old), 0.6)
        new = layout.flat(changes)
        assert ratio == pytest.approx(log_density(old, new) - log_density(new, old), abs=1e-3)


def test_the_closest_point_chain_matches_quadrature(two_modes, device, rng):
    posterior, mode = two_modes
    nodes = np.stack(np.meshgrid(*[np.linspace(-3.5, 3.5, 29)] * 2), -1).reshape(-1, 2)
    logs = np.array([posterior.log_density({"coefficients": device.asarray(node)}) for node in nodes])
    weights = np.exp(logs - logs.max())
    sampler = priorwarp.Sampler.build({"type": "mh", "proposal": "closest_point", "chains": 2, "thin": 1, "draws": 500})
    chains = run_chains(sampler, sampler.init(rng, posterior, mode), lambda s: Observation(s.position), 0, device)
    check_moments(
        chains.recorded["coefficients"], np.average(nodes, 0, weights), np.cov(nodes.T, aweights=weights, bias=True)
    )
