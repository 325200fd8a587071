"""The `cohort` command: a thin layer over the public function, which is imported only when it runs."""

from typing import TYPE_CHECKING, Any

import click

import priorwarp
from priorwarp import options

if TYPE_CHECKING:
    from priorwarp.cohorts.outcome import Cohort


def conclude(done: "Cohort") -> None:
    """Exits with 1 if any subject failed, or the regions did."""
    rows, regions = done.summary["subjects"], done.summary["regions"] or {}
    click.echo(f"Subjects: {len(done.runs)} of {len(rows)} are registered, {done.summary['registered']} of them now.")
    if doubtful := [row["id"] for row in rows if row["status"] == "doubtful"]:
        click.echo(f"Doubtful: {', '.join(doubtful)}.")
    if "count" in regions:
        differing = f" The groups differ in {len(regions['groups']['differing_regions'])}." if regions["groups"] else ""
        click.echo(f"Regions: {regions['count']}.{differing}")
    click.echo(f"Report: {done.report}")
    problems = [f"The subject '{name}' failed: {error}" for name, error in done.failures.items()]
    if problems := problems + [f"There are no regions: {regions.get('error')}"] * ("error" in regions):
        raise click.ClickException("\n".join(problems))


@click.command()
@click.argument("subjects", metavar="SUBJECTS...", nargs=-1, required=True)
@click.option("-o", "--output", type=click.Path(), required=True, help="The cohort's folder.")
@click.option("--template", type=click.Path(), help="The fixed image or mesh.  [default: the subjects' own mean]")
@click.option("--regions/--no-regions", default=None, help="Whether to find regions.  [default: for images]")
@click.option("--scheduler", metavar="ADDRESS", help="A Dask scheduler's.  [default: work on this machine]")
@click.option("--workers", type=click.IntRange(min=1), help="How many on this machine.  [default: one for each core]")
@options.overrides
@options.strict
@click.pass_obj
def cohort(progress: bool, strict: bool, **given: Any) -> None:
    """Register many subjects to one template, and find the regions that move as one.

    SUBJECTS is a CSV table, or folders, patterns and files. Run again, it does only what is missing or has changed.
    """
    done = priorwarp.register_cohort(progress=progress, **{key: v for key, v in given.items() if v is not None})
    conclude(done)
    options.insist(strict, done)
