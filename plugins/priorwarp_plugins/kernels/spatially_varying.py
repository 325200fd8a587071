import functools
from typing import Annotated, Literal, Self

import numpy as np
import pydantic

from priorwarp import (
    Factor,
    Grid,
    InputError,
    Kernel,
    OneOrMore,
    PlacedImage,
    Scales,
    Settings,
    StackedFactor,
    read_image,
    warn,
    weighted_factor,
)

from ._regions import Share, labels_in, mask_squares
from .sum import added


class Region(Settings):
    kernel: Kernel
    mask: PlacedImage | None = None
    """Non-zero within the region, or its weight from 0 to 1."""
    labels: OneOrMore[int] | None = None
    """Instead of a mask, values of the `label_map`."""

    def __post_init__(self) -> None:
        if (self.mask is None) == (self.labels is None):
            raise ValueError("expected either a `mask` or `labels`.")


class SpatiallyVarying(Kernel):
    """Σⱼ χⱼ(x) χⱼ(x′) kⱼ(x, x′): regions that move independently, each under its own kernel."""

    regions: tuple[Annotated[Region, pydantic.PlainValidator(Region.build)], ...] = ()
    label_map: PlacedImage | None = None
    kernel: Kernel | None = None
    """Each label that no region names, background included, moves by itself under this kernel."""
    elsewhere: Kernel | None = None
    """For what is left, with χ² = 1 - Σ χⱼ². Without it, that stays still."""
    blend: pydantic.NonNegativeFloat = 0.0
    """The standard deviation in mm with which each χ² is blurred. With 0, regions slide along each other."""
    beyond: Literal["edge", "empty"] | None = None
    """What lies outside the masks' and the label map's voxels. By default `edge` if they cover the fixed image."""

    def __post_init__(self) -> None:
        needs_map = self.kernel or any(region.labels for region in self.regions)
        if not (self.regions or self.kernel) or bool(needs_map) != (self.label_map is not None):
            raise ValueError("expected `regions` with masks, or a `label_map` with `regions` of labels or a `kernel`.")

    @functools.cached_property
    def _parts(self) -> list[tuple[Kernel, Share]]:
        masks = [(region.kernel, read_image(region.mask)) for region in self.regions if region.mask is not None]
        parts = [(kernel, Share.of(mask_squares(mask), mask, self.blend)) for kernel, mask in masks]
        if self.label_map is not None:
            present = labels_in(image := read_image(self.label_map))
            groups = [(region.kernel, region.labels) for region in self.regions if region.labels]
            named = {label for _, labels in groups for label in labels}
            if absent := sorted(named.difference(present)):
                raise InputError(f"{image.name} has no label {absent[0]}. Its labels are {present}.")
            groups += [(self.kernel, (label,)) for label in present if self.kernel and label not in named]
            parts += [(kernel, Share.of(np.isin(image.values, labels), image, self.blend)) for kernel, labels in groups]
        return parts

    def resolved(self, scales: Scales) -> Self:
        corners = scales.grid.spanned((2,) * scales.dim).points().reshape(-1, scales.dim)
        for _, share in self._parts:
            share.at(corners, False)
        is_covered = all(share.grid.contains(corners).all() for _, share in self._parts)
        return super().resolved(scales).replace(beyond=self.beyond or ("edge" if is_covered else "empty"))

    def _weights(self, points: np.ndarray) -> list[tuple[Kernel, np.ndarray]]:
        squares = [(kernel, share.at(points, self.beyond == "edge")) for kernel, share in self._parts]
        if self.elsewhere:
            rest = 1 - functools.reduce(np.add, (square for _, square in squares))
            squares.append((self.elsewhere, rest * (rest > 1e-6)))
        return [(kernel, np.sqrt(square)) for kernel, square in squares]

    def covariance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        pairs = zip(self._weights(x), self._weights(y), strict=True)
        return added([(kernel(x, y).T * np.outer(b, a)).T for (kernel, a), (_, b) in pairs], x.shape[1])

    def factor(self, domain: Grid, tolerance: float) -> Factor:
        def part(kernel: Kernel, weight: np.ndarray) -> Factor:
            return weighted_factor(domain, lambda on: kernel.factor(on, tolerance), weight.reshape(domain.shape))

        weights = self._weights(domain.points().reshape(-1, domain.dim))
        for (_, share), (_, weight) in zip(self._parts, weights, strict=False):
            if not weight.any():
                warn(
                    f"{share.name}: a region holds none of the field's nodes, so its kernel has no effect. "
                    "Give a `blend`, or a smaller `pyramid.control_step`."
                )
        return StackedFactor([part(*each) for each in weights])
