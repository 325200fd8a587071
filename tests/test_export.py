"""What other tools make of a run folder. SimpleITK is the judge."""

import json
import re

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

import priorwarp
import scenes
from scenes import FLIP


def test_simpleitk_reproduces_the_warped_image(oblique):
    assert scenes.itk_mismatch(oblique.folder, *oblique.paths) < 1e-4


def test_simpleitk_maps_points_as_we_do(oblique):
    transform, points = scenes.itk_transform(oblique.folder), scenes.probes()
    theirs = [transform.TransformPoint(point) for point in (points * FLIP).tolist()] * FLIP
    np.testing.assert_allclose(oblique.run.to_moving(points), theirs, atol=1e-3)


def test_the_fields_header(oblique):
    field = nibabel.load(oblique.folder / "warp.nii.gz")
    assert field.shape == (48, 44, 26, 1, 3)
    assert field.get_data_dtype() == np.float32
    assert [int(field.header[key]) for key in ("intent_code", "qform_code", "sform_code")] == [1007, 1, 1]
    assert field.header.get_xyzt_units()[0] == "mm"
    np.testing.assert_allclose([field.get_qform(), field.get_sform()], [oblique.fixed.affine] * 2, atol=1e-4)


def test_the_stored_velocity_flows_to_the_warp(oblique):
    stored = nibabel.load(oblique.folder / "velocity.nii.gz")
    velocity, points = stored.get_fdata()[:, :, :, 0] * FLIP, scenes.probes()
    for _ in range(32):
        index = nibabel.affines.apply_affine(np.linalg.inv(stored.affine), points).T
        points = (
            points
            + np.transpose([ndimage.map_coordinates(v, index, order=1) for v in velocity.transpose(3, 0, 1, 2)]) / 32
        )
    found = nibabel.affines.apply_affine(np.array(oblique.run.summary["pose_ras"]), points)
    np.testing.assert_allclose(found, oblique.run.to_moving(scenes.probes()), atol=0.1)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((48, 1, 52), np.eye(3)),
        ((1, 48, 52), scenes.turn(10, 20, 30)),
        ((48, 52, 1), np.array([[-1.0, 0, 0], [0, 0, 1], [0, -1, 0]])),
        ((48, 52, 1), scenes.turn(25, -15, 10)),
    ],
    ids=["middle", "first, oblique", "coronal", "last, oblique"],
)
def test_simpleitk_applies_a_slices_warp_to_the_original_files(tmp_path, shape, axes):
    shift = axes @ np.where(np.array(shape) > 1, 2.0, 7.0)
    fixed = scenes.picture(scenes.organ, shape, 1.5, axes)
    moving = scenes.picture(
        lambda y: scenes.organ(y - shift), shape, 1.5, axes, 1.5 * axes @ (np.array(shape) > 1) + shift
    )
    paths = scenes.save(fixed, tmp_path / "f.nii"), scenes.save(moving, tmp_path / "m.nii")
    run = priorwarp.register(*paths, tmp_path / "run")
    assert scenes.itk_mismatch(run.folder, *paths) < 1e-4
    assert scenes.error(run, lambda x: x + shift, (scenes.probes() * (np.array(shape) > 1)) @ axes.T) < 0.2


def test_an_axial_slice_has_a_two_dimensional_field(slices, tmp_path):
    run = priorwarp.register(*slices, tmp_path / "run")
    assert nibabel.load(run.folder / "warp.nii.gz").shape == (40, 44, 1, 1, 2)
    assert scenes.itk_mismatch(run.folder, *slices) < 1e-4


@pytest.mark.parametrize("suffix", [".mha", ".mhd", ".nrrd"])
def test_other_formats_give_the_same_map(oblique, tmp_path, suffix):
    paths = [tmp_path / f"{name}{suffix}" for name in ("fixed", "moving")]
    for source, path in zip(oblique.paths, paths, strict=True):
        sitk.WriteImage(sitk.ReadImage(source), path)
    run = priorwarp.register(*paths, tmp_path / "run")
    assert scenes.itk_mismatch(run.folder, *paths) < 1e-4
    assert scenes.error(run, oblique.run.to_moving) < 0.05


def test_where_the_two_forms_disagree_we_agree_with_simpleitk(oblique, tmp_path):
    paths = []
    for image, name in ((oblique.fixed, "f.nii"), (oblique.moving, "m.nii")):
        stored = nibabel.Nifti1Image(image.data, None)
        stored.set_qform(image.affine, 1)
        stored.set_sform(image.affine + 10 * np.eye(4, k=3), 2)
        stored.to_filename(tmp_path / name)
        paths.append(tmp_path / name)
    run = priorwarp.register(*paths, tmp_path / "run")
    assert scenes.itk_mismatch(run.folder, *paths) < 1e-4
    assert "up to 10 mm apart" in run.summary["warnings"][0]


def test_the_summary_describes_the_folder(oblique):
    summary = json.loads((oblique.folder / "summary.json").read_text())
    assert summary["format_version"] == 1
    assert summary["files"] == sorted(path.name for path in oblique.folder.iterdir())
    assert summary["diagnostics"]["correlation"]["after"] > 0.99
    assert summary["diagnostics"]["inverse_residual_mm"] < 0.05
    assert summary["diagnostics"]["jacobian"]["min"] == pytest.approx(oblique.run.jacobian().data.min())


def test_the_resolved_experiment_reruns_to_the_same_map(oblique):
    assert "length_scale" in (oblique.folder / "experiment.yaml").read_text()
    np.testing.assert_array_equal(
        priorwarp.run(oblique.folder / "experiment.yaml").displacement, oblique.run.displacement
    )


def test_a_run_on_arrays_reruns_from_its_folder(tmp_path):
    fixed, moving = (image.data for image in scenes.pair(shape=(40, 44)))
    first = priorwarp.register(fixed, moving, tmp_path / "run", fixed_mask=fixed > 1)
    np.testing.assert_array_equal(priorwarp.run(tmp_path / "run" / "experiment.yaml").displacement, first.displacement)


def test_the_report_is_whole_in_itself(oblique):
    page = oblique.run.report.read_text(encoding="utf-8")
    for plane in ("Axial", "Coronal", "Sagittal"):
        for view in ("before", "after", "grid", "Jacobian"):
            assert f"<figcaption>{plane}: {view}<" in page
    assert page.count("<polyline") == len(oblique.run.summary["levels"])
    assert all(link.startswith("data:image/") for link in re.findall(r'(?:href|src)="([^"]*)', page))


def test_a_name_stays_text_in_the_report(slices, tmp_path):
    hostile = priorwarp.Image(priorwarp.read_image(slices[0]).data, name="<script>{{ 7 * 7 }}é")
    page = priorwarp.register(hostile, slices[1], tmp_path / "run").report.read_text(encoding="utf-8")
    assert "<script>" not in page
    assert "&lt;script&gt;{{ 7 * 7 }}é" in page
