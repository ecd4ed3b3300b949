"""Bicubic interpolation of eight neighbouring pixels at once, spelled out as vector instructions.

Along a row of a gentle warp the whole-pixel offset stays the same for many pixels, so their taps are plain
unaligned loads. Numba's own vectoriser leaves the ends of such short runs to scalar code, which costs most of the gain.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

LANES = 8
SLACK = 0.01  # by which a fraction may overshoot, so that a shift that hovers at a whole pixel stays fast
FLOATS = ir.VectorType(ir.FloatType(), LANES)

# OpenCV's bicubic misplaces the picture by up to 0.05 px, which shows as jitter. The odd terms of Lagrange's cubic do
# not, whatever the even term, the crispness, is.
OUTER_ODD, INNER_ODD = 1 / 12, 1 / 4


class Vector:
    """Eight floats in a function under construction, with arithmetic operators."""

    def __init__(self, builder: ir.IRBuilder, value: Any) -> None:
        if isinstance(value, float):
            value = ir.Constant(FLOATS, [value] * LANES)
        elif value.type != FLOATS:
            first = builder.insert_element(ir.Constant(FLOATS, None), value, ir.IntType(32)(0))
            value = builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None))
        self.builder, self.value = builder, value

    def _apply(self, operation: str, other: "Vector | float") -> "Vector":
        right = other if isinstance(other, Vector) else Vector(self.builder, other)
        return Vector(self.builder, getattr(self.builder, operation)(self.value, right.value, flags=["fast"]))

    def __add__(self, other: "Vector | float") -> "Vector":
        return self._apply("fadd", other)

    def __sub__(self, other: "Vector | float") -> "Vector":
        return self._apply("fsub", other)

    def __mul__(self, other: "Vector | float") -> "Vector":
        return self._apply("fmul", other)

    def limited(self, comparison: str, bound: "Vector") -> "Vector":
        """Keep the lanes that compare so with `bound`, and put `bound` in the rest."""
        keep = self.builder.fcmp_ordered(comparison, self.value, bound.value)
        return Vector(self.builder, self.builder.select(keep, self.value, bound.value))


def _weights(t: Vector, crispness: Vector) -> list[Vector]:
    """The weights of four taps, for a place a fraction `t` of the way from the second to the third."""
    even = t - t * t
    odd = even - even * t * 2.0
    outer, inner = odd * OUTER_ODD, odd * INNER_ODD + t * -1.0
    even = even * crispness
    return [even * -1.0 - outer, even + inner + 1.0, even - inner, outer - even]


def _weighted(taps: list[Vector], weights: list[Vector]) -> Vector:
    return taps[0] * weights[0] + taps[1] * weights[1] + taps[2] * weights[2] + taps[3] * weights[3]


@intrinsic
def bicubic(
    _: Any, source: Any, rows: Any, u: Any, v: Any, whole: Any, levels: Any, line: Any, at: Any, count: Any
) -> Any:
    """Write pixels to `line[at:]` until the whole offset changes, and return how many are right: at least one.

    They are written a vector at a time, and no vector starts `count` or more pixels on.
    `rows` are the four indices in `source` where the first pixel's rows of taps begin. `u` and `v` are the float32
    shifts, across and down, along the line; `whole` is their floor at `at`. `levels` are float32: a gain, an offset,
    the largest whole value allowed and the kernel's crispness.
    """

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        samples = ir.VectorType(context.get_data_type(source.dtype), LANES)
        words, mask, index = ir.VectorType(ir.IntType(32), LANES), ir.IntType(LANES), ir.IntType(64)
        gain, offset, peak, crispness = (Vector(builder, builder.extract_value(arguments[5], n)) for n in range(4))
        # A loop with a fixed step lets the processor start on the next vector before this one's test is known.
        before, loop, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
        builder.branch(loop)
        builder.position_at_end(loop)
        done = builder.phi(index)

        def pointer(kind: Any, array: Any, start: Any, vector: ir.VectorType) -> Any:
            data = context.make_array(kind)(context, builder, array).data
            return builder.bitcast(builder.gep(data, [builder.add(start, done)]), vector.as_pointer())

        def taps(row: int, column: int) -> Vector:
            start = builder.add(builder.extract_value(arguments[1], row), index(column))
            loaded = builder.load(pointer(source, arguments[0], start, samples), align=1)
            return Vector(builder, loaded if samples == FLOATS else builder.sitofp(builder.zext(loaded, words), FLOATS))

        def fraction(axis: int) -> Vector:
            shift = builder.load(pointer(u, arguments[2 + axis], arguments[7], FLOATS), align=1)
            return Vector(builder, shift) - Vector(builder, builder.extract_value(arguments[4], axis))

        x, y = fraction(0), fraction(1)
        weights = _weights(x, crispness)
        across = [_weighted([taps(row, column) for column in range(4)], weights) for row in range(4)]
        value = _weighted(across, _weights(y, crispness)) * gain + offset
        result = value.value
        if samples != FLOATS:
            value = (value + 0.5).limited(">", Vector(builder, 0.0)).limited("<", peak)
            result = builder.trunc(builder.fptosi(value.value, words), samples)
        builder.store(result, pointer(line, arguments[6], arguments[7], samples), align=1)
        inside = (x - x * x).limited("<", y - y * y)  # negative where a fraction has left 0 to 1
        wrong = builder.bitcast(builder.fcmp_ordered("<", inside.value, Vector(builder, -SLACK).value), mask)
        following = builder.add(done, index(LANES))
        done.add_incoming(index(0), before)
        done.add_incoming(following, loop)
        more = builder.icmp_signed("<", following, arguments[8])
        builder.cbranch(builder.and_(more, builder.icmp_unsigned("==", wrong, mask(0))), loop, after)
        builder.position_at_end(after)
        right = builder.add(done, builder.zext(builder.cttz(wrong, ir.IntType(1)(0)), index))
        return builder.select(builder.icmp_signed(">", right, index(0)), right, index(1))

    return types.int64(source, rows, u, v, whole, levels, line, at, types.int64), generate
