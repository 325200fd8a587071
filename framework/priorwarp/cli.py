"""The commands. Each is a thin layer over the public function of its name, which is imported only when it runs."""

import functools
import gc
import itertools
import logging
import signal
import sys
from pathlib import Path
from typing import Any

import click

import priorwarp
from priorwarp import options as shared
from priorwarp.cohorts import cli as cohorts
from priorwarp.errors import PriorwarpError, expected_one_of
from priorwarp.experiment import cli as experiments
from priorwarp.models.cli import model
from priorwarp.regions import cli as regions
from priorwarp.results.cli import apply
from priorwarp.results.terminal import conclude
from priorwarp.scaffold.cli import new_plugin
from priorwarp.sweeps import terminal as sweeps

_PATH = click.Path(path_type=Path)
_overwrite, _set = shared.overwrite, shared.overrides
_uncertainty = click.option("--uncertainty", is_flag=True, default=None, help="Draw from the posterior: error bars.")


class _Log(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # sys.stderr is looked up each time, since a progress bar stands in for it while it is drawn.
        print(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage(), file=sys.stderr)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except PriorwarpError as error:
            raise click.ClickException(str(error)) from error
        except MemoryError as error:
            raise click.ClickException(f"Out of memory. {error}") from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="priorwarp")
@click.option("-q", "--quiet", is_flag=True, help="Print only warnings, errors and the result.")
@click.pass_context
def commands(ctx: click.Context, quiet: bool) -> None:
    """Bayesian non-rigid registration of medical images.

    A map takes points of the FIXED space to the MOVING space. Lengths are millimetres.
    """
    log = logging.getLogger("priorwarp")
    ctx.call_on_close(functools.partial(log.setLevel, log.level))
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    log.addHandler(handler := _Log())
    ctx.call_on_close(lambda: log.removeHandler(handler))
    ctx.obj = not quiet


def _unused(name: str) -> Path:
    names = itertools.chain([name], (f"{name}-{n}" for n in itertools.count(2)))
    return next(path for path in map(Path, names) if not path.exists())


@commands.command()
@click.option("-o", "--output", type=_PATH, help="The run folder.  [default: priorwarp-demo]")
@_overwrite
@click.pass_obj
def demo(progress: bool, output: Path | None, overwrite: bool) -> None:
    """Register two synthetic heads whose true map is known."""
    result = priorwarp.demo(output or _unused("priorwarp-demo"), overwrite=overwrite, progress=progress)
    click.echo(f"Verdict: {result.run.verdict}")
    click.echo(
        f"Mean error against the true map: {result.error_before:.2f} mm before, {result.error_after:.2f} mm after."
    )
    click.echo(f"Report: {result.run.report}")


@commands.command()
@click.argument("fixed", type=_PATH)
@click.argument("moving", type=_PATH)
@click.option("-o", "--output", type=_PATH, required=True, help="The run folder.")
@click.option("--likelihood", metavar="NAME", help="ncc (the default, for any contrasts), mi, ssd, or a plugin's.")
@click.option("--fixed-mask", type=_PATH, help="Use the fixed image only where this is non-zero.")
@click.option("--moving-mask", type=_PATH, help="The same for the moving image.")
@click.option("--fixed-landmarks", type=_PATH, help="Points on the fixed image, to match as well as the intensities.")
@click.option("--moving-landmarks", type=_PATH, help="Their partners on the moving image.")
@click.option("--frame", metavar="NAME", help="For landmarks given as bare numbers: lps, ras, voxels or voxels1.")
@click.option(
    "--start",
    multiple=True,
    metavar="FILE",
    help="Begin from an ITK or ANTs transform, a field or a run folder. Repeat it in ANTs' order; [FILE,1] inverts.",
)
@click.option("--model", type=_PATH, help="A statistical model, to use as the prior.")
@_uncertainty
@click.option("--backend", metavar="NAME", help="Where to compute.  [default: cpu]")
@shared.threads
@_set
@_overwrite
@shared.strict
@click.pass_obj
def register(progress: bool, strict: bool, **options: Any) -> None:
    """Register two images or meshes, 2-D or 3-D, with the default experiment."""
    done = priorwarp.register(progress=progress, **{key: v for key, v in options.items() if v is not None})
    conclude(done)
    shared.insist(strict, done)


@commands.command()
@click.argument("experiment", type=_PATH)
@click.option("-o", "--output", type=_PATH, help="The run folder.  [default: the experiment's name, with -run]")
@_uncertainty
@_set
@_overwrite
@shared.strict
@click.pass_obj
def run(progress: bool, experiment: Path, output: Path | None, uncertainty: bool, strict: bool, **options: Any) -> None:
    """Run an experiment from a YAML file."""
    options["overrides"] += ("uncertainty=true",) * bool(uncertainty)
    done = priorwarp.run(experiment, output or f"{experiment.stem}-run", progress=progress, **options)
    if isinstance(done, priorwarp.Run):
        conclude(done)
    elif isinstance(done, priorwarp.Parcellation):
        regions.conclude(done)
    elif isinstance(done, priorwarp.Sweep):
        sweeps.conclude(done)
    else:
        cohorts.conclude(done)
    shared.insist(strict, done)


@commands.command("check-backend")
@click.argument("images", metavar="[FIXED MOVING]", nargs=2, required=False, type=_PATH)
@click.option("--backend", metavar="NAME", default="cupy", show_default=True, help="The one to check.")
@click.option("--labels", nargs=2, type=_PATH, help="The two images' label maps, for Dice.")
@click.option("--side", type=click.IntRange(24, 1024), default=160, help="Of the pair that is made without images.")
def check_backend(backend: str, images: tuple[Path, Path] | None, **options: Any) -> None:
    """Compare a back end with the CPU's, and time both."""
    if backend not in (names := priorwarp.plugins()["backends"]):
        raise click.ClickException(f"--backend: {expected_one_of(backend, names)}")
    if options["labels"] and not images:
        raise click.UsageError("--labels needs the images too.")
    try:
        priorwarp.testing.check_backend(backend, images, say=click.echo, **options)
    except (AssertionError, ModuleNotFoundError) as error:
        raise click.ClickException(str(error)) from error


commands.add_command(apply)
commands.add_command(model)
commands.add_command(new_plugin)
commands.add_command(regions.parcellate)
commands.add_command(cohorts.cohort)
commands.add_command(experiments.init)
commands.add_command(experiments.check)
commands.add_command(experiments.schema)
commands.add_command(experiments.prior)
commands.add_command(experiments.plugins)


def main() -> None:
    # A terminated run unwinds like an interrupted one, and so removes what it had half written.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # The libraries create objects by the hundred thousand as they load. Sweeping them, then and again at exit,
    # would take a fifth of a small run.
    gc.set_threshold(200_000)
    try:
        commands(prog_name="priorwarp")
    finally:
        gc.freeze()
