"""Whether a file's structure is whole. FFmpeg ends or skips ahead in silence where it is not.

Only sizes in bytes are checked. A stated duration proves nothing: many whole files state a wrong one.
"""

import os
import struct
from pathlib import Path
from typing import BinaryIO

from stabilize.video.matroska import first_break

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
    return {"end": CUT_SHORT, "middle": BROKEN, None: None}[first_break(file, length)]
