import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from priorwarp.errors import InputError
from priorwarp.geometry.pairing import matching_rows


@dataclass(frozen=True, eq=False)
class Points:
    """Labelled positions (n, 3) in RAS mm. Two columns are x and y, at z = 0. Labels default to 1, 2, 3, ..."""

    suffix: ClassVar[str] = ".json"
    """Of the file that `save` writes."""

    coordinates: np.ndarray
    labels: tuple[str, ...] = ()
    name: str = "the points"
    are_planar: bool = field(default=False, kw_only=True)
    """Whether they were given without a z."""
    covariances: np.ndarray | None = field(default=None, kw_only=True)
    """Of each position's noise: (n, 3, 3) in RAS mm², and NaN for a point that has none. 2 × 2 is padded with zeros."""
    unplaced: tuple[tuple[int, str], ...] = field(default=(), kw_only=True)
    """The place in their list, from 0, and the label of each entry that has no position, and so is left out."""

    def __post_init__(self) -> None:
        given = np.atleast_2d(np.asarray(self.coordinates, dtype=float))
        if given.ndim != 2 or given.shape[1] not in (2, 3) or not given.size:
            raise InputError(
                f"{self.name}: expected one or more points of 2 or 3 coordinates, found shape {given.shape}."
            )
        if bad := np.flatnonzero(~np.isfinite(given).all(axis=1)).tolist():
            raise InputError(f"{self.name}: point {bad[0] + 1} is not finite.")
        if len(self.labels) and len(self.labels) != len(given):
            raise InputError(f"{self.name}: there are {len(given)} points but {len(self.labels)} labels.")
        unplaced = tuple(sorted((int(place), str(label)) for place, label in self.unplaced))
        places = sorted(set(range(len(given) + len(unplaced))).difference(dict(unplaced)))
        if len(places) != len(given):
            raise InputError(f"{self.name}: expected distinct places in the list for `unplaced`, found {unplaced}.")
        labels = zip(self.labels if len(self.labels) else [""] * len(given), places, strict=True)
        object.__setattr__(self, "coordinates", np.pad(given, [(0, 0), (0, 3 - given.shape[1])]))
        object.__setattr__(self, "labels", tuple(str(label) or str(place + 1) for label, place in labels))
        object.__setattr__(self, "are_planar", self.are_planar or given.shape[1] == 2)
        object.__setattr__(self, "unplaced", tuple((place, label or str(place + 1)) for place, label in unplaced))
        if self.covariances is not None:
            object.__setattr__(self, "covariances", self._checked(self.covariances))

    def _checked(self, covariances: ArrayLike) -> np.ndarray | None:
        given, count = np.asarray(covariances, dtype=float), len(self.coordinates)
        if given.shape not in ((count, 3, 3), (count, 2, 2)):
            raise InputError(f"{self.name}: expected covariances of shape ({count}, 3, 3), found {given.shape}.")
        absent = np.isnan(given).all(axis=(1, 2))
        full = np.pad(given, [(0, 0), *[(0, 3 - given.shape[1])] * 2])
        for row in np.flatnonzero(~absent):
            matrix = full[row]
            slack = 1e-6 * abs(matrix).max()  # Other tools compute them in single precision.
            if not np.isfinite(slack) or abs(matrix - matrix.T).max() > slack or np.linalg.eigvalsh(matrix)[0] < -slack:
                raise InputError(
                    f"{self.name}: point '{self.labels[row]}': expected a symmetric, positive semi-definite "
                    f"covariance, or NaN throughout for none; found {given[row].tolist()}."
                )
        full[absent] = np.nan
        return None if absent.all() else (full + full.mT) / 2

    def entries(self) -> list[tuple[str, int | None]]:
        """The list as it was given: each entry's label, and its row in `coordinates` or None if it is unplaced."""
        entries: list[tuple[str, int | None]] = [(label, row) for row, label in enumerate(self.labels)]
        for place, label in self.unplaced:
            entries.insert(place, (label, None))
        return entries

    def taken(self, rows: Sequence[int]) -> "Points":
        """These rows, in this order."""
        return replace(
            self,
            coordinates=self.coordinates[list(rows)],
            labels=tuple(self.labels[row] for row in rows),
            covariances=None if self.covariances is None else self.covariances[list(rows)],
            unplaced=(),
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write them as Scalismo's JSON, from which `read_points` restores everything but the name."""
        from priorwarp.files.points import write_points

        write_points(self, path, format="scalismo", overwrite=True)


def paired(fixed: Points, moving: Points) -> tuple[Points, Points]:
    """The two sets with partners in the same row, in the fixed set's order. An unplaced point drops its partner.

    They pair by label if they have the same labels, and otherwise by order. Labels that contradict the order, and
    unequal counts, are an error.
    """
    first, second = zip(*matching_rows(fixed, moving), strict=True)
    return fixed.taken(first), moving.taken(second)
