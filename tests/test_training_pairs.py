"""Training pairs that are doubtful, or that need mending."""

import numpy as np
import pytest

import beans
import priorwarp
import scenes
from priorwarp import Image, Mesh
from priorwarp.geometry.outline import outline
from priorwarp.training.scans import read_scan

IMAGE, LABELS = beans.scan(1)


@pytest.mark.parametrize("dim", [2, 3])
def test_a_surface_in_the_wrong_frame_that_still_lies_in_its_image(device, caplog, dim):
    image, labels = beans.scan(1, dim, shift=(8, 6, 0))
    mesh = outline(labels, device)
    read_scan((image, mesh), 1, (), device)
    assert "WARNING" not in caplog.text
    read_scan((image, Mesh(mesh.points * [-1, -1, 1], mesh.cells)), 1, (), device)
    assert "RAS and LPS swapped" in caplog.text


def test_labels_of_the_same_shape_with_another_header(device, caplog):
    read_scan((IMAGE, Image(LABELS.data, LABELS.affine + 1e-6 * np.eye(4, k=1))), 1, (), device)
    read_scan((IMAGE, Image(LABELS.data[:-3], LABELS.affine)), 1, (), device)
    assert "WARNING" not in caplog.text
    read_scan((IMAGE, Image(LABELS.data, np.diag([1, -1, 1, 1]) @ LABELS.affine)), 1, (), device)
    assert "its header puts the voxels elsewhere" in caplog.text


def test_labels_that_the_image_cuts_off(device, caplog):
    read_scan((IMAGE.data[:42], LABELS.data[:42]), 1, (), device)
    assert "learns the cut as anatomy" in caplog.text


def test_stray_islands_are_left_out_and_large_pieces_kept(device, caplog):
    marked = LABELS.data.copy()
    marked[3:11, 3:11] = 1
    clean = read_scan((IMAGE, marked), 1, (), device)
    assert "WARNING" not in caplog.text
    marked[60:63, 3:6] = 1
    np.testing.assert_array_equal(read_scan((IMAGE, marked), 1, (), device).points, clean.points)
    assert "1 stray island(s), of 9 voxel(s)" in caplog.text


def test_loose_vertices_do_not_misplace_a_surface(device):
    mesh = outline(LABELS, device)
    loose = Mesh(
        np.vstack([mesh.points, mesh.points + 300 * np.eye(3)[0], mesh.points + 400 * np.eye(3)[0]]), mesh.cells
    )
    assert len(read_scan((IMAGE, loose), 1, (), device).points) <= len(mesh.points)
    run = priorwarp.register(loose, LABELS, alignment="none", threads=1)
    assert run.summary["surface"]["mean_mm"]["after"] < 0.1


def test_a_label_map_in_place_of_the_image(device, caplog):
    read_scan((LABELS, outline(LABELS, device)), 1, (), device)
    assert "only two values" in caplog.text


def test_slices_on_both_sides_of_45_degrees_are_not_mirrored():
    def tilted(seed, degrees):
        turn = priorwarp.homogeneous(scenes.turn(0, 0, -degrees) @ scenes.turn(90, 0, 0))
        return tuple(Image(each.data, turn @ each.affine) for each in beans.scan(seed))

    straddling, alike = (
        priorwarp.train_model([tilted(0, 44), tilted(1, degrees)], threads=1).appearance for degrees in (46, 44)
    )
    np.testing.assert_allclose(straddling.means.std(axis=1), alike.means.std(axis=1), atol=0.02)
