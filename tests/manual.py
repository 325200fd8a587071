"""The small files that the manual's commands name. Images are slices, and subjects are beans."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

import beans
import cohorts
import priorwarp
import scenes
from priorwarp import Image, Points

SHAPE, SPACING = (40, 44), 2.0


def truth(points):
    """From the fixed slice to the moving one."""
    return points + np.array([2, -1, 0])


def _images(folder):
    fixed, moving = scenes.pair(truth, SHAPE, SPACING)
    images = {"fixed": fixed, "moving": moving, "t2": Image(200 - moving.data, moving.affine)}
    images["fine"] = scenes.picture(scenes.organ, (60, 60))
    for name, image in [("fixed_mask", fixed), ("fixed_labels", fixed), ("moving_labels", moving)]:
        images[name] = Image((image.data > 10).astype(np.uint8), image.affine)
    for name, image in images.items():
        scenes.save(image, folder / f"{name}.nii.gz")
    (folder / "dicom").mkdir()
    stored = sitk.JoinSeries(sitk.ReadImage(folder / "moving.nii.gz", sitk.sitkInt16))
    stored.SetMetaData("0008|0060", "MR")  # Without a modality, the slice's place is not written.
    sitk.WriteImage(stored, folder / "dicom/1.dcm")
    sitk.WriteTransform(sitk.AffineTransform([1, 0, 0, 1], [-1, 1]), folder / "out0GenericAffine.mat")
    cohorts.field(np.zeros_like, fixed.space).save(folder / "out1Warp.nii.gz")
    marks = scenes.probes(count=20) * [1, 1, 0]
    for name, points in {"a": marks, "b": truth(marks), "marks": marks}.items():
        priorwarp.write_points(Points(points), folder / f"{name}.mrk.json")


def _surfaces(folder):
    names = ["reference.ply", "target.stl", *(f"shapes/{n}.ply" for n in range(4))]
    for name, mesh in zip(names, cohorts.shapes(len(names)), strict=True):
        priorwarp.write_mesh(mesh, folder / name)


def _subjects(folder):
    def save(image, name):
        priorwarp.write_image(Image(image.data[::2, ::2], image.affine * [2, 2, 1, 1]), folder / f"{name}.nii.gz")

    save(beans.scan(8)[0], "template")
    save(beans.scan(9)[0], "new")
    for n in range(4):
        for image, tag in zip(beans.scan(n), ("", "_labels"), strict=True):
            save(image, f"scans/{n:03}{tag}")
    rows = [f"{n:03},scans/{n:03}.nii.gz,{'ab'[n % 2]}\n" for n in range(4)]
    (folder / "subjects.csv").write_text("id,image,group\n" + "".join(rows))
    for n in range(4):
        pair = folder / "template.nii.gz", folder / f"scans/{n:03}.nii.gz"
        priorwarp.register(*pair, folder / f"runs/{n:03}", alignment="none")


def write_files(folder: Path):
    for write in (_images, _surfaces, _subjects):
        write(folder)
    return folder
