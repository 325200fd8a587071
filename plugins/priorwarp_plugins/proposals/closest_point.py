from collections.abc import Callable
from typing import ClassVar

import numpy as np

from priorwarp import ExperimentError, Layout, Position, Positive, Proposal, Surface, Target, TunedProposal

POINTS = 1000
MOST_ENTRIES = 1000


class ClosestPoint(TunedProposal):
    """Regress on the closest points, and move towards a draw from that regression (Madsen et al. 2020).

    The regression's Gaussian N(μ, Σ) depends on the state, so both directions' densities enter the ratio, with their
    determinants. It uses nothing of the likelihood but its curvature at the mode, which sets the noise.
    """

    largest_step: ClassVar[float] = 1.0
    most_adapted: ClassVar[float] = 0.7

    sliding: Positive = 1000.0
    """How many times larger a correspondence's noise is along the surface than across it."""

    def first_step(self, size: int) -> float:
        return 0.3

    def prepared(self, target: Target, mode: Position) -> Proposal:
        if target.sources is None or (linear := target.information(mode)) is None:
            raise ExperimentError("The proposal 'closest_point' needs a posterior on surfaces.")
        blocks = tuple(name for name in self.blocks or mode if name != "noise")
        fixed, layout = target.sources.on_host.fixed, Layout(mode, target.device, blocks)
        if layout.size > MOST_ENTRIES:
            raise ExperimentError(
                f"The proposal 'closest_point' takes up to {MOST_ENTRIES} parameters, and there are {layout.size:,}. "
                "Give the prior a `rank`."
            )
        zeros, (chosen, shares) = {name: 0 * block for name, block in mode.items()}, fixed.sample(POINTS)
        units = (zeros | layout.split(target.device.asarray(unit)) for unit in np.eye(layout.size))
        stiffness = float((target.metric(mode, blocks).diagonal() - 1).sum())
        regression = _Regression(
            target.sources.on_host.moving, *linear.at(fixed.points[chosen], units), shares, self.sliding
        )
        regression.anchor(target.device.to_host(layout.flat(mode)), stiffness)
        return _Prepared(blocks=blocks, step=self.step, regression=regression)

    def move(self, rng: np.random.Generator, target: Target, position: Position, step: float) -> tuple[Position, float]:
        raise ExperimentError("The proposal 'closest_point' must be `prepared` at the mode first, as `mh` does.")


class _Regression:
    """With the map linearised at the mode, where the points are `usual` (dim, n) and have `slopes` (size, dim, n)."""

    def __init__(
        self, moving: Surface, usual: np.ndarray, slopes: np.ndarray, shares: np.ndarray, sliding: float
    ) -> None:
        self.moving, self.usual, self.slopes = moving, usual - moving.centre[:, None], slopes
        self.weights, self.along = shares, np.tensordot(slopes * shares, slopes, ((1, 2), (1, 2))) / sliding**2
        self.mode = self.offset = np.zeros(len(slopes))
        self.gain, self.scale = 1.0, 0.0
        """Distances beyond `scale`, which `anchor` sets, count for ever less."""

    def _normal_equations(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        moving, host = self.moving, self.moving.device.to_host
        match = moving.nearest(moving.device.asarray(self.usual + np.tensordot(x - self.mode, self.slopes, 1)))
        rows = np.einsum("kan,an->kn", self.slopes, host(moving.directions(match)))
        distances = host(match.distances)
        self.scale = self.scale or 3 * float(np.median(distances)) + 1e-9
        weighted = rows * (self.weights * ~host(moving.is_at_rim(match)) / (1 + (distances / self.scale) ** 2))
        return weighted @ rows.T + self.along, -weighted @ distances

    def anchor(self, mode: np.ndarray, stiffness: float) -> None:
        """Make it as stiff as the posterior, and centre it on the mode when it is there."""
        self.mode = mode
        matrix, pull = self._normal_equations(mode)
        self.gain = stiffness / np.trace(matrix)
        self.offset = self.gain * pull - mode

    def __call__(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """μ, and the lower root L of Σ⁻¹."""
        matrix, pull = self._normal_equations(x)
        precision = np.eye(len(x)) + self.gain * matrix
        return x + np.linalg.solve(precision, self.gain * pull - x - self.offset), np.linalg.cholesky(precision)


class _Prepared(ClosestPoint):
    """x' = μ + √(1 - step²) (x - μ) + step ξ, with ξ ~ N(0, Σ)."""

    regression: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

    def prepared(self, target: Target, mode: Position) -> Proposal:
        return self

    def move(self, rng: np.random.Generator, target: Target, position: Position, step: float) -> tuple[Position, float]:
        device, layout, kept = target.device, Layout(position, target.device, self.blocks), (1 - step**2) ** 0.5
        old = device.to_host(layout.flat(position)).astype(float)
        (mean, root), there = self.regression(old), rng.standard_normal(len(old))
        new = mean + kept * (old - mean) + step * np.linalg.solve(root.T, there)
        other_mean, other_root = self.regression(new)
        back = other_root.T @ (old - other_mean - kept * (new - other_mean)) / step
        determinants = np.log(other_root.diagonal() / root.diagonal()).sum()
        return layout.split(device.asarray(new)), 0.5 * (there @ there - back @ back) + determinants
