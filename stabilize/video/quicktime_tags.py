"""Tags where phones and cameras put them in MP4 and MOV, and where galleries look: `moov/meta` and `moov/udta`.

FFmpeg writes a few common tags. For any other it has only a list of its own making, in place of the common ones.
"""

import struct

from stabilize.video.quicktime import Box, boxes_in

COMMON = {"creation_time", "title", "artist", "album", "comment", "copyright", "date", "genre"}
USER_DATA = {"location": b"\xa9xyz", "make": b"\xa9mak", "model": b"\xa9mod", "firmware": b"FIRM"}  # by FFmpeg's names
STALE_USER_DATA = (b"meta", b"chpl", b"free", b"\xa9swr", b"\xa9too", b"\xa9enc")  # made anew, or false of the output
HIGHLIGHTS = b"HMMT"  # GoPro's marks, as times from the start of the whole file
XMP_UUID = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
UNDETERMINED = 0x55C4  # the language of a text
UTF8 = 1  # the type of a keyed value


def add_tags(index: Box, tags: dict[str, str], source: Box, *, is_part: bool) -> list[Box]:
    """Add to a new file's index the `tags` and the `source` header's own boxes. Return boxes for the top level."""
    if not index.all("udta"):
        index.children.append(Box(b"udta"))
    user_data = index.all("udta")[0].children
    stale = (*STALE_USER_DATA, *(HIGHLIGHTS,) * is_part)
    own = [box for parent in source.all("moov/udta") for box in parent.children if box.name not in stale]
    names = {box.name for box in own}
    user_data[:] = [box for box in user_data if box.name not in names] + own
    for key, name in USER_DATA.items():
        if key in tags and name.startswith(b"\xa9") and name not in {box.name for box in user_data}:
            text = _encoded(tags[key])[:0xFFFF]
            user_data.insert(0, Box(name, struct.pack(">HH", len(text), UNDETERMINED) + text))
    placed = COMMON | {key for key, name in USER_DATA.items() if name in {box.name for box in user_data}}
    keyed = {_encoded(key): _text_value(text) for key, text in tags.items() if key not in placed} | _keyed_values(
        source.read("moov/meta")
    )
    if keyed:
        index.children.append(_keyed_list(keyed))
    return [box for box in source.all("uuid") if box.body.startswith(XMP_UUID)]


def _keyed_values(meta: bytes) -> dict[bytes, bytes]:
    """Return the values of a keyed list as they are stored, each with its type."""
    parts = Box(b"", children=boxes_in(meta if meta[4:8] == b"hdlr" else meta[4:]))
    keys = {number.to_bytes(4): key.body for number, key in enumerate(boxes_in(parts.read("keys")[8:]), 1)}
    return {keys[item.name]: item.body for item in boxes_in(parts.read("ilst")) if item.name in keys}


def _keyed_list(values: dict[bytes, bytes]) -> Box:
    handler = Box(b"hdlr", bytes(8) + b"mdta" + bytes(14))
    keys = Box(b"keys", len(values).to_bytes(8), [Box(b"mdta", key) for key in values])
    items = Box(b"ilst", children=[Box(number.to_bytes(4), value) for number, value in enumerate(values.values(), 1)])
    return Box(b"meta", children=[handler, keys, items])


def _text_value(text: str) -> bytes:
    return bytes(Box(b"data", struct.pack(">II", UTF8, 0) + _encoded(text)))


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
