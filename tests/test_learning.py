"""What a run learns from its pair, and its search for other optima."""

import numpy as np
import pytest

import priorwarp
import scenes
from priorwarp import runner
from priorwarp.geometry.warp import Warp
from priorwarp.inference.matching import Matches
from priorwarp.progress import Progress

POINTS = scenes.probes((35, 35, 0))


def noisy(pair, size=3.0):
    rng = np.random.default_rng(0)
    return [priorwarp.Image(each.data + rng.normal(0, size, each.data.shape), each.affine) for each in pair]


def flat(truth):
    return lambda x: truth(x) * [1, 1, 0]


@pytest.mark.parametrize("guess", [0.3, 4])
def test_an_amplitude_is_learnt_from_either_side(guess):
    """Random waves with a Gaussian spectrum make a draw from the Gaussian kernel."""
    rng = np.random.default_rng(1)
    frequencies, phases = rng.normal(0, 1 / 14, (3, 3, 200)), rng.uniform(0, 7, (3, 200))

    def truth(x):
        return x + 1.2 * 0.1 * np.stack([np.cos(x @ frequencies[a] + phases[a]).sum(-1) for a in range(3)], -1)

    prior = {"kernel": {"type": "gaussian", "length_scale": 14, "amplitude": guess}, "learn": True}
    pair = noisy(scenes.pair(flat(truth), (128, 128), 1.0, scenes.texture))
    run = priorwarp.register(*pair, prior=prior, alignment="none")
    assert run.summary["learnt"]["terms"][0]["amplitude_mm"] == pytest.approx(1.2, rel=0.3)


def test_the_resolved_experiment_holds_what_was_learnt_and_repeats_it(slices, tmp_path):
    run = priorwarp.register(*slices, tmp_path / "run")
    resolved = priorwarp.load_experiment(run.folder / "experiment.yaml")
    amplitudes = [term["amplitude_mm"] for term in run.summary["learnt"]["terms"]]
    assert [term.amplitude for term in resolved.prior.kernel.terms] == amplitudes
    assert (resolved.prior.learn, resolved.likelihood[0].contrast) == (False, "same")
    assert "the same contrast" in run.report.read_text(encoding="utf-8")
    np.testing.assert_array_equal(priorwarp.run(resolved).displacement, run.displacement)


def test_other_contrasts_are_noticed_and_registered():
    fixed, moving = scenes.pair(flat(scenes.bend), (96, 96), 1.0, scenes.texture)
    run = priorwarp.register(*noisy([fixed, priorwarp.Image(2 * abs(moving.data - 85), moving.affine)]))
    assert run.summary["learnt"]["contrasts_differ"]
    assert scenes.error(run, flat(scenes.bend), POINTS) < 0.4


@pytest.mark.parametrize(("shape", "shift", "sign"), [((60, 66), (8, -4, 0), 1), ((30, 33, 30), (-4, 2, 6), -1)])
def test_blocks_find_a_shift(device, shape, shift, sign):
    fixed, moving = scenes.pair(lambda x: x + shift, shape, 2.0, lambda x: scenes.waves(x, 0, (7, 12), 200))
    pair = {"fixed": fixed, "moving": priorwarp.Image(sign * moving.data, moving.affine), "prior": "none"}
    pyramid, still = (
        runner.bound(priorwarp.load_experiment(pair), device, Progress())[2].pyramid,
        np.eye(len(shape) + 1),
    )
    warp = Warp.of_pose(still, pyramid.native, device)
    matches = Matches.of(pyramid.stage(0, warp), is_signed=sign > 0)
    best = np.take_along_axis(matches.shifts, matches.scores.argmax(axis=0)[None, None], 0)[0]
    inner = best[:, *[slice(2, -2)] * len(shape)].reshape(len(shape), -1)
    assert (shift[: len(shape)] == 2 * inner.T).all()
    assert matches.disputed(warp) > 0.8


def test_the_search_follows_an_organ_that_slides_along_a_wall():
    def truth(x):
        return x + np.multiply.outer(np.abs(x[..., 0]) < 22, [0, 14, 0])

    def scene(x):
        return scenes.waves(x, 0, (8, 25), 200)

    pair = noisy(scenes.pair(truth, (128, 128), 1.0, scene), 0.1)
    points = np.concatenate([scenes.probes((10, 30, 0)) + np.array([x, 0, 0]) for x in (-45, 0, 45)])
    led, alone = (priorwarp.register(*pair, alignment="none", pyramid={"search": on}) for on in (True, False))
    assert led.summary["search"]["winner"] == "block matching"
    assert scenes.error(led, truth, points) < 0.5 < 3 < scenes.error(alone, truth, points)
    assert led.summary["diagnostics"]["folded_voxels"] == 0


def test_a_lone_change_is_not_averaged_away():
    def grown(x):
        return x + 4 * np.exp(-((x - [10, 5, 0]) ** 2).sum(-1, keepdims=True) / 72) * [1, 0, 0]

    pair = noisy(scenes.pair(grown, (192, 192), 1.0, lambda x: scenes.waves(x, 0, (5, 40), 100)), 0.03)
    assert scenes.error(priorwarp.register(*pair), grown, np.array([[10.0, 5, 0]])) < 0.7
