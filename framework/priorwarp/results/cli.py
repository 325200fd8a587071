"""The command that uses a finished run."""

from pathlib import Path
from typing import Any

import click

import priorwarp
from priorwarp import options as shared

_PATH = click.Path(path_type=Path)


@click.command()
@click.argument("paths", metavar="DIR... INPUT", type=_PATH, nargs=-1, required=True)
@click.option(
    "--to",
    type=click.Choice(["fixed", "moving"]),
    required=True,
    multiple=True,
    help="The space to carry the input to. Give it once, or once for each DIR.",
)
@click.option("-o", "--output", type=_PATH, required=True, help="An image, a file of points or a mesh.")
@click.option("--labels", is_flag=True, help="The image is a label map: keep its values and its type.")
@click.option("--order", type=click.IntRange(0, 5), help="Of the interpolation.  [default: 1, and 0 for labels]")
@click.option("--reference", type=_PATH, help="An image on whose grid to put the result.  [default: the target image]")
@click.option("--field", is_flag=True, help="With no INPUT: write the ITK field that carries images this way.")
@click.option("--jacobian", is_flag=True, help="With no INPUT: write that field's Jacobian determinant.")
@click.option("--draws", type=click.IntRange(min=1), metavar="N", help="Carry it through the first N posterior draws.")
@click.option("--frame", metavar="NAME", help="For bare numbers or an unmarked mesh: lps, ras, voxels or voxels1.")
@click.option("--format", metavar="NAME", help="How to write points, if the output's name does not settle it.")
@shared.overwrite
def apply(paths: tuple[Path, ...], **options: Any) -> None:
    """Carry an image, a series, a label map, points or a mesh through a run, either way.

    Several runs are passed through in their order, in one resampling. `--to moving --field` writes the inverse field.

    With --draws, points give a block of rows for each draw, a mesh the uncertainty of each vertex, labels their
    probabilities and a table of volumes, and other images their mean and standard deviation.
    """
    has_input = paths[-1].is_file() or not (options["field"] or options["jacobian"])
    *folders, data = paths if has_input else (*paths, None)
    if not folders:
        raise click.UsageError("Missing argument 'INPUT'.")
    result = priorwarp.apply(folders, data, **options)  # type: ignore[arg-type]
    if isinstance(result, priorwarp.LabelProbabilities):
        click.echo(f"{result.brief()}\nVolumes: {result.table_path(options['output'])}")
    elif isinstance(result, priorwarp.ImageMoments):
        click.echo(f"Standard deviation: {result.sd_path(options['output'])}")
