"""A commented experiment to start from."""

import math
import os
from pathlib import Path

import yaml

from priorwarp.errors import ExperimentError, OutputError
from priorwarp.experiment.checking import check_experiment
from priorwarp.experiment.kinds import is_mesh
from priorwarp.files.images import write_image
from priorwarp.files.staging import beside, check_free, staged_file

_HEAD = """\
# This runs as it is, with `priorwarp run FILE`. To change something, remove the # before its lines.
# `priorwarp check FILE` finds mistakes, and `priorwarp plugins NAME` shows a component's parameters.
# Paths are relative to this file, and lengths are millimetres. The map takes the fixed space to the moving one.

"""
_IMAGES = """
#fixed_mask: fixed_mask.nii.gz      # Use the fixed image only where this is non-zero. There is a moving_mask too.
#transform: displacement            # velocity does not fold; displacement may.

# How the images are compared: ncc for any contrasts, ssd for equal intensities, or mi for mutual information.
#likelihood:
#  - {type: ncc, weight: 1}         # It learns its `contrast`, same or different, if the prior learns.
#  - {type: landmarks, fixed: fixed.mrk.json, moving: moving.mrk.json, noise: 1}

#pyramid: {spacing: 2}              # The finest level's voxel size. A larger one is faster and coarser.
"""
_MESHES = """
#transform: velocity                # velocity does not fold; displacement may.

# How the surfaces are compared: closest_point or, if both are closed, signed_distance.
#likelihood:
#  - {type: closest_point, weight: 1}
#  - {type: landmarks, fixed: fixed.mrk.json, moving: moving.mrk.json, noise: 1}
"""
_REST = """
#alignment: rigid                   # The pose's freedom: none, rigid or affine.

# How large and how smooth the deformation is. By default the lengths follow the data, and the amplitudes are learnt
# from a pair of images. `priorwarp prior FILE` draws it.
#prior:
#  type: gaussian_process
#  learn: true                      # For images. Without it, the amplitudes below are held.
#  kernel:
#    type: sum
#    terms:
#      - {type: gaussian, length_scale: 25, amplitude: 4}
#      - {type: matern, nu: 0.5, length_scale: 12, amplitude: 3}

#sampler: {type: map, iterations: [40, 20]}     # The most on each level, ending with the finest.
#uncertainty: true                  # Also draw from the posterior, for error bars.
#seed: 0

# Run every combination of some values, and score each against data that the registration does not see.
#sweep:
#  likelihood.0.weight: [0.5, 1, 2]
#score:
#  labels: {fixed: fixed_labels.nii.gz, moving: moving_labels.nii.gz}
"""


def _named(path: Path, folder: Path) -> str:
    """Relative if it lies in the folder, so that the two can move together."""
    path, folder = path.expanduser().absolute(), folder.absolute()
    return str(path.relative_to(folder) if path.is_relative_to(folder) and ".." not in folder.parts else path)


def write_starter(
    output: str | os.PathLike[str],
    fixed: str | os.PathLike[str] | None = None,
    moving: str | os.PathLike[str] | None = None,
    *,
    overwrite: bool = False,
) -> list[Path]:
    """Write an experiment for two images or meshes, or else for the demo's heads. Returns the files written."""
    output, heads = Path(output), {}
    if output.suffix.lower() not in (".yaml", ".yml"):
        raise OutputError(f"{output}: expected the name of an experiment, ending in .yaml.")
    check_free(output, overwrite)
    if fixed is not None and moving is not None:
        inputs = {"fixed": Path(fixed), "moving": Path(moving)}
        check_experiment(inputs)
    elif fixed is None and moving is None:
        from priorwarp import phantom

        inputs = {key: beside(output, f"-{key}", ".nii.gz") for key in ("fixed", "moving")}
        heads = dict(zip(inputs.values(), phantom.heads(), strict=True))
    else:
        raise ExperimentError("Give both the fixed and the moving file, or neither.")
    named = {key: _named(path, output.parent) for key, path in inputs.items()}
    text = _HEAD + yaml.safe_dump(named, allow_unicode=True, width=math.inf)
    with staged_file(output, overwrite) as staged:
        staged.write_text(text + (_MESHES if any(map(is_mesh, inputs.values())) else _IMAGES) + _REST, encoding="utf-8")
        for path, image in heads.items():
            write_image(image, staged.with_name(path.name))
    return [output, *heads]
