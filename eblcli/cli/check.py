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
    """Show a net's layers, factors and costs, and check its gradients numerically.

    \b
    Example:
      ebl check lenet5 layers.0.kernel=7
    """
    from eblcli.learning.gradient_check import TOLERANCE, gradient_errors
    from eblcli.learning.recipe import find_net, read_recipe
    from eblcli.model.summary import summarize
    from eblcli.modules.base import show

    recipe = read_recipe(find_net(net), options.typed_here(assignments))
    description, stages = recipe.describe_data(threads), [recipe.staged(n) for n in range(len(recipe.course))]
    models = [stage.model(description) for stage in stages]
    model = models[-1]
    for warning in recipe.warnings():
        note(f"Warning: {warning}")

    rows = summarize(model)
    total = {"parameters": sum(row.parameters for row in rows), "multiply_adds": sum(row.multiply_adds for row in rows)}
    if wants_tables(as_json):
        kinds = [f"{r.layer} ← {', '.join(r.sources)}" if r.sources and not model.net.energy else r.layer for r in rows]
        cells = [
            [r.name, kind, show(r.shape), f"{r.parameters:,}", f"{r.multiply_adds:,}"]
            for r, kind in zip(rows, kinds, strict=True)
        ]
        cells.append(["total", "", "", *(f"{count:,}" for count in total.values())])
        write_table(["", "layer", "output", "parameters", "multiply-adds"], cells, names=2)
    else:
        for row in rows:
            write_json(asdict(row))

    errors: dict[str, float] = {}
    different = {repr((stage.factors, stage.loss)): (m, stage.loss) for m, stage in zip(models, stages, strict=True)}
    for staged, loss in different.values() if model.layout.size else ():
        errors |= {name: max(e, errors.get(name, 0)) for name, e in gradient_errors(staged, loss, threads).items()}
    worst = max(errors.values(), default=0)
    wrong = [name for name, error in errors.items() if not error <= TOLERANCE]
    if not wants_tables(as_json):
        write_json({"name": "total", **total, "gradient_error": worst, "gradients_agree": not wrong})
    if wrong:
        raise EblError(f"These gradients differ from finite differences by over {TOLERANCE:.0%}: {', '.join(wrong)}.")
    note(f"The gradients agree with finite differences, within {worst:.2%}.")
