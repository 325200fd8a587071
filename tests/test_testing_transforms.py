"""Every bundled transform passes the kit's check, and planted faults do not."""

import pytest

import priorwarp_plugins
from faults import SEED
from priorwarp import Deformation, Transform
from priorwarp.testing import CheckFailure, check_transform


class Cubic(Transform):
    fault: str = ""

    def deform(self, field, device):
        return _Cubic(field, self.fault)


class _Cubic(Deformation):
    shared = None

    def __init__(self, field, fault):
        self.fault, self.slope = fault, 1 + (2.7 if fault == "slope" else 3) * field**2
        self.displacement = field + field**3 + (fault == "offset")
        _Cubic.shared = self.slope
        if fault == "double":
            self.displacement = self.displacement.astype(float)
        if fault == "in place":
            field *= 2

    def apply(self, x):
        return self.adjoint(x) * (1.05 if self.fault == "adjoint" else 1)

    def adjoint(self, y):
        return y * (self.shared if self.fault == "shared" else self.slope)


@pytest.mark.parametrize("transform", [*priorwarp_plugins.priorwarp_components()["transforms"], Cubic()], ids=str)
def test_a_sound_transform_passes(transform):
    for seed in range(SEED, SEED + 10):
        check_transform(transform, seed=seed)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("slope", "not the derivative"),
        ("shared", "not the derivative"),
        ("adjoint", "not the adjoint"),
        ("offset", "zeros moves points"),
        ("double", "found float64"),
        ("in place", "changed its argument"),
    ],
)
def test_a_fault_is_named(fault, message):
    with pytest.raises(CheckFailure, match=message):
        check_transform(Cubic(fault=fault), seed=SEED)
