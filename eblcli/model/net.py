"""The part of a YAML file that defines the energy: the input, and a list of layers or a factor graph."""

import math
from typing import Annotated, Any, Literal

from pydantic import Field

from eblcli.config.blocks import Definition, Expansion, read_definitions
from eblcli.config.options import Count, Dimensions, Fraction, Options, Positive, UserPath
from eblcli.data.fields import INPUT, LABEL, MAX_STRING_LENGTH, QUESTION
from eblcli.data.fitting import MAX_VALUES, Input
from eblcli.data.selection import FurtherFields, require_field_names
from eblcli.modules.base import ENERGIES, Factor, Layer
from eblcli.modules.boxes import boxes_factors
from eblcli.modules.registry import AnyEnergy, AnyFactor, load_installed

from .backbone import Backbone
from .nodes import LAYER_KINDS, MAX_LAYERS, MAX_NODES, NODE_NAME, LayerOrBlock, Node
from .pretrained import Pretrained

PARTNER, LAYERS = "partner", "layers"
DENSE_OVERLAP = 0.5  # its boxes are exact enough to tell overlapping objects apart
RESERVED = (INPUT, LABEL, PARTNER, QUESTION, LAYERS, "energy", "factors", "state")  # some begin stored arrays' names


class Latent(Options):
    """A variable that the data does not give. Inference finds it for each sample."""

    alternatives = ("shape", "states", "like")
    hints = {"size": "shape", "classes": "states", "values": "states", "init": "start", "from": "start"}

    shape: Dimensions | None = Field(None, description="makes it continuous")
    states: int | None = Field(None, ge=2, le=1 << 16, description="makes it discrete")
    like: Literal["label"] | None = Field(None, description="makes it discrete, with a state for each class")
    length: int = Field(1, ge=1, le=MAX_STRING_LENGTH, description="a chain of so many discrete variables")
    infer: Literal["exhaustive", "dynamic_programming", "gradient", "fista", "coordinates"] | None = Field(
        None, description="by default `dynamic_programming`, or `fista` under an `l1` factor, or else `gradient`"
    )
    marginalize: bool = Field(False, description="take −(1/β) log Σ exp(−βE) over it, and not the least energy")
    start: str | None = Field(None, description="the node whose value continuous inference starts from, and not 0")
    steps: Count = Field(200, description="the most steps of descent, or sweeps over the `coordinates`")
    tolerance: Fraction = Field(1e-6, description="descent ends when a step gains under this share of the energy")
    langevin_steps: Count = Field(100, description="for each training sample, if it is continuous and marginalised")

    def resolve(self) -> None:
        if not (self.shape or self.states or self.like):
            raise self.error("give it a `shape` if it is continuous, or a number of `states` if it is discrete.")
        if self.infer and (self.infer in ("gradient", "fista", "coordinates")) != bool(self.shape):
            raise self.error(f"{self.infer} needs {'`states`' if self.shape else 'a `shape`'}.", "infer")
        if self.shape and self.length > 1:
            raise self.error("only a variable with `states` can be a chain.", "length")
        if not self.shape and self.start:
            raise self.error("discrete inference is exact, and needs no start.", "start")
        if math.prod(self.shape or ()) > MAX_VALUES:
            raise self.error(f"it may have at most {MAX_VALUES:,} values.", "shape")


class Detect(Options):
    """How `ebl detect` uses the net. Training a detector measures those that are not given, on validation data."""

    threshold: float | None = Field(None, ge=0, le=1, description="the least score; 0.5 until it is measured")
    widest_ratio: float | None = Field(None, gt=1, le=4, description="between levels, that the net can bridge")
    min_size: Positive | None = Field(
        None, description="the least height of an object; the window's, or less if the training boxes need it"
    )
    overlap: float = Field(
        0.3, gt=0, le=1, description="a box that overlaps a better one by more is suppressed; 0.5 in a dense detector"
    )
    zoom: Annotated[float, Field(ge=0.001, le=16)] | Literal["fit"] | None = Field(
        None, description="scales a dense detector's pictures, which it searches in tiles; `fit` makes each one tile"
    )
    screen: UserPath | None = Field(None, description="a run of a smaller sliding detector, which scans for this one")
    mirror: bool = Field(False, description="also score each box's mirror image, if the net was trained with flips")
    boxes: dict[str, tuple[Positive, Positive]] | None = Field(
        None, description="for each class, its box's width and height as shares of the window's"
    )


class Net(Options):
    hints = {"latents": "latent"}

    input: Input = Field(default_factory=Input)
    further_fields: FurtherFields | None = Field(
        None, alias="fields", max_length=MAX_NODES, description="{name: type} of further arrays that nodes may read"
    )
    task: str | None = Field(None, description="by default, as the labels, the factors and the loss imply")
    blocks: dict[str, Definition] | None = Field(  # not stored, since each use is stored in full
        None, exclude=True, description="named groups of layers or nodes, which are used like layers"
    )
    layers: list[LayerOrBlock] | None = Field(None, max_length=MAX_LAYERS)
    energy: AnyEnergy | None = None
    latent: dict[str, Latent] | None = Field(None, max_length=MAX_NODES)
    nodes: dict[str, Node] | None = Field(None, max_length=MAX_NODES)
    factors: list[AnyFactor] | None = Field(None, min_length=1, max_length=MAX_LAYERS)
    idle_factors: list[AnyFactor] | None = None  # those of other stages: they size layers and keep their weights
    output: str | None = None
    detect: Detect | None = None

    @classmethod
    def _known_keys(cls, table: dict[str, Any]) -> Any:
        values, origins = super()._known_keys(table)
        if "blocks" in values:
            values["blocks"] = read_definitions(values["blocks"], LAYER_KINDS)
            values = Expansion(values["blocks"], LAYER_KINDS, load_installed).of_section(values)
        return values, origins

    def resolve(self) -> None:
        if self.energy and self.factors:
            raise self.error("`factors` replaces it. List it there, between: [layers, label].", "energy")
        if self.layers is not None and not self.factors and not self.energy:
            last = self.layers[-1] if self.layers else Layer
            self.energy = ENERGIES[last.default_energy]()
        if self.layers is None and not self.nodes and not self.latent:
            raise self.error("the key 'layers' is missing. Add it, or `nodes` and `factors`.")
        if self.energy and self.layers is None:
            raise self.error("this goes with `layers`. A graph of nodes has `factors`.", "energy")
        named: list[tuple[str, Any]] = [*(self.latent or {}).items(), *(self.nodes or {}).items()]
        require_field_names(self, self.further_fields or ())
        for name in self.further_fields or ():
            if name in RESERVED or name in dict(named):
                raise self.error(f"the name '{name}' is taken. Choose another.", "fields")
        for name, section in named:
            if name in RESERVED or sum(name == other for other, _ in named) > 1:
                raise section.error(f"the name '{name}' is taken. Choose another.")
            if not NODE_NAME.fullmatch(name):
                raise section.error("a name may have only letters, digits, _ and -.")
        if boxes_factors(self.factors or ()) and "overlap" not in (self.detect or Detect()).model_fields_set:
            self.detect = (self.detect or Detect()).model_copy(update={"overlap": DENSE_OVERLAP})
        for layer in self.pretrained:
            layer.adapt_to(self.input.stated_size)
        if self.pretrained:
            backbone = self.pretrained[0].backbone
            self.input.adapt_to_pretrained(backbone.shape, backbone.interpolation, backbone.color == "yuv")

    @property
    def all_layers(self) -> list[Layer]:
        return [*(self.layers or ()), *(layer for node in (self.nodes or {}).values() for layer in node.layers)]

    @property
    def pretrained(self) -> list[Pretrained]:
        return [layer for layer in self.all_layers if isinstance(layer, Pretrained)]

    @property
    def backbones(self) -> dict[str, Backbone]:
        """Returns what each pretrained layer's `model` stands for. A model file stores that beside the net."""
        return {layer.model: layer.backbone for layer in self.pretrained}

    @property
    def active_factors(self) -> list[Factor]:
        """Returns the terms of the energy. The key `energy` is short for one factor that reads the layers."""
        if self.factors:
            return self.factors
        if not self.energy:
            raise self.error("the key 'factors' is missing. Add it, with the terms of the energy.")
        return [self.energy.applied_to(LAYERS, self.layers or ())]
