"""Inner loops that are written in LLVM IR for given sizes. Each compiles in milliseconds, and is kept on disk."""

import functools
import hashlib
import json
from collections.abc import Callable, Sequence
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types
from numba.core.registry import cpu_target

from . import store
from .processor import FEATURES
from .vectors import FLOAT, INT32, INT64, REGISTER, call, operation

VECTORS, FLOATS, INTS = REGISTER.as_pointer(), FLOAT.as_pointer(), INT64.as_pointer()
Values = Sequence[ir.Value]


def routine(*kinds: ir.Type) -> Callable[[Callable[..., None]], Callable[..., int]]:
    """Turns `emit(builder, arguments, *sizes)` into a function from the sizes to the address of their code."""

    def define(emit: Callable[..., None]) -> Callable[..., int]:
        def source(name: str, sizes: Sequence[Any]) -> str:
            function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), kinds), name)
            function.attributes.add("nounwind")
            builder = ir.IRBuilder(function.append_basic_block())
            emit(builder, function.args, *sizes)
            builder.ret_void()
            return str(function.module)

        @functools.cache
        @functools.wraps(emit)
        def address(*sizes: Any) -> int:
            text = json.dumps(sizes, default=int)
            name = f"{emit.__name__}_{hashlib.sha256(text.encode()).hexdigest()[:16]}"
            found = _load(name, lambda: source(name, json.loads(text)))
            ROUTINE_SIZES[found] = sizes
            return found

        return address

    return define


ROUTINE_SIZES: dict[int, tuple[Any, ...]] = {}  # for which the routine at each address was written


@functools.cache
def _target() -> tuple[Any, Any]:
    """A compiler for the processor that Numba compiles for, and a loader."""
    cpu_target.target_context.codegen()  # starts LLVM
    cpu, target = numba.config.CPU_NAME or llvm.get_host_cpu_name(), llvm.Target.from_triple(llvm.get_process_triple())
    compiler, machine = (target.create_target_machine(cpu, FEATURES, opt=2, jit=True) for _ in range(2))
    return compiler, llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)


def _load(name: str, source: Callable[[], str]) -> int:
    compiler, loader = _target()
    if not (code := store.load(f"{name}.o")):
        code = compiler.emit_object(llvm.parse_assembly(source()))
        store.save(f"{name}.o", code)
    loader.add_object_file(llvm.ObjectFileRef.from_data(code))
    loader.finalize_object()
    return loader.get_function_address(name)


@operation(types.void)
def call_routine(builder: ir.IRBuilder, address: ir.Value, *arguments: ir.Value) -> None:
    kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    builder.call(builder.inttoptr(address, kind.as_pointer()), arguments)


def at(builder: ir.IRBuilder, pointer: ir.Value, offset: ir.Value | int) -> ir.Value:
    return builder.gep(pointer, [INT64(offset) if isinstance(offset, int) else offset])


def load(builder: ir.IRBuilder, pointer: ir.Value, offset: ir.Value | int = 0) -> ir.Value:
    return builder.load(at(builder, pointer, offset))


def as_run(builder: ir.IRBuilder, pointer: ir.Value, floats: int) -> ir.Value:
    """A pointer to so many floats as one value, which must be loaded and stored with align=4."""
    return builder.bitcast(pointer, ir.VectorType(FLOAT, floats).as_pointer())


def multiply_add(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, total: ir.Value) -> ir.Value:
    return call(builder, f"llvm.fmuladd.v{a.type.count}f32", a.type, a, b, total)


def prefetch(builder: ir.IRBuilder, pointer: ir.Value) -> None:
    """Into the second-level cache. No address is wrong for it."""
    call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, *map(INT32, (0, 2, 1)))


def repeated(
    builder: ir.IRBuilder, count: ir.Value, start: Values, step: Callable[..., Values], may_be_none: bool = True
) -> list[ir.Value]:
    """Emits a loop that applies `step` to some values `count` times, and returns their last state."""
    before, body, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
    if may_be_none:
        builder.cbranch(builder.icmp_signed(">", count, INT64(0)), body, after)
    else:
        builder.branch(body)
    builder.position_at_end(body)
    first = [count, *start]
    left, *values = inside = [builder.phi(value.type) for value in first]
    changed = step(*values)
    following, last = [builder.sub(left, INT64(1)), *changed], builder.block
    builder.cbranch(builder.icmp_signed(">", following[0], INT64(0)), body, after)
    builder.position_at_end(after)
    outside = [builder.phi(value.type) for value in first] if may_be_none else following
    for phis in [inside, outside] if may_be_none else [inside]:
        for phi, old, new in zip(phis, first, following, strict=True):
            phi.add_incoming(old, before)
            phi.add_incoming(new, last)
    return outside[1:]
