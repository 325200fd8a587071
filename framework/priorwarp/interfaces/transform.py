"""How a field becomes a deformation."""

from abc import abstractmethod
from typing import ClassVar

from priorwarp.compute.linear import LinearMap
from priorwarp.interfaces.backend import Device
from priorwarp.loops import Array
from priorwarp.plugin.component import Component


class Deformation(LinearMap):
    """A field's displacement. As a linear map, it is the displacement's derivative with respect to the field."""

    displacement: Array


class Transform(Component):
    """The core composes the displacement with the pose, inverts the result and takes its Jacobian."""

    kind: ClassVar[str] = "transforms"
    is_flow: ClassVar[bool] = False
    """Whether the field is a velocity. If so the run stores it, and sees to it that the result does not fold."""

    @abstractmethod
    def deform(self, field: Array, device: Device) -> Deformation:
        """The field and the displacement are shaped (dim, *grid.shape), in steps of their grid."""
