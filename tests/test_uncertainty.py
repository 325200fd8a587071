"""Runs that draw from the posterior: their folders, their verdicts, and the runner of their chains."""

import json
import subprocess
import sys
import time
import tracemalloc

import h5netcdf
import numpy as np
import psutil
import pytest

import priorwarp
import scenes
from priorwarp import ExperimentError, Points
from priorwarp.sampling import convergence

SMOOTH = {"kernel": {"type": "gaussian", "length_scale": 30, "amplitude": 2}, "rank": 10}
QUICK = {"prior": SMOOTH, "likelihood": {"type": "ssd", "noise": 40, "noise_spread": 0.1}, "alignment": "rigid"}


def stored(folder, name):
    with h5netcdf.File(folder / "posterior.nc") as file:
        return file[name][...]


def spread(run, points, count):
    drawn = priorwarp.apply(run, Points(points), to="moving", draws=count).coordinates
    return np.sqrt(drawn.var(axis=0, ddof=1).sum(axis=-1))


def test_the_command_gives_error_bars_and_the_same_warp(cli, slices, tmp_path):
    result = cli("register", *slices, "-o", tmp_path / "run", "--uncertainty")
    assert "draws by laplace" in result.stdout
    run = priorwarp.Run.open(tmp_path / "run")
    np.testing.assert_array_equal(run.displacement, priorwarp.register(*slices).displacement)
    assert run.summary["posterior"]["converged"]
    assert run.summary["posterior"]["kept"] == 64
    probes, image = stored(run.folder, "constant_data/probes"), priorwarp.read_image(run.folder / "uncertainty.nii.gz")
    recorded = stored(run.folder, "posterior/probes")
    expected = np.sqrt(recorded.var(axis=(0, 1), ddof=1).sum(axis=-1))
    np.testing.assert_allclose(spread(run, probes, 64), expected, rtol=0.01)
    voxels = image.space.grid.to_index(probes[:, :2]).round().astype(int)
    np.testing.assert_allclose(image.data[*voxels.T], expected, rtol=1e-3)
    assert "Uncertainty" in run.report.read_text()
    again = priorwarp.run(run.folder / "experiment.yaml")
    np.testing.assert_array_equal(again.draws.codes, run.draws.codes)


def test_stored_draws_are_the_chains_own_maps(slices, tmp_path):
    sampler = {"type": "hmc", "chains": 2, "warmup": 20, "draws": 20}
    run = priorwarp.register(*slices, tmp_path / "run", sampler=sampler, **QUICK)
    recorded = stored(run.folder, "posterior/probes").reshape(40, -1)
    drawn = priorwarp.apply(run, Points(stored(run.folder, "constant_data/probes")), to="moving", draws=40).coordinates
    gaps = np.abs(drawn.reshape(40, 1, -1) - recorded).max(axis=-1)
    assert max(gaps.min(axis=0).max(), gaps.min(axis=1).max()) < 0.05 * recorded.std(axis=0).max()


@pytest.mark.parametrize("shape", [(56, 60), (16, 18, 16)])
def test_simplified_draws_have_the_exact_spread(shape, rng):
    images, points = scenes.pair(shape=shape, spacing=70 / shape[0]), scenes.probes() * [1, 1, len(shape) == 3]
    images, medians = [priorwarp.Image(each.data + rng.normal(0, 10, shape), each.affine) for each in images], []
    for solver in ("exact", "simplified"):
        run = priorwarp.register(*images, sampler={"type": "laplace", "solver": solver, "chains": 2, "draws": 16})
        assert run.summary["posterior"]["solver"] == solver
        medians.append(np.median(spread(run, points, 32)))
    assert medians[1] == pytest.approx(medians[0], rel=0.12)


def test_short_solves_fail(slices):
    run = priorwarp.register(*slices, sampler={"type": "laplace", "solver": "exact", "iterations": 1, "draws": 2})
    assert "short of their tolerance" in run.summary["posterior"]["problems"][0]


def test_a_failed_chain_is_said_to_have_failed(cli, slices, tmp_path):
    sampler = "{type: mh, proposal: {type: random_walk, step: 0.01}, warmup: 0, draws: 30, thin: 1}"
    result = cli("register", *slices, "-o", tmp_path / "run", "--set", f"prior={SMOOTH}", "--set", f"sampler={sampler}")
    assert result.exit_code == 0
    assert "FAILED to converge: R-hat is" in result.stdout
    assert "Accepted: random_walk" in result.stdout
    assert json.loads((tmp_path / "run" / "summary.json").read_text())["posterior"]["converged"] is False
    page = (tmp_path / "run" / "report.html").read_text()
    assert page.index("FAILED to converge") < page.index("<table>")


def test_mixing_is_measured_as_for_an_autoregression(rng):
    values = rng.normal(size=(4, 4000, 2))
    for draw in range(1, 4000):
        values[:, draw] += 0.6 * values[:, draw - 1]
    values[0, :, 1] += 2
    found = convergence.measures(values)
    assert found["ess_bulk"][0] == pytest.approx(16000 * 0.4 / 1.6, rel=0.15)
    assert found["rhat"][0] < 1.01 < 1.1 < found["rhat"][1]


@pytest.mark.parametrize(
    ("settings", "name"), [({}, "laplace"), ({"prior": SMOOTH}, "hmc"), ({"likelihood": "absolute"}, "mh")]
)
def test_the_sampler_suits_the_problem(slices, device, fresh_registry, settings, name):
    from priorwarp import runner
    from priorwarp.experiment.uncertainty import suitable_sampler
    from priorwarp.progress import Progress

    priorwarp.provide("absolute")(Absolute)
    experiment = priorwarp.load_experiment({"fixed": slices[0], "moving": slices[1], "uncertainty": True, **settings})
    assert suitable_sampler(runner.bound(experiment, device, Progress())[2], experiment).type_name == name


class Absolute(priorwarp.Likelihood):
    def bind(self, stage):
        class Scores(priorwarp.IntensityEvaluator):
            def score(self, warped):
                return -20 * self.device.dot(self.weight, abs(self.fixed - warped))

        return Scores(stage)


def test_images_need_no_gradient_under_mh(slices):
    sampler = {"type": "mh", "chains": 2, "warmup": 20, "draws": 20}
    run = priorwarp.register(*slices, likelihood=Absolute(), prior=SMOOTH, sampler=sampler)
    assert scenes.error(run, lambda x: x + np.array([2, -1, 0]), scenes.probes() * [1, 1, 0]) < 0.15
    with pytest.raises(ExperimentError, match=r"needs a gradient.*Those that do not: .*pcn"):
        priorwarp.register(*slices, likelihood=Absolute(), sampler={"type": "mh", "proposal": "mala"})


def test_threads_do_not_change_the_draws_and_chains_differ(slices, tmp_path):
    for threads in (1, 3):
        sampler = {"type": "hmc", "warmup": 5, "draws": 5, "chains": 3}
        priorwarp.register(*slices, tmp_path / str(threads), sampler=sampler, threads=threads, **QUICK)
    one, three = (stored(tmp_path / name, "posterior/coefficients") for name in "13")
    np.testing.assert_array_equal(one, three)
    assert len(np.unique(one[:, -1, 0])) == 3


@pytest.mark.parametrize(
    "sampler",
    [
        {"type": "mh", "proposal": {"type": "mixture", "proposals": ["pcn", "mala"]}, "temperatures": 2, "thin": 2},
        {"type": "hmc", "most_steps": 4},
    ],
)
def test_a_killed_run_resumes_to_the_same_draws(slices, tmp_path, caplog, sampler):
    sampler = sampler | {"chains": 2, "warmup": 60, "draws": 60, "checkpoint": 0}
    path, folder = tmp_path / "experiment.yaml", tmp_path / "killed"
    path.write_text(json.dumps({"fixed": str(slices[0]), "moving": str(slices[1]), "sampler": sampler, **QUICK}))
    process = psutil.Popen([sys.executable, "-m", "priorwarp", "run", path, "-o", folder], stderr=subprocess.DEVNULL)

    def done():
        found = list(folder.glob(".checkpoint-*/0.npz"))
        return int(np.load(found[0])["place.done"]) if found else 0

    while done() < (70 if sampler["type"] == "mh" else 20):
        assert process.poll() is None
        time.sleep(0.005)
    workers = process.children()
    process.kill()
    process.wait()
    for _ in range(500):
        if all(not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE for worker in workers):
            break
        time.sleep(0.01)
    else:
        pytest.fail("Workers outlived their parent.")
    assert not (folder / "summary.json").exists()

    with caplog.at_level("INFO", "priorwarp"):
        resumed = priorwarp.run(path, folder)
    assert "Resuming" in caplog.text
    assert not list(folder.glob(".*"))
    unbroken = priorwarp.run(path, tmp_path / "unbroken", overrides={"sampler.checkpoint": 100})
    for name in ("posterior/coefficients", "posterior/noise", "sample_stats/lp"):
        np.testing.assert_array_equal(stored(folder, name), stored(unbroken.folder, name))
    np.testing.assert_array_equal(resumed.draws.codes, unbroken.draws.codes)
    np.testing.assert_array_equal(resumed.draws.spread, unbroken.draws.spread)


def test_memory_does_not_grow_with_draws_times_voxels():
    fixed, peaks = scenes.picture(scenes.organ, (40, 40, 40)), []
    marks = {"type": "landmarks", "fixed": scenes.probes()[:8], "moving": scenes.probes()[:8] + 1}
    for draws in (10, 10, 200):
        tracemalloc.start()
        sampler = {"type": "laplace", "chains": 1, "draws": draws, "keep": 8}
        priorwarp.register(fixed, None, likelihood=marks, prior=SMOOTH, sampler=sampler, threads=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 0.1 * 190 * 3 * 23**3 * 4


def test_the_chosen_sampler_takes_parameters(cli, slices, tmp_path):
    assert cli("register", *slices, "-o", tmp_path / "a", "--uncertainty", "--set", "sampler.keep=70").exit_code == 0
    assert len(priorwarp.Run.open(tmp_path / "a").draws) == 70
    refused = cli("register", *slices, "-o", tmp_path / "b", "--uncertainty", "--set", "sampler.drows=70")
    assert "Did you mean 'draws'?" in refused.stderr


def test_an_uncertain_noise_does_not_collapse(rng):
    fixed, points = scenes.picture(scenes.organ, (40, 40), 2.0), rng.uniform(-30, 30, (20, 2))
    marks = {"type": "landmarks", "fixed": points, "moving": points + rng.normal(size=(20, 2)), "noise": 1}
    held, free = (
        priorwarp.register(fixed, None, likelihood=marks | {"noise_spread": size}, uncertainty=True) for size in (0, 1)
    )
    np.testing.assert_array_equal(free.draws.spread, held.draws.spread)
