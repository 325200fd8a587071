"""Times every command, kernel, likelihood and sampler, by command and by Python, at three sizes. Linux only.

The inputs are synthetic (corners_inputs.py). Small is a tenth of the usual size, and large is ten times it: the same
head in finer voxels, a wider slice, a finer mesh, or more points or subjects. corners_items.py has each job.
Most commands have their defaults. Kernels, likelihoods and samplers run as experiments, with no alignment and a few
fixed iterations, so their rows hold the whole cost of setting up, and compare sizes, not methods.

A figure is the wall time of one run, from files to files. By command it is the whole process. By Python it is the
call, in a process that has done the small job once: with nothing left to import or compile.
Growth is log10 of large over usual, by Python: 1 is linear, and less means that fixed costs still count.
"""

import argparse
import contextlib
import glob
import json
import math
import multiprocessing
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from corners_inputs import NEEDS
from corners_items import ITEMS

SHARES = {"small": 0.1, "usual": 1, "large": 10}
PRIORWARP = Path(sys.executable).with_name("priorwarp")


def provide(maker, share):
    if not (done := Path(f"{maker.__name__}.done")).exists():
        for other in NEEDS.get(maker, ()):
            provide(other, share)
        maker(share)
        done.touch()


def clear():
    for path in Path().glob("out*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def prepare(name, folders):
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
        with contextlib.chdir(folder):
            for maker in ITEMS[name].inputs:
                provide(maker, SHARES[folder.name])
            Path("job.yaml").write_text(json.dumps(ITEMS[name].experiment))


def call_each(name, folders, limit, seconds):
    """The first turn is the warm-up, which may have to compile. The alarm ends the process and its workers."""
    os.setpgrp()
    signal.signal(signal.SIGALRM, lambda *_: os.killpg(0, signal.SIGKILL))
    sys.stderr = sys.stdout = (folders[0].parent / "python.log").open("w", buffering=1)
    for turn, place in enumerate([0, *range(len(folders))]):
        os.chdir(folders[place])
        clear()
        signal.alarm(limit if turn else 10 * limit)
        start = time.perf_counter()
        ITEMS[name].call()
        seconds[place] = time.perf_counter() - start


def in_process(function, *arguments):
    process = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    process.start()
    process.join()
    return process.exitcode


def by_python(name, folders, limit):
    seconds = multiprocessing.RawArray("d", [math.inf] * len(folders))
    if in_process(call_each, name, folders, limit, seconds) > 0:
        print((folders[0].parent / "python.log").read_text(), file=sys.stderr)
        return [math.nan if each == math.inf else each for each in seconds]
    return list(seconds)


def by_command(item, folder, limit):
    with contextlib.chdir(folder):
        clear()
        words = [each for word in shlex.split(item.command) for each in sorted(glob.glob(word)) or [word]]  # noqa: PTH207
        start = time.perf_counter()
        done = subprocess.run(
            ["timeout", str(limit), PRIORWARP, *words],
            env=os.environ | item.environment,
            capture_output=True,
            text=True,
        )
        seconds = time.perf_counter() - start
    if done.returncode not in (0, 124):
        print(done.stderr, file=sys.stderr)
    return {0: seconds, 124: math.inf}.get(done.returncode, math.nan)


def cells(times, limit):
    return " / ".join(
        "failed" if math.isnan(t) else f">{limit}" if t == math.inf else f"{t:.{1 + (t < 0.995)}f}" for t in times
    )


def row(name, root, limit):
    item = ITEMS[name]
    folders = [root / size for size in (SHARES if item.usual else ["usual"])]
    if in_process(prepare, name, folders):
        sys.exit(f"The inputs of '{name}' could not be made.")
    python = by_python(name, folders, limit) if item.call else []
    command = [by_command(item, folder, limit) for folder in folders]
    growth = f"{math.log10(python[2] / python[1]):.1f}" if item.usual and math.isfinite(sum(python)) else ""
    return f"| `{name}` | {item.usual} | {cells(command, limit)} | {cells(python, limit)} | {growth} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help="only the rows whose name holds one of these, such as kernel or apply")
    parser.add_argument("--limit", type=int, default=40, help="seconds for each cell")
    parser.add_argument("--inputs", type=Path, help="a folder that keeps the inputs for the next time")
    options = parser.parse_args()
    if not (names := [name for name in ITEMS if any(part in name for part in options.names or [""])]):
        parser.error(f"no such row. There are: {'; '.join(ITEMS)}")
    print("| Seconds: small / usual / large | Usual size | By command | By Python | Growth |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in names:
            sys.stdout.flush()
            print(row(name, (options.inputs or Path(scratch)).resolve(), options.limit))


if __name__ == "__main__":
    main()
