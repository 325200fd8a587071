"""Values at vertices, GIFTI and point clouds, against VTK's and nibabel's own readers."""

import nibabel
import numpy as np
import pytest
from nibabel.gifti import GiftiCoordSystem, GiftiDataArray, GiftiImage
from scipy.spatial.transform import Rotation
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOLegacy import vtkPolyDataReader
from vtkmodules.vtkIOPLY import vtkPLYReader
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

from priorwarp import InputError, Mesh, OutputError, read_mesh, write_mesh

MESH = Mesh(np.array([[1.5, 2, 3], [5, 2, 3], [5, 6, 4], [1, 6, 3]]), np.array([[0, 1, 2], [0, 2, 3]]))
LPS = MESH.points * [-1, -1, 1]
VALUES = {"uncertainty": [0.5, 1, np.nan, 2], "distance": np.arange(4)}


@pytest.mark.parametrize(
    ("suffix", "kind"), [(".vtp", vtkXMLPolyDataReader), (".vtk", vtkPolyDataReader), (".ply", vtkPLYReader)]
)
def test_vtk_reads_a_mesh_with_values(suffix, kind, tmp_path):
    write_mesh(MESH, path := tmp_path / f"a{suffix}", values=VALUES)
    reader = kind()
    reader.SetFileName(str(path))
    reader.Update()
    data = reader.GetOutput()
    np.testing.assert_array_equal(vtk_to_numpy(data.GetPoints().GetData()), LPS)
    np.testing.assert_array_equal(vtk_to_numpy(data.GetPolys().GetConnectivityArray()), MESH.cells.ravel())
    np.testing.assert_array_equal(read_mesh(path).points, MESH.points)
    if suffix == ".ply":
        header, body = path.read_bytes().split(b"end_header\n")
        assert b"float z\nproperty float uncertainty\nproperty float distance\n" in header
        found = np.frombuffer(body, "<f4", 20).reshape(4, 5).T[3:]
    else:
        assert data.GetPointData().GetScalars().GetName() == "uncertainty"
        found = [vtk_to_numpy(data.GetPointData().GetArray(name)) for name in VALUES]
    np.testing.assert_array_equal(found, list(VALUES.values()))


@pytest.mark.parametrize(
    ("name", "values", "text"),
    [
        *[(f"a{suffix}", VALUES, r"\.vtp, \.vtk, \.ply") for suffix in (".stl", ".obj", ".gii", ".xyz")],
        ("a.vtp", {"short": [1, 2]}, "each of 4 vertices"),
        ("a.vtp", {"words": list("abcd")}, "a number"),
        *[("a.ply", {key: range(4)}, "one ASCII word") for key in ("two words", "x", "", 3)],
    ],
)
def test_unsuitable_values_are_refused(name, values, text, tmp_path):
    with pytest.raises(OutputError, match=text):
        write_mesh(MESH, tmp_path / name, values=values)
    assert not list(tmp_path.iterdir())


def test_gifti_is_written_in_ras(tmp_path):
    write_mesh(MESH, path := tmp_path / "a.surf.gii")
    points, cells = nibabel.load(path).agg_data(("pointset", "triangle"))
    np.testing.assert_array_equal(points, MESH.points)
    np.testing.assert_array_equal(cells, MESH.cells)


@pytest.mark.parametrize("space", ["unknown", "scanner"])
def test_a_freesurfer_surface_lands_on_its_volume(space, tmp_path, caplog):
    affine = nibabel.affines.from_matvec(Rotation.from_rotvec([0.3, 1, -0.2]).as_matrix() * [1, 2, 3], [9, -20, 31])
    header = nibabel.MGHImage(np.zeros((4, 6, 8), np.float32), affine).header
    rows = zip("XYZC", [*header["Mdc"], header["Pxyz_c"]], strict=True)
    notes = {f"VolGeom{axis}_{end}": str(x) for axis, row in rows for end, x in zip("RAS", row, strict=True)}
    frame = GiftiCoordSystem(nibabel.nifti1.xform_codes.code[space])
    vertices = GiftiDataArray(MESH.points.astype(np.float32), "pointset", coordsys=frame, meta=notes)
    GiftiImage(darrays=[vertices]).to_filename(path := tmp_path / "lh.pial.gii")
    move = affine @ np.linalg.inv(header.get_vox2ras_tkr()) if space == "unknown" else np.eye(4)
    np.testing.assert_allclose(read_mesh(path).points, nibabel.affines.apply_affine(move, MESH.points), atol=1e-4)
    assert ("FreeSurfer" in caplog.text) == (space == "unknown")


def test_a_gifti_of_values_is_no_surface(tmp_path):
    GiftiImage(darrays=[GiftiDataArray(np.ones(4, np.float32), "shape")]).to_filename(path := tmp_path / "a.gii")
    with pytest.raises(InputError, match="array of vertices"):
        read_mesh(path)


@pytest.mark.parametrize(
    "text",
    [
        "-1.5 -2 3 0 0 1\n-5 -2 3 0 0 1\n",
        "\ufeffX,Y,Z\r\n-1.5,-2,3\r\n-5,-2,3\r\n",
        "//X Y Z\n-1.5, -2, 3\n\n-5, -2, 3",
        "-1,5;-2;3\n-5;-2;3\n",
        "# SPACE=RAS\n1,5\t2\t3\n5\t2\t3\n",
    ],
)
def test_xyz_as_people_save_it(text, tmp_path):
    (path := tmp_path / "a.xyz").write_bytes(text.encode())
    np.testing.assert_array_equal(read_mesh(path).points, MESH.points[:2])
