"""What the terminal is told of a finished registration."""

from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from priorwarp.results.stored import Run


def _account(posterior: dict[str, Any]) -> None:
    click.echo(
        "Posterior: {chains} × {draws:,} draws by {sampler}. Positions are uncertain by {spread_mm[median]:.2g} mm "
        "(median standard deviation).".format(**posterior)
    )
    if rates := [f"{name} {rate:.0%}" for name, rate in posterior["acceptance"].items() if rate is not None]:
        divergences = f" Divergences: {posterior['divergences']}." if "divergences" in posterior else ""
        click.echo(f"Accepted: {', '.join(rates)}.{divergences}")
    if not posterior["converged"]:
        click.echo(f"FAILED to converge: {'; '.join(posterior['problems'])}.")
    elif figures := posterior["mixing"].values():
        ess = min(min(each["ess_bulk"], each["ess_tail"]) for each in figures)
        click.echo(f"Converged: R-hat at most {max(each['rhat'] for each in figures):.3f}, ESS at least {ess:.0f}.")


def _verdict(summary: dict[str, Any]) -> None:
    colour = {"good": "green", "doubtful": "yellow", "failed": "red"}[summary["verdict"]]
    click.secho(f"Verdict: {summary['verdict']}", fg=colour, bold=True)
    for text in summary["reasons"] + summary["notes"]:
        click.echo(f"  {text}")
    if places := ["({:g}, {:g}, {:g})".format(*place["ras_mm"]) for place in summary["places"]]:
        click.echo(f"  The images disagree around {', '.join(places)}, in RAS mm.")


def conclude(run: "Run") -> None:
    _verdict(run.summary)
    found, prior, landmarks = (run.summary[key] for key in ("diagnostics", "prior", "landmarks"))
    if prior and (share := prior["variance_left_out"]) is not None:
        click.echo(f"Prior: {prior['coefficients']:,} coefficients, which leave out {share:.1%} of its variance.")
    if landmarks:
        click.echo("Landmarks: {before:.2f} mm apart before, {after:.2f} mm after.".format(**landmarks["mean_mm"]))
    if surface := run.summary["surface"]:
        if surface["mean_mm"]:
            click.echo(
                "Mean distance: {aligned:.3g} mm once aligned, {after:.3g} mm after.".format(**surface["mean_mm"])
            )
            if surface["matched"] < 0.95:
                click.echo(
                    f"Only {surface['matched']:.0%} of the fixed surface has a partner. The prior placed the rest."
                )
        if (size := surface["volume_mm3"]) is not None:
            click.echo(f"Area: {size:,.1f} mm²." if run.fixed.dim == 2 else f"Volume: {size:,.1f} mm³.")
    else:
        before, after = (
            "none" if (r := found["correlation"][key]) is None else f"{r:.3f}" for key in ("before", "after")
        )
        correlation = f"Correlation: {before} before, {after} after. " if "moving" in run.summary["images"] else ""
        click.echo(f"{correlation}Folded voxels: {found['folded_voxels']}.")
    if posterior := run.summary["posterior"]:
        _account(posterior)
    click.echo(f"Report: {run.report}")
