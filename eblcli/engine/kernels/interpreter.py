"""The loop that every thread runs, without Python: prepare the weights, run the tiles, and reduce the gradients."""

import ctypes
import sys

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .jit import Kernel, helper
from .processor import IS_X86
from .vectors import INT32, INT64, LANES, REGISTER, Ints, call, every, operation

ARGUMENTS = 16
# The kernel; its units; the most threads worth using, or ~ its own thread; a space and a number for each argument.
ROW = 3 + 2 * ARGUMENTS
CONTROL = 0  # in place of a kernel: a jump, or if it is for no threads a barrier
# In place of a kernel: the next rows take turns. Its arguments are their number, and their pieces, or 0 for any.
CHAIN, LINKS, GIVEN_PIECES = 1, 4, 6
TILES, CARRIES, ENDS, SCHEDULE = range(4)  # a round: its tiles; adds to an earlier round's sum; ends a batch
SIGNAL = 16  # integers from one barrier's counter to the next, so that they share no cache line
TICKETS = 8  # from a barrier's counter to the one that deals out work among the same threads
PIECES = 4  # of a long step, for each thread that shares it
SPINS = 300  # before a waiting thread offers its core to others

_FLUSH_DENORMALS = 0x8040
if sys.platform == "win32":
    YIELD = ctypes.cast(ctypes.windll.kernel32.SwitchToThread, ctypes.c_void_p).value
else:
    YIELD = ctypes.cast(ctypes.CDLL(None).sched_yield, ctypes.c_void_p).value


@operation(types.void)
def call_step(builder: ir.IRBuilder, row: ir.Value, first: ir.Value, last: ir.Value, *where: ir.Value) -> None:
    """Every kernel is called with all ARGUMENTS words. C's calling conventions let it ignore those it lacks."""
    spaces, *moves = where

    def word(table: ir.Value, index: int) -> ir.Value:
        return builder.load(builder.gep(table, [INT64(index)]))

    arguments = [first, last]
    for index in range(3, ROW, 2):
        space = builder.gep(spaces, [builder.mul(word(row, index), INT64(4))])
        value = builder.add(word(row, index + 1), word(space, 0))
        for column, move in enumerate(moves, 1):
            value = builder.add(value, builder.mul(move, word(space, column)))
        arguments.append(value)
    kind = ir.FunctionType(ir.VoidType(), [INT64] * len(arguments))
    builder.call(builder.inttoptr(word(row, 0), kind.as_pointer()), arguments)


@operation(types.boolean)
def any_positive(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    values = builder.load(builder.inttoptr(address, REGISTER.as_pointer()))
    lanes = builder.bitcast(builder.fcmp_ordered(">", values, every(0)), ir.IntType(LANES))
    return builder.icmp_unsigned("!=", lanes, lanes.type(0))


@operation(types.int64)
def arrive(builder: ir.IRBuilder, counter: ir.Value) -> ir.Value:
    return builder.atomic_rmw("add", counter, INT64(1), "acq_rel")


@operation(types.int64)
def observe(builder: ir.IRBuilder, counter: ir.Value) -> ir.Value:
    return builder.load_atomic(counter, "acquire", 8)


@operation(types.void)
def pause(builder: ir.IRBuilder) -> None:
    if IS_X86:
        call(builder, "llvm.x86.sse2.pause", ir.VoidType())


@operation(types.void)
def call_address(builder: ir.IRBuilder, address: ir.Value) -> None:
    builder.call(builder.inttoptr(address, ir.FunctionType(INT32, []).as_pointer()), [])


@operation(types.int64)
def float_mode(builder: ir.IRBuilder) -> ir.Value:
    mode = cgutils.alloca_once_value(builder, INT32(0))
    if IS_X86:  # other processors handle denormals at full speed
        call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), builder.bitcast(mode, cgutils.voidptr_t))
    return builder.zext(builder.load(mode), INT64)


@operation(types.void)
def set_float_mode(builder: ir.IRBuilder, value: ir.Value) -> None:
    if IS_X86:
        mode = cgutils.alloca_once_value(builder, builder.trunc(value, INT32))
        call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), builder.bitcast(mode, cgutils.voidptr_t))


@helper
def barrier(counter: Ints, parties: int, stop: Ints, yield_core: int) -> None:
    if parties > 1:
        everyone, spins = (arrive(counter) // parties + 1) * parties, 0
        while observe(counter) < everyone and not observe(stop):
            spins += 1
            if spins < SPINS:
                pause()
            else:
                call_address(yield_core)


@helper
def run_share(row: Ints, member: int, members: int, spaces: Ints, group: int, slot: int, round_number: int) -> None:
    units, parts = row[1], min(row[2], members)
    if parts < 0:  # the whole step is one thread's
        member, parts = int(member != ~parts % members), 1
    if member < parts:
        first, last = (0, units) if parts == 1 else (units * member // parts, units * (member + 1) // parts)
        call_step(row, first, last, spaces, group, slot, round_number)


@helper
def run_chain(
    row: Ints, members: int, tickets: Ints, used: int, spaces: Ints, group: int, slot: int, round_number: int
) -> int:
    """Each piece goes to the first member that is free. Returns how many `tickets` all of them have `used` then."""
    links, pieces = row[LINKS], row[GIVEN_PIECES] or min(row[1], PIECES * members if members > 1 else 1)
    piece = arrive(tickets) - used
    while 0 <= piece < pieces:
        for link in range(1, links + 1):
            units = row[link * ROW + 1]
            first, last = units * piece // pieces, units * (piece + 1) // pieces
            call_step(row + link * ROW, first, last, spaces, group, slot, round_number)
        piece = arrive(tickets) - used
    return used + pieces + members  # each member has also drawn one that was too late


@helper
def run_together(
    program: Ints,
    steps: int,
    thread: int,
    threads: int,
    spaces: Ints,
    round_number: int,
    signals: Ints,
    yield_core: int,
) -> None:
    for step in range(steps):
        if program[step * ROW] == CONTROL:
            barrier(signals + SIGNAL, threads, signals, yield_core)
        run_share(program + step * ROW, thread, threads, spaces, 0, 0, round_number)
    barrier(signals + SIGNAL, threads, signals, yield_core)


@helper
def next_barrier(program: Ints, step: int, steps: int) -> int:
    while step < steps and (program[step * ROW] != CONTROL or program[step * ROW + 2]):
        step += 1
    return step


@helper
def jumps(row: Ints, spaces: Ints, group: int, slot: int) -> bool:
    space = spaces + 4 * row[3]
    return any_positive(space[0] + group * space[1] + slot * space[2] + row[4])


@Kernel
def run(
    thread: int,
    threads: int,
    groups: int,
    preparing_program: Ints,
    preparing_steps: int,
    tile_program: Ints,
    tile_steps: int,
    reduction_program: Ints,
    reduction_steps: int,
    spaces: Ints,
    space_count: int,
    schedule: Ints,
    rounds: int,
    signals: Ints,
    yield_core: int,
) -> None:
    """A group of threads takes one tile at a time, and its members share the large steps. `signals[0]` stops all.

    Tiles and the pieces of long steps go to whoever is free, so that a slow or busy core holds up no other.
    """
    group, member = thread % groups, thread // groups
    members = (threads - group + groups - 1) // groups
    callers_mode = float_mode()
    set_float_mode(callers_mode | _FLUSH_DENORMALS)
    was_shared, own_signals, used_by_all, used_by_group = False, signals + (2 + group) * SIGNAL, 0, 0
    deals_tiles = threads == groups and (reduction_steps > 0 or rounds == 1)  # rounds must not overlap
    for round_number in range(rounds):
        if preparing_steps and not schedule[round_number * SCHEDULE + CARRIES]:
            run_together(preparing_program, preparing_steps, thread, threads, spaces, round_number, signals, yield_core)
        start, tiles = 0, schedule[round_number * SCHEDULE + TILES]
        while start <= tile_steps:  # once for each stretch between barriers
            stop, slot = next_barrier(tile_program, start, tile_steps), group
            while 0 <= slot < tiles and not observe(signals):
                step = start
                while step < stop:
                    row, step = tile_program + step * ROW, step + 1
                    if was_shared or row[2] > 1:
                        barrier(own_signals, members, signals, yield_core)
                    was_shared = row[2] > 1
                    if row[0] == CHAIN:
                        tickets = own_signals + TICKETS
                        used_by_group = run_chain(
                            row, members, tickets, used_by_group, spaces, group, slot, round_number
                        )
                        step += row[LINKS]
                    elif row[0] != CONTROL:
                        run_share(row, member, members, spaces, group, slot, round_number)
                    elif jumps(row, spaces, group, slot) and not observe(signals):
                        step = row[1]
                slot = groups + (arrive(signals + SIGNAL + TICKETS) - used_by_all if deals_tiles else slot)
            used_by_all += tiles  # one is drawn after each tile
            if reduction_steps or stop - start < tile_steps:
                barrier(signals + SIGNAL, threads, signals, yield_core)
            start = stop + 1
        if reduction_steps:
            run_together(reduction_program, reduction_steps, thread, threads, spaces, round_number, signals, yield_core)
        if observe(signals):
            break
    set_float_mode(callers_mode)
