"""SIMD values for Numba, which LLVM lowers to the processor's instructions.

A *vector* is `LANES` consecutive floats of one row of a matrix, and a *tile* is the vectors of `TILE_ROWS` consecutive
rows. Both support `+ - * /`, and broadcast as in NumPy. Numba's own vectorizer neither keeps several rows in registers
nor adds in a fixed order, and exact ties in ranking need equal inputs to give equal bits.

The first parameter of an intrinsic is Numba's typing context, which callers do not pass.
"""

import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

_CPU_FEATURES = binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 16 if "+avx512f" in _CPU_FEATURES else 8
TILE_ROWS = 8
FLOAT_BYTES = 4

_INT32 = ir.IntType(32)
_PREFETCH_OPTIONS = (_INT32(0), _INT32(3), _INT32(1))  # for reading, with the highest locality, into the data cache


class _BlockType(types.Type):
    """The Numba type of a vector or a tile."""

    def __init__(self, num_rows: int) -> None:
        self.num_rows = num_rows
        self.llvm_type = ir.VectorType(ir.FloatType(), num_rows * LANES)
        super().__init__(f"Block({num_rows}x{LANES})")


register_model(_BlockType)(lambda manager, block: models.PrimitiveModel(manager, block, block.llvm_type))
_VECTOR = _BlockType(1)
_TILE = _BlockType(TILE_ROWS)


def _select_lanes(builder: Any, value: Any, lanes: Iterable[int], second_value: Any = None) -> Any:
    """Return `lanes` of the concatenation of two LLVM vectors."""
    indices = list(lanes)
    mask = ir.Constant(ir.VectorType(_INT32, len(indices)), indices)
    return builder.shuffle_vector(value, second_value or value, mask)


def _broadcast_scalar(builder: Any, scalar: Any, num_lanes: int) -> Any:
    single_lane = builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, _INT32(0))
    return _select_lanes(builder, single_lane, [0] * num_lanes)


def _concatenate(builder: Any, values: list[Any]) -> Any:
    """Join LLVM vectors, whose number is a power of two."""
    while len(values) > 1:
        lanes = range(2 * values[0].type.count)
        pairs = zip(values[::2], values[1::2], strict=True)
        values = [_select_lanes(builder, first, lanes, second) for first, second in pairs]
    return values[0]


def _reduce_rows(builder: Any, value: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """Reduce each row to one lane, by repeatedly combining its two halves."""
    num_rows = value.type.count // LANES
    width = LANES
    while width > 1:
        half_width = width // 2
        low_lanes = [lane for lane in range(num_rows * width) if lane % width < half_width]
        high_lanes = [lane + half_width for lane in low_lanes]
        value = combine(_select_lanes(builder, value, low_lanes), _select_lanes(builder, value, high_lanes))
        width = half_width
    return value


def _get_address(context: Any, builder: Any, signature: Any, args: Any, row_offset: int = 0) -> Any:
    """Return the address of `matrix[row + row_offset, column]`, given a call's first three arguments."""
    matrix = context.make_array(signature.args[0])(context, builder, args[0])
    row = context.cast(builder, args[1], signature.args[1], types.intp)
    column = context.cast(builder, args[2], signature.args[2], types.intp)
    indices = [builder.add(row, row.type(row_offset)), column]
    return cgutils.get_item_pointer(context, builder, signature.args[0], matrix, indices)


def _read_vector(builder: Any, address: Any) -> Any:
    return builder.load(builder.bitcast(address, _VECTOR.llvm_type.as_pointer()), align=FLOAT_BYTES)


def _read_broadcast_scalar(builder: Any, address: Any) -> Any:
    return _broadcast_scalar(builder, builder.load(address), LANES)


def _write_vector(builder: Any, value: Any, address: Any) -> None:
    builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=FLOAT_BYTES)


def _call_function(builder: Any, name: str, return_type: Any, *args: Any) -> Any:
    function_type = ir.FunctionType(return_type, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)


def _build_load_intrinsic(block: _BlockType, read_row: Callable[[Any, Any], Any]) -> Any:
    """Return an intrinsic that takes (matrix, row, column), and applies `read_row` there to each row of a block."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        addresses = [_get_address(context, builder, signature, args, row) for row in range(block.num_rows)]
        return _concatenate(builder, [read_row(builder, address) for address in addresses])

    return intrinsic(lambda _, matrix, row, column: (block(matrix, row, column), emit))


load_vector = _build_load_intrinsic(_VECTOR, _read_vector)
load_tile = _build_load_intrinsic(_TILE, _read_vector)
load_column = _build_load_intrinsic(_TILE, _read_broadcast_scalar)
zero_vector = intrinsic(lambda _: (_VECTOR(), lambda *_: _VECTOR.llvm_type(None)))
zero_tile = intrinsic(lambda _: (_TILE(), lambda *_: _TILE.llvm_type(None)))


@intrinsic
def store_block(_: Any, matrix: Any, row: Any, column: Any, block: Any) -> Any:
    """Write `block`, a vector or a tile, starting at `matrix[row, column]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for i in range(block.num_rows):
            vector = _select_lanes(builder, args[3], range(i * LANES, (i + 1) * LANES))
            _write_vector(builder, vector, _get_address(context, builder, signature, args, i))

    return types.void(matrix, row, column, block), emit


@intrinsic
def store_row_sums(_: Any, matrix: Any, row: Any, column: Any, tile: Any) -> Any:
    """Write the row sums of `tile` to `matrix[row, column:]`, each with the bits that `reduce_sum` would give."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        row_sums = _reduce_rows(builder, args[3], builder.fadd)
        _write_vector(builder, row_sums, _get_address(context, builder, signature, args))

    return types.void(matrix, row, column, tile), emit


@intrinsic
def copy_floats(_: Any, target: Any, source: Any, count: Any) -> Any:
    """Set `target[:count] = source[:count]`, for contiguous float32 arrays that do not overlap."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target_array = context.make_array(signature.args[0])(context, builder, args[0])
        source_array = context.make_array(signature.args[1])(context, builder, args[1])
        cgutils.raw_memcpy(builder, target_array.data, source_array.data, args[2], FLOAT_BYTES)

    return types.void(target, source, types.intp), emit


@intrinsic
def prefetch(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Request the cache line of `matrix[row, column]` ahead of its use."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(_get_address(context, builder, signature, args), cgutils.voidptr_t)
        _call_function(builder, "llvm.prefetch.p0", ir.VoidType(), address, *_PREFETCH_OPTIONS)

    return types.void(matrix, row, column), emit


def _emit_llvm_intrinsic(name: str, builder: Any, *args: Any) -> Any:
    """Emit a call of the elementwise function llvm.`name`."""
    vector_type = args[0].type
    return _call_function(builder, f"llvm.{name}.v{vector_type.count}f32", vector_type, *args)


def _define_elementwise(operation: Callable[..., Any], *operand_types: Any) -> Any:
    """Return the signature and the code generator of `operation` on any mix of scalars, vectors and tiles."""
    result_type = _BlockType(max(getattr(operand_type, "num_rows", 1) for operand_type in operand_types))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = []
        for operand_type, value in zip(operand_types, args, strict=True):
            if isinstance(operand_type, _BlockType):
                operands.append(_concatenate(builder, [value] * (result_type.num_rows // operand_type.num_rows)))
            else:
                scalar = context.cast(builder, value, operand_type, types.float32)
                operands.append(_broadcast_scalar(builder, scalar, result_type.llvm_type.count))
        return operation(builder, *operands)

    return result_type(*operand_types), emit


def _build_binary_intrinsic(operation: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, left, right: _define_elementwise(operation, left, right))


def _overload_operator(python_operator: Callable[..., Any], operation: Callable[..., Any]) -> None:
    """Make `python_operator` emit `operation` if either operand is a vector or a tile."""
    function = _build_binary_intrinsic(operation)

    @overload(python_operator, jit_options={"forceinline": True})
    def select_implementation(left, right):  # type: ignore[no-untyped-def]  # Numba compares it with the lambda's
        if _BlockType in (type(left), type(right)):
            return lambda left, right: function(left, right)
        return None


def _build_reduction_intrinsic(operation: Callable[..., Any]) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        reduced = _reduce_rows(builder, args[0], partial(operation, builder))
        return builder.extract_element(reduced, _INT32(0))

    return intrinsic(lambda _, vector: (types.float32(_VECTOR), emit))


def _emit_extremum(comparison: str, builder: Any, left: Any, right: Any) -> Any:
    """Emit the lanewise minimum if `comparison` is "<", or the maximum if it is ">"."""
    return builder.select(builder.fcmp_ordered(comparison, left, right), left, right)


def _emit_multiply_by_sign(builder: Any, scale: Any, value: Any) -> Any:
    """Emit scale * sign(value), where sign(0) = 0."""
    zeros = value.type(None)
    negated_or_zero = builder.select(builder.fcmp_ordered("<", value, zeros), builder.fneg(scale), zeros)
    return builder.select(builder.fcmp_ordered(">", value, zeros), scale, negated_or_zero)


_overload_operator(operator.add, ir.IRBuilder.fadd)
_overload_operator(operator.iadd, ir.IRBuilder.fadd)
_overload_operator(operator.sub, ir.IRBuilder.fsub)
_overload_operator(operator.mul, ir.IRBuilder.fmul)
_overload_operator(operator.truediv, ir.IRBuilder.fdiv)

minimum = _build_binary_intrinsic(partial(_emit_extremum, "<"))
maximum = _build_binary_intrinsic(partial(_emit_extremum, ">"))
multiply_by_sign = _build_binary_intrinsic(_emit_multiply_by_sign)
absolute = intrinsic(lambda _, value: _define_elementwise(partial(_emit_llvm_intrinsic, "fabs"), value))
multiply_add = intrinsic(
    lambda _, left, right, addend: _define_elementwise(partial(_emit_llvm_intrinsic, "fmuladd"), left, right, addend)
)
reduce_sum = _build_reduction_intrinsic(ir.IRBuilder.fadd)
reduce_min = _build_reduction_intrinsic(partial(_emit_extremum, "<"))
