"""Progress bars on a terminal, a log line for each task elsewhere, and the time that each task took."""

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterator

log = logging.getLogger(__name__)

Advance = Callable[[float], None]


@contextlib.contextmanager
def _bar(name: str) -> Iterator[Advance]:
    from rich import console, progress

    columns = progress.TextColumn("{task.description:<14}"), progress.BarColumn(), progress.TimeElapsedColumn()
    with progress.Progress(*columns, console=console.Console(stderr=True)) as bars:
        task = bars.add_task(name, total=1)
        yield lambda share: bars.update(task, completed=min(share, 0.99))
        bars.update(task, completed=1)


class Progress:
    def __init__(self, bars: bool = False) -> None:
        self.bars = bars and sys.stderr.isatty()
        self.seconds: dict[str, float] = {}

    @contextlib.contextmanager
    def task(self, name: str) -> Iterator[Advance]:
        """Yields a function that takes the share of the task that is done."""
        start = time.perf_counter()
        with _bar(name) if self.bars else contextlib.nullcontext(lambda share: None) as advance:
            yield advance
        self.seconds[name] = round(time.perf_counter() - start, 3)
        if not self.bars:
            log.info("%s: %.1f s", name, self.seconds[name])
