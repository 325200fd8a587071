"""Checks of a transform's displacement, derivative and adjoint against each other."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from priorwarp.interfaces.backend import Backend, Device
from priorwarp.interfaces.transform import Transform
from priorwarp.testing.factors import check_adjoint
from priorwarp.testing.functions import Watch, check_slope
from priorwarp.testing.search import CheckFailure

_SHAPES = {2: (12, 10), 3: (7, 6, 5)}


def _check_on(transform: Transform, shape: tuple[int, ...], device: Device, seed: int) -> None:
    rng, dim = np.random.default_rng(seed), len(shape)
    watch = Watch(f"{type(transform).__name__} in {dim}-D", device)

    def deform(field: Any) -> Any:
        return transform.deform(field, device).displacement

    def displaced(field: np.ndarray) -> np.ndarray:
        found = device.to_host(watch(deform, device.asarray(field)))
        if found.shape != field.shape or found.dtype != np.float32 or not np.isfinite(found).all():
            raise CheckFailure(
                f"{watch.name}: expected a finite float32 displacement of shape {field.shape}, "
                f"found {found.dtype} of shape {found.shape}."
            )
        return found

    phases = np.tensordot(rng.normal(0, 0.4, (dim, dim)), np.indices(shape) + 2.5, 1)
    field, force = np.sin(phases), rng.standard_normal(phases.shape)
    if (most := np.abs(displaced(0 * field)).max()) > 1e-6:
        raise CheckFailure(f"{watch.name}: a field of zeros moves points, by up to {most:.3g} steps.")
    deformation = transform.deform(device.asarray(field), device)
    # Samplers hold on to one deformation while they make others.
    displaced(field / 2)
    check_adjoint(deformation, field.shape, device=device, seed=seed, name=watch.name)
    gradient = device.to_host(deformation.adjoint(device.asarray(force)))
    fault = f"{watch.name}: `apply` is not the derivative of the displacement"
    check_slope(lambda other: float((force * displaced(other)).sum()), field, gradient, fault)


def check_transform(transform: Any, *, dims: Sequence[int] = (2, 3), seed: int = 0, backend: Any = "cpu") -> None:
    """Raise `CheckFailure` unless a transform's `apply` is its displacement's derivative, with the right `adjoint`.

    `transform` is an instance, a name or a mapping. In each of `dims` it gets a smooth field of up to one grid step.
    """
    transform = Transform.build(transform)
    with Backend.build(backend).start() as device:
        for dim in dims:
            _check_on(transform, _SHAPES[dim], device, seed)
