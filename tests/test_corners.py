import importlib
import subprocess
import sys
from pathlib import Path

from priorwarp.cli import commands
from priorwarp_plugins import priorwarp_components

FOLDER = Path(__file__).parents[1] / "experiments" / "benchmarks"


def test_the_table_of_times_leaves_nothing_out(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    items = importlib.import_module("corners_items").ITEMS
    for name, command in commands.commands.items():
        for words in [[name, part] for part in getattr(command, "commands", ())] or [[name]]:
            assert any(item.command.split()[: len(words)] == words for item in items.values()), words
    for kind in ("kernel", "likelihood", "sampler"):
        for name in priorwarp_components()[f"{kind}s"]:
            assert any(f"{kind} {name}" in row for row in items), name


def test_a_row_is_timed_both_ways():
    command = [sys.executable, FOLDER / "corners.py", "plugins"]
    row = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[-1]
    name, _, by_command, by_python, _ = (cell.strip() for cell in row.strip("|").split("|"))
    assert name == "`plugins`" and 0 <= float(by_python) < float(by_command)
