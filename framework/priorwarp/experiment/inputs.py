"""Reading the images that an experiment names."""

from dataclasses import replace

import numpy as np

from priorwarp.errors import InputError
from priorwarp.experiment.schema import IMAGES, Experiment
from priorwarp.files.images import read_image
from priorwarp.geometry.image import Image

BYTES_PER_FIXED_VOXEL = 200
"""A little over the default experiment's measured peak."""


def read_inputs(experiment: Experiment) -> dict[str, Image]:
    """By their keys in the experiment."""
    images = {
        key: read_image(
            source,
            experiment.header,
            name=f"the {key.replace('_', ' ') if 'mask' in key else key + ' image'}",
            bytes_per_voxel=BYTES_PER_FIXED_VOXEL if key == "fixed" else 32,
        )
        for key in IMAGES
        if (source := getattr(experiment, key)) is not None
    }
    for key in ("fixed", "moving"):
        mask, image = getattr(experiment, f"{key}_mask"), images[key]
        if isinstance(mask, np.ndarray):
            if mask.shape not in (image.space.shape, image.space.grid.shape):
                raise InputError(f"The {key} mask is a bare array, so it needs its image's shape, {image.space.shape}.")
            images[f"{key}_mask"] = Image(mask.reshape(image.space.shape), image.affine, f"the {key} mask")
    fixed, moving = images["fixed"], images["moving"]
    if fixed.space.dim != moving.space.dim:
        raise InputError(
            f"{fixed.name} is {fixed.space.dim}-D and {moving.name} is {moving.space.dim}-D. "
            "Both must be slices, or both volumes."
        )
    return images | {"moving": replace(moving, partner=fixed.space)}
