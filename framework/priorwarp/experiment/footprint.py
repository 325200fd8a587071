"""The memory that a registration will need, estimated before it starts."""

from priorwarp.inference.exploring import LEAST_KEPT
from priorwarp.inference.model import Model
from priorwarp.interfaces.drawing import PosteriorSampler
from priorwarp.interfaces.sampler import Sampler
from priorwarp.memory import require_memory

# In bytes, from the measured peaks in docs/limits.md. An entry is one component of the field at one control node.
_LIBRARIES = 80e6
_FIXED_VOXEL, _COMPARED_VOXEL, _ENTRY, _COEFFICIENT = 35, 45, 70, 95
_KEPT_ENTRY, _RECORDED_DRAW = 3, 4000


def footprint(model: Model, sampler: Sampler) -> float:
    """The bytes that fitting, drawing and writing add to what the process holds once the model is bound."""
    pyramid, entries = model.pyramid, model.domain.size * model.domain.dim
    needed = _LIBRARIES + _FIXED_VOXEL * pyramid.native.size
    if pyramid.device.is_host:
        needed += _COMPARED_VOXEL * pyramid.layers(0)[0].grid.size
        needed += _ENTRY * entries + _COEFFICIENT * model.prior.factor.size if model.prior else 0
    if isinstance(sampler, PosteriorSampler):
        draws, at_once = sampler.chains * sampler.draws, min(sampler.chains, getattr(pyramid.device, "threads", 1))
        needed += entries * (_ENTRY * at_once + _KEPT_ENTRY * min(sampler.keep or LEAST_KEPT, draws))
        needed += _RECORDED_DRAW * draws
    return needed


def check_footprint(model: Model, sampler: Sampler) -> None:
    remedy = f"Crop the images, or set pyramid.spacing={2 * model.pyramid.spacing(0).min():.2g}"
    if isinstance(sampler, PosteriorSampler):
        remedy += ", or use fewer threads, sampler.draws or sampler.keep"
    require_memory(footprint(model, sampler), "This run", f"{remedy}.")
