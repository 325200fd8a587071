"""The Gaussian that approximates a posterior: its centre, and draws from it that never form its precision."""

from collections.abc import Callable

import numpy as np

from priorwarp.interfaces.backend import Device
from priorwarp.interfaces.prior import Position
from priorwarp.interfaces.sampler import Information, Target
from priorwarp.loops import Array
from priorwarp.sampling.metric import Metric

_NEWTON_STEPS = 20


def polished(target: Target, metric: Metric, position: Position) -> Position:
    """After Gauss-Newton steps, of which the first reaches a Gaussian's mean. The position itself if it is there.

    The noise is held: at the joint mode the field would pass through the data, and the noise would vanish.
    """
    layout, length = metric.layout, 1.0
    value, gradient = target.gradient(position)
    for _ in range(_NEWTON_STEPS):
        white = metric.pulled(layout.flat({name: block * (name != "noise") for name, block in gradient.items()}))
        if length * target.device.dot(white, white) < 1e-3:
            break
        trial = layout.split(layout.flat(position) + length * metric.coloured(white))
        if (found := target.gradient(trial))[0] > value:
            position, (value, gradient) = trial, found
        else:
            length /= 2
    return position


def conjugate_gradients(
    times: Callable[[Array], Array],
    eased: Callable[[Array], Array],
    residual: Array,
    enough: float,
    iterations: int,
    device: Device,
) -> tuple[Array, int, float]:
    """Solve (I + H) x = residual, which is overwritten. `times` is H, and `eased` the preconditioner.

    Returns x, the iterations, and the residual's squared size, which ends them once it is `enough`.
    """
    solution, direction, count = device.zeros(residual.shape), eased(residual), 0
    size = device.dot(residual, direction)
    while count < iterations and size > enough:
        product = times(direction)
        product += direction
        length = size / device.dot(direction, product)
        solution += length * direction
        product *= length
        residual -= product
        step = eased(residual)
        size, before = device.dot(residual, step), size
        direction *= size / before
        direction += step
        count += 1
    return solution, count, size


def gaussian_draw(
    information: Information, metric: Metric, rng: np.random.Generator, tolerance: float, iterations: int
) -> tuple[Array, int, float]:
    """A flat draw from N(0, (I + H)⁻¹) at the metric's power, the iterations, and the residual for each informed entry.

    Conjugate gradients solve (I + H) x = z + η, where z ~ N(0, I) and η ~ N(0, H), preconditioned by the metric.
    """
    if metric.is_exact:
        return metric.coloured(metric.white(rng)), 0, 0.0
    layout, device, power = metric.layout, metric.layout.device, metric.power

    def times(direction: Array) -> Array:
        product = layout.flat(information.apply(layout.split(direction)))
        product *= power
        return product

    noise = metric.white(rng) + power**0.5 * layout.flat(information.draw(rng))
    # Entries that the data ignore are solved at once. However many they are, they must not flatter the residual.
    first = max(layout.size - device.total(1 / metric.diagonal()), 1)
    solution, count, size = conjugate_gradients(times, metric.solved, noise, tolerance**2 * first, iterations, device)
    return solution, count, (size / first) ** 0.5
