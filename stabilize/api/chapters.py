"""A recording that the camera has split into files. Its chapters are stabilized as one clip, so that no join jumps."""

import re
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from stabilize.core.frames import Frame, small_luma
from stabilize.core.geometry import Geometry
from stabilize.errors import StabilizeError
from stabilize.motion.measure import linked
from stabilize.motion.picture import Reduced
from stabilize.video.clips import Source, open_clip

GOPRO = re.compile(r"(?:G([HXLP])(\d\d)|GOPR)(\d{4})")  # GX010042, GX020042; GOPR0042, GP010042
NUMBERED = re.compile(r"(DJI_)\d{14}_(\d{4})(_[A-Z])|([A-Z_]*)(\d{4,5})()")  # DJI_0042, C0042, 00042
TAIL_S = 1.0  # is read to find a file's last frame
JOIN_CONFIDENCE = 0.5
JOIN_SHIFT = 0.3  # unit coordinates: a picture that moves further at the join is of another take


def series(paths: Sequence[Path]) -> list[list[Path]]:
    """Return the paths in runs, each of files that a camera would have named one after the other."""
    runs: list[list[Path]] = []
    for path in sorted(paths, key=_place):
        name, number = _place(path)
        if not runs or _place(runs[-1][-1]) != (name, number - 1):
            runs.append([])
        runs[-1].append(path)
    return runs


def goes_on(earlier: Path, later: Path) -> bool:
    """Whether the first frame of one file could be the next after the last of another."""
    try:
        one, other = open_clip(earlier), open_clip(later)
        if one.layout != other.layout or one.signal.matrix != other.signal.matrix or round(one.fps) != round(other.fps):
            return False
        tail = open_clip(earlier, start_s=max((one.frame_count or 0) / one.fps - TAIL_S, 0))
        frames = [*deque(tail.frames(), 1), *islice(other.frames(), 1)]
    except StabilizeError:  # Its own job will say why.
        return False
    size = Geometry(one.layout).size
    pair = [Reduced(number / one.fps, small_luma(frame, one.layout, size)) for number, frame in enumerate(frames)]
    *_, link = linked(pair, one.layout, one.fps)
    return link.motion.confidence > JOIN_CONFIDENCE and bool(abs(link.motion.transform[:2, 2]).max() < JOIN_SHIFT)


class Recording:
    """Chapters as one clip, on the clock of the first."""

    def __init__(self, chapters: Sequence[Source]) -> None:
        self._chapters, self.layout, self.fps = chapters, chapters[0].layout, chapters[0].fps
        self.frame_count = sum(chapter.frame_count or 0 for chapter in chapters) or None
        self._clocks: dict[int, tuple[float, float]] = {}  # when each begins here, and by how much its times are later

    def frames(self) -> Iterator[Frame]:
        time_s = None
        for index, chapter in enumerate(self._chapters):
            for number, frame in enumerate(chapter.frames()):
                if not number:
                    later_s = 0.0 if time_s is None else time_s + 1 / self.fps - frame.time_s
                    self._clocks[index] = frame.time_s + later_s, later_s
                time_s = frame.time_s + later_s
                yield replace(frame, time_s=time_s)

    def locate(self, time_s: float) -> tuple[int, float]:
        """Return the chapter that holds a frame which has been read, and the frame's time on that one's clock."""
        clocks = list(self._clocks.values())
        index = bisect_right(clocks, time_s, key=lambda clock: clock[0]) - 1
        return index, time_s - clocks[index][1]


def _place(path: Path) -> tuple[tuple[str, ...], int]:
    """Return what the files of one recording have in common, and which of them this is."""
    folder, stem = (str(path.parent), path.suffix.upper()), path.stem.upper()
    if match := GOPRO.fullmatch(stem):
        return (*folder, match[1] or "P", match[3], "GoPro"), int(match[2] or 0)
    if path.suffix and (match := NUMBERED.fullmatch(path.stem)):
        before, number, after = (part for part in match.groups() if part is not None)
        return (*folder, before, after), int(number)
    return (*folder, path.name), 0
