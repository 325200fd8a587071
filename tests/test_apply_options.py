"""Fields, Jacobians, series, orders, reference grids and chains of runs, against SimpleITK."""

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

import priorwarp
import scenes
from priorwarp import Image, InputError, OutputError, Points, apply


def values(image):
    return sitk.GetArrayFromImage(image).T


def field_at(path):
    return sitk.DisplacementFieldTransform(sitk.ReadImage(path, sitk.sitkVectorFloat64))


def assert_alike(ours, theirs, tolerance=0.02):
    """A voxel that lands on the very edge of the input may be rounded to either side of it."""
    assert np.quantile(np.abs(ours - values(theirs)), 0.999) < tolerance < 0.01 * np.ptp(ours)


@pytest.fixture(scope="module")
def second(oblique, tmp_path_factory):
    """A run that shares the oblique one's fixed image."""
    folder = tmp_path_factory.mktemp("second")
    moving = scenes.picture(lambda y: scenes.organ(y + 3), (30, 34, 28), 2.6, scenes.turn(5, 30, 0))
    path = scenes.save(moving, folder / "moving.nii.gz")
    return priorwarp.register(oblique.paths[0], path, folder / "run", sampler={"iterations": 4}), path


def test_the_field_to_fixed_is_the_runs_warp_and_that_to_moving_undoes_it(oblique, tmp_path, cli):
    for to in ("fixed", "moving"):
        assert cli("apply", oblique.folder, "--to", to, "--field", "-o", tmp_path / f"{to}.nii.gz").exit_code == 0
    stored, ours = (nibabel.load(path) for path in (oblique.folder / "warp.nii.gz", tmp_path / "fixed.nii.gz"))
    np.testing.assert_allclose(ours.get_fdata(), stored.get_fdata(), atol=1e-4)
    there, back = scenes.itk_transform(oblique.folder), field_at(tmp_path / "moving.nii.gz")
    points = scenes.probes().tolist()
    np.testing.assert_allclose([back.TransformPoint(there.TransformPoint(p)) for p in points], points, atol=0.1)
    fixed, moving = map(sitk.ReadImage, oblique.paths)
    assert_alike(apply(oblique.run, oblique.fixed, to="moving").data, sitk.Resample(fixed, moving, back))
    returned = apply(oblique.run, to="moving", field=True)
    np.testing.assert_allclose(returned.vectors, priorwarp.read_field(tmp_path / "moving.nii.gz").vectors, atol=1e-4)


@pytest.mark.parametrize("to", ["fixed", "moving"])
def test_the_jacobian_is_the_fields(oblique, tmp_path, to):
    """On a grid along LPS, since ITK's filter ignores directions."""
    grid = scenes.picture(
        scenes.organ, (20, 22, 18), (1.5, 2, 2.5), np.diag(scenes.FLIP), (30 * (to == "moving"), 0, 0)
    )
    apply(oblique.run, to=to, field=True, reference=grid, output=tmp_path / "field.nii")
    theirs = values(sitk.DisplacementFieldJacobianDeterminant(sitk.ReadImage(tmp_path / "field.nii")))
    inner = (slice(1, -1),) * 3
    np.testing.assert_allclose(
        apply(oblique.run, to=to, jacobian=True, reference=grid).data[inner], theirs[inner], 1e-3
    )
    np.testing.assert_allclose(apply(oblique.run, to="fixed", jacobian=True).data, oblique.run.jacobian().data, 1e-3)


@pytest.mark.parametrize("order", range(6))
def test_each_order_on_a_reference_grid_is_itks(oblique, tmp_path, order):
    grid = scenes.save(scenes.picture(scenes.organ, (30, 28, 20), 1.1, scenes.turn(30, 0, 50)), tmp_path / "grid.nii")
    kind = [sitk.sitkNearestNeighbor, sitk.sitkLinear, *(getattr(sitk, f"sitkBSpline{n}") for n in range(2, 6))][order]
    transform = scenes.itk_transform(oblique.folder)
    theirs = sitk.Resample(sitk.ReadImage(oblique.paths[1]), sitk.ReadImage(grid), transform, kind)
    assert_alike(apply(oblique.run, oblique.paths[1], to="fixed", order=order, reference=grid).data, theirs)


def test_a_reference_beyond_the_fixed_image_is_extrapolated_as_points_are(oblique):
    ramp = scenes.picture(lambda x: x @ [1, 2, 3], (30, 32, 34), 20.0)
    wide = Image(np.zeros((9, 9, 9)), oblique.fixed.affine @ scenes.affine_of((1, 1, 1), 9, None, (-12, -12, -20)))
    expected = oblique.run.to_moving(scenes.voxel_points((9, 9, 9), wide.affine).reshape(-1, 3)) @ [1, 2, 3]
    np.testing.assert_allclose(apply(oblique.run, ramp, to="fixed", reference=wide).data.ravel(), expected, atol=0.03)


def test_a_spline_keeps_a_nan_local(oblique):
    data = oblique.moving.data.copy()
    data[20, 26, 18] = np.nan
    linear, cubic = (apply(oblique.run, data, to="fixed", order=order).data for order in (1, 3))
    assert 0 < np.isnan(cubic).sum() == np.isnan(linear).sum() < 20


def test_labels_by_vote_are_itks(oblique, tmp_path):
    labels = np.array([7, 1, 100, 614454277], np.int32)[np.digitize(oblique.moving.data, [20, 80, 120])]
    path = scenes.save(Image(labels, oblique.moving.affine), tmp_path / "labels.nii")
    transform, fixed = scenes.itk_transform(oblique.folder), sitk.ReadImage(oblique.paths[0])
    theirs = values(sitk.Resample(sitk.ReadImage(path), fixed, transform, sitk.sitkLabelLinear))
    ours, nearest = (apply(oblique.run, path, to="fixed", labels=True, order=order).data for order in (1, 0))
    assert ours.dtype == np.int32
    assert (ours != theirs).mean() < 2e-4 < (nearest != theirs).mean() / 10


@pytest.mark.parametrize("labels", [False, True])
def test_a_series_is_carried_by_volume_and_keeps_its_interval(oblique, tmp_path, labels):
    data = np.stack([oblique.moving.data * scale for scale in (1, -2, 3)], axis=-1).astype(np.int16)
    series = nibabel.Nifti1Image(data, oblique.moving.affine)
    series.header.set_xyzt_units("mm", "sec")
    series.header["pixdim"][4] = 2.5
    series.to_filename(tmp_path / "in.nii")
    apply(oblique.run, tmp_path / "in.nii", to="fixed", labels=labels, output=tmp_path / "out.nii.gz")
    out = nibabel.load(tmp_path / "out.nii.gz")
    assert (out.header.get_zooms()[3], out.header.get_xyzt_units()) == (2.5, ("mm", "sec"))
    assert out.get_data_dtype() == (np.int16 if labels else np.float32)
    for n, volume in enumerate(priorwarp.read_volumes(tmp_path / "in.nii")):
        np.testing.assert_array_equal(out.dataobj[..., n], apply(oblique.run, volume, to="fixed", labels=labels).data)
    with pytest.raises(OutputError, match="4-D NIfTI"):
        apply(oblique.run, data, to="fixed", output=tmp_path / "out.nrrd")


def test_a_chain_resamples_once(oblique, second, tmp_path, cli):
    """From one subject to another, through the template that both were registered to."""
    (other, path), output = second, tmp_path / "out.nii"
    result = cli("apply", other.folder, oblique.folder, path, "--to", "fixed", "--to", "moving", "-o", output)
    assert result.exit_code == 0
    assert "Warning" not in result.output
    apply(oblique.run, to="moving", field=True, output=tmp_path / "inverse.nii")
    chain = sitk.CompositeTransform([scenes.itk_transform(other.folder), field_at(tmp_path / "inverse.nii")])
    theirs = sitk.Resample(sitk.ReadImage(path), sitk.ReadImage(oblique.paths[1]), chain)
    # ITK's fields end with their grids.
    within = apply(oblique.run, np.pad(np.ones((46, 42, 24)), 1), to="moving").data > 0.99
    assert np.abs(priorwarp.read_image(output).data - values(theirs))[within].max() < 0.05


@pytest.mark.parametrize("to", [("fixed", "moving"), ("moving", "fixed"), "fixed", "moving"])
def test_a_chain_takes_images_where_it_takes_points_and_meshes(oblique, second, to):
    runs, ways = [second[0], oblique.run], [to] * 2 if isinstance(to, str) else to
    back = [{"fixed": "moving", "moving": "fixed"}[way] for way in ways[::-1]]
    carried = apply(runs, scenes.picture(lambda x: x @ [1, 2, 3], (30, 32, 34), 12.0), to=to)
    points = scenes.voxel_points(carried.data.shape, carried.affine).reshape(-1, 3)[::97]
    found = apply(runs[::-1], Points(points), to=back).coordinates
    np.testing.assert_allclose(carried.data.ravel()[::97], found @ [1, 2, 3], atol=0.05)
    np.testing.assert_allclose(apply(runs[::-1], priorwarp.Mesh(points), to=back).points, found, atol=1e-4)


def test_a_chain_that_does_not_join_is_named(oblique, second, caplog):
    apply([second[0], oblique.run], Points([0, 0, 0]), to="fixed")
    assert "with a --to for each" in caplog.text


def test_a_slice_gets_a_2d_inverse_field(slices, tmp_path):
    run = priorwarp.register(*slices)
    apply(run, to="moving", field=True, output=tmp_path / "inverse.nii")
    fixed, moving = map(sitk.ReadImage, slices)
    theirs = sitk.Resample(fixed, moving, field_at(tmp_path / "inverse.nii"), sitk.sitkBSpline)
    assert_alike(apply(run, slices[0], to="moving", order=3).data, theirs)
    np.testing.assert_allclose(np.median(apply([run, run], to=["fixed", "moving"], jacobian=True).data), 1, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one of"),
        ({"field": True, "jacobian": True}, "exactly one of"),
        ({"field": True, "order": 3}, "--order is only for images"),
        ({"data": Points([0, 0, 0]), "reference": np.ones((4, 4, 4))}, "--reference is only for images"),
        ({"data": Image(np.ones((4, 4, 4))), "labels": True, "order": 3}, "at most 1"),
        ({"jacobian": True, "reference": np.ones((4, 4))}, "is 2-D, and the run is 3-D"),
        ({"jacobian": True, "to": ["fixed", "moving"]}, "one for each"),
    ],
)
def test_options_that_do_not_fit_are_named(oblique, options, message):
    with pytest.raises(InputError, match=message):
        apply(oblique.run, **{"to": "fixed"} | options)
