"""Tracking the subject that the user chose.

Points on it carry it from frame to frame, which is smooth but drifts, and would be led off by whatever passes in front.
So its look and colours are searched for too: they say whether it is there, take back the drift, and find it again.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.core.frames import Clip, Frame, small_luma
from stabilize.core.geometry import Geometry
from stabilize.core.homography import Matrix, to_pixels, transformed
from stabilize.core.pyramid import Image
from stabilize.core.rates import frame_share, frames_in
from stabilize.motion.palette import Palette, colours
from stabilize.motion.record import Motion
from stabilize.options import Area

Array = NDArray[np.float64]

SUBJECT_PX = 64  # frames are reduced until the subject is about this large,
LONG_SIDE_PX = (416, 1280)  # within these sizes
CORE = 0.8  # of the box's sides: its rim is mostly background
SEARCH = 0.5  # of the subject's size, each way from where it is expected
SEARCH_GROWTH = 1.5  # and this much more for each second that it is hidden
FOUND, FOUND_AGAIN = 0.55, 0.75  # correlations with its look
COLOURS = 0.6  # their share in a match, where they are distinct and the look has changed
STRAYING = 0.2  # what a match loses by lying at the end of the search
SAME = (0.85, 0.95)  # at which a match is as good as the points, and better
PULL = 0.1  # the least share of the drift that a usual frame takes back
RENEWAL = 0.1  # the share of a changing look that a usual frame renews
POINTS = 7  # each way
AGREEING = 0.08  # of the subject's size: a point that lands further from the match is on something else
LEAST_POINTS = 6
MOST_GROWTH = 2.0  # of the box, either way: points on the background would make it grow for ever
INSIDE = 0.25  # of its sides: a subject whose centre is nearer the picture's edge is leaving
PACE = 0.3  # the share of the subject's speed that a usual frame renews
HIDDEN_S = 1.5  # for longer, it is lost


def tracked(motions: Iterable[Motion], clip: Clip, box: Area) -> Iterator[Motion]:
    """Yield the motions with their `subject`, which fills `box` of the first frame, until it is lost or cut from."""
    frames, motions, tracker = clip.frames(), iter(motions), _Tracker(clip, box)
    for number, (frame, motion) in enumerate(zip(frames, motions, strict=False)):
        if number and motion.kind == "first":
            yield motion
            break
        if not number:
            tracker.begin(frame)
        elif motion.kind != "hidden":
            tracker.advance(frame, motion.transform)
        yield replace(motion, subject=np.append(tracker.position(), tracker.is_exact))
        if tracker.unseen == frames_in(HIDDEN_S, clip.fps):
            break
    del frames  # A stream keeps all that an open reader has yet to read.
    yield from motions


class _Tracker:
    """Positions are in pixels of the reduced frames."""

    def __init__(self, clip: Clip, box: Area) -> None:
        self._layout, self._fps, extent = clip.layout, clip.fps, Geometry(clip.layout).extent
        corner, sides = np.reshape(box.numbers, (2, 2))
        long_side = np.clip(SUBJECT_PX / np.sqrt(np.prod(sides * extent)), *LONG_SIDE_PX)
        size = np.maximum(np.multiply(extent, min(long_side, max(clip.layout.width, clip.layout.height))).round(), 8)
        self._size = int(size[0]), int(size[1])
        self._to_pixels = to_pixels(self._size[::-1], extent)
        self._centre, self._sides = (corner + sides / 2) * size - 0.5, np.maximum(sides * size * CORE, 6).round()
        self._scale, self._speed, self.unseen = 1.0, np.zeros(2), 0
        self.is_exact = True
        """Whether the position is good enough to move the picture by. Otherwise it only says where to search."""

    def position(self) -> Array:
        """Return where the subject is, or is expected to be, in unit coordinates."""
        return np.asarray(transformed(np.linalg.inv(self._to_pixels), self._centre[None])[0])

    def begin(self, frame: Frame) -> None:
        self._luma = small_luma(frame, self._layout, self._size)
        self._first = self._latest = self._patch(self._luma, self._centre, 0)
        self._palette = Palette(colours(frame, self._layout, self._size), self._centre, self._sides)

    def advance(self, frame: Frame, transform: Matrix) -> None:
        """Find the subject in the next frame, given the scene's transform from that to the last."""
        earlier, self._luma, pace = self._luma, small_luma(frame, self._layout, self._size), frame_share(self._fps)
        coloured = colours(frame, self._layout, self._size)
        self._likeness, self._distinct = self._palette.likeness(coloured)
        carried = transformed(self._to_pixels @ np.linalg.inv(transform), self.position()[None])[0]
        expected = (carried + self._speed).clip(0, self._size)
        # A subject that travels with the camera stays where it was, however the scene moves.
        starts = [expected] if self.unseen else [expected, self._centre]
        found = [self._search(look, start) for look in (self._first, self._latest) for start in starts]
        correlation, match = max(found, key=lambda one: one[0])
        margin = self._sides * self._scale * INSIDE
        is_inside, self.is_exact = (margin < match).all() and (match < self._size - margin).all(), False
        if correlation < (FOUND_AGAIN if self.unseen else FOUND) or not is_inside:
            self._centre, self.unseen = expected, self.unseen + 1
            return
        if not self.unseen:
            moved = self._carried_by_points(earlier, match)
            if moved is not None:
                match = moved + np.interp(correlation, SAME, (PULL * pace, 1)) * (match - moved)
            self.is_exact = moved is not None or correlation > SAME[1]
            self._speed += PACE * pace * (match - carried - self._speed)
        self._centre, self.unseen = match, 0
        self._palette.renew(coloured, match, self._sides * self._scale, RENEWAL * pace)
        if correlation < SAME[1]:
            self._latest = self._latest + np.float32(RENEWAL * pace) * (
                self._patch(self._luma, match, 0) - self._latest
            )

    def _patch(self, picture: Image, centre: Array, margin_px: int) -> Image:
        """Return a picture around a point, at the scale at which the subject has its first size."""
        sides = self._sides + 2 * margin_px
        warp = np.column_stack([self._scale * np.eye(2), centre - self._scale * (sides - 1) / 2])
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpAffine(picture, warp, sides.astype(int), None, flags, cv2.BORDER_REPLICATE))

    def _search(self, look: Image, start: Array) -> tuple[float, Array]:
        """Return the best correlation of a look near `start`, and where that is."""
        margin_px = round((SEARCH + SEARCH_GROWTH * self.unseen / self._fps) * np.sqrt(self._sides.prod())) + 2
        scores = cv2.matchTemplate(self._patch(self._luma, start, margin_px), look, cv2.TM_CCOEFF_NORMED)
        likeness = cv2.matchTemplate(self._patch(self._likeness, start, margin_px), np.ones_like(look), cv2.TM_CCORR)
        likeness /= look.size
        if scores.max() < SAME[1] or likeness.flat[scores.argmax()] < self._distinct * FOUND:
            away = np.linspace(-1, 1, len(scores)) ** 2
            scores += COLOURS * self._distinct * (likeness - scores) - STRAYING * (away + away[:, None]) * (
                not self.unseen
            )
            scores *= min(SAME[0] / max(scores.max(), 1e-9), 1)  # Colours place it only roughly.
        _, best, _, (x, y) = cv2.minMaxLoc(scores[1:-1, 1:-1])
        before, after = np.array([scores[y + 1, x : x + 3 : 2], scores[y : y + 3 : 2, x + 1]]).T
        between = ((after - before) / (4 * best - 2 * (before + after) + 1e-9)).clip(-1, 1)
        return best * (look.std() > 1e-3), start + self._scale * (np.array([x, y]) + 1 + between - margin_px)

    def _carried_by_points(self, earlier: Image, match: Array) -> Array | None:
        """Return where the points that agree with the match take the centre, and renew the scale by them."""
        steps = np.linspace(-0.5, 0.5, POINTS)
        offsets = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2) * self._sides * self._scale
        pictures = (cv2.convertScaleAbs(luma, alpha=255) for luma in (earlier, self._luma))
        starts, guesses = (np.float32(centre + offsets) for centre in (self._centre, match))
        ends, status, _ = cv2.calcOpticalFlowPyrLK(
            *pictures, starts, guesses, winSize=(11, 11), maxLevel=1, flags=cv2.OPTFLOW_USE_INITIAL_FLOW
        )
        near = np.linalg.norm(ends - match - offsets, axis=1) < AGREEING * self._scale * np.sqrt(self._sides.prod())
        own = cv2.remap(self._likeness, ends[None], None, cv2.INTER_NEAREST)[0] > FOUND
        near &= own | (self._distinct < 0.5)
        offsets, ends = (points[near & (status[:, 0] > 0)] for points in (offsets, ends))
        if len(ends) < LEAST_POINTS:
            return None
        one, other = np.triu_indices(len(ends), 1)
        then, now = (np.linalg.norm(points[one] - points[other], axis=1) for points in (offsets, ends))
        growth = float(np.median(now / then))
        self._scale = float(np.clip(self._scale * growth, 1 / MOST_GROWTH, MOST_GROWTH))
        return np.asarray(np.median(ends - growth * offsets, axis=0))
