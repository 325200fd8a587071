"""A back end against the CPU's: the kit's checks, then values, gradients and whole registrations, then times."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from priorwarp import runner
from priorwarp.compute.sampling import interpolation, lattice
from priorwarp.experiment.schema import Experiment
from priorwarp.files.images import read_image
from priorwarp.geometry.cells import halved
from priorwarp.geometry.grid import Grid
from priorwarp.geometry.image import Image
from priorwarp.geometry.mesh import Mesh
from priorwarp.geometry.resample import linear_at
from priorwarp.inference.climb import Fit
from priorwarp.inference.exploring import final_posterior
from priorwarp.inference.fit import fit
from priorwarp.interfaces.backend import Backend
from priorwarp.interfaces.sampler import Sampler
from priorwarp.progress import Progress
from priorwarp.results.carry import apply
from priorwarp.results.stored import Run
from priorwarp.testing.likelihoods import check_likelihood
from priorwarp.testing.priors import check_prior
from priorwarp.testing.samplers import check_sampler
from priorwarp.testing.search import CheckFailure

_CPU = {"type": "cpu", "threads": 2}
_LIKELIHOODS = ("ssd", "ncc", "mi")
_SAMPLERS = ("map", "laplace", {"type": "hmc", "chains": 2, "warmup": 50})
_MOST_DRAWN = 300**3
"""Voxels. Larger pairs are only registered."""


def made_pair(side: int) -> tuple[Image, Image]:
    """Random texture, and the same under a smooth deformation of about a fiftieth of the side."""
    rng, grid = np.random.default_rng(0), Grid((side,) * 3, np.eye(4))
    with Backend.build("cpu").start() as device:

        def waves(channels: int, nodes: int) -> np.ndarray:
            coarse = grid.spanned((nodes,) * 3)
            return interpolation(coarse, grid, device).apply(device.normal(rng, (channels, *coarse.shape)))

        moving = 100 + 15 * sum(waves(1, max(side // step, 3))[0] for step in (2, 8, 32))
        positions = np.clip(lattice(grid.shape, np.eye(4), device) + side / 50 * waves(3, 4), 0, side - 1)
        return Image(np.array(linear_at(device.asarray(moving), positions, device))), Image(np.array(moving))


def _ellipsoids() -> tuple[Mesh, Mesh]:
    points = np.vstack([np.eye(3), -np.eye(3)])
    cells = np.array([(a, b, c) for a in (0, 3) for b in (1, 4) for c in (2, 5)])
    for _ in range(3):
        points, cells = halved(points, cells)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return Mesh(points * [20, 15, 10], cells), Mesh(points * [22, 13, 11], cells)


def _at_a_random_state(experiment: Experiment) -> tuple[float, np.ndarray, np.ndarray]:
    """The log density's rise from the prior's centre, its gradient, and the curvature's product with the state."""
    with runner.started(experiment) as (device, _):
        model, rng = runner.bound(experiment, device, Progress())[2], np.random.default_rng(0)
        assert model.prior is not None
        posterior, centre = final_posterior(model, Fit(model.expected(), device.zeros((model.prior.factor.size,))))
        state = {name: device.asarray(0.02 * rng.standard_normal(block.size)) for name, block in centre.items()}
        value, gradient = posterior.gradient(state)
        found = gradient, posterior.information(state).apply(state)
        slope, bend = (np.concatenate([device.to_host(blocks[name]) for name in state]) for blocks in found)
        return value - posterior.log_density(centre), slope, bend


def _agree(what: str, found: Any, expected: Any, tolerance: float) -> str:
    if not (error := np.linalg.norm(found - expected) / np.linalg.norm(expected)) <= tolerance:
        raise CheckFailure(f"{what} differs from the CPU's by {error:.2g} of its size, and may by {tolerance}.")
    return f"{error:.1e}"


def compare_values(backend: Any) -> Iterator[str]:
    images = made_pair(24)
    for name, (fixed, moving) in {**dict.fromkeys(_LIKELIHOODS, images), "signed_distance": _ellipsoids()}.items():
        keys = {"fixed": fixed, "moving": moving, "likelihood": name, "transform": "velocity"}
        ours, theirs = (_at_a_random_state(Experiment.build(keys | {"backend": each})) for each in (backend, _CPU))
        parts = zip(("value", "gradient", "curvature"), ours, theirs, strict=True)
        yield f"{name}: " + ", ".join(f"{what} {_agree(f'The {what} of {name}', a, b, 0.01)}" for what, a, b in parts)


def _timed(task: Callable[[], Any], repeats: int) -> float:
    """Seconds for each call, after one that may compile. The task must wait for its result."""
    task()
    start = time.perf_counter()
    for _ in range(repeats):
        task()
    return (time.perf_counter() - start) / repeats


def _measured(images: tuple[Image, Image], backend: Any) -> tuple[Run, dict[str, float], float | None]:
    experiment, rng = (
        Experiment.build({"fixed": images[0], "moving": images[1], "backend": backend}),
        np.random.default_rng(0),
    )
    if backend is not _CPU:
        runner.run(experiment)  # A GPU compiles for each layout of its arrays, and its pool of memory has to grow.
    start = time.perf_counter()
    run = runner.run(experiment)
    seconds = {"Registration": time.perf_counter() - start}
    assert isinstance(run, Run)
    with runner.started(experiment) as (device, _):
        held = device.held_bytes()
        if images[0].data.size <= _MOST_DRAWN:
            model = runner.bound(experiment, device, Progress())[2]
            posterior, mode = final_posterior(model, fit(model, run.pose, experiment.sampler, rng, Progress()), False)
            seconds["Gradient"] = _timed(lambda: posterior.gradient(mode), 5)
            first: Any = (laplace := Sampler.build("laplace")).init(rng, posterior, mode)
            seconds["Laplace draw"] = _timed(lambda: device.total(getattr(laplace.step(rng, first)[0], "shifts")), 3)  # noqa: B009
    return run, seconds, held


def _dice(run: Run, labels: tuple[Any, Any]) -> float:
    fixed, warped = read_image(labels[0]).data, apply(run, labels[1], to="fixed", labels=True)
    assert isinstance(warped, Image)
    masks = ((fixed == label, warped.data == label) for label in np.intersect1d(fixed, warped.data) if label)
    return float(np.mean([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in masks]))


def compare_registrations(backend: Any, images: tuple[Image, Image], labels: tuple[Any, Any] | None) -> Iterator[str]:
    runner.register(*made_pair(24), backend=_CPU)  # So that its time does not include compiling.
    (ours, quick, held), (theirs, slow, _) = (_measured(images, each) for each in (backend, _CPU))
    grid = ours.fixed.grid
    points = grid.to_world(np.random.default_rng(0).uniform(0.25, 0.75, (1000, grid.dim)) * grid.shape)
    with ours.started() as first, theirs.started() as second:
        gap = np.median(np.linalg.norm(first.to_moving(points) - second.to_moving(points), axis=1)) / grid.spacing.min()
    if not gap < 0.25:
        raise CheckFailure(f"The registration differs from the CPU's by {gap:.2g} voxels at the median point.")
    yield f"Registration: {gap:.2g} voxels from the CPU's at the median point"
    if labels:
        yield f"Dice: {_dice(ours, labels):.4f}, and {_dice(theirs, labels):.4f} on the CPU"
    for name, seconds in quick.items():
        yield f"{name}: {seconds:.3g} s, and {slow[name]:.3g} s on two threads of the CPU: {slow[name] / seconds:.3g}x"
    if held is not None:
        yield f"Memory: {held / 1e9:.2f} GB held after the registration"


def check_backend(
    backend: Any = "cupy",
    images: tuple[Any, Any] | None = None,
    *,
    labels: tuple[Any, Any] | None = None,
    side: int = 160,
    say: Callable[[str], Any] = print,
) -> None:
    """Raise `CheckFailure` unless a back end passes the kit's checks and agrees with the CPU's. `say` hears figures.

    It registers `images`, fixed and moving, or else a made pair of this `side`. `labels` are theirs, for Dice.
    """
    for name in _LIKELIHOODS:
        check_likelihood(name, backend=backend)
    check_prior("gaussian_process", draws=200, backend=backend)
    for sampler in _SAMPLERS:
        check_sampler(sampler, backend=backend)
    say("The kit's checks pass.")
    pair = (read_image(images[0]), read_image(images[1])) if images else made_pair(side)
    for lines in (compare_values(backend), compare_registrations(backend, pair, labels)):
        for line in lines:
            say(line)
