"""How well a transform explains two RGB-D views: what ranks the starts, and what `converged` rests on.

A small residual is no evidence: a wall and a floor fit any other. The views must overlap, their surfaces meet, their
textures match, and neither may stand where the other saw empty space.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stabilize.alignment.rgbd.surface import Surface, Transforms, look

ON_SURFACE = (0.5, 0.01)  # how near a point must be to a surface: pixel widths, plus a share of its depth
TEXTURE_FLOOR = 0.03  # of full contrast's energy; fainter texture speaks neither for nor against
SHADING_FLOOR = 3e-4  # the same, as a variance of brightness


class Evidence(NamedTuple):
    """Each is a number, or one for each of several transforms."""

    overlap: Any  # the share of all points that the other view sees
    meeting: Any  # the share, of those that it has a depth for, on its surface
    intruding: Any  # the share of those in front of its surface
    texture: Any  # the correlation of fine detail
    shading: Any  # the correlation of plain brightness

    @property
    def quality(self) -> Any:
        """From 0 to 1, whatever the overlap."""
        picture = 0.7 * np.maximum(self.texture, 0) + 0.3 * np.maximum(self.shading, 0)
        return self.meeting * picture**2 * np.exp(-2 * self.intruding)

    @property
    def score(self) -> Any:
        """What transforms are ranked by. A small overlap fits by chance more easily."""
        return self.quality * self.overlap**0.3


def one_way(first: Surface, second: Surface, transforms: Transforms) -> Evidence:
    """Return the evidence of the first view's points alone."""
    sight = look(first, second, transforms)
    apart = sight.behind * np.maximum(first.facing, 0.3) / (ON_SURFACE[0] / first.focal_px + ON_SURFACE[1])
    on = sight.measured * np.exp(-0.5 * apart * apart)
    seen = on + np.float32(0.5) * (sight.inside & ~sight.measured)
    count = seen.sum(-1) + 1e-3
    # A hidden point is not to blame for it, but a transform that hides most of them is suspect.
    judged = sight.measured.sum(-1) - 0.5 * (apart > 3).sum(-1) + 0.02 * len(first.pixels)
    share = seen / count[..., None]
    return Evidence(
        overlap=count / len(first.pixels),
        meeting=on.sum(-1) / judged,
        intruding=(apart < -3).sum(-1) / judged,
        texture=_correlation(first.texture, sight.texture, share, TEXTURE_FLOOR, count),
        shading=_correlation(first.brightness, sight.brightness, share, SHADING_FLOOR, count),
    )


def both_ways(first: Surface, second: Surface, transforms: Transforms) -> Evidence:
    """Return the mean evidence of both views' points; of the first's alone when it has a mask, as only those move."""
    forward = one_way(first, second, transforms)
    if first.view.mask is not None:
        return forward
    backward = one_way(second, first, np.linalg.inv(transforms))
    return Evidence(*((one + other) / 2 for one, other in zip(forward, backward, strict=True)))


def _correlation(ours: NDArray[Any], theirs: NDArray[Any], share: NDArray[Any], floor: float, count: Any) -> Any:
    """Return the weighted correlation: near 1 if both are fainter than `floor`, and less if few points count."""
    weighted = share * theirs
    our_mean, their_mean = share @ ours, weighted.sum(-1)
    variances = share @ (ours * ours) - our_mean**2, np.vecdot(weighted, theirs) - their_mean**2
    correlation = (weighted @ ours - our_mean * their_mean + floor) / np.sqrt(
        (variances[0] + floor) * (variances[1] + floor)
    )
    return correlation * count / (count + 4)
