"""Clips whose every frame says which clip and which frame it is, and a way to read that back from a picture."""

from fractions import Fraction

import av
import numpy as np

COLOURS = {"red": (200, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 200), "yellow": (200, 200, 30)}
HOSTILE_NAME = "<img src=x onerror=document.title=1>&amp;\"'$x$[b]%d<!--<script>é"
LEVELS_A_FRAME = 10


def write_marked(path, colour, *, frames=12, fps=10, size=(160, 96), times=None, rotation=0, aspect=1, codec="ffv1"):
    """The top half has the colour, and the bottom half's grey counts the frames."""
    path.parent.mkdir(parents=True, exist_ok=True)
    times = times or [index / fps for index in range(frames)]
    with av.open(f"file:{path}", "w") as file:
        stream = file.add_stream(codec, fps, time_base=Fraction(1, 1000))
        context = stream.codec_context
        context.width, context.height = size[::-1] if rotation % 180 else size
        context.pix_fmt, context.sample_aspect_ratio = "yuv422p10le", Fraction(aspect)
        stream.set_display_rotation(rotation)
        for index, time_s in enumerate(times):
            picture = np.full((size[1], size[0], 3), LEVELS_A_FRAME * (index + 2), np.uint8)
            picture[: size[1] // 2] = COLOURS[colour]
            frame = av.VideoFrame.from_ndarray(np.rot90(picture, -rotation // 90).copy(), "rgb24")
            frame.pts, frame.time_base = round(time_s * 1000), Fraction(1, 1000)
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    return path


def read_mark(picture, across=0.5):
    """Return the colour and the frame number at a share of a picture's width, or None where it is black."""
    x, height = int(across * picture.shape[1]), len(picture)
    top, bottom = (picture[y - 2 : y + 2, x - 2 : x + 2].mean(axis=(0, 1)) for y in (height * 3 // 8, height * 3 // 4))
    if top.max() < 10:
        return None
    (colour,) = (name for name, value in COLOURS.items() if np.abs(top - value).max() < 30)
    return colour, round(bottom.mean() / LEVELS_A_FRAME) - 2
