"""What a JPEG, PNG or TIFF image holds besides its samples, and giving that to a new image of any of the three."""

import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from stabilize.video.contents import Item
from stabilize.video.picture_format import PictureFormat
from stabilize.video.tiff import DESCRIPTION, MARKS, STORAGE, Buffer, Directory, Tiff, blob, tiff_bytes

TAGGED = {"mjpeg": (b"\xff\xd8",), "png": (b"\x89PNG",), "tiff": MARKS}  # how each codec's files begin

APP0, APP1, APP2, IPTC, ADOBE, COMMENT, SCAN = 0xE0, 0xE1, 0xE2, 0xED, 0xEE, 0xFE, 0xDA  # JPEG's segments
EXIF_MARK, XMP_MARK, ICC_MARK, MORE_PICTURES = (
    b"Exif\0\0",
    b"http://ns.adobe.com/xap/1.0/\0",
    b"ICC_PROFILE\0",
    b"MPF\0",
)
SEGMENT_BYTES = 65_500  # at most, after a segment's mark

PNG_XMP = b"XML:com.adobe.xmp\0\0\0\0\0"
PNG_TEXTS = (b"tEXt", b"zTXt", b"iTXt")
PNG_COLOURS = (b"gAMA", b"cHRM", b"sRGB", b"cICP", b"mDCV", b"cLLI")
PNG_KEPT = (*PNG_TEXTS, *PNG_COLOURS, b"pHYs", b"tIME", b"oFFs", b"sCAL", b"pCAL")
MAX_ICC_BYTES = 1 << 24

TIFF_XMP, TIFF_ICC = 700, 34675
STACK_FIELDS = (DESCRIPTION, 50838, 50839)  # the last two are ImageJ's
STACK_DESCRIPTIONS = (b"ImageJ=", b'{"shape"', b"<?xml", b"<OME")  # These count the pages.
UNMISSED_FIELDS = (274, 282, 283, 296, 297, 305)  # orientation, resolution, page number and software


@dataclass(frozen=True)
class ImageTags:
    """One image's tags."""

    codec: str = ""  # of the image that they come from
    exif: bytes = b""  # for TIFF, every field that does not describe storage
    xmp: bytes = b""
    icc: bytes = b""
    parts: tuple[tuple[int | bytes, bytes], ...] = ()  # JPEG's other segments, or PNG's other chunks
    stack: Directory | None = None  # fields that are true only of a whole stack
    uncarried: tuple[str, ...] = ()

    @property
    def order(self) -> str:
        """The order of bytes in the EXIF data, on which makers' own fields depend."""
        return ">" if self.exif.startswith(b"MM") else "<"

    def contents(self) -> list[Item]:
        """Return the tags as items. The profile is the picture format's."""
        has = {
            ("EXIF", "exif"): any(Tiff(self.exif).first_page().without(UNMISSED_FIELDS)),
            ("XMP", "xmp"): self.xmp,
            ("comments", "parts"): any(name in (IPTC, COMMENT, *PNG_TEXTS) for name, _ in self.parts),
            ("stack description", "stack"): self.stack,
        }
        named = (*filter(has.get, has), *((name, None) for name in self.uncarried))
        return [Item("image tag", name, (field, self)) for name, field in named]

    def go_into(self, codec: str, field: str | None) -> bool:
        """Whether an image of a codec holds one of these fields."""
        if field in ("exif", "xmp"):
            return codec in TAGGED and (codec != "mjpeg" or len(getattr(self, field)) <= SEGMENT_BYTES)
        return field == "parts" and codec == self.codec


def codec_by_mark(data: Buffer) -> str | None:
    """Return the codec of an image that can hold tags, whatever its name says."""
    return next((codec for codec, marks in TAGGED.items() if data[:4].startswith(marks)), None)


def tags_of(data: Buffer) -> ImageTags:
    """Return the tags of an image file."""
    match codec_by_mark(data):
        case "mjpeg":
            return _jpeg_tags(data)
        case "png":
            return _png_tags(data)
        case "tiff":
            file = Tiff(data)
            return page_tags(file.first_page(), file.order)
    return ImageTags(uncarried=("DPX header",) * (data[:4] in (b"SDPX", b"XPDS") and _has_film_header(data)))


def page_tags(page: Directory, order: str) -> ImageTags:
    """Return the tags of a TIFF's page."""
    stack = STACK_FIELDS if page.data(DESCRIPTION).startswith(STACK_DESCRIPTIONS) else ()
    rest = page.without((*STORAGE, TIFF_XMP, TIFF_ICC, *stack))
    exif = tiff_bytes(rest, [], order)
    return ImageTags("tiff", exif, page.data(TIFF_XMP), page.data(TIFF_ICC), stack=page.only(stack) if stack else None)


def tagged_page(page: Directory, tags: ImageTags) -> Directory:
    """Return a new TIFF page with the tags."""
    exif = Tiff(tags.exif).first_page().without(STORAGE)
    blobs = {tag: blob(data) for tag, data in ((TIFF_XMP, tags.xmp), (TIFF_ICC, tags.icc)) if data}
    return Directory(page.fields | exif.fields | blobs | (tags.stack.fields if tags.stack else {}), exif.inner)


def tagged_jpeg(data: bytes, tags: ImageTags) -> bytes:
    """Return a new JPEG file with the tags."""
    own = list(tags.parts) if tags.codec == "mjpeg" else []
    encoded = list(jpeg_segments(data))
    scan = data[2 + sum(4 + len(body) for _, body in encoded) :]
    segments = [part for part in own or encoded if part[0] == APP0]
    for field, mark, body in (("exif", EXIF_MARK, _without_preview(tags.exif)), ("xmp", XMP_MARK, tags.xmp)):
        if body and tags.go_into("mjpeg", field):
            segments.append((APP1, mark + body))
    pieces = [tags.icc[start : start + SEGMENT_BYTES] for start in range(0, len(tags.icc), SEGMENT_BYTES)]
    segments += [(APP2, ICC_MARK + bytes([n, len(pieces)]) + piece) for n, piece in enumerate(pieces[:255], 1)]
    segments += [part for part in own if part[0] != APP0] + [part for part in encoded if part[0] < APP0]
    return data[:2] + b"".join(struct.pack(">BBH", 0xFF, name, len(body) + 2) + body for name, body in segments) + scan


def tagged_png(data: bytes, tags: ImageTags, written: PictureFormat) -> bytes:
    """Return a new PNG file with the tags, and with the HDR10 data of its format."""
    header, *encoded = png_chunks(data)
    chunks: list[tuple[int | bytes, bytes]] = [header]
    if tags.codec == "png":
        chunks += [part for part in tags.parts if not (written.to_sdr and part[0] in PNG_COLOURS)]
    else:
        chunks += [part for part in encoded if part[0] in PNG_KEPT and not (tags.icc and part[0] in PNG_COLOURS)]
        if display := written.mastering:
            points = (round(value * 50_000) for value in display.points)
            chunks.append(
                (b"mDCV", struct.pack(">8H2I", *points, round(display.max_nits * 1e4), round(display.min_nits * 1e4)))
            )
        if written.light_level:
            chunks.append((b"cLLI", struct.pack(">2I", *(nits * 10_000 for nits in written.light_level))))
    chunks += [(b"iCCP", b"ICC profile\0\0" + zlib.compress(tags.icc))] * bool(tags.icc)
    chunks += [(b"eXIf", _without_preview(tags.exif))] * bool(tags.exif) + [(b"iTXt", PNG_XMP + tags.xmp)] * bool(
        tags.xmp
    )
    chunks += [part for part in encoded if part[0] not in PNG_KEPT]
    named = (bytes(name) + body for name, body in chunks)
    return data[:8] + b"".join((len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) for chunk in named)


def jpeg_segments(data: Buffer) -> Iterator[tuple[int, bytes]]:
    """Yield the segments before the samples."""
    place = 2
    while len(head := data[place : place + 4]) == 4 and head[0] == 0xFF and head[1] != SCAN:
        end = place + (1 if head[1] == 0xFF else 2 + int.from_bytes(head[2:]))  # Two in a row are padding.
        if end > place + 4:
            yield head[1], data[place + 4 : end]
        place = end


def png_chunks(data: Buffer) -> Iterator[tuple[bytes, bytes]]:
    """Yield each chunk's name and body."""
    place = 8
    while len(head := data[place : place + 8]) == 8:
        end = place + 8 + int.from_bytes(head[:4])
        yield head[4:], data[place + 8 : end]
        place = end + 4


def _jpeg_tags(data: Buffer) -> ImageTags:
    marked: dict[bytes, list[bytes]] = {mark: [] for mark in (EXIF_MARK, XMP_MARK, ICC_MARK, MORE_PICTURES)}
    parts = []
    for name, body in jpeg_segments(data):
        if mark := next(filter(body.startswith, marked), None):
            marked[mark].append(body.removeprefix(mark))
        elif name >= APP0 and name != ADOBE and not body.startswith((b"Lavc", b"JFXX", b"AVI1")):
            parts.append((name, body))
    return ImageTags(
        "mjpeg",
        exif=b"".join(marked[EXIF_MARK][:1]),
        xmp=b"".join(marked[XMP_MARK][:1]),
        icc=b"".join(piece[2:] for piece in sorted(marked[ICC_MARK])),
        parts=tuple(parts),
        uncarried=("embedded pictures",) * bool(marked[MORE_PICTURES]),
    )


def _png_tags(data: Buffer) -> ImageTags:
    exif = xmp = icc = b""
    parts = []
    for name, body in png_chunks(data):
        if name == b"eXIf":
            exif = body.removeprefix(EXIF_MARK)
        elif name == b"iTXt" and body.startswith(PNG_XMP):
            xmp = body.removeprefix(PNG_XMP)
        elif name == b"iCCP":
            with suppress(zlib.error):
                icc = zlib.decompressobj().decompress(body.partition(b"\0")[2][1:], MAX_ICC_BYTES)
        elif name in PNG_KEPT:
            parts.append((name, body))
    return ImageTags("png", exif, xmp, icc, tuple(parts))


def _without_preview(exif: bytes) -> bytes:
    """Unlink the second directory, whose thumbnail shows the picture before it was moved. No offset changes."""
    order = "<" if exif.startswith(b"II") else ">"
    with suppress(struct.error):
        [first] = struct.unpack_from(f"{order}I", exif, 4)
        link = first + 2 + 12 * struct.unpack_from(f"{order}H", exif, first)[0]
        if link + 4 <= len(exif):
            return exif[:link] + bytes(4) + exif[link + 4 :]
    return exif


def _has_film_header(data: Buffer) -> bool:
    """Whether a DPX file has the part of the header that holds key codes and timecode."""
    return int.from_bytes(data[28:32], "big" if data[:4] == b"SDPX" else "little") not in (0, 0xFFFFFFFF)
