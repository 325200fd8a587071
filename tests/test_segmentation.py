"""Active shape models segment synthetic organs that they were not trained on."""

import h5py
import numpy as np
import pytest

import beans
import priorwarp
import scenes
from priorwarp import ExperimentError, Image, InputError, Mesh
from priorwarp.geometry.profiles import ProfileReader
from priorwarp.testing import check_likelihood

IMAGE, TRUTH = beans.scan(20)


@pytest.fixture(scope="module")
def flat(tmp_path_factory):
    path = tmp_path_factory.mktemp("asm") / "asm.h5"
    priorwarp.train_model([beans.scan(seed) for seed in range(5)], path, threads=1)
    return path


@pytest.fixture(scope="module")
def solid():
    return priorwarp.train_model([beans.scan(seed, 3) for seed in range(2)])


def test_the_command_segments_a_slice(flat, cli, tmp_path):
    result = cli("register", flat, scenes.save(IMAGE, tmp_path / "new.nii.gz"), "-o", tmp_path / "run")
    run = priorwarp.Run.open(tmp_path / "run")
    assert beans.dice(run.folder / "labels.nii.gz", TRUTH) > 0.96
    assert run.summary["surface"]["volume_mm3"] == pytest.approx(TRUTH.data.sum(), rel=0.05)
    assert "Area:" in result.output and not run.summary["warnings"]
    assert "fitted.ply" in run.summary["files"] and "probability.nii.gz" not in run.summary["files"]


def test_a_volume_is_found_turned_and_far_from_where_its_header_says(solid, tmp_path):
    image, truth = beans.scan(21, 3, degrees=100, shift=(300, -80, 50))
    run = priorwarp.register(solid, image, tmp_path)
    assert beans.dice(tmp_path / "labels.nii.gz", truth) > 0.92
    assert run.summary["surface"]["volume_mm3"] == pytest.approx(8 * truth.data.sum(), rel=0.1)
    assert "turned by" in run.summary["warnings"][0]


def test_a_small_organ_is_found_in_a_large_image_that_has_gaps(flat, tmp_path):
    image, truth = beans.scan(22, degrees=-140)
    wide = np.pad(image.data, ((150, 10), (5, 120)), constant_values=np.median(image.data))
    wide[40:60] = np.nan
    priorwarp.register(flat, Image(wide * 1000 - 5000, image.affine), tmp_path)
    assert beans.dice(tmp_path / "labels.nii.gz", np.pad(truth.data, ((150, 10), (5, 120)))) > 0.95


def test_soft_tissue_is_found_in_a_ct_with_air_and_bone(flat, tmp_path):
    tissue = IMAGE.data / np.median(IMAGE.data) * 18 + 40
    ct = np.pad(tissue, 60, constant_values=58) + np.random.default_rng(0).normal(0, 0.3, (192, 184))
    x, y = np.indices(ct.shape) - 92
    ct[np.hypot(x, y) > 85], is_bone = -1000, np.hypot(x - 68, y) < 10
    ct[is_bone] = np.linspace(200, 1200, is_bone.sum())
    priorwarp.register(flat, Image(ct, IMAGE.affine), tmp_path)
    assert beans.dice(tmp_path / "labels.nii.gz", np.pad(TRUTH.data, 60)) > 0.95


def test_an_organ_that_the_image_cuts_off_is_completed(flat, tmp_path):
    run = priorwarp.register(flat, Image(IMAGE.data[:48], IMAGE.affine), tmp_path)
    assert beans.dice(tmp_path / "labels.nii.gz", TRUTH.data[:48]) > 0.95
    assert run.summary["surface"]["volume_mm3"] == pytest.approx(TRUTH.data.sum(), rel=0.1)
    assert "lies outside" in run.summary["warnings"][0]


def test_coronal_slices_with_contours_of_either_winding(tmp_path):
    angles, turn = np.linspace(0, 2 * np.pi, 60, endpoint=False), np.eye(4)[[0, 2, 1, 3]]
    affine = turn @ scenes.affine_of((50, 44), centre=(3, 4, 17))
    x, _, z = np.moveaxis(scenes.voxel_points((50, 44), affine), -1, 0)
    segments, pairs = np.column_stack([np.arange(60), np.roll(np.arange(60), 1)]), []
    segments[::3] = segments[::3, ::-1]
    for a, b in ((15, 9), (18, 10), (16, 12), (17, 11)):
        points = np.column_stack([a * np.cos(angles), np.full(60, 17), b * np.sin(angles)])
        pairs.append((Image(np.tanh(9 * (1 - np.hypot(x / a, z / b))), affine), Mesh(points, segments)))
    model = priorwarp.train_model(pairs[:3], threads=1)
    assert (model.appearance.means[0, :, 0] > 0.5).all() and (model.appearance.means[0, :, -1] < -0.5).all()
    priorwarp.register(model, pairs[3][0], tmp_path)
    fitted = priorwarp.read_mesh(tmp_path / "fitted.ply").points
    np.testing.assert_allclose(fitted[:, 1], 17, atol=1e-4)
    np.testing.assert_allclose(np.hypot(fitted[:, 0] / 17, fitted[:, 2] / 11), 1, atol=0.02)


@pytest.mark.parametrize(
    "sampler",
    [
        {"type": "laplace", "chains": 2},
        {"type": "mh", "chains": 1, "draws": 40, "warmup": 20, "thin": 5},
        {"type": "hmc", "chains": 1, "draws": 30, "warmup": 15, "most_steps": 6},
    ],
    ids=lambda sampler: sampler["type"],
)
def test_draws_give_a_probability_that_is_unsure_only_at_the_outline(flat, sampler, tmp_path):
    from scipy.ndimage import distance_transform_edt

    priorwarp.register(flat, IMAGE, tmp_path, sampler=sampler, threads=1)
    chance = priorwarp.read_image(tmp_path / "probability.nii.gz").data
    depth, is_unsure = distance_transform_edt(TRUTH.data) + distance_transform_edt(1 - TRUTH.data), chance % 1 > 0
    assert beans.dice(chance, TRUTH) > 0.96
    assert is_unsure.sum() > 20 and depth[is_unsure].max() < 3.5


def test_profiles_lie_along_the_deformed_normals(device):
    points = scenes.voxel_points((30, 30, 30), affine := scenes.affine_of((30, 30, 30), axes=scenes.turn(20, 0, 30)))
    layer = priorwarp.Layer.of(Image(points @ [1, 2, 3], affine), None, device)
    corners = np.random.default_rng(0).uniform(-3, 3, (10, 3, 3))
    read = ProfileReader(layer, corners.reshape(-1, 3), 1.0, 5, np.ones(10))
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    ramp = (corners.mean(axis=1) + np.arange(-2, 3)[:, None, None] * normals) @ [1, 2, 3]
    found = read(device.asarray((corners + read.frame[:3, 3]).T)).values
    np.testing.assert_allclose(found / found.std(), (ramp - ramp.mean()) / ramp.std(), atol=0.02)


@pytest.mark.parametrize("robust", [True, False])
def test_the_gradient_and_the_curvature(flat, solid, robust):
    for model, dim in ((flat, 2), (solid, 3)):
        check_likelihood({"type": "asm", "model": model, "robust": robust}, images=(beans.scan(20, dim)[0],) * 2)


def test_one_experiment_trains_and_segments_and_its_folder_reruns(cli, tmp_path):
    beans.folder(tmp_path / "scans", 3)
    scenes.save(IMAGE, tmp_path / "new.nii.gz")
    (tmp_path / "study.yaml").write_text("fixed: {train: scans}\nmoving: new.nii.gz\n")
    cli("run", tmp_path / "study.yaml", "-o", tmp_path / "a", "--set", "likelihood.weight=2", "--set", "fixed.labels=1")
    assert beans.dice(tmp_path / "a/labels.nii.gz", TRUTH) > 0.95
    assert [path.name for path in tmp_path.glob("a/*.h5")] == ["fixed.h5"]
    (tmp_path / "scans").rename(tmp_path / "gone")
    priorwarp.run(tmp_path / "a/experiment.yaml", tmp_path / "b")
    assert beans.dice(tmp_path / "a/labels.nii.gz", tmp_path / "b/labels.nii.gz") == 1
    (tmp_path / "a/again.yaml").write_text("fixed: fixed.h5\nmoving: ../new.nii.gz\n")
    assert priorwarp.load_experiment(tmp_path / "a/again.yaml", ["likelihood.dof=3"]).likelihood[0].dof == 3


def test_the_file_is_a_shape_model_that_keeps_its_profiles(flat, tmp_path):
    model = priorwarp.read_model(flat)
    priorwarp.augment_model(model.truncated(3), {"type": "gaussian", "length_scale": 9}, tmp_path / "m.h5", rank=4)
    np.testing.assert_array_equal(priorwarp.read_model(tmp_path / "m.h5").appearance.means, model.appearance.means)
    assert priorwarp.load_experiment({"fixed": flat, "moving": model.mean()}).likelihood[0].type_name == "closest_point"


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("formatVersion", 2, "Upgrade it"),
        ("cells", 10**6, "damaged"),
        ("covariances", 0, "damaged"),
        ("cells", 0, "damaged"),
        ("means", 0, "damaged"),
    ],
)
def test_bad_files(flat, tmp_path, name, value, message):
    priorwarp.read_model(flat).save(path := tmp_path / "m.h5")
    with h5py.File(path, "r+") as file:
        file[f"priorwarp/appearance/{name}"][...] = value
    with pytest.raises(InputError, match=message):
        priorwarp.register(path, IMAGE, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_what_cannot_be_fitted(flat, solid):
    plain = priorwarp.build_model([solid.sample(seed) for seed in range(3)])
    with pytest.raises(InputError, match="no intensity profiles"):
        priorwarp.register(plain, beans.scan(0, 3)[0], likelihood={"type": "asm", "model": plain})
    with pytest.raises(InputError, match="2-D"):
        priorwarp.register(solid, IMAGE)
    elsewhere = Mesh(solid.points + 500, solid.reference.cells)
    with pytest.raises(InputError, match="should be that model itself"):
        priorwarp.register(elsewhere, beans.scan(0, 3)[0], prior="none", likelihood={"type": "asm", "model": solid})
    with pytest.raises(ExperimentError, match="needs its model as `fixed`"):
        priorwarp.register(IMAGE, IMAGE, likelihood={"type": "asm", "model": flat})


def test_an_image_in_metres_is_refused(solid):
    image = beans.scan(0, 3)[0]
    with pytest.raises(InputError, match=r"0\.072 mm across.*millimetres"):
        priorwarp.register(solid, Image(image.data, np.diag([0.001, 0.001, 0.001, 1]) @ image.affine))
