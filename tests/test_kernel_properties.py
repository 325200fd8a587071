"""Every bundled kernel is a covariance, and its factor agrees with it."""

from functools import partial

import pytest

import priorwarp
from priorwarp import testing

NAMES = (*testing.LEAVES, *testing.COMBINATORS)


def test_every_bundled_kernel_is_checked_and_appears_in_trees(fresh_registry):
    assert sorted(NAMES) == priorwarp.plugins()["kernels"]


@pytest.mark.parametrize("name", NAMES)
def test_a_bundled_kernel(name):
    # A dense matrix-valued factor takes most of a second in 3-D.
    testing.check_kernel(partial(testing.bundled_kernels, name), examples=6 if name == "elastic_body" else 12)


def test_trees_in_the_plane():
    testing.check_kernel(testing.kernel_trees(2), dims=[2], examples=40)


def test_trees_in_space():
    leaves = testing.bundled_kernels("gaussian", 3) | testing.bundled_kernels("empirical", 3)
    testing.check_kernel(testing.kernel_trees(3, leaves), dims=[3], examples=24)
