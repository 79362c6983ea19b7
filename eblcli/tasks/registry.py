"""The list of tasks, and the choice of a model's task."""

from importlib.metadata import entry_points
from typing import TypeVar

from eblcli.config.options import spelling
from eblcli.errors import InputError, suggest
from eblcli.learning.recipes.recipe import Recipe
from eblcli.model.model import Model

from .base import Task
from .classify.task import Classify
from .defects.task import FindDefects
from .density.task import Density
from .detect.dense.task import DetectDensely
from .detect.sliding.task import Detect
from .evaluation import Request
from .forecast.task import Forecast
from .masks.task import Segment
from .multi_label.task import MultiLabel
from .questions.task import Questions
from .ranking.task import Rank
from .real.many_answers import ManyAnswers
from .real.rows import RowDensity
from .regress.task import Regress
from .strings.task import Strings
from .unlabelled.task import Unlabelled

# A net that names no task gets the first that suits it, so special cases stand before general ones.
_BUILT_IN: list[type[Task]] = [
    Density,
    Forecast,
    Segment,
    FindDefects,
    DetectDensely,
    Detect,
    Questions,
    Classify,
    MultiLabel,
    Strings,
    Rank,
    ManyAnswers,
    RowDensity,
    Regress,
    Unlabelled,
]
TASKS = {kind.name: kind for kind in _BUILT_IN}

ENTRY_POINTS = "eblcli.tasks"
Kind = TypeVar("Kind", bound=type[Task])


def register_task(kind: Kind) -> Kind:
    """Lets nets name a subclass of `Task` with their key `task`. It also serves as a decorator."""
    if not (isinstance(kind, type) and issubclass(kind, Task)) or spelling(name := getattr(kind, "name", " ")) != name:
        raise InputError(f"{kind} is no subclass of eblcli.Task that has a `name` in lower case.")
    if name in (built_in.name for built_in in _BUILT_IN):
        raise InputError(f"ebl has a task '{name}' already. Choose another name.")
    TASKS[name] = kind
    return kind


def task_of(model: Model, recipe: Recipe, threads: int) -> Task:
    """Returns the task of a model, given the recipe of its stage.

    The task that a net names must suit its last stage. An earlier stage, which may pre-train, can have another.
    """
    if recipe.task:
        kind = _named(spelling(recipe.task), recipe)
        if kind.suits(model, recipe):
            return kind(model, recipe, threads)
        if recipe.is_last_stage:
            labels = model.fields.label.summary if model.fields.label and model.answer else "no labels"
            raise recipe.error(f"'{kind.name}' does not suit this net, which answers with {labels}.", "task")
    return next(kind for kind in TASKS.values() if kind.suits(model, recipe))(model, recipe, threads)


def task_to_evaluate(request: Request, threads: int) -> Task:
    """Returns the task that the data calls for, or else the model's own."""
    own = task_of(request.model, request.recipe, threads)
    for kind in TASKS.values():
        if kind.suits_data(request, own):
            return kind(request.model, request.recipe, threads)
    return own


def _named(name: str, recipe: Recipe) -> type[Task]:
    """Finds a task by its name. That of an installed package is imported only now."""
    if name in ("classification", "regression"):
        raise recipe.error(f"to say how the targets are read, use data.task={name}.", "task")
    if name not in TASKS:
        for entry in entry_points(group=ENTRY_POINTS, name=name):
            try:
                register_task(entry.load())
            except (ImportError, AttributeError) as error:
                raise InputError(f"The installed task '{name}' does not load: {error}.") from None
    if name not in TASKS:
        raise recipe.error(f"there is no task '{name}'. {suggest(name, TASKS)}", "task")
    return TASKS[name]
