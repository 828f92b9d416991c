"""What compiled CPA programs are made of: numba intrinsics on vectors of LANES cells.

Left to find the vectors itself, LLVM gave slower loops and took longer over them. Arithmetic here
is exact IEEE, on a vector or on a float64. Nothing checks bounds: the layout fixes them all.
Throughout, `ll` is llvmlite's IR builder.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from irispipe_nodes.cpa import noise
from irispipe_nodes.cpa.instructions import LANES

_FLOATS, _LANE = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)


class CellVectorType(types.Type):  # type: ignore[misc]
    """The numba type of LANES neighbouring cells of a row."""


CELLS = CellVectorType("cpa_cells")
register_model(CellVectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _unary(build: Callable[..., Any], result: Any = None) -> Any:
    return intrinsic(lambda _, a: ((result or a)(a), lambda _, ll, __, args: build(ll, *args)))


def _binary(build: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, a, b: (a(a, a), lambda _, ll, __, args: build(ll, *args)))


def _constant(like: Any, number: float) -> Any:
    return ir.Constant(like.type, [number] * LANES if like.type == _FLOATS else number)


def _call(ll: Any, name: str, a: Any) -> Any:
    name = f"llvm.{name}.{f'v{LANES}f32' if a.type == _FLOATS else 'f64'}"
    return ll.call(ll.module.declare_intrinsic(name, fnty=ir.FunctionType(a.type, [a.type])), [a])


def _shuffle(ll: Any, vector: Any, lanes: list[int]) -> Any:
    return ll.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_LANE, len(lanes)), lanes))


def _splat(ll: Any, value: Any) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, LANES), None)
    return _shuffle(ll, ll.insert_element(empty, value, _LANE(0)), [0] * LANES)


def _fold(ll: Any, vector: Any) -> Any:
    while half := vector.type.count // 2:
        low, high = list(range(half)), list(range(half, 2 * half))
        vector = ll.fadd(_shuffle(ll, vector, low), _shuffle(ll, vector, high))
    return ll.extract_element(vector, _LANE(0))


def _address(context: Any, ll: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.args[0])(context, ll, args[0])
    return ll.bitcast(ll.gep(array.data, [args[1]]), _FLOATS.as_pointer())


def _load(_: Any, array: Any, start: Any) -> Any:
    def build(context: Any, ll: Any, signature: Any, args: Any) -> Any:
        return ll.load(_address(context, ll, signature, args), align=4)

    return CELLS(array, types.intp), build


def _store(_: Any, array: Any, start: Any, cells: Any) -> Any:
    def build(context: Any, ll: Any, signature: Any, args: Any) -> Any:
        ll.store(args[2], _address(context, ll, signature, args), align=4)
        return context.get_dummy_value()

    return types.none(array, types.intp, CELLS), build


def _prefetch(_: Any, array: Any, start: Any) -> Any:
    def build(context: Any, ll: Any, signature: Any, args: Any) -> Any:
        address = _address(context, ll, signature, args)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _LANE, _LANE, _LANE])
        hint = ll.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        ll.call(hint, [address, _LANE(0), _LANE(2), _LANE(1)])  # To read, into L2, as data.
        return context.get_dummy_value()

    return types.none(array, types.intp), build


def _keep(_: Any, cells: Any, low: Any, high: Any) -> Any:
    def build(_: Any, ll: Any, __: Any, args: Any) -> Any:
        lanes = ir.Constant(ir.VectorType(_LANE, LANES), list(range(LANES)))
        low, high = (_splat(ll, ll.trunc(bound, _LANE)) for bound in args[1:])
        inside = ll.and_(ll.icmp_signed(">=", lanes, low), ll.icmp_signed("<", lanes, high))
        return ll.select(inside, args[0], _constant(args[0], 0))

    return CELLS(CELLS, types.intp, types.intp), build


def _where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    def build(_: Any, ll: Any, __: Any, args: Any) -> Any:
        return ll.select(ll.fcmp_unordered("!=", args[0], _constant(args[0], 0)), *args[1:])

    return a(a, a, a), build


def _noise(_: Any, seed: Any, count: Any, stream: Any, first_cell: Any) -> Any:
    def build(_: Any, ll: Any, __: Any, args: Any) -> Any:
        words = ir.VectorType(_LANE, LANES)

        def each(number: int) -> Any:
            return ir.Constant(words, [number] * LANES)

        def mix(bits: Any) -> Any:
            for shift, factor in noise.MIXER:
                bits = ll.mul(ll.xor(bits, ll.lshr(bits, each(shift))), each(factor))
            return bits

        seed, count = (ll.bitcast(plane, words) for plane in args[:2])
        stream, first = (_splat(ll, ll.trunc(number, _LANE)) for number in args[2:])
        key = mix(ll.add(mix(ll.add(mix(seed), stream)), count))
        bits = mix(ll.xor(mix(ll.add(first, ir.Constant(words, list(range(LANES))))), key))
        pairs = ll.add(*(ll.and_(half, each(0xFF00FF)) for half in (bits, ll.lshr(bits, each(8)))))
        total = ll.sitofp(ll.lshr(ll.mul(pairs, each(0x10001)), each(16)), _FLOATS)
        return ll.fmul(ll.fsub(total, _constant(total, noise.MEAN)), _constant(total, noise.SCALE))

    return CELLS(CELLS, CELLS, types.intp, types.intp), build


PRIMITIVES = {
    "add": _binary(lambda ll, a, b: ll.fadd(a, b)),
    "sub": _binary(lambda ll, a, b: ll.fsub(a, b)),
    "mul": _binary(lambda ll, a, b: ll.fmul(a, b)),
    "div": _binary(lambda ll, a, b: ll.fdiv(a, b)),
    "neg": _unary(lambda ll, a: ll.fneg(a)),
    "abs": _unary(lambda ll, a: _call(ll, "fabs", a)),
    "sqrt": _unary(lambda ll, a: _call(ll, "sqrt", a)),
    "minimum": _binary(lambda ll, a, b: ll.select(ll.fcmp_ordered("<", a, b), a, b)),
    "maximum": _binary(lambda ll, a, b: ll.select(ll.fcmp_ordered(">", a, b), a, b)),
    "less": _binary(
        lambda ll, a, b: ll.select(ll.fcmp_ordered("<", a, b), _constant(a, 1), _constant(a, 0))
    ),
    "where": intrinsic(_where),
    "broadcast": _unary(lambda ll, a: _splat(ll, ll.fptrunc(a, ir.FloatType())), CELLS),
    "noise": intrinsic(_noise),  # noise(seed, count, stream, first_cell) is `noise.draw`
    "ring": _binary(lambda ll, a, b: ll.urem(a, b)),  # ring(row, rows) is % with no test of sign
    "load": intrinsic(_load),  # load(array, start), counting cells
    "store": intrinsic(_store),  # store(array, start, cells)
    "prefetch": intrinsic(_prefetch),  # prefetch(array, start) is a hint, safe at any address
    "keep": intrinsic(_keep),  # keep(cells, low, high) zeroes all lanes but low:high
    "fold": _unary(_fold, types.float32),  # fold(cells) adds the lanes, half onto half
}
