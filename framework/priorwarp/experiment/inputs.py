"""Reading the inputs that an experiment names."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from priorwarp.errors import InputError
from priorwarp.experiment.kinds import is_mesh, is_model
from priorwarp.experiment.schema import IMAGES, Experiment
from priorwarp.files.images import read_image, read_volumes
from priorwarp.files.series import Series
from priorwarp.geometry.image import Image
from priorwarp.geometry.mesh import Mesh
from priorwarp.inference.layer import Layer
from priorwarp.inference.pyramid import Pyramid, PyramidSettings
from priorwarp.inference.sources import Sources, spaces_of
from priorwarp.interfaces.backend import Device
from priorwarp.memory import require_memory
from priorwarp.plugin.component import Settings

BYTES_PER_FIXED_VOXEL = 200
"""A little over the default experiment's measured peak. `footprint` follows with a closer estimate."""
_BYTES_IF_COARSENED = 60
Inputs = dict[str, Any]
"""Images or meshes."""


def _volume(found: Image | Series, key: str, number: int | None) -> Image:
    volumes = list(found) if isinstance(found, Series) else [found]
    if number is None and len(volumes) > 1:
        raise InputError(
            f"{found.name}: expected one 2-D or 3-D image, found shape {found.data.shape}. Pick a volume with the key "
            f"`{key}_volume`, as in --set {key}_volume=0. `apply` then carries the whole series."
        )
    if (number := number or 0) >= len(volumes):
        raise InputError(f"{key}_volume is {number}, and {found.name} has {len(volumes)} volume(s), numbered from 0.")
    return volumes[number]


def _read(key: str, source: Any, experiment: Experiment) -> Image | Mesh:
    if is_model(source):
        from priorwarp.models.storage import read_model

        model = read_model(source)
        if not isinstance(model.reference, Mesh):
            raise InputError(
                f"{model.name} is a model of fields. Give its template as the fixed image, and it as --model."
            )
        return replace(model.reference, name=model.name)
    if "mask" not in key and is_mesh(source):
        from priorwarp.models.shapes import read_shape

        is_file = isinstance(source, Path)
        return read_shape(source, str(source) if is_file else f"the {key} mesh")
    name = f"the {key.replace('_', ' ') if 'mask' in key else key + ' image'}"
    each = 32 if key != "fixed" else _BYTES_IF_COARSENED if experiment.pyramid.spacing else BYTES_PER_FIXED_VOXEL
    found = read_volumes(source, experiment.header, name=name, bytes_per_voxel=each)
    image = read_image(found) if "mask" in key else _volume(found, key, getattr(experiment, f"{key}_volume"))
    if not isinstance(source, Path):
        require_memory(each * image.data.size, f"{image.name}: an image of shape {image.data.shape}", "Crop it.")
    return image


def read_inputs(experiment: Experiment) -> Inputs:
    """By their keys in the experiment."""
    sources = {key: source for key in IMAGES if (source := getattr(experiment, key)) is not None}
    images: Inputs = {key: _read(key, source, experiment) for key, source in sources.items()}
    for key in ("fixed", "moving"):
        if isinstance(mask := getattr(experiment, f"{key}_mask"), np.ndarray):
            image = images[key]
            if mask.shape not in (image.space.shape, image.space.grid.shape):
                raise InputError(f"The {key} mask is a bare array, so it needs its image's shape, {image.space.shape}.")
            images[f"{key}_mask"] = Image(mask.reshape(image.space.shape), image.affine, f"the {key} mask")
    if isinstance(images.get("moving"), Image):
        images["moving"] = replace(images["moving"], partner=spaces_of(images["fixed"], images["moving"], 1.0)[0])
    return images


def pyramid_of(images: Inputs, settings: PyramidSettings, device: Device, coarseness: float = 1.0) -> Pyramid:
    """`coarseness` widens the grid about a mesh."""
    spaces, layers = spaces_of(images["fixed"], images.get("moving"), coarseness), []
    for key, space in zip(("fixed", "moving"), spaces, strict=True):
        if space is not None and isinstance(images[key], Mesh):
            layers.append(Layer(space.grid, device.zeros(space.grid.shape), None, 0.0, 1.0, device))
        elif space is not None:
            layers.append(Layer.of(images[key], images.get(f"{key}_mask"), device))
    return Pyramid(
        layers[0], layers[-1], settings, Sources((images["fixed"], images.get("moving")), spaces, device, layers)
    )


def leaves(description: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any, Any]]:
    """Every plain value of a described experiment: its keys, and the list or mapping and the key that hold it."""
    for key, value in description.items() if isinstance(description, dict) else enumerate(description):
        if isinstance(value, dict | list):
            yield from leaves(value, (*path, str(key)))
        else:
            yield (*path, str(key)), description, key


def input_files(experiment: Settings) -> list[Path]:
    return [holder[key] for _, holder, key in leaves(experiment.describe()) if isinstance(holder[key], Path)]
