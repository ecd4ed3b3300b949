import weakref
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import pytest

import stabilize
from stabilize.core.frames import Frame, Layout
from stabilize.errors import InputError
from stabilize.video import sharing, write_rgb
from stabilize.video.sharing import Shared
from stabilize.video.source import VideoFile
from tests.methods.filming import filmed, shake, still

LENGTH = 60


class Counted:
    layout, fps, frame_count = Layout(1, 1, "gray"), 30, LENGTH

    def __init__(self, fails_at=None):
        self.decoded, self.most_alive, self._alive, self._fails_at = 0, 0, weakref.WeakValueDictionary(), fails_at

    def frames(self):
        for number in range(LENGTH):
            if number == self._fails_at:
                raise InputError("damaged")
            self._alive[self.decoded] = frame = Frame((), number / self.fps, number)
            self.decoded, self.most_alive = self.decoded + 1, max(self.most_alive, len(self._alive))
            yield frame


def numbers(frames, count=None):
    return [frame.pts for frame in islice(frames, count)]


def test_a_look_at_the_start_and_two_readers_take_one_decoding():
    clip = Shared(source := Counted(), room=10)
    assert numbers(clip.frames(), 2) == [0, 1]
    first, second = clip.frames(), clip.frames()
    assert numbers(first, 8) == list(range(8))
    assert [(a.pts, b.pts) for a, b in zip(first, second, strict=False)] == [(n + 8, n) for n in range(LENGTH - 8)]
    assert numbers(second) == list(range(LENGTH - 8, LENGTH))
    assert source.decoded == LENGTH


@pytest.mark.parametrize("seed", range(40))
def test_readers_at_any_pace_get_every_frame_in_bounded_memory(seed):
    random, clip = np.random.default_rng(seed), Shared(source := Counted(), room=10)
    readers = [(clip.frames(), []) for _ in range(3)]
    for _ in range(LENGTH):
        frames, read = readers[random.integers(3)]
        read += numbers(frames, random.integers(1, 2 + seed // 3))
    assert [read + numbers(frames) for frames, read in readers] == [list(range(LENGTH))] * 3
    assert source.most_alive <= 10 + 2 * len(readers) + 2
    assert source.decoded <= 3 * LENGTH


def test_readers_may_be_in_different_threads():
    clip = Shared(Counted(), room=10)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(numbers, [clip.frames() for _ in range(3)])) == [list(range(LENGTH))] * 3


def test_a_failure_reaches_every_reader():
    clip = Shared(Counted(fails_at=5), room=10)
    for _ in range(2):
        with pytest.raises(InputError, match="damaged"):
            numbers(clip.frames())


@pytest.mark.parametrize(("room_bytes", "readings"), [(sharing.ROOM_BYTES, 1), (1e5, 3)])
def test_a_letterboxed_file_is_decoded_once_if_it_fits(tmp_path, monkeypatch, room_bytes, readings):
    pictures = np.stack([filmed(still(), shake(8))] * 3, axis=-1)
    pictures[:, :20] = 0
    write_rgb(tmp_path / "in.mp4", pictures, fps=30)
    started, frames = [], VideoFile.frames
    monkeypatch.setattr(sharing, "ROOM_BYTES", room_bytes)
    monkeypatch.setattr(VideoFile, "frames", lambda clip: started.append(clip) or frames(clip))
    assert stabilize.run(tmp_path / "in.mp4", crf=20).frames == 8
    assert len(started) == readings
