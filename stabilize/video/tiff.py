"""TIFF's structure, which is EXIF's too: pages, each a directory of tagged fields. FFmpeg sees the first page alone."""

import io
import struct
from collections.abc import Iterable, Iterator, Sequence
from mmap import mmap
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

MARKS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")  # with a plus, BigTIFF: its offsets have 64 bits
SUBFILE, BITS, PHOTOMETRIC, DESCRIPTION, ORIENTATION, SAMPLE_FORMAT = 254, 258, 262, 270, 274, 339
STRIP_OFFSETS, ROWS_PER_STRIP, STRIP_SIZES, HEIGHT = 273, 278, 279, 257
INNER_DIRECTORIES = (34665, 34853, 40965)  # EXIF, GPS and interoperability
# How a page's samples are stored, which is false of any other picture.
STORAGE = {*range(254, 267), 273, *range(277, 282), 284, 292, 293, 317, 320, *range(322, 326), 330, *range(338, 342)}
STORAGE |= {347, *range(512, 533)}
UNDEFINED, LONG, LONG8 = 7, 4, 16  # types of fields
NUMBERS = {1: "u1", 2: "u1", 3: "u2", 4: "u4", 5: "2u4", 6: "i1", 7: "u1", 8: "i2", 9: "i4", 10: "2i4", 11: "f4"}
NUMBERS |= {12: "f8", 13: "u4", 16: "u8", 17: "i8", 18: "u8"}  # by type, as NumPy spells them
MAX_DEPTH = 3  # of directories within directories
CLASSIC_LIMIT_BYTES = 1 << 32

Buffer = bytes | mmap


class Field(NamedTuple):
    """The values of a tag."""

    type: int
    values: NDArray[Any]


class Directory(NamedTuple):
    """A page's fields, and the directories that it holds, by their tags."""

    fields: dict[int, Field]
    inner: dict[int, Directory]

    def number(self, tag: int, default: int = 0) -> int:
        """Return a field's first value."""
        return int(self.fields[tag].values.flat[0]) if tag in self.fields else default

    def numbers(self, tag: int) -> list[int]:
        """Return all of a field's values."""
        return [int(value) for value in self.fields[tag].values.flat] if tag in self.fields else []

    def data(self, tag: int) -> bytes:
        """Return a field's bytes, or none."""
        return self.fields[tag].values.tobytes() if tag in self.fields else b""

    def only(self, tags: Iterable[int]) -> Directory:
        """Return those of the fields and directories that have one of these tags."""
        wanted = set(tags)
        fields = {tag: field for tag, field in self.fields.items() if tag in wanted}
        return Directory(fields, {tag: inner for tag, inner in self.inner.items() if tag in wanted})

    def without(self, tags: Iterable[int]) -> Directory:
        """Return the others."""
        return self.only({*self.fields, *self.inner} - set(tags))


def blob(data: bytes) -> Field:
    """Return a field of plain bytes."""
    return Field(UNDEFINED, np.frombuffer(data, np.uint8))


class Tiff:
    """A TIFF file's bytes. What lies outside them is left out, and `is_whole` is then false."""

    def __init__(self, data: Buffer) -> None:
        self._data, self.order, self.is_whole = data, "<" if data[:2] == b"II" else ">", True
        self._count, self._offset = _number_formats(self.order, is_big=b"+" in data[:4])
        self._entry = struct.Struct(f"{self.order}HH{self._offset.format[1]}{self._offset.size}s")

    def pages(self) -> Iterator[int]:
        """Yield where each page's directory lies, less those of previews."""
        seen, place = set(), self._number(self._offset, self._offset.size)
        while place and place not in seen:
            seen.add(place)
            end = place + self._count.size + self._number(self._count, place) * self._entry.size
            if end > len(self._data):
                self.is_whole = False
                return
            if not self.directory(place, only=SUBFILE).number(SUBFILE) & 1:
                yield place
            place = self._number(self._offset, end)

    def directory(self, place: int, *, only: int | None = None, depth: int = 1) -> Directory:
        """Return the directory at a place, or `only` one tag of it."""
        found, start = Directory({}, {}), place + self._count.size
        table = self._data[start : start + min(self._number(self._count, place), 0xFFFF) * self._entry.size]
        for tag, kind, count, value in self._entry.iter_unpack(table[: len(table) - len(table) % self._entry.size]):
            if kind not in NUMBERS or not count or only not in (None, tag):
                continue
            number, [offset] = np.dtype(self.order + NUMBERS[kind]), self._offset.unpack(value)
            size = count * number.itemsize
            data = value[:size] if size <= len(value) else self._data[offset : offset + size]
            if len(data) < size:
                continue
            values = np.frombuffer(data, number)
            if tag not in INNER_DIRECTORIES:
                found.fields[tag] = Field(kind, values)
            elif depth < MAX_DEPTH:
                found.inner[tag] = self.directory(abs(int(values.flat[0])), depth=depth + 1)
        return found

    def first_page(self) -> Directory:
        """Return the first directory, or an empty one."""
        return next(map(self.directory, self.pages()), Directory({}, {}))

    def strips(self, page: Directory) -> list[bytes]:
        """Return a page's samples as they are stored."""
        starts, sizes = page.numbers(STRIP_OFFSETS), page.numbers(STRIP_SIZES)
        return [self._data[start : start + size] for start, size in zip(starts, sizes, strict=False)]

    def _number(self, form: struct.Struct, place: int) -> int:
        data = self._data[place : place + form.size]
        return int(form.unpack(data)[0]) if len(data) == form.size else 0


def tiff_bytes(page: Directory, strips: Sequence[bytes], order: str) -> bytes:
    """Return a file of one page; without strips, that is EXIF data."""
    file = io.BytesIO()
    write_tiff(file, [(page, strips)], order, header_bytes=8)
    return file.getvalue()


def write_tiff(
    file: BinaryIO, pages: Iterable[tuple[Directory, Sequence[bytes]]], order: str, header_bytes: int = 16
) -> int:
    """Write pages and count them: all samples in one run, as ImageJ needs them, and then the directories.

    The file becomes a BigTIFF if it must, for which the header needs 16 bytes.
    """
    placed = []
    file.write(bytes(header_bytes))
    for page, strips in pages:
        sizes = np.array([len(strip) for strip in strips], np.int64)
        placed.append((page, file.tell() + np.cumsum(sizes) - sizes, sizes))
        file.writelines(strips)
    start = file.tell() + file.write(bytes(file.tell() % 2))
    for is_big in (False, True):
        file.seek(start)
        try:
            for number, (page, starts, sizes) in enumerate(placed, 1):
                kind = LONG8 if is_big else LONG
                tables = {STRIP_OFFSETS: Field(kind, starts), STRIP_SIZES: Field(kind, sizes)} if sizes.size else {}
                whole = Directory(page.fields | tables, page.inner)
                file.write(_directory_bytes(whole, file.tell(), order, is_big=is_big, has_next=number < len(placed)))
        except struct.error:  # An offset has outgrown 32 bits.
            continue
        if is_big or file.tell() < CLASSIC_LIMIT_BYTES:
            break
    file.seek(0)
    file.write(b"II" if order == "<" else b"MM")
    file.write(struct.pack(f"{order}HHHQ", 43, 8, 0, start) if is_big else struct.pack(f"{order}HI", 42, start))
    return len(placed)


def _directory_bytes(directory: Directory, place: int, order: str, *, is_big: bool, has_next: bool = False) -> bytes:
    """Return a directory to be written at `place`, followed by its values. A next one would follow those."""
    count, offset = _number_formats(order, is_big=is_big)
    tags = sorted({*directory.fields, *directory.inner})
    values_at = place + count.size + len(tags) * (4 + 2 * offset.size) + offset.size
    table, values = count.pack(len(tags)), b""
    for tag in tags:
        here = values_at + len(values)
        if tag in directory.inner:
            kind, length, value = LONG8 if is_big else LONG, 1, offset.pack(here)
            values += _directory_bytes(directory.inner[tag], here, order, is_big=is_big)
        else:
            kind, numbers = directory.fields[tag]
            length, value = len(numbers), numbers.astype(np.dtype(order + NUMBERS[kind]).base).tobytes()
            if len(value) > offset.size:
                values, value = values + value + bytes(len(value) % 2), offset.pack(here)
        table += struct.pack(f"{order}HH", tag, kind) + offset.pack(length) + value.ljust(offset.size, b"\0")
    return table + offset.pack(values_at + len(values) if has_next else 0) + values


def _number_formats(order: str, *, is_big: bool) -> tuple[struct.Struct, struct.Struct]:
    """Return how a count of fields is stored, and an offset."""
    return struct.Struct(order + ("Q" if is_big else "H")), struct.Struct(order + ("Q" if is_big else "I"))
