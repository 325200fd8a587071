"""What an experiment implies for its draws: which sampler, and which checkpoints are its own."""

from collections.abc import Iterable
from pathlib import Path

from priorwarp.experiment.inputs import leaves
from priorwarp.experiment.schema import Experiment
from priorwarp.inference.model import Model
from priorwarp.interfaces.drawing import PosteriorSampler
from priorwarp.interfaces.sampler import Sampler
from priorwarp.sampling.checkpoints import Checkpoints

MOST_COEFFICIENTS = 300
MOST_VOXELS = 5000
"""Within both, `hmc` takes seconds. Larger images have many modes, between which it seldom moves."""


def suitable_sampler(model: Model, given: Sampler) -> Sampler:
    """One that draws. An optimiser that was chosen goes on finding the mode."""
    if isinstance(given, PosteriorSampler):
        return given
    provided = frozenset({"gradient", "curvature"}).intersection(*(each.provides for each in model.likelihoods))
    coefficients = model.prior.factor.size if model.prior else 0
    is_small = coefficients <= MOST_COEFFICIENTS and model.pyramid.layers(0)[0].grid.size <= MOST_VOXELS
    name = "mh" if "gradient" not in provided else "hmc" if is_small or "curvature" not in provided else "laplace"
    return Sampler.build({"type": name} | ({} if given == Sampler.build("map") else {"optimiser": given}))


def checkpoints_of(experiment: Experiment, folder: Path | None, posterior: Iterable[bytes]) -> Checkpoints | None:
    """`posterior` is its mode and its density there, which depend on every input but the sampler's own files."""
    if folder is None:
        return None
    description = experiment.describe() | {"backend": experiment.backend.type_name}
    values = [holder[key] for _, holder, key in leaves(description["sampler"])]
    files = [value.read_bytes() for value in values if isinstance(value, Path) and value.is_file()]
    return Checkpoints(folder, [repr(description).encode(), *files, *posterior])
