"""What Numba lacks: a value that is one SIMD register, and pointers that can be added to.

Kernels do arithmetic on vectors with the usual operators, and a plain number stands for itself in every lane.
"""

import operator
from collections.abc import Callable
from typing import Annotated, Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .processor import LANES

FLOAT, INT32, INT64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
REGISTER, INTEGERS = ir.VectorType(FLOAT, LANES), ir.VectorType(INT32, LANES)


class Register(types.Type):
    pass


class Pointer(types.CPointer):
    pass


vector, mask = Register("vector"), Register("mask")
register_model(Pointer)(models.PointerModel)


@register_model(Register)
class _RegisterModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Register) -> None:
        super().__init__(manager, kind, REGISTER if kind == vector else ir.VectorType(ir.IntType(1), LANES))


Vector = Any
Vectors = Annotated[Any, Pointer(vector), 4 * LANES]  # aligned. The number is the size of an element
Floats = Annotated[Any, Pointer(types.float32), 4]
Ints = Annotated[Any, Pointer(types.int64), 8]
Indices = Annotated[Any, Pointer(types.int32), 4]
Bytes = Annotated[Any, Pointer(types.uint8), 1]


# Helpers for writing LLVM IR.


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def shuffle(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, lanes: list[int]) -> ir.Value:
    return builder.shuffle_vector(a, b, ir.VectorType(INT32, len(lanes))([INT32(lane) for lane in lanes]))


def broadcast(builder: ir.IRBuilder, scalar: ir.Value) -> ir.Value:
    one = builder.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, INT32(0))
    return shuffle(builder, one, one, [0] * LANES)


def every(value: float) -> ir.Value:
    return REGISTER([FLOAT(value)] * LANES)


def every_lane(value: int) -> ir.Value:
    return INTEGERS([INT32(value)] * LANES)


def keep_order(builder: ir.IRBuilder) -> None:
    """No load or store crosses this. LLVM would bring neighbouring loads together, and then run out of registers."""
    builder.asm(ir.FunctionType(ir.VoidType(), []), "", "~{memory}", [], side_effect=True)


def operation(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Makes `emit(builder, *values)` callable from kernels. Plain numbers arrive as 64-bit integers or floats."""

    def define(emit: Callable[..., Any]) -> Any:
        def lower(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> Any:
            value = emit(builder, *cgutils.unpack_tuple(builder, values[0]))
            return context.get_dummy_value() if value is None else value

        def typer(_: Any, *kinds: Any) -> Any:
            widened = [types.int64 if isinstance(kind, types.Integer) else kind for kind in kinds]
            return result(types.StarArgTuple.from_types(widened)), lower

        typer.__name__, typer.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(typer)

    return define


def _as_register(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    if isinstance(value.type, ir.VectorType):
        return value
    if isinstance(value.type, ir.IntType):
        return broadcast(builder, builder.sitofp(value, FLOAT))
    return broadcast(builder, builder.fptrunc(value, FLOAT))


# Operators.


def _define_operator(function: Any, result: Register, emit: Callable[..., ir.Value]) -> None:
    @type_callable(function)
    def typer(_: Any) -> Any:
        return lambda a, b: result if vector in (a, b) else None

    def lower(_: Any, builder: ir.IRBuilder, __: Any, values: Any) -> ir.Value:
        return emit(builder, *(_as_register(builder, value) for value in values))

    for kinds in ((Register, Register), (Register, types.Number), (types.Number, Register)):
        lower_builtin(function, *kinds)(lower)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _function in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        _define_operator(
            _function, vector, lambda b, x, y, name=_instruction: getattr(b, name)(x, y, flags=["contract"])
        )
for _function, _sign in {operator.lt: "<", operator.gt: ">", operator.eq: "=="}.items():
    _define_operator(_function, mask, lambda b, x, y, sign=_sign: b.fcmp_ordered(sign, x, y))


@type_callable(operator.add)
def _type_pointer_sum(_: Any) -> Any:
    return lambda a, b: a(a, types.int64) if isinstance(a, Pointer) and isinstance(b, types.Integer) else None


@lower_builtin(operator.add, Pointer, types.Integer)
def _lower_pointer_sum(_: Any, builder: ir.IRBuilder, __: Any, values: Any) -> ir.Value:
    return builder.gep(values[0], [values[1]])


# Functions of vectors.


@operation(vector)
def splat(builder: ir.IRBuilder, number: ir.Value) -> ir.Value:
    return _as_register(builder, number)


@operation(vector)
def where(builder: ir.IRBuilder, condition: ir.Value, yes: ir.Value, no: ir.Value) -> ir.Value:
    return builder.select(condition, _as_register(builder, yes), _as_register(builder, no))


def _from_llvm(name: str) -> Any:
    return operation(vector)(lambda builder, *values: call(builder, f"llvm.{name}.v{LANES}f32", REGISTER, *values))


magnitude, with_sign_of, square_root = map(_from_llvm, ["fabs", "copysign", "sqrt"])
nearest, floor, sine, cosine = map(_from_llvm, ["rint", "floor", "sin", "cos"])


@operation(vector)
def power_of_two(builder: ir.IRBuilder, exponent: ir.Value) -> ir.Value:
    """For whole exponents from −126 to 127. Adding 2²³ puts the integer in the low bits of the float."""
    bits = builder.bitcast(builder.fadd(exponent, every(2**23 + 127)), INTEGERS)
    return builder.bitcast(builder.shl(bits, every_lane(23)), REGISTER)


@operation(vector)
def exponent_of(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """floor(log₂ x), for positive x."""
    biased = builder.lshr(builder.bitcast(x, INTEGERS), every_lane(23))
    return builder.sitofp(builder.sub(biased, every_lane(127)), REGISTER)


@operation(vector)
def uniform(builder: ir.IRBuilder, keys: ir.Value, counter: ir.Value) -> ir.Value:
    """A number in [0, 1) that depends only on each lane's 32-bit key and on the counter."""

    def scramble(bits: ir.Value) -> ir.Value:  # the finaliser of MurmurHash3
        for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
            bits = builder.mul(builder.xor(bits, builder.lshr(bits, every_lane(shift))), every_lane(factor))
        return bits

    scattered = builder.mul(builder.trunc(counter, INT32), INT32(0x9E3779B1))
    key = builder.bitcast(keys, INTEGERS)
    bits = scramble(builder.xor(scramble(builder.add(key, broadcast(builder, scattered))), key))
    return builder.fmul(builder.sitofp(builder.lshr(bits, every_lane(8)), REGISTER), every(2**-24))


@operation(types.float32)
def lane_sum(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    half = LANES // 2
    while half:
        x = builder.fadd(x, shuffle(builder, x, x, [lane ^ half for lane in range(LANES)]))
        half //= 2
    return builder.extract_element(x, INT32(0))


# Memory.


@operation(Pointer(types.float32))
def as_floats(builder: ir.IRBuilder, pointer: ir.Value) -> ir.Value:
    return builder.bitcast(pointer, FLOAT.as_pointer())


def _local(kind: types.Type, element: ir.Type, count: int) -> Any:
    """An array on the stack."""

    def emit(builder: ir.IRBuilder) -> ir.Value:
        with builder.goto_entry_block():
            array = builder.alloca(ir.ArrayType(element, count))
        return builder.gep(array, [INT32(0), INT32(0)])

    return operation(Pointer(kind))(emit)


PANEL = (18 << 10) // (4 * LANES)  # vectors that can be counted on to stay in the first-level cache
local_vectors, local_panel = _local(vector, REGISTER, LANES), _local(vector, REGISTER, PANEL)
SUMS_ON_THE_STACK = 4096
local_sums = _local(vector, REGISTER, SUMS_ON_THE_STACK)
LISTED = 160 * LANES
local_list, local_counts = _local(types.int32, INT32, 2 * LISTED), _local(types.int64, INT64, LANES)


@operation(types.void)
def store_past_caches(builder: ir.IRBuilder, pointer: ir.Value, value: ir.Value) -> None:
    """Other threads see it after this one's next atomic operation."""
    keep_order(builder)  # or LLVM merges it with a plain store in another branch
    builder.store(value, pointer, align=4 * LANES).set_metadata("nontemporal", builder.module.add_metadata([INT32(1)]))
    keep_order(builder)


@operation(vector)
def load_run(builder: ir.IRBuilder, pointer: ir.Value) -> ir.Value:
    """LANES consecutive floats or bytes, from any address."""
    kind = ir.VectorType(pointer.type.pointee, LANES)
    run = builder.load(builder.bitcast(pointer, kind.as_pointer()), align=1)
    return run if kind == REGISTER else builder.uitofp(run, REGISTER)


@operation(types.void)
def store_run(builder: ir.IRBuilder, pointer: ir.Value, value: ir.Value) -> None:
    """The other way. Values for bytes are from 0 to 255, and are rounded down."""
    kind = ir.VectorType(pointer.type.pointee, LANES)
    run = value if kind == REGISTER else builder.trunc(builder.fptosi(value, INTEGERS), kind)
    builder.store(run, builder.bitcast(pointer, kind.as_pointer()), align=1)


@operation(vector)
def gather(builder: ir.IRBuilder, source: ir.Value, positions: ir.Value) -> ir.Value:
    """Lane i is lane i of source[positions[i]]. Plain loads, which beat the gather instruction on many processors."""
    floats, indices, result = (
        builder.bitcast(source, FLOAT.as_pointer()),
        builder.fptosi(positions, INTEGERS),
        REGISTER(None),
    )
    for lane in range(LANES):
        index = builder.mul(builder.zext(builder.extract_element(indices, INT32(lane)), INT64), INT64(LANES))
        value = builder.load(builder.gep(floats, [builder.add(index, INT64(lane))]))
        result = builder.insert_element(result, value, INT32(lane))
    return result


def _interleave(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, bit: int) -> tuple[ir.Value, ir.Value]:
    """One stage of a transpose: swaps the choice between a and b with one bit of the lane's number."""
    low = [LANES + (lane ^ bit) if lane & bit else lane for lane in range(LANES)]
    high = [LANES + lane if lane & bit else lane ^ bit for lane in range(LANES)]
    return shuffle(builder, a, b, low), shuffle(builder, a, b, high)


def transposed(builder: ir.IRBuilder, square: list[ir.Value]) -> list[ir.Value]:
    rows = list(square)
    for bit in (1 << stage for stage in range(LANES.bit_length() - 1)):
        for row in range(LANES):
            if not row & bit:
                rows[row], rows[row | bit] = _interleave(builder, rows[row], rows[row | bit], bit)
    return rows


@operation(types.void)
def transpose(builder: ir.IRBuilder, target: ir.Value, source: ir.Value) -> None:
    """Transposes a square of LANES vectors."""
    rows = [builder.load(builder.gep(source, [INT64(row)])) for row in range(LANES)]
    for row, value in enumerate(transposed(builder, rows)):
        builder.store(value, builder.gep(target, [INT64(row)]))


def lane_sums(builder: ir.IRBuilder, rows: list[ir.Value]) -> ir.Value:
    """Lane i of the result is the sum over the lanes of rows[i]. There are at most LANES rows."""
    quads = range(0, LANES, 4)  # these patterns are single instructions that need no table
    in_quads = [[[q + lane for q in quads for lane in (h, LANES + h, h + 1, LANES + h + 1)] for h in (0, 2)]]
    in_quads += [[[q + lane for q in quads for lane in (h, h + 1, LANES + h, LANES + h + 1)] for h in (0, 2)]]
    of_quads = [[q + lane for q in range(h, 2 * LANES, 8) for lane in range(4)] for h in (0, 4)]
    for halves in [*in_quads, *[of_quads] * (LANES // 8)]:
        pairs = zip(rows[::2], [*rows[1::2], rows[-1]], strict=False)
        rows = [builder.fadd(*(shuffle(builder, a, b, half) for half in halves)) for a, b in pairs]
    return rows[0]


@operation(vector)
def lane_sums_at(builder: ir.IRBuilder, source: ir.Value) -> ir.Value:
    """The same for a square of LANES vectors in memory."""
    return lane_sums(builder, [builder.load(builder.gep(source, [INT64(row)])) for row in range(LANES)])
