"""Sound, subtitles, chapters, tags and other tracks are kept, converted or named."""

import struct
from fractions import Fraction

import av
import pytest

from stabilize.video.tags import advanced
from tests.clips import MS, box, box_bodies, cover_art, make_clip, probe, shaken, with_box

CHAPTERS = [(0, 160, "Départ"), (160, 320, "End")]
CUES = [(0.04, 0.16, "Grüße"), (0.2, 0.28, "second")]


@pytest.mark.parametrize(
    ("source", "sound", "name"),
    [
        ("in.mp4", ["aac", "ac3"], "out.mp4"),
        ("in.mp4", ["aac", "alac"], "out.mkv"),
        ("in.mov", ["pcm_s16le", "pcm_s24be"], "out.mov"),
        ("in.mov", ["pcm_s16be"], "out.mp4"),
        ("in.mkv", ["flac", "libopus"], "out.mkv"),
        ("in.mkv", ["libopus"], "out.webm"),
        ("in.mts", ["ac3", "aac"], "out.mts"),
        ("in.m2ts", ["pcm_bluray"], "out.mts"),
        ("in.avi", ["pcm_s16le"], "out.avi"),
    ],
)
def test_sound_is_copied_bit_for_bit_and_stays_in_step(tmp_path, rewrite, source, sound, name):
    clip = make_clip(tmp_path / source, sound=sound)
    result = rewrite(clip, name)
    before, after = probe(clip), probe(result.output)
    assert after.codecs["audio"] == before.codecs["audio"]
    assert list(map(b"".join, after.payloads["audio"])) == list(map(b"".join, before.payloads["audio"]))
    assert after.times == pytest.approx(before.times, abs=1e-3)
    assert after.beeps == pytest.approx(before.beeps, abs=2e-3)
    assert [t.get("language") for t in after.track_tags["audio"]] == [
        t.get("language") for t in before.track_tags["audio"]
    ]
    assert result.notes == ()


@pytest.mark.parametrize(
    ("source", "sound", "name", "becomes"),
    [
        ("in.mp4", "aac", "out.webm", "opus"),
        ("in.mkv", "libopus", "out.mov", "aac"),
        ("in.mkv", "flac", "out.ts", "aac"),
        ("in.m2ts", "pcm_bluray", "out.mkv", "flac"),
        ("in.mts", "aac", "out.mp4", "aac"),
        ("in.mp4", "aac", "out.mpg", "ac3"),
        ("in.mp4", "aac", "out.avi", "pcm_s16le"),
        ("in.mov", "adpcm_ima_qt", "out.avi", "pcm_s16le"),
        ("in.mp4", "aac", "out.mxf", "pcm_s24le"),
    ],
)
def test_sound_is_converted_where_the_container_needs_it(tmp_path, rewrite, source, sound, name, becomes):
    clip = make_clip(tmp_path / source, sound=[sound], sound_from_s=0.1)
    before, after = probe(clip), probe(rewrite(clip, name).output)
    assert after.codecs["audio"] == [becomes]
    assert after.beeps[0] - after.times[0] == pytest.approx(before.beeps[0] - before.times[0], abs=3e-3)


@pytest.mark.parametrize(
    ("source", "text", "name", "becomes"),
    [
        ("in.mp4", "mov_text", "out.mp4", "mov_text"),
        ("in.mp4", "mov_text", "out.mkv", "subrip"),
        ("in.mkv", "subrip", "out.mkv", "subrip"),
        ("in.mkv", "ass", "out.mkv", "ass"),
        ("in.mkv", "subrip", "out.mov", "mov_text"),
        ("in.mkv", "ass", "out.webm", "webvtt"),
    ],
)
def test_subtitles_keep_their_words_and_times(tmp_path, rewrite, source, text, name, becomes):
    after = probe(rewrite(make_clip(tmp_path / source, subtitles=[text] * 2), name).output)
    assert after.codecs["subtitle"] == [becomes] * 2
    assert after.cues == [CUES] * 2
    assert [tags["language"] for tags in after.track_tags["subtitle"]] == ["eng", "fra"]


@pytest.mark.parametrize("source", ["in.mp4", "in.mkv"])
@pytest.mark.parametrize("name", ["out.mp4", "out.mov", "out.mkv"])
def test_chapters_timecode_and_tags_are_kept(tmp_path, rewrite, source, name):
    tags = {"title": "Été", "creation_time": "2024-01-24T14:50:14.000000Z", "location": "+48.8577+002.2950/"}
    clip = make_clip(
        tmp_path / source, chapters=CHAPTERS, tags=tags, setup=lambda s: s.metadata.update(timecode="10:20:30:04")
    )
    result = rewrite(clip, name)
    after = probe(result.output)
    assert after.chapters == [(0, 0.16, "Départ"), (0.16, 0.32, "End")]
    assert after.track_tags["video"][0]["timecode"] == "10:20:30:04"
    assert {key: after.tags[key] for key in tags} == {key: probe(clip).tags[key] for key in tags}
    assert result.notes == ()


@pytest.mark.parametrize("name", ["out.mov", "out.mp4"])
def test_a_phones_own_tags_are_kept(tmp_path, rewrite, name):
    tags = {"com.apple.quicktime.location.iso6709": "+48.8577+002.2950+035.000/", "com.android.version": "12"}
    clip = make_clip(tmp_path / "in.mov", tags=tags, muxer_options={"movflags": "use_metadata_tags"})
    output = rewrite(clip, name).output
    assert probe(output).tags.items() >= tags.items()
    assert b"com.android.version" in box_bodies(output, "moov/meta")[0]


PLACE = b"+48.8577+002.2950/"
PHONE_KEYS = {
    b"com.apple.quicktime.location.ISO6709": box(b"data", (1).to_bytes(4), bytes(4), PLACE),
    b"com.apple.quicktime.model": box(b"data", (1).to_bytes(4), bytes(4), b"Phone 15"),
    b"com.android.capture.fps": box(b"data", (23).to_bytes(4), bytes(4), struct.pack(">f", 120)),
}


def phone_clip(path):
    """Tags as phones store them: a keyed list in the index itself, and the place in the user data."""
    clip = make_clip(path, tags={"title": "Été", "creation_time": "2024-01-24T14:50:14.000000Z"}, extras=cover_art)
    keys = box(b"keys", len(PHONE_KEYS).to_bytes(8), *(box(b"mdta", key) for key in PHONE_KEYS))
    values = box(b"ilst", *(box(n.to_bytes(4), value) for n, value in enumerate(PHONE_KEYS.values(), 1)))
    with_box(clip, "moov", b"meta", box(b"hdlr", bytes(8), b"mdta", bytes(14)) + keys + values)
    with_box(clip, "moov/udta", b"\xa9xyz", struct.pack(">HH", len(PLACE), 0x15C7) + PLACE)
    return with_box(clip, "moov/udta", b"CAME", b"a maker's own box")


@pytest.mark.parametrize("name", ["out.mov", "out.mp4"])
def test_a_phones_tags_stay_where_galleries_look_with_their_types(tmp_path, rewrite, name):
    clip = phone_clip(tmp_path / "in.mp4")
    output = rewrite(clip, name).output
    [keyed] = box_bodies(output, "moov/meta")
    assert all(key in keyed and value in keyed for key, value in PHONE_KEYS.items())
    for place in ("moov/udta/©xyz", "moov/udta/CAME"):
        assert box_bodies(output, place) == box_bodies(clip, place) != []
    before, after = probe(clip).tags, probe(output).tags
    assert all(after[key] == before[key] for key in ("title", "creation_time", "location", "com.android.capture.fps"))


def test_a_phones_tags_find_their_way_back_from_matroska(tmp_path, rewrite):
    result = rewrite(rewrite(phone_clip(tmp_path / "in.mp4"), "a.mkv").output, "b.mp4")
    assert b"com.apple.quicktime.location.ISO6709" in box_bodies(result.output, "moov/meta")[0]
    assert box_bodies(result.output, "moov/udta/©xyz")[0].endswith(PLACE)
    assert (len(probe(result.output).codecs["video"]), result.notes) == (2, ())


def test_tags_that_are_not_utf8_pass_unchanged(tmp_path, rewrite):
    clip = make_clip(tmp_path / "in.mkv", tags={"title": "caf?"})
    clip.write_bytes(clip.read_bytes().replace(b"caf?", b"caf\xe9"))
    assert b"caf\xe9" in rewrite(clip, "out.mp4").output.read_bytes()


def test_gopros_telemetry_is_copied_with_its_times_where_it_can_be(tmp_path, rewrite):
    cues = [(0, 160, "DEVC first"), (160, 1000, "DEVC second")]
    clip = make_clip(tmp_path / "in.mp4", subtitles=["mov_text"], cues=cues)
    clip.write_bytes(clip.read_bytes().replace(b"tx3g", b"gpmd").replace(b"sbtl", b"meta"))
    before = probe(clip)
    assert before.codecs["data"] == ["bin_data"]
    for name in ("out.mp4", "out.mov"):
        result = rewrite(clip, name)
        assert (probe(result.output).payloads["data"], result.notes) == (before.payloads["data"], ())
        assert b"gpmd" in box_bodies(result.output, "moov/trak/mdia/minf/stbl/stsd")[1]
        with av.open(result.output) as file:
            assert [p.pts * p.time_base for p in file.demux(data=0) if p.size][:2] == [0, Fraction(16, 100)]
        ticks, length = struct.unpack_from(">II", box_bodies(result.output, "moov/mvhd")[0], 12)
        assert length / ticks == pytest.approx(0.32)  # The picture's, which the last packet outlasts.
    assert b"DEVC first" not in rewrite(clip, "part.mp4", start=0.16).output.read_bytes()
    assert rewrite(clip, "out.mkv").notes == ("not kept: 1 telemetry track",)


def test_images_name_everything_of_a_video_that_they_cannot_hold(tmp_path, rewrite):
    clip = make_clip(tmp_path / "in.mkv", sound=["aac"], subtitles=["ass"] * 2, chapters=CHAPTERS, tags={"title": "x"})
    lost = "1 sound track, 2 subtitle tracks, tags (title), chapters, frame times"
    assert rewrite(clip, "frames").notes == rewrite(clip, "stack.tif").notes == (f"not kept: {lost}",)


def test_what_cannot_be_kept_is_named_in_one_line_before_any_work(tmp_path, rewrite, monkeypatch):
    clip = make_clip(tmp_path / "in.mkv", sound=["aac"], subtitles=["ass"] * 2, chapters=CHAPTERS, tags={"title": "x"})
    events = []
    monkeypatch.setattr("stabilize.methods.stabilized", lambda clip, *_: events.append("work") or clip.frames())
    rewrite(clip, "out.ivf", notify=events.append)
    assert events == ["not kept: 1 sound track, 2 subtitle tracks, tags (title), chapters", "work"]


def test_telemetry_is_copied_where_it_can_be_and_named_where_not(tmp_path, rewrite):
    def telemetry(file):
        packet = av.Packet(b"\x06\x0e\x2b\x34" + bytes(range(40)))
        packet.stream, packet.pts, packet.dts, packet.time_base = file.add_data_stream("klv"), 300, 300, MS
        return lambda: file.mux(packet)

    clip = make_clip(tmp_path / "in.ts", extras=telemetry)
    assert probe(rewrite(clip).output).payloads["data"] == probe(clip).payloads["data"] != [[]]
    assert probe(rewrite(clip, "out.mts").output).payloads["data"] == probe(clip).payloads["data"]
    assert rewrite(clip, "out.mp4").notes == ("not kept: 1 telemetry track",)


@pytest.mark.parametrize("name", ["out.mp4", "out.mkv"])
def test_cover_art_is_kept_and_not_stabilized(tmp_path, rewrite, name):
    clip = make_clip(tmp_path / "in.mp4", extras=cover_art)
    result = rewrite(clip, name)
    assert (result.frames, result.notes) == (8, ())
    assert probe(result.output).payloads["video"][1] == probe(clip).payloads["video"][1]
    assert probe(rewrite(result.output, "again.mp4").output).payloads["video"][1] == probe(clip).payloads["video"][1]
    assert rewrite(clip, "out.webm").notes == ("not kept: 1 cover picture",)


def test_fonts_stay_attached(tmp_path, rewrite):
    clip = make_clip(tmp_path / "in.mkv", extras=lambda f: f.add_attachment("a.ttf", "font/ttf", b"font") and list)
    with av.open(rewrite(clip).output) as file:
        assert [(font.name, font.data) for font in file.streams.attachments] == [("a.ttf", b"font")]
    assert rewrite(clip, "out.mp4").notes == ("not kept: 1 attachment",)


def test_a_second_video_track_is_copied(tmp_path, rewrite):
    def larger(file):
        stream = file.add_stream("libx264", 25, width=128, height=96)
        frames = [av.VideoFrame.from_ndarray(picture, "rgb24") for picture in shaken(3, (128, 96))]
        return lambda: file.mux([packet for frame in [*frames, None] for packet in stream.encode(frame)])

    clip = make_clip(tmp_path / "in.mp4", extras=larger)
    result = rewrite(clip)
    assert (result.width, result.frames) == (64, 8)
    assert probe(result.output).payloads["video"][1] == probe(clip).payloads["video"][1]
    assert rewrite(clip, "part.mp4", start=0.1).notes == ("not kept: 1 video track",)


@pytest.mark.parametrize(
    ("timecode", "frames", "rate", "fields", "expected"),
    [
        ("10:59:59:24", 1, 25, 1, "11:00:00:00"),
        ("23:59:59:29", 2, 30, 1, "00:00:00:01"),
        ("00:00:59;29", 1, Fraction(30000, 1001), 1, "00:01:00;02"),
        ("00:09:59;29", 1, Fraction(30000, 1001), 1, "00:10:00;00"),
        ("00:00:00;00", 107892, Fraction(30000, 1001), 1, "01:00:00;00"),
        ("01:01:00;02", 0, Fraction(60000, 1001), 2, "01:01:00;04"),
        ("unknown", 5, 25, 1, "unknown"),
    ],
)
def test_timecode_arithmetic(timecode, frames, rate, fields, expected):
    assert advanced(timecode, frames, Fraction(rate), fields) == expected
