"""Checks of a factor against its kernel, and of adjoints against the maps that they belong to."""

import contextlib
from collections.abc import Iterator

import numpy as np

from priorwarp.compute.linear import LinearMap
from priorwarp.factors.factor import Factor
from priorwarp.geometry.grid import Grid
from priorwarp.interfaces.backend import Backend, Device
from priorwarp.interfaces.kernel import Kernel
from priorwarp.testing.search import CheckFailure

TOLERANCE = 1e-3
"""What a factor under test is asked to leave out."""
_SLACK = 0.03
"""The share of a kernel's covariances by which its factor's may be off for no known reason."""
_ADJOINT = 1e-3
"""Float32's rounding, as a share of a typical inner product."""
_PROBES, _NODES = 6, 96


@contextlib.contextmanager
def _started(device: Device | None) -> Iterator[Device]:
    with contextlib.nullcontext(device) if device else Backend.build("cpu").start() as started:
        yield started


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values, dtype=float))))


def check_adjoint(
    linear: LinearMap, shape: tuple[int, ...], *, device: Device | None = None, seed: int = 0, name: str = "The map"
) -> None:
    """⟨A x, y⟩ = ⟨x, Aᵀ y⟩ for random x of this shape, and neither method changes its argument or an earlier result."""
    rng = np.random.default_rng(seed)
    with _started(device) as started:
        held: list[tuple[object, np.ndarray]] = []

        def call(method: str, values: np.ndarray) -> np.ndarray:
            argument = started.asarray(values.copy())
            result = getattr(linear, method)(argument)
            held.append((argument, values))
            if not all(np.array_equal(started.to_host(array), copy) for array, copy in held):
                raise CheckFailure(f"{name}: `{method}` changed its argument, or an array from an earlier call.")
            held.append((result, copy := started.to_host(result).copy()))
            if not np.isfinite(copy).all():
                raise CheckFailure(f"{name}: `{method}` gave numbers that are not finite.")
            return copy.astype(float)

        for _ in range(2):
            image = call("apply", x := rng.standard_normal(shape, np.float32))
            back = call("adjoint", y := rng.standard_normal(image.shape, np.float32))
            if back.shape != x.shape:
                raise CheckFailure(f"{name}: `apply` takes shape {x.shape}, but `adjoint` gives {back.shape}.")
            left, right = (image * y).sum(), (x * back).sum()
            if abs(left - right) > _ADJOINT * (np.linalg.norm(image) + np.linalg.norm(back)):
                raise CheckFailure(
                    f"{name}: `adjoint` is not the adjoint of `apply`: ⟨A x, y⟩ = {left:.6g}, ⟨x, Aᵀ y⟩ = {right:.6g}."
                )


def check_factor_adjoints(factor: Factor, domain: Grid, *, device: Device | None = None, seed: int = 0) -> None:
    """`check_adjoint` on a factor's domain, on a part of it, once coarsened, and at points in and around it."""
    rng, shape = np.random.default_rng(seed), np.array(domain.shape)
    coarse = domain.resized(np.maximum(shape // 2, 2))
    smaller, kept = factor.coarsened(coarse.spacing)
    if not len(kept) == len(np.intersect1d(kept, np.arange(factor.size))) == smaller.size:
        raise CheckFailure(f"`coarsened` must name each of its {smaller.size} coefficients once, among {factor.size}.")
    points = domain.to_world(rng.uniform(-1, shape, (8, domain.dim)))[[*range(8), 0]]
    with _started(device) as started:
        maps = {
            "on its domain": (factor, factor.on(domain, started)),
            "on a finer part": (factor, factor.on(domain.parallel(0.3, 0.6, shape), started)),
            "at points": (factor, factor.at(points, domain, started)),
            "coarsened, on a coarse grid": (smaller, smaller.on(coarse, started)),
            "coarsened, at points": (smaller, smaller.at(points, domain, started)),
        }
        for where, (owner, linear) in maps.items():
            check_adjoint(linear, (owner.size,), device=started, seed=seed, name=f"The factor {where}")


def _detail(kernel: Kernel, x: np.ndarray, y: np.ndarray, exact: np.ndarray, domain: Grid) -> np.ndarray:
    """For each covariance, how much of it is finer than the grid: its second differences over half a step.

    Where the kernel is smooth, that is twice the most that linear interpolation loses. At a jump, it is the jump.
    """
    detail = np.zeros_like(exact)
    for half in domain.axes.T / 2:
        detail += np.abs(kernel.blocks(x - half, y) + kernel.blocks(x + half, y) - 2 * exact)
        detail += np.abs(kernel.blocks(x, y - half) + kernel.blocks(x, y + half) - 2 * exact)
    return detail


def _columns(rows: LinearMap, columns: LinearMap, count: int, dim: int, device: Device) -> np.ndarray:
    """The covariance (n, count, dim, dim) between the n places of one map and `count` points of another."""
    impulses = np.eye(dim * count).reshape(-1, dim, count)
    fields = [device.to_host(rows.apply(columns.adjoint(device.asarray(e)))).astype(float) for e in impulses]
    return np.reshape(fields, (dim, count, dim, -1)).transpose(3, 1, 2, 0)


def check_factor(
    kernel: Kernel,
    factor: Factor,
    domain: Grid,
    tolerance: float = TOLERANCE,
    *,
    device: Device | None = None,
    seed: int = 0,
) -> None:
    """`factor`, made by `kernel.factor(domain, tolerance)`, has the kernel's covariance among a sample of the nodes.

    It may lack detail finer than the spacing and what its `left_out` admits, which in turn must be no more than that
    detail and the tolerance explain. Beyond those, the root mean square error may be about 3% of the covariances'.
    """
    dim, chosen = domain.dim, np.random.default_rng(seed).permutation(domain.size)[:_NODES]
    x = domain.points().reshape(-1, dim)[chosen]
    count = len(y := x[:_PROBES])
    exact = kernel.blocks(x, y)
    detail = _detail(kernel, x, y, exact, domain)
    variance = np.einsum("nnaa->n", kernel.blocks(x, x)).mean()
    left_out = np.nan_to_num(factor.left_out)
    if factor.variances().shape != (factor.size,):
        raise CheckFailure(f"`variances` has shape {factor.variances().shape} for {factor.size} coefficients.")
    with _started(device) as started:
        probes = factor.at(y, domain, started)
        found = {
            "on": _columns(factor.on(domain, started), probes, count, dim, started)[chosen],
            "at": _columns(factor.at(x, domain, started), probes, count, dim, started),
            "covariance": factor.covariance(y, domain, started).reshape(dim, count, dim, count).transpose(1, 3, 0, 2),
        }
    # What is left out is fine detail, so its covariance dies away within a few steps.
    steps = np.linalg.norm(domain.to_index(x)[:, None] - domain.to_index(y), axis=-1)
    excused = detail + np.multiply.outer(left_out / dim / (1 + steps), np.ones((dim, dim)))
    for method, values in found.items():
        expected = exact[: len(values)]
        excess = np.maximum(np.abs(values - expected) - excused[: len(values)], 0)
        if not _rms(excess) <= _SLACK * _rms(expected) + 3 * tolerance * variance / dim:
            i, j, a, b = np.unravel_index(np.argmax(excess), excess.shape)
            raise CheckFailure(
                f"The factor does not match its kernel. Through `{method}`, the covariance of component {a} at the "
                f"first point with component {b} at the second is {values[i, j, a, b]:.4g}, and the kernel's is "
                f"{expected[i, j, a, b]:.4g}.",
                x[[i, j]],
            )
    if left_out < 0 or left_out > (_SLACK + 3 * tolerance) * variance:
        fine = np.einsum("nnaa->n", _detail(kernel, x, x, kernel.blocks(x, x), domain)).mean()
        if not 0 <= left_out <= (_SLACK + 3 * tolerance) * variance + fine:
            raise CheckFailure(
                f"The factor's `left_out` is {left_out:.3g} of a variance of {variance:.3g}. The tolerance of "
                f"{tolerance:g} and detail finer than the grid explain from 0 to {tolerance * variance + fine:.3g}."
            )
