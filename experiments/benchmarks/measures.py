"""Accuracy of an ITK displacement field, by SimpleITK alone, and the cost of a process."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import psutil
import SimpleITK as sitk


def _transform(field):
    return sitk.DisplacementFieldTransform(sitk.ReadImage(field, sitk.sitkVectorFloat64))


def mean_dice(field, fixed_labels, moving_labels):
    """Over the labels that both maps hold."""
    fixed, moving = sitk.ReadImage(fixed_labels, sitk.sitkUInt32), sitk.ReadImage(moving_labels, sitk.sitkUInt32)
    overlap = sitk.LabelOverlapMeasuresImageFilter()
    overlap.Execute(fixed, sitk.Resample(moving, fixed, _transform(field), sitk.sitkNearestNeighbor))
    common = np.intersect1d(sitk.GetArrayViewFromImage(fixed), sitk.GetArrayViewFromImage(moving))
    return np.mean([overlap.GetDiceCoefficient(int(label)) for label in common if label])


def mean_distance(field, fixed_points, moving_points):
    """In mm, between the mapped fixed landmarks and the moving ones, from files in elastix's format."""
    transform = _transform(field)
    mapped = [transform.TransformPoint(point) for point in np.loadtxt(fixed_points, skiprows=2).tolist()]
    return np.linalg.norm(mapped - np.loadtxt(moving_points, skiprows=2), axis=1).mean()


def folded_voxels(field):
    """How many have a Jacobian determinant of zero or less, by central differences."""
    image = sitk.ReadImage(field)
    dim = image.GetDimension()
    # The filter takes no account of the direction matrix, so the vectors are turned onto the image's axes for it.
    along_axes = sitk.GetArrayFromImage(image) @ np.reshape(image.GetDirection(), (dim, dim))
    turned = sitk.GetImageFromArray(along_axes, isVector=True)
    turned.SetSpacing(image.GetSpacing())
    return int((sitk.GetArrayFromImage(sitk.DisplacementFieldJacobianDeterminant(turned)) <= 0).sum())


def timed(*command, environment=None):
    """The seconds, peak memory in GB and output of a process. Linux only.

    A child starts with its parent's peak, so the process that asks must be smaller than the one measured.
    """
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        child = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=environment)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        log.seek(0)
        output = log.read()
    if status:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{output}")
    return seconds, usage.ru_maxrss / 1e6, output


def timed_with_children(*command):
    """Seconds, and the peak in GB of the proportional memory of a process and its children, sampled twice a second."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while True:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, sum(each.memory_full_info().pss for each in [process, *process.children()]))
            assert process.wait(0.5) == 0
            return time.perf_counter() - start, peak / 1e9
