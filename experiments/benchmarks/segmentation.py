"""Active shape models, trained and fitted by the commands with no options. Linux only.

DATA holds asm/ (Scalismo's test: N.nii.gz with N.stl) and hippocampus/ (N.nii.gz with N_labels.nii.gz).
Surfaces become voxels by VTK here, and not by priorwarp.
"""

import argparse
import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
from measures import timed
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData
from vtkmodules.vtkImagingStencil import vtkImageStencilToImage, vtkPolyDataToImageStencil

import priorwarp

TRAINED = 30


def voxels(mesh, image):
    points, cells, surface = vtkPoints(), vtkCellArray(), vtkPolyData()
    points.SetData(numpy_to_vtk(image.space.grid.to_index(mesh.points), deep=True))
    cells.SetData(3, numpy_to_vtkIdTypeArray(mesh.cells.ravel(), deep=True))
    surface.SetPoints(points)
    surface.SetPolys(cells)
    stencil, filled = vtkPolyDataToImageStencil(), vtkImageStencilToImage()
    stencil.SetInputData(surface)
    stencil.SetOutputWholeExtent([end for n in image.data.shape for end in (0, n - 1)])
    filled.SetInputConnection(stencil.GetOutputPort())
    filled.Update()
    return vtk_to_numpy(filled.GetOutput().GetPointData().GetScalars()).reshape(image.data.shape, order="F") > 0


def command(*words):
    """The wall and the CPU seconds of a whole process."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    seconds = timed(sys.executable, "-m", "priorwarp", *words)[0]
    return seconds, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def fitted(model, path, marks, folder):
    """The Dice of the mean shape where it lies, of that under the fitted pose, and of the fit; and the seconds."""
    seconds, image = command("register", model, path, "-o", folder), priorwarp.read_image(path)
    is_mesh = marks.suffix == ".stl"
    truth = voxels(priorwarp.read_mesh(marks), image) if is_mesh else priorwarp.read_image(marks).data > 0
    mean, pose = priorwarp.read_model(model).mean(), np.array(priorwarp.Run.open(folder).summary["pose_ras"])
    posed = priorwarp.Mesh(mean.points @ pose[:3, :3].T + pose[:3, 3], mean.cells)
    found = voxels(mean, image), voxels(posed, image), priorwarp.read_image(folder / "labels.nii.gz").data > 0
    return *(2 * (each & truth).sum() / (each.sum() + truth.sum()) for each in found), *seconds


def row(name, splits):
    """Each split is the pairs to train on, and those to fit."""
    results, trainings = [], []
    for training, tests in splits:
        with tempfile.TemporaryDirectory() as scratch:
            model = Path(scratch, "model.h5")
            trainings.append(command("model", "train", *(path for pair in training for path in pair), "-o", model))
            results += [fitted(model, *pair, Path(scratch, str(n))) for n, pair in enumerate(tests)]
    mean, posed, fit, wall, cpu = np.transpose(results)
    print(
        f"| {name} | {mean.mean():.3f} | {posed.mean():.3f} | {fit.mean():.3f} | {fit.min():.3f} |",
        f"{np.median(wall):.1f} s ({np.median(cpu):.1f} s) |",
        "{:.0f} s ({:.0f} s) |".format(*np.mean(trainings, axis=0)),
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--folds", type=int, default=0, help="also cross-validate within the training crops")
    options = parser.parse_args()
    rings = [(options.data / f"asm/{n}.nii.gz", options.data / f"asm/{n}.stl") for n in range(7)]
    marked = sorted((options.data / "hippocampus").glob("*_labels.nii.gz"))
    crops = [(path.with_name(path.name.replace("_labels", "")), path) for path in marked]
    training, folds = crops[:TRAINED], [crops[n : TRAINED : options.folds] for n in range(options.folds)]
    print("| Data | Mean shape | Posed | Fit | Worst fit | A fit (CPU) | Training (CPU) |\n" + "|---" * 7 + "|")
    row("Scalismo's test", [(rings[1:], rings[:1])])
    row("Hippocampus, test crops", [(training, crops[TRAINED:])])
    if folds:
        row(
            "Hippocampus, cross-validation", [([each for each in training if each not in fold], fold) for fold in folds]
        )


if __name__ == "__main__":
    main()
