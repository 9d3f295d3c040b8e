"""A row of 64 floats as one value in compiled code, which LLVM holds in vector registers.

Numba vectorises a loop over an array, but sends a running total through memory on every pass.
These operations round as the scalar ones do (a product, then a sum), on any processor.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

LANES = 64

# Callers leave out an intrinsic's first parameter, which numba's own annotation does not know.
intrinsic: Any = extending.intrinsic


class Lanes(types.Type):
    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, LANES))


@intrinsic
def load(typing: Any, matrix: Any, row: Any) -> Any:
    """`matrix[row]`, of a C-contiguous (rows, LANES) matrix. The row is not checked."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=1)

    return Lanes(matrix.dtype)(matrix, types.uintp), emit


@intrinsic
def store(typing: Any, matrix: Any, row: Any, lanes: Any) -> Any:
    """`matrix[row] = lanes`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=1)

    return types.void(matrix, types.uintp, Lanes(matrix.dtype)), emit


@intrinsic
def add_scaled(typing: Any, total: Any, factor: Any, lanes: Any) -> Any:
    """`total + factor * lanes`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total, factor, lanes = args
        first = builder.insert_element(lanes.type(None), factor, cgutils.int32_t(0))
        everywhere = ir.VectorType(cgutils.int32_t, LANES)(None)
        factors = builder.shuffle_vector(first, first, everywhere)
        return builder.fadd(total, builder.fmul(factors, lanes))

    return total(total, total.dtype, total), emit


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    matrix = signature.args[0]
    data = context.make_array(matrix)(context, builder, args[0]).data
    first = builder.gep(data, [builder.mul(args[1], args[1].type(LANES))])
    return builder.bitcast(first, context.get_value_type(Lanes(matrix.dtype)).as_pointer())
