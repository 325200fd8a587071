"""Point files as other tools write and read them, and pairing."""

import json

import numpy as np
import pytest
import SimpleITK as sitk

import scenes
from priorwarp import Image, InputError, OutputError, Points, read_image, read_points, write_points
from priorwarp.files.points import FORMATS
from priorwarp.geometry.image import Space
from priorwarp.geometry.points import paired

OBLIQUE = Space((4, 5, 6), scenes.affine_of((4, 5, 6), (1, 2, 3), scenes.turn(10, 20, 30) * [1, -1, 1], (5, 6, 7)))


def holding(path, text):
    path.write_bytes(text.encode())
    return path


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
    "slicer5.fcsv": "# CoordinateSystem = RAS\n1,1.5,-2,3,0,0,0,1,1,1,0,a,,,2,0\n2,0,0,0,0,0,0,1,1,1,0,c,,,0,0\n"
    "3,40,50,-60,0,0,0,1,1,1,0,b,,,2,0\n",
    "savetxt.txt": "# r a s\n1.5e+00 -2 3\n40 50 -60\n",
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
    points = read_points(tmp_path / name, Space((4, 5, 6), np.diag([2.0, 2, 2, 1])))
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
        ("x,y,z,x,y,z\n1,2,3,4,5,6\n", "expected one column 'x', found 2"),
        ("point\n3\n1 2 3\n", "announces 3 points, and 1 follow"),
    ],
)
def test_ambiguous_or_broken_points_are_named(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_points(tmp_path / "a.csv")


def test_an_unknown_status_is_not_taken_for_unplaced(tmp_path):
    with pytest.raises(InputError, match="point 2: expected a positionStatus"):
        read_points(holding(tmp_path / "a.json", POINT_FILES["ras.mrk.json"].replace("undefined", "set")))


def test_labels_stay_text_and_survive_a_round_trip(tmp_path):
    points = Points(np.eye(3), ("=1+1", 'é, "b"', "-3"))
    write_points(points, tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text(encoding="utf-8").splitlines()[1] == "'=1+1,-1,0,0"
    assert read_points(tmp_path / "a.csv").labels == points.labels


@pytest.mark.parametrize(
    "text",
    [
        "1\t2\t3.5\t\r\n4\t5\t6\t\r\n",
        "1,2,3.5\n4,5,6\n\n",
        "# picked by eye; twice\n  1   2 3.5\n4 5\t6",
        "1, 2, 3.5,\n4,\t5, 6,\n",
        '"1"\t"2"\t"3.5"\n"4"\t"5"\t"6"\n',
        "1;2;3,5\n4;5;6\n",
        "1\t2\t3,5\n4\t5\t6\n",
    ],
)
@pytest.mark.parametrize("name", ["a.txt", "a.fcsv"])
def test_bare_numbers_are_in_the_frame_that_is_named(tmp_path, text, name):
    path, numbers = holding(tmp_path / name, text), np.array([[1, 2, 3.5], [4, 5, 6]])
    image = scenes.save(Image(np.zeros(OBLIQUE.shape), OBLIQUE.affine), tmp_path / "a.nii")
    place = sitk.ReadImage(image).TransformContinuousIndexToPhysicalPoint
    for frame, lps in {
        "lps": numbers,
        "RAS": numbers * scenes.FLIP,
        "voxels": [place(index) for index in numbers],
        "voxels1": [place(index - 1) for index in numbers],
    }.items():
        found = read_points(path, read_image(image).space, frame)
        np.testing.assert_allclose(found.coordinates * scenes.FLIP, lps, atol=1e-5)
    with pytest.raises(InputError, match=r"lps or ras .* voxels .* voxels1"):
        read_points(path)


def test_two_indices_run_along_a_slices_own_axes(tmp_path):
    path, coronal = holding(tmp_path / "a.txt", "2 3\n"), Space((4, 1, 6), OBLIQUE.affine)
    np.testing.assert_allclose(
        read_points(path, coronal, "voxels1").coordinates[0], (coronal.affine @ [1, 0, 2, 1])[:3]
    )
    with pytest.raises(InputError, match="expected 3 voxel indices"):
        read_points(path, OBLIQUE, "voxels")


@pytest.mark.parametrize("name", ["ras.mrk.json", "0.fcsv", "slicer.csv", "ants.csv", "scalismo.json", "index.txt"])
def test_a_frame_may_not_contradict_the_file(tmp_path, name):
    with pytest.raises(InputError, match=rf"{name}: its own frame is \w+, and voxels1 was given"):
        read_points(holding(tmp_path / name, POINT_FILES[name]), OBLIQUE, "voxels1")


@pytest.mark.parametrize("text", ["x,y,z\n1,2,3\n", "nose,1,2,3\n"])
def test_a_frame_overrules_a_custom(tmp_path, text):
    assert read_points(holding(tmp_path / "a.csv", text), frame="ras").coordinates.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("text", "frame", "message"),
    [
        ("1,2,3,0\n", "lps", "line 1: expected 3 numbers.* add a header row"),
        ("1,2,3\n#DIV/0!,5,6\n", "lps", "line 2: expected 3 numbers"),
        ("1,2,\n4,5,\n", "lps", "line 1: expected 3 numbers"),
        ("1 2 3\n4 5\n", "lps", "line 2: expected 3 numbers"),
        ("1 2 3\n", "voxels", "needs its image's `space`"),
        ("1 2 3\n", "voxel", "Did you mean 'voxels'"),
    ],
)
def test_bare_numbers_are_not_guessed_at(tmp_path, text, frame, message):
    with pytest.raises(InputError, match=message):
        read_points(holding(tmp_path / "a.txt", text), frame=frame)


@pytest.mark.parametrize("labels", [("=1+1", "'=é b", "-3"), ("7", "007", "1e3")])
@pytest.mark.parametrize(("format", "suffix"), [(name, suffix) for name in FORMATS for suffix in FORMATS[name]])
def test_every_format_survives_a_round_trip(tmp_path, rng, format, suffix, labels):
    points, is_bare = Points(rng.normal(0, 100, (3, 3)), labels), ".pts" in FORMATS[format] and format != "elastix"
    write_points(points, path := tmp_path / f"a{suffix}", format=format, space=OBLIQUE)
    found = read_points(path, OBLIQUE, format if is_bare else None)
    np.testing.assert_allclose(found.coordinates, points.coordinates, atol=1e-5)
    assert found.labels == (("1", "2", "3") if is_bare or format in ("ants", "elastix") else labels)


@pytest.mark.parametrize(
    ("name", "format", "ending"),
    [
        ("a.tsv", None, "label\tl\tp\ts\nnose\t-1\t-2\t3.5\n"),
        ("a.fcsv", None, "sel,lock,label,desc,associatedNodeID\n1,-1,-2,3.5,0,0,0,1,1,1,0,nose,,\n"),
        ("a.pts", None, "point\n1\n-1 -2 3.5\n"),
        ("a.csv", "ants", "x,y,z,t\n-1,-2,3.5,0\n"),
        ("a.csv", "scalismo-csv", "nose,-1,-2,3.5\n"),
        ("a.csv", "voxels", "0.5,1,1.75\n"),
        ("a.txt", "voxels1", "1.5\t2\t2.75\n"),
    ],
)
def test_the_layouts_are_the_tools(tmp_path, name, format, ending):
    space = Space((4, 5, 6), np.diag([2.0, 2, 2, 1]))
    write_points(Points([1, 2, 3.5], ("nose",)), tmp_path / name, format=format, space=space)
    assert (tmp_path / name).read_text().endswith(ending)


def test_elastix_gets_two_columns_for_a_flat_image(tmp_path):
    write_points(Points([1, 2, 0]), tmp_path / "a.txt", space=Space((4, 5), np.eye(4)))
    assert (tmp_path / "a.txt").read_text() == "point\n1\n-1 -2\n"


@pytest.mark.parametrize(
    ("name", "format", "message"),
    [
        ("a.vtk", None, r"end the name in \.mrk\.json or"),
        ("a.json", "ants", r"end the name in \.csv"),
        ("a.csv", "antz", "Did you mean 'ants'"),
        ("a.csv", "scalismo-csv", "cannot hold the label 'a,b'"),
        ("a.txt", "voxels", "need the image's `space`"),
    ],
)
def test_what_cannot_be_written_leaves_nothing(tmp_path, name, format, message):
    with pytest.raises(OutputError, match=message):
        write_points(Points([1, 2, 3], ("a,b",)), tmp_path / name, format=format)
    assert not list(tmp_path.iterdir())


def test_scalismos_uncertainty_is_a_covariance_in_ras(tmp_path):
    uncertainty = {"stddevs": [3, 2, 1], "pcvectors": [[0.6, 0, 0.8], [0, 1, 0], [-0.8, 0, 0.6]]}
    tree = [{"id": "a", "coordinates": [1, 2, 3]}, {"id": "b", "coordinates": [1, 2, 3], "uncertainty": uncertainty}]
    covariances = read_points(holding(tmp_path / "a.json", json.dumps(tree))).covariances
    assert np.isnan(covariances[0]).all()
    np.testing.assert_allclose(covariances[1], [[3.88, 0, -3.84], [0, 4, 0], [-3.84, 0, 6.12]])
    uncertainty["stddevs"] = [3, 2]
    with pytest.raises(InputError, match="point 2: expected 3 `stddevs`"):
        read_points(holding(tmp_path / "a.json", json.dumps(tree)))


@pytest.mark.parametrize("dim", [2, 3])
def test_saving_loses_nothing(tmp_path, rng, dim):
    roots = rng.normal(size=(3, dim, dim)) * np.array([1, np.nan, 0])[:, None, None]
    points = Points(rng.normal(size=(3, dim)), (" a\n", "=é", "a"), covariances=roots @ roots.mT, unplaced=[(1, "c")])
    points.save(path := tmp_path / f"a{points.suffix}")
    found = read_points(path)
    np.testing.assert_array_equal(found.coordinates, points.coordinates)
    np.testing.assert_allclose(found.covariances, points.covariances, atol=1e-14)
    assert (found.labels, found.are_planar, found.unplaced) == (points.labels, dim == 2, ((1, "c"),))


@pytest.mark.parametrize(
    "matrix", [np.diag([1, 1, -0.1]), np.tri(3), np.diag([1, np.nan, 1]), np.diag([1, np.inf, 1]), np.ones(3)]
)
def test_a_covariance_must_be_one(matrix):
    with pytest.raises(InputError, match=r"the points: .*expected .*covariance"):
        Points([0, 0, 0], covariances=[matrix])


def listed(labels, name):
    """Each point's x and variance are its place in the list. A label that ends in ? is not placed."""
    entries = list(enumerate(labels.split()))
    places, placed = zip(*((n, label) for n, label in entries if not label.endswith("?")), strict=True)
    unplaced = [(n, label[:-1]) for n, label in entries if label.endswith("?")]
    covariances = np.multiply.outer(places, np.eye(3))
    return Points(np.outer(places, [1, 0, 0]), placed, name, covariances=covariances, unplaced=unplaced)


@pytest.mark.parametrize(
    ("fixed", "moving", "pairs", "warning"),
    [
        ("a b c", "c a b", "01 12 20", ""),
        ("Nose chin", "CHIN nose", "01 10", ""),
        ("a A", "A a", "01 10", ""),
        ("F-1 F-2 F-3", "F_1-1 F_1-2 F_1-3", "00 11 22", ""),
        ("1 2 3", "c a b", "00 11 22", ""),
        ("1 2 3", "0 1 2", "00 11 22", ""),
        ("0 0 0", "0 1 2", "00 11 22", ""),
        ("rib rib hip", "rib rib hip", "00 11 22", ""),
        ("F-1 F-2 F-3?", "G-1 G-2", "00 11", ""),
        ("a x? b", "b a", "01 20", ""),
        ("a b? c", "c b a", "02 20", "left out 'b', not placed in A"),
        ("F-1 F-2? F-3 F-4", "G-1 G-2 G-3? G-4", "00 33", "left out 'F-3', not placed in B"),
        ("F-1 F-3 F-4", "G-1 G-2 G-3", "00 11 22", "joins 'F-3' of A with 'G-2' of B"),
        ("a b c", "a x c", "00 11 22", "joins 'b' of A with 'x' of B"),
        ("1 2 3", "2 1 3", "01 10 22", "paired by their points' numbers"),
    ],
)
def test_pairing(caplog, fixed, moving, pairs, warning):
    a, b = paired(listed(fixed, "A"), listed(moving, "B"))
    assert [f"{x[0]:g}{y[0]:g}" for x, y in zip(a.coordinates, b.coordinates, strict=True)] == pairs.split()
    np.testing.assert_array_equal(b.covariances[:, 0, 0], b.coordinates[:, 0])
    assert warning in caplog.text if warning else not caplog.text


@pytest.mark.parametrize(
    ("fixed", "moving", "message"),
    [
        ("a b c", "a c", "A lists 3 points and B lists 2: 'b' of A has no partner"),
        ("F-1 F-2", "G-1 G-2 G-3", "'G-3' of B has no partner"),
        ("F-1 F-2? F-3", "1 2", "'F-3' of A has no partner"),
        ("a b d", "a d e", "would join 'b' of A with 'd' of B"),
        ("rib rib hip", "hip rib rib", "The labels repeat"),
        ("a b?", "a? b", "no point is placed in both"),
    ],
)
def test_points_that_would_be_mispaired_are_named(fixed, moving, message):
    with pytest.raises(InputError, match=message):
        paired(listed(fixed, "A"), listed(moving, "B"))


@pytest.mark.parametrize("name", ["ras.mrk.json", "slicer.csv", "slicer5.fcsv"])
def test_an_unplaced_point_keeps_its_place(tmp_path, name):
    points = read_points(holding(tmp_path / name, POINT_FILES[name]))
    write_points(points, tmp_path / "copy.mrk.json")
    for each in (points, read_points(tmp_path / "copy.mrk.json")):
        assert paired(each, Points(np.eye(3)))[1].labels == ("1", "3")
