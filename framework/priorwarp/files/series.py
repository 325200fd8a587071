"""Several volumes on one grid."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from priorwarp.errors import InputError
from priorwarp.geometry.image import Image, Space


@dataclass(frozen=True, eq=False)
class Series:
    """A 4-D image, whose last axis counts its volumes. Indexing gives one as an `Image`."""

    data: np.ndarray
    affine: np.ndarray = field(default_factory=lambda: np.eye(4))
    name: str = "the series"
    interval: tuple[float, str] = (1.0, "unknown")
    """The step between volumes and its unit, as NIfTI names it: (2.0, "sec")."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "data", np.asarray(self.data))
        if self.data.ndim != 4 or not self.data.size:
            raise InputError(f"{self.name}: expected an image or a 4-D series, found shape {self.data.shape}.")

    @property
    def space(self) -> Space:
        return self[0].space

    def __len__(self) -> int:
        return self.data.shape[3]

    def __getitem__(self, volume: int) -> Image:
        return Image(self.data[..., volume], self.affine, self.name)

    def __iter__(self) -> Iterator[Image]:
        return map(self.__getitem__, range(len(self)))


def image_or_series(
    data: np.ndarray, affine: np.ndarray, name: str, interval: tuple[float, str] = Series.interval
) -> Image | Series:
    if all(n == 1 for n in data.shape[3:]):
        return Image(data, affine, name)
    return Series(data, affine, name, interval)
