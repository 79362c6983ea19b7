"""How a column of a table becomes inputs."""

from eblcli.config.options import Options


class Column(Options):
    """An input column of a table: a number, or with `categories` one input for each of them."""

    name: str
    categories: list[str] | None = None
