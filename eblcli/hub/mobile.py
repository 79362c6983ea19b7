"""MobileNets and EfficientNets. Their weights give all sizes, and a `Design` says what weights cannot."""

from dataclasses import dataclass

from .parts import Architecture, Part, Parts, residual
from .weights import WeightFile


@dataclass(frozen=True)
class Design:
    strides: tuple[int, ...]  # of each stage's first block
    activation: str
    relu_stages: int = 0  # so many stages at the start use ReLU instead
    squeeze: tuple[str, str] = ("silu", "sigmoid")  # the activation and the gate of squeeze-and-excitation
    pools_before_head: bool = False
    plain_blocks_skip: bool = False  # a block of one convolution adds its input, if that has its shape


def _v3(strides: tuple[int, ...], activation: str, relu_stages: int = 0) -> Design:
    return Design(strides, activation, relu_stages, ("relu", "hard_sigmoid"), pools_before_head=True)


SEVEN_STAGES, V3_SMALL = (1, 2, 2, 2, 1, 2, 1), (2, 2, 2, 1, 2, 1)
DESIGNS = {  # by the pattern of timm's names
    r"mobilenetv2_\d+d?": Design(SEVEN_STAGES, "relu6"),
    r"(tf_)?mobilenetv3_large_\d+d?": _v3(SEVEN_STAGES, "hard_swish", relu_stages=3),
    r"(tf_)?mobilenetv3_small_\d+": _v3(V3_SMALL, "hard_swish", relu_stages=2),
    r"tf_mobilenetv3_large_minimal_100": _v3(SEVEN_STAGES, "relu"),
    r"tf_mobilenetv3_small_minimal_100": _v3(V3_SMALL, "relu"),
    r"mobilenetv4_conv_(small(_\d+)?|medium|large)": Design((2, 2, 2, 2, 1), "relu", pools_before_head=True),
    r"(tf_)?efficientnet_b\d": Design(SEVEN_STAGES, "silu"),
    r"(tf_)?efficientnet_lite\d": Design(SEVEN_STAGES, "relu6"),
    r"(tf_)?efficientnetv2_(s|b\d)": Design(SEVEN_STAGES[:6], "silu", plain_blocks_skip=True),
    r"(tf_)?efficientnetv2_(m|l|xl)": Design(SEVEN_STAGES, "silu", plain_blocks_skip=True),
}


def mobile_net(file: WeightFile, design: Design, is_from_tensorflow: bool) -> Architecture:
    parts = Parts(file, 1e-3, pads_as_tensorflow=True) if is_from_tensorflow else Parts(file)
    levels = {"stride2": parts.unit("conv_stem", "bn1", design.activation, 2)}
    maps, total_stride = parts.outputs("conv_stem"), 2
    for stage, first_stride in enumerate(design.strides):
        activation = "relu" if stage < design.relu_stages else design.activation
        total_stride *= first_stride
        level = levels.setdefault(f"stride{total_stride}", [])
        for index in range(max(1, file.count(f"blocks.{stage}"))):
            name, stride = f"blocks.{stage}.{index}", 1 if index else first_stride
            branch, outputs = _branch(parts, name, activation, stride, design)
            may_skip = design.plain_blocks_skip or not parts.has(f"{name}.conv")
            level += [residual(branch)] if may_skip and stride == 1 and outputs == maps else branch
            maps = outputs
    embedding = [Part("global_average_pool")]
    if design.pools_before_head:
        norm = [parts.batch_norm("norm_head")] if parts.has("norm_head") else []
        embedding += [parts.full("conv_head"), *norm, Part(design.activation)]
    else:
        level += parts.unit("conv_head", "bn2", design.activation)
    return Architecture(levels, embedding, parts.classifier("classifier"))


def _branch(parts: Parts, name: str, activation: str, stride: int, design: Design) -> tuple[list[Part], int]:
    """Returns a block's layers without its skip connection, and its number of output maps."""
    if parts.has(f"{name}.pw_exp.conv"):
        return _universal(parts, name, activation, stride), parts.outputs(f"{name}.pw_proj.conv")
    first, second, third = (f"{name}.bn{number}" for number in (1, 2, 3))
    if parts.has(plain := f"{name}.conv"):
        return parts.unit(plain, first, activation, stride), parts.outputs(plain)
    if parts.has(f"{name}.conv_exp"):  # a fused inverted residual
        layers, last = parts.unit(f"{name}.conv_exp", first, activation, stride), (f"{name}.conv_pwl", second)
    elif parts.has(f"{name}.conv_pwl"):  # an inverted residual
        layers, last = parts.unit(f"{name}.conv_pw", first, activation), (f"{name}.conv_pwl", third)
        layers += parts.depthwise(f"{name}.conv_dw", second, activation, stride)
    else:  # a separable convolution
        layers, last = parts.depthwise(f"{name}.conv_dw", first, activation, stride), (f"{name}.conv_pw", second)
    layers += parts.squeeze_excite(f"{name}.se.conv_reduce", f"{name}.se.conv_expand", *design.squeeze)
    return layers + parts.unit(*last, None), parts.outputs(last[0])


def _universal(parts: Parts, name: str, activation: str, stride: int) -> list[Part]:
    """Returns MobileNetV4's inverted bottleneck, either of whose depthwise convolutions may be absent."""
    start, expand, middle, project = (
        (f"{name}.{module}.conv", f"{name}.{module}.bn") for module in ("dw_start", "pw_exp", "dw_mid", "pw_proj")
    )
    has_middle = parts.has(middle[0])
    layers = parts.depthwise(*start, None, 1 if has_middle else stride) if parts.has(start[0]) else []
    layers += parts.unit(*expand, activation)
    layers += parts.depthwise(*middle, activation, stride) if has_middle else []
    return layers + parts.unit(*project, None)
