"""The blocks of sums fit the registers of the processor that the tests run on. `.ci/aarch64` runs them for NEON."""

import re

import llvmlite.binding as llvm
import pytest

from eblcli.engine import kernels
from eblcli.engine.connectivity import Dense
from eblcli.engine.kernels import blocks, dense, panels, routines
from eblcli.engine.plans import few_channels, packed
from eblcli.engine.plans.convolution import Geometry

FEW = 0.05
MULTIPLY_ADD = re.compile(r"\b(vfmadd|fmla)")
VECTOR_TO_STACK = re.compile(r"vmov\w+\s+%[yz]mm\d+, -?\d*\(%r[sb]p\)|\bst(r|ur|p)\s+q\d+.*\[(sp|x29)")


def spills(routine, *sizes):
    """Returns the vectors that are stored on the stack among the multiply-adds, for each of these."""
    sources = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(routines, "_load", lambda name, source: sources.append(source()))
        routine.__wrapped__(*sizes)
    assembly = routines._target()[0].emit_assembly(llvm.parse_assembly(sources[0]))
    stretches = [text for text in re.split(r"^\.LBB", assembly, flags=re.MULTILINE) if MULTIPLY_ADD.search(text)]
    if not stretches:
        pytest.skip("this processor has no fused multiply-add")
    text = "".join(stretches)
    return len(VECTOR_TO_STACK.findall(text)) / len(MULTIPLY_ADD.findall(text))


@pytest.mark.parametrize("taps", [1, 3, 5])
@pytest.mark.parametrize("maps", [1, 2, 3, 4])
def test_the_largest_blocks_of_a_convolution(maps, taps):
    positions = blocks.max_positions(maps, taps, False)
    assert spills(blocks.convolve, maps, positions, taps, 1, False, True) < FEW
    assert spills(panels.convolve_at_points, maps, 8, positions, tuple(range(taps)), 100, 100, taps) < FEW
    if (positions := blocks.max_positions(maps, taps, True)) > 0:
        assert spills(blocks.convolve, maps, positions, taps, 1, True, False) < FEW


@pytest.mark.parametrize("taps", [3, 4, 5])
def test_the_largest_blocks_of_its_gradient(taps):
    maps = blocks.max_correlated_maps(taps)
    assert spills(blocks.correlate, maps, 1, 8, 0, tuple(range(taps)), True) < FEW
    maps = min(maps, -(-few_channels.MIN_SUMS // taps))
    assert spills(panels.correlate_at_points, maps, 8, 12, (tuple(range(taps)),), 100, taps) < FEW


def test_the_blocks_of_matrix_products():
    assert spills(blocks.matrix, 12, 100, 1, 1) < FEW
    assert spills(blocks.outer, dense.OUTER_ROWS, dense.OUTER_COLUMNS, 1) < FEW


@pytest.mark.parametrize("plan", [packed.forward, packed.input_gradient, packed.weight_gradient])
@pytest.mark.parametrize(("outputs", "inputs", "side"), [(240, 240, 5), (96, 64, 4), (64, 16, 3)])
def test_the_blocks_of_packed_products(plan, outputs, inputs, side):
    sizes = plan(Geometry(Dense(inputs, outputs), inputs, (1, 1), (1, 1), side, side), 1)
    assert spills(kernels.packed.multiply, sizes.block_rows, sizes.block_columns, sizes) < FEW


def test_a_block_that_is_too_large_spills():
    assert spills(blocks.convolve, 4, 2 * blocks.max_positions(4, 3, False), 3, 1, False, True) > FEW
