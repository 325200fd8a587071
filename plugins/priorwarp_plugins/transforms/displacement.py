from priorwarp import Deformation, Device, Transform
from priorwarp.loops import Array


class Displacement(Transform):
    """φ = A ∘ (id + u). It is linear in the field, and it may fold."""

    def deform(self, field: Array, device: Device) -> Deformation:
        return _Identity(field)


class _Identity(Deformation):
    def __init__(self, field: Array) -> None:
        self.displacement = field

    def apply(self, x: Array) -> Array:
        return x.copy()

    def adjoint(self, y: Array) -> Array:
        return y.copy()
