"""Carrying data through a run."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

import priorwarp
import scenes
from priorwarp import Image, InputError, OutputError, Points, apply


def centre_of(image):
    return nibabel.affines.apply_affine(image.affine, ndimage.center_of_mass(image.data))


def test_a_point_stays_on_its_blob_either_way():
    shift = np.array([6.0, -4, 3])
    fixed, moving = (
        scenes.picture(lambda x, c=c: np.exp(-((x - c) ** 2).sum(-1) / 50), (48, 48, 48)) for c in (0, shift)
    )
    run = priorwarp.register(fixed, moving)
    np.testing.assert_allclose(run.to_moving([0, 0, 0]), [shift], atol=0.1)
    np.testing.assert_allclose(run.to_fixed(shift), [[0, 0, 0]], atol=0.1)
    np.testing.assert_allclose(centre_of(apply(run, fixed, to="moving")), shift, atol=0.1)
    np.testing.assert_allclose(centre_of(apply(run, moving, to="fixed")), 0, atol=0.1)


def test_a_round_trip_between_different_grids(oblique):
    points = scenes.probes((30, 30, 25))
    np.testing.assert_allclose(oblique.run.to_fixed(oblique.run.to_moving(points)), points, atol=0.02)


@pytest.mark.parametrize("to", ["fixed", "moving"])
def test_an_image_on_any_grid_goes_where_its_points_go(oblique, to):
    """Linear interpolation is exact on a ramp, so the ramp's values say where each voxel came from."""
    ramp = scenes.picture(lambda x: x @ [1, 2, 3], (30, 32, 34), 9.0, scenes.turn(40, 10, 0))
    carried, target = apply(oblique.folder, ramp, to=to), getattr(oblique, to)
    np.testing.assert_allclose(carried.affine, target.affine, atol=1e-4)
    back = oblique.run.to_moving if to == "fixed" else oblique.run.to_fixed
    expected = back(scenes.voxel_points(target.data.shape, target.affine).reshape(-1, 3)) @ [1, 2, 3]
    np.testing.assert_allclose(carried.data.ravel(), expected, atol=0.03)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mhd"])
@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64])
def test_labels_keep_their_values_and_type(oblique, tmp_path, dtype, suffix):
    values = np.array([0, 1, 100, 614454277], dtype)
    labels = values[np.digitize(oblique.moving.data, [20, 80, 120])]
    path = scenes.save(Image(labels, oblique.moving.affine), tmp_path / "labels.nii.gz")
    apply(oblique.folder, path, to="fixed", labels=True, output=tmp_path / f"out{suffix}")
    ours = sitk.ReadImage(tmp_path / f"out{suffix}")
    theirs = sitk.Resample(sitk.ReadImage(path), ours, scenes.itk_transform(oblique.folder), sitk.sitkNearestNeighbor)
    found = sitk.GetArrayFromImage(ours)
    assert found.dtype == dtype
    np.testing.assert_array_equal(np.unique(found), values)
    assert (found != sitk.GetArrayFromImage(theirs)).mean() < 1e-4
    back = apply(oblique.folder, tmp_path / f"out{suffix}", to="moving", labels=True).data
    assert back.dtype == dtype
    assert (back == labels).mean() > 0.97


def test_interpolating_labels_draws_a_warning(oblique, caplog):
    apply(oblique.run, oblique.moving, to="fixed")
    assert not caplog.text
    apply(oblique.run, oblique.moving.data > 50, to="fixed")
    assert "pass --labels" in caplog.text


def test_points_outside_are_extrapolated_and_named(oblique, caplog):
    carried = apply(oblique.run, Points([[0, 0, 0], [90, 0, 0]], ("in", "far")), to="moving")
    assert "1 of 2 points" in caplog.text
    assert "'far'" in caplog.text
    np.testing.assert_allclose(carried.coordinates[1], oblique.truth(np.array([90.0, 0, 0])), atol=8)


@pytest.mark.parametrize(("name", "format"), [("out.mrk.json", None), ("out.txt", None), ("out.csv", "voxels1")])
def test_voxel_indices_come_out_in_any_format(oblique, tmp_path, name, format):
    (tmp_path / "in.txt").write_text("25\t23\t14\n")
    apply(oblique.run, tmp_path / "in.txt", to="moving", output=tmp_path / name, frame="voxels1", format=format)
    found = priorwarp.read_points(tmp_path / name, oblique.moving.space, format)
    expected = oblique.run.to_moving(nibabel.affines.apply_affine(oblique.fixed.affine, [24, 22, 13]))
    np.testing.assert_allclose(found.coordinates, expected, atol=1e-4)


def test_options_for_points_are_refused_for_images(oblique, tmp_path):
    with pytest.raises(InputError, match="only for files of points"):
        apply(oblique.run, oblique.paths[1], to="fixed", frame="ras")
    with pytest.raises(OutputError, match="only for writing points"):
        apply(oblique.run, oblique.paths[1], to="fixed", output=tmp_path / "a.nii", format="ants")


@pytest.mark.parametrize("to", ["fixed", "moving"])
def test_a_covariance_is_that_of_its_carried_cloud(oblique, rng, to):
    cloud = np.array([15.0, 2, 1]) + rng.normal(size=(400, 3)) @ np.array([[0.3, 0.2, 0], [0, 0.1, 0], [0.1, 0, 0.2]])
    point = Points(cloud.mean(axis=0), covariances=[np.cov(cloud.T)], unplaced=[(0, "lost")])
    carried = apply(oblique.run, point, to=to)
    expected = np.cov(apply(oblique.run, Points(cloud), to=to).coordinates.T)
    np.testing.assert_allclose(carried.covariances[0], expected, atol=0.002)
    assert abs(point.covariances[0] - expected).max() > 0.01
    assert carried.unplaced == point.unplaced


def test_a_moved_folder_works_in_a_new_process_without_its_images(slices, tmp_path):
    run = priorwarp.register(*slices, tmp_path / "run")
    shutil.move(run.folder, tmp_path / "élse where")
    for path in slices:
        path.unlink()
    (tmp_path / "in.csv").write_text("label,l,p,s\nnose,3,4,0\n")
    command = ["apply", tmp_path / "élse where", tmp_path / "in.csv", "--to", "moving", "-o", tmp_path / "out.csv"]
    subprocess.run([sys.executable, "-m", "priorwarp", *command], check=True)
    header, row = (line.split(",") for line in (tmp_path / "out.csv").read_text().splitlines())
    assert (header, row[0]) == (["label", "l", "p", "s"], "nose")
    np.testing.assert_allclose(np.float64(row[1:]) * scenes.FLIP, run.to_moving([-3, -4, 0])[0], atol=1e-6)


def test_an_output_is_not_overwritten_unasked(oblique, tmp_path):
    (output := tmp_path / "out.nii.gz").write_text("mine")
    with pytest.raises(OutputError, match="--overwrite"):
        apply(oblique.run, oblique.paths[1], to="fixed", output=output)
    assert output.read_text() == "mine"
    apply(oblique.run, oblique.paths[1], to="fixed", output=output, overwrite=True)
    np.testing.assert_array_equal(*(nibabel.load(p).get_fdata() for p in (output, oblique.folder / "warped.nii.gz")))
    with pytest.raises(OutputError, match="is the input too"):
        apply(oblique.run, output, to="moving", output=output, overwrite=True)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "summary.json").unlink(), "expected the folder of a finished run"),
        (lambda folder: (folder / "transform.npz").write_bytes(b"PK\x03\x04"), "missing or damaged"),
        (lambda folder: np.savez(folder / "transform.npz", fixed_shape=np.array([{}])), "missing or damaged"),
        (
            lambda f: (f / "summary.json").write_text(json.dumps({"format": "priorwarp-run", "format_version": 9})),
            "format 9",
        ),
    ],
)
def test_a_damaged_or_newer_folder_is_named(oblique, tmp_path, damage, message):
    damage(shutil.copytree(oblique.folder, tmp_path / "copy"))
    with pytest.raises(InputError, match=message):
        apply(tmp_path / "copy", Points([0, 0, 0]), to="moving")


def test_points_without_a_height_need_an_axial_slice(oblique):
    with pytest.raises(InputError, match="expected 3 coordinates"):
        oblique.run.to_moving([[1, 2]])


def test_a_folder_of_format_1_opens():
    """Its summary and transform were written by 0.1.0, for an oblique pair whose true map is a shift."""
    run = priorwarp.Run.open(Path(__file__).parent / "data" / "run_format_1")
    np.testing.assert_allclose(
        run.to_moving(scenes.probes((8, 8, 8))), np.add(scenes.probes((8, 8, 8)), [4, -3, 2]), atol=0.4
    )
    assert apply(run, np.ones(run.moving.shape), to="fixed").data.shape == (16, 14, 12)
