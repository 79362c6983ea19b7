import click

from eblcli.display.output import note, wants_tables, write_json

from .. import options


@click.command()
@click.argument("name", type=click.Choice(["mnist", "fashion-mnist", "cifar10", "norb"], case_sensitive=False))
@options.as_json
def fetch(name: str, as_json: bool) -> None:
    """Download a public dataset into the cache.

    A net uses it with data.fetch=NAME, which also downloads it if need be.

    \b
    Example:
      ebl dataset fetch mnist
    """
    from eblcli.data import fetch
    from eblcli.display.datasets import record_of, show_tables

    dataset = fetch.fetch(name.replace("-", "_"))
    (show_tables if wants_tables(as_json) else write_json)(record_of(dataset, fetch.folder_of(name)))
    note(f"To train on it: ebl train NET data.fetch={name}")
