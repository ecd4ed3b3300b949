"""The little of QuickTime's structure that FFmpeg does not give us: its boxes, and an index at the front."""

import os
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np

PARENTS = (b"moov", b"trak", b"edts", b"mdia", b"minf", b"stbl", b"udta")
MAX_BOX_BYTES = 1 << 28  # A day at 60 frames a second needs a third of this for its index.
MOVE_BYTES = 1 << 22  # at a time
NARROW_LIMIT_BYTES = 1 << 32  # for offsets of 32 bits


@dataclass
class Box:
    """A name with either bytes or, for one of `PARENTS`, further boxes."""

    name: bytes
    body: bytes = b""
    children: list[Box] = field(default_factory=list)

    def all(self, path: str) -> list[Box]:
        """Return the boxes at a path below this one, such as `trak/tkhd`."""
        found = [self]
        for name in path.encode("latin-1").split(b"/"):
            found = [child for box in found for child in box.children if child.name == name]
        return found

    def read(self, path: str) -> bytes:
        """Return the body of the first box at a path, or no bytes."""
        return next((box.body for box in self.all(path)), b"")

    def __bytes__(self) -> bytes:
        body = self.body + b"".join(map(bytes, self.children))
        return struct.pack(">I4s", 8 + len(body), self.name) + body


def boxes_in(data: bytes, parents: tuple[bytes, ...] = PARENTS) -> list[Box]:
    """Return the boxes that some bytes hold, as far as they are whole."""
    found, start = [], 0
    while 8 <= (size := int.from_bytes(data[start : start + 4])) <= len(data) - start:
        name, body = data[start + 4 : start + 8], data[start + 8 : start + size]
        inner = tuple(parent for parent in parents if parent != name)
        found.append(Box(name, children=boxes_in(body, inner)) if name in parents else Box(name, body))
        start += size
    return found


def top_level(file: BinaryIO) -> Iterator[tuple[bytes, int, int]]:
    """Yield each box's name, start and end, which may lie past the end of a file that is cut short."""
    start = 0
    while file.seek(start) == start and len(head := file.read(16)) >= 8:
        size, name, large = struct.unpack(">I4sQ", head.ljust(16, b"\0"))
        size = large if size == 1 else size
        if size < 8:
            return
        yield name, start, start + size
        start = min(start + size, os.fstat(file.fileno()).st_size)


def read_header(path: Path) -> Box:
    """Return a file's boxes less its media: the index, `moov`, and the makers' own, `uuid`."""
    header = Box(b"")
    with path.open("rb") as file:
        for name, start, end in top_level(file):
            if name in (b"moov", b"uuid") and end - start < MAX_BOX_BYTES:
                file.seek(start)
                header.children += boxes_in(file.read(end - start))
    return header


def track_of(header: Box, track_id: int) -> Box:
    """Return the track of an ID, or an empty box."""
    tracks = header.all("moov/trak")
    return next((track for track in tracks if after_dates(track.read("tkhd")) == track_id), Box(b"trak"))


def after_dates(body: bytes) -> int:
    """Return the number that follows a header's two dates: a track's ID, or the ticks a second of a clock."""
    start = 20 if body[:1] == b"\1" else 12
    return int.from_bytes(body[start : start + 4])


def clean_aperture(track: Box, width: int, height: int) -> tuple[int, int, int, int]:
    """Return the pixels that players hide at the left, top, right and bottom."""
    for description in boxes_in(track.read("mdia/minf/stbl/stsd")[8:])[:1]:
        aperture = Box(b"", children=boxes_in(description.body[78:])).read("clap")
        if len(aperture) == 32:
            wide, high, right, down = (top / (bottom or 1) for top, bottom in struct.iter_unpack(">iI", aperture))
            left, top = round((width - wide) / 2 + right), round((height - high) / 2 + down)
            return left, top, width - left - round(wide), height - top - round(high)
    return 0, 0, 0, 0


def end_with_picture_and_sound(index: Box) -> None:
    """Shorten a new file's stated length to theirs. GoPro's last telemetry packet may outlast them by a second."""

    def length_in(body: bytes, after: int) -> slice:
        start, width = (20 + after, 8) if body[:1] == b"\1" else (12 + after, 4)
        return slice(start, start + width)

    played = [track for track in index.all("trak") if track.read("mdia/hdlr")[8:12] in (b"vide", b"soun")]
    ticks = max(int.from_bytes(head[length_in(head, 8)]) for head in (track.read("tkhd") for track in played))
    [movie] = index.all("mvhd")
    place = length_in(movie.body, 4)
    movie.body = movie.body[: place.start] + ticks.to_bytes(place.stop - place.start) + movie.body[place.stop :]


def move_index_to_front(path: Path, amend: Callable[[Box], list[Box]]) -> None:
    """Put the index of a new file before its media, so that it plays while it loads.

    `amend` may change the index, and returns boxes to follow it. FFmpeg's own `faststart` would leave no room for that.
    """
    with path.open("rb+") as file:
        places = {name: (start, end) for name, start, end in top_level(file)}
        front, (media_end, end) = places[b"ftyp"][1], places[b"moov"]
        file.seek(media_end)
        [index] = boxes_in(file.read(end - media_end))
        header = Box(b"", children=[index, *amend(index)])
        _shift_offsets(header, media_end)
        data = bytes(header)[8:]
        for stop in range(media_end, front, -MOVE_BYTES):
            start = file.seek(max(stop - MOVE_BYTES, front))
            media = file.read(stop - start)
            file.seek(start + len(data))
            file.write(media)
        file.seek(front)
        file.write(data)
        file.truncate(media_end + len(data))


def _shift_offsets(header: Box, media_end: int) -> None:
    """Add the header's own size to every offset of media that it holds."""
    tables = [box for name in ("stco", "co64") for box in header.all(f"moov/trak/mdia/minf/stbl/{name}")]
    offsets = [np.frombuffer(box.body[8:], ">u4" if box.name == b"stco" else ">u8").astype(np.uint64) for box in tables]
    name, kind = (b"stco", ">u4") if media_end + len(bytes(header)) < NARROW_LIMIT_BYTES else (b"co64", ">u8")
    for box, old in zip(tables, offsets, strict=True):
        box.name, box.body = name, box.body[:8] + old.astype(kind).tobytes()
    shift = len(bytes(header)) - 8
    for box, old in zip(tables, offsets, strict=True):
        box.body = box.body[:8] + (old + shift).astype(kind).tobytes()
