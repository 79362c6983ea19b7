"""Tiny nets of each family in NumPy. Running one draws its weights, which can then be saved as timm saves them."""

import json
import re
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import erf, expit

MEAN, DEVIATION = [0.5, 0.4, 0.3], [0.2, 0.25, 0.3]
SIZE, PATCH, CLASSES = 32, 8, 5


def relu(x):
    return np.maximum(x, 0)


def hard_sigmoid(x):
    return np.clip(x / 6 + 0.5, 0, 1)


def hard_swish(x):
    return x * hard_sigmoid(x)


def silu(x):
    return x * expit(x)


def resampled(size, new, antialias):
    """The matrix of a bicubic resize along one axis, as PyTorch has it with and without `antialias`."""
    a, width, matrix = -0.5 if antialias else -0.75, max(1, size / new) if antialias else 1, np.zeros((new, size))
    for out in range(new):
        for source in range(size) if antialias else range(-2, size + 2):
            d = abs(source + 0.5 - (out + 0.5) * size / new) / width
            near, far = (a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d**3 - 5 * d**2 + 8 * d - 4)
            matrix[out, min(max(source, 0), size - 1)] += near if d <= 1 else far if d < 2 else 0
    return matrix / matrix.sum(1, keepdims=True)


class Twin:
    """A net of one of the `FAMILIES`. Calling it on a picture returns the value of each level."""

    def __init__(self, architecture, seed=0):
        self.architecture, self.weights, self._random = architecture, {}, np.random.default_rng(seed)
        self._is_tf, self.antialias = architecture.startswith("tf_"), True
        self(np.zeros((3, SIZE, SIZE)))

    def __call__(self, picture):
        self.levels = {}
        x = (picture - np.array(MEAN)[:, None, None]) / np.array(DEVIATION)[:, None, None]
        FAMILIES[self.architecture](self, x)
        return self.levels

    def save(self, folder="saved", **config):
        settings = {"input_size": [3, SIZE, SIZE], "mean": MEAN, "std": DEVIATION, "crop_pct": 0.875, "license": "mit"}
        return save(folder, {"architecture": self.architecture, "pretrained_cfg": settings, **config}, self.weights)

    def array(self, name, shape, center=0, spread=0.2):
        if name not in self.weights:
            self.weights[name] = (center + spread * self._random.uniform(-1, 1, shape)).astype(np.float32)
        return self.weights[name].astype(np.float64)

    def linear(self, name, x, outputs, kernel=(), bias=True):
        """Acts on the last axis."""
        weight = self.array(f"{name}.weight", (outputs, x.shape[-1], *kernel), 0, 2 / x.shape[-1] ** 0.5)
        return x @ weight.reshape(outputs, -1).T + (self.array(f"{name}.bias", outputs) if bias else 0)

    def convolution(self, name, x, maps, kernel=1, stride=1, groups=1, padding=None):
        each = len(x) // groups
        weight = self.array(f"{name}.weight", (maps, each, kernel, kernel), 0, 2.2 / kernel / each**0.5)
        margins = [(kernel // 2 if padding is None else padding,) * 2] * 2
        if self._is_tf:
            totals = [max(0, (-(-side // stride) - 1) * stride + kernel - side) for side in x.shape[1:]]
            margins = [(total // 2, total - total // 2) for total in totals]
        windows = sliding_window_view(np.pad(x, [(0, 0), *margins]), (kernel, kernel), (1, 2))[:, ::stride, ::stride]
        pairs = zip(np.split(weight, groups), np.split(windows, groups), strict=True)
        return np.concatenate([np.einsum("oiyx,irsyx->ors", kernels, inputs) for kernels, inputs in pairs])

    def batch_norm(self, name, x):
        self.weights[f"{name}.num_batches_tracked"] = np.array(7)
        mean, variance = self.array(f"{name}.running_mean", len(x)), self.array(f"{name}.running_var", len(x), 0.9)
        scaled = (x.T - mean) / np.sqrt(variance + (1e-3 if self._is_tf else 1e-5))
        return (scaled * self.array(f"{name}.weight", len(x), 1) + self.array(f"{name}.bias", len(x))).T

    def layer_norm(self, name, x):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-6)
        return x * self.array(f"{name}.weight", x.shape[1], 1) + self.array(f"{name}.bias", x.shape[1])

    def unit(self, name, convolution, norm, x, *sizes):
        return self.batch_norm(name + norm, self.convolution(name + convolution, x, *sizes))

    def excited(self, reduce, expand, x, activation, gate):
        hidden = activation(self.linear(reduce, x.mean((1, 2)), 3, (1, 1)))
        return x * gate(self.linear(expand, hidden, len(x), (1, 1)))[:, None, None]

    def classify(self, name, embedding):
        self.levels |= {"embedding": embedding, "logits": self.linear(name, embedding, CLASSES)}

    def resnet(self, x, is_plain):
        """The plain one has basic blocks. The other has a deep stem, grouped bottlenecks, and averaging shortcuts."""
        if is_plain:
            x = relu(self.unit("", "conv1", "bn1", x, 8, 7, 2))
        else:
            for convolution, norm, stride in (
                ("conv1.0", "conv1.1", 2),
                ("conv1.3", "conv1.4", 1),
                ("conv1.6", "bn1", 1),
            ):
                x = relu(self.unit("", convolution, norm, x, 8, 3, stride))
        self.levels["stride2"] = x
        padded = np.pad(x, [(0, 0), (1, 1), (1, 1)], constant_values=-np.inf)
        x = sliding_window_view(padded, (3, 3), (1, 2))[:, ::2, ::2].max((3, 4))
        for stage, index, stride in ((1, 0, 1), (2, 0, 2), (2, 1, 1), (3, 0, 2), (4, 0, 2)):
            name, maps = f"layer{stage}.{index}.", 8 if is_plain else 12
            if is_plain:
                y = self.unit(name, "conv2", "bn2", relu(self.unit(name, "conv1", "bn1", x, maps, 3, stride)), maps, 3)
                x = self.unit(name, "downsample.0", "downsample.1", x, maps, 1, stride) if stride > 1 else x
            else:
                y = relu(self.unit(name, "conv2", "bn2", relu(self.unit(name, "conv1", "bn1", x, 8)), 8, 3, stride, 2))
                y = self.excited(
                    name + "se.fc1", name + "se.fc2", self.unit(name, "conv3", "bn3", y, maps), relu, expit
                )
                rows, columns = range(0, x.shape[1], stride), range(0, x.shape[2], stride)
                means = [[x[:, r : r + stride, c : c + stride].mean((1, 2)) for c in columns] for r in rows]
                x = (
                    x
                    if index
                    else self.unit(name, "downsample.1", "downsample.2", np.transpose(means, (2, 0, 1)), maps)
                )
            x = self.levels[f"stride{2 << stage}"] = relu(x + y)
        self.classify("fc", x.mean((1, 2)))

    def inverted(self, name, x, stride, activation, squeeze):
        if name == "blocks.0.0.":
            y, last = activation(self.unit(name, "conv_dw", "bn1", x, 8, 3, stride, 8)), ("conv_pw", "bn2")
        else:
            y, last = activation(self.unit(name, "conv_pw", "bn1", x, 12)), ("conv_pwl", "bn3")
            y = activation(self.unit(name, "conv_dw", "bn2", y, 12, 5, stride, 12))
        y = self.unit(name, *last, self.excited(name + "se.conv_reduce", name + "se.conv_expand", y, *squeeze), 8)
        return x + y if stride == 1 else y

    def mobilenet_v3(self, x):
        x, total = hard_swish(self.unit("", "conv_stem", "bn1", x, 8, 3, 2)), 2
        for stage, stride in enumerate((1, 2, 2, 2, 1, 2)):
            x = self.inverted(f"blocks.{stage}.0.", x, stride, relu if stage < 3 else hard_swish, (relu, hard_sigmoid))
            self.levels[f"stride{(total := total * stride)}"] = x
        x = self.levels["stride32"] = hard_swish(self.unit("blocks.6.0.", "conv", "bn1", x, 8))
        self.classify("classifier", hard_swish(self.linear("conv_head", x.mean((1, 2)), 20, (1, 1))))

    def efficientnet(self, x):
        x, total = silu(self.unit("", "conv_stem", "bn1", x, 8, 3, 2)), 2
        for stage, stride in enumerate((1, 2, 2, 2, 1, 2, 1)):
            x = self.inverted(f"blocks.{stage}.0.", x, stride, silu, (silu, expit))
            self.levels[f"stride{(total := total * stride)}"] = x
        x = self.levels["stride32"] = silu(self.unit("", "conv_head", "bn2", x, 20))
        self.classify("classifier", x.mean((1, 2)))

    def mobilenet_v4(self, x):
        x = self.levels["stride2"] = relu(self.unit("", "conv_stem", "bn1", x, 8, 3, 2))
        y = relu(self.unit("blocks.0.0.", "conv_exp", "bn1", x, 12, 3, 2))
        x = self.levels["stride4"] = self.unit("blocks.0.0.", "conv_pwl", "bn2", y, 8)
        for stage, index, start, middle in ((1, 0, 3, 5), (2, 0, 3, 0), (2, 1, 0, 0), (3, 0, 0, 3)):
            name, stride = f"blocks.{stage}.{index}.", 1 if index else 2
            y = self.unit(name + "dw_start.", "conv", "bn", x, 8, start, 1 if middle else stride, 8) if start else x
            y = relu(self.unit(name + "pw_exp.", "conv", "bn", y, 12))
            y = relu(self.unit(name + "dw_mid.", "conv", "bn", y, 12, middle, stride, 12)) if middle else y
            x = self.levels[f"stride{4 << stage}"] = self.unit(name + "pw_proj.", "conv", "bn", y, 8) + (
                x if index else 0
            )
        x = self.levels["stride32"] = relu(self.unit("blocks.4.0.", "conv", "bn1", x, 8))
        head = self.linear("conv_head", x.mean((1, 2)), 20, (1, 1), bias=False)
        self.classify("classifier", relu(self.batch_norm("norm_head", head)))

    def vit(self, x, heads, registers):
        """With registers it is a DINOv2: it has LayerScale and no classifier, and only patches have a position."""
        maps, side = 12, SIZE // PATCH
        x = self.convolution("patch_embed.proj", x, maps, PATCH, PATCH, padding=0)
        x += self.array("patch_embed.proj.bias", maps)[:, None, None]
        grid, position = x.shape, self.array("pos_embed", (1, side**2 + (not registers), maps), 0, 1)[0]
        down, across = (resampled(side, new, self.antialias) for new in grid[1:])
        x += down @ position[-(side**2) :].T.reshape(maps, side, side) @ across.T
        first = self.array("cls_token", (1, 1, maps))[0]
        leading = [first, self.array("reg_token", (1, registers, maps))[0]] if registers else [first + position[0]]
        x = np.concatenate([*leading, x.reshape(maps, -1).T])
        states = {"patches": x}
        for index in range(2):
            name = f"blocks.{index}."
            gains = [self.array(f"{name}ls{n}.gamma", maps, 0.5) if registers else 1 for n in (1, 2)]
            qkv = self.linear(name + "attn.qkv", self.layer_norm(name + "norm1", x), 3 * maps)
            q, k, v = qkv.reshape(len(x), 3, heads, -1).transpose(1, 2, 0, 3)
            scores = np.exp(q @ k.swapaxes(1, 2) / (maps / heads) ** 0.5)
            mixed = (scores / scores.sum(2, keepdims=True) @ v).swapaxes(0, 1).reshape(x.shape)
            x = x + gains[0] * self.linear(name + "attn.proj", mixed, maps)
            y = self.linear(name + "mlp.fc1", self.layer_norm(name + "norm2", x), 20)
            x = x + gains[1] * self.linear(name + "mlp.fc2", y * (1 + erf(y / 2**0.5)) / 2, maps)
            states[f"block{index + 1}"] = x
        x = states["norm"] = self.layer_norm("norm", x)
        self.levels = {name: tokens[1 + registers :].T.reshape(grid) for name, tokens in states.items()}
        self.levels["embedding"] = x[0]
        if not registers:
            self.classify("head", x[0])


FAMILIES = {
    "resnet18": lambda twin, x: twin.resnet(x, is_plain=True),
    "seresnext26d_32x4d": lambda twin, x: twin.resnet(x, is_plain=False),
    "mobilenetv3_large_100": Twin.mobilenet_v3,
    "mobilenetv4_conv_small": Twin.mobilenet_v4,
    "tf_efficientnet_b0": Twin.efficientnet,
    "vit_tiny_patch8_224": lambda twin, x: twin.vit(x, heads=3, registers=0),
    "vit_small_patch8_reg4_dinov2": lambda twin, x: twin.vit(x, heads=6, registers=4),
}


def save(folder, config, weights):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    return folder


def save_as_transformers(twin, folder="saved"):
    """Saves the plain ResNet or the plain ViT as that library does."""
    weights, is_vit = {}, twin.architecture.startswith("vit")
    for name, values in twin.weights.items():
        if is_vit and ".qkv." in name:
            for part, third in zip(("query", "key", "value"), np.split(values, 3), strict=True):
                weights[_vit_name(name.replace("attn.qkv", f"attention.attention.{part}"))] = third
        else:
            weights[_vit_name(name) if is_vit else _resnet_name(name)] = values
    config = {"model_type": "resnet", "id2label": {str(n): f"thing {n}" for n in reversed(range(CLASSES))}}
    if is_vit:
        config |= {"model_type": "vit", "image_size": SIZE, "num_attention_heads": 3, "layer_norm_eps": 1e-6}
    folder = save(folder, config, weights)
    preprocessor = {"size": {"height": SIZE, "width": SIZE}, "image_mean": MEAN, "image_std": DEVIATION}
    (folder / "preprocessor_config.json").write_text(json.dumps(preprocessor))
    return folder


def _vit_name(name):
    modules = {"attn.proj": "attention.output.dense", "mlp.fc1": "intermediate.dense", "mlp.fc2": "output.dense"}
    modules |= {"norm1": "layernorm_before", "norm2": "layernorm_after", "blocks": "vit.encoder.layer"}
    modules |= {"patch_embed.proj": "vit.embeddings.patch_embeddings.projection", "head": "classifier"}
    modules |= {"cls_token": "vit.embeddings.cls_token", "pos_embed": "vit.embeddings.position_embeddings"}
    name = re.sub(r"^norm\.", "vit.layernorm.", name)
    return re.sub("|".join(modules), lambda match: modules[match[0]], name)


def _resnet_name(name):
    *block, module, array = name.replace("downsample.", "downsample_").split(".")
    if module == "fc":
        return f"classifier.1.{array}"
    kind = "convolution" if module.startswith("conv") or module == "downsample_0" else "normalization"
    if not block:
        return f"resnet.embedder.embedder.{kind}.{array}"
    part = "shortcut" if module.startswith("downsample") else f"layer.{int(module[-1]) - 1}"
    return f"resnet.encoder.stages.{int(block[0][-1]) - 1}.layers.{block[1]}.{part}.{kind}.{array}"
