"""Finding what is burnt into the picture: a date, a logo, subtitles or a drone's display.

A stamp is small, bold and full of corners, and keeps exactly still while the camera shakes. Only shake proves it, so a
still scene is never taken for one; once proven, it is a stamp for as long as it stays as it is, earlier or later.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, islice

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.core.geometry import PX, Geometry
from stabilize.core.homography import transformed
from stabilize.core.pyramid import halved
from stabilize.core.rates import frames_in
from stabilize.motion.record import Motion
from stabilize.motion.shots import Link

Mask = NDArray[np.uint8]
"""1 or 0, at the size of a thumbnail."""

STRETCH_S, SAMPLES = 0.5, 8  # is judged at a time, by this many of its frames
HELD_STRETCHES = 8  # a stamp is traced back this far from its proof
LEAST_TRAVEL, LEAST_SHAKE = 1.5 * PX, 0.5 * PX  # RMS, of the scene about its mean place and about a steady pan
STILL, PROOF = 0.15, 0.05  # the most that fine detail may vary, as a share of its energy; and to prove a stamp
BOLD, FAINT = 0.045, 0.012  # the RMS detail of a stamp, and of a larger object that it would be a part of
CORNERED, LEAST_CORNERED = 0.25, 0.2  # the weaker direction's share of the stronger's slopes; the share of such pixels
LEAST_AREA_PX, TALLEST, MOST_COVER = 12, 0.3, 0.2  # of a thumbnail; as a share of its short side; and of all of it
PART = 0.3  # the least share of a still object that is bold
DIGIT_PX = 8  # of a thumbnail: a digit that keeps changing may lie this far beyond the rest of its line
HELD = 8 / 255  # the most that a pixel of a plate, on which letters stand, may change
RECTANGULAR = 0.85  # the share of its box that a plate fills


@dataclass
class _Stretch:
    motions: list[Motion]
    still: Mask
    stamps: Mask


def stamped(links: Iterable[Link], geometry: Geometry, fps: float) -> Iterator[Motion]:
    """Yield each link's motion, with its `stamps`."""
    source, length = iter(links), frames_in(STRETCH_S, fps)
    judged = (_judged(stretch, geometry) for stretch in iter(lambda: list(islice(source, length)), []))
    held: deque[_Stretch] = deque()
    before = None
    while True:
        while len(held) < HELD_STRETCHES and _may_gain(held) and (coming := next(judged, None)):
            _traced(held, coming)
        if not held:
            return
        stretch = held.popleft()
        # A subtitle begins and ends in mid-stretch.
        mask = np.maximum.reduce([other.stamps for other in (before, stretch, *islice(held, 1)) if other])
        yield from _marked(stretch.motions, mask) if mask.any() else stretch.motions
        before = stretch


def _may_gain(held: deque[_Stretch]) -> bool:
    """Whether a proof that is still to come could be traced back to the second stretch, which borders the first."""
    return len(held) < 2 or bool(np.min([stretch.still for stretch in islice(held, 1, None)], axis=0).any())


def _traced(held: deque[_Stretch], stretch: _Stretch) -> None:
    """Append a stretch, and carry what is proven over to wherever it stayed still."""
    if held:
        stretch.stamps |= held[-1].stamps & stretch.still
    later = stretch
    for earlier in reversed(held):
        earlier.stamps |= later.stamps & earlier.still
        later = earlier
    held.append(stretch)


def _judged(links: Sequence[Link], geometry: Geometry) -> _Stretch:
    motions, size = [link.motion for link in links], links[0].picture.half.shape[::-1]
    chosen = np.unique(np.linspace(0, len(links) - 1, SAMPLES).round().astype(np.intp))
    mean, energy = np.zeros((2, *links[0].picture.luma.shape), np.float32)
    for luma in (links[index].picture.luma for index in chosen):
        detail = luma - cv2.blur(luma, (5, 5))
        cv2.accumulate(detail, mean)
        cv2.accumulateSquare(detail, energy)
    mean /= len(chosen)
    kept, whole = (cv2.blur(halved(squares), (3, 3)) for squares in (mean * mean, energy / len(chosen)))
    still = whole - kept < STILL * kept
    bold = (still & (kept > BOLD**2)).astype(np.uint8)
    stamps = np.zeros_like(bold)
    if len(chosen) == SAMPLES and bold.any() and (shaken := _shaken(motions, chosen, geometry)).any():
        shaken = cv2.resize(shaken, size, interpolation=cv2.INTER_NEAREST)
        stamps = _lettering(
            bold & shaken & (whole - kept < PROOF * kept), (still & (kept > FAINT**2)).astype(np.uint8), mean
        )
    if stamps.any():
        plates = _plates(stamps, np.ptp([links[index].picture.half for index in chosen], axis=0) < HELD)
        bold, stamps = bold | plates, stamps | plates
    return _Stretch(motions, bold, stamps)


def _shaken(motions: Sequence[Motion], chosen: NDArray[np.intp], geometry: Geometry) -> Mask:
    """Return for each region whether a point of the scene there would have been seen to shake."""
    chain = np.array(list(accumulate((motion.transform for motion in motions), np.matmul)))[chosen]
    places = transformed(chain, geometry.region_centres.view(np.float64).reshape(-1, 2))
    places -= places.mean(axis=0)
    times = (chosen - chosen.mean()) / chosen.std()
    travel = np.square(places).mean(axis=0).sum(axis=-1)
    shake = travel - np.square(np.tensordot(times, places, 1) / len(times)).sum(axis=-1)
    return ((travel > LEAST_TRAVEL**2) & (shake > LEAST_SHAKE**2)).astype(np.uint8).reshape(geometry.regions[::-1])


def _lettering(bold: Mask, textured: Mask, detail: NDArray[np.float32]) -> Mask:
    """Return the parts of `bold` that are neither an outline, as a bonnet's is, nor a part of something larger."""
    count, labels, stats, _ = cv2.connectedComponentsWithStats(bold)
    areas, thickness = stats[:, cv2.CC_STAT_AREA], stats[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].min(axis=1)
    good = (areas >= LEAST_AREA_PX) & (thickness < TALLEST * min(bold.shape))
    if not good[1:].any():
        return np.zeros_like(bold)
    slopes = np.sort(cv2.cornerEigenValsAndVecs(detail, 9, 3)[::2, ::2, :2], axis=-1)
    cornered = slopes[..., 0] > CORNERED * slopes[..., 1]
    objects = cv2.connectedComponents(textured)[1]
    sizes, bold_sizes = np.bincount(objects.ravel()), np.bincount(objects.ravel(), bold.ravel())
    corners, shares = (
        np.bincount(labels.ravel(), values.ravel(), count) / np.maximum(areas, 1)
        for values in (cornered, (bold_sizes / np.maximum(sizes, 1))[objects])
    )
    stamps = (good & (corners > LEAST_CORNERED) & (shares > PART))[labels] * bold
    return np.asarray(stamps * (stamps.mean() < MOST_COVER), np.uint8)


def _plates(stamps: Mask, held: NDArray[np.bool_]) -> Mask:
    """Return the banners and boxes that stamps stand on."""
    count, labels, stats, _ = cv2.connectedComponentsWithStats(held | stamps, connectivity=4)
    width, height, area = stats[:, 2:].T
    good = (area > RECTANGULAR * width * height) & (np.minimum(width, height) < TALLEST * min(stamps.shape))
    return np.asarray((good & (np.bincount(labels[stamps > 0], minlength=count) > 0))[labels], np.uint8)


def _marked(motions: Iterable[Motion], mask: Mask) -> Iterator[Motion]:
    """Yield the motions with their stamps, and with thumbnails of the scene alone, by which borders are judged."""
    lines = cv2.dilate(mask, np.ones((1, 2 * DIGIT_PX + 1)))
    for motion in motions:
        yield replace(motion, stamps=lines, thumbnail=cv2.inpaint(motion.thumbnail, lines, 1, cv2.INPAINT_NS))
