"""Strategies for the values that parameters take: vectors, matrices, fields, images and kernels."""

import dataclasses
import math
from typing import Any

import numpy as np
from hypothesis import strategies as st

from priorwarp.files.fields import VectorField
from priorwarp.geometry.grid import homogeneous
from priorwarp.geometry.image import Image, Space
from priorwarp.interfaces.kernel import Kernel
from priorwarp.testing.geometry import rotations
from priorwarp.testing.search import generators

Strategy = st.SearchStrategy[Any]

NUMBERS = (1.0, 2.0, 5.0, 0.5, 12.0, 30.0, 0.3, 0.0, -1.0, -7.0)
"""Round, so that a failure is easy to read, and within two decades, so that factors stay small."""


def vectors(dim: int) -> Strategy:
    return st.tuples(*[st.sampled_from(NUMBERS)] * dim)


def matrices(dim: int) -> Strategy:
    """Square matrices that turn, stretch and shear, by a factor of two at most."""
    stretches = st.tuples(*[st.sampled_from([1, 0.5, 2])] * dim)
    return st.builds(lambda u, s, v: (u * s @ v).tolist(), rotations(dim), stretches, rotations(dim))


@dataclasses.dataclass(frozen=True)
class Wave:
    """The vector field amplitude · sin(2π x / wavelength + 1), with the axes of x rolled by one."""

    amplitude: float
    wavelength: float

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.amplitude * np.sin(2 * math.pi / self.wavelength * np.roll(x, 1, axis=-1) + 1)


def waves() -> Strategy:
    """Smooth vector fields, which do not fold if taken as displacements."""
    return st.builds(Wave, st.sampled_from([2.0, 0.5]), st.sampled_from([60.0, 25.0, 200.0]))


def stored_fields(dim: int) -> Strategy:
    """Random vectors on the nodes of one coarse grid about the origin, as if read from files."""
    affine = homogeneous(np.diag([-12.0, 10, 15]), [30, -25, -37.5 * (dim - 2)])
    space = Space((6,) * dim, affine)
    return generators.map(lambda rng: VectorField(space, rng.standard_normal((dim, *space.grid.shape))))


@st.composite
def label_images(draw: st.DrawFn, dim: int, labels: int = 1) -> Image:
    """Images about the origin in which 0, 1, ... `labels` lie in slanted bands, each of which is present."""
    shape, spacing = (16,) * dim, draw(st.sampled_from([4.0, 1.0]))
    height = np.tensordot(draw(generators).standard_normal(dim), np.indices(shape), 1)
    bands = np.digitize(height, np.quantile(height, np.arange(1, labels + 1) / (labels + 1)))
    return Image(bands.astype(np.uint8), homogeneous(spacing * np.eye(3), [-7.5 * spacing] * dim + [0] * (3 - dim)))


def simple_kernels() -> Strategy:
    """Gaussian and Matérn kernels of a few lengths: the parts of a kernel that takes others."""
    common = {"length_scale": st.sampled_from([10, 5, 25]), "amplitude": st.sampled_from([1, 3, 0.5])}
    gaussian = st.fixed_dictionaries({"type": st.just("gaussian"), **common})
    matern = st.fixed_dictionaries({"type": st.just("matern"), "nu": st.sampled_from([1.5, 0.5, 4]), **common})
    return (gaussian | matern).map(Kernel.build)
