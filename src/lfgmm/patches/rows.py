"""Numba intrinsics that treat one row of a patch as a SIMD vector.

Numba does not vectorise loops as short as a row. The row's length is that of `size_tuple`, and the
arrays are contiguous float32 vectors. Indices are not checked.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

# Callers omit the first parameter of an intrinsic, the typing context.
define_intrinsic: Any = intrinsic


def _get_row_pointer(context: Any, builder: Any, signature: Any, arguments: Any, n: int) -> Any:
    """Return the address of the row whose array and index are the arguments `n` and `n + 1`."""
    if signature.args[n] != types.float32[::1]:
        raise TypeError(f"expected a contiguous float32 vector, got {signature.args[n]}")
    array = context.make_array(signature.args[n])(context, builder, arguments[n])
    row_type = ir.VectorType(ir.FloatType(), len(signature.args[0]))
    return builder.bitcast(builder.gep(array.data, [arguments[n + 1]]), row_type.as_pointer())


@define_intrinsic
def copy_row(_: Any, size_tuple: Any, target: Any, i: Any, source: Any, j: Any) -> Any:
    """Compute ``target[i : i + size] = source[j : j + size]``."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, source = (
            _get_row_pointer(context, builder, signature, arguments, n) for n in (1, 3)
        )
        builder.store(builder.load(source, align=4), target, align=4)

    return types.void(size_tuple, target, types.intp, source, types.intp), generate_code


@define_intrinsic
def add_weighted_row(
    _: Any,
    size_tuple: Any,
    target: Any,
    i: Any,
    source: Any,
    j: Any,
    window: Any,
    k: Any,
    weight: Any,
) -> Any:
    """Compute ``target[i : i + size] += weight * window[k : k + size] * source[j : j + size]``."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointers = [_get_row_pointer(context, builder, signature, arguments, n) for n in (1, 3, 5)]
        total, values, window = (builder.load(pointer, align=4) for pointer in pointers)
        weights = ir.Constant(total.type, ir.Undefined)
        for lane in range(total.type.count):
            weights = builder.insert_element(weights, arguments[7], ir.IntType(32)(lane))
        product = builder.fmul(builder.fmul(weights, window), values)
        builder.store(builder.fadd(total, product), pointers[0], align=4)

    index = types.intp
    signature = types.void(size_tuple, target, index, source, index, window, index, types.float32)
    return signature, generate_code
