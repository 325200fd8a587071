"""The mean and the standard deviation of an image over the draws."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from priorwarp.files.images import write_image
from priorwarp.files.staging import beside, staged_file
from priorwarp.geometry.image import Image, Space


@dataclass(frozen=True, eq=False)
class ImageMoments:
    """Of each voxel's value over the posterior draws, as float32."""

    mean: Image
    sd: Image

    @classmethod
    def of(cls, space: Space, images: Iterator[np.ndarray], name: str) -> "ImageMoments":
        """By Welford's updates, which keep a small spread about a large mean."""
        mean = next(images).copy("K")
        squares, count = np.zeros_like(mean), 1
        for values in images:
            count += 1
            step = values - mean
            mean += step / count
            squares += step * (values - mean)
        return cls(Image(mean, space.affine, name), Image(np.sqrt(squares / (count - 1)), space.affine, name))

    @staticmethod
    def sd_path(path: Path) -> Path:
        return beside(path, "_sd")

    def write(self, path: Path, overwrite: bool) -> None:
        """The mean, and the standard deviation beside it."""
        with staged_file(path, overwrite) as staged:
            write_image(self.mean, staged)
            write_image(self.sd, self.sd_path(staged))
