"""A clip's measurements in a file, so that other settings can be tried without measuring again.

The file is a ZIP archive of `header.json`, `motions` and `checksums`. Nothing in it is pickled. `docs/analysis.md`
gives the layout.
"""

import json
import zlib
from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from itertools import zip_longest
from pathlib import Path
from typing import IO, Any, get_args
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import numpy as np
from numpy.typing import NDArray

from stabilize.core.files import StrPath
from stabilize.core.frames import Clip, Frame, Layout
from stabilize.core.geometry import Geometry
from stabilize.errors import InputError
from stabilize.motion.record import Kind, Motion
from stabilize.video.bars import Box

FORMAT_VERSION = 1
KINDS = get_args(Kind)
CHECKSUM_STEP_PX = 5  # a frame is known by this grid of its first plane
MOST_HEADER_BYTES = 1 << 16
SHAPE = ("width", "height", "family", "depth", "chroma_step", "full_range", "alpha", "pixel_aspect")


class Analysis:
    """The motion of one clip, as `measure` found it. It is read from its file frame by frame, each time it is used."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        with self._member("header.json") as file:
            header = json.loads(file.read(MOST_HEADER_BYTES))
            if header["format_version"] > FORMAT_VERSION:
                raise InputError(f"{path} has format version {header['format_version']}: upgrade stabilize to read it")
            self.frames, self.fps = int(header["frames"]), float(header["fps"])
            self.layout = Layout(**header["layout"] | {"chroma_step": tuple(header["layout"]["chroma_step"])})
            self.box = Box(*map(int, header["picture"]))
            """The picture between any letterbox bars."""
            self.measured_with = {str(name): str(value) for name, value in dict(header["measured_with"]).items()}
            left, top, right, bottom = self.box
            if not (
                self.fps > 0 and 0 <= left < right <= self.layout.width and 0 <= top < bottom <= self.layout.height
            ):
                raise ValueError("no clip's")
            self._geometry = Geometry(self.box.of(self.layout))

    def motions(self) -> Iterator[Motion]:
        """Yield each frame's motion."""
        with self._member("motions") as file:
            for _ in range(self.frames):
                kind, present = map(int, _read(file, "<u2", (2,)))
                time_s, confidence = map(float, _read(file, "<f8", (2,)))
                arrays: dict[str, Any] = {
                    name: _read(file, *form)
                    for bit, (name, form) in enumerate(_arrays(self._geometry).items())
                    if present >> bit & 1
                }
                yield Motion(time_s=time_s, kind=KINDS[kind], confidence=confidence, **arrays)

    def checked(self, clip: Clip) -> Clip:
        """Return the clip, which raises InputError at the first sign that it is not the one that was measured."""
        with self._member("checksums") as file:
            checksums = _read(file, "<u4", (self.frames,))
        refusal = InputError(f"{self.path} is the analysis of another clip, or of another part of this one")
        checked = _Checked(clip, checksums, refusal)
        if _shape(clip.layout) != _shape(self.layout):
            raise refusal
        next(checked.frames(), None)
        return checked

    @contextmanager
    def _member(self, name: str) -> Iterator[IO[bytes]]:
        try:
            with ZipFile(self.path) as archive, archive.open(name) as file:
                yield file
        except OSError as error:
            raise InputError(f"cannot read {self.path}: {error.strerror or error}") from error
        except (BadZipFile, EOFError, LookupError, RuntimeError, TypeError, ValueError, zlib.error) as error:
            raise InputError(f"{self.path} is damaged, or is not an analysis") from error


class Noted:
    """A clip that notes its frames' checksums as they are read."""

    def __init__(self, clip: Clip) -> None:
        self._clip, self.layout, self.fps, self.frame_count = clip, clip.layout, clip.fps, clip.frame_count
        self.checksums = array("L")

    def frames(self) -> Iterator[Frame]:
        for number, frame in enumerate(self._clip.frames()):
            if number == len(self.checksums):
                self.checksums.append(_checksum(frame))
            yield frame


def write_analysis(path: Path, clip: Noted, box: Box, motions: Iterable[Motion], measured_with: dict[str, str]) -> None:
    """Write the motions of the picture inside `box` as they come. Producing them reads `clip`."""
    forms = _arrays(Geometry(box.of(clip.layout)))
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open("motions", "w", force_zip64=True) as file:
            for motion in motions:
                arrays = [(getattr(motion, name), kind) for name, (kind, _) in forms.items()]
                present = sum((values is not None) << bit for bit, (values, _) in enumerate(arrays))
                parts = [([KINDS.index(motion.kind), present], "<u2"), ([motion.time_s, motion.confidence], "<f8")]
                file.write(b"".join(np.asarray(v, kind).tobytes() for v, kind in parts + arrays if v is not None))
        archive.writestr("checksums", np.asarray(clip.checksums, "<u4").tobytes())
        header: dict[str, Any] = {"format_version": FORMAT_VERSION, "frames": len(clip.checksums), "fps": clip.fps}
        header |= {"layout": _shape(clip.layout), "picture": box, "measured_with": measured_with}
        archive.writestr("header.json", json.dumps(header))


class _Checked:
    def __init__(self, clip: Clip, checksums: NDArray[np.uint32], refusal: InputError) -> None:
        self._clip, self._checksums, self._refusal = clip, checksums, refusal
        self.layout, self.fps, self.frame_count = clip.layout, clip.fps, len(checksums)

    def frames(self) -> Iterator[Frame]:
        for frame, checksum in zip_longest(self._clip.frames(), self._checksums):
            if frame is None or _checksum(frame) != checksum:
                raise self._refusal
            yield frame


def _arrays(geometry: Geometry) -> dict[str, tuple[str, tuple[int, ...]]]:
    """Return the type and shape of each array that a motion may have, in the file's order."""
    matrix, field = ("<f8", (3, 3)), ("<f2", geometry.nodes.shape)
    thumbnail = ("u1", (geometry.size[1] // 2, geometry.size[0] // 2))
    return {
        "transform": matrix,
        "thumbnail": thumbnail,
        "jitter_px": ("<f8", (2,)),
        "missed_px": ("<f8", (4,)),
        "anchored": matrix,
        "residual": field,
        "curve": field,
        "stamps": thumbnail,
        "subject": ("<f8", (3,)),
        "focus": ("<f8", (2,)),
        "waves": ("<f8", (1,)),
    }


def _read(file: IO[bytes], kind: str, shape: tuple[int, ...]) -> NDArray[Any]:
    values = np.frombuffer(file.read(np.dtype(kind).itemsize * int(np.prod(shape))), kind).reshape(shape)
    if not np.isfinite(values).all():
        raise ValueError("not finite")
    return values.copy()


def _shape(layout: Layout) -> dict[str, Any]:
    return {name: value for name, value in asdict(layout).items() if name in SHAPE}


def _checksum(frame: Frame) -> int:
    """Return what tells one frame from another: its time, to the millisecond, and some of its samples."""
    samples = frame.planes[0][::CHECKSUM_STEP_PX, ::CHECKSUM_STEP_PX]
    return zlib.crc32(samples.tobytes(), round(frame.time_s * 1000) & 0xFFFFFFFF)
