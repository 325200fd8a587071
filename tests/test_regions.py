"""What a parcellation finds, and what is made of it."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, linalg, ndimage

import priorwarp
import scenes
from priorwarp import Grid, Image, Space, VectorField, homogeneous, kernels
from priorwarp.regions.comparison import compared
from priorwarp.regions.logarithm import logarithm
from priorwarp.regions.partitions import adjusted_rand, consensus
from priorwarp.regions.smoothness import smoothness

BENCHMARK = runpy.run_path(str(Path(__file__).parents[1] / "experiments/benchmarks/regions.py"))
QUICK = {"kind": "velocity", "sweeps": 8, "threads": 1, "sampler": {"chains": 2}}


def test_the_four_slabs_are_found_with_the_defaults(rng):
    truth, fields = BENCHMARK["slabs"](rng)
    done = priorwarp.parcellate(fields, kind="velocity", threads=1)
    assert adjusted_rand(truth.ravel(), done.regions.data.ravel()) >= 0.98
    assert done.summary["posterior"]["converged"] and done.summary["posterior"]["noise_mm"] == pytest.approx(0.1, 0.05)
    edges = np.isin(np.arange(20), [4, 5, 9, 10, 14, 15])
    np.testing.assert_allclose(done.boundary.data.mean(axis=(0, 1)), edges, atol=0.03)


def test_neither_the_origin_nor_the_unit_changes_the_regions(rng):
    truth, fields = BENCHMARK["planted"](rng, 6, side=14)
    fields, found = np.moveaxis(list(fields), -1, 1), []
    for scale, origin in ((1, 0), (1, [900, -300, 70]), (1e-3, 0)):
        space = Space(truth.shape, homogeneous(scale * np.eye(3), origin))
        found.append(priorwarp.parcellate([VectorField(space, scale * field) for field in fields], **QUICK))
    assert adjusted_rand(truth.ravel(), found[0].regions.data.ravel()) >= 0.98
    np.testing.assert_array_equal(found[1].boundary.data, found[0].boundary.data)
    np.testing.assert_allclose(found[1].transforms["translation_r_mm"], found[0].transforms["translation_r_mm"], 1e-5)
    assert adjusted_rand(found[2].regions.data.ravel(), found[0].regions.data.ravel()) > 0.995


def test_smooth_noise_does_not_shatter(rng):
    fields = list(ndimage.gaussian_filter(rng.normal(0, 30, (6, 48, 48, 2)), (0, 3, 3, 0)))
    assert priorwarp.parcellate(fields, **QUICK).counts.mean() < 15
    assert priorwarp.parcellate(fields, likelihood={"smoothness": 0}, **QUICK).counts.mean() > 100


def test_halving_the_spacing_keeps_the_number_of_regions(rng):
    noises = (ndimage.gaussian_filter(rng.normal(0, s**2, (10, 96, 96, 2)), (0, s, s, 0)) for s in (1.5, 3, 6, 12))
    fields = list(sum(noises))
    fine, coarse = (priorwarp.parcellate(fields, spacing=spacing, **QUICK).counts.mean() for spacing in (1.5, 3))
    assert 10 < coarse < 100 and abs(fine / coarse - 1) < 0.25


def test_the_smoothness_is_that_of_the_covariance(rng):
    grid = Grid((300, 300), np.eye(3))
    white, mask = rng.normal(size=(4, 2, 300, 300)), np.ones((300, 300), bool)
    smooth = ndimage.gaussian_filter(white, (0, 0, 2, 4), mode="wrap") + np.arange(300)
    np.testing.assert_allclose(smoothness(smooth, grid, mask), 1.25 * np.sqrt(2) * np.array([2, 4]), rtol=0.06)
    assert smoothness(white, grid, mask).tolist() == [1, 1]
    smooth[..., 100:200] += 50 + 0.1 * np.arange(100)
    np.testing.assert_allclose(smoothness(smooth, grid, mask), 1.25 * np.sqrt(2) * np.array([2, 4]), rtol=0.06)


@pytest.mark.parametrize("shape", [(14, 12, 10), (24, 1, 20)])
def test_a_known_motion_is_tabled_in_plain_units(rng, shape):
    space = Space(shape, homogeneous(scenes.turn(0, 25, 0) * [2, -2, 3], [50, 20, -30]))
    turn = np.radians(8) * np.array([[0, 0, 1], [0, 0, 0], [-1, 0, 0]])
    axes, offsets = space.embedding[:3, :-1], space.grid.points() - space.grid.centre
    exact = (offsets @ axes.T @ (turn + np.diag(np.log([1.2, 1, 0.9]))).T + [3, 0, -1]) @ axes
    fields = [VectorField(space, np.moveaxis(exact + rng.normal(0, 0.3, exact.shape), -1, 0)) for _ in range(60)]
    found = priorwarp.parcellate(fields, **QUICK).transforms
    expected = {"rotation_a_deg": 8, "scaling_r": 1.2, "scaling_s": 0.9, "volume_ratio": 1.08, "shear_rs": 0}
    for name, value in (expected | {"translation_r_mm": 3, "translation_s_mm": -1}).items():
        errors = (found[name] - value) / found[f"{name}_sd"]
        assert len(errors) == 60 and 0.7 < np.sqrt(np.mean(errors**2)) < 1.35, name


def test_the_logarithm_undoes_a_flow(device):
    grid = Grid((40, 36, 20), homogeneous(scenes.turn(10, 0, 20) * [2, 2, -3], -30.0))
    points, linear = grid.points().reshape(-1, 3), linalg.logm(1.05 * scenes.turn(5, -8, 20)).real

    def velocity(x):
        offsets = x.reshape(-1, 3) - grid.centre
        return offsets @ linear.T + [6, 0, -3] + np.exp(-(offsets**2).sum(axis=1, keepdims=True) / 300) * [7, -5, 3]

    ends = integrate.solve_ivp(lambda _, x: velocity(x).ravel(), (0, 1), points.ravel(), rtol=1e-6).y[:, -1]
    displacement = ends.reshape(-1, 3) - points
    found = logarithm(displacement.T.reshape(3, *grid.shape), grid, "the field", device).reshape(3, -1).T
    assert np.abs(found - velocity(points)).mean() < 0.02 * np.abs(displacement - velocity(points)).mean()
    with pytest.raises(priorwarp.InputError, match="mirrors"):
        logarithm((points * [-2, 0, 0]).T.reshape(3, *grid.shape), grid, "the field", device)


def test_the_group_test_holds_its_level_and_finds_a_difference(rng):
    features = rng.standard_t(3, (15, 21, 6)) * rng.uniform(0.1, 9, (15, 1, 6)) + rng.normal(size=(21, 6))
    groups = np.array(["a"] * 6 + ["b"] * 9 + ["c"] * 5 + [""])
    features[4, :6] += 12 * features[4].std(axis=0) * [1, -1, 0, 0, 0, 1]
    assert np.flatnonzero(compared(features, groups, 999, rng).p_corrected <= 0.05).tolist() == [4]
    shuffled = [compared(features, rng.permutation(groups), 99, rng) for _ in range(600)]
    assert np.mean([each.p_corrected.min() <= 0.05 for each in shuffled]) == pytest.approx(0.05, abs=0.025)
    assert np.mean([each.p <= 0.05 for each in shuffled]) == pytest.approx(0.05, abs=0.012)


def test_the_summary_ignores_the_numbering_and_leaves_no_fragment():
    edges = np.arange(7), np.arange(1, 8)
    draws = np.array([[0, 0, 0, 0, 1, 1, 1, 1], [1, 1, 1, 0, 0, 0, 0, 0], [2, 2, 2, 1, 1, 1, 1, 0]])
    assert consensus(draws, edges).tolist() == [1, 1, 1, 0, 0, 0, 0, 0]
    assert consensus(np.array([[0, 0, 0, 1, 1, 1, 1, 0]]), edges).tolist() == [1, 1, 1, 0, 0, 0, 0, 0]
    assert adjusted_rand(np.array([0, 0, 1, 1]), np.array([0, 0, 1, 2])) == pytest.approx(4 / 7)


def test_a_polyaffine_draw_is_affine_within_each_region_and_continuous_between(rng):
    labels = np.repeat([[7, 0], [3, 3]], 30, axis=0).repeat(30, axis=1).astype(np.uint8)
    kernel = kernels.polyaffine(regions=Image(labels), blend=2, translation=3, deformation=0.2)
    inner, other = np.array([[4.0, 5], [10, 12]]), [[50, 20]]
    np.testing.assert_allclose(kernel(inner, inner), 9 + 0.04 * (inner - 14.5) @ (inner - 14.5).T)
    assert not kernel(inner, other).any() and kernel([[2, 45]], inner).all()
    draw = priorwarp.Process.of(kernel, Image(labels).space.grid).sample(rng)
    assert np.abs(np.diff(draw[40:], 2, axis=0)).max() < 1e-4
    assert np.abs(draw[30, :20] - draw[29, :20]).max() < 0.3 * np.abs(draw[36, :20] - draw[23, :20]).max()


def test_deviations_cover_under_smooth_noise(rng):
    from scipy.ndimage import gaussian_filter

    shifts, halves = rng.normal(0, 3, (30, 2, 2)), np.arange(48) // 24
    noise = gaussian_filter(rng.normal(size=(30, 48, 48, 2)), (0, 1.5, 1.5, 0), mode="wrap")
    found = priorwarp.parcellate(list(shifts[:, halves][:, None] + noise), kind="velocity", sweeps=4, spacing=1)
    name = next(key for key in found.transforms if key.startswith("rotation") and not key.endswith("_sd"))
    assert (found.transforms[name] / found.transforms[f"{name}_sd"]).std() == pytest.approx(1, abs=0.35)


def test_what_lies_outside_the_mask_does_not_leak_in(rng):
    inside = np.linalg.norm(np.indices((40, 40)).T - 19.5, axis=-1) < 17
    fields = [(rng.normal(0, 2, 2) + rng.normal(0, 0.1, (40, 40, 2))) * inside[..., None] for _ in range(10)]
    assert priorwarp.parcellate(fields, kind="velocity", mask=inside, spacing=2, sweeps=4).summary["regions"] == 1
