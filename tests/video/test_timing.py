"""Every frame keeps its time, and a part of a file keeps its sound in step."""

import struct

import av
import numpy as np
import pytest

from stabilize import InputError, OptionError
from stabilize.video import open_clip
from tests.clips import box_bodies, make_clip, numbered, probe, with_box

UNEVEN_MS = [0, 33, 75, 183, 216, 250, 600, 633]


def retimed(source, path, time_ms):
    """Copy a clip without B-frames, giving frame n the time `time_ms(n)`."""
    with av.open(source) as old, av.open(path, "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0], opaque=True)
        for number, packet in enumerate(filter(lambda packet: packet.size, old.demux(video=0))):
            packet.pts, packet.dts, packet.stream = time_ms(number), 0, stream
            new.mux(packet)
    return path


@pytest.mark.parametrize("name", ["out.mp4", "out.mov", "out.mkv", "out.webm", "out.ts"])
@pytest.mark.parametrize("late_ms", [0, 1500])
def test_variable_rates_and_late_starts_are_kept(tmp_path, rewrite, name, late_ms):
    times_ms = [time + late_ms for time in UNEVEN_MS]
    clip = make_clip(tmp_path / "in.mp4", numbered(8), times_ms=times_ms, sound=["aac"], beep_s=late_ms / 1000 + 0.2)
    after = probe(rewrite(clip, name).output)
    lead_s = after.times[0] - late_ms / 1000  # A transport stream's clock cannot run from before zero.
    assert lead_s == pytest.approx(0, abs=0.2 if name == "out.ts" else 1e-3)
    assert np.array(after.times) - lead_s == pytest.approx(np.array(times_ms) / 1000, abs=1e-3)
    assert after.numbers == list(range(8))
    assert after.beeps[0] - after.times[0] == pytest.approx(0.2, abs=3e-3)


@pytest.mark.parametrize("name", ["out.mp4", "out.mkv"])
def test_an_edit_list_hides_the_same_frames_and_sound(tmp_path, rewrite, name):
    clip = make_clip(tmp_path / "in.mp4", numbered(16), times_ms=range(-240, 400, 40), sound=["aac"], sound_from_s=-0.3)
    assert probe(clip).numbers == list(range(6, 16))
    after = probe(rewrite(clip, name).output)
    assert after.numbers == list(range(6, 16))
    assert after.times == pytest.approx(np.arange(10) / 25, abs=1e-3)
    assert after.beeps == pytest.approx([0.2], abs=2e-3)


def test_packets_without_a_decoding_time_are_not_skipped(tmp_path, rewrite):
    clip = make_clip(tmp_path / "in.mkv", numbered(12))
    with av.open(clip) as file:
        assert next(file.demux(video=0)).dts is None
    assert probe(rewrite(clip).output).numbers == list(range(12))


def test_a_broadcast_clock_does_not_become_a_wait(tmp_path, rewrite):
    clip = make_clip(tmp_path / "in.ts", times_ms=range(3_600_000, 3_600_320, 40))
    assert probe(rewrite(clip).output).times == probe(clip).times
    assert probe(rewrite(clip, "out.mp4").output).times == pytest.approx(np.arange(8) / 25)


def test_equal_times_become_the_nominal_rate(tmp_path, rewrite):
    clip = retimed(make_clip(tmp_path / "a.mkv", numbered(8), codec="ffv1"), tmp_path / "in.mkv", lambda _: 0)
    after = probe(rewrite(clip).output)
    assert after.times == pytest.approx(np.arange(8) / 25)
    assert after.numbers == list(range(8))


def test_a_stream_without_times_takes_its_own_rate_or_the_given_one(tmp_path, rewrite):
    clip = make_clip(tmp_path / "in.h264", numbered(8))
    assert probe(rewrite(clip, "own.mp4").output).times == pytest.approx(np.arange(8) / 25)
    assert probe(rewrite(clip, "given.mp4", fps=10).output).times == pytest.approx(np.arange(8) / 10)
    assert probe(rewrite(clip, "part.mp4", start=0.08, end=0.2).output).numbers == [2, 3, 4]
    with pytest.raises(OptionError, match="times its own frames"):
        rewrite(make_clip(tmp_path / "timed.mp4"), fps=10)


@pytest.mark.parametrize("wrong_ms", [0, 9000])
def test_one_wrong_time_moves_no_other_frame(tmp_path, wrong_ms):
    source = make_clip(tmp_path / "a.mkv", codec="ffv1")
    clip = retimed(source, tmp_path / "in.mkv", lambda number: wrong_ms if number == 4 else 40 * number)
    assert [frame.time_s for frame in open_clip(clip).frames()] == pytest.approx(np.arange(8) / 25)


def test_reordered_frames_in_avi_keep_their_order_and_pace(tmp_path, rewrite):
    after = probe(rewrite(make_clip(tmp_path / "in.avi", numbered(20), options={"bf": "3"}), "out.mp4").output)
    assert after.numbers == list(range(20))
    assert after.times == pytest.approx(np.arange(20) / 25)


def test_recordings_joined_end_to_end_play_on(tmp_path, rewrite):
    first = make_clip(
        tmp_path / "a.ts", numbered(25), times_ms=range(5000, 6000, 40), sound=["ac3"], sound_from_s=5, beep_s=9
    )
    second = make_clip(tmp_path / "b.ts", numbered(50)[25:], sound=["ac3"])
    (tmp_path / "in.ts").write_bytes(first.read_bytes() + second.read_bytes())
    result = rewrite(tmp_path / "in.ts", "out.mp4")
    after = probe(result.output)
    assert (after.numbers, result.damage) == (list(range(50)), None)
    assert after.beeps[0] - after.times[25] == pytest.approx(0.2, abs=0.04)


def joined(folder, starts_s, suffix=".ts", **settings):
    """Recordings of ten frames, numbered through, each with its own clock and a beep after 0.2 s."""
    parts = [
        make_clip(
            folder / f"{n}{suffix}",
            numbered(10 * n + 10)[-10:],
            times_ms=range(1000 * start_s, 1000 * start_s + 400, 40),
            sound=["ac3"],
            sound_from_s=start_s,
            beep_s=start_s + 0.2,
            **settings,
        )
        for n, start_s in enumerate(starts_s)
    ]
    (folder / f"in{suffix}").write_bytes(b"".join(part.read_bytes() for part in parts))
    return folder / f"in{suffix}"


def beeps_s(path):
    """Return when the sound gets loud after each silence, counting samples as players do."""
    with av.open(path) as file:
        frames = list(file.decode(audio=0))
    loud = np.flatnonzero(np.abs(np.concatenate([frame.to_ndarray()[0] for frame in frames])) > 0.25)
    return frames[0].time + loud[np.diff(loud, prepend=-(10**6)) > 2400] / frames[0].sample_rate


@pytest.mark.parametrize("starts_s", [[1] * 5, [1, 3600, 7200, 100, 9000]], ids=["resets", "jumps"])
@pytest.mark.parametrize(("suffix", "settings"), [(".ts", {}), (".m2ts", {}), (".mpg", {"codec": "mpeg2video"})])
def test_sound_stays_in_step_over_any_number_of_joins(tmp_path, rewrite, starts_s, suffix, settings):
    result = rewrite(joined(tmp_path, starts_s, suffix, **settings), "out.mp4")
    after = probe(result.output)
    assert (after.numbers, result.damage) == (list(range(50)), None)
    assert after.times[-1] < 2.1
    assert beeps_s(result.output) - after.times[::10] == pytest.approx(np.full(5, 0.2), abs=3e-3)


@pytest.mark.parametrize("starts_s", [[1] * 5, [1, 3600, 7200, 100, 9000]], ids=["resets", "jumps"])
def test_a_part_may_lie_past_a_join(tmp_path, rewrite, starts_s):
    clip = joined(tmp_path, starts_s)
    times = probe(rewrite(clip, "whole.mp4").output).times
    output = rewrite(clip, "part.mp4", start=times[32] - 0.01, end=times[47] - 0.01).output
    after = probe(output)
    assert after.numbers == list(range(32, 47))
    assert beeps_s(output) == pytest.approx([after.times[3], after.times[13]], abs=3e-3)


def slowed(path, edits):
    """Two seconds with a beep at 1 s, and for each track the edits (seconds shown, media's start, speed)."""
    clip = make_clip(path, numbered(50), options={"bf": "0"}, sound=["pcm_s16le"], beep_s=1)
    movie, *tracks = (
        int.from_bytes(b[12:16]) for p in ("moov/mvhd", "moov/trak/mdia/mdhd") for b in box_bodies(clip, p)
    )
    for number, ticks in enumerate(tracks):
        rows = [
            struct.pack(">Iii", round(s * movie), round(at * ticks), round(speed * 65536)) for s, at, speed in edits
        ]
        with_box(clip, "moov/trak/edts", b"elst", len(rows).to_bytes(8) + b"".join(rows), number=number, alone=True)
    return clip


@pytest.mark.parametrize("name", ["out.mov", "out.mkv"])
def test_a_slow_motion_edit_list_plays_slowly_with_its_sound(tmp_path, rewrite, name):
    clip = slowed(tmp_path / "in.mov", [(0.4, 0.4, 1), (1.6, 0.8, 0.25), (0.4, 1.2, 1)])
    after = probe(rewrite(clip, name).output)
    assert after.numbers == list(range(10, 40))
    assert after.times == pytest.approx(np.cumsum([0] + [0.04] * 10 + [0.16] * 10 + [0.04] * 9), abs=1e-3)
    assert (after.beeps[0], after.sound_ends[0]) == pytest.approx((1.2, 2.4), abs=0.025)
    assert probe(rewrite(clip, f"part-{name}", start=1.2, end=2.05).output).numbers == list(range(25, 32))


def test_edits_that_replay_at_another_speed_are_refused(tmp_path, rewrite):
    with pytest.raises(InputError, match="replays"):
        rewrite(slowed(tmp_path / "in.mov", [(2, 0, 1), (2, 0, 0.5)]))


@pytest.mark.parametrize(
    ("source", "sound", "name"),
    [
        ("in.mp4", "aac", "out.mp4"),
        ("in.mp4", "aac", "out.mkv"),
        ("in.mp4", "aac", "out.webm"),
        ("in.mkv", "flac", "out.mkv"),
        ("in.mov", "pcm_s16le", "out.mov"),
        ("in.mts", "ac3", "out.mts"),
        ("in.avi", "pcm_s16le", "out.avi"),
    ],
)
def test_a_part_has_its_frames_and_its_sound_in_step(tmp_path, rewrite, source, sound, name):
    clip = make_clip(tmp_path / source, numbered(50), sound=[sound], beep_s=1.3, options={"g": "12"})
    before, after = probe(clip), probe(rewrite(clip, name, start=1.01, end=1.61).output)
    assert after.numbers == list(range(26, 41))
    assert after.times[0] <= (0.1 if name == "out.mts" else 0)
    assert np.diff(after.times) == pytest.approx(np.full(14, 0.04), abs=1e-3)
    assert after.beeps[0] - after.times[0] == pytest.approx(before.beeps[0] - before.times[26], abs=3e-3)
    assert after.sound_ends[0] - after.times[0] == pytest.approx(0.6, abs=0.1)


def test_a_part_far_into_a_file_is_given_its_cues_and_chapters(tmp_path, rewrite):
    clip = make_clip(
        tmp_path / "in.mkv",
        numbered(51),
        times_ms=range(0, 51_000, 1000),
        options={"g": "5"},
        subtitles=["subrip"],
        cues=[(1000, 2000, "early"), (39_000, 43_000, "across"), (44_000, 50_000, "late")],
        chapters=[(0, 10_000, "a"), (10_000, 44_000, "b"), (44_000, 51_000, "c")],
    )
    after = probe(rewrite(clip, start=42, end=45).output)
    assert after.numbers == [42, 43, 44]
    assert after.cues == [[(0, 1, "across"), (2, 3, "late")]]
    assert after.chapters == [(0, 2, "b"), (2, 3, "c")]


def test_a_part_starts_at_its_own_timecode(tmp_path, rewrite):
    clip = make_clip(tmp_path / "in.mov", numbered(20), setup=lambda s: s.metadata.update(timecode="01:00:00:20"))
    assert probe(rewrite(clip, start=0.4).output).track_tags["video"][0]["timecode"] == "01:00:01:05"


def test_a_part_past_the_end_is_refused(tmp_path, rewrite):
    with pytest.raises(OptionError, match="no frames between"):
        rewrite(make_clip(tmp_path / "in.mp4"), start=5)
