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


def _interpolate(taps: list[Vector], t: Vector, crispness: Vector) -> Vector:
    """The value a fraction `t` of the way from the second of four taps to the third."""
    even = t - t * t
    odd = even - even * t * 2.0
    outer, inner = odd * OUTER_ODD, odd * INNER_ODD
    even = even * crispness
    weights = (even * -1.0 - outer, even + inner - t + 1.0, even - inner + t, outer - even)
    return taps[0] * weights[0] + taps[1] * weights[1] + taps[2] * weights[2] + taps[3] * weights[3]


@intrinsic
def bicubic(_: Any, source: Any, rows: Any, u: Any, v: Any, whole: Any, levels: Any, line: Any, at: Any) -> Any:
    """Write eight pixels to `line[at:]`, and return how many are right: those before the whole offset changes.

    `rows` are the four indices in `source` where the first pixel's rows of taps begin. `u` and `v` are the float32
    shifts, across and down, along the line; `whole` is their floor at `at`. `levels` are float32: a gain, an offset,
    the largest whole value allowed and the kernel's crispness.
    """

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        samples = ir.VectorType(context.get_data_type(source.dtype), LANES)
        words, mask = ir.VectorType(ir.IntType(32), LANES), ir.IntType(LANES)

        def pointer(kind: Any, array: Any, index: Any, vector: ir.VectorType) -> Any:
            data = context.make_array(kind)(context, builder, array).data
            return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())

        def taps(row: int, column: int) -> Vector:
            start = builder.extract_value(arguments[1], row)
            loaded = builder.load(
                pointer(source, arguments[0], builder.add(start, start.type(column)), samples), align=1
            )
            return Vector(builder, loaded if samples == FLOATS else builder.sitofp(builder.zext(loaded, words), FLOATS))

        def fraction(axis: int) -> Vector:
            shift = pointer(u, arguments[2 + axis], arguments[7], FLOATS)
            return Vector(builder, builder.load(shift, align=1)) - Vector(
                builder, builder.extract_value(arguments[4], axis)
            )

        x, y = fraction(0), fraction(1)
        gain, offset, peak, crispness = (Vector(builder, builder.extract_value(arguments[5], n)) for n in range(4))
        across = [_interpolate([taps(row, column) for column in range(4)], x, crispness) for row in range(4)]
        value = _interpolate(across, y, crispness) * gain + offset
        result = value.value
        if samples != FLOATS:
            value = (value + 0.5).limited(">", Vector(builder, 0.0)).limited("<", peak)
            result = builder.trunc(builder.fptosi(value.value, words), samples)
        builder.store(result, pointer(line, arguments[6], arguments[7], samples), align=1)
        inside = (x - x * x).limited("<", y - y * y)  # negative where a fraction has left 0 to 1
        wrong = builder.bitcast(builder.fcmp_ordered("<", inside.value, Vector(builder, -SLACK).value), mask)
        return builder.zext(builder.cttz(wrong, ir.IntType(1)(0)), ir.IntType(64))

    return types.int64(source, rows, u, v, whole, levels, line, at), generate
