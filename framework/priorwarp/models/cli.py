"""The `model` commands. Each is a thin layer over a public function, which is imported only when it runs."""

from typing import Any

import click

import priorwarp
from priorwarp.options import convention, overwrite

_PATH = click.Path()
_ALIGNMENT = click.Choice(["none", "rigid", "similarity"])


@click.group()
def model() -> None:
    """Build, train, augment and assess statistical models."""


@model.command()
@click.argument("subjects", metavar="SUBJECT...", nargs=-1, required=True, type=_PATH)
@click.option("-o", "--output", type=_PATH, required=True, help="The model, an .h5 file.")
@click.option("--alignment", type=_ALIGNMENT, help="Procrustes alignment.  [default: rigid for shapes, else none]")
@click.option("--kind", type=click.Choice(["displacement", "velocity"]), help="What the fields are.")
@convention
@click.option("--spacing", type=float, metavar="MM", help="Coarsen the fields' grid.")
@click.option("--rank", type=click.IntRange(min=1), help="Keep at most this many modes.")
@click.option("--variance", type=float, metavar="SHARE", help="Keep the modes that explain this much, such as 0.95.")
@overwrite
@click.pass_obj
def build(progress: bool, **options: Any) -> None:
    """Build a model from fields, run folders or shapes.

    Fields and runs share one fixed space. Shapes are meshes or point files in correspondence.
    """
    built = priorwarp.build_model(progress=bool(progress), **options)
    click.echo(f"Wrote {built.name}: {built.description}.")


@model.command()
@click.argument("scans", metavar="[SCANS]...", nargs=-1, type=_PATH)
@click.option("-o", "--output", type=_PATH, required=True, help="The model, an .h5 file.")
@click.option("--pair", "pairs", nargs=2, multiple=True, metavar="IMAGE LABELS", help="A pair, whatever its names.")
@click.option("--label", "labels", type=int, multiple=True, help="A label that counts.  [default: all but 0]")
@click.option("--flexibility", type=float, metavar="SHARE", help="Smooth deformation to add, as a share of the size.")
@click.option("--threads", type=click.IntRange(min=1), help="How many cores to use.  [default: all]")
@overwrite
@click.pass_obj
def train(progress: bool, scans: tuple, pairs: tuple, labels: tuple, **options: Any) -> None:
    """Train an active shape model on labelled scans.

    SCANS are folders or files. Images are paired by name with label maps or closed surfaces: 001.nii.gz with
    001_labels.nii.gz or 001.stl, imagesTr/ with labelsTr/. Then `priorwarp register MODEL IMAGE` segments a new image.
    """
    if not scans + pairs:
        raise click.UsageError("Give a folder of labelled scans, or --pair for each.")
    given = {key: value for key, value in options.items() if value is not None}
    built = priorwarp.train_model(scans + pairs, labels=labels or None, progress=bool(progress), **given)
    click.echo(f"Wrote {built.name}: {built.description}.")


@model.command()
@click.argument("source", metavar="MODEL", type=_PATH)
@click.option("--kernel", required=True, metavar="YAML", help="'{type: gaussian, length_scale: 40, amplitude: 2}'")
@click.option("-o", "--output", type=_PATH, required=True, help="The new model, an .h5 file.")
@click.option("--rank", type=click.IntRange(min=1), help="How many of the kernel's modes to add.")
@click.option("--tolerance", default=0.01, show_default=True, help="Without a rank, the share of variance to drop.")
@overwrite
def augment(source: str, **options: Any) -> None:
    """Add a smooth kernel's covariance to a model's."""
    built = priorwarp.augment_model(source, **options)
    click.echo(f"Wrote {built.name}: {built.description}.")


@model.command()
@click.argument("source", metavar="MODEL", type=_PATH)
@click.argument("subjects", metavar="[SUBJECT]...", nargs=-1, type=_PATH)
@click.option("-o", "--output", type=_PATH, required=True, help="An .html file. Coefficients go beside it, as .csv.")
@click.option("--alignment", type=_ALIGNMENT, help="For the subjects.  [default: as the model's own were aligned]")
@convention
@overwrite
@click.pass_obj
def report(progress: bool, source: str, **options: Any) -> None:
    """Report compactness, generalisation and specificity.

    Given all the subjects that built the model, each is left out in turn. Other subjects are taken for a test set.
    With none, there is only compactness.
    """
    for path in priorwarp.report_model(source, progress=bool(progress), **options):
        click.echo(f"{'Report' if path.suffix == '.html' else 'Coefficients'}: {path}")
