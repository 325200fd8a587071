"""Writes the synthetic data that the experiments name to experiments/data/."""

import argparse
from pathlib import Path

import numpy as np
from scipy.spatial import ConvexHull

import priorwarp
from priorwarp import Grid, Image, Mesh, Points, Process, VectorField, kernels
from priorwarp.phantom import head, true_map


def in_brain(points):
    return np.linalg.norm(points / [62, 78, 58], axis=-1) < 0.9


def make(folder, spacing=2.0):
    rng, shape = np.random.default_rng(0), tuple(round(side / spacing) for side in (160, 192, 152))
    grid = Grid(shape, priorwarp.homogeneous(spacing * np.eye(3), spacing / 2 * (1 - np.array(shape))))
    points, moved = grid.points(), true_map(grid.points())
    brain = in_brain(moved)
    images = {
        "fixed": (head(moved) + rng.normal(0, 2, shape)).astype(np.float32),
        "moving": (head(points) + rng.normal(0, 2, shape)).astype(np.float32),
        "hemispheres": (brain * np.where(moved[..., 0] > 0, 1, 2)).astype(np.uint8),
        "moving_hemispheres": (in_brain(points) * np.where(points[..., 0] > 0, 1, 2)).astype(np.uint8),
    }
    for name, values in images.items():
        priorwarp.write_image(Image(values, grid.affine), folder / f"{name}.nii.gz", overwrite=True)

    marks = rng.choice(points[brain], 60, replace=False)
    for name, where in (("fixed", marks), ("moving", true_map(marks) + rng.normal(0, 0.5, marks.shape))):
        priorwarp.write_points(Points(where), folder / f"{name}.mrk.json", overwrite=True)

    # A lumpy shell, as a sphere's vertices pushed outwards.
    ball = np.random.default_rng(1).normal(size=(1500, 3))
    ball /= np.linalg.norm(ball, axis=1, keepdims=True)
    shell = ball * [55, 70, 50] * (1 + 0.15 * np.sin(4 * ball[:, :1] + 1) * np.cos(3 * ball[:, 1:2] + ball[:, 2:]))
    for name, where in (("fixed", shell), ("moving", true_map(shell))):
        priorwarp.write_mesh(Mesh(where, ConvexHull(ball).simplices), folder / f"{name}.ply", overwrite=True)

    coarse = grid.spanned((21, 25, 20))
    space, process = (
        Image(np.zeros(coarse.shape), coarse.affine).space,
        Process.of(kernels.gaussian(length_scale=25, amplitude=2), coarse),
    )
    cohort = [folder / f"field_{n}.nii.gz" for n in range(1, 7)]
    for path in cohort:
        VectorField(space, np.moveaxis(process.sample(rng), -1, 0)).save(path, overwrite=True)
    priorwarp.build_model(cohort, folder / "model.h5", kind="displacement", overwrite=True)

    blocks = np.digitize(points, [-40, 0, 40]) @ [1, 4, 16] + 1
    priorwarp.write_image(Image(blocks.astype(np.uint8), grid.affine), folder / "blocks.nii.gz", overwrite=True)
    nodes = coarse.points()
    quarters = (nodes[..., :2] > 0) @ [1, 2]
    for n in range(1, 7):
        slopes, shifts = rng.normal(0, 0.03, (4, 3, 3))[quarters], rng.normal(0, 2, (4, 3))[quarters]
        vectors = np.einsum("...ab,...b->...a", slopes, nodes) + shifts + rng.normal(0, 0.5, nodes.shape)
        VectorField(space, np.moveaxis(vectors, -1, 0)).save(folder / f"velocity_{n}.nii.gz", overwrite=True)

    for n in range(1, 4):
        other = points * rng.normal(1.05, 0.04, 3) + rng.normal(0, 2, 3)
        scan = (head(other) + rng.normal(0, 2, shape)).astype(np.float32)
        for tag, values in (("", scan), ("_labels", in_brain(other).astype(np.uint8))):
            priorwarp.write_image(Image(values, grid.affine), folder / f"scans/{n}{tag}.nii.gz", overwrite=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spacing", type=float, default=2.0, help="the voxels' size in mm")
    make(Path(__file__).with_name("data"), parser.parse_args().spacing)
