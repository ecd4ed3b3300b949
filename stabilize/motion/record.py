"""What measuring finds for each frame, and how a stream of such records falls into shots."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from stabilize.core.homography import Matrix

Kind = Literal["first", "moved", "repeat", "hidden"]
Field = NDArray[np.float16]
"""(rows, columns, channels), in unit coordinates. Half floats are fine enough, and halve a saved analysis."""


@dataclass(frozen=True)
class Motion:
    """How the picture moved up to one frame.

    A frame is the `first` of a shot, or has `moved` since the last one that was not hidden, or is a `repeat` of that,
    or is `hidden` (a flash, a hand over the lens) and bridged by the next that moved. A frame with nothing to measure
    is a shot of its own.
    """

    time_s: float
    kind: Kind
    transform: Matrix  # from this frame to the earlier one, in the unit coordinates of `Geometry`
    confidence: float  # from 0 to 1; at 0 the transform is the identity, for want of evidence
    thumbnail: NDArray[np.uint8]  # brightness, at half of `Geometry.size`
    jitter_px: NDArray[np.float64] | None = None  # the regions' acceleration here: as it is, and less the transforms'
    missed_px: NDArray[np.float64] | None = None  # what the transforms miss of it: across, down, rotation and scale
    focus: NDArray[np.float64] | None = None  # x and y of the middle of the picture's detail
    anchored: Matrix | None = None  # the transform again, measured so that a product of many does not drift
    residual: Field | None = None  # at `Geometry.nodes`: a point p was at transform(p + residual(p))
    subject: NDArray[np.float64] | None = None  # one that is followed: x, y, and 1 if those are exact or else 0
    curve: Field | None = None  # the part of the residual that is too stiff to bend a subject
    waves: NDArray[np.float64] | None = None  # the RMS size of the jello, if the votes themselves proved it
    stamps: NDArray[np.uint8] | None = None  # as large as the thumbnail: 1 on and near what is burnt into the picture


def by_shot[T](items: Iterable[T], kind: Callable[[T], Kind]) -> Iterator[Iterator[T]]:
    """Yield the items of each shot in turn. As with `groupby`, asking for a shot ends the one before."""
    count = 0

    def number(item: T) -> int:
        nonlocal count
        count += kind(item) == "first"
        return count

    return (shot for _, shot in groupby(items, number))


def with_followers[T](shot: Iterable[T], follows: Callable[[T], bool]) -> Iterator[tuple[T, list[T]]]:
    """Yield each item of one shot that takes part, with the items after it that only follow."""
    group: list[T] = []
    for item in shot:
        if group and not follows(item):
            yield group[0], group[1:]
            group = []
        group.append(item)
    if group:
        yield group[0], group[1:]
