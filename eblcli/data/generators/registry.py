from typing import Annotated

from eblcli.config.options import one_of

from .babyai.generator import BabyAi
from .base import Generator
from .dial_tones import DialTones
from .digit_strings import DigitStrings
from .linear import Linear
from .moving_shapes import MovingShapes
from .queries import Queries
from .ring import Ring
from .scenes import Scenes
from .seasons import Seasons
from .shapes import Shapes
from .spirals import Spirals
from .waves import Waves

_GENERATORS: list[type[Generator]] = [
    Shapes,
    Scenes,
    BabyAi,
    Linear,
    Spirals,
    Ring,
    Queries,
    DigitStrings,
    MovingShapes,
    Waves,
    DialTones,
    Seasons,
]
GENERATORS = {kind.name: kind for kind in _GENERATORS}
AnyGenerator = Annotated[Generator, one_of("generator", GENERATORS)]
