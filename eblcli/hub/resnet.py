"""ResNets of any depth, with their wide, ResNeXt, squeeze-and-excitation and deep-stem variants."""

from .parts import Architecture, Part, Parts, residual
from .weights import WeightFile

NAMES = r"(se)?resnet\d+[cdst]?|wide_resnet\d+_2|(se)?resnext\d+[dt]?_\d+x\d+d"


def resnet(file: WeightFile) -> Architecture:
    parts = Parts(file)
    if parts.has("conv1"):
        stem = parts.unit("conv1", "bn1", "relu", 2)
    else:
        stem = parts.unit("conv1.0", "conv1.1", "relu", 2) + parts.unit("conv1.3", "conv1.4", "relu")
        stem += parts.unit("conv1.6", "bn1", "relu")
    levels = {"stride2": stem, "stride4": [Part({"max_pool": {"size": 3, "stride": 2, "padding": 1}})]}
    for stage in range(1, 5):
        for index in range(max(1, file.count(f"layer{stage}"))):
            block = _block(parts, f"layer{stage}.{index}", 2 if stage > 1 and index == 0 else 1)
            levels.setdefault(f"stride{2 << stage}", []).append(block)
    return Architecture(levels, [Part("global_average_pool")], parts.classifier("fc"))


def _block(parts: Parts, name: str, stride: int) -> Part:
    first, second, third = ((f"{name}.conv{number}", f"{name}.bn{number}") for number in (1, 2, 3))
    if parts.has(third[0]):
        groups = parts.outputs(first[0]) // parts.inputs(second[0])
        branch = parts.unit(*first, "relu") + parts.unit(*second, "relu", stride, groups) + parts.unit(*third, None)
    else:
        branch = parts.unit(*first, "relu", stride) + parts.unit(*second, None)
    branch += parts.squeeze_excite(f"{name}.se.fc1", f"{name}.se.fc2", "relu", "sigmoid")
    return residual(branch, _shortcut(parts, f"{name}.downsample", stride), [Part("relu")])


def _shortcut(parts: Parts, name: str, stride: int) -> list[Part]:
    if parts.has(f"{name}.0"):
        return parts.unit(f"{name}.0", f"{name}.1", None, stride)
    if not parts.has(f"{name}.1"):
        return []
    # The variant `d` averages first. An overhanging window averages what it covers, as repeating the edge does.
    pool = [Part({"same_pad": {"window": 2, "stride": 2, "fill": "edge"}}), Part({"average_pool": {"size": 2}})]
    return (pool if stride > 1 else []) + parts.unit(f"{name}.1", f"{name}.2", None)
