"""Explicit SIMD vectors for numba kernels.

LLVM's loop vectoriser gives up on the short inner loops of our hottest kernels. A `Vector`
stays in registers and LLVM lowers it to whatever the CPU has. Nothing here checks bounds.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

#: Scattered rows of a graph are prefetched this many rows early: about one wait for memory.
ROWS_AHEAD = 4

_PAIRED = "llvm.x86.avx2.pmadd.ub.sw"
_FOURFOLD = "llvm.x86.avx512.vpdpbusd.512"


class Vector(types.Type):
    def __init__(self, dtype: types.Number, lanes: int) -> None:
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


def has_feature(name: str) -> bool:
    """Whether numba compiles for a processor with this extension. Its cache tells them apart."""
    return f"+{name}" in cpu_target.target_context.codegen().magic_tuple()[2].split(",")


def _address(context: Any, builder: Any, array: Any, value: Any, offset: Any, held: Any) -> Any:
    data = context.make_array(array)(context, builder, value).data
    return builder.bitcast(builder.gep(data, [offset]), held.as_pointer())


def _integers(bits: int, count: int) -> Any:
    return ir.VectorType(ir.IntType(bits), count)


def _call(builder: Any, name: str, result: Any, *args: Any, **flags: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args, **flags)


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
        held = context.get_value_type(vector)
        return builder.load(_address(context, builder, array, args[0], args[1], held), align=4)

    return vector(array, types.intp, width), build


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector at flat position `offset`."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        builder.store(
            args[2], _address(context, builder, array, args[0], args[1], args[2].type), align=4
        )

    return types.void(array, types.intp, vector), build


@intrinsic
def zeros(_: Any, like: Any, width: Any) -> Any:
    """A zero vector of an array's number type."""
    vector = Vector(like.dtype, len(width))
    return vector(like, width), lambda context, *_: context.get_constant_null(vector)


@intrinsic
def full(_: Any, value: Any, width: Any) -> Any:
    """A number in every lane."""
    vector = Vector(value, len(width))

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return _spread(context, builder, args[0], value, vector)

    return vector(value, width), build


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
        name, zero = f"llvm.vector.reduce.fadd.v{vector.lanes}f32", ir.FloatType()(0)
        return _call(builder, name, ir.FloatType(), zero, args[0], fastmath=("reassoc", "nsz"))

    return types.float32(vector), build


@intrinsic
def largest(_: Any, vector: Any) -> Any:
    """The largest lane of a float32 vector without NaN."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        name = f"llvm.vector.reduce.fmax.v{vector.lanes}f32"
        return _call(builder, name, ir.FloatType(), args[0], fastmath=("nnan", "nsz"))

    return types.float32(vector), build


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args), *args)

    return left(left, right), build


@intrinsic
def minimum(_: Any, left: Any, right: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *args), *args)

    return left(left, right), build


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to bring a flat position into the cache."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = _address(context, builder, array, args[0], args[1], ir.IntType(8))
        for_reading, keep_close, as_data = map(cgutils.int32_t, (0, 3, 1))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, for_reading, keep_close, as_data)

    return types.void(array, types.intp), build


@intrinsic
def store_bytes(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a float vector of whole numbers as signed bytes, from flat position `offset`."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        code = builder.fptosi(args[2], _integers(8, vector.lanes))
        builder.store(code, _address(context, builder, array, args[0], args[1], code.type), align=4)

    return types.void(array, types.intp, vector), build


def _pick(builder: Any, first: Any, places: range, second: Any = None) -> Any:
    order = ir.Constant(_integers(32, len(places)), list(places))
    return builder.shuffle_vector(first, second or first, order)


def _add_pairs(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    """Each 16-bit half of a lane takes two of its four products."""
    count = 4 * sums.type.count
    operands = [builder.bitcast(v, _integers(8, count)) for v in (unsigned, signed)]
    halves = _integers(16, count // 2)
    if count == 64 and has_feature("avx2"):
        # LLVM does not find this instruction in the portable form below.
        low, high = (
            _call(builder, _PAIRED, _integers(16, 16), *(_pick(builder, v, part) for v in operands))
            for part in (range(32), range(32, 64))
        )
        products = _pick(builder, low, range(32), high)
    else:
        even, odd = (
            builder.mul(*(builder.sext(_pick(builder, v, part), halves) for v in operands))
            for part in (range(0, count, 2), range(1, count, 2))
        )
        products = builder.add(even, odd)
    return builder.bitcast(builder.add(builder.bitcast(sums, halves), products), sums.type)


def _adds_four(sums: Vector) -> bool:
    return sums.lanes == 32 and has_feature("avx512vnni")


@intrinsic
def add_byte_products(_: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    """Per int32 lane, add the products of its four unsigned bytes with a word's four signed ones.

    Only `byte_totals` can read the sums, which are right modulo 2¹⁶. The unsigned bytes must be
    under 128.
    """

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        spread = _spread(context, builder, args[2], types.int32, sums)
        if not _adds_four(sums):
            return _add_pairs(builder, args[0], args[1], spread)
        low, high = (
            _call(
                builder,
                _FOURFOLD,
                _integers(32, 16),
                *(_pick(builder, v, part) for v in (args[0], args[1], spread)),
            )
            for part in (range(16), range(16, 32))
        )
        return _pick(builder, low, range(32), high)

    return sums(sums, unsigned, types.int32), build


@intrinsic
def byte_totals(_: Any, sums: Any) -> Any:
    """Per lane, the sum that `add_byte_products` has made: 16 signed bits, as float32."""
    vector = Vector(types.float32, sums.lanes)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        half = ir.Constant(args[0].type, [16] * sums.lanes)
        high = builder.shl(args[0], half)
        high = high if _adds_four(sums) else builder.add(args[0], high)
        return builder.sitofp(builder.ashr(high, half), context.get_value_type(vector))

    return vector(sums), build


def aligned_zeros(shape: tuple[int, ...]) -> np.ndarray:
    """Float32 zeros that start on a cache line, so that no vector load straddles two."""
    spare = np.zeros((size := math.prod(shape)) + 16, np.float32)
    return spare[-spare.ctypes.data % 64 // 4 :][:size].reshape(shape)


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
