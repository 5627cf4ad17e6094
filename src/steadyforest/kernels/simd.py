"""Processor operations that Numba does not offer, written as portable LLVM.

A quad is four float64 lanes in one vector register. It supports `+`, `-`, `*` and `/`.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic as _intrinsic
from numba.extending import lower_builtin, models, register_model, type_callable

from steadyforest.kernels.internals import cgutils

intrinsic: Any = _intrinsic
_QUAD = ir.VectorType(ir.DoubleType(), 4)
_WORD = ir.IntType(64)
_LANE = ir.IntType(32)
_INSTRUCTIONS = {
    operator.add: "fadd",
    operator.sub: "fsub",
    operator.mul: "fmul",
    operator.truediv: "fdiv",
}


class VectorType(types.Type):
    def __init__(self, name: str, llvm: Any) -> None:
        super().__init__(name=name)
        self.llvm = llvm


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, kind.llvm)


def with_arithmetic(kind: VectorType) -> VectorType:
    def define(function: Any, instruction: str) -> None:
        # Numba asks this about everyone's operands, and `==` would run their types' code.
        type_callable(function)(lambda _: lambda a, b: kind if a is b is kind else None)
        lower_builtin(function, kind, kind)(
            lambda context, builder, signature, args: getattr(builder, instruction)(*args)
        )

    for pair in _INSTRUCTIONS.items():
        define(*pair)
    return kind


_quad = with_arithmetic(VectorType("Quad", _QUAD))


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
    """Return the quad `array[index : index + 4]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(pointer_to(context, builder, signature, args, _QUAD), align=8)

    return _quad(array, types.int64), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Set `array[index : index + 4]` to a quad."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], pointer_to(context, builder, signature, args, _QUAD), align=8)

    return types.void(array, types.int64, _quad), emit


@intrinsic
def spread(typing: Any, value: Any) -> Any:
    """Return a quad with `value` in every lane."""
    return _quad(types.float64), lambda _, builder, __, args: splat(builder, args[0], _QUAD)


@intrinsic
def lane(typing: Any, value: Any, position: Any) -> Any:
    """Return one lane of a quad."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return types.float64(_quad, types.int64), emit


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
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _LANE, _LANE, _LANE])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _LANE(0), _LANE(3), _LANE(1)])

    return types.void(array, types.int64), emit
