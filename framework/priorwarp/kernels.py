"""Every installed kernel by its name: `kernels.gaussian(length_scale=20) + 4 * kernels.matern(length_scale=5)`."""

from typing import Any

from priorwarp.errors import expected_one_of
from priorwarp.plugin import registry


def __dir__() -> list[str]:
    return registry.plugins()["kernels"]


def __getattr__(name: str) -> Any:
    if name not in __dir__():
        raise AttributeError(f"priorwarp.kernels: {expected_one_of(name, __dir__())}")
    return registry.load("kernels", name)
