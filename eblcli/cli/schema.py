import json

import click

from eblcli.display.output import write_text


@click.command()
def schema() -> None:
    """Print the JSON Schema of a net's YAML file, for completion in editors.

    \b
    Example:
      ebl schema > ebl.schema.json
    Then begin the net with: # yaml-language-server: $schema=ebl.schema.json
    """
    from eblcli.config.schema import schema_of
    from eblcli.learning.recipes.recipe import Recipe
    from eblcli.modules.registry import load_installed

    load_installed()
    write_text(json.dumps(schema_of(Recipe), indent=1))
