"""The little of Matroska's structure that PyAV does not give us: whether it is whole, and a track's display."""

import io
import os
from collections.abc import Iterator
from fractions import Fraction
from typing import BinaryIO, Literal

import av

SEGMENT, TRACKS, CLUSTER, CUES, VOID = 0x18538067, 0x1654AE6B, 0x1F43B675, 0x1C53BB6B, 0xEC
TRACK, NAME, VIDEO, DISPLAY_WIDTH, DISPLAY_HEIGHT, DISPLAY_UNIT = 0xAE, 0x536E, 0xE0, 0x54B0, 0x54BA, 0x54B2
COLOUR, SITING_ACROSS, SITING_DOWN = 0x55B0, 0x55B7, 0x55B8
CROPS = (0x54CC, 0x54BB, 0x54DD, 0x54AA)  # left, top, right and bottom
SITINGS = {(1, 2): "left", (2, 2): "center", (1, 1): "topleft", (2, 1): "top"}
# Every element that may stand at the top, in a segment or in a cluster.
ELEMENTS = {0x1A45DFA3, 0x114D9B74, 0x1549A966, 0x1043A770, 0x1254C367, 0x1941A469, 0xBF, 0xE7, 0xA7, 0xAB, 0xA3}
ELEMENTS |= {0xA0, 0xAF, 0x5854, SEGMENT, TRACKS, CLUSTER, CUES, VOID}

ROOM = " " * 32
"""Added to the video's title before it is written, for `set_shape` to use."""


def first_break(file: BinaryIO, length: int) -> Literal["end", "middle"] | None:
    """Step from element to element, into the segment and its clusters, up to the index that follows the media."""
    segment_end, in_media = None, False
    while file.tell() < min(length, segment_end or length):
        name, size = _head(file)
        if name == CUES and in_media:
            return None
        if name not in ELEMENTS:
            return "end" if file.tell() >= length else "middle"
        if name == SEGMENT and size is not None:
            segment_end = file.tell() + size
        in_media |= name == CLUSTER
        if name not in (SEGMENT, CLUSTER):
            file.seek(min(size or 0, length), os.SEEK_CUR)
    return "end" if max(file.tell(), segment_end or 0) > length else None


def crop_and_siting(stream: av.VideoStream) -> tuple[tuple[int, ...], str]:
    """Return the pixels that players hide at each side, and where chroma samples lie, for a track of any container.

    FFmpeg knows both, but PyAV cannot ask. They are read from a Matroska header for the track, written to memory.
    """
    header = io.BytesIO()
    try:
        with av.open(header, "w", "matroska") as file:
            file.add_stream_from_template(stream, opaque=True)
            file.start_encoding()
    except av.FFmpegError, ValueError:  # a codec that Matroska does not hold
        return (0, 0, 0, 0), ""
    header.seek(0)
    video = _fields(_fields(header.read(_enter_first_track(header)))[VIDEO])
    colour = _fields(video.get(COLOUR, b""))
    across, down = (int.from_bytes(colour.get(name, b"")) for name in (SITING_ACROSS, SITING_DOWN))
    return tuple(int.from_bytes(video.get(side, b"")) for side in CROPS), SITINGS.get((across, down), "")


def set_shape(file: BinaryIO, width: int, height: int, aspect: Fraction, *, in_pixels: bool) -> None:
    """Give the first track its pixel aspect, in a file written with `ROOM` and without checksums.

    FFmpeg takes it from a field that PyAV cannot set, and VP9 and AV1 have no other place for it.
    A width between two pixels is rounded `in_pixels`, the only unit that WebM has, and else given as a ratio.
    """
    file.seek(0)
    size = _enter_first_track(file)
    start, old, new = file.tell(), file.read(size), b""
    is_ratio = not in_pixels and (width * aspect).denominator > 1
    shown = (width * aspect / height).as_integer_ratio() if is_ratio else (max(round(width * aspect), 1), height)
    for name, whole, body in _children(old):
        if name == NAME:
            title = body.removesuffix(ROOM.encode())
            new += _element(NAME, title) if title else b""
        elif name == VIDEO:
            kept = b"".join(part for child, part, _ in _children(body) if child != DISPLAY_UNIT)
            sides = _element(DISPLAY_WIDTH, shown[0].to_bytes(4)) + _element(DISPLAY_HEIGHT, shown[1].to_bytes(4))
            unit = _element(DISPLAY_UNIT, b"\3") if is_ratio else b""  # 3: a ratio, not pixels
            new += _element(VIDEO, kept + sides + unit)
        else:
            new += whole
    file.seek(start)
    file.write(new + _element(VOID, bytes(len(old) - len(new) - 3)))


def _enter_first_track(file: BinaryIO) -> int:
    """Go from the start of a file to the body of its first track, and return its size."""
    name, size = _head(file)
    while name != TRACK:
        file.seek(0 if name in (SEGMENT, TRACKS) else size or 0, os.SEEK_CUR)
        name, size = _head(file)
    return size or 0


def _fields(data: bytes) -> dict[int, bytes]:
    return {name: body for name, _, body in _children(data)}


def _children(data: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Yield each element's name, all its bytes, and its body."""
    file = io.BytesIO(data)
    while (start := file.tell()) < len(data):
        name, size = _head(file)
        body = file.read(size)
        yield name, data[start : file.tell()], body


def _element(name: int, body: bytes) -> bytes:
    width = 2 if len(body) < 0x3FFF else 4
    return name.to_bytes((name.bit_length() + 7) // 8) + (1 << 7 * width | len(body)).to_bytes(width) + body


def _head(file: BinaryIO) -> tuple[int, int | None]:
    """Read an element's name (0 if there is none) and its size (None in a live recording, which does not know it)."""
    (name, _), (marked, width) = _number(file), _number(file)
    size = marked - (1 << 7 * width)
    return name if size >= 0 else 0, None if size == (1 << 7 * width) - 1 else size


def _number(file: BinaryIO) -> tuple[int, int]:
    """Read a number whose leading zeros give its width; return it with its marker bit, and its width."""
    first = file.read(1) or b"\0"
    width = 9 - first[0].bit_length()
    return int.from_bytes(first + file.read(width - 1)), width
