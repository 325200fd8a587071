"""Carrying meshes through a run whose map and draws are affine, and so known in closed form."""

import numpy as np
import pytest
from nibabel.affines import apply_affine
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

from priorwarp import InputError, Mesh, OutputError, Space, apply, homogeneous, read_mesh, write_mesh
from priorwarp.files.placement import misplacement
from test_apply_draws import COUNT, SHAPES, synthetic


def mesh_in(space, rng):
    index = (np.array(space.shape3) - 1) * rng.uniform(0.3, 0.7, (30, 3))
    return Mesh(apply_affine(space.affine, index), rng.integers(0, 30, (40, 3)))


@pytest.mark.parametrize("kind", SHAPES)
@pytest.mark.parametrize("to", ["fixed", "moving"])
def test_a_mesh_follows_the_map_and_its_draws(kind, to, tmp_path, rng, caplog):
    case = synthetic(kind, tmp_path / "run")
    mesh, maps = mesh_in(case.run.spaces(to)[0], rng), np.array([case.estimate, *case.maps])
    estimate, *drawn = (apply_affine(each, mesh.points) for each in (maps if to == "moving" else np.linalg.inv(maps)))
    plain, found = apply(case.run, mesh, to=to), apply(case.run, mesh, to=to, draws=COUNT)
    for each in (plain, found.mesh):
        np.testing.assert_allclose(each.points, estimate, atol=0.03)
        np.testing.assert_array_equal(each.cells, mesh.cells)
    np.testing.assert_allclose(found.uncertainty, np.sqrt(np.var(drawn, axis=0, ddof=1).sum(axis=1)), atol=0.02)
    assert "WARNING" not in caplog.text


def test_the_command_writes_the_uncertainty(cli, tmp_path, rng):
    case = synthetic("volume", tmp_path / "run")
    write_mesh(mesh := mesh_in(case.run.fixed, rng), source := tmp_path / "in.ply")
    assert cli("apply", case.folder, source, "--to", "moving", "--draws", 5, "-o", tmp_path / "out.vtp").exit_code == 0
    reader, expected = vtkXMLPolyDataReader(), apply(case.run, mesh, to="moving", draws=5)
    reader.SetFileName(str(tmp_path / "out.vtp"))
    reader.Update()
    data = reader.GetOutput()
    np.testing.assert_allclose(vtk_to_numpy(data.GetPoints().GetData()) * [-1, -1, 1], expected.mesh.points, atol=1e-4)
    np.testing.assert_allclose(vtk_to_numpy(data.GetPointData().GetScalars()), expected.uncertainty, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "options", "text"),
    [
        ("out.nii", {}, r"\.vtp"),
        ("out.stl", {"draws": 3}, "a value at each vertex"),
        ("out.vtp", {"draws": 1}, "at least 2"),
        ("out.vtp", {"labels": True}, "label maps"),
        ("out.vtp", {"frame": "ras"}, "says that it is LPS"),
        ("out.vtp", {"frame": "voxels"}, "lps, ras"),
        ("in.ply", {"overwrite": True}, "the input too"),
    ],
)
def test_bad_requests_write_nothing(name, options, text, tmp_path, rng):
    case = synthetic("volume", tmp_path / "run")
    write_mesh(mesh_in(case.run.fixed, rng), source := tmp_path / "in.ply")
    with pytest.raises((InputError, OutputError), match=text):
        apply(case.run, source, to="moving", output=tmp_path / name, **options)
    assert {path.name for path in tmp_path.iterdir()} == {"run", "in.ply"}


def test_a_mesh_that_misses_says_whether_the_frame_is_why(tmp_path, rng, caplog):
    space = Space((20, 20, 20), homogeneous(np.eye(3), [30, 40, 0]))
    np.savetxt(path := tmp_path / "unmarked.xyz", mesh_in(space, rng).points)
    assert misplacement(read_mesh(path, "ras").points, space, "a") is None
    assert "swapped, 100% would" in misplacement(read_mesh(path).points, space, "a")
    assert "only 25%" in (text := misplacement(np.array([[35, 45, z] for z in (5, 50, 60, 70)]), space, "a"))
    assert "would not mend" in text
    apply(synthetic("volume", tmp_path / "run").run, path, to="moving")
    assert "none of it lies inside the fixed space" in caplog.text
