from typing import ClassVar

from priorwarp import Evaluator, LandmarkFiles, Likelihood, PairEvaluator, Residuals, Stage


class Landmarks(Likelihood, LandmarkFiles, Residuals):
    """Π N(moving point; φ(fixed point), its noise), under the whole map φ: exact for either transform."""

    provides: ClassVar[frozenset[str]] = frozenset({"gradient", "curvature"})
    is_portable: ClassVar[bool] = True
    needs_moving: ClassVar[bool] = False

    def bind(self, stage: Stage) -> Evaluator:
        return PairEvaluator(self.pairs(*stage.spaces), stage, self)
