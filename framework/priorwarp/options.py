"""The options that several commands share."""

from typing import Any

import click

overwrite = click.option("--overwrite", is_flag=True, help="Replace an earlier result of the same name.")
overrides = click.option(
    "--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Change a key of the experiment: seed=1."
)
threads = click.option("--threads", type=click.IntRange(min=1), help="How many cores to use.  [default: all]")
convention = click.option(
    "--convention", type=click.Choice(["lps", "ras", "voxels"]), help="What vectors mean, if a field does not say."
)
strict = click.option("--strict", is_flag=True, help="Exit with 3 unless every verdict is good.")


def insist(is_strict: bool, result: Any) -> None:
    """The result has been written either way."""
    if is_strict and result.verdict != "good":
        raise click.exceptions.Exit(3)
