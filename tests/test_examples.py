"""Every experiment in experiments/ recovers the known map, at small size."""

import re
import runpy
import shutil
from pathlib import Path

import pytest

import beans
import priorwarp
import scenes
from priorwarp.phantom import true_map
from stand_in import StandIn

EXPERIMENTS = Path(__file__).parents[1] / "experiments"
NAMES = sorted(path.stem for path in EXPERIMENTS.glob("*.yaml"))
PROBES = scenes.probes((45, 55, 40))
# In mm, with voxels of 4. The heads start 10 mm apart, and the best pose leaves 3.4.
LIMITS = {"affine": 4.2, "landmarks": 1.8, "hmc": 2.2, "mh": 2.2}
# Surfaces do not show how the inside moves.
LIMITS |= {"closest_point": 4.2, "signed_distance": 4.2}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("experiments")
    runpy.run_path(str(EXPERIMENTS / "make_data.py"))["make"](folder / "data", spacing=4.0)
    for name in NAMES:
        shutil.copy(EXPERIMENTS / f"{name}.yaml", folder)
    return folder


@pytest.mark.parametrize("name", [name for name in NAMES if name not in ("regions", "segmentation", "sweep")])
def test_it_recovers_the_map(folder, name):
    run = priorwarp.run(folder / f"{name}.yaml", overrides={"backend": StandIn()} if name == "gpu" else {})
    assert scenes.error(run, true_map, PROBES) < LIMITS.get(name, 1.2)
    assert not run.summary["warnings"]


def test_the_parcellation_finds_its_quarters(folder):
    assert priorwarp.run(folder / "regions.yaml", overrides=["sampler.draws=4"]).summary["regions"] == 4


def test_the_sweep_improves_on_the_pair_as_given(folder):
    done = priorwarp.run(folder / "sweep.yaml", overrides=["likelihood.weight=1"])
    assert min(done.table["dice"]) > 0.95 > 0.9 > done.summary["before"]["dice"]
    assert max(done.table["mean_mm"]) < 1.5


def test_the_brain_is_segmented(folder):
    (folder / "data/scans/3_labels.nii.gz").unlink()
    run = priorwarp.run(folder / "segmentation.yaml", folder / "segmented")
    assert beans.dice(run.folder / "labels.nii.gz", folder / "data/hemispheres.nii.gz") > 0.95
    assert [text[:25] for text in run.summary["warnings"]] == ["1 image(s) have no labels"]


def test_every_method_has_one():
    words = {
        word
        for name in NAMES
        for word in re.findall(r"(?:type|transform|backend): (\w+)", (EXPERIMENTS / f"{name}.yaml").read_text())
    }
    assert {name for names in priorwarp.plugins().values() for name in names} <= words
