"""SIMD vectors for kernels, for loops that Numba cannot vectorise by itself.

They are LLVM's portable vector types, so the same source compiles for any processor. Arithmetic is
done in the order written, and a scalar right operand is broadcast to every lane. Loads and stores
address a C-contiguous array by flat index, and are never bounds-checked.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import models, overload, register_model
from numba.np.arrayobj import populate_array

# An intrinsic is called without its first parameter, which a type checker cannot know.
intrinsic: Any = extending.intrinsic

_CPU_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")

#: The width of the target processor's vector registers.
VECTOR_BYTES = 64 if "+avx512bw" in _CPU_FEATURES else 32 if "+avx2" in _CPU_FEATURES else 16

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


class SimdVector(types.Type):
    """The Numba type of `lane_count` values of type `scalar`, held in registers."""

    def __init__(self, scalar: Any, lane_count: int) -> None:
        self.scalar, self.lane_count = scalar, lane_count
        super().__init__(f"SimdVector({scalar}, {lane_count})")

    @property
    def is_float(self) -> bool:
        return isinstance(self.scalar, types.Float)

    @property
    def llvm_suffix(self) -> str:
        return f"v{self.lane_count}{'f' if self.is_float else 'i'}{self.scalar.bitwidth}"


@register_model(SimdVector)
class _SimdVectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: SimdVector) -> None:
        element = manager.lookup(vector.scalar).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lane_count))


def _emit_indices(indices: Iterable[int]) -> ir.Constant:
    indices = list(indices)
    return ir.Constant(ir.VectorType(_INT32, len(indices)), indices)


def _emit_broadcast(
    context: Any, builder: Any, value: Any, value_type: types.Type, vector: SimdVector
) -> Any:
    if isinstance(value_type, SimdVector):
        return value
    undefined = ir.Constant(context.get_value_type(vector), ir.Undefined)
    scalar = context.cast(builder, value, value_type, vector.scalar)
    first_lane = builder.insert_element(undefined, scalar, _INT32(0))
    return builder.shuffle_vector(first_lane, undefined, _emit_indices([0] * vector.lane_count))


def _emit_address(
    context: Any, builder: Any, array: types.Array, args: Any, lane_count: int
) -> Any:
    """Return a vector pointer to flat index `args[1]` of the array `args[0]`."""
    start = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
    vector = ir.VectorType(context.get_data_type(array.dtype), lane_count)
    return builder.bitcast(start, vector.as_pointer())


def _emit_call(builder: Any, name: str, return_type: Any, args: Any) -> Any:
    function_type = ir.FunctionType(return_type, [value.type for value in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)


def _emit_greater(builder: Any, is_float: bool, left: Any, right: Any) -> Any:
    return (builder.fcmp_ordered if is_float else builder.icmp_signed)(">", left, right)


@intrinsic(prefer_literal=True)
def allocate_stack_array(_: Any, length: Any, dtype: Any) -> Any:
    """Return an uninitialised 1-D array of constant `length`, valid until the caller returns."""
    array_type = types.Array(dtype.dtype, 1, "C")

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        element = context.get_data_type(array_type.dtype)
        data = cgutils.alloca_once(builder, ir.ArrayType(element, length.literal_value))
        data.align = 64
        array, item_size = context.make_array(array_type)(context, builder), dtype.dtype.bitwidth
        shape, stride = (
            context.get_constant(types.intp, n) for n in (length.literal_value, item_size // 8)
        )
        pointer = builder.bitcast(data, element.as_pointer())
        populate_array(array, pointer, [shape], [stride], stride, meminfo=None)
        return array._getvalue()

    return array_type(length, dtype), generate


@intrinsic(prefer_literal=True)
def broadcast_scalar(_: Any, value: Any, lane_count: Any) -> Any:
    """Return `lane_count` lanes that each hold `value`."""
    vector = SimdVector(types.unliteral(value), lane_count.literal_value)

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return _emit_broadcast(context, builder, args[0], value, vector)

    return vector(value, lane_count), generate


@intrinsic(prefer_literal=True)
def enumerate_lanes(_: Any, lane_count: Any) -> Any:
    """Return the int32 lanes 0, 1, …, `lane_count` − 1."""
    vector = SimdVector(types.int32, lane_count.literal_value)
    return vector(lane_count), lambda *_: _emit_indices(range(vector.lane_count))


@intrinsic(prefer_literal=True)
def load_vector(_: Any, array: Any, start: Any, lane_count: Any) -> Any:
    """Return `array.flat[start : start + lane_count]`."""
    vector = SimdVector(array.dtype, lane_count.literal_value)

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = _emit_address(context, builder, array, args, vector.lane_count)
        return builder.load(address, align=1)

    return vector(array, types.intp, lane_count), generate


@intrinsic(prefer_literal=True)
def load_masked(_: Any, array: Any, start: Any, stop: Any, lane_count: Any, fill_value: Any) -> Any:
    """Like `load_vector`, but read nothing from `stop` on: those lanes hold `fill_value`."""
    vector = SimdVector(array.dtype, lane_count.literal_value)

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        length, width = builder.sub(args[2], args[1]), args[1].type(vector.lane_count)
        length = builder.select(builder.icmp_signed("<", length, width), length, width)
        index_vector = SimdVector(types.int32, vector.lane_count)
        lengths = _emit_broadcast(context, builder, length, types.intp, index_vector)
        mask = builder.icmp_signed("<", _emit_indices(range(vector.lane_count)), lengths)
        address = _emit_address(context, builder, array, args, vector.lane_count)
        fill = _emit_broadcast(context, builder, args[4], vector.scalar, vector)
        name = f"llvm.masked.load.{vector.llvm_suffix}.p0"
        return _emit_call(builder, name, fill.type, [address, _INT32(1), mask, fill])

    return vector(array, types.intp, types.intp, lane_count, array.dtype), generate


@intrinsic
def store_vector(_: Any, array: Any, start: Any, vector: Any) -> Any:
    """Write the lanes to `array.flat[start:]`."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = _emit_address(context, builder, array, args, vector.lane_count)
        builder.store(args[2], address, align=1)

    return types.void(array, types.intp, vector), generate


@intrinsic
def prefetch_line(_: Any, array: Any, start: Any) -> Any:
    """Prefetch the cache line of `array.flat[start]`."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        line = builder.bitcast(_emit_address(context, builder, array, args, 1), cgutils.voidptr_t)
        options = [_INT32(0), _INT32(3), _INT32(1)]  # For reading, into every cache level, as data.
        _emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), [line, *options])

    return types.void(array, types.intp), generate


@intrinsic
def to_float64(_: Any, vector: Any) -> Any:
    """Convert each lane to float64."""
    result = SimdVector(types.float64, vector.lane_count)

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        if vector.is_float:
            return builder.fpext(args[0], context.get_value_type(result))
        convert = builder.sitofp if vector.scalar.signed else builder.uitofp
        return convert(args[0], context.get_value_type(result))

    return result(vector), generate


@intrinsic
def view_as_int32(_: Any, value: Any) -> Any:
    """Reinterpret a float32, or each float32 lane, as int32, which orders values ≥ 0 alike."""
    is_vector = isinstance(value, SimdVector)
    result = SimdVector(types.int32, value.lane_count) if is_vector else types.int32
    return result(value), lambda c, b, _, args: b.bitcast(args[0], c.get_value_type(result))


def _register_binary(operation: Callable[..., Any], emit: Callable[..., Any]) -> None:
    """Define `operation(vector, vector or scalar)`; `emit` writes the instruction."""

    @intrinsic
    def apply_operation(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
            operand = _emit_broadcast(context, builder, args[1], right, left)
            return emit(builder, left.is_float, args[0], operand)

        return left(left, right), generate

    @overload(operation, jit_options={"_nrt": False})  # type: ignore[typeddict-unknown-key]
    def select_implementation(left, right):  # type: ignore[no-untyped-def]
        # Numba requires the same signature as the lambda's, so this has no annotations.
        if isinstance(left, SimdVector):
            return lambda left, right: apply_operation(left, right)
        return None


def select_max(left: Any, right: Any) -> Any:
    """Return the larger of two numbers, or of each pair of lanes."""
    return max(left, right)


@overload(select_max)
def _select_scalar_max(left, right):  # type: ignore[no-untyped-def]
    if isinstance(left, SimdVector):
        return None
    return lambda left, right: left if left > right else right


def select_min(left: Any, right: Any) -> Any:
    """Return the smaller of two numbers, or of each pair of lanes."""
    return min(left, right)


@overload(select_min)
def _select_scalar_min(left, right):  # type: ignore[no-untyped-def]
    if isinstance(left, SimdVector):
        return None
    return lambda left, right: right if left > right else left


_register_binary(operator.add, lambda b, is_float, x, y: (b.fadd if is_float else b.add)(x, y))
_register_binary(operator.iadd, lambda b, is_float, x, y: (b.fadd if is_float else b.add)(x, y))
_register_binary(operator.sub, lambda b, is_float, x, y: (b.fsub if is_float else b.sub)(x, y))
_register_binary(operator.mul, lambda b, is_float, x, y: (b.fmul if is_float else b.mul)(x, y))
_register_binary(select_max, lambda b, f, x, y: b.select(_emit_greater(b, f, x, y), x, y))
_register_binary(select_min, lambda b, f, x, y: b.select(_emit_greater(b, f, x, y), y, x))
_register_binary(operator.and_, lambda b, _, x, y: b.and_(x, y))
_register_binary(operator.or_, lambda b, _, x, y: b.or_(x, y))
_register_binary(operator.xor, lambda b, _, x, y: b.xor(x, y))
_register_binary(operator.lshift, lambda b, _, x, y: b.shl(x, y))
_register_binary(operator.rshift, lambda b, _, x, y: b.lshr(x, y))  # Logical, whatever the sign.


def _define_unary(name: str, vector: SimdVector) -> Any:
    """Return the signature and code generator of the lane-wise LLVM intrinsic `name`."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return _emit_call(builder, f"llvm.{name}.{vector.llvm_suffix}", args[0].type, args)

    return vector(vector), generate


@intrinsic
def count_lane_bits(_: Any, vector: Any) -> Any:
    """Return the number of set bits in each lane."""
    return _define_unary("ctpop", vector)


@intrinsic
def _compute_abs(_: Any, vector: Any) -> Any:
    return _define_unary("fabs", vector)


@overload(abs)
def _select_abs(vector):  # type: ignore[no-untyped-def]
    return (lambda vector: _compute_abs(vector)) if isinstance(vector, SimdVector) else None


@intrinsic
def extract_lane(_: Any, vector: Any, index: Any) -> Any:
    """Return lane `index`."""
    return vector.scalar(vector, types.intp), lambda c, b, _, args: b.extract_element(*args)


@intrinsic
def reduce_unsigned_min(_: Any, vector: Any) -> Any:
    """Return the smallest of the int32 lanes, read as unsigned, as an int64."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        name = f"llvm.vector.reduce.umin.{vector.llvm_suffix}"
        return builder.zext(_emit_call(builder, name, _INT32, args), _INT64)

    return types.int64(vector), generate


@intrinsic
def mask_less_equal(_: Any, vector: Any, limit: Any) -> Any:
    """Return a bit mask whose bit i is set unless lane i exceeds `limit`."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        limits = _emit_broadcast(context, builder, args[1], limit, vector)
        is_greater = _emit_greater(builder, vector.is_float, args[0], limits)
        bits = builder.not_(builder.bitcast(is_greater, ir.IntType(vector.lane_count)))
        return builder.zext(bits, _INT64)

    return types.int64(vector, limit), generate


@intrinsic
def mask_equal(_: Any, vector: Any, value: Any) -> Any:
    """Return a bit mask whose bit i is set if integer lane i equals `value`."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        values = _emit_broadcast(context, builder, args[1], value, vector)
        is_equal = builder.icmp_signed("==", args[0], values)
        return builder.zext(builder.bitcast(is_equal, ir.IntType(vector.lane_count)), _INT64)

    return types.int64(vector, value), generate


@intrinsic
def multiply_add(_: Any, vector: Any, factor: Any, addend: Any) -> Any:
    """Return `vector` · `factor` + `addend`, fused if possible, so bits vary by processor."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = [
            _emit_broadcast(context, builder, value, value_type, vector)
            for value, value_type in zip(args, signature.args, strict=True)
        ]
        name = f"llvm.fmuladd.v{vector.lane_count}f{vector.scalar.bitwidth}"
        return _emit_call(builder, name, operands[0].type, operands)

    return vector(vector, factor, addend), generate


@intrinsic
def multiply_add_bytes(_: Any, vector: Any, pairs: Any) -> Any:
    """Return u[2i]·v[2i] + u[2i+1]·v[2i+1], saturated to int16; this is `pmaddubsw` on x86.

    u is the uint8 `vector`, and v is the signed bytes of the integer `pairs`, repeated along it.
    """
    result = SimdVector(types.int16, vector.lane_count // 2)

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        repeated = SimdVector(pairs, vector.lane_count * 8 // pairs.bitwidth)
        u = args[0]
        v = builder.bitcast(_emit_broadcast(context, builder, args[1], pairs, repeated), u.type)
        wide_type = ir.VectorType(_INT32, result.lane_count)
        even, odd = (
            builder.mul(
                builder.zext(builder.shuffle_vector(u, u, indices), wide_type),
                builder.sext(builder.shuffle_vector(v, v, indices), wide_type),
            )
            for indices in (_emit_indices(range(first, vector.lane_count, 2)) for first in (0, 1))
        )
        sums = builder.add(even, odd)
        for comparison, limit in ((">", -(2**15)), ("<", 2**15 - 1)):
            limits = ir.Constant(wide_type, [limit] * result.lane_count)
            sums = builder.select(builder.icmp_signed(comparison, sums, limits), sums, limits)
        return builder.trunc(sums, context.get_value_type(result))

    return result(vector, pairs), generate


@intrinsic
def to_float32(_: Any, vector: Any) -> Any:
    """Convert signed integer lanes."""
    result = SimdVector(types.float32, vector.lane_count)
    return result(vector), lambda c, b, _, args: b.sitofp(args[0], c.get_value_type(result))


@intrinsic
def count_trailing_zeros(_: Any, word: Any) -> Any:
    """Return the position of the lowest set bit of a non-zero 64-bit word."""
    return types.int64(word), lambda c, b, _, args: b.cttz(args[0], ir.IntType(1)(1))


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    """Return the number of set bits in a 64-bit word."""
    return types.int64(word), lambda c, b, _, args: b.ctpop(args[0])
