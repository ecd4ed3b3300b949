"""Whether a file's structure is whole. FFmpeg ends or skips ahead in silence where it is not.

Only sizes in bytes are checked. A stated duration proves nothing: many whole files state a wrong one.
"""

import mmap
import os
import struct
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from stabilize.video.matroska import first_break
from stabilize.video.quicktime import top_level

TRANSPORT_PACKETS = (188, 192, 204)  # bytes
DV_FRAMES = (120_000, 144_000)  # bytes, at 525 and at 625 lines; HD has multiples
FLV_TAGS = (8, 9, 18)  # sound, video and script
ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
ASF_PACKET_MARK = 0x82  # the first byte of each, if of the first
START_CODE, PACK, PROGRAM_END = b"\0\0\1", 0xBA, 0xB9
MXF_KEY = bytes.fromhex("060e2b34")
HEAD_BYTES = 282  # of a unit, enough to tell its size: an Ogg page needs most
LEAD_IN_BYTES = 1 << 16  # at most, before the first unit

CUT_SHORT, BROKEN = "the file is cut short", "part of the file cannot be read"


def flaw_in(path: Path, demuxer: str) -> str | None:
    """Return what is wrong with a file of FFmpeg's format `demuxer`, if that shows without decoding it."""
    walk = WALKS.get(demuxer.split(",")[0])
    if walk is None:
        return None
    with path.open("rb") as file:
        return walk(file, os.fstat(file.fileno()).st_size)


def _quicktime(file: BinaryIO, length: int) -> str | None:
    # Anything but media that overruns the end is a maker's trailer.
    return CUT_SHORT if any(end > length and name in (b"mdat", b"moof") for name, _, end in top_level(file)) else None


def _riff(file: BinaryIO, length: int) -> str | None:
    while len(head := file.read(8)) == 8 and head.startswith(b"RIFF"):
        size = int.from_bytes(head[4:], "little")
        if file.tell() + size > length and size != 0xFFFFFFFF:  # All ones: written to a pipe.
            return CUT_SHORT
        file.seek(size + size % 2, os.SEEK_CUR)
    return None


def _transport(file: BinaryIO, length: int) -> str | None:
    return CUT_SHORT if all(length % size for size in TRANSPORT_PACKETS) else None


def _dv(file: BinaryIO, length: int) -> str | None:
    return CUT_SHORT if all(length % size for size in DV_FRAMES) else None


def _matroska(file: BinaryIO, length: int) -> str | None:
    return {"end": CUT_SHORT, "middle": BROKEN, None: None}[first_break(file, length)]


def _flv(file: BinaryIO, length: int) -> str | None:
    head = file.read(4096)
    stated = head.partition(b"\0\x08filesize\0")[2][:8]
    size = struct.unpack(">d", stated)[0] if len(stated) == 8 else 0
    if size > length:
        return CUT_SHORT
    place = int.from_bytes(head[5:9]) + 4
    while place < length and place != size:
        file.seek(place)
        tag = file.read(4)
        if tag[0] & 0x1F not in FLV_TAGS:
            return BROKEN
        place += 11 + int.from_bytes(tag[1:]) + 4
    return CUT_SHORT if place > length else None


def _asf(file: BinaryIO, length: int) -> str | None:
    """Its media are packets of one size, which the header counts unless they were broadcast."""
    header_size = int.from_bytes(file.read(24)[16:], "little")
    properties = file.read(min(header_size, length)).partition(ASF_PROPERTIES)[2][:88]
    if len(properties) < 88:
        return None
    count, is_broadcast, size = struct.unpack_from("<Q24xII", properties, 40)
    start = header_size + 50
    if is_broadcast & 1 or not size:
        return None
    if start + count * size > length:
        return CUT_SHORT
    marks = {file.seek(place) and file.read(1)[0] for place in range(start, start + count * size, size)}
    return BROKEN if ASF_PACKET_MARK in marks and len(marks) > 1 else None


def _program(file: BinaryIO, length: int) -> str | None:
    def size_of(head: bytes) -> int:
        if not head.startswith(START_CODE) or head[3] < PROGRAM_END:
            return 0
        if head[3] == PACK:
            return 14 + (head[13] & 7) if head[4] >> 6 == 1 else 12  # MPEG-2, or MPEG-1
        return 4 if head[3] == PROGRAM_END else 6 + int.from_bytes(head[4:6])

    return _units(file, length, START_CODE + bytes([PACK]), size_of, padding=24)  # Video CDs pad their sectors.


def _ogg(file: BinaryIO, length: int) -> str | None:
    def size_of(head: bytes) -> int:
        return 27 + head[26] + sum(head[27 : 27 + head[26]]) if head.startswith(b"OggS") else 0

    return _units(file, length, b"OggS", size_of)


def _mxf(file: BinaryIO, length: int) -> str | None:
    def size_of(head: bytes) -> int:
        width = head[16] - 0x80 if head[16] > 0x80 else 0
        return 17 + width + (int.from_bytes(head[17 : 17 + width]) if width else head[16]) if head[:4] == MXF_KEY else 0

    return _units(file, length, MXF_KEY, size_of)


def _units(file: BinaryIO, length: int, mark: bytes, size_of: Callable[[bytes], int], padding: int = 0) -> str | None:
    """Step from the first `mark` through units that state their sizes. `size_of` gives 0 for what is no unit."""
    place = max(file.read(LEAD_IN_BYTES).find(mark), 0)
    while place < length:
        file.seek(place)
        head = file.read(HEAD_BYTES)
        if not (size := size_of(head.ljust(HEAD_BYTES, b"\0"))):
            size = _distance_to(mark, file, place)
            if not size or size > padding or any(head[:size]):
                return BROKEN if size else None  # With no media after it, it is a trailer.
        place += size
    return CUT_SHORT if place > length else None


def _distance_to(mark: bytes, file: BinaryIO, start: int) -> int:
    """Return the bytes up to the next `mark`, or 0 if there is none."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        found = data.find(mark, start + 1)
    return max(found - start, 0)


WALKS = {
    "mov": _quicktime,
    "matroska": _matroska,
    "avi": _riff,
    "mpegts": _transport,
    "dv": _dv,
    "flv": _flv,
    "asf": _asf,
    "mpeg": _program,
    "ogg": _ogg,
    "mxf": _mxf,
}
