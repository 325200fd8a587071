"""priorwarp against greedy, pair by pair, on the suites in a data folder. docs/benchmarks.md gives the method."""

import argparse
import csv
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import measures

PRIORWARP = Path(sys.executable).with_name("priorwarp")


def priorwarp(case, scratch):
    options = ["--fixed-mask", case["fixed_mask"]] if case["fixed_mask"] else []
    seconds, memory, _ = measures.timed(PRIORWARP, "register", case["fixed"], case["moving"], "-o", scratch, *options)
    return scratch / "warp.nii.gz", seconds, memory


def greedy(case, scratch):
    metric, field = "NMI" if case["suite"] == "multimodal" else "NCC 2x2x2", scratch / "field.nii"
    arguments = filter(None, [case["fixed"], case["moving"], field, metric, case["fixed_mask"]])
    _, memory, output = measures.timed(sys.executable, Path(__file__).with_name("run_greedy.py"), *arguments)
    return field, float(output.split()[-1]), memory


def score(case, field):
    accuracy = measures.mean_dice if case["truth"] == "labels" else measures.mean_distance
    return accuracy(field, case["fixed_truth"], case["moving_truth"]), measures.folded_voxels(field)


def attempt(tool, case, scorer):
    with tempfile.TemporaryDirectory() as scratch:
        field, seconds, memory = tool(case, Path(scratch))
        return *scorer.submit(score, case, field).result(), seconds, memory


def suites_in(data):
    suites = {}
    for row in csv.DictReader((data / "cases.csv").read_text(encoding="utf-8-sig").splitlines()):
        files = {key: data / name for key, name in row.items() if name and key not in ("suite", "truth")}
        suites.setdefault(row["suite"], []).append(row | files)
    return suites


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds cases.csv")
    parser.add_argument("suites", nargs="*", help="by default, all")
    arguments = parser.parse_args()
    suites = suites_in(arguments.data)
    if unknown := set(arguments.suites) - set(suites):
        parser.error(f"there is no suite {', '.join(unknown)}; the folder has {', '.join(suites)}")

    print("| Suite | Pairs | Tool | Accuracy | Folded voxels | Seconds | Peak GB |\n" + "|---" * 7 + "|")
    # Scoring takes much memory, so it happens in a process of its own: see `measures.timed`.
    with ProcessPoolExecutor(1) as scorer:
        for name in arguments.suites or suites:
            cases = suites[name]
            attempt(priorwarp, cases[0], scorer)  # Not counted: it may have to compile.
            rows = [{tool: attempt(tool, case, scorer) for tool in (priorwarp, greedy)} for case in cases]
            for tool in (priorwarp, greedy):
                accuracy, folds, seconds, memory = zip(*(row[tool] for row in rows), strict=True)
                mean = statistics.mean(accuracy)
                shown = f"Dice {mean:.3f}" if cases[0]["truth"] == "labels" else f"{mean:.2f} mm"
                cells = (
                    name,
                    len(cases),
                    tool.__name__,
                    shown,
                    sum(folds),
                    f"{statistics.mean(seconds):.1f}",
                    f"{max(memory):.2f}",
                )
                print("| " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    main()
