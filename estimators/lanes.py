"""Eight floats that compiled code treats as one number, so that eight small fits run as one.

numba vectorises long loops. A local fit has only short ones, and a chain of divisions and roots, so
here each lane of a vector register holds a fit of its own. LLVM maps the lanes onto whatever
registers the processor has.

`Lanes` take arithmetic, `abs`, `min`, `max`, `math.sqrt`, `math.exp`, `np.rint` and indexing. A
plain number among them counts for every lane. Comparisons give a `Mask`, which takes `&`, `|`, `~`.
No lane's result depends on another's. None of this can be called from Python.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.core.typeconv import Conversion
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_cast,
    models,
    register_model,
    type_callable,
)

LANES = 8

Lanes = Any
Mask = Any
LaneArray = Any
"""An array whose elements are `Lanes`."""

_FLOATS, _BITS, _INTEGERS = (
    ir.VectorType(each, LANES) for each in (ir.DoubleType(), ir.IntType(1), ir.IntType(64))
)
_INT32 = ir.IntType(32)
_LOG_2 = 0.693145751953125, 1.4286068203094173e-06
"""log 2 in two parts, the first so short that its multiples are exact."""
_intrinsic: Callable[[Any], Callable[..., Any]] = intrinsic


class _Vector(types.Type):
    """numba's type for `Lanes` or a `Mask`. A `scalar` converts to it."""

    def __init__(self, scalar: types.Type) -> None:
        self.scalar = scalar
        super().__init__(f"{LANES} x {scalar}")

    def can_convert_from(self, context: Any, other: types.Type) -> Conversion | None:
        plain = types.Boolean if self == _MASK else types.Integer | types.Float
        return Conversion.safe if isinstance(other, plain) else None


_LANES, _MASK = _Vector(types.float64), _Vector(types.boolean)


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, _BITS if vector == _MASK else _FLOATS)


def _keep_loops_rolled(builder: Any) -> None:
    """Loops over lanes are short and full already. Unrolled, they compile and run more slowly."""
    if not hasattr(builder.function, "unrolled"):
        builder.function.attributes.add("optsize")


def _repeat(builder: Any, value: Any) -> Any:
    _keep_loops_rolled(builder)
    single = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _INT32(0))
    return builder.shuffle_vector(single, single, ir.VectorType(_INT32, LANES)(None))


@lower_cast(types.Number, _Vector)
@lower_cast(types.Boolean, _Vector)
def _from_scalar(context: Any, builder: Any, given: Any, vector: _Vector, value: Any) -> Any:
    return _repeat(builder, context.cast(builder, value, given, vector.scalar))


def _call(name: str, builder: Any, *values: Any, result: Any = _FLOATS) -> Any:
    """Call one of LLVM's own functions."""
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _extend(function: Any, signature: Any, emit: Callable[..., Any]) -> None:
    """Give a Python function or operator a meaning for vectors. `emit` writes its instructions."""

    def typer(first: Any, second: Any = None) -> Any:
        given = (first,) if second is None else (first, second)
        fits = len(given) == len(signature.args) and signature.args[0] in given
        return signature if fits else None

    type_callable(function)(lambda context: typer)
    kinds = [type(each) for each in signature.args]
    lower_builtin(function, *kinds)(lambda context, builder, _, values: emit(builder, *values))


def _arithmetic(name: str, builder: Any, a: Any, b: Any) -> Any:
    return getattr(builder, name)(a, b, flags=["contract"])


def _compare(sign: str, builder: Any, a: Any, b: Any) -> Any:
    return builder.fcmp_ordered(sign, a, b)


def _prefer(sign: str, builder: Any, a: Any, b: Any) -> Any:
    """As with Python's `min` and `max`, the first stands if either is NaN."""
    return builder.select(_compare(sign, builder, b, a), b, a)


def _exp(builder: Any, x: Any) -> Any:
    """exp(x) = 2^k exp(x - k log 2), to rounding. x counts as no further from 0 than 708."""

    def times_plus(a: Any, b: Any, c: Any) -> Any:
        return _arithmetic("fadd", builder, _arithmetic("fmul", builder, a, b), c)

    x = _prefer("<", builder, _prefer(">", builder, x, _FLOATS(-708.0)), _FLOATS(708.0))
    # Adding this rounds to a whole k, and leaves the exponent of 2^k in the lowest bits.
    shift = _FLOATS(1.5 * 2**52 + 1023)
    shifted = times_plus(x, _FLOATS(1 / math.log(2)), shift)
    for part in _LOG_2:
        x = times_plus(builder.fsub(shift, shifted), _FLOATS(part), x)
    series = _FLOATS(0.0)
    for power in range(12, -1, -1):
        series = times_plus(series, x, _FLOATS(1 / math.factorial(power)))
    scale = builder.shl(builder.bitcast(shifted, _INTEGERS), _INTEGERS(52))
    return builder.fmul(series, builder.bitcast(scale, _FLOATS))


_UNARY, _BINARY = _LANES(_LANES), _LANES(_LANES, _LANES)
for _name, _code in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in ("", "i"):
        _extend(getattr(operator, _prefix + _name), _BINARY, partial(_arithmetic, _code))
for _name, _code in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _extend(getattr(operator, _name), _MASK(_LANES, _LANES), partial(_compare, _code))
for _function, _code in {abs: "fabs", math.sqrt: "sqrt", np.rint: "rint"}.items():
    _extend(_function, _UNARY, partial(_call, f"llvm.{_code}.v{LANES}f64"))
for _function in (operator.and_, operator.iand):
    _extend(_function, _MASK(_MASK, _MASK), ir.IRBuilder.and_)
_extend(operator.or_, _MASK(_MASK, _MASK), ir.IRBuilder.or_)
_extend(operator.invert, _MASK(_MASK), lambda builder, a: builder.xor(a, _BITS([1] * LANES)))
_extend(operator.pow, _BINARY, partial(_call, f"llvm.pow.v{LANES}f64"))
_extend(operator.getitem, types.float64(_LANES, types.intp), ir.IRBuilder.extract_element)
_extend(math.exp, _UNARY, _exp)
_extend(min, _BINARY, partial(_prefer, "<"))
_extend(max, _BINARY, partial(_prefer, ">"))


def _primitive(signature: Any, emit: Callable[..., Any]) -> tuple:
    return signature, lambda context, builder, _, values: emit(builder, *values)


@_intrinsic
def unroll_loops(_: Any) -> tuple:
    """Let LLVM unroll and copy the calling function's loops. Call it before any use of lanes."""
    return _primitive(types.none(), lambda builder: setattr(builder.function, "unrolled", True))


@_intrinsic
def where(_: Any, condition: Any, chosen: Any, other: Any) -> tuple:
    """`chosen if condition else other`, lane by lane or for plain numbers."""
    kind = _LANES if condition == _MASK else types.float64
    return _primitive(kind(condition, kind, kind), ir.IRBuilder.select)


@_intrinsic
def every(_: Any, value: Any) -> tuple:
    """The same number, or truth value, in every lane."""
    kind = _MASK if isinstance(value, types.Boolean) else _LANES
    return _primitive(kind(kind), lambda builder, lanes: lanes)


@_intrinsic
def counting(_: Any, start: Any) -> tuple:
    """The lanes start, start + 1, and so on."""
    return _primitive(_UNARY, lambda builder, a: builder.fadd(a, _FLOATS(list(range(LANES)))))


@_intrinsic
def pick(_: Any, values: Any, lanes: Any) -> tuple:
    """In each lane, the one of `values` that `lanes` names, from 0 to 7."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        values, places = arguments[0], builder.fptosi(arguments[1], _INTEGERS)
        # LLVM has no portable permutation, and seldom sees that the general form is one.
        if "+avx512f" in context.codegen().magic_tuple()[2].split(","):
            return _call("llvm.x86.avx512.permvar.df.512", builder, values, places)
        result = values
        for lane in map(_INT32, range(LANES)):
            value = builder.extract_element(values, builder.extract_element(places, lane))
            result = builder.insert_element(result, value, lane)
        return result

    return _BINARY, emit


@_intrinsic
def some(_: Any, mask: Any) -> tuple:
    """Whether any lane is true."""
    name = f"llvm.vector.reduce.or.v{LANES}i1"
    return _primitive(types.boolean(_MASK), partial(_call, name, result=_BITS.element))


@_intrinsic
def first_true(_: Any, mask: Any) -> tuple:
    """The number of the first true lane, or `LANES`."""
    return _primitive(types.intp(_MASK), partial(_count_false, "cttz"))


@_intrinsic
def false_at_end(_: Any, mask: Any) -> tuple:
    """How many lanes follow the last true one, or `LANES`."""
    return _primitive(types.intp(_MASK), partial(_count_false, "ctlz"))


def _count_false(name: str, builder: Any, mask: Any) -> Any:
    bits = builder.bitcast(mask, ir.IntType(LANES))
    return builder.zext(getattr(builder, name)(bits, cgutils.false_bit), _INTEGERS.element)


def _reduce(combine: Callable[..., Any], builder: Any, values: Any) -> Any:
    half = LANES
    while half := half // 2:
        order = ir.VectorType(_INT32, LANES)([lane ^ half for lane in range(LANES)])
        values = combine(builder, values, builder.shuffle_vector(values, values, order))
    return builder.extract_element(values, _INT32(0))


@_intrinsic
def total_of(_: Any, values: Any) -> tuple:
    """The sum of the lanes."""
    return _primitive(types.float64(_LANES), partial(_reduce, ir.IRBuilder.fadd))


@_intrinsic
def least_of(_: Any, values: Any) -> tuple:
    """The smallest lane. None may be NaN."""
    return _primitive(types.float64(_LANES), partial(_reduce, partial(_prefer, "<")))


def _access(
    verb: str, context: Any, builder: Any, kind: Any, array: Any, start: Any, lanes: Any = None
) -> Any:
    """Load or store those of the eight numbers from `array[start]` on that are in the array."""
    array = context.make_array(kind)(context, builder, array)
    steps = _INTEGERS(list(range(LANES)))
    left = builder.sub(builder.extract_value(array.shape, 0), start)
    inside = builder.icmp_signed("<", steps, _repeat(builder, left))
    address = cgutils.get_item_pointer(context, builder, kind, array, [start])
    if kind.layout == "C":
        name = f"llvm.masked.{verb}.v{LANES}f64.p0"
        address = builder.bitcast(address, _FLOATS.as_pointer())
    else:
        name = f"llvm.masked.{'gather' if verb == 'load' else 'scatter'}.v{LANES}f64.v{LANES}p0"
        offsets = builder.mul(steps, _repeat(builder, builder.extract_value(array.strides, 0)))
        first = _repeat(builder, builder.ptrtoint(address, _INTEGERS.element))
        address = builder.inttoptr(builder.add(first, offsets), ir.VectorType(address.type, LANES))
    if lanes is None:
        return _call(name, builder, address, _INT32(8), inside, _FLOATS(None))
    return _call(name, builder, lanes, address, _INT32(8), inside, result=ir.VoidType())


@_intrinsic
def load(_: Any, array: Any, start: Any) -> tuple | None:
    """Eight numbers of a 1-D array from `start` on, with zeros past its end."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return _access("load", context, builder, array, *values)

    return (_LANES(array, types.intp), emit) if array.dtype == types.float64 else None


@_intrinsic
def store(_: Any, array: Any, start: Any, lanes: Any) -> tuple | None:
    """Undo `load`. Nothing is written past the end."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        _access("store", context, builder, array, *values)

    return (types.none(array, types.intp, _LANES), emit) if array.dtype == types.float64 else None


@_intrinsic
def as_lanes(_: Any, array: Any) -> tuple | None:
    """View a contiguous array as a `LaneArray` without its last axis, of length `LANES`."""
    kind = types.Array(_LANES, array.ndim - 1, "C", aligned=False)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        given = context.make_array(array)(context, builder, values[0])
        shape = cgutils.unpack_tuple(builder, given.shape)[:-1]
        strides = cgutils.unpack_tuple(builder, given.strides)[:-1]
        return _array(context, builder, kind, given.data, shape, strides, given.meminfo)

    return (kind(array), emit) if (array.dtype, array.layout) == (types.float64, "C") else None


@_intrinsic
def registers(_: Any, count: Any) -> tuple | None:
    """A `LaneArray` of a constant length, filled with zeros, that lasts until the caller returns.

    LLVM holds it in registers if every loop that indexes it is unrolled in full.
    """
    kind = types.Array(_LANES, 1, "C")

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        space = ir.ArrayType(_FLOATS, count.literal_value)
        data = cgutils.alloca_once_value(builder, space(None))
        shape, strides = [_INTEGERS.element(space.count)], [_INTEGERS.element(8 * LANES)]
        return _array(context, builder, kind, data, shape, strides, None)

    return (kind(count), emit) if isinstance(count, types.IntegerLiteral) else None


def _array(
    context: Any, builder: Any, kind: Any, data: Any, shape: Any, strides: Any, owner: Any
) -> Any:
    array = context.make_array(kind)(context, builder)
    data = builder.bitcast(data, array.data.type)
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=8 * LANES, meminfo=owner
    )
    return impl_ret_borrowed(context, builder, kind, array._getvalue())
