import numpy as np

from priorwarp import ExperimentError, Factor, Grid, Kernel, OneOrMore, StackedFactor


class Diagonal(Kernel):
    """Independent components, each with its own kernel. Of a matrix-valued one, that component's entry is taken."""

    kernels: OneOrMore[Kernel]
    """One for each of the world's axes, or one for all."""

    def _each(self, dim: int) -> tuple[Kernel, ...]:
        if len(self.kernels) not in (1, dim):
            raise ExperimentError(f"diagonal.kernels: expected 1 or {dim} in {dim}-D, found {len(self.kernels)}.")
        return self.kernels * (dim // len(self.kernels))

    def covariance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        result = np.zeros((len(x), len(y), x.shape[1], x.shape[1]))
        for axis, kernel in enumerate(self._each(x.shape[1])):
            inner = kernel(x, y)
            result[..., axis, axis] = inner if inner.ndim == 2 else inner[..., axis, axis]
        return result

    def factor(self, domain: Grid, tolerance: float) -> Factor:
        if len(self.kernels) == 1 and self.kernels[0].is_scalar(domain.dim):
            return self.kernels[0].factor(domain, tolerance)
        axes = zip(self._each(domain.dim), np.eye(domain.dim), strict=True)
        return StackedFactor([kernel.factor(domain, tolerance).mixed(np.diag(axis)) for kernel, axis in axes])
