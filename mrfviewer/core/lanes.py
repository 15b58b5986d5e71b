"""A SIMD value for kernels: `WIDTH` float32 numbers that arithmetic treats as one.

A kernel written with lanes reads like scalar code for one voxel and runs for `WIDTH` of them, with its
accumulators in registers, which LLVM's loop vectoriser cannot arrange. Plain numbers broadcast. Nothing
here checks bounds, and arrays are C-contiguous float32, addressed by flat index.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from mrfviewer.core.jit import WIDTH, inline

_INT = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTS = ir.VectorType(_INT, WIDTH)
_FLAGS = ("contract", "nsz")

Lanes = Any


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(f"lanes{WIDTH}")


_lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def _broadcast(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == _lanes:
        return value
    first = builder.insert_element(_FLOATS(None), context.cast(builder, value, kind, types.float32), _INT(0))
    return builder.shuffle_vector(first, first, _INTS(None))


def _operands(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    return [_broadcast(context, builder, *pair) for pair in zip(signature.args, values, strict=True)]


def _llvm(builder: Any, name: str, *operands: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32"), operands)


def _on_lanes(result: Any, build: Callable[..., Any], *kinds: Any) -> Any:
    """An intrinsic's signature and code, for a `build(builder, *operands)` whose operands are all lanes."""
    return result(*kinds), lambda context, builder, signature, values: build(
        builder, *_operands(context, builder, signature, values)
    )


def _define_operator(function: Any, instruction: str) -> None:
    type_callable(function)(lambda context: lambda left, right: _lanes if _lanes in (left, right) else None)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*_operands(context, builder, signature, values), flags=_FLAGS)

    for pair in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
        lower_builtin(function, *pair)(lower)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), _instruction)
    _define_operator(getattr(operator, f"i{_name}"), _instruction)


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    if kind.dtype != types.float32 or kind.layout != "C":
        raise TypeError(f"lanes need a C-contiguous float32 array, not {kind}")
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


@intrinsic
def load(typer: Any, array: Any, start: Any) -> Any:
    """The `WIDTH` values from flat index `start` on."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, array, *values)
        return builder.load(builder.bitcast(address, _FLOATS.as_pointer()), align=4)

    return _lanes(array, types.intp), build


@intrinsic
def store(typer: Any, array: Any, start: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *values[:2]), _FLOATS.as_pointer())
        builder.store(_broadcast(context, builder, value, values[2]), address, align=4)

    return types.void(array, types.intp, value), build


@intrinsic
def repeat(typer: Any, array: Any, index: Any) -> Any:
    """The value at one flat index, in every lane."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _broadcast(context, builder, types.float32, builder.load(_address(context, builder, array, *values)))

    return _lanes(array, types.intp), build


@intrinsic
def gather(typer: Any, array: Any, start: Any, offsets: Any) -> Any:
    """The values at flat index `start` plus each lane's offset, which is truncated to a whole number."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        base = _address(context, builder, array, *values[:2])
        indices, result = builder.fptosi(values[2], _INTS), _FLOATS(None)
        for lane in map(_INT, range(WIDTH)):
            value = builder.load(builder.gep(base, [builder.extract_element(indices, lane)]))
            result = builder.insert_element(result, value, lane)
        return result

    return _lanes(array, types.intp, _lanes), build


@intrinsic
def transpose(typer: Any, source: Any, start: Any, target: Any, to: Any, stride: Any) -> Any:
    """Copy a square of `WIDTH` rows from flat index `start` to `to`, transposed. Rows are `stride` apart in both."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def rows_of(kind: Any, array: Any, first: Any) -> list[Any]:
            starts = [builder.add(first, builder.mul(values[4], first.type(row))) for row in range(WIDTH)]
            addresses = [_address(context, builder, kind, array, each) for each in starts]
            return [builder.bitcast(each, _FLOATS.as_pointer()) for each in addresses]

        half = WIDTH // 2
        weaves = [_INTS([first + lane // 2 + lane % 2 * WIDTH for lane in range(WIDTH)]) for first in (0, half)]
        rows = [builder.load(address, align=4) for address in rows_of(source, *values[:2])]
        # Interleaving the upper rows with the lower ones, log₂ WIDTH times over, transposes them.
        for _ in range(half.bit_length()):
            rows = [builder.shuffle_vector(rows[row], rows[row + half], each) for row in range(half) for each in weaves]
        for row, address in zip(rows, rows_of(target, *values[2:4]), strict=True):
            builder.store(row, address, align=4)

    return types.void(source, types.intp, target, types.intp, types.intp), build


@intrinsic
def registers(typer: Any, like: Any) -> Any:
    """Indexable zeroed lanes, one per item of the tuple `like`. Loops of fixed length keep them in registers."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        slots = cgutils.alloca_once(builder, _FLOATS, size=len(like))
        for slot in range(len(like)):
            builder.store(_FLOATS(None), builder.gep(slots, [_INT(slot)]))
        return slots

    return types.CPointer(_lanes)(like), build


@intrinsic
def splat(typer: Any, value: Any) -> Any:
    return _on_lanes(_lanes, lambda builder, lanes: lanes, value)


@intrinsic
def sqrt(typer: Any, value: Any) -> Any:
    return _on_lanes(_lanes, lambda builder, lanes: _llvm(builder, "sqrt", lanes), value)


@intrinsic
def floor(typer: Any, value: Any) -> Any:
    return _on_lanes(_lanes, lambda builder, lanes: _llvm(builder, "floor", lanes), value)


@intrinsic
def absolute(typer: Any, value: Any) -> Any:
    return _on_lanes(_lanes, lambda builder, lanes: _llvm(builder, "fabs", lanes), value)


@intrinsic
def if_less(typer: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, `then if left < right else otherwise`."""

    def build(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", left, right), then, otherwise)

    return _on_lanes(_lanes, build, left, right, then, otherwise)


@intrinsic
def any_less(typer: Any, left: Any, right: Any) -> Any:
    def build(builder: Any, left: Any, right: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", left, right), ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return _on_lanes(types.boolean, build, left, right)


@intrinsic
def _power_of_two(typer: Any, whole: Any) -> Any:
    def build(builder: Any, whole: Any) -> Any:
        biased = builder.add(builder.fptosi(whole, _INTS), _INTS([127] * WIDTH))
        return builder.bitcast(builder.shl(biased, _INTS([23] * WIDTH)), _FLOATS)

    return _on_lanes(_lanes, build, whole)


@intrinsic
def exponent(typer: Any, value: Any) -> Any:
    """⌊log₂ value⌋, for positive normal numbers."""

    def build(builder: Any, value: Any) -> Any:
        biased = builder.lshr(builder.bitcast(value, _INTS), _INTS([23] * WIDTH))
        return builder.sitofp(builder.sub(biased, _INTS([127] * WIDTH)), _FLOATS)

    return _on_lanes(_lanes, build, value)


@intrinsic
def mantissa(typer: Any, value: Any) -> Any:
    """`value` without its `exponent`: from 1 to 2."""

    def build(builder: Any, value: Any) -> Any:
        fraction = builder.and_(builder.bitcast(value, _INTS), _INTS([2**23 - 1] * WIDTH))
        return builder.bitcast(builder.or_(fraction, _INTS([127 << 23] * WIDTH)), _FLOATS)

    return _on_lanes(_lanes, build, value)


@inline
def clip(value: Lanes, low: Any, high: Any) -> Lanes:
    """`value` held within the bounds; NaN becomes `low`."""
    value = if_less(low, value, value, low)
    return if_less(value, high, value, high)


@inline
def exp(value: Lanes) -> Lanes:
    """To 3e-7 relative, for arguments clipped to ±60, so that products of results stay normal numbers."""
    value = clip(value, -60.0, 60.0)
    whole = floor(value * 1.4426950408889634 + 0.5)
    x = value - whole * 0.693359375 + whole * 2.1219444e-4
    series = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720))))))
    return series * _power_of_two(whole)


@inline
def log(value: Lanes) -> Lanes:
    """To 2e-7 absolute, for positive normal numbers."""
    whole = exponent(value * 1.4142135)
    near_one = value * _power_of_two(0 - whole)
    x = (near_one - 1) / (near_one + 1)
    square = x * x
    return whole * 0.6931471805599453 + x * (2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))


@inline
def cos_turns(turns: Lanes) -> Lanes:
    """cos(2π turns), to 4e-6."""
    x = (0.25 - absolute(turns - floor(turns + 0.5))) * 6.283185307179586
    square = x * x
    return x * (1 - square * (1 / 6 - square * (1 / 120 - square * (1 / 5040 - square * (1 / 362880)))))


def aligned_zeros(*shape: int) -> np.ndarray:
    """A float32 array that starts on a cache line, so that no load of lanes straddles two."""
    size = int(np.prod(shape))
    spare = np.zeros(size + 16, np.float32)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + size].reshape(shape)
