"""Vectors with one lane for each of several columns, written as portable LLVM.

A *band* is 16 float32 lanes, and a *sheet* is eight bands. Both support `+`, `-`, `*` and `/`. A
*line* is 64 byte codes. LLVM splits each into whatever registers the processor has.
"""

from typing import Any

from llvmlite import ir
from numba import types

from steadyforest.kernels.internals import cgutils
from steadyforest.kernels.simd import VectorType, intrinsic, pointer_to, splat, with_arithmetic

BAND, CUTS_IN_SHEET, LINE = 16, 8, 64
_SINGLE, _BYTE, _LANE, _WORD = ir.FloatType(), ir.IntType(8), ir.IntType(32), ir.IntType(64)
_CODES = ir.VectorType(_BYTE, BAND)

_band = with_arithmetic(VectorType("Band", ir.VectorType(_SINGLE, BAND)))
_sheet = with_arithmetic(VectorType("Sheet", ir.VectorType(_SINGLE, BAND * CUTS_IN_SHEET)))
_line = VectorType("Line", ir.VectorType(_BYTE, LINE))
_quarter = VectorType("Quarter", _CODES)


def _loader(kind: VectorType) -> Any:
    @intrinsic
    def load_vector(typing: Any, array: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(pointer_to(context, builder, signature, args, kind.llvm), align=1)

        return kind(array, types.int64), emit

    return load_vector


load_band, load_sheet, load_line, load_quarter = map(_loader, (_band, _sheet, _line, _quarter))


@intrinsic
def load_like(typing: Any, array: Any, index: Any, model: Any) -> Any:
    """Return the vector that starts at `array[index]`, of the same kind as `model`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(pointer_to(context, builder, signature, args, model.llvm), align=1)

    return model(array, types.int64, model), emit


@intrinsic
def put(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Store a vector from `array[index]` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], pointer_to(context, builder, signature, args, value.llvm), align=1)

    return types.void(array, types.int64, value), emit


@intrinsic
def filled(typing: Any, model: Any, value: Any) -> Any:
    """Return a vector of the same kind as `model`, with `value` in every lane."""
    number = types.uint8 if model is _line else types.float32
    return model(model, number), lambda _, builder, __, args: splat(builder, args[1], model.llvm)


def _chooser(operation: str) -> Any:
    @intrinsic
    def choose_lanes(typing: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            compare = builder.icmp_unsigned if a is _line else builder.fcmp_ordered
            return builder.select(compare(operation, *args), *args)

        return a(a, a), emit

    return choose_lanes


lesser, greater = _chooser("<"), _chooser(">")


@intrinsic
def exceeding(typing: Any, a: Any, b: Any) -> Any:
    """Return a word with a bit for each lane in which one line or band is above another."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        compare = builder.icmp_unsigned if a is _line else builder.fcmp_ordered
        return builder.zext(builder.bitcast(compare(">", *args), ir.IntType(a.llvm.count)), _WORD)

    return types.int64(a, a), emit


@intrinsic
def difference(typing: Any, a: Any, b: Any) -> Any:
    """Subtract one line from another."""
    return _line(_line, _line), lambda _, builder, __, args: builder.sub(*args)


@intrinsic
def highest(typing: Any, band: Any) -> Any:
    """Return a band with the greatest of these lanes in each."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        most = args[0]
        for distance in (8, 4, 2, 1):
            other = _lanes(builder, most, [k ^ distance for k in range(BAND)])
            most = builder.select(builder.fcmp_ordered(">", other, most), other, most)
        return most

    return _band(_band), emit


@intrinsic
def where_above(typing: Any, values: Any, bounds: Any, if_above: Any, if_not: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args[:2]), *args[2:])

    return _band(_band, _band, _band, _band), emit


@intrinsic
def add_where_above(typing: Any, total: Any, values: Any, bounds: Any, amounts: Any) -> Any:
    """Return `total`, plus `amounts` where `values` exceed `bounds`. A band is repeated to fit."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        before, given, limits, added = args
        tiled = _lanes(builder, given, [k % given.type.count for k in range(limits.type.count)])
        is_above = builder.fcmp_ordered(">", tiled, limits)
        return builder.fadd(before, builder.select(is_above, added, added.type(None)))

    return total(total, values, total, total), emit


@intrinsic
def band_of_codes(typing: Any, codes: Any, index: Any) -> Any:
    """Return the 16 bytes from `codes[index]` on, as a band."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        found = builder.load(pointer_to(context, builder, signature, args, _CODES), align=1)
        return builder.uitofp(found, _band.llvm)

    return _band(codes, types.int64), emit


@intrinsic
def put_picked(typing: Any, out: Any, index: Any, source: Any, places: Any) -> Any:
    """Store from `out[index]` on the codes at 16 places in a line, or in its first quarter."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        found = _CODES(None)
        for first in range(0, source.llvm.count, BAND):
            # The top bit is set in the places that lie outside this quarter.
            own = builder.xor(args[3], _CODES([first] * BAND))
            own = builder.add(own, _CODES([128 - BAND] * BAND))
            quarter = _lanes(builder, args[2], [*range(first, first + BAND)])
            found = builder.or_(found, _shuffled(context, builder, quarter, own))
        builder.store(found, pointer_to(context, builder, signature, args, _CODES), align=1)

    return types.void(out, types.int64, source, _quarter), emit


def _shuffled(context: Any, builder: Any, codes: Any, places: Any) -> Any:
    """Return the codes at the places' last four bits, or 0 where the top bit is set."""
    if "+ssse3" in context.codegen().magic_tuple()[2]:  # LLVM does not find this by itself.
        kind = ir.FunctionType(_CODES, [_CODES, _CODES])
        shuffle = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.ssse3.pshuf.b.128")
        return builder.call(shuffle, [codes, places])
    found, within = _CODES(None), builder.and_(places, _CODES([BAND - 1] * BAND))
    for k in map(_LANE, range(BAND)):
        code = builder.extract_element(codes, builder.extract_element(within, k))
        found = builder.insert_element(found, code, k)
    return builder.select(builder.icmp_signed("<", places, _CODES(None)), _CODES(None), found)


def _lanes(builder: Any, vector: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_LANE, len(places))(places))
