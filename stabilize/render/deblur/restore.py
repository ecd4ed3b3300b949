"""One frame restored from its donors, at the file's own size and depth.

The network works on a picture of at most `WORK_PX`. What is finer than that picture, and the colour, are mixed by the
shares of its finest bands.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.core.frames import Frame, Layout, Plane, small_luma
from stabilize.core.kernels import kernel
from stabilize.core.pyramid import Image
from stabilize.core.resampling import NEUTRAL
from stabilize.networks.deblurrer_cells import BANDS, CELL_PX, DIRECTIONS, DONORS
from stabilize.networks.frozen_deblurrer import Mixer
from stabilize.path.plan import MAX_GAIN
from stabilize.render.deblur import bands
from stabilize.render.deblur.align import HALVED_CELL_PX, Shift, aligned, cell_means, covered, halved, warped
from stabilize.render.deblur.evidence import evidence

WORK_PX = 720  # the long side; a larger frame is halved until it fits
LEAST_SIDE_PX = 64  # of that picture, for dense flow
TILES = (12, 12)  # in which a donor's edges are compared with the frame's
SHARPER = (1.04, 1.12)  # ratios of their strengths, between which the donors come in: a slight gain is not worth a risk
CLEARLY_FINER = 0.5  # how much more fine detail than the frame a donor must have, to give all of it
LEAST_SPREAD = 0.1  # of the range: the standard deviation that a faint picture is raised to


def work_size(layout: Layout) -> tuple[int, int]:
    """Return the width and height of the picture that the network works on."""
    width, height = layout.width, layout.height
    while max(width, height) > WORK_PX:
        width, height = (width + 1) // 2, (height + 1) // 2
    return width, height


def restored(frame: Frame, donors: Sequence[tuple[Frame, Shift]], layout: Layout, mixer: Mixer) -> Frame:
    """Return a frame with the detail of its donors, each of which comes with the measured motion to it."""
    size, grey = work_size(layout), replace(layout, family="gray")
    lit = 1 if layout.family == "rgb" else 0
    priors, black = [prior for _, prior in donors], layout.black[lit] / layout.peak
    own, *others = (small_luma(one, layout, size) for one in (frame, *(donor for donor, _ in donors)))
    gains, sharper = zip(*_compared(own, others, priors, black), strict=True)
    worth = float(np.interp(max(sharper), SHARPER, (0, 1)))
    if not worth:
        return frame
    own = halved(own)
    mean, spread = (float(value[0, 0]) for value in cv2.meanStdDev(own))
    stretch = min(max(LEAST_SPREAD / (spread + 1e-9), 1.0), 2.0 ** (layout.depth - 7))

    def centred(picture: Image, gain: float = 1.0) -> Image:
        return np.asarray(picture * (gain * stretch) + ((black * (1 - gain) - mean) * stretch + 0.5), np.float32)

    own = centred(own)
    alignments = [
        aligned(own, warped(centred(halved(other), gain), prior), prior)
        for other, gain, prior in zip(others, gains, priors, strict=True)
    ]
    # The network takes a fixed number of donors, so the best stand in for any that are missing.
    order = np.arange(DONORS) % len(donors)

    def laid(index: int) -> list[Plane]:
        planes = [
            warped(donor.planes[index], found.shift, layout.peak, gain=gain, offset=layout.black[index] * (1 - gain))
            for (donor, _), found, gain in zip(donors, alignments, gains, strict=True)
        ]
        return [frame.planes[index], *(planes[n] for n in order)]

    def levels_of(sources: list[Plane]) -> bands.Levels:
        first, *rest = (small_luma(Frame((plane,), 0), grey, size) for plane in sources)
        return bands.levels_of([first * stretch, *(cv2.addWeighted(one, stretch, first, -stretch, 0) for one in rest)])

    lit_planes = laid(lit)
    lit_levels = levels_of(lit_planes)
    shares = worth * mixer(evidence(lit_levels, [alignments[n] for n in order]))
    finest = shares[:, :DIRECTIONS].mean(1)
    finest /= np.maximum(finest.sum(0), 1)  # The network has not seen these planes, so they are only averaged.
    if size[0] < layout.width:
        finest *= _above_grain(lit_planes, max(round(layout.width / size[0] / 2), 1), finest.shape[:0:-1])
    misfits = (alignments[n].misfit for n in order)
    kept = sum(
        one * _enlarged(share, HALVED_CELL_PX, one.shape) for one, share in zip(misfits, shares[:, -1], strict=True)
    )
    kept = cv2.resize(kept, size)
    planes = list(frame.planes)
    for index in range(len(planes) - layout.alpha):
        if layout.family == "yuv" and index:
            planes[index] = _colour(laid(index), finest, layout.peak)
            continue
        sources = lit_planes if index == lit else laid(index)
        levels = lit_levels if index == lit else levels_of(sources)
        gained = bands.mixed(levels, np.ascontiguousarray(shares[:, :BANDS]))[: size[1], : size[0]] + kept
        planes[index] = _brightness(sources, levels, gained, finest, layout.peak / stretch, layout.peak)
    return replace(frame, planes=tuple(planes))


def _compared(
    frame: Image, donors: Sequence[Image], priors: Sequence[Shift], black: float
) -> Iterator[tuple[float, float]]:
    """Yield the gain that gives a donor the frame's exposure, and how much stronger its edges then are in most places.

    Thumbnails also lose detail when the light dims, or a subject moves fast.
    """

    def cells(picture: Image) -> list[Image]:
        edges = np.abs(cv2.Laplacian(cv2.GaussianBlur(picture, (3, 3), 0), -1))
        return [cell_means(halved(picture)) - black, cell_means(halved(edges))]

    def tiles(maps: list[Image]) -> Image:
        return np.abs(cv2.resize(cv2.merge(maps), TILES, interpolation=cv2.INTER_AREA)) + 1e-6

    own_tiles = tiles(cells(frame))
    for donor, prior in zip(donors, priors, strict=True):
        shared = covered(prior, *TILES) == 1
        if not shared.any():
            yield 1.0, 0.0
            continue
        # Edges are measured before they are moved, since resampling would weaken them.
        light, edges = tiles([warped(one, prior, crispness=NEUTRAL) for one in cells(donor)])[shared].T
        own_light, own = own_tiles[shared].T
        gain = min(max(float(own_light.sum() / light.sum()), 1 / MAX_GAIN), MAX_GAIN)
        yield gain, gain * float(np.median((edges / own)[own + edges >= np.median(own + edges)]))


def _above_grain(sources: list[Plane], step_px: int, cells: tuple[int, ...]) -> Image:
    """Return, for each donor and cell, 1 where it has clearly more fine detail than the frame, and 0 where no more.

    Reducing a picture hides its grain from the network, and averaging the donors would smooth that away.
    """
    edges = (np.abs(cv2.Laplacian(np.float32(plane[::step_px, ::step_px]), -1)) for plane in sources)
    own, *others = (cv2.resize(cv2.blur(one, (2 * CELL_PX,) * 2), cells) + 1e-3 for one in edges)
    return np.asarray(np.clip((np.array(others) / own - 1) / CLEARLY_FINER, 0, 1))


def _brightness(
    sources: list[Plane], levels: bands.Levels, gained: Image, finest: Image, scale: float, peak: int
) -> Plane:
    """Add to a plane what its reduced picture gained, and the finer detail. `scale` is from that picture's values."""
    height, width = gained.shape
    if sources[0].shape == gained.shape:
        return cv2.add(sources[0], gained * scale, dtype=cv2.CV_8U if peak < 256 else cv2.CV_16U).clip(0, peak)
    small = levels[:, 0, bands.RIM_PX : bands.RIM_PX + height, bands.RIM_PX : bands.RIM_PX + width]
    spread = [_enlarged(share, CELL_PX, gained.shape) for share in finest]
    for share, difference in zip(spread, small[1:], strict=True):
        gained -= share * difference  # which `_blended` will add
    return _blended(sources, spread, gained * scale, peak)


def _enlarged(cells: Image, factor: int, shape: tuple[int, ...]) -> Image:
    return cv2.resize(cells, None, fx=factor, fy=factor)[: shape[0], : shape[1]]


def _colour(sources: list[Plane], finest: Image, peak: int) -> Plane:
    """Mix a plane of colour as a whole, but keep the frame's own tint."""
    own, *others = (np.float32(cv2.resize(one, finest.shape[:0:-1])) for one in sources)
    tints = [cv2.GaussianBlur(other - own, (0, 0), bands.LIGHT_SIGMA_CELLS) for other in others]
    return _blended(sources, list(finest), -(finest * tints).sum(0), peak)


def _blended(sources: list[Plane], shares: list[Image], rest: Image, peak: int) -> Plane:
    """Return the first plane, moved towards each other one by its share, plus a rest. Those are enlarged to fit."""
    width = sources[0].shape[1]
    coarse = np.array([cv2.resize(one, (width, len(one))) for one in (*shares, rest)])
    result = np.array(sources[0])
    _blend(result, tuple(sources[1:]), coarse, peak)
    return result


@kernel
def _blend(plane: Plane, donors: tuple[Plane, ...], coarse: NDArray[np.float32], peak: int) -> None:
    (height, width), rows = plane.shape, coarse.shape[1]
    line = np.empty(width, np.float32)
    for y in range(height):
        place = min(max((y + 0.5) * rows / height - 0.5, 0), rows - 1)
        above, below, down = int(place), min(int(place) + 1, rows - 1), np.float32(place - int(place))
        own, upper, lower = plane[y], coarse[-1, above], coarse[-1, below]
        for x in range(width):
            line[x] = np.float32(own[x]) + upper[x] + (lower[x] - upper[x]) * down
        for n in range(len(donors)):
            other, upper, lower = donors[n][y], coarse[n, above], coarse[n, below]
            for x in range(width):
                line[x] += (upper[x] + (lower[x] - upper[x]) * down) * (np.float32(other[x]) - np.float32(own[x]))
        for x in range(width):
            own[x] = np.int32(min(max(line[x], np.float32(0)), np.float32(peak)) + np.float32(0.5))
