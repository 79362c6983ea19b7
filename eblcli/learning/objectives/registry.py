"""The losses that a net may name, and the one that its factors call for."""

from collections.abc import Iterable
from typing import Annotated

from eblcli.config.options import one_of
from eblcli.extensions import load_extensions
from eblcli.modules.base import Factor

from . import dice, focal  # noqa: F401 (they register themselves)
from .losses import LOSS_ADVICE, LOSSES, Loss

load_extensions("losses")

AnyLoss = Annotated[Loss, one_of("loss", LOSSES, LOSS_ADVICE)]


def default_loss_of(factors: Iterable[Factor]) -> Loss | None:
    """Returns the `default_loss` of the first factor that has one."""
    return next((LOSSES[factor.default_loss]() for factor in factors if factor.default_loss), None)
