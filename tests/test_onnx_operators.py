"""Imported graphs against ONNX Runtime: each operator alone, and random chains of them."""

import json
from collections import Counter

import numpy as np
import pytest
from onnx_graphs import Graph, convnet, keras_net, runtime_outputs, transformer
from support import ROOT, described

from eblcli.engine.graph import ancestors
from eblcli.errors import InputError
from eblcli.exchange.onnx_import import ends, steps
from eblcli.exchange.onnx_import.file import read_file
from eblcli.exchange.onnx_import.operators import OPERATORS
from eblcli.exchange.onnx_import.translation import translate
from eblcli.inference.answers import Predictor
from eblcli.learning.recipes.recipe import Recipe

X, SHAPE = "x", (4, 6, 7)
TO_LAST, TO_FIRST = {"perm": [0, 2, 3, 1]}, {"perm": [0, 3, 1, 2]}


def floats(*numbers):
    return np.array(numbers, np.float32)


def positive(g):
    return g.Add(g.Abs(X), 0.5)


def with_shape_arithmetic(g):
    rows = g.Cast(g.Gather(g.Shape(X), np.array(2)), to=1)
    numbers = g.Range(0, g.Ceil(g.Div(g.Add(rows, 7), 2)), 1)
    whole = g.Mod(g.Div(g.Sub([-3], g.ReduceProd(g.Shape(X, start=1))), [4]), [5])
    wave = g.Add(g.Sin(numbers), g.Cos(g.Round(g.Floor(g.Mul(numbers, 1.7)))))
    ones = g.ConstantOfShape(g.Div(g.Unsqueeze(g.Size(g.Slice(X, [0], [1])), [0]), [24]))
    return g.Mul(g.Add(g.Add(X, ones), g.Mul(wave, g.Constant(value_float=2.0))), g.CastLike(whole, X))


UNARY = "Relu Sigmoid Tanh Softplus Exp Erf Abs Neg Sign Softsign HardSwish HardSigmoid Selu Identity Dropout Flatten"
UNARY += " GlobalAveragePool GlobalMaxPool"
REDUCTIONS = ["ReduceMean", "ReduceMax", "ReduceMin", "ReduceSumSquare", "ReduceL1", "ReduceL2"]
POOLS = [
    {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 0, 1]},
    {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 1, 1, 1], "ceil_mode": 1},
    {"kernel_shape": [3, 2], "strides": [2, 2], "auto_pad": "SAME_LOWER"},
]
# Each is a function of the graph, perhaps after an opset.
CASES = [
    *(lambda g, name=name: getattr(g, name)(X) for name in UNARY.split()),
    *(lambda g, name=name: getattr(g, name)(positive(g)) for name in ("Log", "Sqrt", "Reciprocal")),
    *(lambda g, name=name: getattr(g, name)(X, alpha=0.3) for name in ("LeakyRelu", "Elu")),
    *(lambda g, p=p: g.Pow(positive(g), p) for p in (3, 0.5, -1.5, 0)),
    *(lambda g, name=name: getattr(g, name)(g.Tanh(X), X, g.w(6, 1)) for name in ("Sum", "Mean", "Max", "Min")),
    *(lambda g, name=name: getattr(g, name)(g.w(4, 1, 1), positive(g)) for name in ("Add", "Sub", "Mul", "Div")),
    *(lambda g, shape=shape: g.Div(g.Sub(X, g.w(*shape)), 2 + g.w(*shape)) for shape in ((7,), (4, 6, 1), SHAPE)),
    lambda g: g.Mul(g.ReduceMean(X, axes=[1, 3]), g.ReduceMax(X, axes=[2])),
    lambda g: g.Add(g.ReduceMean(X, axes=[2, 3]), g.w(3, 2)),
    lambda g: g.PRelu(X, g.w(4, 1, 1)),
    lambda g: g.Clip(g.Mul(X, 4), 0, 6),
    lambda g: g.Clip(X, 0, 1),
    lambda g: g.Clip(X, -1e6, 0.3),
    lambda g: g.Clip(X, "", 0.3),
    (10, lambda g: g.Clip(X, min=-0.5)),
    (18, lambda g: g.Mish(X)),
    (20, lambda g: g.Gelu(X)),
    (20, lambda g: g.Gelu(X, approximate="tanh")),
    (24, lambda g: g.Swish(X, alpha=1.7)),
    lambda g: g.Mul(g.Add(X, 1), g.Sigmoid(X)),
    lambda g: g.Mul(g.Mul(X, 3), g.Add(g.Erf(X), 0.9)),
    lambda g: g.Mul(g.Mul(X, 3), g.Add(g.Erf(g.Neg(X)), 1)),
    lambda g: g.Where(g.Or(g.Greater(X, 1), g.And(g.Less(X, 0), g.Not(g.LessOrEqual(X, -1)))), X, g.w(7)),
    lambda g: g.Where(g.Equal(g.Relu(X), 0), 3, g.Cast(g.GreaterOrEqual(X, 0.5), to=1)),
    lambda g: g.Cast(g.Cast(g.Relu(X), to=9), to=1),
    lambda g: g.Softmax(g.Where(np.arange(7) > 2, X, -np.inf)),
    lambda g: g.Softmax(g.Add(X, floats(0, 0, -np.inf, 1, 0, 0, 0))),
    *(lambda g, axis=axis: g.Softmax(X, axis=axis) for axis in (1, 2)),
    (11, lambda g: g.Softmax(X, axis=2)),
    lambda g: g.LogSoftmax(g.Reshape(X, [0, 2, 2, 6, 7]), axis=2),
    *(lambda g, name=name: getattr(g, name)(X, axes=[1, -1], keepdims=0) for name in REDUCTIONS),
    lambda g: g.ReduceSum(g.Transpose(X, **TO_LAST), [1, 2]),
    (18, lambda g: g.ReduceMean(X, noop_with_empty_axes=1)),
    with_shape_arithmetic,
    lambda g: g.Squeeze(g.Unsqueeze(X, [2, -1]), [2]),
    (11, lambda g: g.Squeeze(g.Unsqueeze(X, axes=[1]), axes=[1])),
    lambda g: g.Reshape(g.Transpose(X, perm=[0, 3, 2, 1]), [0, 21, -1]),
    lambda g: g.Expand(g.ReduceMean(X, axes=[2]), [1, 1, 3, 1]),
    lambda g: g.Tile(X, [1, 2, 1, 3]),
    lambda g: g.Slice(X, [1, -1], [5, -100], [2, 3], [2, -3]),
    lambda g: g.Slice(X, [3], [0], [1], [-2]),
    (9, lambda g: g.Slice(X, starts=[1], ends=[3], axes=[1])),
    lambda g: g.Mul(*g.Split(X, axis=1, outputs=2)),
    (18, lambda g: g.Split(X, axis=3, num_outputs=2, outputs=2)[1]),
    *(lambda g, axis=axis: g.Gather(X, np.array([[3, -1], [0, 0]]), axis=axis) for axis in (1, 3)),
    *(lambda g, axis=axis: g.Concat(X, g.Tanh(X), X, axis=axis) for axis in (1, 2, -1)),
    *(lambda g, mode=mode: g.Pad(X, [0, 1, 2, 0, 0, 0, 1, 3], mode=mode) for mode in ("reflect", "edge")),
    lambda g: g.Pad(X, [0, 0, -2, 1, 0, 1, 1, -1], 0.7),
    (10, lambda g: g.Pad(X, pads=[0, 0, 1, 1, 0, 0, 1, 1], value=2.0)),
    *(lambda g, m=m: g.DepthToSpace(g.Concat(X, g.Relu(X), axis=1), blocksize=2, mode=m) for m in ("DCR", "CRD")),
    lambda g: g.SpaceToDepth(g.Slice(X, [1], [7], [3]), blocksize=2),
    lambda g: g.conv(X, 4, 6, group=2, strides=[2, 1], pads=[0, 1, 2, 0]),
    lambda g: g.conv(X, 4, 4, group=4, dilations=[2, 1], pads=[2, 1, 2, 1]),
    *(lambda g, p=p: g.conv(X, 4, 3, strides=[2, 2], auto_pad=p) for p in ("SAME_UPPER", "SAME_LOWER", "VALID")),
    lambda g: g.MaxPool(g.Conv(g.Reshape(X, [0, 4, -1]), g.w(3, 4, 3), pads=[1, 0]), kernel_shape=[2], strides=[2]),
    lambda g: g.ConvTranspose(X, g.w(4, 3, 3, 2), g.w(6), group=2, strides=[2, 3], pads=[1, 0, 0, 1]),
    lambda g: g.ConvTranspose(X, g.w(4, 1, 2, 2), strides=[2, 2], dilations=[1, 2], output_padding=[1, 0]),
    *(lambda g, options=options: g.MaxPool(X, **options) for options in POOLS),
    *((19, lambda g, o=o, n=n: g.AveragePool(X, count_include_pad=n, **o)) for o in POOLS for n in (0, 1)),
    lambda g: g.Resize(X, "", floats(1, 1, 2, 1.5)),
    lambda g: g.Resize(X, "", floats(1, 1, 2, 2), nearest_mode="floor", coordinate_transformation_mode="asymmetric"),
    lambda g: g.Resize(X, "", floats(1, 1, 0.6, 1.3), mode="linear"),
    lambda g: g.Resize(X, "", floats(1, 1, 1.5, 2), mode="cubic", coordinate_transformation_mode="align_corners"),
    lambda g: g.Add(X, g.Resize(g.w(1, 4, 3, 3), "", "", [1, *SHAPE], mode="cubic")),
    (9, lambda g: g.Upsample(X, floats(1, 1, 2, 2), mode="linear")),
    lambda g: g.batch_norm(X, 4),
    lambda g: g.LayerNormalization(X, g.w(6, 7), axis=2),
    lambda g: g.layer_norm(g.Transpose(X, **TO_LAST), 4),
    lambda g: g.InstanceNormalization(X, g.w(4), g.w(4)),
    (21, lambda g: g.GroupNormalization(X, g.w(4), g.w(4), num_groups=2)),
    lambda g: g.Scaler(g.Flatten(X), offset=g.w(168).tolist(), scale=g.w(168).tolist(), domain="ai.onnx.ml"),
    lambda g: g.Gemm(g.Flatten(X), g.w(168, 3), g.w(1, 3), alpha=0.5, beta=2.0),
    *(lambda g, shape=shape: g.MatMul(X, g.w(*shape)) for shape in ((7, 3), (7,), (4, 7, 2))),
    lambda g: g.MatMul(g.w(3, 6), X),
    lambda g: g.MatMul(g.Transpose(X, perm=[0, 1, 3, 2]), g.ReduceMean(X, axes=[1])),
    lambda g: g.Einsum(X, g.w(5, 7, 4), equation="abcd,edb->aec"),
    (23, lambda g: g.Attention(X, g.Tanh(X), g.Relu(X), scale=0.2)),
]  # fmt: skip


def graph_of(case):
    opset, build = case if isinstance(case, tuple) else (17, case)
    g = Graph(SHAPE, opset)
    return g, build(g)


def imported(path):
    """A model of one `imported` layer, whose steps went through JSON."""
    file = read_file(path)
    first = steps.start(ends.sample_shape(file.inputs[X], None))
    y = translate(file, {X: ends.as_input(first, file.inputs[X], False)}, file.outputs[0])
    plain, arrays = steps.written(first, y.arranged((y.size, 1, 1)))
    net = {
        "layers": [{"imported": {"steps": json.loads(json.dumps(plain))}}],
        "factors": [{"euclidean": {"of": "layers"}}],
    }
    model = Recipe.model_validate(net).model(described(first.shape))
    for name, array in arrays.items():
        model.parameters[f"layers.0.{name}"].flat = array
    return model


def assert_agrees(g, y):
    path = g.save(y)
    model, inputs = imported(path), g.random.normal(size=(3, *g.shape)).astype(np.float32)
    samples = inputs.transpose(0, 3, 1, 2) if model.shapes["input"] != g.shape else inputs
    expected = runtime_outputs(path, inputs)[0].reshape(3, -1)
    found = Predictor(model, 1, "layers").all(np.ascontiguousarray(samples))["output"].reshape(3, -1)
    np.testing.assert_allclose(found, expected, atol=2e-5 * (1 + np.abs(expected).max()))
    return Counter(tensor.kind for tensor in ancestors([model.graph["layers"]]))


@pytest.mark.parametrize("case", CASES, ids=lambda case: graph_of(case)[1])
def test_operator(case):
    assert_agrees(*graph_of(case))


def test_every_operator_has_a_case():
    used = {node.op_type for case in CASES for node in graph_of(case)[0].nodes}
    assert {name.rpartition(".")[2] for name in OPERATORS} == used


def random_node(g, x, shape):
    """Adds nodes to x, whose samples have this shape, and returns the result and its shape."""
    random, probe = g.random, np.empty((1, *shape))
    axis = int(random.integers(1, probe.ndim))
    length = probe.shape[axis]
    match random.integers(12):
        case 0 | 1:
            order = [0, *(1 + random.permutation(len(shape))).tolist()]
            return g.Transpose(x, perm=order), probe.transpose(order).shape[1:]
        case 2:
            first = random.choice([n for n in range(1, 9) if probe.size % n == 0])
            second = random.choice([n for n in range(1, 9) if probe.size // first % n == 0])
            new = [int(first), int(second), int(probe.size // first // second)][: random.integers(1, 4)]
            return g.Reshape(x, [0, *new, -1]), probe.reshape(*new, -1).shape
        case 3:
            start, step = int(random.integers(length)), int(random.choice([1, 1, 2, -1]))
            count = len(range(length)[start::step])
            return g.Slice(x, [start], [99999 * step], [axis], [step]), probe.take(range(count), axis).shape[1:]
        case 4:
            constant = g.w(*(n if random.random() < 0.5 else 1 for n in shape))
            return getattr(g, random.choice(["Add", "Mul", "Sub"]))(*[x, constant][:: random.choice([1, -1])]), shape
        case 5:
            axes = sorted({axis, int(random.integers(1, probe.ndim))})
            summary = getattr(g, random.choice(["ReduceMean", "ReduceMax"]))(x, axes=axes)
            return g.Sub(*[x, summary][:: random.choice([1, -1])]), shape
        case 6:
            return g.Concat(x, g.Tanh(x), axis=axis), np.concatenate([probe, probe], axis).shape[1:]
        case 7:
            return g.linear(x, shape[-1], 3), (*shape[:-1], 3)
        case 8:
            return g.Softmax(x, axis=axis), shape
        case 9:
            indices = random.integers(0, length, 3)
            return g.Gather(x, indices, axis=axis), probe.take(indices, axis).shape[1:]
        case 10:
            new = [1, *(3 if n == 1 else n for n in shape)]
            return g.Expand(x, new), tuple(new[1:])
    return g.gelu(g.Add(g.Mul(x, random.normal()), random.normal())), shape


@pytest.mark.parametrize("seed", range(40))
def test_random_chain(seed):
    g, x, shape = Graph(SHAPE, seed=seed), X, SHAPE
    for _ in range(8):
        x, shape = random_node(g, x, shape)
    assert_agrees(g, x)


def test_a_convnet_becomes_the_named_operations():
    g = Graph((3, 16, 16), 13)
    kinds = assert_agrees(g, convnet(g))
    assert all(kinds[name] == 1 for name in ("silu", "relu6", "hard_sigmoid", "hard_swish", "multiply", "dense"))
    assert kinds["scale_and_shift"] == 1 and kinds["remap"] == 1  # batch normalisation, and the pooling's padding


@pytest.mark.parametrize(("opset", "is_fused"), [(11, True), (17, False)])
def test_a_transformer_becomes_the_named_operations(opset, is_fused):
    g = Graph((3, 8, 12), opset)
    kinds = assert_agrees(g, transformer(g, is_fused=is_fused))
    del kinds["parameter"], kinds["constant"], kinds["reshape"], kinds["samples"]
    named = {"attention": 2, "normalize_maps": 5, "gelu": 2, "join_columns": 1, "convolve": 9, "dense": 1}
    assert kinds == named | {"scale_and_shift": 7, "add": 5, "broadcast": 2, "remap": 1}


def test_transposes_that_cancel_cost_nothing():
    g = Graph((8, 12, 3))
    assert assert_agrees(g, keras_net(g))["remap"] == 3  # two paddings, and the flattening of channels last


def test_paddings_become_one_step():
    g = Graph(SHAPE)
    padded = g.Pad(X, [0, 0, 1, 0, 0, 0, 2, 1])
    assert assert_agrees(g, g.conv(padded, 4, 2, pads=[0, 1, 0, 0]))["remap"] == 1


def test_keras_spells_hard_swish_with_a_clip():
    g = Graph(SHAPE)
    kinds = assert_agrees(g, g.Mul(X, g.Mul(g.Clip(g.Add(X, 3), 0, 6), 1 / 6)))
    assert set(kinds) == {"samples", "hard_swish", "reshape"}


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (lambda g: g.Sinh(g.LRN(g.Relu(g.Sinh(X)), size=3)), "operators that ebl lacks: LRN, Sinh."),
        (lambda g: g.DequantizeLinear(X, 1), "quantised"),
        (lambda g: g.Relu(X, slope=2), "cannot honour slope"),
        (lambda g: g.MaxPool(X, kernel_shape=[2, 2], dilations=[2, 2]), "cannot honour dilations"),
        (lambda g: g.Cast(g.MaxPool(X, kernel_shape=[2, 2], outputs=2)[1], to=1), "only its first output"),
        (lambda g: g.Resize(X, "", floats(1, 1, 0.5, 0.5), mode="linear", antialias=1), "antialias = 1"),
        (lambda g: g.ConvTranspose(X, g.w(4, 1, 2, 2), output_shape=[7, 8]), "output_shape"),
        (lambda g: g.BatchNormalization(X, *[g.w(4)] * 4, training_mode=1), "training_mode"),
        (lambda g: g.Attention(X, X, X, g.w(6, 6)), "4 inputs"),
        (lambda g: g.Conv(X, X), "kernels to be constant"),
        (lambda g: g.conv(X, 3, 2), "do not fit 4 maps"),
        (lambda g: g.conv(X, 4, 2, 9), "does not fit"),
        (lambda g: g.conv(X, 4, 2, strides=[0, 1]), "out of range"),
        (lambda g: g.MatMul(X, np.full((7, 2), np.nan, np.float32)), "NaN"),
        (lambda g: g.Cast(X, to=7), "cannot round"),
        (lambda g: g.Relu("nothing"), "nothing before it computes"),
        (lambda g: g.Relu(g.w(3)), "does not depend on the input"),
        (lambda g: g.Add(X, g.ConstantOfShape([1 << 40])), "over the limit"),
        (lambda g: g.Add(X, g.Range(0, 1e15, 1)), "over the limit"),
        (lambda g: g.Pad(X, [0, 0, 0, 1 << 40, 0, 0, 0, 0]), "over the limit"),
        (lambda g: g.Tile(X, [1, 1, 1 << 20, 1 << 20]), "over the limit"),
    ],
)
def test_refusals(case, message):
    g, y = graph_of(case)
    with pytest.raises(InputError, match=message):
        imported(g.save(y))


@pytest.mark.parametrize(
    "step",
    [
        {"op": "eval", "inputs": [0]},
        {"op": "relu", "inputs": [2]},
        {"op": "relu", "inputs": [1]},
        {"op": "relu", "inputs": [0], "options": {"slope": 1}},
        {"op": "scale", "inputs": [0, 1]},
        {"op": "convolve", "inputs": [0, 0]},
        {"op": "part", "inputs": [0], "options": {"start": 168, "shape": [1, 1, 1]}},
        {"op": "reshape", "inputs": [0], "options": {"shape": [5, 5, 5]}},
        {"op": "max_pool", "inputs": [0], "options": {"window": [9, 9], "stride": [1, 1]}},
        {"op": "weights", "options": {"shape": [1 << 20] * 3}},
        {"op": "join", "options": {"shape": [1, 1, 1]}},
    ],
    ids=str,
)
def test_stored_steps_are_checked(step):
    layer = {"imported": {"steps": [{"op": "weights", "options": {"shape": [3, 1, 1]}}, step]}}
    with pytest.raises(InputError, match="step 2"):
        Recipe.model_validate({"layers": [layer], "energy": "rbf"}).model(described(SHAPE))


def test_the_manual_lists_every_operator():
    page = (ROOT / "docs/onnx.md").read_text("utf-8")
    assert not [name for name in OPERATORS if f"`{name.rpartition('.')[2]}`" not in page]
