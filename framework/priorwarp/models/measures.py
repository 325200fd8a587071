"""Compactness, generalisation and specificity, from inner products alone."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from priorwarp.models.cohort import Cohort, gather_for, listed
from priorwarp.models.linear import NULL, products, spectrum, squares
from priorwarp.models.model import StatisticalModel
from priorwarp.models.storage import read_model
from priorwarp.progress import Progress
from priorwarp.warning import warn

DRAWS = 1000


@dataclass(frozen=True, eq=False)
class ModelMeasures:
    """Entry k of a curve is for the first k modes, from 0 to the rank. Distances are RMS over the points, in mm."""

    deviations: np.ndarray
    """For each mode, how far one standard deviation of it moves the points."""
    compactness: np.ndarray
    """The share of the variance."""
    subjects: tuple[str, ...] = ()
    coefficients: np.ndarray | None = None
    """(subjects, rank), in standard deviations."""
    residuals: np.ndarray | None = None
    """From each subject to its projection."""
    errors: np.ndarray | None = None
    """(subjects, rank + 1): to each one's projection on the first k modes. None if they cannot be left out."""
    specificity: np.ndarray | None = None
    """The mean distance from a random instance to the nearest subject."""
    are_own: bool = False
    """Whether the subjects built the model. Each row of `errors` is then from a model built without that subject."""
    of_subjects: bool = False
    """Whether `compactness` is a share of the subjects' variance, of which a truncated model lacks some."""
    alignment: str = "none"

    @property
    def generalisation(self) -> np.ndarray | None:
        return None if self.errors is None else self.errors.mean(axis=0)


def _remaining(lengths: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    """Squared lengths, less their parts along the first 0, 1, 2, ... of some orthonormal directions."""
    taken = np.cumsum(np.insert(np.square(coordinates), 0, 0, axis=-1), axis=-1)
    return np.maximum(np.expand_dims(lengths, -1) - taken, 0)


def _orthogonalised(gram: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """Gram-Schmidt on inner products: each subject's coordinate along what each mode adds to those before it."""
    factor, coordinates = np.zeros_like(gram), np.zeros_like(inner)
    for k in range(len(gram)):
        column = gram[k:, k] - factor[k:, :k] @ factor[k, :k]
        if column[0] > NULL * gram[k, k]:
            factor[k:, k] = column / np.sqrt(column[0])
            coordinates[:, k] = (inner[:, k] - coordinates[:, :k] @ factor[k, :k]) / factor[k, k]
    return coordinates


def _left_out(scores: np.ndarray, covariance: np.ndarray, rank: int) -> np.ndarray:
    """Squared errors under models that each lack one subject, whose removal is a rank-one change of the scatter.

    `scores` are the centred subjects in an orthonormal basis. `covariance` is what a kernel adds to theirs.
    """
    count, scatter, errors = len(scores), scores.T @ scores, []
    for score in scores:
        # Without the subject, the mean moves away from it.
        away = count / (count - 1) * score
        _, modes = spectrum((scatter - np.outer(away, score)) / (count - 2) + covariance)
        # Rounding can leave a trace of the subject's own direction, which would then explain it in full.
        along = (away @ modes)[: rank if covariance.any() else min(rank, count - 2)]
        errors.append(_remaining(away @ away, np.pad(along, (0, rank - len(along)))))
    return np.array(errors)


def _specificity(gram: np.ndarray, inner: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Each further mode updates the squared distances from the same seeded draws to every subject."""
    draws = np.random.default_rng(0).standard_normal((len(gram), DRAWS))
    distances = np.tile(lengths, (DRAWS, 1))
    curve = [np.sqrt(lengths.min())]
    for k, draw in enumerate(draws):
        distances += (draw * (2 * gram[k, :k] @ draws[:k] + gram[k, k] * draw))[:, None]
        distances -= 2 * np.outer(draw, inner[:, k])
        curve.append(np.sqrt(np.maximum(distances.min(axis=1), 0)).mean())
    return np.array(curve)


def _own_errors(model: StatisticalModel, gram: np.ndarray, inner: np.ndarray) -> tuple[np.ndarray | None, bool]:
    """Squared leave-one-out errors of the subjects that built a model, and whether its modes are theirs alone.

    `gram` holds the subjects' inner products with each other, and `inner` those with the modes.
    """
    (scatter, weights), (variances, axes), count = spectrum(gram), spectrum(model.gram), len(gram)
    own = np.pad(scatter / (count - 1), (0, len(variances)))[: len(variances)]
    is_plain = np.allclose(variances, own, rtol=1e-3, atol=1e-6 * own[0])
    if count < 3:
        return None, is_plain
    if is_plain:
        return _left_out(weights * np.sqrt(scatter), np.zeros(1), model.rank), True
    scores = inner @ (axes / np.sqrt(variances))
    added, directions = np.linalg.eigh(np.diag(variances) - scores.T @ scores / (count - 1))
    # A kernel's part can be told from the subjects' only if the model holds the whole of theirs.
    if added[0] < -1e-4 * variances[0] or np.square(scores).sum() < (1 - 1e-4) * scatter.sum():
        return None, False
    added[added < 1e-6 * variances[0]] = 0
    return _left_out(scores, (directions * added) @ directions.T, model.rank), False


def _against(model: StatisticalModel, cohort: Cohort, variances: np.ndarray) -> ModelMeasures:
    """Takes the model's mean from the cohort's vectors, in place."""
    vectors, count = cohort.vectors, model.offsets.shape[1]
    vectors -= model.offsets
    gram, inner = products(vectors, vectors), products(vectors, model.basis) * np.sqrt(model.variances)
    lengths, is_plain = gram.diagonal(), False
    errors: np.ndarray | None = _remaining(lengths, _orthogonalised(model.gram, inner))
    # A model's file holds nothing about single subjects. Those that built it are known by their mean, which is its own.
    if are_own := bool(gram.mean() < 1e-6 * lengths.mean()):
        centring = np.eye(len(gram)) - 1 / len(gram)
        errors, is_plain = _own_errors(model, centring @ gram @ centring, centring @ inner)
    coefficients = model.solve(inner)
    # Differences of squares would leave a thousandth of a subject's length as its residual.
    residuals = [
        squares((row - (model.vectors(theta) - model.offsets))[None])[0]
        for row, theta in zip(vectors, coefficients, strict=True)
    ]
    return ModelMeasures(
        np.sqrt(variances / count),
        np.cumsum([0, *variances]) / max(variances.sum(), lengths.sum() / (len(gram) - 1) if is_plain else 0),
        tuple(cohort.names),
        coefficients,
        np.sqrt(np.divide(residuals, count)),
        None if errors is None else np.sqrt(errors / count),
        _specificity(model.gram, inner, lengths) / np.sqrt(count),
        are_own,
        is_plain,
        cohort.alignment,
    )


def measure_model(
    model: StatisticalModel | str | os.PathLike[str],
    subjects: Any = (),
    *,
    alignment: str | None = None,
    convention: str | None = None,
    progress: bool = False,
) -> ModelMeasures:
    """Compactness and, given subjects as for `build_model`, their coefficients, generalisation and specificity.

    If they are all those that built the model, each is left out in turn. Any others are taken for a test set.
    """
    model, (sources, _) = read_model(model), listed(subjects)
    variances = model.variances * squares(model.basis)
    if not sources:
        return ModelMeasures(np.sqrt(variances / model.offsets.shape[1]), np.cumsum([0, *variances]) / variances.sum())
    with Progress(progress).task("Reading") as advance:
        cohort = gather_for(model, sources, alignment, convention, advance)
    found = _against(model, cohort, variances)
    if not found.are_own and found.errors is not None and 2 * model.rank < model.offsets.size:
        # A new subject is not fitted exactly, unless the model spans nearly everything.
        for row in np.flatnonzero(found.errors[:, -1] < 0.01 * found.errors[:, 0])[:1]:
            warn(
                f"The model fits {found.subjects[row]} exactly, so it may have been built from it. "
                "Give all the subjects that built it and no others, to have each left out in turn."
            )
    return found
