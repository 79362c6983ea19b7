from pathlib import Path
from typing import TYPE_CHECKING

import click

from eblcli.display.output import note, wants_tables, write_json
from eblcli.errors import EblError, InputError

from . import options

if TYPE_CHECKING:
    from eblcli.learning.recipes.recipe import Recipe
    from eblcli.model.model import Model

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
    from eblcli.data.dataset import Description
    from eblcli.display import costs
    from eblcli.learning.diagnostics.gradient_check import TOLERANCE, gradient_errors
    from eblcli.learning.diagnostics.profile import profile
    from eblcli.learning.recipes.recipe import find_net, read_recipe, typed_here
    from eblcli.model.pretrained import using_backbones
    from eblcli.model.summary import summarize
    from eblcli.tasks.registry import task_of

    stored = _stored_with_backbone(Path(net))
    with using_backbones(stored.net.backbones if stored else {}):
        recipe = read_recipe(find_net(net), typed_here(assignments))
    is_imported = stored and not recipe.staged(-1).data.has_source
    description = Description(stored.fields) if stored and is_imported else recipe.describe_data(threads)
    stages = _different_stages(recipe)
    models = [stage.model(description) for stage in stages]
    if stored:
        for staged in models:
            staged.take_weights(stored)
    model = models[-1]
    for staged, stage in zip(models, stages, strict=True):
        task_of(staged, stage, threads).check()
    frozen = _never_tuned(model, recipe)
    learns_nothing = bool(frozen) and frozen == model.layout.shapes.keys()
    for warning in () if learns_nothing else recipe.warnings():
        note(f"Warning: {warning}")

    *records, total = costs.records_of(summarize(model), profile(model, stages[-1]) if is_timed else None)
    if backbones := costs.backbone_records(model):
        total["pretrained"] = backbones
    if wants_tables(as_json):
        costs.show_table([*records, total], with_sources=not model.net.energy)
        for backbone in backbones:
            costs.show_levels(backbone)
    else:
        for record in records:
            write_json(record)
    for each in recipe.backbones.values():
        note(f"Pretrained: {each.credit}.")
    if is_timed:
        note(
            f"This core's measured peak is {total['peak_multiply_adds_per_second'] / 1e9:.0f} G multiply-adds a second."
        )
    errors: dict[str, float] = {}
    different = {repr((stage.factors, stage.loss)): (m, stage.loss) for m, stage in zip(models, stages, strict=True)}
    for staged, loss in different.values() if model.layout.shapes.keys() - frozen else ():
        found = gradient_errors(staged, loss, threads, frozen)
        errors |= {name: max(error, errors.get(name, 0)) for name, error in found.items()}
    worst = max(errors.values(), default=0)
    wrong = [name for name, error in errors.items() if not error <= TOLERANCE]
    if not wants_tables(as_json):
        write_json(total | {"gradient_error": worst, "gradients_agree": not wrong})
    if wrong:
        named = ", ".join(wrong[:MAX_NAMED]) + (
            f" and {len(wrong) - MAX_NAMED:,} more" if len(wrong) > MAX_NAMED else ""
        )
        raise EblError(f"These gradients differ from finite differences by over {TOLERANCE:.0%}: {named}.")
    if learns_nothing:
        note("All weights are pretrained and frozen, so there are no gradients to check.")
    else:
        note(f"The gradients{' that are not frozen' * bool(frozen)} agree with finite differences, within {worst:.2%}.")


def _never_tuned(model: "Model", recipe: "Recipe") -> set[str]:
    """Returns the pretrained weights that every stage leaves frozen. Checking their gradients would take minutes."""
    from eblcli.learning.frozen.weights import frozen_weights, pretrained_weights

    pretrained = pretrained_weights(model)
    return pretrained.intersection(*(frozen_weights(model, stage.train, stage.frozen) for stage in recipe.all_stages))


def _stored_with_backbone(run: Path) -> "Model | None":
    """Returns the model of a run with a pretrained layer, so that checking it needs no download."""
    from eblcli.model import file

    try:
        model = file.load(run, may_be_collapsed=True).model if run.is_dir() else None
    except InputError:  # its net.yaml can be checked without it
        return None
    return model if model and model.net.backbones else None


def _different_stages(recipe: "Recipe") -> list["Recipe"]:
    """One recipe for each set of stages that would make the same model, with the last stage's last."""
    numbers: dict[str, int] = {}
    for number, stage in enumerate(recipe.all_stages):
        train = stage.train
        numbers[repr((stage.factors, stage.loss, train.optimizer.name, train.balance, train.distortions))] = number
    return [recipe.staged(number) for number in sorted(numbers.values())]
