"""Sixteen numbers at a time, for kernels. LLVM maps them to whatever vector unit the machine has.

`Reals` holds 16 float32. `Lanes` holds 16 complex64, stored as 16 real parts and then 16 imaginary parts.
Both take `+`, `-` and `*`, with each other and with scalars. These functions work only inside kernels.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numba
import numba.extending
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils
from numpy.typing import NDArray

from tap_core.arrays import Floats
from tap_core.simd.jit import INNER

WIDTH = 16
CACHE_LINE = 64
Lanes = Any
Reals = Any

types: Any = numba.types
_extend: Any = numba.extending
_utils: Any = cgutils
_FLOAT, _INDEX = ir.FloatType(), ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, WIDTH)
_FLAGS = ("contract", "reassoc", "nsz")


class _Vector(numba.types.Type):
    def __init__(self, parts: int) -> None:
        self.parts = parts
        types.Type.__init__(self, f"Vector{parts}")


STRIP = WIDTH * (4 if binding.get_host_cpu_features().get("avx512f") else 1)
"""As many float32 as four sums may each hold, and all stay in the machine's registers."""

_REALS, _LANES, _STRIP = _Vector(1), _Vector(2), _Vector(STRIP // WIDTH)
_extend.register_model(_Vector)(
    lambda manager, kind: _extend.models.PrimitiveModel(manager, kind, ir.ArrayType(_VECTOR, kind.parts))
)


def aligned_zeros(*shape: int) -> Floats:
    """float32 zeros that start on a cache line."""
    return aligned_bytes(4 * math.prod(shape)).view(np.float32).reshape(shape)


def aligned_bytes(count: int) -> NDArray[np.uint8]:
    spare = np.zeros(count + CACHE_LINE, np.uint8)
    return spare[-spare.ctypes.data % CACHE_LINE :][:count]


def _operation(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make an intrinsic from `emit(builder, *parts)`: operands and result are lists of real vectors."""

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            operands = [_parts(context, builder, *pair) for pair in zip(signature.args, values, strict=True)]
            parts = emit(builder, *operands)
            if isinstance(signature.return_type, _Vector):
                return _utils.pack_array(builder, parts)
            return _utils.pack_struct(builder, parts) if len(parts) == 2 else parts[0]

        if emit.__code__.co_argcount == 2:
            return _extend.intrinsic(lambda _, a: (result(a)(a), generate))
        return _extend.intrinsic(lambda _, a, b: (result(a, b)(a, b), generate))

    return define


def _parts(context: Any, builder: Any, kind: Any, value: Any) -> list[Any]:
    if isinstance(kind, _Vector):
        return list(_utils.unpack_tuple(builder, value, kind.parts))
    if isinstance(kind, types.Complex):
        scalars = _utils.unpack_tuple(builder, context.cast(builder, value, kind, types.complex64), 2)
    else:
        scalars = [context.cast(builder, value, kind, types.float32)]
    first = [builder.insert_element(_VECTOR(ir.Undefined), scalar, _INDEX(0)) for scalar in scalars]
    return [_shuffle(builder, vector, vector, [0] * WIDTH) for vector in first]


def _shuffle(builder: Any, a: Any, b: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(_INDEX, WIDTH)(picks))


def _call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    function = _utils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32")
    return builder.call(function, operands, fastmath=(*_FLAGS, "nnan"))


def _widest(*kinds: Any) -> Any:
    return _Vector(max(2 if isinstance(kind, types.Complex) else getattr(kind, "parts", 1) for kind in kinds))


@_operation(_widest)
def _add(builder: Any, a: Any, b: Any) -> Any:
    return [builder.fadd(x, y, flags=_FLAGS) for x, y in zip(a, b, strict=True)]


@_operation(_widest)
def _subtract(builder: Any, a: Any, b: Any) -> Any:
    return [builder.fsub(x, y, flags=_FLAGS) for x, y in zip(a, b, strict=True)]


@_operation(_widest)
def _multiply(builder: Any, a: Any, b: Any) -> Any:
    terms = [builder.fmul(x, y, flags=_FLAGS) for x in a for y in b]
    if len(a) != 2 or len(b) != 2:
        return terms
    return [builder.fsub(terms[0], terms[3], flags=_FLAGS), builder.fadd(terms[1], terms[2], flags=_FLAGS)]


def _overload(symbol: Any, operation: Any) -> None:
    def choose(a: Any, b: Any) -> Any:
        return (lambda a, b: operation(a, b)) if isinstance(a, _Vector) else None

    _extend.overload(symbol, jit_options=INNER | {"forceinline": True}, strict=False)(choose)


for _symbols, _implementation in (
    ((operator.add, operator.iadd), _add),
    ((operator.sub, operator.isub), _subtract),
    ((operator.mul, operator.imul), _multiply),
):
    for _symbol in _symbols:
        _overload(_symbol, _implementation)


@_operation(_widest)
def spread(builder: Any, scalar: Any) -> Any:
    """The scalar in every lane."""
    return scalar


@_operation(lambda scalar: _STRIP)
def spread_strip(builder: Any, scalar: Any) -> Any:
    return scalar * _STRIP.parts


@_operation(lambda real, imag: _LANES)
def join(builder: Any, real: Any, imag: Any) -> Any:
    return real + imag


@_operation(lambda z: _LANES)
def unzipped(builder: Any, z: Any) -> Any:
    """For what `load` takes from an array of complex64, whose real and imaginary parts alternate."""
    return [_shuffle(builder, z[0], z[1], list(range(part, 2 * WIDTH, 2))) for part in (0, 1)]


@_operation(lambda z: _REALS)
def real_part(builder: Any, z: Any) -> Any:
    return z[:1]


@_operation(lambda z: _REALS)
def imag_part(builder: Any, z: Any) -> Any:
    return z[1:]


@_operation(lambda z: _LANES)
def conj(builder: Any, z: Any) -> Any:
    return [z[0], builder.fneg(z[1])]


@_operation(lambda z: _LANES)
def times_j(builder: Any, z: Any) -> Any:
    return [builder.fneg(z[1]), z[0]]


@_operation(lambda a, b: _REALS)
def real_product(builder: Any, a: Any, b: Any) -> Any:
    """Re(conj(a)·b) in each lane."""
    return [builder.fadd(*(builder.fmul(x, y, flags=_FLAGS) for x, y in zip(a, b, strict=True)), flags=_FLAGS)]


@_operation(lambda x: _REALS)
def nearest_whole(builder: Any, x: Any) -> Any:
    return [_call(builder, "rint", _VECTOR, x[0])]


@_operation(lambda x: types.complex64 if x == _LANES else types.float32)
def total(builder: Any, x: Any) -> Any:
    """The sum over lanes."""
    return [_call(builder, "vector.reduce.fadd", _FLOAT, _FLOAT(-0.0), part) for part in x]


@_operation(lambda x: types.float32)
def largest(builder: Any, x: Any) -> Any:
    return [_call(builder, "vector.reduce.fmax", _FLOAT, x[0])]


def _address(context: Any, builder: Any, signature: Any, values: Any, parts: int) -> Any:
    """Where array[index] starts; missing trailing indices are 0."""
    kind, index_kind = signature.args[:2]
    if isinstance(index_kind, types.BaseTuple):
        given = zip(_utils.unpack_tuple(builder, values[1]), index_kind, strict=True)
    else:
        given = zip([values[1]], [index_kind], strict=True)
    index = [context.cast(builder, value, each, types.intp) for value, each in given]
    index += [context.get_constant(types.intp, 0)] * (kind.ndim - len(index))
    array = context.make_array(kind)(context, builder, values[0])
    item = _utils.get_item_pointer(context, builder, kind, array, index, boundscheck=context.enable_boundscheck)
    return builder.bitcast(item, ir.ArrayType(_VECTOR, parts).as_pointer())


def _loader(kind: _Vector) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, kind.parts), align=4)

    return _extend.intrinsic(lambda _, array, index: (kind(array, index), generate))


load = _loader(_LANES)
"""`load(array, index)`: the `Lanes` that start at `array[index]`."""
load_reals, load_strip = _loader(_REALS), _loader(_STRIP)


def _generate_store(context: Any, builder: Any, signature: Any, values: Any) -> None:
    builder.store(values[2], _address(context, builder, signature, values, signature.args[2].parts), align=4)


store = _extend.intrinsic(lambda _, array, index, value: (types.void(array, index, value), _generate_store))
"""`store(array, index, value)`: the inverse of `load` and `load_reals`."""


def _generate_transpose(context: Any, builder: Any, signature: Any, values: Any) -> None:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    places = [builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [_INDEX(row)]) for row in range(WIDTH)]
    rows = [builder.load(place, align=4) for place in places]

    def zipped(group: list[Any], size: int, reach: int) -> list[Any]:
        """Two perfect shuffles transpose four rows, in units of `size` lanes within each `reach` of them."""
        starts = [
            (first + unit, other) for first in range(0, WIDTH, reach) for unit in (0, size) for other in (0, WIDTH)
        ]
        low = [start + other + lane for start, other in starts for lane in range(size)]
        for _ in range(2):
            halves = low, [pick + reach // 2 for pick in low]
            group = [_shuffle(builder, group[row], group[row + 2], picks) for row in (0, 1) for picks in halves]
        return group

    # Within blocks of 4 × 4, and then of those blocks: every vector unit has single instructions for both.
    for first in range(4):
        rows[4 * first : 4 * first + 4] = zipped(rows[4 * first : 4 * first + 4], 1, 4)
    for first in range(4):
        rows[first::4] = zipped(rows[first::4], 4, WIDTH)
    for row, place in zip(rows, places, strict=True):
        builder.store(row, place, align=4)


transpose = _extend.intrinsic(lambda _, tile: (types.void(tile), _generate_transpose))
"""`transpose(tile)`: transpose 16 × 16 float32 in place."""
