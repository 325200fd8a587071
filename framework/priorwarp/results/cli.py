"""The command that uses a finished run."""

from pathlib import Path
from typing import Any

import click

import priorwarp
from priorwarp import options as shared

_PATH = click.Path(path_type=Path)


@click.command()
@click.argument("folder", metavar="DIR", type=_PATH)
@click.argument("data", metavar="INPUT", type=_PATH)
@click.option("--to", type=click.Choice(["fixed", "moving"]), required=True, help="The space to carry the input to.")
@click.option("-o", "--output", type=_PATH, required=True, help="An image, a file of points or a mesh.")
@click.option("--labels", is_flag=True, help="The image is a label map: keep its values and its type.")
@click.option("--draws", type=click.IntRange(min=1), metavar="N", help="Carry it through the first N posterior draws.")
@click.option("--frame", metavar="NAME", help="For bare numbers or an unmarked mesh: lps, ras, voxels or voxels1.")
@click.option("--format", metavar="NAME", help="How to write points, if the output's name does not settle it.")
@shared.overwrite
def apply(folder: Path, data: Path, **options: Any) -> None:
    """Carry an image, a label map, points or a mesh through a run, either way.

    With --draws, points give a block of rows for each draw, a mesh the uncertainty of each vertex, labels their
    probabilities and a table of volumes, and other images their mean and standard deviation.
    """
    result = priorwarp.apply(folder, data, **options)
    if isinstance(result, priorwarp.LabelProbabilities):
        click.echo(f"{result.brief()}\nVolumes: {result.table_path(options['output'])}")
    elif isinstance(result, priorwarp.ImageMoments):
        click.echo(f"Standard deviation: {result.sd_path(options['output'])}")
