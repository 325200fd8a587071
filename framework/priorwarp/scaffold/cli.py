"""The `new-plugin` command: a thin layer over the public function, which is imported only when it runs."""

import shlex

import click

import priorwarp


@click.command("new-plugin")
@click.argument("kind")
@click.argument("name")
@click.option("-o", "--output", type=click.Path(), help="The package's folder.  [default: priorwarp-NAME]")
def new_plugin(kind: str, name: str, output: str | None) -> None:
    """Start a package with a working component and its tests.

    KIND is kernel, prior, likelihood, proposal, sampler, transform or backend. NAME is what experiments will call it.
    """
    folder = priorwarp.new_plugin(kind, name, output)
    click.echo(f"Wrote {folder}. Its README.md says what to edit. To install and test it:")
    click.echo(f'  cd {shlex.quote(str(folder))} && pip install -e ".[test]" && pytest')
