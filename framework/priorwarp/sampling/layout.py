"""Between named blocks and one flat vector."""

import itertools
from collections.abc import Sequence

from priorwarp.interfaces.backend import Device
from priorwarp.interfaces.prior import Position
from priorwarp.loops import Array


class Layout:
    """Some blocks of a position, end to end. With no `blocks`, all of them."""

    def __init__(self, position: Position, device: Device, blocks: Sequence[str] = ()) -> None:
        sizes = {name: block.size for name, block in position.items() if name in blocks or not blocks}
        ends = itertools.pairwise([0, *itertools.accumulate(sizes.values())])
        self.slices = {name: slice(*pair) for name, pair in zip(sizes, ends, strict=True)}
        self.device, self.size = device, sum(sizes.values())

    def flat(self, position: Position) -> Array:
        return self.device.concatenate([position[name] for name in self.slices])

    def split(self, vector: Array) -> Position:
        """The blocks are views of the vector."""
        return {name: vector[part] for name, part in self.slices.items()}
