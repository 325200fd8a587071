"""Jobs in forked processes. A chain's steps are mostly Python, which threads would only take turns at."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from typing import Any

Advance = Callable[[float], None]

_inherited: list[Any] = []


def can_fork() -> bool:
    """Other systems' libraries do not survive a fork, and a daemon may have no children."""
    return sys.platform == "linux" and not multiprocessing.current_process().daemon


def _enter(
    job: Callable[[int, Advance], Any], shares: Any, lifeline: tuple[int, int], begin: Callable[[], None]
) -> None:
    def watch() -> None:
        os.read(lifeline[0], 1)
        os._exit(1)

    # The pipe closes when the parent ends or gives up, even if it is killed outright.
    os.close(lifeline[1])
    threading.Thread(target=watch, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    sys.stderr = sys.__stderr__  # A progress bar's stand-in may have been locked at the fork.
    _inherited[:] = job, shares
    begin()


def _work(number: int) -> Any:
    job, shares = _inherited
    return job(number, lambda share: shares.__setitem__(number, share))


def forked(
    job: Callable[[int, Advance], Any], count: int, workers: int, advance: Advance, begin: Callable[[], None]
) -> list[Any]:
    """Each worker calls `begin` first. Workers inherit the job and its data, so only results are copied."""
    context, lifeline = multiprocessing.get_context("fork"), os.pipe()
    shares = context.RawArray("d", count)
    pool = ProcessPoolExecutor(workers, context, _enter, (job, shares, lifeline, begin))
    try:
        futures = [pool.submit(_work, number) for number in range(count)]
        while True:
            done, pending = wait(futures, 0.2, FIRST_EXCEPTION)
            for future in done:
                future.result()
            if not pending:
                pool.shutdown()
                return [future.result() for future in futures]
            advance(sum(shares) / count)
    except BrokenProcessPool as error:
        raise MemoryError("A worker process was killed. Fewer `--threads` need less memory.") from error
    finally:
        for end in lifeline:
            os.close(end)
        pool.shutdown(cancel_futures=True)
