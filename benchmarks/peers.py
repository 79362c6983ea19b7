"""The same net, loss and optimiser in PyTorch and JAX. Neither has sparse tables, so their convolutions are full."""

from contextlib import nullcontext
from functools import partial

import numpy as np


def layers_of(model):
    """Each layer, with the shapes of its input and output."""
    shapes = [tensor.shape for tensor in model.graph.states("layers")]
    return list(zip(model.net.layers, shapes, shapes[1:], strict=False))


def is_dense(layer, output):
    """A convolution with one position is quicker as a matrix product, in the peers as in ebl."""
    return layer.name == "full" or (layer.name == "convolution" and output[1:] == (1, 1) and layer.padding == (0, 0))


def torch_net(model):
    import torch
    from torch import nn

    class Subsampling(nn.Module):
        def __init__(self, layer, maps):
            super().__init__()
            self.pool = nn.AvgPool2d(layer.size, layer.stride or layer.size)
            self.gain, self.bias = nn.Parameter(torch.ones(maps, 1, 1)), nn.Parameter(torch.zeros(maps, 1, 1))

        def forward(self, x):
            return self.pool(x) * self.gain + self.bias

    modules = []
    if model.net.input.normalize == "global":
        modules.append(nn.LayerNorm(model.input().shape, elementwise_affine=False))
    for layer, before, after in layers_of(model):
        if is_dense(layer, after):
            modules += [nn.Flatten(), nn.Linear(int(np.prod(before)), after[0])]
        elif layer.name == "convolution":
            modules.append(nn.Conv2d(before[0], after[0], layer.kernel, layer.stride, layer.padding))
        elif layer.name == "subsampling":
            modules.append(Subsampling(layer, before[0]))
        elif layer.name in ("max_pool", "average_pool"):
            modules.append(
                (nn.MaxPool2d if layer.name == "max_pool" else nn.AvgPool2d)(layer.size, layer.stride or layer.size)
            )
        elif layer.name == "dropout":
            modules.append(nn.Dropout(layer.rate))
        else:
            modules.append({"tanh": nn.Tanh, "relu": nn.ReLU}[layer.name]())
    return nn.Sequential(*modules)


def torch_runner(model, recipe, inputs, labels, threads, compiled, channels_last):
    """Trains on rows of the inputs, or without labels only answers them."""
    import torch

    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    torch.compiler.reset()
    layout = torch.channels_last if channels_last else torch.contiguous_format
    net, train = torch_net(model).to(memory_format=layout), recipe.train
    if labels is None:
        net, inputs = net.eval(), torch.from_numpy(inputs)

        def forward(x):
            return net((x / 255).contiguous(memory_format=layout))

        answer = torch.compile(forward, options={"freezing": True}) if compiled else forward
        return torch.no_grad()(
            lambda rows: [answer(inputs[batch]) for batch in torch.from_numpy(rows).split(train.batch)]
        )
    if train.optimizer.name == "adam":
        optimizer = torch.optim.Adam(net.parameters(), train.learning_rate, fused=True)
    else:
        optimizer = torch.optim.SGD(net.parameters(), train.learning_rate, train.momentum, fused=True)
    inputs, labels = torch.from_numpy(inputs), torch.from_numpy(labels.astype(np.int64))
    targets = 2 * torch.eye(len(model.fields.classes)) - 1

    def loss_of(x, y):
        with torch.autocast("cpu", torch.bfloat16) if train.precision == "bfloat16" else nullcontext():
            output = net((x / 255).contiguous(memory_format=layout)).float()
        if recipe.loss.name == "nll":
            return torch.nn.functional.cross_entropy(-output, y)
        return (output - targets[y]).square().sum(1).mean() / 2

    loss_of = torch.compile(loss_of) if compiled else loss_of

    def run(rows):
        for batch in torch.from_numpy(rows).split(train.batch):
            optimizer.zero_grad()
            loss_of(inputs[batch], labels[batch]).backward()
            optimizer.step()

    return run


def jax_runner(model, recipe, inputs, labels, threads):
    import jax
    import jax.numpy as jnp

    layers, train, random = layers_of(model), recipe.train, np.random.default_rng(0)

    def initial(layer, before, after):
        if is_dense(layer, after) or layer.name == "convolution":
            shape = (int(np.prod(before)),) if is_dense(layer, after) else (*layer.kernel, before[0])
            return random.normal(size=(*shape, after[0])) / np.prod(shape) ** 0.5, np.zeros(after[0])
        return (np.ones(after[0]), np.zeros(after[0])) if layer.name == "subsampling" else ()

    def windows(x, layer, after):
        """A reshape is far quicker than reduce_window on a CPU."""
        assert layer.stride in (None, layer.size)
        (tall, wide), (maps, rows, columns) = layer.size, after
        return x[:, : rows * tall, : columns * wide].reshape(-1, rows, tall, columns, wide, maps)

    def forward(parameters, x, key):
        x = x / 255
        if model.net.input.normalize == "global":
            x = jax.nn.standardize(x, (1, 2, 3))
        for (layer, _, after), own in zip(layers, parameters, strict=True):
            if is_dense(layer, after):
                factors = (values.astype(train.precision) for values in (x.reshape(len(x), -1), own[0]))
                x = jnp.dot(*factors, preferred_element_type=jnp.float32) + own[1]
            elif layer.name == "convolution":
                padding, order = [(side, side) for side in layer.padding], ("NHWC", "HWIO", "NHWC")
                x = jax.lax.conv_general_dilated(x, own[0], layer.stride, padding, dimension_numbers=order) + own[1]
            elif layer.name == "max_pool":
                x = windows(x, layer, after).max((2, 4))
            elif layer.name in ("average_pool", "subsampling"):
                x = windows(x, layer, after).mean((2, 4))
                x = x * own[0] + own[1] if own else x
            elif layer.name == "dropout":
                x = x if key is None else x * jax.random.bernoulli(key, 1 - layer.rate, x.shape) / (1 - layer.rate)
            else:
                x = {"tanh": jnp.tanh, "relu": jax.nn.relu}[layer.name](x)
        return x

    def loss_of(parameters, x, y, key):
        x = forward(parameters, x, key)
        right = jax.nn.one_hot(y, x.shape[1])
        if recipe.loss.name == "nll":
            return -(jax.nn.log_softmax(-x) * right).sum(1).mean()
        return jnp.square(x - (2 * right - 1)).sum(1).mean() / 2

    @partial(jax.jit, donate_argnums=0)
    def step(state, x, y):
        parameters, mean, square, count = state
        gradient = jax.grad(loss_of)(parameters, x, y, jax.random.key(count))
        if train.optimizer.name == "adam":
            mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, gradient)
            square = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g * g, square, gradient)
            correction = jnp.sqrt(1 - 0.999 ** (count + 1)) / (1 - 0.9 ** (count + 1))
            move = jax.tree.map(lambda m, s: correction * m / (jnp.sqrt(s) + 1e-8), mean, square)
        else:
            move = mean = jax.tree.map(lambda m, g: train.momentum * m + g, mean, gradient)
        return jax.tree.map(lambda p, m: p - train.learning_rate * m, parameters, move), mean, square, count + 1

    parameters = jax.tree.map(lambda a: jnp.asarray(a, jnp.float32), [initial(*layer) for layer in layers])
    state = parameters, jax.tree.map(jnp.zeros_like, parameters), jax.tree.map(jnp.zeros_like, parameters), jnp.int32(0)
    inputs = np.ascontiguousarray(inputs.transpose(0, 2, 3, 1))

    if labels is None:
        answer = jax.jit(lambda x: forward(parameters, x, None))
        return lambda rows: jax.block_until_ready([answer(inputs[batch]) for batch in rows.reshape(-1, train.batch)])

    def run(rows):
        nonlocal state
        for batch in rows.reshape(-1, train.batch):
            state = step(state, inputs[batch], labels[batch])
        jax.block_until_ready(state)

    return run


def onnx_runner(model, recipe, inputs, _, threads):
    import onnxruntime

    from eblcli.exchange.onnx_model import to_onnx

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session, inputs = (
        onnxruntime.InferenceSession(to_onnx(model).SerializeToString(), options),
        inputs / np.float32(255),
    )
    return lambda rows: [session.run(None, {"input": inputs[batch]}) for batch in rows.reshape(-1, recipe.train.batch)]


def ebl_runner(model, recipe, inputs, labels, threads):
    from eblcli.data.dataset import Split
    from eblcli.inference.answers import Predictor
    from eblcli.learning.training.train_step import TrainStep

    if labels is None:
        return partial(Predictor(model, threads).all, inputs)
    train_step = TrainStep(
        model, recipe, Split.whole(inputs, labels), TrainStep.fresh_state(model, recipe.train), threads
    )
    return lambda rows: train_step.advance(0, 0, len(rows) // train_step.batch, rows, rows)


TRAINERS = {
    "torch eager": partial(torch_runner, compiled=False, channels_last=False),
    "torch eager, channels last": partial(torch_runner, compiled=False, channels_last=True),
    "torch.compile": partial(torch_runner, compiled=True, channels_last=False),
    "torch.compile, channels last": partial(torch_runner, compiled=True, channels_last=True),
    "JAX": jax_runner,
}
PEERS = TRAINERS | {"ONNX Runtime": onnx_runner}
