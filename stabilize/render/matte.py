"""Which pixels of a stamp's box are the stamp, and which the scene around and between its letters."""

from collections.abc import Mapping

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.core.frames import Frame, Layout, Plane

Matte = NDArray[np.uint8]
"""1 for a pixel of the stamp, and else 0."""
Window = tuple[slice, slice]

LEAST_FRAMES = 3  # before or after, to tell that a pixel holds its value
HELD, SHARP, INK = 12 / 255, 50 / 255, 25 / 255  # of the range: coding noise, a letter's edge, and a letter's colour
STROKE = 1.5 / 640  # of the long side: how far a letter's edge reaches
GAP = 3 / 640  # and half of the widest gap that is closed between letters
LEAST_EDGES = 0.005  # of the box, or its subtitle is not there now
IN_LINE = 0.2  # of the ink in the fullest row, for a row to be part of a line of text
OUTLINED = 0.6  # the share of a plate's outline that shows in the frame. A blank sky ends where a tree has been.


def matte(near: Mapping[int, Frame], window: Window, likely: Matte, layout: Layout) -> Matte:
    """Return the matte of a window of luma pixels, given nearby frames by how many frames later they are.

    Letters lie where they are `likely`.
    """
    long_side, pictures = max(layout.width, layout.height), {n: _picture(f, window, layout) for n, f in near.items()}
    own, stroke = pictures[0], disc(STROKE * long_side)
    held, edges, contrast = *np.zeros((2, *own[0].shape), bool), _contrast(own, stroke, layout)
    for side in (-1, 1):  # A digit that has just changed holds from now on.
        others = [other for offset, other in pictures.items() if offset * side > 0]
        if len(others) >= LEAST_FRAMES:
            changes = [cv2.absdiff(plane, other[n]) for other in others for n, plane in enumerate(own)]
            holds = np.max(changes, axis=0) < HELD * layout.peak
            # Blank ground holds its value beside a passing edge too, but that edge does not last.
            lasting = np.min([contrast, *(_contrast(other, stroke, layout) for other in others[::2])], axis=0)
            held, edges = held | holds, edges | (holds & (lasting > SHARP) & (likely > 0))
    if edges.mean() < LEAST_EDGES:
        return np.zeros(held.shape, np.uint8)
    # A digit that changes all the time is known by its colour, and by standing in line with the rest.
    ink = own[0] > np.percentile(own[0][edges], 95) - INK * layout.peak
    line = (edges & ink).sum(axis=1, keepdims=True)
    ink &= (contrast > SHARP) & (line > IN_LINE * line.max()) & (likely > 0)
    letters = cv2.morphologyEx(
        edges | cv2.dilate((ink > held).astype(np.uint8), stroke), cv2.MORPH_CLOSE, disc(GAP * long_side)
    )
    plates = _plates((held & (contrast < HELD)) > letters, contrast >= HELD, cv2.dilate(letters, stroke, iterations=2))
    whole = (cv2.dilate(plates, np.ones_like(stroke), iterations=2) | cv2.dilate(letters, stroke)) & held | letters
    return np.asarray(cv2.dilate(cv2.morphologyEx(whole, cv2.MORPH_CLOSE, stroke), disc(STROKE * long_side / 2)))


def in_plane(window: Window, step: tuple[int, int]) -> Window:
    """Return a window of luma pixels as one of a plane's samples."""
    rows, columns = (slice(s.start // n, -(-s.stop // n)) for s, n in zip(window, step[::-1], strict=True))
    return rows, columns


def disc(radius_px: float) -> Matte:
    """Return the shape by which to grow a matte."""
    side = 2 * max(round(radius_px), 1) + 1
    return np.asarray(cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side)))


def _picture(frame: Frame, window: Window, layout: Layout) -> list[Plane]:
    """Return a window of each plane, all at the size of the first."""
    parts = [plane[in_plane(window, step)] for plane, step in zip(frame.planes, layout.steps, strict=True)]
    return [cv2.resize(part, parts[0].shape[::-1], interpolation=cv2.INTER_NEAREST) for part in parts]


def _contrast(picture: list[Plane], stroke: Matte, layout: Layout) -> Plane:
    return np.max([cv2.morphologyEx(plane, cv2.MORPH_GRADIENT, stroke) for plane in picture], axis=0) / np.float32(
        layout.peak
    )


def _plates(blank: NDArray[np.bool_], edges: NDArray[np.bool_], letters: Matte) -> Matte:
    """Return the blank areas that letters stand on, and that have an outline of their own."""
    count, labels = cv2.connectedComponents(blank.astype(np.uint8), connectivity=4)
    inner = cv2.erode(blank.astype(np.uint8), disc(1), borderValue=0)
    outline = (blank > inner) > letters
    shown = outline & (cv2.dilate(edges.astype(np.uint8), disc(1)) > 0)
    length, seen, touching = (np.bincount(labels[part], minlength=count) for part in (outline, shown, letters > 0))
    return np.asarray(((seen >= OUTLINED * length) & (touching > 0))[labels] & blank, np.uint8)
