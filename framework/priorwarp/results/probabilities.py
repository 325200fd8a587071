"""How often the draws give each voxel each label, and how much the labels' volumes vary."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from priorwarp.errors import InputError
from priorwarp.files.listing import numerals
from priorwarp.files.point_tables import table_text
from priorwarp.files.staging import beside, staged_file
from priorwarp.geometry.image import Image, Space

if TYPE_CHECKING:
    from scipy import sparse

MAX_LABELS = 2000
_PERCENTILES = (2.5, 50, 97.5)
_PRINTED = 12


def as_channels(image: Image) -> tuple[tuple[int, ...], Image]:
    """A label map's values, and the map of their places in that list. Zero is first: it also stands for outside."""
    values = np.unique(image.data)
    if not (whole := np.isfinite(values) & (values == np.round(values))).all():
        raise InputError(f"{image.name}: expected whole numbers as labels, found {values[~whole][0]:g}.")
    if len(marked := values[values != 0]) > MAX_LABELS:
        raise InputError(
            f"{image.name} has {len(marked):,} labels, and the limit with --draws is {MAX_LABELS:,}. "
            "Merge some, or leave out --labels if it is not a label map."
        )
    channels = (np.searchsorted(marked, image.data.T) + 1).astype(np.min_scalar_type(len(marked))).T
    channels[image.data == 0] = 0
    return (0, *map(int, marked)), Image(channels, image.affine, image.name)


@dataclass(frozen=True, eq=False, repr=False)
class LabelProbabilities:
    """A label map under each posterior draw. Volumes are those of whole voxels of `space`: mm³, or mm² in 2-D."""

    labels: tuple[int, ...]
    """Zero, then the others in rising order."""
    space: Space
    estimated_volumes: np.ndarray
    """(labels,), under the estimate."""
    volumes: np.ndarray
    """(draws, labels)."""
    # Draws differ from the estimate only near its borders, so these take far less room than a count for every label.
    _estimate: np.ndarray
    """Each voxel's channel under the estimate. Voxels are in a file's order, with the first axis fastest."""
    _agreeing: np.ndarray
    """How many draws give each voxel that channel."""
    _differing: "sparse.csr_array"
    """(labels, voxels): how many give it each other channel."""

    @classmethod
    def of(
        cls, labels: tuple[int, ...], space: Space, estimate: np.ndarray, maps: Iterator[np.ndarray], count: int
    ) -> "LabelProbabilities":
        """`estimate` and the `maps` of `count` draws hold channels, as from `as_channels`."""
        from scipy import sparse

        estimate, size, dtype = estimate.ravel("F"), len(labels), np.min_scalar_type(count)
        agreeing, differing = np.full(estimate.size, count, dtype), sparse.csr_array((size, estimate.size), dtype=dtype)
        estimated, changes = np.bincount(estimate, minlength=size), []
        for drawn in (channels.ravel("F") for channels in maps):
            voxels = np.flatnonzero(drawn != estimate)
            agreeing[voxels] -= 1
            differing += sparse.csr_array((np.ones(len(voxels), dtype), (drawn[voxels], voxels)), differing.shape)
            changes.append(np.bincount(drawn[voxels], minlength=size) - np.bincount(estimate[voxels], minlength=size))
        voxel = abs(np.linalg.det(space.grid.axes))
        return cls(labels, space, estimated * voxel, (estimated + changes) * voxel, estimate, agreeing, differing)

    def __repr__(self) -> str:
        return f"LabelProbabilities({len(self.labels)} labels, {len(self.volumes)} draws, {self.space.shape})"

    def _counts(self, channel: int) -> np.ndarray:
        counts = self._agreeing * (self._estimate == channel)
        row = slice(*self._differing.indptr[channel : channel + 2])
        counts[self._differing.indices[row]] = self._differing.data[row]
        return counts.reshape(self.space.shape, order="F")

    def probability(self, label: int) -> Image:
        """The share of the draws that give each voxel this label, as float32."""
        if label not in self.labels:
            raise InputError(f"label: expected one of {', '.join(map(str, self.labels))}; found {label!r}.")
        shares = self._counts(self.labels.index(label)) / np.float32(len(self.volumes))
        return Image(shares, self.space.affine, f"the probability of label {label}")

    def _figures(self) -> dict[str, np.ndarray]:
        percentiles = {f"p{level:g}": np.percentile(self.volumes, level, axis=0) for level in _PERCENTILES}
        moments = {"mean": self.volumes.mean(axis=0), "sd": self.volumes.std(axis=0, ddof=1)}
        return {"estimate": self.estimated_volumes} | moments | percentiles

    def brief(self) -> str:
        """The first few labels' volumes, for a terminal."""
        figures, unit = self._figures(), "mm³" if self.space.dim == 3 else "mm²"
        lines = [
            f"Label {label}: {estimate:,.1f} {unit}; 95% of draws from {low:,.1f} to {high:,.1f}."
            for label, estimate, low, high in zip(
                self.labels, figures["estimate"], figures["p2.5"], figures["p97.5"], strict=True
            )
        ][1:]
        more = [f"And {len(lines) - _PRINTED} more."] if len(lines) > _PRINTED else []
        return "\n".join(lines[:_PRINTED] + more) or "There are no labels but 0."

    @staticmethod
    def table_path(path: Path) -> Path:
        return beside(path, "_volumes", ".csv")

    def write(self, path: Path, overwrite: bool) -> None:
        """A 4-D NIfTI with a channel for each label, and the table of volumes beside it."""
        from priorwarp.files import nifti

        figures, size = self._figures(), len(self.labels)
        header = ["label", "channel", *(f"{name}_mm{self.space.dim}" for name in figures)]
        numbers = np.column_stack(list(figures.values())).round(6)
        rows = ([str(label), str(channel), *numerals(numbers[channel])] for channel, label in enumerate(self.labels))
        # Rounded down, so that no probability exceeds 1.
        slope = np.float32(1 / len(self.volumes))
        slope = np.nextafter(slope, np.float32(0)) if float(slope) * len(self.volumes) > 1 else slope
        with staged_file(path, overwrite) as staged:
            channels, shape = map(self._counts, range(size)), (*self.space.shape3, size)
            nifti.write_channels(staged, channels, shape, self._agreeing.dtype, self.space.full_affine, float(slope))
            self.table_path(staged).write_text(table_text([header, *rows]), encoding="utf-8", newline="")
