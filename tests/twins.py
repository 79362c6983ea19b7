"""A slow, obvious twin of every layer, energy and loss: one sample at a time, in float64, with none of ebl's code."""

import math

import numpy as np


def windows(x, size, stride, padding=(0, 0), fill=0.0):
    """[map, row, column, u, v]"""
    x = np.pad(x, [(0, 0), (padding[0],) * 2, (padding[1],) * 2], constant_values=fill)
    return np.lib.stride_tricks.sliding_window_view(x, size, (1, 2))[:, :: stride[0], :: stride[1]]


def pooled(layer, x, fill=0.0):
    return windows(x, layer.size, layer.stride or layer.size, layer.padding, fill)


def per_map(values):
    return values[:, None, None]


def table_of(layer, inputs, own):
    """Returns the input map and the output map of each kernel. A model stores them only for a sparse table."""
    if "table" in own:
        return own["table"]
    if layer.table == "one_to_one":
        return np.array([(source, source) for source in range(inputs)])
    groups = inputs if layer.groups == "depthwise" else layer.groups or 1
    outputs = len(own["weight"]) * groups // inputs
    pairs = [(source, target) for target in range(outputs) for source in range(inputs)]
    return np.array([(s, t) for s, t in pairs if s * groups // inputs == t * groups // outputs])


def convolution(layer, x, own):
    (down, across), (_, tall, wide) = getattr(layer, "dilation", None) or (1, 1), own["weight"].shape
    span = (down * (tall - 1) + 1, across * (wide - 1) + 1)
    patches, table = windows(x, span, layer.stride, layer.padding)[..., ::down, ::across], table_of(layer, len(x), own)
    y = np.zeros((table[:, 1].max() + 1, *patches.shape[1:3]))
    for (source, target), kernel in zip(table, own["weight"], strict=True):
        y[target] += (patches[source] * kernel).sum((2, 3))
    return y + per_map(own["bias"]) if layer.bias else y


def transposed_convolution(layer, x, own):
    (down, across), (top, left), (tall, wide) = layer.stride, layer.padding, layer.kernel
    table = table_of(layer, len(x), own)
    y = np.zeros((table[:, 1].max() + 1, (x.shape[1] - 1) * down + tall, (x.shape[2] - 1) * across + wide))
    for (source, target), kernel in zip(table, own["weight"], strict=True):
        for u, v in np.ndindex(tall, wide):
            y[target, u::down, v::across][: x.shape[1], : x.shape[2]] += x[source] * kernel[u, v]
    return y[:, top : y.shape[1] - top, left : y.shape[2] - left] + per_map(own["bias"])


def gaussian(size, c):
    spreads = [c * n / 4 if c else (n / 4) ** 2 for n in size]
    u, v = np.indices(size)
    window = np.exp(-((u - size[0] // 2) ** 2) / spreads[0] - (v - size[1] // 2) ** 2 / spreads[1])
    return window / window.sum()


def local_mean(layer, x):
    x = x.mean(0, keepdims=True) if layer.across_maps else x
    x = np.pad(x, [(0, 0), *((n // 2, (n - 1) // 2) for n in layer.size)])
    return (windows(x, layer.size, (1, 1)) * gaussian(layer.size, layer.gaussian)).sum((3, 4))


def divisive_norm(layer, x, _):
    s = np.sqrt(local_mean(layer, x**2) + layer.epsilon)
    return x / np.maximum(s, s.mean((1, 2), keepdims=True) if layer.threshold is None else layer.threshold)


def group_norm(layer, x, own):
    groups = x.reshape(layer.groups, -1)
    groups = (groups - groups.mean(1, keepdims=True)) / np.sqrt(groups.var(1, keepdims=True) + layer.epsilon)
    return groups.reshape(x.shape) * per_map(own["weight"]) + per_map(own["bias"])


def stdsig(_, x, __):
    u = 0.66666666 * np.abs(x)
    p = (1 + u / 8 + u**2 / 128 + u**3 / 3072) ** 16
    return np.sign(x) * 1.71593428 * np.where(np.abs(x) >= 13, 1, (p - 1) / (p + 1))


def sigmoid(x):
    return (1 + np.tanh(x / 2)) / 2


def layer_norm(layer, x, own):
    return (x - x.mean(0)) / np.sqrt(x.var(0) + layer.epsilon) * per_map(own["weight"]) + per_map(own["bias"])


def batch_norm(layer, x, own):
    normalized = (x - per_map(own["running_mean"])) / per_map(np.sqrt(own["running_var"] + layer.epsilon))
    return normalized * per_map(own["weight"]) + per_map(own["bias"])


def attention(layer, x, own):
    tokens = x.reshape(len(x), -1).T
    qkv = (tokens @ own["qkv_weight"].T + own.get("qkv_bias", 0)).reshape(len(tokens), 3, layer.heads, -1)
    odds = np.exp(np.einsum("qhd,khd->hqk", qkv[:, 0], qkv[:, 1]) / math.sqrt(qkv.shape[3]))
    mixed = np.einsum("hqk,khd->qhd", odds / odds.sum(2, keepdims=True), qkv[:, 2]).reshape(tokens.shape)
    return (mixed @ own["output_weight"].T + own["output_bias"]).T.reshape(x.shape)


def squeeze_excite(layer, x, own):
    hidden = LAYERS[layer.activation](None, own["reduce_weight"] @ x.mean((1, 2)) + own["reduce_bias"], None)
    return x * per_map(LAYERS[layer.gate](None, own["expand_weight"] @ hidden + own["expand_bias"], None))


def convolutional_rbm(layer, x, own):
    odds = pooled_odds(np.exp(convolution(layer, x, own)), layer.pool)
    return odds / (1 + odds)


def pooled_odds(odds, block):
    return windows(odds, block, block).sum((3, 4))


LAYERS = {
    "rbm": lambda _, x, own: per_map(sigmoid(x.ravel() @ own["weight"] + own["bias"])),
    "convolutional_rbm": convolutional_rbm,
    "convolution": convolution,
    "full": lambda _, x, own: per_map(own["weight"] @ x.ravel() + own.get("bias", 0)),
    "subsampling": lambda layer, x, own: pooled(layer, x).sum((3, 4)) * per_map(own["weight"]) + per_map(own["bias"]),
    "average_pool": lambda layer, x, _: pooled(layer, x).mean((3, 4)),
    "max_pool": lambda layer, x, _: pooled(layer, x, -np.inf).max((3, 4)),
    "l2_pool": lambda layer, x, _: np.sqrt(((pooled(layer, x) + 1e-10) ** 2 * gaussian(layer.size, 2)).sum((3, 4))),
    "global_max_pool": lambda _, x, __: per_map(x.max((1, 2))),
    "global_average_pool": lambda _, x, __: per_map(x.mean((1, 2))),
    "spatial_softmax": lambda _, x, __: np.exp(x) / per_map(np.exp(x).mean((1, 2))),
    "embedding": lambda _, x, own: np.einsum("es,src->erc", own["weight"], x),
    "coordinates": lambda _, x, __: np.r_[
        x, ((2 * np.indices(x.shape[1:]) + 1) / per_map(np.array(x.shape[1:])) - 1)[::-1]
    ],
    "zero_pad": lambda layer, x, _: np.pad(x, [(0, 0), *zip(layer.before, layer.after or layer.before, strict=True)]),
    "tanh": lambda _, x, __: np.tanh(x),
    "stdsig": stdsig,
    "sigmoid": lambda _, x, __: sigmoid(x),
    "relu": lambda _, x, __: np.maximum(x, 0),
    "relu6": lambda _, x, __: np.clip(x, 0, 6),
    "hard_sigmoid": lambda _, x, __: np.clip(x + 3, 0, 6) / 6,
    "hard_swish": lambda _, x, __: x * np.clip(x + 3, 0, 6) / 6,
    "silu": lambda _, x, __: x * sigmoid(x),
    "gelu": lambda _, x, __: x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2,
    "abs": lambda _, x, __: np.abs(x),
    "gain": lambda _, x, own: x * per_map(own["weight"]),
    "bias": lambda _, x, own: x + per_map(own["bias"]),
    **dict.fromkeys(["dropout", "noise", "distort"], lambda _, x, __: x),
    "shrink": lambda _, x, own: np.sign(x) * np.maximum(np.abs(x) - per_map(np.abs(own["weight"])), 0),
    "transposed_convolution": transposed_convolution,
    "upsample": lambda layer, x, _: x.repeat(layer.size[0], 1).repeat(layer.size[1], 2),
    "reshape": lambda layer, x, _: x.reshape(layer.shape),
    "subtractive_norm": lambda layer, x, _: x - local_mean(layer, x),
    "divisive_norm": divisive_norm,
    "contrast_norm": lambda layer, x, own: divisive_norm(layer, x - local_mean(layer, x), own),
    "global_norm": lambda _, x, __: (x - x.mean()) / (x.std() or 1),
    "group_norm": group_norm,
    "layer_norm": layer_norm,
    "batch_norm": batch_norm,
    "attention": attention,
    "squeeze_excite": squeeze_excite,
}

ENERGIES = {
    "euclidean": lambda g, _: ((g - (2 * np.eye(len(g)) - 1)) ** 2).sum(1) / 2,
    "two_class": lambda g, _: -np.array([-1, 1]) * g,
    "multi_class": lambda g, _: g,
    "likelihood": lambda g, _: np.log(np.exp(g).sum()) - g,
    "rbf": lambda g, own: ((g - own["prototypes"]) ** 2).sum(1) / 2,
}

LOSSES = {
    "energy": lambda _, e, y: e[y],
    "perceptron": lambda _, e, y: e[y] - e.min(),
    "nll": lambda loss, e, y: e[y] + np.logaddexp.reduce(-loss.beta * e) / loss.beta,
    "hinge": lambda loss, e, y: max(0, loss.margin + e[y] - np.delete(e, y).min()),
    "square_square": lambda loss, e, y: e[y] ** 2 + max(0, loss.margin - np.delete(e, y).min()) ** 2,
    "square_exponential": lambda loss, e, y: e[y] ** 2 + loss.gamma * np.exp(-np.delete(e, y).min()),
}


def arrays_of(model):
    return {name: values.astype(np.float64) for name, values in model.parameters.items()} | model.store.fixed


def owned(arrays, prefix):
    return {name.removeprefix(prefix): values for name, values in arrays.items() if name.startswith(prefix)}


def output(net, arrays, x):
    x = np.asarray(x, np.float64)
    for index, layer in enumerate(net.layers):
        x = LAYERS[layer.name](layer, x, owned(arrays, f"layers.{index}."))
    return x.ravel()


def in_training(layers, arrays, batch, prefix="layers"):
    """Takes a whole batch through layers and blocks, since batch normalisation then couples its samples."""
    for index, layer in enumerate(layers):
        own = owned(arrays, f"{prefix}.{index}.")
        if layer.name == "block":  # used once, with nodes that add their sources
            values = {"input": batch}
            for name, node in layer.nodes.items():
                summed = sum(values[source] for source in node.sources)
                batch = values[name] = in_training(node.layers, own, summed, f"{layer.block_name}_0.{name}")
            continue
        if layer.name == "batch_norm" and layer.statistics == "batch":
            own |= {"running_mean": batch.mean((0, 2, 3)), "running_var": batch.var((0, 2, 3))}
        batch = np.array([LAYERS[layer.name](layer, x, own) for x in batch])
    return batch


def energies(net, arrays, x):
    return ENERGIES[net.energy.name](output(net, arrays, x), owned(arrays, "energy."))


def jacobian(function, values, step=1e-6):
    """[element of values, element of the result], by central differences. `values` is changed and restored."""
    rows = []
    for index in np.ndindex(values.shape):
        start = values[index]
        values[index] = start + step
        above = np.ravel(function()).copy()
        values[index] = start - step
        rows.append((above - np.ravel(function())) / (2 * step))
        values[index] = start
    return np.array(rows)
