"""Images and points, as other tools write them."""

import json

import nibabel
import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk

import priorwarp
import scenes
from priorwarp import InputError, Points, read_image, read_points, write_points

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


def markups(system, positions, **extra):
    points = [{"label": label, "position": p} for label, p in zip("ab", positions, strict=True)]
    points.insert(1, {"label": "unplaced", "position": "", "positionStatus": "undefined"})
    return json.dumps({"markups": [{"coordinateSystem": system, "controlPoints": points, **extra}]})


def fcsv(system, sign):
    rows = [
        f'n{i},{sign * x},{sign * y},{z},0,0,0,1,1,1,0,"{label}",,'
        for i, (label, x, y, z) in enumerate([("a", 1.5, -2, 3), ("b", 40, 50, -60)])
    ]
    return "\n".join(["# Markups fiducial file version = 4.11", f"# CoordinateSystem = {system}", *rows])


POINT_FILES = {
    "ras.mrk.json": markups("RAS", [[1.5, -2, 3], [40, 50, -60]]),
    "um.mrk.json": markups("LPS", [[-1500, 2000, 3000], [-4e4, -5e4, -6e4]], coordinateUnits="um"),
    "0.fcsv": fcsv(0, 1),
    "1.fcsv": fcsv(1, -1),
    "ras.fcsv": fcsv("RAS", 1),
    "lps.fcsv": fcsv("LPS", -1),
    "slicer3.fcsv": "# name = F\na,1.5,-2,3,1,1\nb,40,50,-60,1,1\n",
    "slicer.csv": "label,l,p,s,defined\na,-1.5,2,3,1\nunplaced,0,0,0,0\nb,-40,-50,-60,1\n",
    "slicer.tsv": "label\tr\ta\ts\na\t1.5\t-2\t3\nb\t40\t50\t-60\n",
    "ants.csv": "x,y,z,t\n-1.5,2,3,0\n-40,-50,-60,0\n",
    "spreadsheet.csv": "\ufeffMy points;;;\r\n\r\nLabel;R;A;S\r\na;1,5;-2;3\r\n;;;\r\nb;40;50;-60\r\n",
    "scalismo.csv": "# A comment\na,-1.5,2,3\nb,-40,-50,-60\n",
    "scalismo.json": json.dumps(
        [{"id": "a", "coordinates": [-1.5, 2, 3]}, {"id": "b", "coordinates": [-40, -50, -60]}]
    ),
    "elastix.txt": "point\n2\n-1.5 2 3\n-40 -50 -60\n",
    "index.txt": "index\n2\n0.75 -1 1.5\n20 25 -30\n",
}


@pytest.mark.parametrize("name", POINT_FILES)
def test_the_same_points_in_every_format(tmp_path, name):
    (tmp_path / name).write_bytes(POINT_FILES[name].encode())
    points = read_points(tmp_path / name, priorwarp.Image(DATA, np.diag([2, 2, 2, 1])).space)
    np.testing.assert_allclose(points.coordinates, [[1.5, -2, 3], [40, 50, -60]])
    assert points.labels in (("a", "b"), ("1", "2"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,3\n4,5,6\n", "a header row that names the frame"),
        ("1,2,3,0\n4,5,6,0\n", "a header row that names the frame"),
        ("label,l,p,s\na,1,2,3\nb,1,two,3\n", "line 3: expected 3 numbers"),
        ("label,l,p,s\na,1,5,2,3\n", "line 2: expected 4 cells"),
        ("label,l,p,s\na,1,nan,3\n", "point 1 is not finite"),
        ("label,l,p,s\n", "no points"),
        ("point\n3\n1 2 3\n", "announces 3 points, and 1 follow"),
    ],
)
def test_ambiguous_or_broken_points_are_named(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_points(tmp_path / "a.csv")


def test_labels_stay_text_and_survive_a_round_trip(tmp_path):
    points = Points(np.eye(3), ("=1+1", 'é, "b"', "-3"))
    write_points(points, tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text(encoding="utf-8").splitlines()[1] == "'=1+1,-1,0,0"
    assert read_points(tmp_path / "a.csv").labels == points.labels
