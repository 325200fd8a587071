"""How much more memory this process may take, and the refusal of a job that needs more."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

from priorwarp.errors import InputError

_ROOT = Path("/")
_CGROUPS = {
    "": ("memory.max", ("anon", "shmem")),
    "memory": ("memory.limit_in_bytes", ("total_rss", "total_shmem")),
}
"""By controller, for versions 2 and 1: the file of the limit, and the uses that cannot be reclaimed as caches can."""


def _left_in_cgroups() -> Iterator[int]:
    """Docker, Kubernetes and Slurm set their limit on the process's own group, or on one above it."""
    listing = _ROOT / "proc/self/cgroup"
    for line in listing.read_text(errors="replace").splitlines() if listing.exists() else ():
        _, controller, name = line.split(":", 2)
        if controller not in _CGROUPS:
            continue
        (limit, uses), own = _CGROUPS[controller], Path(name.lstrip("/"))
        for group in (_ROOT / "sys/fs/cgroup" / controller / each for each in (own, *own.parents)):
            with contextlib.suppress(OSError, ValueError):  # It is hidden, or its limit is "max".
                used = dict(row.split() for row in (group / "memory.stat").read_text().splitlines())
                yield int((group / limit).read_text()) - sum(int(used.get(key, 0)) for key in uses)


def available_memory() -> tuple[int, str]:
    """In bytes, with what sets that bound."""
    import psutil

    bounds = [(psutil.virtual_memory().available, "on this machine")]
    if sys.platform == "linux":
        bounds += [(left, "within the container's or the job's limit") for left in _left_in_cgroups()]
        used = (process := psutil.Process()).memory_info()
        for kind, taken, flag in ((psutil.RLIMIT_AS, used.vms, "-v"), (psutil.RLIMIT_DATA, used.data, "-d")):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                bounds.append((limit - taken, f"under `ulimit {flag}`"))
    left, place = min(bounds)
    return max(left, 0), place


def require_memory(needed: float, job: str, remedy: str) -> None:
    """`needed` is in bytes, beyond what the process holds already. `job` starts the message."""
    left, place = available_memory()
    if needed > left:
        figures = f"{needed / 1e9:,.2f} GB of memory, and {left / 1e9:,.2f} GB"
        raise InputError(f"{job} needs about {figures} is available {place}. {remedy}")
