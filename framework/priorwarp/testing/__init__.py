"""Property tests for components, yours and the bundled ones: Hypothesis strategies, and small checks."""

from importlib.util import find_spec

if find_spec("hypothesis") is None:
    raise ModuleNotFoundError(
        "priorwarp.testing needs Hypothesis. Install it with: pip install 'priorwarp[testing]'", name="hypothesis"
    )

from priorwarp.testing.backends import check_backend
from priorwarp.testing.covariances import check_batching, check_positive_semidefinite, check_symmetry
from priorwarp.testing.factors import check_adjoint, check_factor, check_factor_adjoints
from priorwarp.testing.geometry import LAYOUTS, grids, point_sets
from priorwarp.testing.kernels import check_kernel
from priorwarp.testing.likelihoods import check_likelihood
from priorwarp.testing.parameters import instances
from priorwarp.testing.partitions import check_partitions
from priorwarp.testing.priors import check_prior
from priorwarp.testing.samplers import check_proposal, check_sampler, sampled
from priorwarp.testing.search import CheckFailure
from priorwarp.testing.statistics import check_moments
from priorwarp.testing.targets import GaussianTarget, KnownTarget, SkewedTarget
from priorwarp.testing.transforms import check_transform
from priorwarp.testing.trees import COMBINATORS, LEAVES, bundled_kernels, kernel_trees

__all__ = [
    "COMBINATORS",
    "LAYOUTS",
    "LEAVES",
    "CheckFailure",
    "GaussianTarget",
    "KnownTarget",
    "SkewedTarget",
    "bundled_kernels",
    "check_adjoint",
    "check_backend",
    "check_batching",
    "check_factor",
    "check_factor_adjoints",
    "check_kernel",
    "check_likelihood",
    "check_moments",
    "check_partitions",
    "check_positive_semidefinite",
    "check_prior",
    "check_proposal",
    "check_sampler",
    "check_symmetry",
    "check_transform",
    "grids",
    "instances",
    "kernel_trees",
    "point_sets",
    "sampled",
]
