from dataclasses import dataclass, field

import numpy as np

from priorwarp.errors import InputError


@dataclass(frozen=True, eq=False)
class Points:
    """Labelled positions (n, 3) in RAS mm. Two columns are x and y, at z = 0. Labels default to 1, 2, 3, ..."""

    coordinates: np.ndarray
    labels: tuple[str, ...] = ()
    name: str = "the points"
    are_planar: bool = field(default=False, kw_only=True)
    """Whether they were given without a z."""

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
        object.__setattr__(self, "coordinates", np.pad(given, [(0, 0), (0, 3 - given.shape[1])]))
        object.__setattr__(self, "labels", tuple(map(str, self.labels)) or tuple(str(n + 1) for n in range(len(given))))
        object.__setattr__(self, "are_planar", self.are_planar or given.shape[1] == 2)
