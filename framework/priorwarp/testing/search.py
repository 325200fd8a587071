"""How a check fails, and the seeded search for an example that makes it fail."""

from collections.abc import Callable

import hypothesis
import numpy as np
from hypothesis import strategies as st

generators = st.integers(0, 2**16).map(np.random.default_rng)
"""For bulk numbers. Drawing each one from Hypothesis would be slow, and would give mostly zeros and huge values."""


class CheckFailure(AssertionError):
    """A component lacks a property that it must have. `points` (n, dim) show it, if the property is about points."""

    def __init__(self, message: str, points: np.ndarray | None = None) -> None:
        super().__init__(message if points is None else f"{message}\npoints = {points.tolist()}")
        self.points = points


def search(check: Callable[[st.DataObject], None], examples: int, seed: int) -> None:
    """Run a check on drawn examples, and raise the simplest failure. Hypothesis's profiles have no say."""
    settings = hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=examples,
        database=None,
        deadline=None,
        print_blob=False,
        report_multiple_bugs=False,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        suppress_health_check=list(hypothesis.HealthCheck),
        # The failure names its own example, which is smaller than what was drawn.
        verbosity=hypothesis.Verbosity.quiet,
    )

    @hypothesis.seed(seed)
    @settings
    @hypothesis.given(st.data())
    def run(data: st.DataObject) -> None:
        check(data)

    try:
        run()
    except CheckFailure as failure:
        __tracebackhide__ = True  # pytest then shows the caller's test and the message, and none of the kit's code.
        raise failure.with_traceback(None) from None
