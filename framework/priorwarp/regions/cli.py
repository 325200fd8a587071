"""The `parcellate` command: a thin layer over the public function, which is imported only when it runs."""

from typing import TYPE_CHECKING, Any

import click

import priorwarp
from priorwarp import options

if TYPE_CHECKING:
    from priorwarp.regions.outcome import Parcellation

_PATH = click.Path()


def conclude(done: "Parcellation") -> None:
    posterior, groups = done.summary["posterior"], done.summary["groups"]
    low, high = posterior["region_count"]["interval_95"]
    click.echo(f"Verdict: {done.verdict}")
    click.echo(f"Regions: {done.summary['regions']}. 95% of the draws have from {low} to {high}.")
    agreement = posterior["chain_agreement"]
    click.echo(
        f"The chains {'converged' if posterior['converged'] else 'FAILED to converge'}."
        + ("" if agreement is None else f" Their partitions agree with an adjusted Rand index of {agreement:.2f}.")
    )
    if groups:
        click.echo(f"Regions in which the groups differ: {', '.join(map(str, groups['differing_regions'])) or 'none'}.")
    click.echo(f"Report: {done.report}")


@click.command()
@click.argument("fields", metavar="FIELD...", nargs=-1, required=True, type=_PATH)
@click.option("--kind", type=click.Choice(["velocity", "displacement"]), required=True, help="What the fields are.")
@click.option("-o", "--output", type=_PATH, required=True, help="The run folder.")
@click.option("--mask", type=_PATH, help="Divide only where this is non-zero.")
@click.option("--spacing", type=float, metavar="MM", help="The working grid's.  [default: to suit the fields]")
@click.option("--sweeps", type=click.IntRange(min=1), metavar="N", help="How many each chain records.  [default: 100]")
@click.option("--groups", type=_PATH, help="A CSV with the columns id and group. The groups are compared.")
@click.option("--template", type=_PATH, help="The image on which the fields lie, for the report.")
@options.convention
@options.threads
@options.overrides
@options.overwrite
@options.strict
@click.pass_obj
def parcellate(progress: bool, strict: bool, **given: Any) -> None:
    """Find the regions that move as one across a cohort.

    Each FIELD is one subject's, on a template that they share: a file, or the folder of a run.
    """
    conclude(done := priorwarp.parcellate(progress=bool(progress), **given))
    options.insist(strict, done)
