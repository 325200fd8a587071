"""Images, as other tools write them."""

import nibabel
import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk

import priorwarp
import scenes
from priorwarp import InputError, read_image

DATA = np.arange(120, dtype=np.int16).reshape(4, 5, 6)
Q = scenes.affine_of(DATA.shape, (1, 2, 3), scenes.turn(10, 20, 30) * [1, -1, 1], (5, 6, 7))
S = scenes.affine_of(DATA.shape, (1, 2, 3), scenes.turn(-5, 0, 10), (15, 6, 7))


def nifti(path, qcode, scode, sform=S, units="mm"):
    image = nibabel.Nifti1Image(DATA, None)
    image.set_qform(Q, qcode)
    image.set_sform(sform, scode)
    image.header.set_xyzt_units(units)
    image.to_filename(path)
    return path


@pytest.mark.parametrize("units", ["mm", "micron", "meter", "unknown"])
@pytest.mark.parametrize(("qcode", "scode"), [(0, 2), (1, 0), (1, 1), (2, 1), (1, 2), (1, 4), (0, 0)])
def test_geometry_is_simpleitks(tmp_path, qcode, scode, units):
    path = nifti(tmp_path / "a.nii", qcode, scode, units=units)
    ours, theirs = read_image(path), sitk.ReadImage(path)
    for index in [(0, 0, 0), (3, 4, 5), (1, 0, 2)]:
        expected = theirs.TransformIndexToPhysicalPoint(index) * scenes.FLIP
        np.testing.assert_allclose(nibabel.affines.apply_affine(ours.affine, index), expected, rtol=1e-4, atol=1e-7)
    np.testing.assert_array_equal(ours.data, DATA)


def test_the_experiment_may_choose_the_form(tmp_path):
    np.testing.assert_allclose(read_image(nifti(tmp_path / "a.nii", 1, 2), "sform").affine, S, atol=1e-5)


def test_a_sheared_sform_loads_and_registers(tmp_path):
    paths = []
    for image, name in zip(scenes.pair(), ("f.nii", "m.nii"), strict=True):
        nibabel.Nifti1Image(image.data, image.affine + np.diag([4e-4, 0, 0], k=1)).to_filename(tmp_path / name)
        paths.append(tmp_path / name)
    run = priorwarp.register(*paths, tmp_path / "run")
    assert scenes.error(run, scenes.bend) < 0.3
    np.testing.assert_allclose(read_image(run.folder / "warped.nii.gz").affine, nibabel.load(paths[0]).affine)


def test_scaled_big_endian_values(tmp_path):
    image = nibabel.Nifti1Image(DATA, Q, nibabel.Nifti1Header(endianness=">"), dtype=np.int16)
    image.header.set_slope_inter(2, -1024)
    image.to_filename(tmp_path / "a.nii")
    np.testing.assert_array_equal(read_image(tmp_path / "a.nii").data, 2 * DATA - 1024)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "P"])
def test_colour_is_not_slices(tmp_path, mode):
    grey = np.arange(0, 240, 8, dtype=np.uint8).reshape(5, 6)
    PIL.Image.fromarray(grey).convert(mode).save(tmp_path / "a.png")
    np.testing.assert_allclose(read_image(tmp_path / "a.png").data, grey.T, atol=0.01)


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nii", "a.mha", "a.nrrd"])
@pytest.mark.parametrize("share", [0, 0.8])
def test_a_truncated_file_is_named(tmp_path, rng, name, share):
    sitk.WriteImage(sitk.GetImageFromArray(rng.normal(size=(20, 20, 20))), path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=f"{name}: cannot be read"):
        read_image(path)


def test_a_huge_header_is_refused_before_its_data_is_read(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((8000, 8000, 8000))
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(4))
    with pytest.raises(InputError, match=r"needs about \d+"):
        read_image(tmp_path / "a.nii")


def test_a_pictures_resolution_is_itks_and_is_reported(tmp_path, caplog):
    PIL.Image.fromarray(np.zeros((5, 6), np.uint8)).save(path := tmp_path / "a.jpg", dpi=(300, 300))
    np.testing.assert_allclose(read_image(path).space.grid.spacing, sitk.ReadImage(path).GetSpacing())
    assert "300 dpi" in caplog.text


@pytest.mark.parametrize("name", ["a.nii.gz", "a.mgz", "a.mha", "a.nrrd"])
def test_a_series_loads_but_is_not_one_image(tmp_path, name):
    data, path = np.stack([DATA, -DATA], axis=-1), tmp_path / name
    if name.endswith("gz"):
        nibabel.save(nibabel.Nifti1Image(data, S), path)
    else:
        sitk.WriteImage(sitk.JoinSeries([sitk.GetImageFromArray(each.T) for each in (DATA, -DATA)]), path)
    np.testing.assert_array_equal([volume.data for volume in priorwarp.read_volumes(path)], [DATA, -DATA])
    with pytest.raises(InputError, match="Pick one volume"):
        read_image(path)
