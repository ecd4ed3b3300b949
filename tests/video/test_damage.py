"""What decodes of a damaged file is written, and the loss is reported."""

import struct

import av
import pytest

from tests.clips import make_clip, probe, shaken

FRAMES = 30
KINDS = {
    "fast.mp4": {"muxer_options": {"movflags": "faststart"}},
    "fragments.mp4": {"muxer_options": {"movflags": "frag_keyframe+empty_moov"}},
    "a.mkv": {},
    "live.mkv": {"muxer_options": {"live": "1"}},
    "a.webm": {"codec": "libvpx-vp9"},
    "a.avi": {"codec": "mpeg4"},
    "a.mts": {},
    "a.flv": {},
    "a.ivf": {"codec": "libvpx-vp9"},
    "a.y4m": {"codec": "rawvideo"},
}


def whole(folder, name):
    return make_clip(folder / name, shaken(FRAMES, (96, 64)), options={"g": "6"}, **KINDS[name])


def places(clip):
    with av.open(clip) as file:
        return [(packet.pos, packet.size) for packet in file.demux(video=0) if packet.size]


@pytest.mark.parametrize("name", KINDS)
def test_a_truncated_file_gives_what_is_there(tmp_path, unmoved, cli, name):
    clip = whole(tmp_path, name)
    assert cli("run", clip, "-o", tmp_path / "whole.mp4").status == 0
    position, size = places(clip)[18]
    clip.write_bytes(clip.read_bytes()[: position + size // 2])
    ended = cli("run", clip, "-o", tmp_path / "out.mp4")
    assert (ended.status, ended.err.count("is damaged")) == (3, 1)
    assert len(probe(tmp_path / "out.mp4").frames) in (18, 19)


@pytest.mark.parametrize("name", ["fast.mp4", "a.mkv", "a.avi", "a.mts"])
def test_the_frames_after_a_hole_are_kept_at_their_times(tmp_path, rewrite, name):
    clip = whole(tmp_path, name)
    times, data = probe(clip).times, bytearray(clip.read_bytes())
    start, end = places(clip)[13][0], places(clip)[16][0]
    data[start:end] = bytes(end - start)
    clip.write_bytes(data)
    result = rewrite(clip)
    assert 18 <= result.frames < FRAMES
    assert result.damage
    if name != "a.avi":  # which has no times to keep
        assert probe(result.output).times[-6:] == pytest.approx(times[-6:], abs=1e-3)


SOUNDED = {
    "a.flv": {"sound": ["aac"]},
    "a.wmv": {"codec": "wmv2", "sound": ["aac"]},
    "a.mpg": {"codec": "mpeg1video", "sound": ["mp2"]},
    "a.vob": {"codec": "mpeg2video", "sound": ["ac3"]},
    "a.mxf": {"codec": "mpeg2video", "sound": ["pcm_s16le"]},
    "a.ogv": {"codec": "libvpx", "sound": ["libopus"], "muxer": "ogg", "muxer_options": {"page_duration": "40000"}},
}


@pytest.mark.parametrize("name", SOUNDED)
@pytest.mark.parametrize("share", [0.41, 0.63, 0.87])
def test_a_cut_or_a_hole_anywhere_is_reported(tmp_path, rewrite, name, share):
    clip = make_clip(tmp_path / name, shaken(2 * FRAMES, (96, 64)), options={"g": "6"}, **SOUNDED[name])
    assert rewrite(clip, "whole.mp4").damage is None
    data = clip.read_bytes()
    place, hole = int(share * len(data)), len(data) // 12
    for damaged in (data[:place], data[: place - hole] + bytes(hole) + data[place:]):
        clip.write_bytes(damaged)
        result = rewrite(clip, "out.mp4", overwrite=True)
        assert result.damage and result.frames


def test_a_wrong_duration_is_not_damage(tmp_path, rewrite):
    clip = whole(tmp_path, "a.mkv")
    data = clip.read_bytes()
    stated = b"\x44\x89\x88" + struct.pack(">d", FRAMES * 40)
    assert stated in data
    clip.write_bytes(data.replace(stated, stated[:3] + struct.pack(">d", 99_000)))
    result = rewrite(clip)
    assert (result.frames, result.damage) == (FRAMES, None)


@pytest.mark.parametrize("name", ["fast.mp4", "a.mkv", "a.avi", "a.flv"])
def test_a_makers_trailer_is_not_damage(tmp_path, rewrite, name):
    clip = whole(tmp_path, name)
    clip.write_bytes(clip.read_bytes() + b"trailing data of some camera" * 9)
    result = rewrite(clip)
    assert (result.frames, result.damage) == (FRAMES, None)
