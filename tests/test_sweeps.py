"""Sweeps: their scores, their failures, and running them again."""

import csv

import numpy as np
import pytest
import SimpleITK as sitk

import priorwarp
import scenes
import shapes
from priorwarp import ExperimentError, Image, InputError, OutputError, Points

SHIFT = np.array([2.0, -1, 0])
SCORE = "score:\n  labels: {fixed: a.nii, moving: b.nii}\n  landmarks: {fixed: a.mrk.json, moving: b.mrk.json}\n"


def discs(x):
    return 3 * (np.linalg.norm(x - [8, 4, 0], axis=-1) < 7) + 70 * (np.linalg.norm(x - [-9, -6, 0], axis=-1) < 9)


@pytest.fixture
def study(slices, tmp_path):
    """The fixed labels are on a finer grid than their image."""
    scenes.save(scenes.picture(lambda x: discs(x + SHIFT), (70, 80), 0.9), tmp_path / "a.nii")
    scenes.save(scenes.picture(discs, (40, 44), 2.0), tmp_path / "b.nii")
    marks = scenes.probes(count=12) * [1, 1, 0]
    for name, points in (("a", marks), ("b", marks + SHIFT)):
        priorwarp.write_points(Points(points), tmp_path / f"{name}.mrk.json")

    def write(text, score=SCORE):
        (tmp_path / "study.yaml").write_text(f"fixed: fixed.nii.gz\nmoving: moving.nii.gz\n{text}\n{score}")
        return tmp_path / "study.yaml"

    return write


def test_scores_are_those_of_the_map(study, tmp_path):
    score = {
        "labels": {"fixed": "a.nii", "moving": "b.nii"},
        "landmarks": {"fixed": "a.mrk.json", "moving": "b.mrk.json"},
    }
    values = {"sampler.iterations": [0, 20], "alignment": ["none"]}
    done = priorwarp.sweep(study("", ""), values, tmp_path / "out", score=score)
    assert done.table["sampler.iterations"] == ["20", "0"]
    assert done.summary["before"]["mean_mm"] == pytest.approx(5**0.5, abs=1e-4)
    assert done.best.folder == tmp_path / "out" / done.table["folder"][0]

    marks = priorwarp.read_points(tmp_path / "a.mrk.json").coordinates
    misses = np.linalg.norm(done.best.to_moving(marks) - marks - SHIFT, axis=1)
    assert (done.table["mean_mm"][0], done.table["max_mm"][0]) == pytest.approx((misses.mean(), misses.max()), abs=1e-4)
    fixed, moving = (sitk.ReadImage(tmp_path / name, sitk.sitkUInt8) for name in ("a.nii", "b.nii"))
    overlap = sitk.LabelOverlapMeasuresImageFilter()
    overlap.Execute(
        fixed, sitk.Resample(moving, fixed, scenes.itk_transform(done.best.folder), sitk.sitkNearestNeighbor)
    )
    assert done.table["dice"][0] == pytest.approx(np.mean([overlap.GetDiceCoefficient(n) for n in (3, 70)]), abs=0.003)


def test_a_failure_loses_no_other_and_a_rerun_resumes(study, tmp_path, cli):
    mask = priorwarp.read_image(tmp_path / "fixed.nii.gz")
    for name, value in (("all.nii", 1), ("=<b>.nii", 0)):
        scenes.save(Image(np.full(mask.data.shape, value, np.uint8), mask.affine), tmp_path / name)
    command = "run", study("sweep:\n  fixed_mask: [=<b>.nii, all.nii]"), "-o", tmp_path / "out"
    first = cli(*command)
    assert first.exit_code == 1
    assert "fixed_mask==<b>.nii failed: " in first.stderr
    assert first.stdout.split()[:6] == ["fixed_mask", "dice", "mean_mm", "max_mm", "seconds", "folded_voxels"]
    good, bad = csv.DictReader((tmp_path / "out/results.csv").read_text().splitlines())
    assert float(good["mean_mm"]) < 0.3
    assert (good["error"], bad["dice"], bad["fixed_mask"]) == ("", "", "'=<b>.nii")
    assert "<b>" not in (tmp_path / "out/report.html").read_text()

    scenes.save(Image(np.full(mask.data.shape, 2, np.uint8), mask.affine), tmp_path / "=<b>.nii")
    second = cli(*command)
    assert (second.exit_code, "Registered now: 1." in second.stdout) == (0, True)
    assert good in csv.DictReader((tmp_path / "out/results.csv").read_text().splitlines())
    assert "Registered now: 0." in cli(*command).stdout
    assert (
        "Registered now: 1." in cli(*command, "--set", "fixed_mask=" + str(tmp_path / "all.nii"), "--overwrite").stdout
    )
    scenes.save(Image(mask.data + 1, mask.affine), tmp_path / "fixed.nii.gz")
    assert "Registered now: 2." in cli(*command).stdout
    with pytest.raises(OutputError, match="not a sweep's"):
        priorwarp.run(tmp_path / "study.yaml", tmp_path)


def test_meshes_in_memory_are_never_taken_for_earlier_ones(tmp_path):
    for radius in (22, 24):
        fixed, moving = shapes.ring(40), shapes.ring(40, lambda angles, r=radius: r + 0 * angles)
        score = {"landmarks": {"fixed": fixed.points, "moving": moving.points}}
        done = priorwarp.sweep({"fixed": fixed, "moving": moving}, {"prior": ["none"]}, tmp_path, score=score)
        assert done.table["flipped_cells"] == [0]
        np.testing.assert_allclose(np.linalg.norm(done.best.to_moving(fixed.points), axis=1), radius, atol=0.2)


def test_a_component_is_set_before_its_parameters(study):
    path = study("sweep:\n  likelihood.weight: [2, 3]\n  likelihood: [ncc, mi]")
    found = [each.likelihood[0] for _, each in priorwarp.load_experiment(path).combinations]
    assert [(each.type_name, each.weight) for each in found] == [("ncc", 2), ("mi", 2), ("ncc", 3), ("mi", 3)]
    changed = priorwarp.load_experiment(path, ["likelihood=ssd", "sweep.likelihood.weight=[5]"])
    assert [values for values, _ in changed.combinations] == [{"likelihood.weight": "5", "likelihood": "ssd"}]


@pytest.mark.parametrize(
    ("text", "score", "message"),
    [
        ("likelihood.wieght: [1, 2]", SCORE, r"^\S*study.yaml:4: likelihood.wieght: .*Did you mean 'weight'\?$"),
        ("likelihood: [ncc, mi]\n  likelihood.window: [4]", SCORE, r":5: .*With likelihood=mi, likelihood.window=4"),
        ("seed: 1", SCORE, ":4: sweep.seed: expected a dotted key with a list"),
        ("likelihood: {weight: [1]}", SCORE, "expected a dotted key with a list"),
        (f"seed: {list(range(30))}\n  pyramid.spacing: {list(range(20))}", SCORE, "600 combinations.* limit is 500"),
        ("seed: [1]", "", "expected the key 'score'"),
        ("seed: [1]", "score: {labels: {fixed: fixed.nii.gz, moving: b.nii}}", "expected a label map"),
        ("moving: [moving.nii.gz, study.yaml]", SCORE, "study.yaml: cannot be read as an image"),
    ],
    ids=lambda value: value[:20],
)
def test_nothing_runs_unless_every_combination_is_valid(study, tmp_path, text, score, message):
    with pytest.raises((ExperimentError, InputError), match=message):
        priorwarp.run(study(f"sweep:\n  {text}", score), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_fitted_landmarks_are_not_passed_off_as_held_out(study):
    path = study("likelihood: {type: landmarks, fixed: a.mrk.json, moving: b.mrk.json}\nsweep: {seed: [0]}")
    done = priorwarp.run(path)
    assert "a.mrk.json is not held out" in done.summary["warnings"][0]
    assert done._repr_html_().count("<iframe") == 2
