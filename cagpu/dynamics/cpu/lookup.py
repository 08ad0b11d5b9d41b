"""A rule applied to a vector of cells: the only code that differs between instruction sets.

A window is a byte that holds two rows of three cells: the upper row in bits 5 to 3 and the lower in bits 2
to 0, each from left to right. For each of its two centre cells it selects a byte of a 64-byte table, and the
adjoining row of the window above or below selects the bit. Without a vector instruction for that, one scalar
lookup a lane serves both cells.
"""

from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from cagpu.dynamics.cpu.simd import (
    BYTE,
    INT,
    ISA,
    LANES,
    VECTOR,
    WORD,
    Bytes,
    Cursor,
    call,
    full,
    pointer,
    shift_left,
    splat,
)

UPPER_ROW, LOWER_ROW, COLUMN = 0o70, 0o07, 0o11  # bits of a window; the column is its last
# Where each vector table starts. Even the constants are data: LLVM would fetch a literal anew at every use.
_UPPER, _LOWER, _ROW_ABOVE, _ROW_BELOW, _ONES, _END = range(0, 6 * 64, 64)
_SCALAR = ISA == "portable"
TABLE_BYTES = 2 * 4096 if _SCALAR else _END
_KEPT = 0o366 if ISA == "vbmi" else 0o066  # VBMI ignores an index's top two bits, which saves an instruction


def _selectors(place: int) -> np.ndarray:
    """For each bit of a byte, the operand that selects it: a mask, or with VBMI a factor.

    A product in GF(2^8) is linear in the bits of the byte, so one factor takes the wanted bit to `place`.
    """
    if ISA != "vbmi":
        return 1 << np.arange(8)
    # For each factor: its product with a bit, and all the bits that it takes to `place`.
    product, reaching = np.arange(256), np.zeros(256, np.int64)
    for bit in range(8):
        reaching |= (product >> place & 1) << bit
        product = product << 1 ^ (product >> 7) * 0x11B
    return np.argsort(reaching)[1 << np.arange(8)]


_FOR_UPPER, _FOR_LOWER = _selectors(3), _selectors(0)


@njit(nogil=True)
def fill_tables(rule: np.ndarray, tables: np.ndarray) -> None:
    """Lay `rule` [512] out for `successors`."""
    for window in range(64):
        upper = lower = 0
        for row in range(8):
            upper |= rule[_mirrored(row << 6 | window)] << row
            lower |= rule[_mirrored(window << 3 | row)] << row
        if _SCALAR:
            for rows in range(64):
                tables[window << 7 | rows << 1] = (upper >> rows % 8 & 1) << 3 | lower >> rows // 8 & 1
        else:
            tables[_UPPER + window], tables[_LOWER + window], tables[_ONES + window] = upper, lower, 1
            tables[_ROW_ABOVE + window] = _FOR_UPPER[window % 8]
            tables[_ROW_BELOW + window] = _FOR_LOWER[window // 8]


@njit(nogil=True)
def _mirrored(rows: int) -> int:
    """A rule numbers each row from its lowest bit, and a window from its highest."""
    return (rows & 0o111) << 2 | rows & 0o222 | (rows & 0o444) >> 2


@njit(nogil=True)
def slide(window: Any, column: Any) -> Any:
    """`window` moved one cell to the right, where it takes in bits 3 and 0 of `column`."""
    return (window + window) & full(_KEPT) | column & full(COLUMN)


@intrinsic
def hold(_: Any, tables: Any) -> Any:
    """`tables` for `successors`. Vector tables are copied where no store can reach, to stay in registers."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        source = pointer(context, builder, tables, args[0], BYTE, INT(0))
        if _SCALAR:
            return source
        copy = builder.bitcast(cgutils.alloca_once(builder, ir.ArrayType(BYTE, _END)), BYTE.as_pointer())
        cgutils.raw_memcpy(builder, copy, source, INT(_END), 1)
        return copy

    return types.CPointer(types.uint8)(tables), emit


@intrinsic
def successors(_: Any, tables: Any, above: Any, here: Any, below: Any) -> Any:
    """The next states of the centre cells of the window `here`, in bits 3 and 0. Other bits are arbitrary."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return (_scalar_successors if _SCALAR else _vector_successors)(builder, *args)

    return Bytes(tables, Bytes, Bytes, Bytes), emit


@intrinsic
def permute(_: Any, cursor: Any, lanes: Any) -> Any:
    """The `lanes` of the vector at `cursor`."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return _look_up(builder, builder.bitcast(args[0], BYTE.as_pointer()), 0, LANES, args[1])

    return Bytes(Cursor, Bytes), emit


def _vector_successors(builder: Any, tables: Any, above: Any, here: Any, below: Any) -> Any:
    look_up = partial(_look_up, builder, tables)
    upper, lower = look_up(_UPPER, 64, here), look_up(_LOWER, 64, here)
    if ISA == "avx2":  # one shuffle of 16 entries serves, as the table for the row above repeats after eight
        sides = look_up(_ROW_ABOVE, 16, above), look_up(_ROW_ABOVE, 16, builder.lshr(below, splat(3)))
    else:
        sides = look_up(_ROW_ABOVE, 64, above), look_up(_ROW_BELOW, 64, below)
    cells, ones = zip((upper, lower), sides, strict=True), _read(builder, tables, _ONES, LANES)
    if ISA == "vbmi":
        upper, lower = (call(builder, "llvm.x86.vgf2p8mulb.512", *cell) for cell in cells)
        return builder.xor(upper, builder.and_(builder.xor(upper, lower), ones))
    upper, lower = (call(builder, f"llvm.umin.v{LANES}i8", builder.and_(*cell), ones) for cell in cells)
    return builder.or_(shift_left(builder, upper, 3), lower)


def _scalar_successors(builder: Any, tables: Any, above: Any, here: Any, below: Any) -> Any:
    words = ir.VectorType(WORD, LANES)
    rows = builder.or_(builder.and_(above, splat(LOWER_ROW)), builder.and_(below, splat(UPPER_ROW)))
    index = builder.or_(builder.shl(builder.zext(here, words), words([6] * LANES)), builder.zext(rows, words))
    return _gather(builder, builder.bitcast(tables, WORD.as_pointer()), index)


def _look_up(builder: Any, tables: Any, start: int, size: int, index: Any) -> Any:
    """`tables[start + index]` in each lane, from a table of `size` entries."""
    if ISA == "vbmi":
        return call(builder, "llvm.x86.avx512.permvar.qi.512", _read(builder, tables, start, size), index)
    if ISA == "neon":
        parts = [_read(builder, tables, start + offset, 16) for offset in range(0, size, 16)]
        return call(builder, f"llvm.aarch64.neon.tbl{len(parts)}.v16i8", *parts, index)
    if ISA == "portable":
        return _gather(builder, builder.gep(tables, [INT(start)]), index)
    # AVX2 looks up 16 entries at a time, in each half of a vector, and blends by each byte's top bit.
    if size == 16:
        part = _read(builder, tables, start, 16)
        twice = builder.shuffle_vector(part, part, ir.VectorType(INT, 32)(list(range(16)) * 2))
        return call(builder, "llvm.x86.avx2.pshuf.b", twice, index)
    half = size // 2
    low, high = (_look_up(builder, tables, start + offset, half, index) for offset in (0, half))
    in_high = shift_left(builder, index, 8 - half.bit_length())
    return call(builder, "llvm.x86.avx2.pblendvb", low, high, in_high)


def _gather(builder: Any, entries: Any, index: Any) -> Any:
    """The low byte of `entries[index]` in each lane, one at a time. Entries are as wide as the indices."""
    # Through memory, which hands out scalars faster than a vector register does. The fence keeps it so.
    spill = cgutils.alloca_once(builder, index.type)
    builder.store(index, spill)
    builder.asm(ir.FunctionType(ir.VoidType(), [spill.type]), "", "r,~{memory}", [spill], side_effect=True)
    spill, found = builder.bitcast(spill, entries.type), index.type(ir.Undefined)
    for lane in map(INT, range(LANES)):
        entry = builder.zext(builder.load(builder.gep(spill, [lane])), INT)
        found = builder.insert_element(found, builder.load(builder.gep(entries, [entry])), lane)
    return builder.trunc(found, VECTOR) if index.type != VECTOR else found


def _read(builder: Any, tables: Any, start: int, size: int) -> Any:
    address = builder.bitcast(builder.gep(tables, [INT(start)]), ir.VectorType(BYTE, size).as_pointer())
    return builder.load(address, align=1)
