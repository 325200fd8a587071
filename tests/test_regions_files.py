"""`parcellate` from files to its folder, and what it refuses."""

import csv
import json

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

import priorwarp
from priorwarp import Image, Space, VectorField, homogeneous
from priorwarp.regions import running

SPACE = Space((20, 16), homogeneous(np.diag([2.0, -1.5, 1]), [10, 30, 0]))
QUICK = ["--sweeps", 6, "--set", "sampler.chains=2", "--threads", 1]
IDS = ["=1+1", "<b>é", *(f"{n:03}" for n in range(10))]


@pytest.fixture
def fields(tmp_path, rng):
    """The first 12 rows move as one, and so do the rest. In those, the last six subjects lie 4 mm further right."""
    for number, name in enumerate(IDS):
        shifts = rng.normal(0, 0.7, (2, 2)) + np.array([[0, 4 * (number >= 6)], [0, 0]])
        vectors = shifts.repeat([12, 8], axis=1)[..., None] + rng.normal(0, 0.1, (2, 20, 16))
        VectorField(SPACE, vectors).save(tmp_path / f"{name}.nii.gz")
    return [tmp_path / f"{name}.nii.gz" for name in IDS]


def rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_command_compares_groups_and_its_experiment_repeats_it(cli, fields, tmp_path):
    lines = [f"{name}; {'<i>ill' if number >= 6 else 'well'};70" for number, name in enumerate(IDS)]
    (table := tmp_path / "groups.csv").write_bytes("\r\n".join(["ID;Group;age", *lines[::-1], ""]).encode("utf-8-sig"))
    priorwarp.write_image(Image(np.arange(320.0).reshape(20, 16), SPACE.affine), picture := tmp_path / "picture.nrrd")
    out = tmp_path / "out"
    words = ["parcellate", *fields, "--kind", "velocity", "-o", out, "--groups", table, "--template", picture, *QUICK]
    assert "groups differ: 2." in cli(*words).stdout
    regions = sitk.ReadImage(out / "regions.nii.gz")
    assert [regions[regions.TransformPhysicalPointToIndex((-x, -20, 0))] for x in (10, 32, 34, 48)] == [1, 1, 2, 2]
    assert [float(row["p_corrected"]) < 0.05 for row in rows(out / "regions.csv")] == [False, True]
    assert [row["id"] for row in rows(out / "transforms.csv")][:6:2] == ["'=1+1", "<b>é", "000"]
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "image/gif" in page and "&lt;i&gt;ill" in page and "<i>" not in page and "<b>" not in page
    assert "--overwrite" in cli(*words).stderr

    assert cli("run", out / "experiment.yaml", "-o", tmp_path / "again", "--set", "backend.threads=2").exit_code == 0
    for name in ("regions.csv", "transforms.csv", "boundary.nii.gz"):
        assert (out / name).read_bytes() == (tmp_path / "again" / name).read_bytes()
    assert "holds a parcellation" in cli("apply", out, picture, "--to", "fixed", "-o", tmp_path / "x.nii").stderr


def test_inputs_from_memory_are_kept_and_a_mask_may_be_in_pieces(fields, tmp_path):
    mask = np.ones((20, 16), bool)
    mask[:, 9:11] = False
    images = [nibabel.load(path) for path in fields]
    done = priorwarp.parcellate(images, tmp_path / "out", kind="velocity", mask=mask, sweeps=1, threads=1)
    assert done.table["voxels"].tolist() == [108, 72, 60, 40] and not done.regions.data[~mask].any()
    np.testing.assert_array_equal(priorwarp.run(done.folder / "experiment.yaml").regions.data, done.regions.data)


def test_an_interrupted_run_leaves_no_result_and_resumes_to_the_same(fields, tmp_path, monkeypatch, caplog):
    settings = {"kind": "velocity", "threads": 1, "sampler": {"draws": 5, "chains": 2, "checkpoint": 0}}
    whole, calls = priorwarp.parcellate(fields, **settings), iter(range(7))
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(running, "boundary", lambda labels, real=running.boundary: (next(calls), real(labels))[1])
        priorwarp.parcellate(fields, tmp_path / "out", **settings)
    assert not list((tmp_path / "out").glob("[!.]*"))
    with caplog.at_level("INFO"):
        resumed = priorwarp.parcellate(fields, tmp_path / "out", **settings)
    assert "Resuming" in caplog.text and resumed.summary["posterior"] == whole.summary["posterior"]


def test_displacements_on_another_grid_are_resampled_by_name(cli, tmp_path):
    for name, space in (("first", SPACE), ("other", SPACE.holding(SPACE.grid.parallel(-2, 0.7, (36, 30))))):
        vectors = np.moveaxis(space.grid.points() @ np.diag([0.5, -0.2]), -1, 0)
        VectorField(space, vectors).save(tmp_path / f"{name}.nii")
    out, given = tmp_path / "out", sorted(tmp_path.glob("*.nii"))
    result = cli("parcellate", *given, "--kind", "displacement", "--spacing", 4, "-o", out, *QUICK)
    assert "other.nii is not on the grid" in result.stderr
    assert json.loads((out / "summary.json").read_text())["grid"]["shape"] == [10, 6]
    found = [[float(row[key]) for key in ("scaling_r", "scaling_a")] for row in rows(out / "transforms.csv")]
    np.testing.assert_allclose(found, [[1.5, 0.8]] * 2, rtol=0.01)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["far.nii"], "far.nii covers 0%"),
        (["volume.nii"], "volume.nii: expected a 2-D field"),
        (["empty.nii"], "empty.nii: expected a field"),
        (["000.nii.gz"], "given twice"),
        (["none.nii"], "there is no file"),
        (["--mask", "empty.nii"], "empty.nii: the mask is empty"),
        (["--spacing", "-1"], "spacing: expected greater than 0"),
        (["--groups", "short.csv"], "no row for 11 of the subjects"),
        (["--groups", "twice.csv"], "line 3: the id '000' is given twice"),
        (["--groups", "empty.nii"], "empty.nii: expected"),
        (["--set", "groups=[a, b]"], "one for each of the 12 fields"),
        (["--set", "prior.distance=0.1"], "no voxel is within"),
        (["--set", "sampler=hmc"], "'hmc' is not for partitions"),
        (["--set", "likelihood.nois=1"], "Did you mean 'noise'"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(cli, fields, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    VectorField(Space((20, 16), homogeneous(np.eye(3), 500.0)), np.ones((2, 20, 16))).save("far.nii")
    VectorField(Space((4, 4, 4), np.eye(4)), np.ones((3, 4, 4, 4))).save("volume.nii")
    priorwarp.write_image(Image(np.zeros((20, 16)), SPACE.affine), "empty.nii")
    (tmp_path / "short.csv").write_text("id,group\n000,a\n")
    (tmp_path / "twice.csv").write_text("id,group\n000,a\n000,b\n")
    result = cli("parcellate", *fields, *words, "--kind", "velocity", "-o", "out")
    assert result.exit_code == 1 and message in result.stderr
    assert not (tmp_path / "out").exists()


def test_the_kind_must_be_said_and_the_plugins_refuse_images(cli, fields, slices, tmp_path):
    assert "--kind" in cli("parcellate", *fields, "-o", tmp_path / "out").stderr
    for settings in ({"prior": "ddcrp"}, {"sampler": "gibbs"}, {"likelihood": "regional_affine", "sampler": "gibbs"}):
        with pytest.raises(priorwarp.ExperimentError, match=r"ddcrp|gibbs"):
            priorwarp.register(*slices, **settings)
