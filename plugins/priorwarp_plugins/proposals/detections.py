import functools
from collections.abc import Callable
from typing import Annotated

import numpy as np
import pydantic

from priorwarp import ExperimentError, LandmarkFiles, Pairs, Position, Proposal, Target

_REMEMBERED = 10**7
"""How many numbers the linearised landings may take up between moves."""


class Detections(Proposal, LandmarkFiles):
    """Jumps to where a detector saw a point. Its candidates are pairs, and a fixed point may have several.

    They only propose: the likelihood decides, so wrong ones cost time and leave the posterior as it is.
    """

    blocks: tuple[str, ...] = ()
    trust: Annotated[float, pydantic.Field(gt=0, lt=1)] = 0.5
    """The share of moves that go to a candidate. The others go near the mode, which is the way back."""

    def prepared(self, target: Target, mode: Position) -> Proposal:
        if target.spaces is None or (linear := target.information(mode)) is None:
            raise ExperimentError("The proposal 'detections' needs a posterior on maps.")
        pairs = self.pairs(*target.spaces)
        size = pairs.fixed.shape[1] * sum(block.size for block in mode.values())
        landing = functools.lru_cache(_REMEMBERED // size)(lambda *point: linear.landing(np.array(point)))
        return _Jumps(blocks=self.blocks, trust=self.trust, pairs=pairs, landing=landing, mode=dict(mode))

    def propose(self, rng: np.random.Generator, target: Target, position: Position) -> tuple[Position, float]:
        centre = {name: 0 * block for name, block in position.items()}
        return self.prepared(target, centre).propose(rng, target, position)


class _Jumps(Proposal):
    """With the map linearised at the mode, a point's landing is u = u₀ + A (x - mode). The move draws a new u from a
    fixed mixture, and changes x by the least that the metric allows. The rest of x is untouched, so the ratio is the
    mixture's.
    """

    trust: float
    pairs: pydantic.SkipValidation[Pairs]
    landing: Callable[..., tuple[np.ndarray, list[Position]]]
    mode: dict

    def propose(self, rng: np.random.Generator, target: Target, position: Position) -> tuple[Position, float]:
        device, metric, pairs = target.device, target.metric(position, self.blocks), self.pairs
        point = pairs.fixed[rng.integers(len(pairs.fixed))]
        own = np.flatnonzero((pairs.fixed == point).all(axis=1))
        usual, slopes = self.landing(*point)
        now = usual + [sum(device.dot(row[b], position[b] - self.mode[b]) for b in row) for row in slopes]
        rows = device.xp.stack([metric.pulled(metric.layout.flat(row)) for row in slopes])
        spread = np.array([device.dots(rows, row) for row in rows])
        if np.linalg.matrix_rank(spread, rtol=1e-5, hermitian=True) < len(spread):
            return {}, -np.inf

        shares = np.array([1 - self.trust, *[self.trust / len(own)] * len(own)])
        centres = np.array([usual, *pairs.moving[own]])
        roots = np.linalg.cholesky([spread, *(pairs.fixed_noise + pairs.moving_noise)[own]])

        def log_density(landing: np.ndarray) -> float:
            white = np.linalg.solve(roots, (landing - centres)[..., None])
            return np.logaddexp.reduce(np.log(shares / np.linalg.det(roots)) - 0.5 * (white**2).sum(axis=(1, 2)))

        chosen = rng.choice(len(shares), p=shares)
        new = centres[chosen] + roots[chosen] @ rng.standard_normal(len(point))
        change = metric.coloured(device.asarray(np.linalg.solve(spread, new - now)) @ rows)
        return metric.layout.split(metric.layout.flat(position) + change), log_density(now) - log_density(new)
