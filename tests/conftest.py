from types import SimpleNamespace

import hypothesis
import numpy as np
import pytest
from click.testing import CliRunner

import priorwarp
import scenes
from priorwarp.cli import commands
from priorwarp.plugin import registry

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def device():
    with priorwarp.Backend.build("cpu").start() as started:
        yield started


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def cli():
    return lambda *words: CliRunner().invoke(commands, [str(word) for word in words], catch_exceptions=False)


@pytest.fixture
def fresh_registry():
    registry._discovery.cache_clear()
    yield
    registry._discovery.cache_clear()


@pytest.fixture
def slices(tmp_path):
    """The paths of a small 2-D pair, for tests that need any quick run."""
    fixed, moving = scenes.pair(lambda x: x + np.array([2, -1, 0]), (40, 44))
    return scenes.save(fixed, tmp_path / "fixed.nii.gz"), scenes.save(moving, tmp_path / "moving.nii.gz")


@pytest.fixture(scope="session")
def oblique(tmp_path_factory):
    """A finished run between unlike oblique, anisotropic grids, one of them left-handed, 30 mm apart."""
    folder, shift = tmp_path_factory.mktemp("oblique"), np.array([30.0, -4, 3])

    def truth(x):
        return scenes.bend(x) @ (scenes.turn(4, -3, 8) * [1.05, 1, 0.97]).T + shift

    def scene(y):
        return scenes.organ(y - shift)

    fixed = scenes.picture(
        lambda x: scene(truth(x)), (48, 44, 26), (1.5, 1.8, 2.5), scenes.turn(15, -10, 25) * [1, -1, 1]
    )
    moving = scenes.picture(scene, (40, 52, 36), (2.0, 1.5, 1.8), scenes.turn(-20, 5, 10), shift)
    paths = scenes.save(fixed, folder / "fixed.nii.gz"), scenes.save(moving, folder / "moving.nii.gz")
    run = priorwarp.register(*paths, folder / "run")
    return SimpleNamespace(run=run, folder=run.folder, fixed=fixed, moving=moving, paths=paths, truth=truth)
