"""The sums over one region that its vote is made of, a row of pixels to a vector."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from stabilize.core.vectors import Samples, Vector

SIDE_PX = 8


@intrinsic
def window_sums(
    _: Any, first: Any, start: Any, second: Any, other_start: Any, width: Any, across: Any, down: Any
) -> Any:
    """Compare a square of SIDE_PX pixels a side in `first` with one in `second`, both contiguous and `width` wide.

    They begin at the flat indices `start` and `other_start`, the second moved by the fractions `across` and `down`.
    Each needs a pixel to spare on its right and below, and the first on its other sides too. With x and y the first's
    slopes, a its values and b the second's, this returns the sums of xb, yb, ab, bb, xx, yy and xy.
    Those that are not used cost nothing.
    """

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        ours, theirs = (Samples(context, builder, signature.args[n], arguments[n], SIDE_PX) for n in (0, 2))
        here, there, right, lower = (
            arguments[1],
            arguments[3],
            *(Vector(builder, arguments[n], SIDE_PX) for n in (5, 6)),
        )
        rows = {row: builder.mul(arguments[4], ir.IntType(64)(row)) for row in range(-1, SIDE_PX + 1)}
        own = {row: ours.load(here, offset) for row, offset in rows.items()}
        lines = [_mixed(theirs.load(there, rows[n]), theirs.load(there, rows[n], 1), right) for n in range(SIDE_PX + 1)]
        sums = [right.like(0.0)] * 7
        for row in range(SIDE_PX):
            x = (ours.load(here, rows[row], 1) - ours.load(here, rows[row], -1)) * 0.5
            y, a, b = (own[row + 1] - own[row - 1]) * 0.5, own[row], _mixed(lines[row], lines[row + 1], lower)
            terms = x * b, y * b, a * b, b * b, x * x, y * y, x * y
            sums = [total + term for total, term in zip(sums, terms, strict=True)]
        wide = [builder.fpext(vector.total(), ir.DoubleType()) for vector in sums]
        return context.make_tuple(builder, signature.return_type, wide)

    if not first.layout == second.layout == "C":
        return None
    index, fraction = types.int64, types.float32
    return types.UniTuple(types.float64, 7)(first, index, second, index, index, fraction, fraction), generate


def _mixed(a: Vector, b: Vector, share: Vector) -> Vector:
    return a + (b - a) * share
