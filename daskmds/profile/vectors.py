"""Explicit vectors of floats for numba, which LLVM lowers to AVX-512, AVX2 or NEON.

A value is a few registers. A *patch* is GROUPS rows by WIDTH columns of a tile: its rows lie WIDTH
apart, so lane k of it is on the k-th of SPAN adjacent diagonals, and all rows share the columns' loads.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, models, register_model
from numpy.typing import NDArray

from daskmds.jit import callee, inlined

Reals = NDArray[Any]  # float32, or float64 where that cannot tell matches apart


def _has_avx512() -> bool:
    if config.CPU_FEATURES is not None:
        return "+avx512f" in config.CPU_FEATURES
    return config.CPU_NAME is None and "+avx512f" in codegen.get_host_cpu_features()


# A patch's sums and peaks must stay in registers: 32 of them with AVX-512, 16 with AVX2.
LANES, GROUPS = (16, 6) if _has_avx512() else (8, 3)
WIDTH = 2 * LANES
SPAN = GROUPS * WIDTH
# As many diagonals as fit when each needs more registers.
_PART = {types.float32: GROUPS // 2 * WIDTH, types.float64: GROUPS // 3 * WIDTH}
REGISTERS = SPAN // LANES

_INDEX = ir.IntType(32)


def aligned(count: int, length: int, dtype: Any) -> Reals:
    """Rows of zeros that begin on cache lines."""
    length += -length % 16
    raw = np.zeros(count * length + 16, dtype)
    return raw[-raw.ctypes.data % 64 // raw.itemsize :][: count * length].reshape(count, length)


class Vector(types.Type):
    """Sized for float32. In float64, which few tiles need, each register stands for two."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(name=f"{dtype}x{LANES}x{count}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.ArrayType(ir.VectorType(element, LANES), vector.count))


def _pack(builder: Any, registers: list[Any]) -> Any:
    return cgutils.pack_array(builder, registers)


def address(context: Any, builder: Any, kind: Any, array: Any, index: Any, shift: int) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.gep(builder.gep(data, [index], inbounds=True), [index.type(shift)], inbounds=True)


def emit_load(builder: Any, address: Any) -> Any:
    return builder.load(builder.bitcast(address, ir.VectorType(address.type.pointee, LANES).as_pointer()), align=4)


def emit_store(builder: Any, address: Any, register: Any) -> None:
    builder.store(register, builder.bitcast(address, register.type.as_pointer()), align=4)


def _bits(builder: Any, register: Any) -> Any:
    width = 32 if isinstance(register.type.element, ir.FloatType) else 64
    return builder.bitcast(register, ir.VectorType(ir.IntType(width), LANES))


def emit_broadcast(builder: Any, address: Any) -> Any:
    value = builder.load(address)
    first = builder.insert_element(ir.VectorType(value.type, LANES)(ir.Undefined), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)(None))


def _loader(read: Callable[[Any, Any], Any], all_shifts: list[int], is_part: bool = False) -> Any:
    """Make `f(array, index)`, which reads one register at each shift from the index."""

    def typer(_: Any, array: Any, index: Any) -> Any:
        shifts = all_shifts[: _PART[array.dtype] // LANES] if is_part else all_shifts

        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            loaded = {
                shift: read(builder, address(context, builder, array, args[0], args[1], shift))
                for shift in dict.fromkeys(shifts)
            }
            return _pack(builder, [loaded[shift] for shift in shifts])

        return Vector(array.dtype, len(shifts))(array, types.intp), build

    return intrinsic(typer)


def _loaders(is_part: bool) -> tuple[Any, Any, Any]:
    """For the diagonals themselves, for their columns, and for their rows."""
    firsts = range(0, SPAN, LANES)
    columns, rows = [first % WIDTH for first in firsts], [first % WIDTH - first for first in firsts]
    return (
        _loader(emit_load, list(firsts), is_part),
        _loader(emit_load, columns, is_part),
        _loader(emit_broadcast, rows, is_part),
    )


load = _loader(emit_load, [0])
broadcast = _loader(emit_broadcast, [0])
load_four, broadcast_four = (_loader(read, [0, 1, 2, 3]) for read in (emit_load, emit_broadcast))  # successive steps
load_patch, patch_columns, patch_rows = _loaders(is_part=False)
load_part, part_columns, part_rows = _loaders(is_part=True)
part_size = intrinsic(lambda _, array: (types.intp(array), lambda *_: cgutils.intp_t(_PART[array.dtype])))


def _each(operation: Callable[..., Any]) -> Callable[..., Any]:
    """Generate `operation` register by register."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = zip(*(cgutils.unpack_tuple(builder, arg) for arg in args), strict=True)
        return _pack(builder, [operation(builder, *registers) for registers in operands])

    return build


def _binary(operation: Callable[[Any, Any, Any], Any]) -> Any:
    return intrinsic(lambda _, a, b: (a(a, a), _each(operation)) if a == b else None)


add = _binary(lambda builder, a, b: builder.fadd(a, b))
multiply = _binary(lambda builder, a, b: builder.fmul(a, b))
# Compare-and-select is one instruction; llvm.maxnum adds two more to handle NaN.
maximum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
minimum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
subtract = _binary(lambda builder, a, b: builder.fsub(a, b))


def emit_fma(builder: Any, *registers: Any) -> Any:
    kind = registers[0].type
    name = f"llvm.fmuladd.v{LANES}{kind.element.intrinsic_name}"
    return builder.call(
        cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind] * 3), name), registers
    )


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c"""
    return a(a, a, a), _each(emit_fma)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of its registers."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _pack(builder, [reduce(builder.fadd, cgutils.unpack_tuple(builder, args[0]))])

    return Vector(vector.dtype, 1)(vector), build


@intrinsic
def excess(_: Any, c: Any, a: Any, b: Any) -> Any:
    """c - a * b"""
    return a(a, a, a), _each(lambda builder, c, a, b: emit_fma(builder, builder.fneg(a), b, c))


@intrinsic
def join_signs(_: Any, signs: Any, a: Any, b: Any) -> Any:
    """Leave negative only the lanes that are so in all three."""

    def join(builder: Any, *registers: Any) -> Any:
        return builder.bitcast(reduce(builder.and_, (_bits(builder, r) for r in registers)), registers[0].type)

    return signs(signs, a, b), _each(join)


@intrinsic
def sign_clear(_: Any, signs: Any) -> Any:
    """Flag each register that has a lane without the sign bit."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        registers = [_bits(builder, register) for register in cgutils.unpack_tuple(builder, args[0])]
        return _flags(builder, [builder.icmp_signed(">=", register, register.type(None)) for register in registers])

    return types.intp(signs), build


def _flags(builder: Any, masks: list[Any]) -> Any:
    word = cgutils.intp_t
    bits = word(0)
    for k, mask in enumerate(masks):
        any_lane = cgutils.is_true(builder, builder.bitcast(mask, ir.IntType(LANES)))
        bits = builder.or_(bits, builder.shl(builder.zext(any_lane, word), word(k)))
    return bits


@intrinsic
def filled(_: Any, like: Any, value: Any) -> Any:
    """A vector as long as `like` with `value` in every lane."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _pack(builder, [emit_broadcast(builder, cgutils.alloca_once_value(builder, args[1]))] * like.count)

    return like(like, like.dtype), build


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for k, register in enumerate(cgutils.unpack_tuple(builder, args[2])):
            emit_store(builder, address(context, builder, array, args[0], args[1], k * LANES), register)

    return types.void(array, types.intp, vector), build


@intrinsic
def at_least(_: Any, a: Any, b: Any) -> Any:
    """Flag where a >= b: a bit for each lane of a single register, or for each register of a patch."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = zip(*(cgutils.unpack_tuple(builder, arg) for arg in args), strict=True)
        masks = [builder.fcmp_ordered(">=", *registers) for registers in operands]
        if len(masks) == 1:
            return builder.zext(builder.bitcast(masks[0], ir.IntType(LANES)), cgutils.intp_t)
        return _flags(builder, masks)

    return types.intp(a, a), build


@inlined
def not_negative(vector: Any) -> int:
    return at_least(vector, filled(vector, 0.0))


@callee
def widen_minima(values: Reals, count: int, width: int, wider: int) -> None:
    """Each value is the least of `width` successive ones, of `count`. Make it that of `wider`, where so many follow.

    It may spoil a register beyond them.
    """
    while width < wider:
        shift = min(width, wider - width)
        width += shift
        for i in range(0, count - width + 1, LANES):
            store(values, i, minimum(load(values, i), load(values, i + shift)))
