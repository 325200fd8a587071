"""Warnings about the data. Each is logged once, and kept for the run's summary and report."""

import contextlib
import logging
from collections.abc import Iterator
from contextvars import ContextVar

log = logging.getLogger("priorwarp")

_collected: ContextVar[list[str]] = ContextVar("warnings")
_muted = ContextVar("muted", default=False)


class Doubt(str):
    """A warning that makes a run's verdict doubtful."""


def warn(text: str, *, is_logged: bool = True) -> None:
    """Without `is_logged` it is only kept, for one that has been seen already."""
    collected = _collected.get([])
    if text not in collected:
        collected.append(text)
        log.log(logging.WARNING if is_logged and not _muted.get() else logging.DEBUG, "%s", text)


@contextlib.contextmanager
def collecting() -> Iterator[list[str]]:
    token = _collected.set([])
    try:
        yield _collected.get()
    finally:
        _collected.reset(token)


@contextlib.contextmanager
def muted() -> Iterator[None]:
    """Warnings are kept as ever, but not logged."""
    token = _muted.set(True)
    try:
        yield
    finally:
        _muted.reset(token)
