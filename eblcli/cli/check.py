from dataclasses import asdict

import click

from eblcli.display.output import note, wants_tables, write_json, write_table
from eblcli.errors import EblError

from . import options


@click.command()
@click.argument("net")
@options.assignments
@options.threads
@options.as_json
def check(net: str, assignments: tuple[str, ...], threads: int, as_json: bool) -> None:
    """Show a net's layers and costs, and check its gradients numerically.

    \b
    Example:
      ebl check lenet5 layers.0.kernel=7
    """
    from eblcli.learning.gradient_check import TOLERANCE, gradient_errors
    from eblcli.learning.recipe import find_net, read_recipe
    from eblcli.model.summary import summarize
    from eblcli.modules.base import show

    recipe = read_recipe(find_net(net), options.typed_here(assignments))
    model = recipe.model(recipe.describe_data(threads))
    for warning in recipe.warnings():
        note(f"Warning: {warning}")

    rows = summarize(model)
    total = {"parameters": sum(row.parameters for row in rows), "multiply_adds": sum(row.multiply_adds for row in rows)}
    if wants_tables(as_json):
        cells = [[r.name, r.layer, show(r.shape), f"{r.parameters:,}", f"{r.multiply_adds:,}"] for r in rows]
        cells.append(["total", "", "", *(f"{count:,}" for count in total.values())])
        write_table(["", "layer", "output", "parameters", "multiply-adds"], cells, names=2)
    else:
        for row in rows:
            write_json(asdict(row))

    errors = gradient_errors(model, recipe.loss, threads) if model.layout.size else {}
    worst = max(errors.values(), default=0)
    wrong = [name for name, error in errors.items() if not error <= TOLERANCE]
    if not wants_tables(as_json):
        write_json({"name": "total", **total, "gradient_error": worst, "gradients_agree": not wrong})
    if wrong:
        raise EblError(f"These gradients differ from finite differences by over {TOLERANCE:.0%}: {', '.join(wrong)}.")
    note(f"The gradients agree with finite differences, within {worst:.2%}.")
