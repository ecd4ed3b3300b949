"""Writing frames as images: to a folder, or as the pages of a TIFF stack."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import av
import numpy as np

from stabilize.core.files import check_replaceable, whole_file, whole_folder, writing
from stabilize.core.frames import Frame
from stabilize.core.threads import mapped
from stabilize.errors import InputError, OptionError, OutputError
from stabilize.options import Encoding
from stabilize.video.containers import STACK
from stabilize.video.contents import Item, Notify, Written, report_losses
from stabilize.video.encoders import find_encoder, new_encoder
from stabilize.video.feeder import Feeder
from stabilize.video.image_tags import TAGGED, ImageTags, tagged_jpeg, tagged_page, tagged_png
from stabilize.video.images import IMAGE_CODECS, WORKERS, ImageFolder, Images, TiffStack, images_in
from stabilize.video.picture_format import PictureFormat, icc_for
from stabilize.video.source import VideoFile
from stabilize.video.tiff import BITS, HEIGHT, ROWS_PER_STRIP, Directory, Tiff, tiff_bytes, write_tiff
from stabilize.video.written_format import written_format


def write_images(
    path: Path,
    signal: PictureFormat,
    frames: Iterable[Frame],
    *,
    source: VideoFile | Images | None,
    encoding: Encoding,
    overwrite: bool,
    inputs: Sequence[Path] = (),
    notify: Notify = lambda _: None,
) -> Written:
    """Write images: named and encoded like a source folder's, or else as 000001.png and so on."""
    names = source.images if isinstance(source, ImageFolder) else None
    own_suffix = names[0].suffix if names else ".tif" if isinstance(source, TiffStack) else ".png"
    own = IMAGE_CODECS[own_suffix.lower()]
    codec = find_encoder(encoding.codec or own)
    suffixes = [own_suffix] if codec.name == own else [s for s, name in IMAGE_CODECS.items() if name == codec.name]
    if not suffixes:
        raise OptionError(f"a folder holds images, not {encoding.codec}; give {path} an extension, such as .mp4")
    if names and len({name.stem for name in names}) < len(names):
        raise InputError(f"{names[0].parent} holds the same frame in two formats; keep one")
    with writing(path):
        check_replaceable((path / (name.stem + suffixes[0]) for name in names or ()), inputs)
    encoder = _ImageEncoder(codec, signal, source, encoding)

    def encode(item: tuple[int, Frame]) -> tuple[str, bytes]:
        number, frame = item
        return (names[frame.pts].stem if names else f"{number:06d}") + suffixes[0], encoder.file(frame)

    written = set()
    with whole_folder(path, overwrite=overwrite, inputs=inputs) as folder:
        encoder.report(notify)
        for name, data in mapped(encode, enumerate(frames, 1), workers=WORKERS):
            (folder / name).write_bytes(data)
            written.add(name)
    # They may be a longer run's frames or the user's photos, which nothing tells apart.
    if others := [image.name for image in images_in(path) if image.name not in written]:
        more = f" and {len(others) - 1} more" * (len(others) > 1)
        notify(f"{path} still holds images that are not from this run: {others[0]}{more}")
    return Written(len(written), codec.canonical_name, encoder.size)


def write_stack(
    path: Path,
    signal: PictureFormat,
    frames: Iterable[Frame],
    *,
    source: VideoFile | Images | None,
    encoding: Encoding,
    overwrite: bool,
    notify: Notify,
) -> Written:
    """Write a TIFF file with a page for each frame."""
    codec = find_encoder(encoding.codec or "tiff")
    if codec.name != "tiff":
        raise OptionError(f"tiff files cannot hold {encoding.codec}; give {path} another extension")
    encoder = _ImageEncoder(
        codec, signal, source, encoding, same_stack=isinstance(source, TiffStack) and source.is_whole
    )
    order = source.tags(0).order if isinstance(source, Images) else "<"
    with whole_file(path, overwrite=overwrite) as temporary, temporary.open("wb") as file:
        encoder.report(notify)
        count = write_tiff(file, mapped(lambda frame: encoder.page(frame, order), frames, workers=WORKERS), order)
        if not count:
            raise OutputError(f"cannot write {path}: there are no frames")
    return Written(count, codec.canonical_name, encoder.size)


class _ImageEncoder:
    """Makes an image of each frame, with the tags of the image that it came from, in any thread."""

    def __init__(
        self,
        codec: av.Codec,
        own: PictureFormat,
        source: VideoFile | Images | None,
        encoding: Encoding,
        *,
        same_stack: bool = False,
    ) -> None:
        self._codec, self._own, self._source, self._encoding, self._same_stack = (
            codec,
            own,
            source,
            encoding,
            same_stack,
        )
        if encoding.bitrate:
            raise OptionError("images take no bitrate; for JPEG, --crf sets the quality")
        # Where EXIF goes along, so does its orientation, and the samples stay as they are stored.
        has_exif = isinstance(source, Images) and (tags := source.tags(0)).exif and tags.go_into(codec.name, "exif")
        holds_aspect = codec.name in (*TAGGED, "dpx")
        kind = replace(STACK, rotates=bool(has_exif), icc=codec.name in TAGGED, square_pixels=not holds_aspect)
        self._written = written_format(own, codec, encoding, kind)
        self.size = self._written.layout.width, self._written.layout.height
        self._thread = threading.local()
        new_encoder(codec, self._written, encoding, threads=False)  # to be refused now, if at all

    def report(self, notify: Notify) -> None:
        """Name what the images will lack."""
        if losses := report_losses(
            self._own, self._written, self._source.contents if self._source else (), self._keeps
        ):
            notify(losses)

    def file(self, frame: Frame) -> bytes:
        """Return a frame as a file."""
        tags = self._tags(frame)
        match self._codec.name:
            case "mjpeg":
                return tagged_jpeg(self._encoded(frame), tags)
            case "png":
                return tagged_png(self._encoded(frame), tags, self._written)
            case "tiff":
                return tiff_bytes(*self.page(frame, tags.order), tags.order)
        return self._encoded(frame)

    def page(self, frame: Frame, order: str) -> tuple[Directory, list[bytes]]:
        """Return a frame as a TIFF's page: its directory, and one strip in an order of bytes."""
        encoded = Tiff(self._encoded(frame))
        page = encoded.first_page()
        samples = b"".join(encoded.strips(page))
        if page.number(BITS) == 16 and order != encoded.order:
            samples = np.frombuffer(samples, np.uint16).byteswap().tobytes()
        page.fields[ROWS_PER_STRIP] = page.fields[HEIGHT]
        return tagged_page(page, self._tags(frame)), [samples]

    def _keeps(self, item: Item) -> bool:
        if item.kind != "image tag":
            return False
        field, tags = item.value
        return self._same_stack if field == "stack" else bool(tags.go_into(self._codec.name, field))

    def _tags(self, frame: Frame) -> ImageTags:
        if not isinstance(self._source, Images):
            return ImageTags(icc=self._written.icc)
        tags = self._source.tags(frame.pts)
        return replace(
            tags, icc=icc_for(self._written.layout, tags.icc), stack=tags.stack if self._same_stack else None
        )

    def _encoded(self, frame: Frame) -> bytes:
        if not hasattr(self._thread, "feeder"):
            self._thread.feeder = Feeder(self._own, self._written)
        context = new_encoder(self._codec, self._written, self._encoding, threads=False)
        picture = self._thread.feeder.picture(frame)
        return bytes((context.encode(picture) + context.encode(None))[0])
