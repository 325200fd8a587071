"""Whole registrations against maps that are known in closed form."""

import nibabel
import numpy as np
import PIL.Image
import pytest
from scipy import ndimage

import priorwarp
from priorwarp import Image, InputError, register
from scenes import affine_of, bend, error, organ, pair, picture, probes, save, texture, turn, waves


def still(x):
    return x


@pytest.fixture(scope="module")
def plain():
    fixed, moving = pair()
    return fixed, moving, register(fixed, moving)


@pytest.mark.parametrize("transform", ["velocity", "displacement"])
@pytest.mark.parametrize("likelihood", ["ssd", "ncc", {"type": "ncc", "window": "global"}, "mi"], ids=str)
def test_every_likelihood_and_transform_recovers_a_bend(likelihood, transform):
    run = register(*pair(), likelihood=likelihood, transform=transform, alignment="none")
    assert np.linalg.norm(bend(probes()) - probes(), axis=1).mean() > 1.5
    assert error(run, bend) < 0.5


def test_mi_registers_unrelated_contrasts():
    fixed, moving = pair()
    other = Image(np.sin(moving.data / 28), moving.affine)
    assert error(register(fixed, other, likelihood="mi"), bend) < 0.7


def test_oblique_anisotropic_grids(oblique):
    assert error(oblique.run, oblique.truth) < 0.3
    assert oblique.run.summary["diagnostics"]["folded_voxels"] == 0


def test_an_image_maps_to_itself():
    image = pair()[1]
    assert error(register(image, image), still) < 0.05


@pytest.mark.parametrize(
    "angles", [(0, 0, 0), (0, 0, 90), (90, 0, 0), (0, 180, 0), (0, 0, 45), (50, -70, 130)], ids=str
)
def test_far_origins_and_any_turn_need_no_help(angles):
    far = np.array([300.0, -250, 120])
    fixed = picture(lambda x: organ(bend(x) @ turn(*angles).T), (40, 40, 40), 2.0)
    moving = picture(lambda y: organ(y - far), (44, 40, 36), 2.0, centre=far + np.array([6, 0, -4]))
    assert error(register(fixed, moving), lambda x: bend(x) @ turn(*angles).T + far) < 0.4


@pytest.mark.parametrize("degrees", [40, 90, 165])
def test_turns_in_two_dimensions(degrees):
    def truth(x):
        return x @ turn(0, 0, degrees).T + [4, 3, 0]

    assert error(register(*pair(truth, (80, 90), 1.0)), truth, probes() * [1, 1, 0]) < 0.1


@pytest.mark.parametrize("scale", [0.75, 1.3])
def test_a_pose_alone(scale):
    matrix = turn(5, 10, -15) @ np.array([[1.1, 0.06, 0], [0, 0.93, 0], [0, 0.04, 1]]) * scale
    fixed, moving = pair(lambda x: x @ matrix.T + [3, -2, 1], (50, 56, 44))
    pose = np.array(register(fixed, moving, prior="none").summary["pose_ras"])
    np.testing.assert_allclose(pose[:3, :3], matrix, atol=0.03)
    np.testing.assert_allclose(pose[:3, 3], [3, -2, 1], atol=0.1)


def test_a_rigid_pose_stays_rigid():
    run = register(*pair(lambda x: 1.05 * x @ turn(5, 10, -15).T), alignment="rigid", prior=None)
    np.testing.assert_allclose(run.pose[:3, :3].T @ run.pose[:3, :3], np.eye(3), atol=1e-6)
    np.testing.assert_allclose(run.pose[:3, :3], turn(5, 10, -15), atol=0.03)


@pytest.mark.parametrize("likelihood", ["ncc", "ssd", "mi"])
@pytest.mark.parametrize("shape", [(20, 50, 50), (20, 20, 20)], ids=["slab", "cube"])
def test_partial_coverage_stretches_nothing(shape, likelihood):
    shift = np.array([3.0, -2, 1])
    fixed, moving = picture(lambda x: texture(x + shift), (50, 50, 50), 2.0), picture(texture, shape, 2.0)
    run = register(fixed, moving, likelihood=likelihood)
    assert error(run, lambda x: x + shift, probes((14, 14, 14))) < 0.3
    assert error(run, lambda x: x + shift, probes((48, 48, 48))) < (1.5 if likelihood == "mi" else 1.0)
    assert run.summary["diagnostics"]["overlap"] == pytest.approx(np.prod(shape) / 50**3, rel=0.1)
    assert not priorwarp.apply(run, moving, to="fixed").data[:10].any()


def test_a_small_crop_is_found_in_a_large_image():
    place = np.array([22.0, -17, 12])
    run = register(picture(lambda x: texture(x + place), (20, 20, 20), 2.0), picture(texture, (56, 56, 50), 2.0))
    assert error(run, lambda x: x + place, probes((14, 14, 14))) < 0.3


@pytest.mark.parametrize("side", ["fixed", "moving"])
def test_a_masked_lesion_draws_nothing_towards_it(side):
    clean = picture(organ, (36, 42, 32), 2.0)
    distance = picture(lambda x: np.linalg.norm(x - [6, 4, 0], axis=-1), (36, 42, 32), 2.0).data
    images = {"fixed": clean, "moving": clean, side: Image(np.where(distance < 7, 400, clean.data), clean.affine)}
    near = probes((9, 9, 9)) + np.array([6, 4, 0])
    assert error(register(**images, likelihood="ssd", **{f"{side}_mask": distance > 8}), still, near) < 0.2
    assert error(register(**images, **{f"{side}_mask": distance > 8}), still, near) < 0.2
    assert error(register(**images, prior={"learn": False}), still, near) > 2


def test_a_mask_on_another_grid_is_resampled(plain):
    fixed, moving, _ = plain
    here, coarse = (picture(lambda x: x[..., 0] < 8, *grid) for grid in [((36, 42, 32), 2.0), ((20, 24, 20), 4.0)])
    nudged = Image(here.data, here.affine + np.eye(4, k=3) * 1e-5)
    first, *others = (register(fixed, moving, fixed_mask=mask) for mask in (here, nudged, coarse))
    for other in others:
        assert error(other, first.to_moving) == 0


@pytest.mark.parametrize("shape", [(64, 64), (64, 64, 1), (64, 1, 64), (1, 64, 64), (64, 64, 3), (64, 64, 2)], ids=str)
def test_slices_and_thin_slabs(shape):
    spans = np.array((*shape, 1)[:3]) > 3
    shift = np.array([3.0, -2, 1.5]) * spans
    run = register(*pair(lambda x: x + shift, shape, 1.0, texture))
    assert error(run, lambda x: x + shift, probes() * spans) < 0.1
    assert run.fixed.dim == sum(n > 1 for n in shape)
    assert all(min(level["shape"]) >= min(3, *run.fixed.grid.shape) for level in run.summary["levels"])


def test_a_trailing_singleton_is_dropped(plain):
    fixed, moving, run = plain
    assert error(register(Image(fixed.data[..., None], fixed.affine), moving), run.to_moving) == 0


def test_a_slice_against_a_volume_is_refused(plain):
    with pytest.raises(InputError, match=r"the fixed image is 2-D and the moving image is 3-D"):
        register(plain[0].data[:, :, 9], plain[1])


@pytest.mark.parametrize("side", [0, 1])
def test_nan_is_missing_and_counted(plain, side):
    images = list(plain[:2])
    data = np.pad(images[side].data[3:-3, 3:-3, 3:-3], 3, constant_values=np.nan)
    data[18, 20, 16] = np.nan
    images[side] = Image(data, images[side].affine)
    run = register(*images)
    assert error(run, bend) < 0.3
    assert f"{np.isnan(data).sum()} voxel(s) are NaN" in run.summary["warnings"][0]


@pytest.mark.parametrize("likelihood", ["ncc", "ssd", "mi"])
@pytest.mark.parametrize(("gain", "offset"), [(1000, 0), (1, -1024), (1e-9, -3e-8)])
def test_the_units_of_intensity_change_nothing(plain, gain, offset, likelihood):
    scaled = [Image(image.data.astype(float) * gain + offset, image.affine) for image in plain[:2]]
    reference, run = register(*plain[:2], likelihood=likelihood), register(*scaled, likelihood=likelihood)
    assert error(run, reference.to_moving) < (0.05 if likelihood == "mi" else 0.02)


def test_one_wild_voxel_changes_little(plain):
    data = plain[1].data.copy()
    data[5, 5, 5] = 1e30
    assert error(register(plain[0], Image(data, plain[1].affine)), plain[2].to_moving) < 0.05


@pytest.mark.parametrize("scale", [0.005, 1000])
def test_the_size_of_voxels_changes_nothing(plain, scale):
    scaled = [Image(image.data, np.diag([scale, scale, scale, 1]) @ image.affine) for image in plain[:2]]
    found = register(*scaled).to_moving(probes() * scale) / scale
    assert np.linalg.norm(found - plain[2].to_moving(probes()), axis=1).mean() < 0.03


def test_oversampling_adds_no_information():
    """The log posterior gained is the data's weight against the prior, which sets the posterior's width."""
    images = pair(lambda x: bend(x) * [1, 1, 0], (96, 96), 2.0, texture)
    finer = [
        Image(ndimage.zoom(image.data, 2, order=3, grid_mode=True, mode="nearest"), picture(texture, (192, 192)).affine)
        for image in images
    ]
    runs = register(*images), register(*finer)
    assert error(runs[1], runs[0].to_moving, probes() * [4, 4, 0]) < 0.2
    coarse, fine = (run.summary["levels"][-1]["log_density"][-1] for run in runs)
    assert fine == pytest.approx(coarse, rel=0.5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"moving": np.full((9, 9, 9), 7)}, r"the moving image: the image is constant \(7\)"),
        ({"fixed": np.full((9, 9, 9), np.nan)}, "the fixed image: every voxel is missing"),
        ({"fixed_mask": np.zeros((36, 42, 32))}, "the fixed mask: the mask is empty"),
        (
            {"moving_mask": picture(texture, (9, 9, 9), centre=(900, 0, 0))},
            "the moving mask: the mask lies wholly outside",
        ),
        ({"moving": picture(texture, (9, 9, 9), centre=(900, 0, 0)), "alignment": "none"}, "do not overlap"),
        ({"moving": np.ones((9, 9, 9, 2))}, r"found shape \(9, 9, 9, 2\)"),
        ({"moving": np.ones((9, 9, 9), complex)}, "expected real numbers"),
    ],
)
def test_unusable_input_is_named_and_leaves_nothing(plain, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        register(**{"fixed": plain[0], "moving": plain[1]} | change, output=tmp_path / "new" / "run")
    assert not list(tmp_path.iterdir())


def test_threads_change_nothing():
    images = pair(shape=(64, 72, 56), spacing=1.2)
    one, three = (register(*images, threads=threads) for threads in (1, 3))
    np.testing.assert_array_equal(one.displacement, three.displacement)


def test_a_flow_never_folds_where_a_displacement_does():
    fixed, moving = (picture(lambda x, s=seed: np.tanh(2 * waves(x, s, (6, 20))), (32, 32, 32)) for seed in (1, 2))
    prior = {"type": "gaussian_process", "kernel": {"type": "matern", "length_scale": 4, "amplitude": 4}}
    settings = {"prior": prior, "likelihood": {"type": "ssd", "noise": 0.05}, "alignment": "none"}
    flow, free = (register(fixed, moving, transform=name, **settings) for name in ("velocity", "displacement"))
    assert flow.summary["diagnostics"]["unfolded_nodes"] > 0
    assert flow.jacobian().data.min() > 0
    assert free.jacobian().data.min() < 0
    assert "folds" in free.summary["warnings"][0]


def test_the_demo_beats_a_voxel():
    result = priorwarp.demo()
    assert result.error_before > 8
    assert result.error_after < 0.6


def test_a_pose_stays_affine_beyond_its_mask():
    fixed, moving = pair(lambda x: x @ turn(0, 0, 15).T)
    mask = np.pad(np.ones((16, 22, 12)), 10)
    run = register(fixed, moving, fixed_mask=mask, prior=None, alignment="rigid")
    np.testing.assert_allclose(run.jacobian().data, 1, atol=1e-3)
    assert np.corrcoef(priorwarp.apply(run, moving, to="fixed").data.ravel(), fixed.data.ravel())[0, 1] > 0.99


@pytest.mark.parametrize("side", ["fixed", "moving"])
def test_a_tiny_mask_finds_no_chance_match(plain, side):
    mask = picture(lambda x: np.linalg.norm(x, axis=-1) < 7, (36, 42, 32), 2.0)
    assert error(register(*plain[:2], **{f"{side}_mask": mask}), bend, probes((5, 5, 5))) < 1


@pytest.mark.parametrize("alignment", ["affine", "none"])
@pytest.mark.parametrize("tilts", [(-43, -46), (44, 47), (0, 90), (0, -90)], ids=str)
def test_tilted_slices_share_their_handedness(tmp_path, tilts, alignment):
    flat = picture(organ, (64, 72, 1)).data
    fixed, moving = (Image(flat, affine_of(flat.shape, 1.0, turn(tilt, 0, 0))) for tilt in tilts)
    run = priorwarp.Run.open(register(fixed, moving, tmp_path / "run", alignment=alignment).folder)
    points = (probes() * [1, 1, 0]) @ turn(tilts[0], 0, 0).T
    assert error(run, lambda x: x @ turn(tilts[1] - tilts[0], 0, 0).T, points) < 0.05


@pytest.mark.parametrize("likelihood", ["ncc", "mi"])
@pytest.mark.parametrize("fault", ["padding", "metal"])
def test_far_values_do_not_swamp_the_tissue(plain, rng, fault, likelihood):
    images = [Image(image.data.copy(), image.affine) for image in plain[:2]]
    for image in images:
        if fault == "padding":
            image.data[:3] = -32768
        else:
            image.data[2:8, 2:8, 2:8] = rng.uniform(5e3, 1e5, (6, 6, 6))
    assert error(register(*images, likelihood=likelihood), bend) < 0.6


def test_a_smooth_blob_maps_to_itself():
    blob = picture(lambda x: np.exp(-(x**2).sum(axis=-1) / 184), (96, 96))
    assert error(register(blob, blob), still, probes() * [1, 1, 0]) < 0.1


@pytest.mark.parametrize("dtype", [np.float16, ">i2", np.uint8])
def test_any_type_of_array_reaches_its_folder(tmp_path, dtype):
    fixed, moving = (image.data.astype(dtype) for image in pair(shape=(40, 44)))
    register(fixed, moving, tmp_path / "run")
    np.testing.assert_array_equal(priorwarp.read_image(tmp_path / "run" / "fixed.nii.gz").data, fixed)


def test_zero_mean_images_give_the_same_map(plain):
    centred = [Image(image.data - image.data.mean(), image.affine) for image in plain[:2]]
    assert error(register(*centred), plain[2].to_moving) < 0.03


def test_files_in_microns_with_a_fourth_axis_give_the_same_map(plain, tmp_path):
    for image, name in zip(plain[:2], "ab", strict=True):
        stored = nibabel.Nifti1Image(image.data[..., None], np.diag([1000, 1000, 1000, 1]) @ image.affine)
        stored.header.set_xyzt_units("micron")
        stored.to_filename(tmp_path / f"{name}.nii")
    assert error(register(tmp_path / "a.nii", tmp_path / "b.nii"), plain[2].to_moving) < 0.03


def test_colour_pictures_register_as_slices(tmp_path):
    data = picture(texture, (70, 64)).data.astype(np.uint8)
    for name, part in (("a.png", data[3:67]), ("b.png", data[:64])):
        PIL.Image.fromarray(np.dstack([part.T, part.T // 2, part.T])).save(tmp_path / name)
    run = register(tmp_path / "a.png", tmp_path / "b.png")
    assert run.fixed.dim == 2
    np.testing.assert_allclose(run.to_moving([-30, -30, 0]), [[-33, -30, 0]], atol=0.1)


@pytest.mark.parametrize("problem", ["the image is constant", "the mask is empty"])
def test_the_command_names_a_blank_file_and_fails(cli, slices, tmp_path, problem):
    blank = save(picture(lambda x: 0 * x[..., 0], (40, 44), 2.0), tmp_path / "blank.nii")
    inputs = [*slices, "--fixed-mask", blank] if "mask" in problem else [slices[0], blank]
    result = cli("register", *inputs, "-o", tmp_path / "run")
    assert result.exit_code == 1
    assert f"blank.nii: {problem}" in result.stderr
