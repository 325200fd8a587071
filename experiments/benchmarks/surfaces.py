"""Surface fits, against trimesh's non-rigid ICP after Amberg. docs/surfaces.md gives the method."""

import argparse
import tempfile
import time
from pathlib import Path

import compare
import measures
import numpy as np
import point_cloud_utils as pcu
import trimesh

import priorwarp
from priorwarp.geometry.grid import transformed
from priorwarp.geometry.procrustes import procrustes


def as_trimesh(points, cells):
    return trimesh.Trimesh(points, cells, process=False)


def marked(path):
    points = priorwarp.read_points(path.with_suffix(".json"))
    return priorwarp.read_mesh(path), points.coordinates[np.argsort(points.labels)]


def distances(points, cells, target):
    """Mean and Hausdorff, over both directions, by point-cloud-utils."""
    meshes = [
        (np.array(p, float, order="C"), np.array(c, np.int32, order="C"))
        for p, c in ((points, cells), (target.points, target.cells))
    ]
    ways = [pcu.closest_points_on_mesh(own[0], *other)[0] for own, other in (meshes, meshes[::-1])]
    return np.mean([way.mean() for way in ways]), max(way.max() for way in ways)


def ours(fixed, moving, *options):
    """As a whole process."""
    with tempfile.TemporaryDirectory() as scratch:
        paths = Path(scratch, "fixed.ply"), Path(scratch, "moving.ply")
        for mesh, path in zip((fixed, moving), paths, strict=True):
            priorwarp.write_mesh(mesh, path)
        seconds = measures.timed(compare.PRIORWARP, "register", *paths, "-o", Path(scratch, "run"), *options)[0]
        return priorwarp.read_mesh(Path(scratch, "run", "fitted.ply")).points, seconds


def amberg(fixed, moving):
    """As a call."""
    start = time.perf_counter()
    points = trimesh.registration.nricp_amberg(*(as_trimesh(mesh.points, mesh.cells) for mesh in (fixed, moving)))
    return points, time.perf_counter() - start


def vertebrae(data):
    (fixed, marks), rows = marked(data / "vertebrae/reference.ply"), {ours: [], amberg: []}
    reference = as_trimesh(fixed.points, fixed.cells)
    places, _, cells = reference.nearest.on_surface(marks)
    weights = trimesh.triangles.points_to_barycentric(reference.triangles[cells], places)
    for path in sorted(data.glob("vertebrae/0*.ply")):
        moving, truth = marked(path)
        pose = procrustes(truth, marks)
        moving = priorwarp.Mesh(transformed(pose, moving.points), moving.cells)
        for tool, found in rows.items():
            points, seconds = tool(fixed, moving)
            carried = marks + (weights[..., None] * (points - fixed.points)[fixed.cells[cells]]).sum(axis=1)
            cosines = (as_trimesh(points, fixed.cells).face_normals * reference.face_normals).sum(axis=1)
            error = np.linalg.norm(carried - transformed(pose, truth), axis=1).mean()
            found.append([*distances(points, fixed.cells, moving), error, (cosines < 0).mean(), seconds])
    for tool, found in rows.items():
        text = "mean {:.2f} mm, Hausdorff {:.1f} mm, landmarks {:.2f} mm, flipped {:.3%}, {:.1f} s"
        yield f"Vertebrae, {tool.__name__}", text.format(*np.mean(found, axis=0))


def femur(data):
    fixed, moving = (priorwarp.read_mesh(data / f"femur/{name}.stl") for name in ("reference", "target"))
    model = data / "femur/model_rank51.h5"
    for name, options in (("no options", ()), ("the rank-51 model", ("--model", model))):
        points, seconds = ours(fixed, moving, *options)
        yield f"Femur, {name}", f"mean {distances(points, fixed.cells, moving)[0]:.2f} mm, {seconds:.1f} s"
    priorwarp.register(model, moving)
    for sampler in ("map", {"type": "hmc", "warmup": 50, "draws": 500}):
        start = time.perf_counter()
        posterior = priorwarp.register(model, moving, sampler=sampler).summary["posterior"]
        text = f"{time.perf_counter() - start:.1f} s"
        if posterior:
            found = posterior["mixing"].values()
            ess = min(min(each["ess_bulk"], each["ess_tail"]) for each in found)
            text += f", R-hat {max(each['rhat'] for each in found):.3f}, ESS {ess:.0f}"
        yield f"Femur, the model, in Python, {posterior['sampler'] if posterior else sampler}", text


def hands(data):
    """The contours are in correspondence, which the fit is not told."""
    fixed, rows = priorwarp.read_mesh(data / "hands/hand-0.vtk"), []
    for path in sorted(set(data.glob("hands/hand-*.vtk")) - {data / "hands/hand-0.vtk"}):
        moving = priorwarp.read_mesh(path)
        run = priorwarp.register(fixed, moving)
        surface, misses = run.summary["surface"], np.linalg.norm(run.to_moving(fixed.points) - moving.points, axis=1)
        rows.append([surface["mean_mm"]["after"], surface["hausdorff_mm"]["after"], misses.mean()])
    text = "mean {:.2f}, Hausdorff {:.1f}, to the true partner {:.1f}"
    yield "Hands: median", text.format(*np.median(rows, axis=0))
    yield "Hands: worst", text.format(*np.max(rows, axis=0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds vertebrae/, femur/ and hands/")
    parser.add_argument("parts", nargs="*", help="by default, all")
    arguments = parser.parse_args()
    for part in (femur, hands, vertebrae):
        for name, result in part(arguments.data) if part.__name__ in (arguments.parts or [part.__name__]) else ():
            print(f"| {name} | {result} |", flush=True)


if __name__ == "__main__":
    main()
