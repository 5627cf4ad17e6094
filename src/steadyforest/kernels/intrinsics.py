"""The operations of `simd`, as LLVM instructions.

LLVM splits each vector into whatever registers the processor has.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic as _intrinsic
from numba.extending import lower_builtin, models, register_model, type_callable

from steadyforest.kernels.internals import cgutils, cpu_target

intrinsic: Any = _intrinsic
_DOUBLES = ir.VectorType(ir.DoubleType(), 4)
_WORD = ir.IntType(64)
_LANE = ir.IntType(32)
_INSTRUCTIONS = {
    operator.add: "fadd",
    operator.sub: "fsub",
    operator.mul: "fmul",
    operator.truediv: "fdiv",
}


def numba_type(name: str) -> Any:
    """Return the type through which kernels call the operation of this name."""
    cpu_target.typing_context.refresh()
    cpu_target.target_context.refresh()
    return cpu_target.typing_context.resolve_value_type(globals()[name])


class VectorType(types.Type):
    def __init__(self, name: str, llvm: Any) -> None:
        super().__init__(name=name)
        self.llvm = llvm


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: Any) -> None:
        super().__init__(manager, vector_type, vector_type.llvm)


def with_arithmetic(vector_type: VectorType) -> VectorType:
    def define(function: Any, instruction: str) -> None:
        # Numba asks this about everyone's operands, and `==` would run their types' code.
        type_callable(function)(
            lambda _: lambda a, b: vector_type if a is b is vector_type else None
        )
        lower_builtin(function, vector_type, vector_type)(
            lambda context, builder, signature, args: getattr(builder, instruction)(*args)
        )

    for pair in _INSTRUCTIONS.items():
        define(*pair)
    return vector_type


_f64x4 = with_arithmetic(VectorType("f64x4", _DOUBLES))


def splat(builder: Any, value: Any, vector: Any) -> Any:
    """Return an LLVM vector with `value` in every lane."""
    one = builder.insert_element(vector(None), value, _LANE(0))
    return builder.shuffle_vector(one, one, ir.VectorType(_LANE, vector.count)(None))


def pointer_to(context: Any, builder: Any, signature: Any, args: Any, vector: Any) -> Any:
    """Return `array[index]`, the first two arguments, as a pointer to a vector."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    if context.enable_boundscheck:
        for index in (args[1], builder.add(args[1], _WORD(vector.count - 1))):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.bitcast(builder.gep(array.data, [args[1]]), vector.as_pointer())


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """Return the f64x4 `array[index : index + 4]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(pointer_to(context, builder, signature, args, _DOUBLES), align=8)

    return _f64x4(array, types.int64), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Set `array[index : index + 4]` to an f64x4."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], pointer_to(context, builder, signature, args, _DOUBLES), align=8)

    return types.void(array, types.int64, _f64x4), emit


@intrinsic
def broadcast(typing: Any, value: Any) -> Any:
    """Return an f64x4 with `value` in every lane."""
    return _f64x4(types.float64), lambda _, builder, __, args: splat(builder, args[0], _DOUBLES)


@intrinsic
def lane(typing: Any, value: Any, position: Any) -> Any:
    """Return one lane of an f64x4."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return types.float64(_f64x4, types.int64), emit


@intrinsic
def take_flags(typing: Any, flags: Any, index: Any) -> Any:
    """Return a word with a bit for each nonzero byte of `flags[index : index + 64]`; zero them."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), 64)
        pointer = pointer_to(context, builder, signature, args, vector)
        is_set = builder.icmp_unsigned("!=", builder.load(pointer, align=1), vector(None))
        builder.store(vector(None), pointer, align=1)
        return builder.bitcast(is_set, _WORD)

    return types.int64(flags, types.int64), emit


@intrinsic
def unequal_bytes(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Return a word with a bit for each of `array[index : index + 64]` that is not `value`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), 64)
        found = builder.load(pointer_to(context, builder, signature, args, vector), align=1)
        everywhere = splat(builder, builder.trunc(args[2], vector.element), vector)
        return builder.bitcast(builder.icmp_unsigned("!=", found, everywhere), _WORD)

    return types.int64(array, types.int64, types.int64), emit


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """Return the position of the lowest set bit, or 64."""
    return types.int64(types.int64), lambda _, builder, __, args: builder.cttz(
        args[0], cgutils.false_bit
    )


@intrinsic
def count_bits(typing: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def as_bits(typing: Any, value: Any) -> Any:
    """Return a float's bits as an integer. Those of floats from 0 up keep their order."""
    return types.int64(types.float64), lambda _, builder, __, args: builder.bitcast(args[0], _WORD)


@intrinsic
def from_bits(typing: Any, word: Any) -> Any:
    return types.float64(types.int64), lambda _, builder, __, args: builder.bitcast(
        args[0], ir.DoubleType()
    )


@intrinsic
def choose(typing: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Return one of two integers without a branch, for conditions that cannot be predicted."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.int64(types.boolean, types.int64, types.int64), emit


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start bringing `array[index]` into the cache."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _LANE, _LANE, _LANE])
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        builder.call(function, [address, _LANE(0), _LANE(3), _LANE(1)])

    return types.void(array, types.int64), emit


F32_LANES, CUTS_AT_ONCE, U8_LANES = 16, 8, 64
_SINGLE, _BYTE = ir.FloatType(), ir.IntType(8)
_CODES = ir.VectorType(_BYTE, F32_LANES)

_f32x16 = with_arithmetic(VectorType("f32x16", ir.VectorType(_SINGLE, F32_LANES)))
_f32x128 = with_arithmetic(VectorType("f32x128", ir.VectorType(_SINGLE, F32_LANES * CUTS_AT_ONCE)))
_u8x64 = VectorType("u8x64", ir.VectorType(_BYTE, U8_LANES))
_u8x16 = VectorType("u8x16", _CODES)


def _loader(vector_type: VectorType) -> Any:
    @intrinsic
    def load_vector(typing: Any, array: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(
                pointer_to(context, builder, signature, args, vector_type.llvm), align=1
            )

        return vector_type(array, types.int64), emit

    return load_vector


load_f32x16, load_f32x128, load_u8x64, load_u8x16 = map(
    _loader, (_f32x16, _f32x128, _u8x64, _u8x16)
)


@intrinsic
def load_like(typing: Any, array: Any, index: Any, model: Any) -> Any:
    """Return the vector that starts at `array[index]`, of the same type as `model`."""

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
    """Return a vector of the same type as `model`, with `value` in every lane."""
    number = types.uint8 if model is _u8x64 else types.float32
    return model(model, number), lambda _, builder, __, args: splat(builder, args[1], model.llvm)


def _chooser(operation: str) -> Any:
    @intrinsic
    def choose_lanes(typing: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            compare = builder.icmp_unsigned if a is _u8x64 else builder.fcmp_ordered
            return builder.select(compare(operation, *args), *args)

        return a(a, a), emit

    return choose_lanes


lesser, greater = _chooser("<"), _chooser(">")


@intrinsic
def exceeding(typing: Any, a: Any, b: Any) -> Any:
    """Return a word with a bit for each lane in which `a` is above `b`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        compare = builder.icmp_unsigned if a is _u8x64 else builder.fcmp_ordered
        return builder.zext(builder.bitcast(compare(">", *args), ir.IntType(a.llvm.count)), _WORD)

    return types.int64(a, a), emit


@intrinsic
def difference(typing: Any, a: Any, b: Any) -> Any:
    """Subtract one u8x64 from another."""
    return _u8x64(_u8x64, _u8x64), lambda _, builder, __, args: builder.sub(*args)


@intrinsic
def highest(typing: Any, vector: Any) -> Any:
    """Return an f32x16 with the greatest of these lanes in each."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        most = args[0]
        for distance in (8, 4, 2, 1):
            other = _lanes(builder, most, [k ^ distance for k in range(F32_LANES)])
            most = builder.select(builder.fcmp_ordered(">", other, most), other, most)
        return most

    return _f32x16(_f32x16), emit


@intrinsic
def where_above(typing: Any, values: Any, bounds: Any, if_above: Any, if_not: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args[:2]), *args[2:])

    return _f32x16(_f32x16, _f32x16, _f32x16, _f32x16), emit


@intrinsic
def add_where_above(typing: Any, total: Any, values: Any, bounds: Any, amounts: Any) -> Any:
    """Return `total`, plus `amounts` where `values` exceed `bounds`. `values` is tiled to fit."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        before, given, limits, added = args
        tiled = _lanes(builder, given, [k % given.type.count for k in range(limits.type.count)])
        is_above = builder.fcmp_ordered(">", tiled, limits)
        return builder.fadd(before, builder.select(is_above, added, added.type(None)))

    return total(total, values, total, total), emit


@intrinsic
def codes_as_f32x16(typing: Any, codes: Any, index: Any) -> Any:
    """Return the 16 bytes from `codes[index]` on, as an f32x16."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        found = builder.load(pointer_to(context, builder, signature, args, _CODES), align=1)
        return builder.uitofp(found, _f32x16.llvm)

    return _f32x16(codes, types.int64), emit


@intrinsic
def put_picked(typing: Any, out: Any, index: Any, source: Any, places: Any) -> Any:
    """Store from `out[index]` on the codes at 16 places in a u8x64 or a u8x16."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        found = _CODES(None)
        for first in range(0, source.llvm.count, F32_LANES):
            # The top bit is set in the places that lie outside this quarter.
            own = builder.xor(args[3], _CODES([first] * F32_LANES))
            own = builder.add(own, _CODES([128 - F32_LANES] * F32_LANES))
            quarter = _lanes(builder, args[2], [*range(first, first + F32_LANES)])
            found = builder.or_(found, _shuffled(context, builder, quarter, own))
        builder.store(found, pointer_to(context, builder, signature, args, _CODES), align=1)

    return types.void(out, types.int64, source, _u8x16), emit


def _shuffled(context: Any, builder: Any, codes: Any, places: Any) -> Any:
    """Return the codes at the places' last four bits, or 0 where the top bit is set."""
    if "+ssse3" in context.codegen().magic_tuple()[2]:  # LLVM does not find this by itself.
        prototype = ir.FunctionType(_CODES, [_CODES, _CODES])
        shuffle = cgutils.get_or_insert_function(
            builder.module, prototype, "llvm.x86.ssse3.pshuf.b.128"
        )
        return builder.call(shuffle, [codes, places])
    found, within = _CODES(None), builder.and_(places, _CODES([F32_LANES - 1] * F32_LANES))
    for k in map(_LANE, range(F32_LANES)):
        code = builder.extract_element(codes, builder.extract_element(within, k))
        found = builder.insert_element(found, code, k)
    return builder.select(builder.icmp_signed("<", places, _CODES(None)), _CODES(None), found)


def _lanes(builder: Any, vector: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_LANE, len(places))(places))


@intrinsic
def count_equal(typing: Any, tags: Any, start: Any, own: Any, n_trees: Any, counts: Any) -> Any:
    """Add to `counts`, for each row of a block, its tags that equal `own` in under 256 trees."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        lanes = ir.VectorType(ir.IntType(8), U8_LANES)
        wide = ir.VectorType(ir.IntType(32), U8_LANES)
        tags, own, counts = (
            context.make_array(signature.args[k])(context, builder, args[k]).data for k in (0, 2, 4)
        )
        tags = builder.bitcast(builder.gep(tags, [args[1]]), lanes.as_pointer())
        total = cgutils.alloca_once_value(builder, lanes(None))
        with cgutils.for_range(builder, args[3]) as tree:
            tag = builder.load(builder.gep(own, [tree.index]))
            first = builder.insert_element(lanes(None), tag, ir.IntType(32)(0))
            wanted = builder.shuffle_vector(first, first, wide(None))
            found = builder.load(builder.gep(tags, [tree.index]), align=1)
            equal = builder.zext(builder.icmp_unsigned("==", found, wanted), lanes)
            builder.store(builder.add(builder.load(total), equal), total)
        counts = builder.bitcast(counts, wide.as_pointer())
        more = builder.zext(builder.load(total), wide)
        builder.store(builder.add(builder.load(counts, align=4), more), counts, align=4)

    return types.void(tags, types.int64, own, types.int64, counts), emit
