"""Reading the inputs that an experiment names."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from priorwarp.errors import InputError
from priorwarp.experiment.schema import IMAGES, Experiment
from priorwarp.files.images import read_image
from priorwarp.geometry.image import Image
from priorwarp.inference.layer import Layer
from priorwarp.inference.pyramid import Pyramid, PyramidSettings
from priorwarp.interfaces.backend import Device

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
        if isinstance(mask := getattr(experiment, f"{key}_mask"), np.ndarray):
            image = images[key]
            if mask.shape not in (image.space.shape, image.space.grid.shape):
                raise InputError(f"The {key} mask is a bare array, so it needs its image's shape, {image.space.shape}.")
            images[f"{key}_mask"] = Image(mask.reshape(image.space.shape), image.affine, f"the {key} mask")
    if "moving" not in images:
        return images
    fixed, moving = images["fixed"], images["moving"]
    if fixed.space.dim != moving.space.dim:
        raise InputError(
            f"{fixed.name} is {fixed.space.dim}-D and {moving.name} is {moving.space.dim}-D. "
            "Both must be slices, or both volumes."
        )
    return images | {"moving": replace(moving, partner=fixed.space)}


def pyramid_of(images: dict[str, Image], settings: PyramidSettings, device: Device) -> Pyramid:
    layers = [Layer.of(images[key], images.get(f"{key}_mask"), device) for key in ("fixed", "moving") if key in images]
    spaces = images["fixed"].space, images["moving"].space if "moving" in images else None
    return Pyramid(layers[0], layers[-1], settings, spaces)


def leaves(description: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any, Any]]:
    """Every plain value of a described experiment: its keys, and the list or mapping and the key that hold it."""
    for key, value in description.items() if isinstance(description, dict) else enumerate(description):
        if isinstance(value, dict | list):
            yield from leaves(value, (*path, str(key)))
        else:
            yield (*path, str(key)), description, key


def input_files(experiment: Experiment) -> list[Path]:
    return [holder[key] for _, holder, key in leaves(experiment.describe()) if isinstance(holder[key], Path)]
