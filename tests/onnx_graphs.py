"""Writes small ONNX files, as exporters spell their layers."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime


class Graph:
    """`g.Relu(x)` adds a node. A list among its inputs is an int64 constant, and a number a float32 one."""

    def __init__(self, shape, opset=17, seed=0, batch="batch", dtype=np.float32):
        self.shape, self.opset, self.batch, self.dtype = shape, opset, batch, np.dtype(dtype)
        self.random, self.nodes, self.constants = np.random.default_rng(seed), [], []

    def __getattr__(self, operator):
        def add(*inputs, outputs=1, **attributes):
            names = [f"{operator}_{len(self.nodes)}_{index}" for index in range(outputs)]
            self.nodes.append(onnx.helper.make_node(operator, map(self._name, inputs), names, **attributes))
            return names if outputs > 1 else names[0]

        return add

    def _name(self, value):
        if isinstance(value, str):
            return value
        array = value if isinstance(value, np.ndarray) else np.array(value, "i8" if isinstance(value, list) else "f4")
        self.constants.append(onnx.numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def w(self, *shape, scale=0.5):
        return self.random.normal(0, scale, shape).astype(self.dtype if self.dtype.kind == "f" else np.float32)

    def model(self, *outputs, **metadata):
        kind = onnx.helper.np_dtype_to_tensor_dtype(self.dtype)
        inputs = [onnx.helper.make_tensor_value_info("x", kind, [self.batch, *self.shape])]
        graph = onnx.helper.make_graph(
            self.nodes, "g", inputs, [onnx.ValueInfoProto(name=y) for y in outputs], self.constants
        )
        opsets = [onnx.helper.make_opsetid("", self.opset), onnx.helper.make_opsetid("ai.onnx.ml", 1)]
        model = onnx.helper.make_model(graph, ir_version=10, opset_imports=opsets)
        onnx.helper.set_model_props(model, metadata)
        return model

    def save(self, *outputs, path="net.onnx", **metadata):
        onnx.save(self.model(*outputs, **metadata), path)
        return Path(path)

    def conv(self, x, inputs, outputs, kernel=3, **attributes):
        fan_in = inputs // attributes.get("group", 1)
        weights = self.w(outputs, fan_in, kernel, kernel, scale=(fan_in * kernel**2) ** -0.5)
        return self.Conv(x, weights, self.w(outputs), **attributes)

    def linear(self, x, inputs, outputs):
        return self.Add(self.w(outputs), self.MatMul(x, self.w(inputs, outputs, scale=inputs**-0.5)))

    def batch_norm(self, x, maps):
        return self.BatchNormalization(x, 1 + self.w(maps), self.w(maps), self.w(maps), 1 + self.w(maps) ** 2)

    def layer_norm(self, x, size):
        if self.opset >= 17:
            return self.LayerNormalization(x, 1 + self.w(size), self.w(size), epsilon=1e-6)
        centered = self.Sub(x, self.ReduceMean(x, axes=[-1]))
        deviation = self.Sqrt(self.Add(self.ReduceMean(self.Pow(centered, 2), axes=[-1]), 1e-6))
        return self.Add(self.Mul(self.Div(centered, deviation), 1 + self.w(size)), self.w(size))

    def gelu(self, x):
        return self.Mul(self.Mul(x, self.Add(self.Erf(self.Div(x, 2**0.5)), 1)), 0.5)

    def attention(self, x, size, heads, is_fused=True):
        leading = self.Slice(self.Shape(x), [0], [2])
        if is_fused:
            qkv = self.Reshape(self.linear(x, size, 3 * size), self.Concat(leading, [3, heads, -1], axis=0))
            q, k, v = (self.Gather(self.Transpose(qkv, perm=[2, 0, 3, 1, 4]), np.array(i)) for i in range(3))
        else:
            by_head = (self.Reshape(self.linear(x, size, size), [0, 0, heads, -1]) for _ in range(3))
            q, k, v = (self.Transpose(each, perm=[0, 2, 1, 3]) for each in by_head)
        scores = self.Div(self.MatMul(q, self.Transpose(k, perm=[0, 1, 3, 2])), (size / heads) ** 0.5)
        mixed = self.Transpose(self.MatMul(self.Softmax(scores, axis=3), v), perm=[0, 2, 1, 3])
        return self.linear(self.Reshape(mixed, self.Concat(leading, [size], axis=0)), size, size)


def convnet(g, classes=5):
    """Three strides, with a residual block, squeeze-and-excitation and the activations of mobile nets."""
    x = g.batch_norm(g.conv("x", 3, 8, strides=[2, 2], pads=[1] * 4), 8)
    x = g.MaxPool(g.Mul(x, g.Sigmoid(x)), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    inner = g.Clip(g.conv(x, 8, 8, group=8, pads=[1] * 4), 0, 6)
    gate = g.HardSigmoid(g.conv(g.GlobalAveragePool(inner), 8, 8, 1), alpha=1 / 6)
    x = g.conv(g.Add(x, g.Mul(gate, inner)), 8, 6, strides=[2, 2], pads=[1] * 4)
    features = g.Flatten(g.GlobalAveragePool(g.Mul(x, g.HardSigmoid(x, alpha=1 / 6))))
    return g.Gemm(features, g.w(classes, 6), g.w(classes), transB=1) if classes else features


def transformer(g, classes=5, is_fused=True):
    """Two blocks over patches of 4×4, and a class token."""
    tokens = 1 + g.shape[1] * g.shape[2] // 16
    x = g.Transpose(g.Reshape(g.conv("x", 3, 8, 4, strides=[4, 4]), [0, 8, -1]), perm=[0, 2, 1])
    first = g.Expand(g.w(1, 1, 8), g.Concat(g.Slice(g.Shape("x"), [0], [1]), [1, 1], axis=0))
    x = g.Add(g.Concat(first, x, axis=1), g.w(1, tokens, 8))
    for _ in range(2):
        x = g.Add(x, g.Mul(g.attention(g.layer_norm(x, 8), 8, 2, is_fused), g.w(8)))
        x = g.Add(x, g.linear(g.gelu(g.linear(g.layer_norm(x, 8), 8, 16)), 16, 8))
    features = g.Gather(g.layer_norm(x, 8), np.array(0), axis=1)
    return g.linear(features, 8, classes) if classes else features


def keras_net(g, classes=5):
    """It takes channels last and white as 255, pads unevenly, flattens channels last, and ends in a softmax."""
    x = g.Transpose(g.Mul("x", 1 / 255), perm=[0, 3, 1, 2])
    x = g.Relu(g.conv(x, 3, 8, strides=[2, 2], pads=[0, 0, 1, 1]))
    x = g.Transpose(g.Add(g.Transpose(x, perm=[0, 2, 3, 1]), g.w(8)), perm=[0, 3, 1, 2])
    x = g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], auto_pad="SAME_UPPER")
    size = 8 * g.shape[0] * g.shape[1] // 16
    return g.Softmax(g.linear(g.Reshape(g.Transpose(x, perm=[0, 2, 3, 1]), [-1, size]), size, classes))


def runtime_outputs(path, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(str(path), options)
    return session.run(None, {session.get_inputs()[0].name: inputs})
