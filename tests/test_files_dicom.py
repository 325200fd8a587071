"""DICOM folders."""

import gzip
import shutil

import numpy as np
import pytest
import SimpleITK as sitk

import priorwarp
import scenes
from priorwarp import InputError, read_image

AXES = scenes.turn(20, -10, 30)
DATA = np.arange(6 * 7 * 8, dtype=np.int16).reshape(6, 7, 8)


def write(folder, data=DATA, heights=None, series=1, slopes=None, lean=0.0):
    """Names are in no order, and have no suffix."""
    folder.mkdir(exist_ok=True)
    writer, count = sitk.ImageFileWriter(), data.shape[2]
    writer.KeepOriginalImageUIDOn()
    writer.SetImageIO("GDCMImageIO")
    for n, height in enumerate(2.5 * np.arange(count) if heights is None else heights):
        image = sitk.GetImageFromArray(data[..., n].T * (float(slopes[n]) if slopes else 1))
        image.SetSpacing((1.5, 2.0))
        tags = {
            "0008|0060": "CT",
            "0010|0010": "Secret^Patient",
            "0010|0020": "Secret0815",
            "0020|000d": "1.2.3",
            "0020|000e": f"1.2.3.{series}",
            "0020|0032": "\\".join(f"{x:.3f}" for x in AXES @ [0, lean * height, height] + [-20, 5, 7]),
            "0020|0037": "\\".join(f"{x:.6f}" for x in AXES.T[:2].ravel()),
        }
        if slopes:
            tags |= {"0028|1053": str(slopes[n]), "0028|1052": "0", "0028|0103": "1"}
            tags |= {"0028|0100": "16", "0028|0101": "16", "0028|0102": "15"}
        for tag, text in tags.items():
            image.SetMetaData(tag, text)
        writer.SetFileName(str(folder / f"IM{series}{n * 7 % 31:02}"))
        writer.Execute(image)
    return folder


def test_a_series_is_read_as_simpleitk_reads_it(tmp_path, caplog):
    folder = write(tmp_path / "scan é")
    (folder / "notes.txt").write_text("Not a slice.")
    ours, theirs = read_image(folder), sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))
    np.testing.assert_array_equal(ours.data, DATA)
    np.testing.assert_allclose(ours.affine, read_image(theirs).affine, atol=1e-3)
    np.testing.assert_allclose(ours.affine[:3, :3], scenes.FLIP[:, None] * AXES * [1.5, 2, 2.5], atol=1e-3)
    assert not caplog.text


def test_each_slice_has_its_own_rescaling(tmp_path):
    slopes = [1, 0.5, 0.25, 2, 1, 1, 4, 0.125]
    np.testing.assert_array_equal(read_image(write(tmp_path, slopes=slopes)).data, DATA * slopes)


def test_a_tilted_gantry_shears_the_grid(tmp_path, caplog):
    step = read_image(write(tmp_path, lean=0.2)).affine[:3, 2]
    np.testing.assert_allclose(step * scenes.FLIP, AXES @ [0, 0.5, 2.5], atol=1e-3)
    assert "tilted by 11.3°" in caplog.text


@pytest.mark.parametrize(
    ("heights", "message"),
    [
        ([0, 2, 4, 10, 12, 14, 16, 18], "2 of 10 slices are missing. The widest gap is between IM114 and IM121"),
        ([0, 2, 4, 6, 9, 12, 15, 18], "unevenly spaced, from 2 mm to 3 mm"),
        ([0, 2, 4, 6] * 2, "same position"),
    ],
)
def test_an_uneven_stack_is_named(tmp_path, heights, message):
    with pytest.raises(InputError, match=message):
        read_image(write(tmp_path, heights=heights))


def test_several_series_or_none_are_named(tmp_path, capfd):
    write(write(tmp_path / "both"), DATA[..., :3], series=2)
    with pytest.raises(InputError, match=r"2 DICOM series \(8 files, with IM100; 3 files"):
        read_image(tmp_path / "both")
    with pytest.raises(InputError, match="Name the subfolder"):
        read_image(tmp_path)
    assert not capfd.readouterr().err


def test_a_damaged_last_slice_is_not_dropped_in_silence(tmp_path, caplog):
    last = write(tmp_path) / "IM118"
    last.write_bytes(last.read_bytes()[:300])
    assert read_image(tmp_path).data.shape == (6, 7, 7)
    assert "1 DICOM file(s) hold no readable slice" in caplog.text


def test_folders_serve_as_images_and_no_tag_reaches_the_results(tmp_path, cli):
    pair = scenes.pair(shape=(24, 24, 12), spacing=3.0)
    fixed, moving = (write(tmp_path / name, each.data.astype(np.int16)) for name, each in zip("ab", pair, strict=True))
    mask, run = shutil.copytree(fixed, tmp_path / "mask"), tmp_path / "run"
    assert cli("register", fixed, moving, "--fixed-mask", mask, "-o", run, "--set", "prior=none").exit_code == 0
    assert cli("apply", run, moving, "--to", "fixed", "--reference", fixed, "-o", run / "out.nrrd").exit_code == 0
    np.testing.assert_allclose(read_image(run / "out.nrrd").data, read_image(run / "warped.nii.gz").data, atol=1e-3)
    assert priorwarp.load_experiment(run / "experiment.yaml").fixed == fixed
    assert b"Secret" in (fixed / "IM100").read_bytes()
    for path in run.iterdir():
        assert b"Secret" not in (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes())
