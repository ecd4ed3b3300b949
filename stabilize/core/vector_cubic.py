"""Cubic interpolation of many neighbouring pixels at once, down or across, spelled out as vector instructions.

Along a row of a gentle warp the whole-pixel offset stays the same for many pixels, so their taps are plain
unaligned loads. Numba's own vectoriser leaves the ends of such short runs to scalar code, which costs most of the gain.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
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


@intrinsic
def cubic(_: Any, source: Any, taps: Any, shifts: Any, levels: Any, line: Any, at: Any, count: Any) -> Any:
    """Write pixels to `line[at:]` until the whole offset changes, and return how many are right: at least one.

    They are written a vector at a time, and no vector starts `count` or more pixels on.
    `taps` are the first pixel's four indices in `source`. `shifts` are two lines of float32, the share of the second
    to add to the first, and that sum's floor at `at`. `levels` are float32: a gain, an offset, the largest whole value
    allowed and the kernel's crispness.
    """

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        mask, index, (at, count) = ir.IntType(WIDEST), ir.IntType(64), arguments[5:]
        starts, shift, numbers = (cgutils.unpack_tuple(builder, arguments[n]) for n in (1, 2, 3))
        pixels, out = (Samples(context, builder, signature.args[n], arguments[n], WIDEST) for n in (0, 4))
        first, second = (Samples(context, builder, signature.args[2][n], shift[n], WIDEST) for n in (0, 1))
        share, whole, gain, offset, peak, crispness = (Vector(builder, n, WIDEST) for n in (*shift[2:], *numbers))
        # A loop with a fixed step lets the processor start on the next vector before this one's test is known.
        before, loop, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
        builder.branch(loop)
        builder.position_at_end(loop)
        done = builder.phi(index)
        t = first.load(at, done) + second.load(at, done) * share - whole
        a, b, c, d = (pixels.load(start, done) * w for start, w in zip(starts, _weights(t, crispness), strict=True))
        value = (a + b + c + d) * gain + offset
        if out.are_whole:
            value = (value + 0.5).limited(">", 0.0).limited("<", peak)
        out.store(value, at, done)
        inside = t - t * t  # negative where the fraction has left 0 to 1
        wrong = builder.bitcast(builder.fcmp_ordered("<", inside.value, inside.like(-SLACK).value), mask)
        following = builder.add(done, index(WIDEST))
        done.add_incoming(index(0), before)
        done.add_incoming(following, loop)
        more = builder.icmp_signed("<", following, count)
        builder.cbranch(builder.and_(more, builder.icmp_unsigned("==", wrong, mask(0))), loop, after)
        builder.position_at_end(after)
        right = builder.add(done, builder.zext(builder.cttz(wrong, ir.IntType(1)(0)), index))
        return builder.select(builder.icmp_signed(">", right, index(0)), right, index(1))

    return types.int64(source, taps, shifts, levels, line, at, types.int64), generate
