"""Strategies for the bundled kernels, and for random trees of them."""

from collections.abc import Callable, Sequence
from typing import Any

from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from priorwarp.errors import expected_one_of
from priorwarp.interfaces.kernel import Kernel
from priorwarp.plugin import registry
from priorwarp.testing.geometry import rotations
from priorwarp.testing.parameters import instances
from priorwarp.testing.values import label_images, simple_kernels, stored_fields, waves

Kernels = st.SearchStrategy[Kernel]
Overrides = st.SearchStrategy[dict[str, Any]]

LEAVES = ("gaussian", "matern", "bspline", "thin_plate", "elastic_body", "outer_product", "empirical", "polyaffine")
COMBINATORS = (
    "sum",
    "product",
    "scaled",
    "lifted",
    "diagonal",
    "anisotropic",
    "warped",
    "multiscale",
    "spatially_varying",
)


def _anisotropic(dim: int, parts: Kernels) -> Overrides:
    scales = st.tuples(*[st.sampled_from([4, 1, 0.1, 0])] * dim)
    return st.just({"scales": scales, "axes": st.none() | rotations(dim)})


def _diagonal(dim: int, parts: Kernels) -> Overrides:
    return st.just({"kernels": st.tuples(*[parts] * dim) | parts})


def _empirical(dim: int, parts: Kernels) -> Overrides:
    sources = (stored_fields(dim), stored_fields(dim) | waves())
    return st.sampled_from([{"fields": st.lists(source, min_size=2, max_size=4)} for source in sources])


def _multiscale(dim: int, parts: Kernels) -> Overrides:
    return st.just({"levels": st.sampled_from([2, 3, 1]), "decay": st.sampled_from([0.5, 1, 0.2])})


def _spatially_varying(dim: int, parts: Kernels) -> Overrides:
    masked = st.fixed_dictionaries({"kernel": parts, "mask": label_images(dim)})
    labelled = st.fixed_dictionaries({"kernel": parts, "labels": st.sampled_from([[1], [0, 2]])})
    by_masks = {"regions": st.lists(masked, min_size=1, max_size=2), "label_map": None, "kernel": None}
    by_labels = {"regions": st.tuples(labelled), "label_map": label_images(dim, 2)}
    return st.sampled_from([by_masks, by_labels])


_OVERRIDES: dict[str, Callable[[int, Kernels], Overrides]] = {
    "anisotropic": _anisotropic,
    "bspline": lambda dim, parts: st.just({"axes": st.none() | rotations(dim)}),
    "diagonal": _diagonal,
    "empirical": _empirical,
    "multiscale": _multiscale,
    "polyaffine": lambda dim, parts: st.just({"regions": label_images(dim, 2)}),
    "spatially_varying": _spatially_varying,
}
"""For parameters that must agree with each other or with the dimension, or whose cost must be bounded."""


def bundled_kernels(name: str, dim: int, parts: Kernels | None = None) -> Kernels:
    """Instances of the installed kernel of this name. `parts` is the strategy for the kernels that it combines."""
    if name not in (names := registry.plugins()["kernels"]):
        raise InvalidArgument(expected_one_of(name, names))
    cls, parts = registry.load("kernels", name), simple_kernels() if parts is None else parts
    choices = _OVERRIDES[name](dim, parts) if name in _OVERRIDES else st.just({})
    return choices.flatmap(lambda overrides: instances(cls, dim, overrides, parts=parts))


def kernel_trees(
    dim: int, leaves: Kernels | None = None, *, depth: int = 2, combinators: Sequence[str] = COMBINATORS
) -> Kernels:
    """Combinators nested up to `depth` deep, over `leaves`: by default, the bundled kernels that combine no others."""
    if leaves is None:
        leaves = st.sampled_from(LEAVES).flatmap(lambda name: bundled_kernels(name, dim))
    if depth < 1:
        return leaves
    parts = leaves if depth == 1 else leaves | kernel_trees(dim, leaves, depth=depth - 1, combinators=combinators)
    return st.sampled_from(combinators).flatmap(lambda name: bundled_kernels(name, dim, parts))
