"""Landmarks as a likelihood, in the prior, and in the alignment."""

import numpy as np
import pytest

import priorwarp
import scenes
from priorwarp import ExperimentError, InputError, Points, kernels

KERNEL = kernels.gaussian(length_scale=18, amplitude=3)
MARKS = scenes.probes((24, 30, 20), 30)


@pytest.fixture(scope="module")
def pair():
    return scenes.pair()


@pytest.mark.parametrize("role", ["prior", "likelihood"])
def test_alone_they_give_the_closed_form(pair, rng, role):
    count, probes, shifts = len(MARKS), scenes.probes(), scenes.bend(MARKS, 3) - MARKS
    roots = rng.normal(0, 0.5, (count, 3, 3)) + np.eye(3)
    marks = {"fixed": MARKS, "moving": Points(MARKS + shifts, covariances=roots @ roots.mT)}
    experiment = {"fixed": pair[0], "alignment": "none", "transform": "displacement", "pyramid": {"control_step": 1}}
    prior = {"kernel": KERNEL, "tolerance": 1e-4, "mean": [1, 0, 0]}
    if role == "prior":
        run = priorwarp.run(experiment | {"prior": prior | {"landmarks": marks}, "likelihood": "none"})
    else:
        run = priorwarp.run(experiment | {"prior": prior, "likelihood": {"type": "landmarks", **marks}})
    noise = np.einsum("nm,nab->namb", np.eye(count), roots @ roots.mT).reshape(3 * count, -1)
    weights = np.linalg.solve(np.kron(KERNEL(MARKS, MARKS), np.eye(3)) + noise, (shifts - [1, 0, 0]).ravel())
    expected = probes + np.array([1, 0, 0]) + KERNEL(probes, MARKS) @ weights.reshape(-1, 3)
    np.testing.assert_allclose(run.to_moving(probes), expected, atol=0.03)


def test_under_a_flow_the_likelihood_is_exact_and_the_regression_close(pair):
    marks = {"fixed": MARKS, "moving": scenes.bend(MARKS, 4), "noise": 0.02}
    common = {"fixed": pair[0], "alignment": "none"}
    scored = priorwarp.run(common | {"prior": {"kernel": KERNEL}, "likelihood": {"type": "landmarks", **marks}})
    given = priorwarp.run(common | {"prior": {"kernel": KERNEL, "landmarks": marks}, "likelihood": []})
    for run, limit in ((scored, 0.05), (given, 0.3)):
        miss = np.linalg.norm(run.to_moving(MARKS) - marks["moving"], axis=1).mean()
        assert run.summary["landmarks"]["mean_mm"]["after"] == pytest.approx(miss, abs=1e-4)
        assert miss < limit


@pytest.mark.parametrize("count", [1, 2, 3])
def test_they_choose_among_poses_that_the_images_cannot(count):
    def stripes(x):
        return np.sin(x[..., 0] * np.pi / 8) + scenes.texture(x * [0, 1, 1]) / 40

    def truth(x):
        return x + np.array([17.0, 0, 0])

    marks = scenes.probes((12, 25, 0), 20)[:count]
    run = priorwarp.register(
        *scenes.pair(truth, (70, 70), 1.0, stripes), fixed_landmarks=marks, moving_landmarks=truth(marks)
    )
    assert scenes.error(run, truth, scenes.probes((12, 20, 0))) < 0.3
    misses = np.linalg.norm(run.to_moving(marks) - truth(marks), axis=1)
    np.testing.assert_allclose(run.summary["landmarks"]["after_mm"], misses, atol=1e-3)


def test_they_align_a_size_that_the_search_misses():
    def truth(x):
        return 0.5 * x @ scenes.turn(20, 0, 130).T

    fixed, moving = (
        scenes.picture(lambda x: scenes.organ(truth(x)), (34,) * 3, 4.0),
        scenes.picture(scenes.organ, (34,) * 3, 2.0),
    )
    run = priorwarp.register(fixed, moving, fixed_landmarks=2 * MARKS[:6], moving_landmarks=truth(2 * MARKS[:6]))
    assert scenes.error(run, truth) < 1.2


def test_the_command_and_its_rerun(slices, tmp_path, cli):
    marks = scenes.probes((20, 20, 0), 12)
    priorwarp.write_points(Points(marks), a := tmp_path / "a.fcsv")
    priorwarp.write_points(Points(marks + np.array([2, -1, 0])), b := tmp_path / "b.mrk.json")
    flags = "register", *slices, "--fixed-landmarks", a, "--moving-landmarks", b, "--overwrite", "-o", tmp_path / "run"
    for options, expected in (
        ([], ["ncc", "landmarks"]),
        (["--set", "likelihood=ssd", "--set", "likelihood.1.noise=2"], ["ssd", "landmarks"]),
        (["--set", "likelihood.weight=2"], ["ncc", "landmarks"]),
        (["--likelihood", "landmarks"], ["landmarks"]),
    ):
        assert "Landmarks: 2.24 mm apart before, 0." in cli(*flags, *options).stdout
        assert [
            each.type_name for each in priorwarp.load_experiment(tmp_path / "run/experiment.yaml").likelihood
        ] == expected
    assert "give both" in cli(*flags[:5], "-o", tmp_path / "other").output


def test_inputs_from_memory_are_kept_for_the_rerun(tmp_path):
    fixed, marks = scenes.picture(scenes.organ, (30, 34), 2.0, scenes.turn(90, 0, 0)), MARKS * [1, 0, 1]
    regions = [{"mask": priorwarp.Image(fixed.data > 50, fixed.affine), "kernel": KERNEL}]
    prior = {
        "kernel": kernels.spatially_varying(regions=regions),
        "landmarks": {"fixed": marks, "moving": marks * 1.05},
    }
    run = priorwarp.run({"fixed": fixed, "prior": prior, "likelihood": "none"}, tmp_path / "run")
    again = priorwarp.run(tmp_path / "run/experiment.yaml")
    np.testing.assert_allclose(again.to_moving(marks), run.to_moving(marks), atol=1e-3)
    assert not (tmp_path / "run/warped.nii.gz").exists()


def test_mistakes_are_named(pair):
    shifted = scenes.picture(scenes.organ, (20, 20, 20), 2.0, centre=(100, 100, 0))
    inside = MARKS / 2 + [100, 100, 0]
    with pytest.raises(InputError, match=r"outside the fixed image.*RAS and LPS swapped"):
        priorwarp.register(shifted, shifted, fixed_landmarks=inside * scenes.FLIP, moving_landmarks=inside)
    with pytest.raises(ExperimentError, match="'ncc' needs a moving image"):
        priorwarp.run({"fixed": shifted})
    wrong = scenes.bend(MARKS)
    wrong[3] *= -1
    run = priorwarp.register(*pair, fixed_landmarks=MARKS, moving_landmarks=wrong)
    assert any("disagree with the rest of the data. '4'" in text for text in run.summary["warnings"])


@pytest.mark.parametrize("likelihood", ["none", "ncc"])
def test_the_pose_allows_for_the_priors_mean(likelihood):
    def truth(x):
        return scenes.bend(x, 3) + np.array([9, 0, 0])

    prior = {
        "kernel": 0.01 * KERNEL,
        "mean": lambda x: truth(x) - x,
        "landmarks": {"fixed": MARKS[:5], "moving": truth(MARKS[:5])},
    }
    run = priorwarp.register(*scenes.pair(truth), transform="displacement", prior=prior, likelihood=likelihood)
    assert scenes.error(run, truth) < 0.3


def test_tight_landmarks_leave_room_for_the_intensities(pair):
    marks = {"type": "landmarks", "fixed": MARKS[:6].tolist(), "moving": scenes.bend(MARKS[:6]), "noise": 0.01}
    run = priorwarp.register(*pair, likelihood=["ncc", marks])
    assert scenes.error(run, scenes.bend) < 1.1 * scenes.error(priorwarp.register(*pair), scenes.bend)
    assert run.summary["landmarks"]["mean_mm"]["after"] < 0.03


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("nose,100,100,0\nchin,105,100,0\near,100,105,0", r"'ear' of \S*a.csv has no partner"),
        ("nose,100,100,0\nchin,405,100,0", r"a.csv: 1 of 2 points lie outside the fixed image, first 'chin'. Were"),
        ("nose,-100,-100,0\nchin,-105,-100,0", r"a.csv: 2 of 2 .* first 'nose'. With RAS and LPS swapped"),
    ],
)
def test_the_file_and_the_point_are_named(tmp_path, rows, message):
    image = scenes.picture(scenes.texture, (20, 20), 2.0, centre=(100, 100, 0))
    (tmp_path / "a.csv").write_text(f"label,r,a,s\n{rows}")
    (tmp_path / "b.csv").write_text("label,r,a,s\nnose,100,100,0\nchin,105,100,0")
    with pytest.raises(InputError, match=message):
        priorwarp.register(image, image, fixed_landmarks=tmp_path / "a.csv", moving_landmarks=tmp_path / "b.csv")
