"""Naming sound in a transport stream of 192-byte packets, where FFmpeg names only Blu-ray's own codecs."""

from pathlib import Path

import numpy as np

PACKET_BYTES = 192
TABLE_PID = 0x100  # of the programme's table, in such a stream
TABLE_START = 9  # in a packet: after the arrival time, the header and the pointer
STREAM_TYPES = {"aac": 0x0F, "aac_latm": 0x11, "mp2": 0x03, "mp3": 0x03}
ROWS = 1 << 15  # packets read at a time


def name_streams(path: Path, codecs: list[str | None]) -> None:
    """Give each track its usual type in every copy of the table. Players would take it for private data."""
    if not STREAM_TYPES.keys() & set(codecs):
        return
    with path.open("rb+") as file:
        tables: dict[bytes, bytes] = {}
        while data := file.read(ROWS * PACKET_BYTES):
            end, packets = file.tell(), np.frombuffer(data, np.uint8).reshape(-1, PACKET_BYTES)
            starts_table = (packets[:, 5] == 0x40 | TABLE_PID >> 8) & (packets[:, 6] == TABLE_PID & 0xFF)
            for row in np.flatnonzero(starts_table).tolist():
                table = packets[row, TABLE_START:].tobytes()
                tables[table] = tables.get(table) or _named(bytearray(table), codecs)
                file.seek(end - len(data) + row * PACKET_BYTES + TABLE_START)
                file.write(tables[table])
            file.seek(end)


def _named(table: bytearray, codecs: list[str | None]) -> bytes:
    def length(at: int) -> int:
        return int.from_bytes(table[at : at + 2]) & 0xFFF

    end, place = 3 + length(1), 12 + length(10)
    if end <= len(table):  # A dozen tracks fit in the one packet.
        for codec in codecs:
            table[place] = STREAM_TYPES.get(codec or "", table[place])
            place += 5 + length(place + 3)
        table[end - 4 : end] = _checksum(table[: end - 4]).to_bytes(4)
    return bytes(table)


def _checksum(data: bytearray) -> int:
    """Return MPEG-2's CRC-32."""
    value = 0xFFFFFFFF
    for byte in data:
        value ^= byte << 24
        for _ in range(8):
            value = value << 1 ^ (0x104C11DB7 if value >> 31 else 0)
    return value
