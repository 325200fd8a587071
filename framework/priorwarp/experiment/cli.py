"""The commands that help to write an experiment: thin layers over public functions, imported only when they run."""

import json
from pathlib import Path
from typing import Any

import click

import priorwarp
from priorwarp import options

_PATH = click.Path(path_type=Path)


@click.command()
@click.argument("experiment", type=_PATH)
@click.option("-o", "--output", type=_PATH, help="The page.  [default: the experiment's name, with -prior.html]")
@click.option("--samples", type=click.IntRange(1, 64), default=4, show_default=True, help="How many draws to show.")
@click.option("--modes", type=click.IntRange(0, 32), default=3, show_default=True, help="How many leading modes.")
@options.overrides
@options.overwrite
@click.pass_obj
def prior(progress: bool, experiment: Path, output: Path | None, **given: Any) -> None:
    """Draw samples and leading modes of an experiment's prior."""
    output = output or Path(f"{experiment.stem}-prior.html")
    found = priorwarp.show_prior(experiment, output, progress=progress, **given)
    click.echo(f"A draw moves points by {found['rms_mm']:.3g} mm, and folds {found['folded_share']:.2%} of the image.")
    click.echo(f"Page: {output}")


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print the names as JSON.")
def plugins(as_json: bool) -> None:
    """List the installed components."""
    found = priorwarp.plugins()
    lines = (f"{kind + ':':<13}{', '.join(names) or '(none)'}" for kind, names in found.items())
    click.echo(json.dumps(found) if as_json else "\n".join(lines))
