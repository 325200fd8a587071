"""Mesh files and Procrustes alignment."""

import struct

import numpy as np
import pytest
from scipy.linalg import orthogonal_procrustes
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from priorwarp import InputError, OutputError
from priorwarp.files.meshes import SUFFIXES, read_mesh, write_mesh
from priorwarp.geometry.mesh import Mesh
from priorwarp.geometry.procrustes import procrustes

LPS = np.array([-1, -1, 1])
SQUARE = np.array([[1, 2, 3], [5, 2, 3], [5, 6, 4], [1, 6, 3]])
VERTICES = "".join(f"{x} {y} {z}\n" for x, y, z in SQUARE)


@pytest.fixture
def surface(rng):
    directions = rng.standard_normal((60, 3))
    points = directions / np.linalg.norm(directions, axis=1, keepdims=True) * [30, 20, 10] + [5, -40, 100]
    return Mesh(points, ConvexHull(points).simplices)


@pytest.mark.parametrize("suffix", [suffix for suffix in SUFFIXES if suffix != ".xyz"])
def test_a_surface_survives_each_format(surface, suffix, tmp_path):
    write_mesh(surface, path := tmp_path / f"surface{suffix}")
    found = read_mesh(path)
    np.testing.assert_allclose(found.points[found.cells], surface.points[surface.cells], atol=1e-5)
    assert (b"SCANNER_ANAT" if suffix == ".gii" else b"SPACE") in path.read_bytes()
    if suffix == ".stl":
        first_seen = list(dict.fromkeys(surface.cells.ravel()))
        np.testing.assert_allclose(found.points, surface.points[first_seen], atol=1e-5)
    else:
        np.testing.assert_array_equal(found.cells, surface.cells)
    with pytest.raises(OutputError, match="--overwrite"):
        write_mesh(surface, path)


@pytest.mark.parametrize(
    ("cells", "suffixes"),
    [([], ".ply .obj .vtk .vtp .xyz"), ([[0, 1], [1, 3]], ".obj .vtk .vtp"), ([[0, 1, 2, 3]], ".vtk")],
)
def test_other_cells_survive_or_are_refused(cells, suffixes, tmp_path):
    for suffix in SUFFIXES:
        path = tmp_path / f"mesh{suffix}"
        if suffix in suffixes:
            write_mesh(Mesh(SQUARE, cells), path)
            np.testing.assert_array_equal(read_mesh(path).points, SQUARE)
            assert read_mesh(path).cells.tolist() == cells
        else:
            with pytest.raises(OutputError, match=r"\.vtk"):
                write_mesh(Mesh(SQUARE, cells), path)
            assert not path.exists()


@pytest.mark.parametrize(("title", "signs"), [("any", LPS), ("SPACE=LPS", LPS), ("3D Slicer output. SPACE=RAS", 1)])
@pytest.mark.parametrize(
    ("section", "cells"),
    [
        ("POLYGONS 1 5\n4 0 1 2 3", [[0, 1, 2], [0, 2, 3]]),
        ("TRIANGLE_STRIPS 1 5\n4 0 1 3 2", [[0, 1, 3], [3, 1, 2]]),
        ("LINES 2 7\n3 0 1 2\n2 3 0", [[0, 1], [1, 2], [3, 0]]),
    ],
)
def test_the_marker_names_the_frame_and_long_cells_are_cut(title, signs, section, cells, tmp_path):
    path = tmp_path / "square.vtk"
    path.write_text(
        f"# vtk DataFile Version 3.0\n{title}\nASCII\nDATASET POLYDATA\nPOINTS 4 float\n{VERTICES}{section}\n"
    )
    np.testing.assert_array_equal(read_mesh(path).points, SQUARE * signs)
    assert read_mesh(path).cells.tolist() == cells


def test_textures_do_not_renumber_vertices(tmp_path):
    vertices = "".join(f"v {line}\n" for line in VERTICES.splitlines())
    (path := tmp_path / "a.obj").write_text(f"{vertices}vt 0 0\nvt 1 1\nvn 0 0 1\nf 3/1/1 1/2/1 2/1/1\nf 1/1 3/2 4/2\n")
    np.testing.assert_array_equal(read_mesh(path).points, SQUARE * LPS)
    assert read_mesh(path).cells.tolist() == [[2, 0, 1], [0, 2, 3]]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("damage", ["missing", "empty", "text", "cut"])
def test_a_bad_file_gives_one_error_and_no_other_output(surface, suffix, damage, tmp_path, capfd):
    write_mesh(Mesh(surface.points) if suffix == ".xyz" else surface, path := tmp_path / f"bad{suffix}")
    whole = path.read_bytes()
    cut = whole[: whole.rindex(b" ")] if suffix in (".obj", ".xyz") else whole[: len(whole) * 2 // 3]
    path.unlink()
    if damage != "missing":
        path.write_bytes({"empty": b"", "text": b"Dear reader,\n" * 20, "cut": cut}[damage])
    with pytest.raises(InputError, match=f"bad{suffix}"):
        read_mesh(path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("points", "cells", "text"),
    [(SQUARE, [[0, 1, 4]], "0 to 3"), (SQUARE, [[0.5, 1]], "whole numbers"), (SQUARE * np.nan, [], "not finite")],
)
def test_a_malformed_mesh_is_refused(points, cells, text):
    with pytest.raises(InputError, match=text):
        Mesh(points, cells)


def test_procrustes_agrees_with_scipy(surface, rng):
    source, weights = surface.points, rng.integers(1, 4, len(surface.points))
    target = 1.3 * Rotation.from_rotvec([1, -2, 0.5]).apply(source) + 7 + rng.standard_normal(source.shape)
    a, b = (np.repeat(points, weights, axis=0) for points in (source, target))
    rotation, strength = orthogonal_procrustes(a - a.mean(axis=0), b - b.mean(axis=0))
    for scale, factor in [(False, 1), (True, strength / a.var(axis=0).sum() / len(a))]:
        found = procrustes(source, target, weights, scale)
        np.testing.assert_allclose(found[:3, :3], factor * rotation.T, atol=1e-12)
        np.testing.assert_allclose(found[:3] @ [*a.mean(axis=0), 1], b.mean(axis=0))


@pytest.mark.parametrize("dim", [2, 3])
def test_procrustes_never_reflects(dim, rng):
    source = rng.standard_normal((9, dim))
    assert np.linalg.det(procrustes(source, source * [-1, 1, 1][:dim])) == pytest.approx(1)


@pytest.mark.parametrize("layout", ["ascii", "binary_big_endian"])
def test_a_ply_with_mixed_polygons_and_other_properties(layout, tmp_path):
    header = (
        f"ply\nformat {layout} 1.0\ncomment SPACE=RAS\nelement vertex 4\nproperty double x\nproperty double y\n"
        "property double z\nproperty uchar red\nelement face 3\nproperty list uchar int vertex_indices\n"
        "property float quality\nend_header\n"
    )
    rows = [("dddB", [*point, 200]) for point in SQUARE]
    rows += [(f"B{len(face)}if", [len(face), *face, 0.5]) for face in ([3, 2, 1], [0, 1, 2, 3], [0, 3, 1])]
    text = "".join(" ".join(map(str, values)) + "\n" for _, values in rows).encode()
    binary = b"".join(struct.pack(f">{codes}", *values) for codes, values in rows)
    (path := tmp_path / "a.ply").write_bytes(header.encode() + (text if layout == "ascii" else binary))
    np.testing.assert_array_equal(read_mesh(path).points, SQUARE)
    assert read_mesh(path).cells.tolist() == [[3, 2, 1], [0, 1, 2], [0, 2, 3], [0, 3, 1]]
