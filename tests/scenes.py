"""Synthetic images whose true maps are known in closed form."""

import nibabel
import numpy as np
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from priorwarp import Image

FLIP = np.array([-1.0, -1.0, 1.0])


def turn(*degrees):
    return Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()


def affine_of(shape, spacing=1.0, axes=None, centre=(0, 0, 0)):
    affine = np.eye(4)
    affine[:3, :3] = (np.eye(3) if axes is None else axes) * spacing
    affine[:3, 3] = centre - affine[:3, :3] @ (np.array((*shape, 1)[:3]) - 1) / 2
    return affine


def voxel_points(shape, affine):
    indices = np.moveaxis(np.indices((*shape, 1)[:3]), 0, -1)
    return (indices @ affine[:3, :3].T + affine[:3, 3]).reshape(*shape, 3)


def waves(points, seed, wavelengths, count=40):
    """A random smooth function of unit variance."""
    rng = np.random.default_rng(seed)
    directions = rng.normal(size=(3, count))
    frequencies = 2 * np.pi * directions / np.linalg.norm(directions, axis=0) / np.geomspace(*wavelengths, count)
    return np.sin(points @ frequencies + rng.uniform(0, 7, count)).sum(axis=-1) * np.sqrt(2 / count)


def texture(points):
    """Detail everywhere, so that every crop has something to match."""
    return 100 + 50 * np.tanh(waves(points, 0, (9, 60)))


def organ(points):
    """A textured ellipsoid, about 60 mm long, on a background of zero."""
    return texture(points) / (1 + np.exp(np.minimum(25 * (np.linalg.norm(points / [24, 30, 20], axis=-1) - 1), 50)))


def bend(points, size=1.5):
    return points + size * np.stack([waves(points, 10 + axis, (60, 90), 6) for axis in range(3)], axis=-1)


def picture(function, shape, spacing=1.0, axes=None, centre=(0, 0, 0)):
    affine = affine_of(shape, spacing, axes, centre)
    return Image(function(voxel_points(shape, affine)).astype(np.float32), affine)


def pair(truth=bend, shape=(36, 42, 32), spacing=2.0, scene=organ):
    return picture(lambda x: scene(truth(x)), shape, spacing), picture(scene, shape, spacing)


def probes(radii=(15, 20, 12), count=300):
    """Points well inside the organ."""
    points = np.random.default_rng(0).uniform(-1, 1, (count, 3))
    return points[np.linalg.norm(points, axis=1) < 1] * radii


def error(run, truth, points=None):
    points = probes() if points is None else points
    return np.linalg.norm(run.to_moving(points) - truth(points), axis=1).mean()


def save(image, path):
    stored = nibabel.Nifti1Image(image.data, image.affine, dtype=image.data.dtype)
    stored.set_qform(image.affine, 1)
    stored.set_sform(image.affine, 1)
    stored.to_filename(path)
    return path


def itk_transform(folder):
    return sitk.DisplacementFieldTransform(sitk.ReadImage(folder / "warp.nii.gz", sitk.sitkVectorFloat64))


def itk_mismatch(folder, fixed, moving):
    """How far warped.nii.gz is from SimpleITK's own resampling of the original files, as a share of their range."""
    fixed, moving, ours = (sitk.ReadImage(path, sitk.sitkFloat32) for path in (fixed, moving, folder / "warped.nii.gz"))
    theirs = sitk.GetArrayFromImage(sitk.Resample(moving, fixed, itk_transform(folder)))
    for get in (sitk.Image.GetOrigin, sitk.Image.GetSpacing, sitk.Image.GetDirection):
        np.testing.assert_allclose(get(ours), get(fixed), atol=1e-3)
    # A voxel that lands on the very edge of the moving image may be rounded to either side of it.
    return np.quantile(np.abs(theirs - sitk.GetArrayFromImage(ours)), 0.9995) / np.ptp(theirs)
