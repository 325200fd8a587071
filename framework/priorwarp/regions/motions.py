"""Each subject's affine motion in each region, in plain units."""

import itertools
from dataclasses import dataclass

import numpy as np

from priorwarp.geometry.image import Space


@dataclass(frozen=True, eq=False)
class Motions:
    """The posterior of M in v = M (x - centroid, 1), given the regions and the noise."""

    means: np.ndarray
    """(regions, subjects, dim, dim + 1)"""
    covariances: np.ndarray
    """(regions, dim + 1, dim + 1): that of any one row. Rows and subjects are independent."""

    def measures(self, space: Space) -> dict[str, np.ndarray]:
        """Columns shaped (regions, subjects): each measure, then its standard deviation.

        A logarithm splits into a turn, its antisymmetric part; stretches, its diagonal; shears; and a shift.
        """
        dim = space.dim
        names = ["ras"[axis] for axis in np.abs(space.frame[:3, :3]).argmax(axis=0)]
        unit = np.eye(dim * (dim + 1)).reshape(dim, dim + 1, dim, dim + 1)
        planes = [(1, 2, 0), (2, 0, 1), (0, 1, 2)][-1 if dim == 2 else 0 :]
        # A coronal slice's axes, right and superior, turn clockwise about the anterior axis.
        turn = np.degrees(0.5) * np.sign(np.linalg.det(space.frame))
        forms = {f"rotation_{names[c]}_deg": turn * (unit[b, a] - unit[a, b]) for a, b, c in planes}
        forms |= {f"scaling_{names[a]}": unit[a, a] for a in range(dim)}
        forms["volume_ratio"] = np.trace(unit[:, :dim])
        forms |= {f"translation_{names[a]}_mm": unit[a, dim] for a in range(dim)}
        for a, b in itertools.combinations(range(dim), 2):
            forms[f"shear_{names[a]}{names[b]}"] = (unit[a, b] + unit[b, a]) / 2
        columns: dict[str, np.ndarray] = {}
        for name, form in forms.items():
            value = np.einsum("ksap,ap->ks", self.means, form)
            spread = np.sqrt(np.einsum("ap,kpq,aq->k", form, self.covariances, form))[:, None] + 0 * value
            if name.startswith(("scaling", "volume")):
                value = np.exp(value)
                spread *= value
            columns |= {name: value, f"{name}_sd": spread}
        return columns

    def features(self) -> np.ndarray:
        """(regions, subjects, entries), scaled so that the noise in each is white."""
        whitened = self.means @ np.linalg.cholesky(np.linalg.inv(self.covariances))[:, None]
        return whitened.reshape(*self.means.shape[:2], -1)
