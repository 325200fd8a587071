"""A given map as the beginning of a fit: its affine part as the pose, and the rest as the first coefficients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from priorwarp.compute.linear import mix
from priorwarp.errors import InputError
from priorwarp.experiment.start import HeldTransform, StartFile
from priorwarp.files.fields import VectorField
from priorwarp.files.transforms import Part, parts_of, read_transform
from priorwarp.geometry.grid import Grid, transformed
from priorwarp.geometry.image import Space
from priorwarp.geometry.procrustes import procrustes
from priorwarp.geometry.warp import Warp
from priorwarp.inference.chain import run_chain
from priorwarp.inference.model import Model
from priorwarp.inference.posterior import FieldModel
from priorwarp.interfaces.backend import Device
from priorwarp.interfaces.prior import Position
from priorwarp.interfaces.sampler import Sampler, Target
from priorwarp.loops import Array
from priorwarp.results.stored import TRANSFORM, Run
from priorwarp.warning import warn

NOISE = 0.03
"""How closely the first coefficients are to follow it, in steps of the control grid."""
_PROBES, _ITERATIONS = 4000, 30


@dataclass(frozen=True, eq=False)
class _Step:
    """On points (n, 3) in RAS mm."""

    moved: Callable[[np.ndarray], np.ndarray]
    pose: np.ndarray | None
    """Its 4 × 4 affine part, if it has one of its own."""
    deforms: bool


def _of_part(part: Part, invert: bool, fixed: Space, name: str) -> _Step:
    dim = part.space.dim if isinstance(part, VectorField) else len(part) - 1
    if dim < fixed.dim:
        raise InputError(f"{name} is 2-D, and the images are 3-D.")
    if isinstance(part, VectorField):
        if invert:
            raise InputError(f"{name} holds a field, which is not inverted here. Give ANTs' InverseWarp in its place.")
        axes = part.space.embedding[:3, :dim]
        return _Step(lambda x: x + part(part.space.from_world(x)[:, :dim]) @ axes.T, None, True)
    if dim == 2 and not fixed.is_flat_xy:
        raise InputError(f"{name} is 2-D, which suits only axial slices. Give a 3-D transform.")
    matrix = np.eye(4)
    matrix[np.ix_(*[[*range(dim), 3]] * 2)] = np.linalg.inv(part) if invert else part
    return _Step(lambda x: transformed(matrix, x), matrix, False)


def _of_run(run: Run, invert: bool, fixed: Space, device: Device) -> _Step:
    if (dim := run.fixed.dim) != fixed.dim:
        raise InputError(f"{run.folder} is {dim}-D, and the images are {fixed.dim}-D.")
    warp, (source, target) = Warp(run.pose, run.control, run.displacement, device), run.spaces("moving")
    carry, pose = warp.to_moving, np.array(run.summary["pose_ras"])
    if invert:
        carry, pose, source, target = warp.to_fixed, np.linalg.inv(pose), target, source

    def moved(points: np.ndarray) -> np.ndarray:
        given, height = np.hsplit(source.from_world(points), [dim])
        return target.to_world(np.hstack([carry(given), height]))

    return _Step(moved, pose, bool(run.displacement.any()))


def _steps(entry: StartFile, fixed: Space, device: Device) -> list[_Step]:
    source = entry.file
    if isinstance(source, Path) and source.name == TRANSFORM:
        return [_of_run(Run.open(source.parent), entry.invert, fixed, device)]
    if isinstance(source, Path):
        name, parts = str(source), read_transform(source, entry.convention)
    else:
        name = "The start"
        parts = parts_of(source.transform, name) if isinstance(source, HeldTransform) else [source]
    return [_of_part(part, entry.invert, fixed, name) for part in parts[:: -1 if entry.invert else 1]]


class _Likeness(Target):
    """The prior, given that the deformation is a wanted one at every node, but for `NOISE`."""

    def __init__(self, field: FieldModel, wanted: Array) -> None:
        self.field, self.wanted, self.device = field, wanted, field.device
        self.noise = NOISE * float(field.control.spacing.min())

    def gradient(self, position: Position) -> tuple[float, Position]:
        field, device, whitening = self.field, self.device, self.field.control.axes / self.noise
        deformation = field.transform.deform(field.field(position["coefficients"]), device)
        miss = mix(whitening, self.wanted - deformation.displacement, device)
        gradient = field.prior.gradient(position)
        gradient["coefficients"] += field.adjoint(deformation.adjoint(mix(whitening.T, miss, device)))
        return field.prior.log_density(position) - device.dot(miss, miss) / 2, gradient

    def log_density(self, position: Position) -> float:
        return self.gradient(position)[0]

    def precision(self, position: Position) -> Position:
        data = self.field.control.size / self.noise**2 * self.field.prior.factor.variances()
        return {name: 1 + 0 * block for name, block in position.items()} | {
            "coefficients": self.device.asarray(1 + data)
        }


class Start:
    """`pose` is the product of the linear parts or, if there are none, the `freedom`'s best fit to the whole."""

    LEVELS = 2
    """A start that deforms is fitted on no more levels. Coarser ones, with their stiff priors, would undo it."""

    def __init__(
        self, entries: Sequence[StartFile], spaces: tuple[Space, Space | None], freedom: str, device: Device
    ) -> None:
        self.fixed, self.moving = spaces[0], spaces[1] or spaces[0]
        self.steps = [step for entry in entries for step in _steps(entry, self.fixed, device.host)]
        self.deforms = any(step.deforms for step in self.steps)
        probes = self.fixed.grid.resized(self.fixed.grid.thinned_shape(_PROBES)).points().reshape(-1, self.fixed.dim)
        poses = [step.pose for step in self.steps if step.pose is not None]
        product = np.linalg.multi_dot([np.eye(4), np.eye(4), *poses[::-1]])
        landings, heights = np.hsplit(self._landings(probes), [self.fixed.dim])
        if poses:
            whole = np.linalg.inv(self.moving.frame) @ product @ self.fixed.embedding
            self.pose = whole[[*range(self.fixed.dim), 3]]
        elif freedom == "rigid":
            self.pose = procrustes(probes, landings)
        else:
            self.pose = np.eye(self.fixed.dim + 1)
            self.pose[:-1] = np.linalg.lstsq(np.column_stack([probes, np.ones(len(probes))]), landings)[0].T
        if heights.size and np.ptp(heights) > 0.1 * self.fixed.grid.extent.max():
            raise InputError("The start tilts the fixed slice out of the moving slice's plane.")
        if np.linalg.det(self.pose) <= 0:
            raise InputError("The start mirrors the image, which no map here does. Mirror the image's header instead.")
        if spaces[1] and not self.moving.grid.contains(landings).any() and not self._covers_moving():
            raise InputError(
                "The start takes the fixed image wholly outside the moving one. It must map fixed points to moving "
                "ones, as in ITK and ANTs. To invert a linear one, give [FILE,1]."
            )

    def is_final(self, model: Model) -> bool:
        """Whether to skip the alignment. Only a linear start is refined by it, and only on images or landmarks."""
        is_on_surfaces = model.pyramid.sources.has_mesh and model.reads_images
        return model.freedom == "none" or is_on_surfaces or (self.deforms and model.prior is not None)

    def _covers_moving(self) -> bool:
        return bool(self.fixed.grid.contains(transformed(np.linalg.inv(self.pose), self.moving.grid.centre)))

    def _landings(self, points: np.ndarray) -> np.ndarray:
        """From working coordinates to working coordinates, followed in 2-D by the height."""
        points = transformed(self.fixed.embedding, points)
        for step in self.steps:
            points = step.moved(points)
        return self.moving.from_world(points)

    def warp(self, control: Grid, device: Device) -> Warp:
        nodes = control.points().reshape(-1, control.dim)
        unposed = transformed(np.linalg.inv(self.pose), self._landings(nodes)[:, : control.dim])
        steps = np.linalg.inv(control.axes) @ (unposed - nodes).T
        return Warp(self.pose, control, device.asarray(steps.reshape(-1, *control.shape)), device)

    @staticmethod
    def coefficients(wanted: Warp, field: FieldModel, rng: np.random.Generator) -> Array:
        """Those whose deformation is nearest to a warp's, on the same control grid."""
        device, target = field.device, _Likeness(field, wanted.displacement)
        origin = {name: device.zeros((size,)) for name, size in field.prior.blocks.items()}
        found = run_chain(Sampler.build({"type": "map", "tolerance": 1e-5}), target, origin, _ITERATIONS, rng)[
            0
        ].position
        reached = field.transform.deform(field.field(found["coefficients"]), device).displacement
        miss, size = (
            (device.dot(mm := mix(field.control.axes, each, device), mm) / field.control.size) ** 0.5
            for each in (reached - wanted.displacement, wanted.displacement)
        )
        if miss > max(size / 2, field.control.spacing.min() / 4):
            warn(f"The prior cannot follow the start: of a deformation of {size:.2g} mm, it misses {miss:.2g} mm.")
        return found["coefficients"]
