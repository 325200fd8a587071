"""Running one task for each subject on Dask distributed, where a failure stays that subject's own."""

import contextlib
import logging
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any

import dask
import distributed
from dask.system import CPU_COUNT

from priorwarp.errors import ExperimentError, PriorwarpError
from priorwarp.memory import available_memory
from priorwarp.progress import Advance
from priorwarp.warning import muted

_WAIT = 60.0
"""Seconds for which a scheduler may be without a worker."""
_LOCAL: dict[str, Any] = {f"distributed.{server}.http.routes": [] for server in ("scheduler", "worker")}
_DEAF = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"
"""Ctrl-C reaches the workers too, and each would print a traceback. The command stops them."""


@dataclass(frozen=True)
class Failure:
    message: str


def _guarded(task: Callable[..., Any], *arguments: Any) -> Any:
    try:
        # Each run's warnings are in its summary, and are reported there under its subject's name.
        with muted():
            return task(*arguments)
    except PriorwarpError as error:
        return Failure(str(error))
    except Exception as error:
        return Failure(f"{type(error).__name__}: {error}")


class Workers:
    def __init__(self, client: distributed.Client, threads: int) -> None:
        """`threads` is how many each task may use."""
        self.client, self.threads = client, threads

    def _result(self, future: distributed.Future) -> Any:
        """A scheduler without workers would hold its tasks for ever."""
        while True:
            with contextlib.suppress(TimeoutError):
                return future.result(_WAIT / 10)
            try:
                self.client.wait_for_workers(1, _WAIT)
            except TimeoutError:
                raise ExperimentError(
                    f"Every worker has left, and none came back in {_WAIT:g} s. Finished subjects are kept: start "
                    "workers, and run the same command to go on."
                ) from None

    def each(self, task: Callable[..., Any], jobs: Sequence[tuple], advance: Advance) -> Iterator[Any]:
        """Results or `Failure`s, in order, so that sums of them repeat. A dead worker's task goes to another."""
        name = f"{task.__name__}-{uuid.uuid4().hex}"
        futures = [
            self.client.submit(_guarded, task, *job, key=f"{name}-{number}", priority=-number)
            for number, job in enumerate(jobs)
        ][::-1]
        while futures:
            try:
                yield self._result(futures.pop())
            except distributed.KilledWorker:
                yield Failure("Every worker that took it on died. It may need more memory than there is.")
            except (CancelledError, OSError) as error:
                raise ExperimentError(f"The scheduler was lost ({error}). Run the same command to go on.") from None
            advance(1 - len(futures) / len(jobs))


@contextlib.contextmanager
def started(scheduler: str | None, count: int | None, jobs: int, bytes_each: float) -> Iterator[Workers]:
    """A cluster's workers, or new ones on this machine. Those listen on loopback, and only to holders of a new key."""
    with contextlib.ExitStack() as stack:
        if scheduler:
            try:
                client = stack.enter_context(distributed.Client(scheduler, timeout=10, set_as_default=False))
                client.wait_for_workers(1, _WAIT)
            except (OSError, ValueError) as error:
                raise ExperimentError(f"scheduler: found none with a worker at {scheduler}. ({error})") from None
            yield Workers(client, 1)
            return
        count = count or max(1, min(CPU_COUNT, jobs, int(available_memory()[0] / bytes_each)))
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="priorwarp-"))
        stack.enter_context(dask.config.set(_LOCAL | {"temporary-directory": scratch}))
        cluster = distributed.LocalCluster(
            n_workers=count,
            threads_per_worker=1,
            host="127.0.0.1",
            security=True,
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,
            preload=[_DEAF],
            silence_logs=logging.CRITICAL,
        )
        client = stack.enter_context(distributed.Client(stack.enter_context(cluster), set_as_default=False))
        yield Workers(client, max(1, CPU_COUNT // count))
