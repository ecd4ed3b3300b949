"""Whether a file's structure is whole. FFmpeg ends or skips ahead in silence where it is not.

Only sizes in bytes are checked. A stated duration proves nothing: many whole files state a wrong one.
"""

import os
import struct
from pathlib import Path
from typing import BinaryIO

SEGMENT, CLUSTER, CUES = 0x18538067, 0x1F43B675, 0x1C53BB6B
# Every element that Matroska allows at the top, in a segment or in a cluster.
ELEMENTS = {0x1A45DFA3, 0x114D9B74, 0x1549A966, 0x1654AE6B, 0x1043A770, 0x1254C367, 0x1941A469, 0xEC, 0xBF}
ELEMENTS |= {SEGMENT, CLUSTER, CUES, 0xE7, 0xA7, 0xAB, 0xA3, 0xA0, 0xAF, 0x5854}
TRANSPORT_PACKETS = (188, 192, 204)  # bytes

CUT_SHORT, BROKEN = "the file is cut short", "part of the file cannot be read"


def flaw_in(path: Path, demuxer: str) -> str | None:
    """Return what is wrong with a file of FFmpeg's format `demuxer`, if that shows without decoding it."""
    walk = {"mov": _quicktime, "matroska": _matroska, "avi": _riff, "mpegts": _transport}.get(demuxer.split(",")[0])
    if walk is None:
        return None
    with path.open("rb") as file:
        return walk(file, os.fstat(file.fileno()).st_size)


def _quicktime(file: BinaryIO, length: int) -> str | None:
    while len(head := file.read(16)) == 16:
        size, name, large = struct.unpack(">I4sQ", head)
        size = large if size == 1 else size
        end = file.tell() - 16 + size
        if size < 8 or end > length:  # Anything but media here is a maker's trailer.
            return CUT_SHORT if size >= 8 and name in (b"mdat", b"moof") else None
        file.seek(end)
    return None


def _riff(file: BinaryIO, length: int) -> str | None:
    while len(head := file.read(8)) == 8 and head.startswith(b"RIFF"):
        size = int.from_bytes(head[4:], "little")
        if file.tell() + size > length and size != 0xFFFFFFFF:  # All ones: written to a pipe.
            return CUT_SHORT
        file.seek(size + size % 2, os.SEEK_CUR)
    return None


def _transport(file: BinaryIO, length: int) -> str | None:
    return CUT_SHORT if all(length % size for size in TRANSPORT_PACKETS) else None


def _matroska(file: BinaryIO, length: int) -> str | None:
    """Step from element to element, into the segment and its clusters, up to the index that follows the media."""
    segment_end, in_media = None, False
    while file.tell() < min(length, segment_end or length):
        name, _ = _number(file)
        marked, width = _number(file)
        size = marked - (1 << 7 * width)
        if name == CUES and in_media:
            return None
        if name not in ELEMENTS or size < 0:
            return CUT_SHORT if file.tell() >= length else BROKEN
        if name == SEGMENT and size != (1 << 7 * width) - 1:  # All ones: a live recording, of unknown size.
            segment_end = file.tell() + size
        in_media |= name == CLUSTER
        if name not in (SEGMENT, CLUSTER):
            file.seek(min(size, length), os.SEEK_CUR)
    return CUT_SHORT if max(file.tell(), segment_end or 0) > length else None


def _number(file: BinaryIO) -> tuple[int, int]:
    """Read one of EBML's numbers, whose leading zeros give its width; return it with its marker bit, and its width."""
    first = file.read(1) or b"\0"
    width = 9 - first[0].bit_length()
    return int.from_bytes(first + file.read(width - 1)), width
