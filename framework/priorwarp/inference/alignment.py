"""Rigid and affine alignment from any start."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from priorwarp.errors import InputError
from priorwarp.experiment.landmarks import LandmarkFiles
from priorwarp.files.placement import misplacement
from priorwarp.geometry.grid import homogeneous, transformed
from priorwarp.geometry.mesh import Mesh
from priorwarp.geometry.procrustes import procrustes
from priorwarp.geometry.warp import Warp
from priorwarp.inference.chain import run_chain
from priorwarp.inference.locating import located
from priorwarp.inference.model import Model
from priorwarp.inference.pinning import Pins
from priorwarp.inference.pose import TURNED, PoseModel, turn_in_degrees
from priorwarp.inference.posterior import Posterior
from priorwarp.inference.pyramid import Pyramid
from priorwarp.inference.search import ShiftSearch, turned_starts
from priorwarp.inference.sources import Sources, size_of
from priorwarp.inference.stage import NoOverlapError, Stage
from priorwarp.interfaces.likelihood import Likelihood
from priorwarp.interfaces.sampler import Sampler
from priorwarp.warning import Doubt, warn

TURNS_TRIED = 6
"""How many of the search's best turns are refined."""
CLOSE = 0.8
"""Starts that score this share of the best on the coarsest level are judged again on the next."""
TURN_MARGIN = 1.2
"""A pose that is `TURNED` must score this many times better than any other."""
HINT_MARGIN = 2.0
"""The same, for a pose that a small mask prefers to the one that suits the whole images: it finds chance matches."""
EVIDENCE = 200
"""A pose leaves residuals that are far from independent, so the overlap counts as no more voxels than this.

Taken at its word, the likelihood would outweigh the pose's prior and squash one anatomy flat to fit another's shading.
"""
SIZES = 8
"""Meshes that differ more in size are not in the same units."""
LARGEST = 150_000
"""Levels with more voxels add nothing to a pose that a deformation will follow."""


class _Aligner:
    def __init__(self, pyramid: Pyramid, rng: np.random.Generator, expected: Warp) -> None:
        self.expected = expected
        self.pyramid, self.rng, self.optimiser = pyramid, rng, Sampler.build("map")
        # Local correlation, squared, suits any two contrasts and any experiment, so it judges the starts.
        self.judge = [Likelihood.build("ncc")]

    def _stage(self, pose: np.ndarray, level: int) -> Stage:
        return replace(self.pyramid.stage(level, replace(self.expected, pose=pose)), is_aligning=True)

    def refine(
        self,
        start: np.ndarray,
        levels: Sequence[int],
        likelihoods: Sequence[Likelihood],
        freedom: str,
        steps: int,
        pins: Pins | None = None,
    ) -> np.ndarray:
        """Optimise on each level in turn, under one prior about the start."""
        pose, model, position = start, PoseModel(start, self.pyramid.region, freedom), None
        for level in levels:
            stage = self._stage(pose, level)
            share = min(1.0, EVIDENCE / stage.device.total(stage.overlap)) if likelihoods else 1.0
            tempered = [likelihood.replace(weight=likelihood.weight * share) for likelihood in likelihoods]
            posterior = Posterior(stage, tempered + ([pins.likelihood()] if pins else []), model, None)
            position = run_chain(self.optimiser, posterior, position or posterior.origin(), steps, self.rng)[0].position
            pose = posterior.warp(position).pose
        return pose

    def _gap(self, a: np.ndarray, b: np.ndarray) -> float:
        """How far two poses differ at the fixed image's corners."""
        corners = self.pyramid.native.corners().points()
        return float(np.linalg.norm(transformed(a, corners) - transformed(b, corners), axis=-1).max())

    def _distinct(self, poses: Sequence[np.ndarray], gap: float) -> list[np.ndarray]:
        kept: list[np.ndarray] = []
        for pose in poses:
            if all(self._gap(pose, other) > gap for other in kept):
                kept.append(pose)
        return kept

    def _scored(self, starts: Sequence[np.ndarray], level: int, steps: int) -> list[tuple[float, np.ndarray]]:
        """The starts after rigid refinement, best first. An earlier one wins a near tie."""
        scored = []
        for rank, start in enumerate(starts):
            with contextlib.suppress(NoOverlapError):
                pose = self.refine(start, [level], self.judge, "rigid", steps)
                stage = self._stage(pose, level)
                evaluator = self.judge[0].bind(stage)
                handicap = (TURN_MARGIN if turn_in_degrees(pose) > TURNED else 1) * 1.003**rank
                scored.append((evaluator.log_density(stage.positions(evaluator.site)) / handicap, pose))
        return sorted(scored, key=lambda found: -found[0]) or [(0.0, starts[0])]

    def start(self) -> np.ndarray:
        """A rigid pose, from the headers, the images' centres, or a search over turns and shifts."""
        level = self.pyramid.coarsest
        fixed, moving = self.pyramid.layers(level)
        dim, cell = fixed.grid.dim, fixed.grid.spacing.min()
        shifted, turned = ShiftSearch(fixed, moving).best(np.eye(dim))[1], turned_starts(fixed, moving)
        upright = [
            np.eye(dim + 1),
            homogeneous(np.eye(dim), self.pyramid.originals[1].grid.centre - self.pyramid.native.centre),
            shifted,
        ]
        starts = upright + turned[:TURNS_TRIED]
        if self.expected.displacement.any():
            # The search knows nothing of the prior's mean, so that mean's own rigid motion is taken back out.
            nodes = fixed.grid.points().reshape(-1, dim)
            starts = [upright[0], *(pose @ procrustes(self.expected.to_moving(nodes), nodes) for pose in starts)]
        scored = self._scored(self._distinct(starts, cell), level, 10)
        # An outline is often nearly symmetric. The detail within it, which a finer level shows, is not.
        close = self._distinct([pose for score, pose in scored if score >= CLOSE * scored[0][0]], 2 * cell)
        if len(close) > 1:
            scored = self._scored(close[:5], max(level - 1, 0), 6)
        return scored[0][1]

    def start_near(self, hint: np.ndarray) -> np.ndarray:
        """The hint, refined, unless a free search does far better."""
        (near, kept), (free, found) = (self._scored([p], self.pyramid.coarsest, 10)[0] for p in (hint, self.start()))
        return found if free > HINT_MARGIN * near else kept


def _check_placed(sources: Sources) -> None:
    """With no pose to bring them together, a mesh must lie on the other input already."""
    sides = zip(sources.given, sources.given[::-1], sources.spaces[::-1], strict=True)
    problems = [
        misplacement(own.used_points, space, own.name, other.name)
        for own, other, space in sides
        if isinstance(own, Mesh) and other is not None and space
    ]
    # Of two meshes, one may be a small part of the other.
    if problems and all(problems):
        raise InputError(str(problems[0]))


def _of_meshes(model: Model, expected: Warp, pins: Pins | None) -> np.ndarray:
    from priorwarp.inference.icp import surface_pose

    sources = model.pyramid.sources.on_host
    fixed, moving = sources.fixed, sources.moving
    if pins and pins.fixes_the_turn:
        return pins.pose
    ratio = size_of(moving.mesh, model.domain.dim) / size_of(fixed.mesh, model.domain.dim)
    if not 1 / SIZES < ratio < SIZES:
        raise InputError(f"{moving.name} is {ratio:.3g} times the size of {fixed.name}. Are both in millimetres?")
    # Only distances both ways draw a surface out to the other's size, and a cloud gives one way. It may also be a part.
    may_scale = model.freedom == "affine" and fixed.has_cells != moving.has_cells
    pose = surface_pose(fixed.refined, moving.refined, expected.on_host(), pins, (1.0, ratio) if may_scale else (1.0,))
    if (degrees := turn_in_degrees(pose)) > TURNED:
        is_flip = len(pose) == 4 and turn_in_degrees(np.diag([-1, -1, 1, 1]) @ pose) < 20
        hint = "One may be RAS and the other LPS." if is_flip else "See the report."
        warn(Doubt(f"The surfaces match best when turned by {degrees:.0f}°. {hint}"))
    return pose


def align(model: Model, rng: np.random.Generator, whole: Pyramid | None) -> np.ndarray:
    """The pose from fixed to moving, as a homogeneous matrix.

    `whole` is the pair without its masks, where they leave too little to search with.
    """
    pyramid, start = model.pyramid, np.eye(model.domain.dim + 1)
    if model.start and model.start.is_final(model):
        return model.start.pose
    if model.freedom == "none":
        _check_placed(pyramid.sources)
        return start
    aligner, pins = _Aligner(pyramid, rng, expected := model.expected()), None
    if pairs := model.pairs:
        pins = Pins(pairs, expected.to_moving(pairs.fixed), pyramid.scales.extent, model.freedom == "affine")
    if model.segmenter:
        return pins.pose if pins and pins.fixes_the_turn else located(model, model.segmenter, expected, rng)
    if pyramid.sources.has_mesh and model.reads_images:
        return _of_meshes(model, expected, pins)
    likelihoods = [each for each in model.likelihoods if not isinstance(each, LandmarkFiles)]
    if not all("gradient" in likelihood.provides for likelihood in likelihoods):
        likelihoods = [*aligner.judge] if pyramid.spaces[1] else []
    has_images = any(likelihood.needs_moving for likelihood in likelihoods)
    if model.start:
        start = model.start.pose
    elif pins and (pins.fixes_the_turn or not has_images):
        start = pins.pose if pins.fixes_the_turn else pins.shifted(start)
    elif has_images:
        start = aligner.start() if whole is None else aligner.start_near(_Aligner(whole, rng, expected).start())
        start = pins.shifted(start) if pins else start
    if not model.start and (degrees := turn_in_degrees(start)) > TURNED:
        what = "landmarks" if pins and pins.fixes_the_turn else "images"
        warn(
            Doubt(
                f"The {what} match best when turned by {degrees:.0f}° from the headers' orientation. "
                "Is one upside down, or is its header wrong?"
            )
        )
    levels = [level for level in range(pyramid.coarsest, 0, -1) if pyramid.layers(level)[0].grid.size <= LARGEST]
    pose = aligner.refine(start, [pyramid.coarsest, *levels], likelihoods, model.freedom, 20, pins)
    return pose if likelihoods else model.likeliest_pose(pose)
