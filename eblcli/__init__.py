"""Energy-based learning from one YAML file. The names in `__all__` are public, and the modules may move."""

# ruff: noqa: F403, F405

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api import *

__version__ = "0.1.0"
__all__ = ["Detection", "EblError", "InputError", "Layer", "Model", "Prediction", "Scope", "Tensor", "__version__"]
__all__ += ["Event", "load", "ops", "register_layer", "train"]
__all__ += ["Measure", "SupervisedTask", "Task", "register_task"]


def __getattr__(name: str) -> Any:
    """They load on first use, so that `ebl --help` is quick."""
    if name not in __all__:
        raise AttributeError(f"module 'eblcli' has no attribute '{name}'")
    from . import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
