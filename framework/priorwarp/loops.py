"""Per-point loops: plain scalar Python that each back end compiles in its own way.

A loop is called once for every index (i, j, k) of a box. Its annotations are its signature. It may use arithmetic,
`if`, `while`, `for ... in range`, `min`, `max`, NumPy's scalar functions, tuples, `real`, `whole`, `accumulate` and
other functions marked `@inline`: the subset that both Numba and `cupyx.jit` compile. Python's float literals are
float64, so wrap them in `real` to stay in float32. A 2-D array of shape (X, Y) is seen as (X, 1, Y).
"""

import functools
import inspect
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar, get_args

import numpy as np

Array = Any
"""An array of the back end in use."""

Volume = Annotated[Any, np.float32, 3]
"""One value a voxel."""
Channels = Annotated[Any, np.float32, 4]
"""Several values a voxel, channel first."""
Sums = Annotated[Any, np.float64, 3]
"""A float64 table."""
Real = Annotated[Any, np.float32, 0]
Whole = Annotated[Any, np.uint32, 0]

real: Any = np.float32
whole: Any = np.uint32  # Unsigned, which spares every index a test for negative values.

F = TypeVar("F", bound=Callable[..., Any])


def inline(function: F) -> F:
    """Mark a function that loops call."""
    function.__dict__["priorwarp_inline"] = True
    return function


@inline
def accumulate(array: Any, index: Any, value: Any) -> None:
    """`array[index] += value`, for entries that other points add to as well. Launch such a loop with its `reach`."""
    array[index] += value


@dataclass(frozen=True, eq=False)
class Loop:
    """Decorator for a function of (i, j, k, arguments...), which `Device.launch` runs."""

    function: Callable[..., None]
    cost: float = 1.0
    """Of a point, beside that of a loop which interpolates once. It decides when threads are worth waking."""

    @functools.cached_property
    def signature(self) -> list[tuple[type, int]]:
        """The dtype and number of axes of each argument after the indices."""
        hints = inspect.get_annotations(self.function, eval_str=True)
        return [get_args(hints[name])[1:] for name in list(inspect.signature(self.function).parameters)[3:]]


def rebuilt(function: Any, compile_inline: Callable[[Any], Any]) -> Any:
    """A copy of a function that calls `compile_inline(helper)`'s result in place of each inline helper."""
    scope = dict(function.__globals__)
    for name in function.__code__.co_names:
        if getattr(scope.get(name), "priorwarp_inline", False):
            scope[name] = compile_inline(scope[name])
    return types.FunctionType(function.__code__, scope, function.__name__)


def lift(array: Array, dim: int) -> Array:
    """View an array whose last `dim` axes are spatial with three spatial axes, as loops see it."""
    return array.reshape(*array.shape[:-dim], *box(array.shape[-dim:]))


def box(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The three-axis shape under which loops see a list, a slice or a volume."""
    return (shape[0], *(1,) * (3 - len(shape)), *shape[1:])
