"""The GPU back end's host code, on arrays that keep CuPy's rules."""

import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest

import priorwarp
import scenes
import shapes
from priorwarp import Backend, ExperimentError, runner
from priorwarp.inference.exploring import final_posterior
from priorwarp.inference.fit import fit
from priorwarp.progress import Progress
from stand_in import StandIn

VOLUMES, SLICES = scenes.pair(shape=(20, 22, 18), spacing=3.5), scenes.pair(shape=(40, 44))
BONES = shapes.bone(200), shapes.moved(shapes.bone(200), scenes.bend)
MARKS, MASK = scenes.probes()[:8], np.indices((20, 22, 18))[0] > 4
SMOOTH = {"kernel": {"type": "gaussian", "length_scale": 30, "amplitude": 2}, "rank": 8}
LAPLACE, CHAIN = {"type": "laplace", "chains": 1, "draws": 2}, {"chains": 1, "warmup": 2, "draws": 3, "checkpoint": 0}
DETECTIONS = {"type": "detections", "fixed": MARKS * [1, 1, 0], "moving": MARKS * [1, 1, 0]}
PROPOSALS = ["pcn", "mala", "manifold_mala", {"type": "random_walk", "entries": 2}, DETECTIONS]
PLAIN = {"prior": {"learn": False}, "pyramid": {"search": False}}
CASES = {
    "masks": (VOLUMES, {"likelihood": {"type": "ssd", "robust": True}, "fixed_mask": MASK, "moving_mask": MASK}),
    "pose alone": (VOLUMES, {"prior": "none"}),
    "regression": (VOLUMES, {"prior": {"landmarks": {"fixed": MARKS, "moving": scenes.bend(MARKS)}}}),
    "low rank": (
        VOLUMES,
        {"likelihood": {"type": "landmarks", "fixed": MARKS, "moving": MARKS + 1}, "sampler": LAPLACE},
    ),
    "simplified": (SLICES, {"sampler": LAPLACE | {"solver": "simplified"}}),
    "solved": (SLICES, {"likelihood": "mi", "sampler": LAPLACE | {"solver": "exact", "tolerance": 0.2}, **PLAIN}),
    "hmc": (SLICES, {"likelihood": "ssd", "prior": SMOOTH, "sampler": {"type": "hmc", "temperatures": 2, **CHAIN}}),
    "mh": (
        SLICES,
        {"prior": SMOOTH, "sampler": {"type": "mh", "proposal": {"type": "mixture", "proposals": PROPOSALS}, **CHAIN}},
    ),
    "closest_point": (BONES, {"prior": SMOOTH, "sampler": {"type": "mh", "proposal": "closest_point", **CHAIN}}),
    "signed_distance": (BONES, {"likelihood": "signed_distance", "prior": SMOOTH, "sampler": LAPLACE}),
}


@pytest.mark.parametrize("name", CASES)
def test_a_run_ends_where_the_cpus_does(name, tmp_path):
    pair, settings = CASES[name]
    ours, theirs = (
        priorwarp.register(*pair, tmp_path, backend=StandIn(), **settings),
        priorwarp.register(*pair, **settings),
    )
    points = scenes.probes() * [1, 1, ours.fixed.dim == 3]
    assert scenes.error(ours, theirs.to_moving, points) < (2 if name in ("hmc", "mh", "closest_point") else 0.2)


def test_the_check_for_a_gpu_runs_and_needs_neither_simpleitk_nor_vtk():
    # Its hmc is slow on the stand-in, where other tests run it, and so is each column of a curvature's root.
    code = (
        "import sys; sys.modules.update(SimpleITK=None, vtkmodules=None)\n"
        "from priorwarp.testing import backends, likelihoods; from stand_in import StandIn\n"
        "backends._SAMPLERS, likelihoods._SHAPES = ('map', 'laplace'), {2: (7, 6), 3: (4, 4, 3)}\n"
        "backends.check_backend(StandIn(), side=24)"
    )
    command = [sys.executable, "-W", "error::RuntimeWarning", "-c", code]
    said = subprocess.check_output(command, cwd=Path(__file__).parent, text=True).splitlines()
    assert [line.split(":")[0] for line in said[-5:]] == [
        "signed_distance",
        *["Registration"] * 2,
        "Gradient",
        "Laplace draw",
    ]


def test_the_stand_in_refuses_what_cupy_does():
    with StandIn().start() as device:
        ones = device.asarray(np.ones(3))
        for mistake in (np.asarray, np.sum, lambda a: a + np.ones(3), lambda a: np.ones(3) * a):
            with pytest.raises(TypeError):
                mistake(ones)


def test_only_scalars_come_back_from_the_inner_loop(rng):
    experiment = priorwarp.Experiment.build({"fixed": VOLUMES[0], "moving": VOLUMES[1], "backend": StandIn()})
    with runner.started(experiment) as (device, _):
        model = runner.bound(experiment, device, Progress())[2]
        posterior, mode = final_posterior(model, fit(model, np.eye(4), experiment.sampler, rng, Progress()))
        state, before = experiment.sampler.init(rng, posterior, mode), device.xp.fetched
        experiment.sampler.step(rng, experiment.sampler.step(rng, state)[0])
        assert 0 < device.xp.fetched - before < 300 < mode["coefficients"].size / 10


def test_a_likelihood_that_knows_only_numpy():
    class Squares(priorwarp.Likelihood):
        provides = frozenset({"gradient"})

        def bind(self, stage):
            class Scores(priorwarp.IntensityEvaluator):
                def score(self, warped):
                    return self.score_gradient(warped)[0]

                def score_gradient(self, warped):
                    return -200 * np.sum(np.square(self.fixed - warped)), 400 * np.subtract(self.fixed, warped)

            return Scores(stage)

    ours, theirs = (priorwarp.register(*SLICES, likelihood=Squares(), backend=each) for each in (StandIn(), "cpu"))
    assert scenes.error(ours, theirs.to_moving, scenes.probes() * [1, 1, 0]) < 0.05


def test_a_parcellation_stays_on_the_processor(rng):
    fields = [rng.normal(0, 2, (2, 2))[np.arange(12) // 6] + rng.normal(0, 0.3, (8, 12, 2)) for _ in range(6)]
    assert priorwarp.parcellate(fields, kind="velocity", sweeps=4, backend=StandIn()).summary["regions"] == 2


def pretend(monkeypatch, count):
    class Card:
        mem_info = 0, 8e9

        def __init__(self, number): ...
        def __enter__(self):
            return self

        def __exit__(self, *_): ...

    class Full(MemoryError):
        _size, _total = 3e9, 7e9

    runtime, memory = types.SimpleNamespace(getDeviceCount=count), types.SimpleNamespace(OutOfMemoryError=Full)
    cuda = types.SimpleNamespace(runtime=runtime, memory=memory, Device=Card)
    monkeypatch.setitem(sys.modules, "cupy", types.SimpleNamespace(cuda=cuda, eye=np.eye) if count else None)
    return Full


def failing(status):
    def count():
        error = RuntimeError("CUDA says no")
        error.status = status
        raise error

    return count


@pytest.mark.parametrize(
    ("count", "message"), [(None, "pip install"), (failing(35), "no NVIDIA driver"), (failing(100), "no GPU number 0")]
)
def test_what_is_missing_is_named_before_any_work(cli, slices, tmp_path, monkeypatch, count, message):
    pretend(monkeypatch, count)
    result = cli("register", *slices, "-o", tmp_path / "run", "--backend", "cupy")
    assert result.exit_code == 1
    assert message in result.stderr
    assert "Reading" not in result.stderr
    assert not (tmp_path / "run").exists()


def test_running_out_of_memory_says_how_much(monkeypatch):
    full = pretend(monkeypatch, lambda: 1)
    with (
        pytest.raises(ExperimentError, match=r"8.0 GB do not suffice: at least 10.0 GB"),
        Backend.build("cupy").start(),
    ):
        raise full
