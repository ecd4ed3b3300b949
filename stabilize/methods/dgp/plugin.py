"""The k passes with a user's own frame interpolator, which paints each frame from two others as the paper's does."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from stabilize.errors import OptionError
from stabilize.methods.dgp.canvas import Canvas
from stabilize.methods.dgp.pictures import Picture, developed
from stabilize.methods.dgp.schedule import windows
from stabilize.networks.frozen import PairNetwork
from stabilize.video import from_rgb, to_rgb

Rgb = NDArray[np.uint8]
Interpolator = Callable[[Rgb, Rgb], Rgb]
"""Takes two (height, width, 3) RGB frames and returns the one halfway between them. It is called from one thread."""


@dataclass(frozen=True)
class _Painted:
    shot: int
    time_s: float
    picture: Picture
    rgb: Rgb


def interpolated_by(
    interpolator: Interpolator,
    pictures: Iterable[Picture],
    canvas: Canvas,
    pulls: Sequence[float],
    network: PairNetwork,
) -> Iterator[Picture]:
    """Yield the pictures after one pass for each of `pulls`."""
    layout = canvas.layout
    frames: Iterable[_Painted] = (_Painted(p.shot, p.time_s, p, to_rgb(developed(p, canvas), layout)) for p in pictures)
    for pull in pulls:
        frames = _pass(interpolator, frames, pull)
    for painted in frames:
        picture, original = painted.picture, painted.picture.original
        planes = from_rgb(painted.rgb, layout)
        if layout.alpha:
            planes = (*planes[:-1], original.frame.planes[-1])
        colours = replace(original.frame, planes=planes)
        luma = canvas.luma(colours)
        (shift,) = canvas.flows(network, [(luma, original.luma)])
        yield replace(picture, luma=luma, shift=shift, colours=colours)


def _pass(interpolator: Interpolator, frames: Iterable[_Painted], pull: float) -> Iterator[_Painted]:
    for earlier, frame, later in windows(frames):
        if not (earlier and later):
            yield frame
            continue
        rgb = _midpoint(interpolator, earlier[0].rgb, later[0].rgb)
        yield replace(frame, rgb=rgb if pull == 1 else _midpoint(interpolator, frame.rgb, rgb))


def _midpoint(interpolator: Interpolator, first: Rgb, second: Rgb) -> Rgb:
    """Each frame serves twice, so the interpolator gets copies, and may reuse the array that it returns."""
    found = np.array(interpolator(first.copy(), second.copy()))
    if found.shape != first.shape or found.dtype != np.uint8:
        raise OptionError(f"the interpolator returned {found.dtype} {found.shape}; it must return uint8 {first.shape}")
    return found
