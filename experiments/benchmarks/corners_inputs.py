"""The synthetic inputs of corners.py. Each function writes to the current folder, at a share of the usual size."""

from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull

import priorwarp
from priorwarp import Grid, Image, Mesh, Points, VectorField
from priorwarp.phantom import head, true_map

BOX = np.array([160, 192, 152])
QUICK = {"alignment": "none", "sampler": {"type": "map", "iterations": 2, "tolerance": 0}}


def _grid(shape, spacing):
    shape = np.round(shape).astype(int)
    return Grid(tuple(shape.tolist()), priorwarp.homogeneous(spacing * np.eye(3), spacing / 2 * (1 - shape)))


def _box(spacing):
    return _grid(BOX / spacing, spacing)


def _write(name, values, grid):
    priorwarp.write_image(Image(values, grid.affine), f"{name}.nii.gz")


def _bent(points):
    """A few millimetres, so that a run needs no alignment."""
    return points + 0.2 * (true_map(points) - points)


def _scan(points, seed):
    values = np.array([head(plane) for plane in points])
    return np.round(10 * values + np.random.default_rng(seed).normal(0, 20, values.shape)).astype(np.int16)


def _brain(points):
    return np.linalg.norm(points / [62, 78, 58], axis=-1) < 0.87


def volumes(share):
    """Two heads of 80 × 96 × 76 voxels, and 64 labels."""
    grid = _box(2 / share ** (1 / 3))
    points = grid.points()
    _write("fixed", _scan(map(_bent, points), 0), grid)
    _write("moving", _scan(points, 1), grid)
    _write("labels", (np.digitize(points, [-40, 0, 40]) @ [1, 4, 16] + 1).astype(np.uint8), grid)


def _textures(name, shape):
    grid, rng = _grid([*shape, 1], 1), np.random.default_rng(0)
    texture = sum(width * ndimage.gaussian_filter(rng.normal(size=grid.shape[:2]), width) for width in (1.5, 5, 15))
    places = np.indices(texture.shape)
    _write(f"{name}_moving", texture.astype(np.float32), grid)
    bent = ndimage.map_coordinates(texture, places + 2 * np.sin(places[::-1] / 30), order=1, mode="nearest")
    _write(f"{name}_fixed", bent.astype(np.float32), grid)


def slices(share):
    """Textures of 512², of 96² for the chains, and of 800 × 16."""
    _textures("slice", [512 * share**0.5] * 2)
    _textures("patch", [96 * share**0.5] * 2)
    _textures("strip", [800 * share, 16])


def meshes(share):
    """Two lumpy shells of 10,000 vertices."""
    for seed, (name, move) in enumerate((("fixed", lambda points: points), ("moving", _bent))):
        ball = np.random.default_rng(seed).normal(size=(round(10_000 * share), 3))
        ball /= np.linalg.norm(ball, axis=1, keepdims=True)
        shell = ball * [55, 70, 50] * (1 + 0.15 * np.sin(4 * ball[:, :1] + 1) * np.cos(3 * ball[:, 1:2] + ball[:, 2:]))
        priorwarp.write_mesh(Mesh(move(shell), ConvexHull(ball).simplices), f"{name}.ply")


def points(share):
    """100 pairs of landmarks, a list of 10,000 points, and one small image for them to lie on."""
    rng, grid = np.random.default_rng(0), _box(4)
    marks, cloud = (rng.uniform(-50, 50, (round(count * share), 3)) for count in (100, 10_000))
    for name, where in (("fixed", marks), ("moving", _bent(marks)), ("cloud", cloud)):
        priorwarp.write_points(Points(where), f"{name}.csv")
    _write("coarse", _scan(grid.points(), 0), grid)


def fields(share):
    """40 subjects' fields of 20 × 24 × 19 vectors, in which four regions move each as one."""
    rng, grid = np.random.default_rng(0), _box(8)
    nodes, space = grid.points(), Image(np.zeros(grid.shape), grid.affine).space
    quarters = (nodes[..., :2] > 0) @ [1, 2]
    for n in range(round(40 * share)):
        slopes, shifts = rng.normal(0, 0.02, (4, 3, 3))[quarters], rng.normal(0, 1, (4, 3))[quarters]
        vectors = np.einsum("...ab,...b->...a", slopes, nodes) + shifts + rng.normal(0, 0.3, nodes.shape)
        VectorField(space, np.moveaxis(vectors, -1, 0)).save(f"fields/{n}.nii.gz")


def _labelled(folder, count):
    rng, grid = np.random.default_rng(0), _box(6)
    for n in range(count):
        where = grid.points() * rng.normal(1.08, 0.03, 3) + rng.normal(0, 2, 3)
        _write(f"{folder}/{n}", _scan(where, n), grid)
        _write(f"{folder}/{n}_labels", _brain(where).astype(np.uint8), grid)


def scans(share):
    """Three labelled heads of 27 × 32 × 25 voxels, and never under two."""
    _labelled("scans", max(2, round(3 * share)))


def model(share):
    priorwarp.build_model(sorted(Path("fields").iterdir()), "model.h5", kind="displacement")


def segmenter(share):
    """The same at every size."""
    _labelled("training", 3)
    priorwarp.train_model("training", "segmenter.h5")


def run(share):
    priorwarp.register("fixed.nii.gz", "moving.nii.gz", "run", **QUICK)


def draws(share):
    """A run with error bars, from landmarks, since that is quick at any size."""
    likelihood = {"type": "landmarks", "fixed": "few.csv", "moving": "few_moving.csv"}
    marks = np.random.default_rng(0).uniform(-50, 50, (20, 3))
    priorwarp.write_points(Points(marks), "few.csv")
    priorwarp.write_points(Points(_bent(marks)), "few_moving.csv")
    priorwarp.register(
        "fixed.nii.gz",
        "moving.nii.gz",
        "draws",
        prior={"kernel": {"type": "gaussian", "length_scale": 30, "amplitude": 3}},
        transform="displacement",
        likelihood=likelihood,
        sampler={"type": "laplace", "chains": 2, "draws": 2, "optimiser": QUICK["sampler"]},
        pyramid={"spacing": 4},
    )


def series(share):
    image = priorwarp.read_image("moving.nii.gz")
    priorwarp.write_image(priorwarp.Series(np.stack([image.data] * 4, -1), image.affine), "series.nii.gz")


NEEDS = {model: [fields], run: [volumes], draws: [volumes], series: [volumes]}
