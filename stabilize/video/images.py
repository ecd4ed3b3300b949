"""Images as a clip: the numbered files of a folder, or the pages of a TIFF stack."""

import mmap
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice, takewhile
from math import ceil
from pathlib import Path

import av

from stabilize.core.frames import Frame, Layout
from stabilize.core.threads import CORES, mapped
from stabilize.errors import InputError, OptionError
from stabilize.options import Reading
from stabilize.video.decoding import SIZE_LIMIT, Loss, check_size
from stabilize.video.image_tags import APP0, ImageTags, codec_by_mark, jpeg_segments, page_tags, png_chunks, tags_of
from stabilize.video.integrity import CUT_SHORT
from stabilize.video.picture_format import PictureFormat, picture_format_of
from stabilize.video.source import conformed, frame_of
from stabilize.video.tiff import (
    BITS,
    DESCRIPTION,
    ORIENTATION,
    PHOTOMETRIC,
    SAMPLE_FORMAT,
    STORAGE,
    Buffer,
    Directory,
    Tiff,
    tiff_bytes,
)
from stabilize.video.timing import exact_rate, fraction

IMAGE_CODECS = {
    ".png": "png",
    ".jpg": "mjpeg",
    ".jpeg": "mjpeg",
    ".tif": "tiff",
    ".tiff": "tiff",
    ".dpx": "dpx",
    ".bmp": "bmp",
    ".ppm": "ppm",
    ".pgm": "pgm",
    ".tga": "targa",
}
EXR = ".exr"  # is found, so that it can be refused by name
IMAGES_FPS = 30  # unless told otherwise
WORKERS = min(CORES, 8)
JPEG_FRAME_HEADERS = (0xC0, 0xC1, 0xC2, 0xC3)
# The lengths of a stack's axes, as ImageJ and OME state them.
STACK_AXES = re.compile(rb'\b(?:channels=|slices=|frames=|Size[CZT]=")(\d+)')


def images_in(folder: Path) -> list[Path]:
    """Return a folder's images in the order of their numbers, so that 9 comes before 10."""
    # `Path.is_file` would take a frame that cannot be looked at for one that is not there.
    files = {Path(entry): entry for entry in os.scandir(folder) if not entry.name.startswith(".")}
    found = [path for path, entry in files.items() if path.suffix.lower() in IMAGE_CODECS and entry.is_file()]
    found = found or [path for path in files if path.suffix.lower() == EXR]
    numbered = [path for path in found if re.search(r"\d", path.stem)]  # A preview.jpg among them is no frame.
    return sorted(
        numbered or found,
        key=lambda p: [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", p.name))],
    )


def is_stack(path: Path) -> bool:
    """Whether a file is a TIFF of several pages."""
    if IMAGE_CODECS.get(path.suffix.lower()) != "tiff":
        return False
    with _opened(path) as data:
        return codec_by_mark(data) == "tiff" and len(list(islice(Tiff(data).pages(), 2))) > 1


def check_samples(path: Path) -> None:
    """Raise InputError for an image whose samples cannot be held in 16 bits."""
    if path.suffix.lower() == EXR:
        raise InputError(f"{path} is an EXR image; floating-point pictures are not read, so export 16-bit TIFF or PNG")
    if IMAGE_CODECS.get(path.suffix.lower()) == "tiff":
        with _opened(path) as data:
            page = Tiff(data).first_page() if codec_by_mark(data) == "tiff" else Directory({}, {})
        bits, form = page.number(BITS), page.number(SAMPLE_FORMAT, 1)
        if form in (2, 3) or bits > 16:
            kind = {2: "signed", 3: "floating-point"}.get(form, "integer")
            raise InputError(f"{path} is a {bits}-bit {kind} TIFF, which is not read; export it as unsigned 16-bit")


class Images(ABC):
    """Images at the size of the first, in a format that holds the colour, depth and transparency of them all."""

    def __init__(self, path: Path, reading: Reading) -> None:
        self.path, self.reading, self.loss = path, reading, Loss()
        self._rate = exact_rate(reading.fps or IMAGES_FPS)

    @property
    def layout(self) -> Layout:
        return self.signal.layout

    @property
    def fps(self) -> float:
        return float(self.signal.rate)

    def frames(self) -> Iterator[Frame]:
        """Yield a frame for each image that decodes, with its place among them as `pts`."""
        loss = Loss(flaw=self.loss.flaw)
        for frame in mapped(self._frame, range(self.frame_count), workers=WORKERS):
            if frame is None:
                loss.undecodable += 1
            else:
                yield frame
        self.loss = loss

    @abstractmethod
    def tags(self, index: int) -> ImageTags:
        """Return an image's tags."""

    @abstractmethod
    def _file(self, index: int) -> tuple[bytes, str]:
        """Return an image as a file of its own, and its codec."""

    def _chosen[T](self, images: Sequence[T]) -> Sequence[T]:
        """Return the images between the start and the end."""
        first, last = (
            None if s is None else ceil(round(s * self._rate, 6)) for s in (self.reading.start, self.reading.end)
        )
        if not images[first:last]:
            raise OptionError(f"{self.path} has no frames between that start and end")
        return images[first:last]

    def _survey(self, kinds: Sequence[Hashable], first_name: object) -> None:
        """Learn the format and the contents from the first image of each kind."""
        self.frame_count = len(kinds)
        examples = sorted({kind: index for index, kind in reversed(list(enumerate(kinds)))}.values())
        formats = [self._format(index) for index in examples]
        if formats[0] is None:
            raise InputError(f"{first_name} cannot be decoded, or is above the limit of 8K")
        check_size(formats[0].layout.width, formats[0].layout.height, first_name)
        self.signal = _widest([form for form in formats if form])
        self.contents = [item for index in examples for item in self.tags(index).contents()]

    def _format(self, index: int) -> PictureFormat | None:
        if (decoded := self._decoded(index)) is None:
            return None
        picture, decoder = decoded
        form = picture_format_of(picture, decoder, fraction(decoder.sample_aspect_ratio), self._rate, 1 / self._rate)
        is_clear = picture.format.has_palette and bool((picture.to_ndarray()[1][:, 0] < 255).any())
        layout = replace(form.layout, alpha=form.layout.alpha or (is_clear and decoder.name == "png"))
        return replace(form, layout=layout, icc=self.tags(index).icc, siting="center", uncarried=())

    def _decoded(self, index: int) -> tuple[av.VideoFrame, av.VideoCodecContext] | None:
        try:
            data, codec = self._file(index)
            decoder = av.CodecContext.create(codec, "r")
            assert isinstance(decoder, av.VideoCodecContext)
            decoder.thread_count, decoder.options = 1, SIZE_LIMIT
            return (decoder.decode(av.Packet(data))[0], decoder) if data else None
        except av.FFmpegError, IndexError:
            return None

    def _frame(self, index: int) -> Frame | None:
        if (decoded := self._decoded(index)) is None:
            return None
        decoded[0].pts = index
        return frame_of(next(conformed(decoded[:1], self.layout)), self.signal)


class ImageFolder(Images):
    """The numbered images of a folder."""

    def __init__(self, path: Path, reading: Reading) -> None:
        super().__init__(path, reading)
        try:
            images = images_in(path)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from error
        if not images:
            raise InputError(f"{path} holds no images ({' '.join(IMAGE_CODECS)})")
        self.images = list(self._chosen(images))
        kinds = [_kind_of(image) for image in self.images]
        for image in dict(zip(kinds[::-1], self.images[::-1], strict=True)).values():
            check_samples(image)
            if is_stack(image):
                raise InputError(f"{image} has several pages, so it is a clip by itself and no frame of {path}")
        self._survey(kinds, self.images[0])

    def tags(self, index: int) -> ImageTags:
        with _opened(self.images[index]) as data:
            return tags_of(data)

    def _file(self, index: int) -> tuple[bytes, str]:
        with _opened(self.images[index]) as data:
            return data[:], codec_by_mark(data) or IMAGE_CODECS[self.images[index].suffix.lower()]


class TiffStack(Images):
    """The pages of a TIFF file."""

    def __init__(self, path: Path, reading: Reading) -> None:
        super().__init__(path, reading)
        with _opened(path) as data:
            file = Tiff(data)
            first, pages = file.first_page(), list(file.pages())
            self._pages = self._chosen(pages)
            kinds = [_page_kind(file.directory(place)) for place in self._pages]
        lengths = [int(length) for length in STACK_AXES.findall(first.data(DESCRIPTION))]
        if sum(length > 1 for length in lengths) > 1 and len(pages) not in lengths:
            raise InputError(f"{path} is a hyperstack, whose pages mix channels, slices or times; split it first")
        self.loss.flaw = None if file.is_whole else CUT_SHORT
        # OME may name the file, and its readers would then take the samples from the input.
        self.is_whole = file.is_whole and self._pages == pages and b"FileName=" not in first.data(DESCRIPTION)
        self._survey(kinds, path)

    def tags(self, index: int) -> ImageTags:
        with _opened(self.path) as data:
            file = Tiff(data)
            return page_tags(file.directory(self._pages[index]), file.order)

    def _file(self, index: int) -> tuple[bytes, str]:
        with _opened(self.path) as data:
            file = Tiff(data)
            page = file.directory(self._pages[index])
            return tiff_bytes(page.only((*STORAGE, ORIENTATION)), file.strips(page), file.order), "tiff"


@contextmanager
def _opened(path: Path) -> Iterator[Buffer]:
    """Yield a file's bytes, of which only those that are used are read; none, if it is empty or cannot be read."""
    try:
        if not path.is_file():
            raise FileNotFoundError
        with path.open("rb") as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError, ValueError:
        yield b""
        return
    with data:
        yield data


def _kind_of(path: Path) -> Hashable:
    """Return something, from its header alone, that images share only if their formats and kinds of tags are alike."""
    with _opened(path) as data:
        match codec_by_mark(data):
            case "png":
                return data[24:26], *takewhile(b"IDAT".__ne__, (name for name, _ in png_chunks(data)))
            case "mjpeg":
                return tuple(
                    body[5:] if name in JPEG_FRAME_HEADERS else body[:4] * (APP0 <= name < APP0 + 16) or name
                    for name, body in jpeg_segments(data)
                )
            case "tiff":
                return is_stack(path), _page_kind(Tiff(data).first_page())
        return (data[:3], data[16:18]) if path.suffix.lower() == ".tga" else len(data)  # The rest are not compressed.


def _page_kind(page: Directory) -> Hashable:
    return *page.fields, *page.inner, *map(page.data, (BITS, PHOTOMETRIC, SAMPLE_FORMAT))


def _widest(formats: list[PictureFormat]) -> PictureFormat:
    """Return a format of the first one's size and turn that holds the samples of them all."""
    first, layouts = formats[0], [form.layout for form in formats]
    richest = max(formats, key=lambda form: ("gray", "yuv", "rgb").index(form.layout.family))
    layout = replace(richest.layout, width=first.layout.width, height=first.layout.height)
    layout = replace(layout, depth=max(each.depth for each in layouts), alpha=any(each.alpha for each in layouts))
    if layout.family == "yuv":
        across, down = zip(*(each.chroma_step for each in layouts if each.family == "yuv"), strict=True)
        layout = replace(layout, chroma_step=(min(across), min(down)))
    return replace(
        richest, layout=layout, matrix=first.matrix, icc=richest.icc or next((f.icc for f in formats if f.icc), b"")
    )
