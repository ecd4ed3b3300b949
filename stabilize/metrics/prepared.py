"""Frames as the metrics see them: grey, upright, with square pixels and at one working size."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.core.frames import Frame, Layout, Plane, small_luma
from stabilize.errors import InputError

REPORTED_SIDE_PX = 640  # every length is reported as if the picture's long side were this
SMALLEST_SIDE_PX = 256  # smaller pictures are enlarged, to leave room for enough tracking windows
SHADING_SHARE = 1 / 16  # of the long side: brightness changes wider than this are light, not texture
CONTRAST_LEVELS = 30  # the standard deviation that every frame's texture is brought to
FLAT_LEVELS = 0.25  # of 255: texture weaker than this is rounding, and is not amplified further

Image = NDArray[np.uint8]


@dataclass(frozen=True)
class PreparedFrame:
    """One frame, ready to be matched."""

    texture: Image  # the working picture without its shading, so that exposure does not matter
    luma: Plane  # upright, at the stored size and depth
    white: int  # levels of `luma` from black to white
    time_s: float

    @property
    def size(self) -> tuple[int, int]:
        """The working width and height."""
        return self.texture.shape[1], self.texture.shape[0]

    @property
    def centre(self) -> NDArray[np.float64]:
        return (np.array(self.size) - 1) / 2


def prepare(frame: Frame, layout: Layout, upright: Callable[[Plane], Plane] = np.asarray) -> PreparedFrame:
    """Prepare a frame. `upright` turns a stored plane as players show it."""
    shape = np.array([layout.width * layout.pixel_aspect, layout.height])
    side = float(np.clip(shape.max(), SMALLEST_SIDE_PX, REPORTED_SIDE_PX))
    width, height = np.maximum(np.rint(shape * side / shape.max()), 2).astype(int).tolist()
    grey = small_luma(frame, layout, (width, height))
    shading = cv2.blur(grey, (round(side * SHADING_SHARE) | 1,) * 2)
    gain = CONTRAST_LEVELS / max(cv2.norm(grey, shading) / np.sqrt(grey.size), FLAT_LEVELS / 255)
    texture = cv2.addWeighted(grey, gain, shading, -gain, 128, dtype=cv2.CV_8U)
    white = layout.peak if layout.black[0] == 0 else 219 << (layout.depth - 8)
    luma = frame.planes[1 if layout.family == "rgb" else 0]
    return PreparedFrame(np.ascontiguousarray(upright(texture)), upright(luma), white, frame.time_s)


def prepared_arrays(arrays: Iterable[Image], fps: float) -> Iterator[PreparedFrame]:
    """Prepare uint8 pictures of one size: RGB (height, width, 3) or grey (height, width)."""
    shape = None
    for index, array in enumerate(map(np.asarray, arrays)):
        shape = shape or array.shape
        if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in ((), (3,)) or not array.size:
            raise InputError(f"frame {index} is {array.dtype} {array.shape}; it must be uint8 (H, W, 3) or (H, W)")
        if array.shape != shape:
            raise InputError(f"frame {index} has the shape {array.shape}, but the first has {shape}")
        # A copy either way: the caller may fill the same buffer again while this frame is still in use.
        grey = array.copy() if array.ndim == 2 else cv2.cvtColor(array, cv2.COLOR_RGB2GRAY)
        yield prepare(Frame((grey,), index / fps), Layout(shape[1], shape[0], "gray", full_range=True))
