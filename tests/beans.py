"""Labelled scans of a synthetic organ, in 2-D or 3-D, whose outline is known in closed form."""

import numpy as np

import priorwarp
import scenes
from priorwarp import Image

SHAPES, SPACINGS = {2: (72, 64), 3: (36, 34, 28)}, {2: 1.0, 3: 2.0}


def scan(seed, dim=2, degrees=0.0, shift=(0, 0, 0)):
    """An image in units of its own, and its labels. The organ is bent, brighter at one end, and lies among clutter."""
    rng, affine = np.random.default_rng(seed), scenes.affine_of(SHAPES[dim], SPACINGS[dim])
    points, is_used = scenes.voxel_points(SHAPES[dim], affine), np.arange(3) < dim
    x, y, z = np.moveaxis(
        (points - rng.normal(0, 2, 3) * is_used) @ scenes.turn(0, 0, degrees + rng.normal(0, 5)), -1, 0
    )
    a, b, c = np.array([20, 11, 13]) * np.exp(rng.normal(0, 0.12, 3))
    radius = np.sqrt((x / a) ** 2 + ((y + 3 - rng.normal(8, 2) * (x / a) ** 2) / b) ** 2 + (z / c) ** 2)
    inside = 0.5 + 0.5 * np.tanh(12 * (1 - radius))
    values = inside * (100 + x) + (1 - inside) * (45 + 10 * scenes.waves(points, seed, (8, 30)))
    values = (values + rng.normal(0, 3, values.shape)) * 10 ** rng.uniform(-2, 2)
    affine[:3, 3] += shift
    return Image(values.astype(np.float32), affine), Image((radius < 1).astype(np.uint8), affine)


def folder(path, count=5):
    for seed in range(count):
        for image, tag in zip(scan(seed), ("", "_labels"), strict=True):
            priorwarp.write_image(image, path / f"{seed:03}{tag}.nii.gz")
    return path


def dice(a, b):
    a, b = (priorwarp.read_image(each).data > 0.5 for each in (a, b))
    return 2 * (a & b).sum() / (a.sum() + b.sum())
