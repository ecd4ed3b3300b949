"""A folder of numbered images as a clip, and as an output."""

import re
from collections.abc import Iterable, Iterator, Sequence
from math import ceil
from pathlib import Path

import av

from stabilize.core.files import check_replaceable, whole_folder, writing
from stabilize.core.frames import Frame, Layout
from stabilize.core.threads import CORES, mapped
from stabilize.errors import InputError, OptionError
from stabilize.options import Encoding, Reading
from stabilize.video.decoding import SIZE_LIMIT, Decoder, Loss, check_size, main_stream, open_file
from stabilize.video.encoders import configure, find_encoder, open_encoder
from stabilize.video.feeder import Feeder
from stabilize.video.picture_format import PictureFormat, picture_format_of
from stabilize.video.source import conformed, frame_of
from stabilize.video.timing import exact_rate
from stabilize.video.writer import Notify, Written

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
IMAGES_FPS = 30  # unless told otherwise
WORKERS = min(CORES, 8)


def images_in(folder: Path) -> list[Path]:
    """Return a folder's images in the order of their numbers, so that 9 comes before 10."""
    found = [
        p for p in folder.iterdir() if p.suffix.lower() in IMAGE_CODECS and not p.name.startswith(".") and p.is_file()
    ]
    numbered = [path for path in found if re.search(r"\d", path.stem)]  # A preview.jpg among them is no frame.
    return sorted(
        numbered or found,
        key=lambda p: [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", p.name))],
    )


class ImageFolder:
    """The images of a folder, at the size and in the format of the first."""

    def __init__(self, path: Path, reading: Reading) -> None:
        self.path, self.loss = path, Loss()
        rate = exact_rate(reading.fps or IMAGES_FPS)
        try:
            images = images_in(path)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from error
        if not images:
            raise InputError(f"{path} holds no images ({' '.join(IMAGE_CODECS)})")
        first, last = (None if s is None else ceil(round(s * rate, 6)) for s in (reading.start, reading.end))
        self.images = images[first:last]
        if not self.images:
            raise OptionError(f"{path} has no frames between that start and end")
        with open_file(self.images[0]) as container:
            stream = main_stream(container, self.images[0])
            picture = next(iter(Decoder(stream, Loss(), threads=1)), None)
            if picture is None:
                raise InputError(f"{self.images[0]} cannot be decoded, or is above the limit of 8K")
            check_size(picture.width, picture.height, self.images[0])
            self.signal = picture_format_of(picture, stream, rate, 1 / rate)

    @property
    def layout(self) -> Layout:
        return self.signal.layout

    @property
    def fps(self) -> float:
        return float(self.signal.rate)

    @property
    def frame_count(self) -> int:
        return len(self.images)

    def frames(self) -> Iterator[Frame]:
        """Yield a frame for each image that decodes, with its place in the folder as `pts`."""
        loss = Loss()
        for frame in mapped(self._read, range(len(self.images)), workers=WORKERS):
            if frame is None:
                loss.undecodable += 1
            else:
                yield frame
        self.loss = loss

    def _read(self, index: int) -> Frame | None:
        path = self.images[index]
        try:
            # Straight to a decoder where the format is known, since opening an image decodes it once more.
            if path.suffix == self.images[0].suffix:
                decoder = av.CodecContext.create(self.signal.codec, "r")
                assert isinstance(decoder, av.VideoCodecContext)
                decoder.thread_count, decoder.options = 1, SIZE_LIMIT
                picture = decoder.decode(av.Packet(path.read_bytes()))[0]
            else:
                with open_file(path) as container:
                    picture = next(container.decode(video=0))
        except (av.FFmpegError, OSError, InputError, IndexError, StopIteration):
            return None
        picture.pts = index
        return frame_of(next(conformed([picture], self.layout)), self.signal)


def write_images(
    path: Path,
    signal: PictureFormat,
    frames: Iterable[Frame],
    *,
    names: list[Path] | None,
    encoding: Encoding,
    overwrite: bool,
    inputs: Sequence[Path] = (),
    notify: Notify = lambda _: None,
) -> Written:
    """Write upright images: named and encoded like `names`, by each frame's `pts`, or else as 000001.png and so on."""
    own_suffix = names[0].suffix if names else ".png"
    own = IMAGE_CODECS[own_suffix.lower()]
    asked = encoding.codec or own
    codec = find_encoder(IMAGE_CODECS.get(f".{asked}", asked))
    suffix = (
        own_suffix if codec.name == own else next((s for s, name in IMAGE_CODECS.items() if name == codec.name), None)
    )
    if suffix is None:
        raise OptionError(f"a folder holds images, not {asked}; give {path} an extension, such as .mp4")
    if names and len({name.stem for name in names}) < len(names):
        raise InputError(f"{names[0].parent} holds the same frame in two formats; keep one")
    with writing(path):
        check_replaceable((path / (name.stem + suffix) for name in names or ()), inputs)

    def encoder() -> av.VideoCodecContext:
        context = av.CodecContext.create(codec)
        assert isinstance(context, av.VideoCodecContext)
        configure(context, signal.turned(), encoding)
        context.time_base, context.thread_count = 1 / signal.rate, 1
        open_encoder(context)
        return context

    def encode(item: tuple[int, Frame]) -> tuple[str, bytes]:
        number, frame = item
        context = encoder()
        packets = context.encode(Feeder(context, signal, upright=True).picture(frame)) + context.encode(None)
        return (names[frame.pts].stem if names else f"{number:06d}") + suffix, bytes(packets[0])

    encoder()
    written = set()
    with whole_folder(path, overwrite=overwrite, inputs=inputs) as folder:
        for name, data in mapped(encode, enumerate(frames, 1), workers=WORKERS):
            (folder / name).write_bytes(data)
            written.add(name)
    # They may be a longer run's frames or the user's photos, which nothing tells apart.
    if others := [image.name for image in images_in(path) if image.name not in written]:
        more = f" and {len(others) - 1} more" * (len(others) > 1)
        notify(f"{path} still holds images that are not from this run: {others[0]}{more}")
    return Written(len(written), codec.canonical_name)
