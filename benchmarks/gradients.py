"""The gradients of whole blocks against those of timm's, in float64: python benchmarks/gradients.py

An error is the greatest difference within an array, as a share of that array's greatest value.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import torch
from race import heading, row
from timm.layers import GELU
from timm.models._efficientnet_blocks import InvertedResidual, SqueezeExcite
from timm.models.vision_transformer import Block

from eblcli.data.dataset import Description
from eblcli.data.fields import ClassField, Fields, field_for_shape
from eblcli.engine import ops
from eblcli.engine.autodiff import derivatives
from eblcli.engine.executor import Executor
from eblcli.learning.recipes.recipe import read_recipe

BATCH, TOLERANCE = 21, 1e-3  # the last tile has spare lanes
# The start of each of ebl's names within a block, and of timm's.
MOBILENET_NAMES = {"main.0.": "conv_pw.", "main.1.": "bn1.", "main.3.": "conv_dw.", "main.4.": "bn2."}
MOBILENET_NAMES |= {"main.6.reduce_": "se.conv_reduce.", "main.6.expand_": "se.conv_expand."}
MOBILENET_NAMES |= {"main.7.": "conv_pwl.", "main.8.": "bn3."}
VIT_NAMES = {"attended.0.": "norm1.", "attended.1.qkv_": "attn.qkv.", "attended.1.output_": "attn.proj."}
VIT_NAMES |= {"attended.2.weight": "ls1.gamma", "mixed.0.": "norm2.", "mixed.1.": "mlp.fc1.", "mixed.3.": "mlp.fc2."}
VIT_NAMES |= {"mixed.4.weight": "ls2.gamma"}


class OnTokens(Block):
    def forward(self, x):
        return super().forward(x.flatten(2).mT).mT.reshape(x.shape)


def mobilenet_block():
    gate = partial(SqueezeExcite, rd_channels=32, gate_layer="hard_sigmoid", force_act_layer=torch.nn.ReLU)
    return InvertedResidual(40, 40, 5, exp_ratio=3, act_layer=torch.nn.Hardswish, se_layer=gate)


def vit_block():
    norm = partial(torch.nn.LayerNorm, eps=1e-6)
    return OnTokens(384, 6, qkv_bias=True, init_values=1, act_layer=GELU, norm_layer=norm)


def model_of(net, assignments):
    recipe = read_recipe(Path(__file__).parent / "nets" / f"{net}.yaml", [(text, ".") for text in assignments])
    fields = Fields(input=field_for_shape(recipe.input.net_shape), label=ClassField(classes=["a", "b"]))
    return recipe.model(Description(fields))


def ebl_results(model, inputs, dy):
    """Returns the output, and the gradients of the input and the weights, for the mean over the batch of dy · y."""
    x = model.input()
    y, parameters = model.build(x, training=True)["layers"], model.store.parameters.values()
    found = derivatives(y, ops.scaled(ops.samples("dy", y.shape, dy.dtype), ops.batch_share()), [x, *parameters])
    gradients = {tensor.parameter: gradient for tensor, gradient in found.items() if tensor.parameter}
    executor = Executor(model.layout, {"output": y, "input": found[x]}, 2, gradients, BATCH)
    results = executor.run({"weights": model.weights, "inputs": inputs, "dy": dy}, np.arange(BATCH))
    return results | {name: model.layout.views(executor.total)[name] for name in gradients}


def errors(model, block, names):
    random, state, theirs = np.random.default_rng(0), block.double().state_dict(keep_vars=True), {}
    for name, values in model.parameters.items():
        for start in (start for start in names if f"_0.{start}" in name):
            values += random.normal(0, 0.1 * (values.std() or 1), values.shape).astype(np.float32)
            theirs[name] = state[names[start] + name.partition(f"_0.{start}")[2]]
            theirs[name].data.copy_(torch.tensor(values).reshape(theirs[name].shape))
    inputs, dy = random.normal(size=(2, BATCH, *model.shapes["input"])).astype(np.float32)
    x = torch.tensor(inputs, dtype=torch.float64, requires_grad=True)
    y = block(x)
    (y * torch.tensor(dy)).sum().div(BATCH).backward()
    expected = {"output": y.detach(), "input": x.grad} | {name: t.grad for name, t in theirs.items() if t.requires_grad}
    found = ebl_results(model, inputs, dy)
    assert found.keys() == expected.keys() and len(found) == 2 + len([*block.parameters()])
    return {
        name: np.abs(found[name].ravel() - wanted.numpy().ravel()).max() / wanted.abs().max().item()
        for name, wanted in expected.items()
    }


def main():
    cases = {
        "MobileNetV3, batch statistics": (model_of("mobilenet-block", []), mobilenet_block(), MOBILENET_NAMES),
        "MobileNetV3, stored statistics": (
            model_of("mobilenet-block", ["layers.0.statistics=stored"]),
            mobilenet_block().eval(),
            MOBILENET_NAMES,
        ),
        "ViT": (model_of("vit-block", []), vit_block(), VIT_NAMES),
    }
    heading("Block", "Arrays", "Error of the output", "Worst error of a gradient")
    worst = 0
    for title, case in cases.items():
        found = errors(*case)
        worst, output = max(worst, *found.values()), found.pop("output")
        row(title, len(found), f"{output:.1e}", f"{max(found.values()):.1e}")
    sys.exit(0 if worst <= TOLERANCE else f"An error is over {TOLERANCE}.")


if __name__ == "__main__":
    main()
