"""Bicubic interpolation of many neighbouring pixels at once, spelled out as vector instructions.

Along a row of a gentle warp the whole-pixel offset stays the same for many pixels, so their taps are plain
unaligned loads. Numba's own vectoriser leaves the ends of such short runs to scalar code, which costs most of the gain.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from stabilize.core.vectors import WIDEST, Samples, Vector

SLACK = 0.01  # by which a fraction may overshoot, so that a shift that hovers at a whole pixel stays fast

# OpenCV's bicubic misplaces the picture by up to 0.05 px, which shows as jitter. The odd terms of Lagrange's cubic do
# not, whatever the even term, the crispness, is.
OUTER_ODD, INNER_ODD = 1 / 12, 1 / 4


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
        mask, index = ir.IntType(WIDEST), ir.IntType(64)
        pixels, *shifts, out = (
            Samples(context, builder, signature.args[n], arguments[n], WIDEST) for n in (0, 2, 3, 6)
        )
        gain, offset, peak, crispness = (
            Vector(builder, builder.extract_value(arguments[5], n), WIDEST) for n in range(4)
        )
        # A loop with a fixed step lets the processor start on the next vector before this one's test is known.
        before, loop, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
        builder.branch(loop)
        builder.position_at_end(loop)
        done = builder.phi(index)
        x, y = (
            shift.load(arguments[7], done) - gain.like(builder.extract_value(arguments[4], axis))
            for axis, shift in enumerate(shifts)
        )
        weights, starts = _weights(x, crispness), [builder.extract_value(arguments[1], row) for row in range(4)]
        across = [_weighted([pixels.load(start, done, tap) for tap in range(4)], weights) for start in starts]
        value = _weighted(across, _weights(y, crispness)) * gain + offset
        if out.are_whole:
            value = (value + 0.5).limited(">", 0.0).limited("<", peak)
        out.store(value, arguments[7], done)
        inside = (x - x * x).limited("<", y - y * y)  # negative where a fraction has left 0 to 1
        wrong = builder.bitcast(builder.fcmp_ordered("<", inside.value, inside.like(-SLACK).value), mask)
        following = builder.add(done, index(WIDEST))
        done.add_incoming(index(0), before)
        done.add_incoming(following, loop)
        more = builder.icmp_signed("<", following, arguments[8])
        builder.cbranch(builder.and_(more, builder.icmp_unsigned("==", wrong, mask(0))), loop, after)
        builder.position_at_end(after)
        right = builder.add(done, builder.zext(builder.cttz(wrong, ir.IntType(1)(0)), index))
        return builder.select(builder.icmp_signed(">", right, index(0)), right, index(1))

    return types.int64(source, rows, u, v, whole, levels, line, at, types.int64), generate
