"""Training pairs that are doubtful, or that need mending."""

import numpy as np
import pytest

import beans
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
