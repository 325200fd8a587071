"""Draws in the layout that ArviZ opens."""

from collections.abc import Mapping
from importlib import metadata
from pathlib import Path

import numpy as np

_AXES = {"probes": ("probe", "ras"), "coefficients": ("coefficient",), "pose": ("pose_parameter",)}


def write_draws(path: Path, groups: Mapping[str, Mapping[str, np.ndarray]]) -> None:
    """Arrays are shaped (chain, draw, ...), except in the group "constant_data"."""
    import h5netcdf

    from priorwarp.files.trees import in_memory

    with in_memory(path) as buffer, h5netcdf.File(buffer, "w") as file:
        for title, arrays in groups.items():
            group, leading = file.create_group(title), () if title == "constant_data" else ("chain", "draw")
            group.attrs.update(inference_library="priorwarp", inference_library_version=metadata.version("priorwarp"))
            for name, array in arrays.items():
                own = _AXES.get(name) or [f"{name}_dim_{n}" for n in range(array.ndim - len(leading))]
                for axis, length in zip((*leading, *own), array.shape, strict=True):
                    if axis not in group.dimensions:
                        group.dimensions[axis] = length
                        group.create_variable(axis, (axis,), data=np.arange(length))
                if name == "diverging":
                    # NetCDF has no booleans. This is how xarray marks them.
                    group.create_variable(name, leading, data=(array > 0).astype(np.int8)).attrs["dtype"] = "bool"
                else:
                    group.create_variable(name, (*leading, *own), data=array)
