"""How a reader made the input's samples from files."""

from typing import Literal

from eblcli.config.options import Options

from .arrays.column import Column
from .formats.sheet import Decimal
from .pictures.depth import SampleType
from .series.layout import SeriesLayout

Color = Literal["grey", "rgb", "yuv"]
Fit = Literal["resize", "pad", "crop"]
Interpolation = Literal["bilinear", "bicubic"]
Normalize = Literal["none", "global", "local", "standard"]


class Preparation(Options):
    """How samples were made from files. A model keeps it, in order to treat new files alike."""

    color: Color | None = None
    fit: Fit | None = None
    normalize: Normalize | None = None
    backdrop: float | None = None
    white: float | None = None
    sample_type: SampleType | None = None
    offsets: list[float] | None = None
    columns: list[Column] | None = None
    decimal: Decimal | None = None
    any_length: bool | None = None
    rate: int | None = None
    channel_names: list[str] | None = None
    series: SeriesLayout | None = None
    grouping: Literal["group", "query"] | None = None  # if the samples' origins are those of their groups or queries
