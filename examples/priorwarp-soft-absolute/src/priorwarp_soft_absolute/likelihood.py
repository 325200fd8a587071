import priorwarp


class SoftAbsoluteLikelihood(priorwarp.Likelihood):
    """-sqrt(1 + (difference / softness)^2) for each voxel: like the absolute difference, but smooth."""

    provides = frozenset({"gradient"})
    softness: priorwarp.Positive = 0.05
    """The core has scaled each image to about the range from 0 to 1."""

    def bind(self, stage):
        return Scores(stage, self.softness)


class Scores(priorwarp.IntensityEvaluator):
    def __init__(self, stage, softness):
        super().__init__(stage)
        self.softness = softness

    def score(self, warped):
        return self.score_gradient(warped)[0]

    def score_gradient(self, warped):
        difference = (self.fixed - warped) / self.softness
        root = (1 + difference**2) ** 0.5
        return -self.device.dot(self.weight, root), self.weight * difference / root / self.softness
