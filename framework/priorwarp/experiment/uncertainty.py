"""What an experiment implies for its draws: which sampler, and which checkpoints are its own."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pydantic

from priorwarp.errors import ExperimentError
from priorwarp.experiment.document import Document
from priorwarp.experiment.inputs import leaves
from priorwarp.experiment.loading import explain
from priorwarp.experiment.schema import Experiment
from priorwarp.inference.model import Model
from priorwarp.interfaces.drawing import PosteriorSampler
from priorwarp.interfaces.sampler import Sampler
from priorwarp.sampling.checkpoints import Checkpoints

MOST_COEFFICIENTS = {False: 300, True: 30}
"""For `hmc`, by whether intensities are compared. Those have many modes, between which it seldom moves."""
MOST_VOXELS = 5000


def suitable_sampler(model: Model, experiment: Experiment) -> Sampler:
    """One that draws. An optimiser that was chosen goes on finding the mode."""
    if isinstance(given := experiment.sampler, PosteriorSampler):
        return given
    provided = frozenset({"gradient", "curvature"}).intersection(*(each.provides for each in model.likelihoods))
    is_small = (model.prior.factor.size if model.prior else 0) <= MOST_COEFFICIENTS[model.reads_images]
    is_small &= model.pyramid.layers(0)[0].grid.size <= MOST_VOXELS
    name = "mh" if "gradient" not in provided else "hmc" if is_small or "curvature" not in provided else "laplace"
    description: dict[str, Any] = {"type": name} | ({} if given == Sampler.build("map") else {"optimiser": given})
    description["calibrated"] = model.compares_intensities
    description |= experiment.uncertainty if isinstance(experiment.uncertainty, dict) else {}
    try:
        return Sampler.build(description)
    except pydantic.ValidationError as failure:
        raise ExperimentError(f"The sampler '{name}': {explain(failure, Document(description))}") from None


def checkpoints_of(experiment: Experiment, folder: Path | None, posterior: Iterable[bytes]) -> Checkpoints | None:
    """`posterior` is its mode and its density there, which depend on every input but the sampler's own files."""
    if folder is None:
        return None
    description: dict[str, Any] = experiment.describe() | {"backend": experiment.backend.type_name}
    del description["sampler"]["checkpoint"]
    values = [holder[key] for _, holder, key in leaves(description["sampler"])]
    files = [value.read_bytes() for value in values if isinstance(value, Path) and value.is_file()]
    return Checkpoints(folder, [repr(description).encode(), *files, *posterior])
