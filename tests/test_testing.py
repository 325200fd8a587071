"""The testing kit catches what is known to be wrong, and says so clearly."""

import dataclasses
import re
import subprocess
import sys
from typing import Annotated, Literal

import numpy as np
import pydantic
import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from priorwarp import Factor, Kernel, LinearMap, Matrix, OneOrMore, Positive, Vector, kernels, testing
from priorwarp.testing import CheckFailure, check_kernel
from test_docs import blocks


def distances(x, y, order=2):
    return np.linalg.norm(x[:, None] - y, order, axis=-1)


class PrintedThinPlate(Kernel):
    diameter: Positive = 100.0

    def covariance(self, x, y):
        r = distances(x, y)
        return (2 * r**3 - 3 * self.diameter * (r**2 + self.diameter**3)) / 12


class PrintedElasticBody(Kernel):
    nu: Annotated[float, pydantic.Field(ge=0, le=0.5)] = 0.25

    def covariance(self, x, y):
        d = x[:, None] - y
        squares = np.multiply.outer((d**2).sum(axis=-1), np.eye(x.shape[1]))
        return (12 * (1 - self.nu) - 1) * squares - 3 * d[..., None] * d[..., None, :]


class IntendedThinPlate(PrintedThinPlate):
    """A covariance in 1-D only."""

    def covariance(self, x, y):
        r = distances(x, y)
        return 2 * r**3 - 3 * self.diameter * r**2 + self.diameter**3


class TaxicabMatern(Kernel):
    length_scale: Positive = 10.0

    def covariance(self, x, y):
        z = 3**0.5 * distances(x, y, 1) / self.length_scale
        return (1 + z) * np.exp(-z)


INDEFINITE = {
    "printed thin plate": (PrintedThinPlate(), {"radius": 50}, 1),
    "printed elastic body": (PrintedElasticBody(), {}, 2),
    "intended thin plate": (IntendedThinPlate(), {"dims": [3], "radius": 50}, 64),
    "taxicab matern": (TaxicabMatern(), {}, 12),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", INDEFINITE)
def test_an_indefinite_kernel_fails_on_few_points_with_its_eigenvalue(name, seed):
    kernel, options, most = INDEFINITE[name]
    with pytest.raises(CheckFailure, match="not positive semi-definite") as caught:
        check_kernel(kernel, seed=seed, **options)
    points = caught.value.points
    assert len(points) <= most
    assert np.linalg.norm(points, axis=1).max() <= options.get("radius", np.inf) * (1 + 1e-12)
    assert str(points.tolist()) in str(caught.value)
    smallest = np.linalg.eigvalsh(kernel.blocks(points, points).swapaxes(1, 2).reshape(points.size, -1))[0]
    assert smallest < 0
    assert float(re.search(r"eigenvalue (\S+),", str(caught.value))[1]) == pytest.approx(smallest, rel=0.01)


class Given(Kernel):
    function: object

    def covariance(self, x, y):
        return self.function(x, y)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, y: np.exp(-distances(x, y + 0.1)), "not symmetric"),
        (lambda x, y: np.multiply.outer(np.exp(-distances(x, y)), np.tri(x.shape[1])), "not symmetric"),
        (lambda x, y: np.where(distances(x, y) == 0, np.nan, 0), "not finite"),
        (lambda x, y: np.exp(-distances(x, y) / (1 + distances(x, y).max())), "asked for together"),
    ],
)
def test_other_faults_of_a_covariance_are_named(function, message):
    with pytest.raises(CheckFailure, match=message) as caught:
        check_kernel(Given(function=function))
    assert len(caught.value.points) <= 4


class Mismatched(Kernel):
    """One kernel's covariance with another's factor."""

    kernel: Kernel
    other: Kernel
    tolerance: float | None = None

    def covariance(self, x, y):
        return self.kernel(x, y)

    def factor(self, domain, tolerance):
        return self.other.factor(domain, self.tolerance or tolerance)


@pytest.mark.parametrize("change", [{"length_scale": 12}, {"length_scale": 8}, {"amplitude": 1.1}, {"amplitude": 0.9}])
@pytest.mark.parametrize(("dim", "kernel"), [(2, {"type": "gaussian"}), (3, {"type": "matern", "nu": 0.5})])
def test_a_factor_that_is_off_by_a_fifth_fails(dim, kernel, change):
    kernel = Kernel.build({**kernel, "length_scale": 10})
    with pytest.raises(CheckFailure, match="does not match its kernel"):
        check_kernel(Mismatched(kernel=kernel, other=kernel.replace(**change)), dims=[dim], examples=4)


def test_a_factor_may_not_excuse_itself_by_what_it_leaves_out():
    kernel, domain = kernels.gaussian(length_scale=20), find(testing.grids(2), lambda grid: True)
    boastful = dataclasses.replace(kernel.factor(domain, 1e-3), left_out=1.0)
    with pytest.raises(CheckFailure, match="`left_out` is 1 of"):
        testing.check_factor(kernel, boastful, domain)
    coarse = kernel.factor(domain, 0.2)
    testing.check_factor(kernel, coarse, domain, 0.2)
    with pytest.raises(CheckFailure):
        testing.check_factor(kernel, coarse, domain)


class Spoilt(LinearMap):
    def __init__(self, inner, spoil=lambda y: 1.01 * y):
        self.inner, self.spoil = inner, spoil

    def apply(self, x):
        return self.inner.apply(x)

    def adjoint(self, y):
        return self.inner.adjoint(self.spoil(y))


class Askew(Factor):
    """Its adjoint is 1% too large in one place."""

    def __init__(self, inner, where):
        self.inner, self.where = inner, where

    @property
    def size(self):
        return self.inner.size

    def variances(self):
        return self.inner.variances()

    def on(self, grid, device):
        return Spoilt(self.inner.on(grid, device)) if self.where == "on its domain" else self.inner.on(grid, device)

    def at(self, points, domain, device):
        rows = self.inner.at(points, domain, device)
        return Spoilt(rows) if self.where == "at points" else rows

    def coarsened(self, spacing):
        inner, kept = self.inner.coarsened(spacing)
        return Askew(inner, "on its domain" if self.where == "coarsened" else None), kept


@pytest.mark.parametrize("where", ["on its domain", "at points", "coarsened"])
def test_a_wrong_adjoint_fails_wherever_it_is(where):
    class Wrong(kernels.gaussian):
        def factor(self, domain, tolerance):
            return Askew(super().factor(domain, tolerance), where)

    with pytest.raises(CheckFailure, match=f"The factor {where}.*not the adjoint") as caught:
        check_kernel(Wrong(length_scale=10), examples=2)
    assert "domain = Grid(" in caught.value.__notes__[0]


def test_a_map_may_not_change_its_argument(device):
    factor = kernels.gaussian(length_scale=20).factor(domain := find(testing.grids(2), lambda grid: True), 0.01)
    with pytest.raises(CheckFailure, match="`adjoint` changed its argument"):
        testing.check_adjoint(Spoilt(factor.on(domain, device), lambda y: np.negative(y, out=y)), (factor.size,))


class Varied(TaxicabMatern):
    share: Annotated[float, pydantic.Field(gt=0, lt=0.01)]
    count: int = pydantic.Field(default=7, ge=7)
    mode: Literal["a", "b"] = "a"
    shift: Vector | None = None
    matrix: Matrix
    parts: OneOrMore[Kernel]
    title: str = "left alone"

    def __post_init__(self):
        if self.mode == "b" and self.shift:
            raise ValueError("not both")


@given(testing.instances(Varied, 3, {"length_scale": st.floats(3, 4)}))
def test_parameters_come_from_annotations(kernel):
    assert 3 <= kernel.length_scale <= 4
    assert np.shape(kernel.matrix) == (3, 3)
    assert kernel.shift is None or len(kernel.shift) == 3
    assert kernel.title == "left alone"


def test_parameters_reach_their_bounds():
    unshrunk = settings(phases=[Phase.generate], max_examples=500)
    assert find(testing.instances(PrintedElasticBody, 2), lambda kernel: kernel.nu == 0.5, settings=unshrunk)
    assert find(testing.instances(Varied, 2), lambda kernel: kernel.count > 7, settings=unshrunk)


def test_misuse_is_explained():
    with pytest.raises(InvalidArgument, match=r"Given.function does not say what to draw.*overrides"):
        check_kernel(Given)
    with pytest.raises(InvalidArgument, match="no parameter 'length'"):
        check_kernel(TaxicabMatern, overrides={"length": 3})
    with pytest.raises(InvalidArgument, match="Expected a kernel"):
        check_kernel("gaussian")


@given(st.data(), st.sampled_from([2, 3]))
def test_points_and_grids_keep_within_a_radius(data, dim):
    points, grid = data.draw(testing.point_sets(dim, radius=7)), data.draw(testing.grids(dim, radius=7))
    assert points.shape[1] == grid.dim == dim
    assert max(np.linalg.norm(x, axis=-1).max() for x in (points, grid.points())) <= 7 + 1e-9


def test_a_seed_repeats_its_failure_and_no_example_is_stored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    messages = set()
    for _ in range(2):
        with pytest.raises(CheckFailure) as caught:
            check_kernel(TaxicabMatern, seed=5)
        messages.add(str(caught.value))
    assert len(messages) == 1
    assert not (tmp_path / ".hypothesis" / "examples").exists()


def test_importing_the_kit_without_hypothesis_names_the_extra():
    script = "import sys; sys.modules['hypothesis'] = None; import priorwarp.testing"
    assert "priorwarp[testing]" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr


def test_the_manual_runs():
    scope = {"__name__": __name__}
    for block in blocks("testing.md", "python"):
        exec(block, scope)
    tests = [value for name, value in scope.items() if name.startswith("test_")]
    assert tests
    for test in tests:
        test()


def test_the_how_to_fails_as_the_manual_says():
    how_to, scope = blocks("testing.md", "python")[0], {"__name__": __name__}
    assert len(list(filter(None, how_to.splitlines()))) <= 10
    exec(how_to.replace("1.5", "3"), scope)
    with pytest.raises(CheckFailure) as caught:
        scope["test_mine"]()
    assert str(caught.value).splitlines()[0] == blocks("testing.md", "text")[0].splitlines()[0]
    assert np.linalg.eigvalsh(np.exp(-(distances(caught.value.points, caught.value.points) ** 3)))[0] < -0.008
