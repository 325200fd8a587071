"""overheads.py FIXED MOVING: the fixed costs of the commands, and one pair's time through each interface."""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from compare import PRIORWARP
from measures import timed


def median_of(repeats, *arguments):
    return statistics.median(timed(PRIORWARP, *arguments)[0] for _ in range(repeats))


def in_python(fixed, moving):
    import priorwarp

    priorwarp.register(fixed, moving)
    start = time.perf_counter()
    priorwarp.register(fixed, moving)
    return time.perf_counter() - start


def main(fixed, moving):
    with tempfile.TemporaryDirectory() as scratch:
        run, image = Path(scratch, "run"), ("-o", Path(scratch, "carried.nii.gz"), "--overwrite")
        register = "register", fixed, moving, "-o", run, "--overwrite"
        timed(PRIORWARP, *register)
        rows = {
            "`--help`": median_of(21, "--help"),
            "`plugins`": median_of(5, "plugins"),
            "`register`": median_of(5, *register),
            "`register`, the first time": timed(
                PRIORWARP, *register, environment=os.environ | {"NUMBA_CACHE_DIR": scratch}
            )[0],
            "`run` on its experiment.yaml": median_of(
                3, "run", run / "experiment.yaml", "-o", run.with_name("again"), "--overwrite"
            ),
            "`apply --to fixed`, an image": median_of(3, "apply", run, moving, "--to", "fixed", *image),
            "`apply --to moving`, an image": median_of(3, "apply", run, fixed, "--to", "moving", *image),
            "`priorwarp.register` again in Python, with no folder": in_python(fixed, moving),
        }
    for name, seconds in rows.items():
        print(f"| {name} | {seconds:.2f} |")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(__doc__)
