from typing import TYPE_CHECKING

import click

from eblcli.display.output import note, wants_tables, write_json
from eblcli.errors import EblError

from . import options

if TYPE_CHECKING:
    from eblcli.learning.recipes.recipe import Recipe

MAX_NAMED = 20


@click.command()
@click.argument("net", shell_complete=options.nets)
@options.assignments
@click.option("--time", "is_timed", is_flag=True, help="Also time each layer in training, for a sample on one thread.")
@options.threads
@options.as_json
def check(net: str, assignments: tuple[str, ...], is_timed: bool, threads: int, as_json: bool) -> None:
    """Show a net's layers, factors and costs, and check its gradients numerically.

    \b
    Examples:
      ebl check lenet5 layers.0.kernel=7
      ebl check lenet7 --time
    """
    from eblcli.display import costs
    from eblcli.learning.diagnostics.gradient_check import TOLERANCE, gradient_errors
    from eblcli.learning.diagnostics.profile import profile
    from eblcli.learning.recipes.recipe import find_net, read_recipe, typed_here
    from eblcli.model.summary import summarize
    from eblcli.tasks.registry import task_of

    recipe = read_recipe(find_net(net), typed_here(assignments))
    description, stages = recipe.describe_data(threads), _different_stages(recipe)
    models = [stage.model(description) for stage in stages]
    model = models[-1]
    for staged, stage in zip(models, stages, strict=True):
        task_of(staged, stage, threads).check()
    for warning in recipe.warnings():
        note(f"Warning: {warning}")

    *records, total = costs.records_of(summarize(model), profile(model, stages[-1]) if is_timed else None)
    if wants_tables(as_json):
        costs.show_table([*records, total], with_sources=not model.net.energy)
    else:
        for record in records:
            write_json(record)
    if is_timed:
        note(
            f"This core's measured peak is {total['peak_multiply_adds_per_second'] / 1e9:.0f} G multiply-adds a second."
        )
    errors: dict[str, float] = {}
    different = {repr((stage.factors, stage.loss)): (m, stage.loss) for m, stage in zip(models, stages, strict=True)}
    for staged, loss in different.values() if model.layout.size else ():
        errors |= {name: max(e, errors.get(name, 0)) for name, e in gradient_errors(staged, loss, threads).items()}
    worst = max(errors.values(), default=0)
    wrong = [name for name, error in errors.items() if not error <= TOLERANCE]
    if not wants_tables(as_json):
        write_json(total | {"gradient_error": worst, "gradients_agree": not wrong})
    if wrong:
        named = ", ".join(wrong[:MAX_NAMED]) + (
            f" and {len(wrong) - MAX_NAMED:,} more" if len(wrong) > MAX_NAMED else ""
        )
        raise EblError(f"These gradients differ from finite differences by over {TOLERANCE:.0%}: {named}.")
    note(f"The gradients agree with finite differences, within {worst:.2%}.")


def _different_stages(recipe: "Recipe") -> list["Recipe"]:
    """One recipe for each set of stages that would make the same model, with the last stage's last."""
    numbers: dict[str, int] = {}
    for number, stage in enumerate(recipe.all_stages):
        train = stage.train
        numbers[repr((stage.factors, stage.loss, train.optimizer.name, train.balance, train.distortions))] = number
    return [recipe.staged(number) for number in sorted(numbers.values())]
