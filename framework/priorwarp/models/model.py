"""Statistical models: a mean and modes of variation, at the vertices of a mesh or the voxels of a grid."""

import functools
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from priorwarp.errors import InputError
from priorwarp.files.fields import VectorField
from priorwarp.geometry.grid import Grid, transformed
from priorwarp.geometry.image import Space
from priorwarp.geometry.mesh import Mesh
from priorwarp.models import cohort
from priorwarp.models.appearance import Appearance
from priorwarp.models.linear import products, spectrum

if TYPE_CHECKING:
    from priorwarp.interfaces.backend import Device
    from priorwarp.process import Process


@dataclass(frozen=True, eq=False, repr=False)
class StatisticalModel:
    """The vectors offsets + Σₖ θₖ √variancesₖ basisₖ with θ ~ N(0, I), in mm along RAS or along a slice's axes.

    In a shape model they move the reference's vertices. In a field model they are the field at its voxels.
    """

    reference: Mesh | Space
    offsets: np.ndarray
    """(dim, points): the mean field, or the mean shape less the reference."""
    basis: np.ndarray
    """(rank, dim, points). It is orthonormal if it was built here, and need not be otherwise."""
    variances: np.ndarray
    kind: str
    """One of "shape", "displacement" and "velocity"."""
    alignment: str = "none"
    """How its subjects were aligned: "none", "rigid" or "similarity"."""
    name: str = "the model"
    appearance: Appearance | None = None
    """What makes a shape model an active one."""
    suffix: ClassVar[str] = ".h5"

    def __post_init__(self) -> None:
        for key, dtype in (("offsets", np.float32), ("basis", np.float32), ("variances", float)):
            values = np.ascontiguousarray(getattr(self, key), dtype=dtype)
            if not np.isfinite(values.sum(dtype=float)):
                raise InputError(f"{self.name}: some values of its {key} are NaN or infinite.")
            object.__setattr__(self, key, values)
        kinds = ("shape",) if isinstance(self.reference, Mesh) else cohort.KINDS
        cohort.check_choice(f"{self.name}: kind", self.kind, kinds)
        cohort.check_choice(f"{self.name}: alignment", self.alignment, cohort.ALIGNMENTS)
        if isinstance(self.reference, Space):
            shape = self.reference.dim, self.reference.grid.size
        else:
            shape = len(self.reference.axes) if len(self.offsets) == 2 else 3, len(self.reference.points)
        if self.offsets.shape != shape or self.basis.shape != (*self.variances.shape, *shape):
            raise InputError(
                f"{self.name}: expected offsets of shape {shape} and a mode of that shape for each variance. Found "
                f"offsets {self.offsets.shape}, basis {self.basis.shape} and variances {self.variances.shape}."
            )
        if (self.variances < 0).any() or not any(v and mode.any() for v, mode in zip(self.variances, self.basis)):  # noqa: B905
            raise InputError(f"{self.name}: expected no negative variance, and at least one mode that varies.")
        if self.appearance:
            self.appearance.check(shape[1], self.dim, self.name)

    def __repr__(self) -> str:
        return f"StatisticalModel({self.name}: {self.description})"

    def _repr_html_(self) -> str:
        from priorwarp.models.report import in_notebook

        return in_notebook(self)

    @property
    def description(self) -> str:
        if isinstance(self.reference, Space):
            where = f"{' × '.join(map(str, self.reference.grid.shape))} voxels"
        else:
            where = f"{len(self.reference.points):,} points"
        return f"a {self.dim}-D {self.kind} model of rank {self.rank} on {where}" + (
            f", with {len(self.appearance.cells)} intensity profiles" if self.appearance else ""
        )

    @property
    def dim(self) -> int:
        return len(self.offsets)

    @property
    def rank(self) -> int:
        return len(self.variances)

    @property
    def points(self) -> np.ndarray:
        """The reference's points (n, dim), in the order of `offsets` and `basis`."""
        return cohort.positions(self.reference, self.dim)

    @property
    def modes(self) -> np.ndarray:
        """The basis scaled to one standard deviation, in mm."""
        return self.basis * np.sqrt(self.variances, dtype=np.float32)[:, None, None]

    @functools.cached_property
    def gram(self) -> np.ndarray:
        """The inner products of the `modes`."""
        return products(self.basis, self.basis) * np.sqrt(np.outer(self.variances, self.variances))

    def solve(self, inner: np.ndarray) -> np.ndarray:
        """The least-squares θ of least length, from rows of inner products with the `modes`."""
        values, vectors = spectrum(self.gram)
        return inner @ (vectors / values) @ vectors.T

    def vectors(self, coefficients: ArrayLike) -> np.ndarray:
        """(dim, points) for the leading coefficients, in standard deviations. The rest are zero."""
        theta = np.asarray(coefficients, dtype=float)
        if theta.ndim != 1 or len(theta) > self.rank or not np.isfinite(theta).all():
            raise InputError(f"{self.name}: expected up to {self.rank} finite coefficients, found shape {theta.shape}.")
        weights = (theta * np.sqrt(self.variances[: len(theta)])).astype(np.float32)
        return self.offsets + np.tensordot(weights, self.basis[: len(theta)], 1)

    def _subject(self, vectors: np.ndarray) -> Mesh | VectorField:
        if isinstance(self.reference, Space):
            return VectorField(self.reference, vectors.reshape(self.dim, *self.reference.grid.shape))
        points = self.reference.points.copy()
        points[:, self.reference.axes if self.dim == 2 else slice(None)] += vectors.T
        return Mesh(points, self.reference.cells, labels=self.reference.labels)

    def instance(self, coefficients: ArrayLike) -> Mesh | VectorField:
        """The shape or field with these leading coefficients."""
        return self._subject(self.vectors(coefficients))

    def mean(self) -> Mesh | VectorField:
        return self.instance([])

    def sample(self, rng: np.random.Generator | int) -> Mesh | VectorField:
        """A random instance, from a generator or a seed."""
        return self.instance(np.random.default_rng(rng).standard_normal(self.rank))

    def coefficients(self, subject: Any, *, alignment: str | None = None, convention: str | None = None) -> np.ndarray:
        """θ of the instance nearest to a subject, which by default is first aligned as the model's own were."""
        found = cohort.gather_for(self, [subject], alignment, convention, lambda share: None)
        return self.solve(products(found.vectors - self.offsets, self.basis) * np.sqrt(self.variances))[0]

    def project(
        self, subject: Any, *, alignment: str | None = None, convention: str | None = None
    ) -> Mesh | VectorField:
        """The instance nearest to a subject. A shape's is placed where that shape lies."""
        vectors = self.vectors(self.coefficients(subject, alignment=alignment, convention=convention))
        if self.kind == "shape":
            pose = cohort.posed_shape(self, subject, "the subject", alignment or self.alignment)[1]
            vectors = (transformed(np.linalg.inv(pose), self.points + vectors.T) - self.points).T
        return self._subject(vectors)

    def truncated(self, rank: int) -> "StatisticalModel":
        """The model of the first `rank` modes."""
        if rank < 1:
            raise InputError(f"rank: expected 1 or more, found {rank}.")
        return replace(self, basis=self.basis[:rank], variances=self.variances[:rank])

    def process(self, domain: Grid, device: "Device | None" = None) -> "Process":
        """The model as a Gaussian process over a grid, with the same θ. A shape model is extended off its vertices."""
        from priorwarp.models.extension import as_process

        return as_process(self, domain, device)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """As statismo's HDF5 format 0.9."""
        from priorwarp.models.storage import write_model

        write_model(self, Path(path), overwrite)
