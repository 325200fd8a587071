"""The commands that help to write an experiment: thin layers over public functions, imported only when they run."""

import json
import shlex
from pathlib import Path
from typing import Any

import click

import priorwarp
from priorwarp import options

_PATH = click.Path(path_type=Path)


@click.command()
@click.argument("inputs", metavar="[FIXED MOVING]", nargs=2, required=False, type=_PATH)
@click.option("-o", "--output", type=_PATH, default="experiment.yaml", show_default=True, help="The file to write.")
@options.overwrite
def init(inputs: tuple[Path, Path] | None, output: Path, overwrite: bool) -> None:
    """Write a commented experiment to start from.

    Without FIXED and MOVING, two synthetic heads are written beside it, so that it runs as it is.
    """
    written = priorwarp.write_starter(output, *inputs or (), overwrite=overwrite)
    click.echo(f"Wrote {', '.join(map(str, written))}.\nNext: priorwarp run {shlex.quote(str(output))}")


@click.command()
@click.argument("experiment", type=_PATH)
@options.overrides
def check(experiment: Path, overrides: tuple[str, ...]) -> None:
    """Validate an experiment and read its files, without running it."""
    click.echo(f"{experiment} is valid: {priorwarp.check_experiment(experiment, overrides)}.")


@click.command()
def schema() -> None:
    """Print the JSON Schema of experiments, for editors."""
    click.echo(json.dumps(priorwarp.json_schema(), indent=1))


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
    click.echo(f"A draw moves points by {found['rms_mm']:.3g} mm, and folds {found['folded_share']:.2%} of its grid.")
    click.echo(f"Page: {output}")


@click.command()
@click.argument("name", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print the list of names as JSON.")
@click.option("--markdown", is_flag=True, help="Print the reference of every component.")
def plugins(name: str | None, as_json: bool, markdown: bool) -> None:
    """List the installed components, or show the parameters of one."""
    if sum([name is not None, as_json, markdown]) > 1:
        raise click.UsageError("Give only one of NAME, --json and --markdown.")
    if name is not None:
        click.echo(priorwarp.describe_component(name))
    elif markdown:
        click.echo(priorwarp.component_reference().encode(), nl=False)
    else:
        found = priorwarp.plugins()
        lines = (f"{kind + ':':<13}{', '.join(names) or '(none)'}" for kind, names in found.items())
        click.echo(json.dumps(found) if as_json else "\n".join(lines))
