"""What the terminal is told of a finished sweep."""

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from priorwarp.sweeps.outcome import Sweep


def conclude(done: "Sweep") -> None:
    """Exits with 1 if any combination failed."""
    columns = [[name, *cells] for name, cells in done.cells().items()]
    widths, count = [max(map(len, column)) for column in columns], len(done.summary["rows"])
    for row, error in zip(zip(*columns, strict=True), [None, *done.table["error"]], strict=True):
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip() + "  (failed to run)" * bool(error))
    if done.summary["before"]:
        click.echo(f"Before registration: {done.before()}.")
    click.echo(f"Combinations: {count}, best first. Registered now: {done.summary['registered']}.")
    click.echo(f"Table: {done.folder and done.folder / 'results.csv'}\nReport: {done.report}")
    if done.failures:
        raise click.ClickException("\n".join(f"{name} failed: {error}" for name, error in done.failures.items()))
