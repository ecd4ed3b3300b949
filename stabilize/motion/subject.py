"""Tracking the subject that the user chose.

Its look and colours find it in each frame, and its past says whether what they found is the subject. That place is
rough, so the position is carried from frame to frame by points on it, and only drawn towards the match.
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
from stabilize.motion.look import Look, patch, summit
from stabilize.motion.palette import Palette, colours
from stabilize.motion.past import Past
from stabilize.motion.record import Motion
from stabilize.options import Area

Array = NDArray[np.float64]

SUBJECT_PX = 64  # frames are reduced until the subject is about this large,
LONG_SIDE_PX = (416, 1280)  # within these sizes
CORE = 0.8  # of the box's sides: its rim is mostly background
FOUND = (0.15, 0.6)  # the least answer of its look: while it is in sight, and when it has been hidden for longest
COLOURED = 0.2  # the least likeness of a match, where the subject's colours are distinct
UNMISTAKABLE = 0.75  # and the likeness by which it is known again, whatever its pose
STRAYING = 0.3  # what a match loses by lying the subject's size from where it is expected
STAYING = 10.0  # and from where it was found, while its size is tried
GROWTH = 1.03  # of its size in a frame, either way
MOST_GROWTH = 4.0  # and in all
RESIZING = 0.015  # what a match of another size loses, or the box would shrink to a part that keeps its shape
STIRRED = 0.06  # of the range: a pixel that differs this much from the scene as it was has moved on its own
NEAR_PX = 3  # of the match: where the first frame's pixels are searched for
SAME = (0.85, 0.95)  # correlations with those, at which they place it as well as the points, and better
PULL = 0.1  # the least share of the drift that a usual frame takes back
POINTS = 7  # each way
OWN = 0.55  # the least likeness of a point on the subject, where its colours are distinct
AGREEING = 0.1  # of the subject's size: a point that moves that much otherwise than the match is on something else
LEAST_POINTS = 6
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
        self._centre = self._match = (corner + sides / 2) * size - 0.5
        self._sides = np.maximum(sides * size * CORE, 6).round()
        self._scale, self._speed, self.unseen = 1.0, np.zeros(2), 0
        self.is_exact = True
        """Whether the position is good enough to move the picture by. Otherwise it only says where to search."""

    def position(self) -> Array:
        """Return where the subject is, or is expected to be, in unit coordinates."""
        return np.asarray(transformed(np.linalg.inv(self._to_pixels), self._centre[None])[0])

    def begin(self, frame: Frame) -> None:
        self._palette = Palette(colours(frame, self._layout, self._size), self._centre, self._sides)
        self._luma = small_luma(frame, self._layout, self._size)
        self._read(frame, np.eye(3))
        self._first = patch(self._luma, self._centre, self._sides, 1.0)
        self._look = Look(self._picture, self._centre, self._sides / CORE)
        self._past = Past(self._sides / CORE, self._fps)
        self._past.add(self._luma, self._centre, 1.0)

    def advance(self, frame: Frame, transform: Matrix) -> None:
        """Find the subject in the next frame, given the scene's transform from that to the last."""
        earlier, pace = self._luma, frame_share(self._fps)
        scene = self._to_pixels @ np.linalg.inv(self._to_pixels @ transform)
        self._read(frame, scene)
        carried = transformed(scene, (self._centre if self.unseen else self._match)[None])[0]
        expected = (carried + self._speed).clip(0, self._size)
        answer, match, scale = self._search(expected)
        if not self._is_subject(answer, match):
            self._centre = expected
            self.unseen, self.is_exact = self.unseen + 1, False
            return
        if self.unseen:
            moved, rough = None, match
        else:
            moved, rough = self._carried_by_points(earlier, match - self._match), self._centre + match - self._match
            self._speed += PACE * pace * (match - carried - self._speed)
        self._match, self._scale, self.unseen = match, scale, 0
        correlation, place = self._as_at_first()
        self.is_exact = moved is not None or correlation > SAME[1]
        centre = rough if moved is None else moved
        self._centre = centre + np.interp(correlation, SAME, (PULL * pace, 1)) * (place - centre)
        self._look.renew(self._picture, match, scale, pace)
        self._palette.renew(self._colours, match, self._sides * scale, pace)
        self._past.add(self._luma, match, scale)

    @property
    def _doubt(self) -> float:
        """From 0 for a subject in sight to 1 for one that is lost. The wider the search, the more looks like it."""
        return self.unseen / frames_in(HIDDEN_S, self._fps)

    def _read(self, frame: Frame, scene: Matrix) -> None:
        """Take in a frame, given the scene's map from the last one's pixels to its own."""
        carried = cv2.warpPerspective(self._luma, scene, self._size, borderMode=cv2.BORDER_REPLICATE)
        self._luma = small_luma(frame, self._layout, self._size)
        self._colours = colours(frame, self._layout, self._size)
        self._likeness, self._distinct = self._palette.likeness(self._colours)
        self._picture = cv2.merge(
            [
                self._luma,
                np.minimum(cv2.absdiff(self._luma, carried) / np.float32(STIRRED), 1),
                self._likeness * np.float32(self._distinct),
            ]
        )

    def _search(self, expected: Array) -> tuple[float, Array, float]:
        """Return the look's answer at the best match, with that match's place and scale."""
        straying = STRAYING * (1 - self._doubt)
        # A subject that travels with the camera stays where it was, however the scene moves.
        found = [self._look.find(self._picture, start, self._scale, straying) for start in (expected, self._match)]
        _, rough = max(found, key=lambda one: one[0])
        scales = (self._scale * np.array([1, GROWTH, 1 / GROWTH])).clip(1 / MOST_GROWTH, MOST_GROWTH)
        sized = [(*self._look.find(self._picture, rough, scale, STAYING), float(scale)) for scale in scales]
        return max(sized, key=lambda one: one[0] - RESIZING * (one[2] != self._scale))

    def _is_subject(self, answer: float, match: Array) -> bool:
        margin = self._sides * self._scale * INSIDE
        likeness = patch(self._likeness, match, self._sides, self._scale).mean()
        is_known = likeness * self._distinct > UNMISTAKABLE
        return bool(
            answer > np.interp(self._doubt, (0, 1), FOUND)
            and ((margin < match) & (match < self._size - margin)).all()
            and (likeness > COLOURED or self._distinct < 1)
            and self._past.admits(self._luma, match, 0 if is_known else self._doubt)
        )

    def _as_at_first(self) -> tuple[float, Array]:
        """Return the correlation with the first frame's pixels near the match; and their place if it is high."""
        near = patch(self._luma, self._match, self._sides + 2 * (NEAR_PX + 1), self._scale)
        scores = cv2.matchTemplate(near, self._first, cv2.TM_CCOEFF_NORMED)
        _, best, _, (x, y) = cv2.minMaxLoc(scores[1:-1, 1:-1])
        if best < SAME[0] or self._first.std() < 1e-3:
            return 0.0, self._match
        return best, self._match + self._scale * (np.array([x, y]) - NEAR_PX + summit(scores[y : y + 3, x : x + 3]))

    def _carried_by_points(self, earlier: Image, step: Array) -> Array | None:
        """Return where the points that agree with the match's `step` take the centre."""
        steps = np.linspace(-0.5, 0.5, POINTS)
        offsets = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2) * self._sides * self._scale
        pictures = (cv2.convertScaleAbs(luma, alpha=255) for luma in (earlier, self._luma))
        starts, guesses = (np.float32(centre + offsets) for centre in (self._centre, self._centre + step))
        ends, status, _ = cv2.calcOpticalFlowPyrLK(
            *pictures, starts, guesses.copy(), winSize=(11, 11), maxLevel=1, flags=cv2.OPTFLOW_USE_INITIAL_FLOW
        )
        near = np.linalg.norm(ends - guesses, axis=1) < AGREEING * self._scale * np.sqrt(self._sides.prod())
        own = cv2.remap(self._likeness, ends[None], None, cv2.INTER_NEAREST)[0] > OWN
        near &= own | (self._distinct < 0.5)
        offsets, ends = (points[near & (status[:, 0] > 0)] for points in (offsets, ends))
        if len(ends) < LEAST_POINTS:
            return None
        one, other = np.triu_indices(len(ends), 1)
        then, now = (np.linalg.norm(points[one] - points[other], axis=1) for points in (offsets, ends))
        return np.asarray(np.median(ends - np.median(now / then) * offsets, axis=0))
