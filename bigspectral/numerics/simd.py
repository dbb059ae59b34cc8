"""Explicit SIMD vectors for numba kernels.

LLVM's loop vectoriser gives up on the short inner loops of our hottest kernels. A `Vector`
stays in registers and LLVM lowers it to whatever the CPU has. Nothing here checks bounds.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable


class Vector(types.Type):
    def __init__(self, dtype: types.Float, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def lanes(count: int) -> tuple[int, ...]:
    """A vector width. It is a tuple because numba compiles once for each tuple length."""
    return (0,) * count


def _address(
    context: Any, builder: Any, array: Any, value: Any, offset: Any, vector: Vector
) -> Any:
    data = context.make_array(array)(context, builder, value).data
    return builder.bitcast(builder.gep(data, [offset]), context.get_value_type(vector).as_pointer())


def _spread(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    """The value as a vector: itself, or a scalar in every lane."""
    if isinstance(kind, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    scalar = context.cast(builder, value, kind, vector.dtype)
    first = builder.insert_element(empty, scalar, cgutils.int32_t(0))
    everywhere = ir.Constant(ir.VectorType(cgutils.int32_t, vector.lanes), None)
    return builder.shuffle_vector(first, empty, everywhere)


@intrinsic
def load(_: Any, array: Any, offset: Any, width: Any) -> Any:
    """The `width` values from flat position `offset` of a C-contiguous array."""
    vector = Vector(array.dtype, len(width))

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args[0], args[1], vector), align=4)

    return vector(array, types.intp, width), build


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector at flat position `offset`."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, array, args[0], args[1], vector), align=4)

    return types.void(array, types.intp, vector), build


@intrinsic
def zeros(_: Any, like: Any, width: Any) -> Any:
    """A zero vector of an array's number type."""
    vector = Vector(like.dtype, len(width))
    return vector(like, width), lambda context, *_: context.get_constant_null(vector)


@intrinsic
def below(_: Any, vector: Any, bound: Any) -> Any:
    """An integer whose bit i says whether lane i is under the bound."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        flags = builder.fcmp_ordered(
            "<", args[0], _spread(context, builder, args[1], bound, vector)
        )
        return builder.zext(builder.bitcast(flags, ir.IntType(vector.lanes)), ir.IntType(64))

    return types.int64(vector, bound), build


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of a float32 vector's lanes."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), args[0].type])
        name = f"llvm.vector.reduce.fadd.v{vector.lanes}f32"
        reduce = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(reduce, [ir.FloatType()(0), args[0]], fastmath=("reassoc", "nsz"))

    return types.float32(vector), build


def aligned_zeros(shape: tuple[int, int]) -> np.ndarray:
    """Float32 zeros that start on a cache line, so that no vector load straddles two."""
    spare = np.zeros(shape[0] * shape[1] + 16, np.float32)
    return spare[-spare.ctypes.data % 64 // 4 :][: shape[0] * shape[1]].reshape(shape)


def _define(operation: Any, instruction: str) -> None:
    """Give `vector op vector` and `vector op scalar` a meaning."""

    @type_callable(operation)
    def result_type(_: Any) -> Any:
        return lambda left, right: left if isinstance(left, Vector) else None

    @lower_builtin(operation, Vector, Vector)
    @lower_builtin(operation, Vector, types.Number)
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        right = _spread(context, builder, args[1], signature.args[1], signature.args[0])
        return getattr(builder, instruction)(args[0], right, flags=["contract"])


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
