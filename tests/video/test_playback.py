"""Outputs are in the forms that phones and browsers play, in true colour, and of a reasonable size."""

import os
import sys
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from stabilize import OptionError, video
from stabilize.video import quicktime
from stabilize.video.containers import MP4
from stabilize.video.encoders import configure, find_encoder
from stabilize.video.written_format import written_format
from tests.clips import colour, difference, find_boxes, hdr10_clip, make_clip, probe, shaken, with_box

RED = (200, 50, 40)


@pytest.mark.parametrize(
    ("codec", "pix_fmt", "name", "settings", "expected", "lost"),
    [
        ("mjpeg", "yuvj422p", "a.mp4", {}, ("h264", "yuv420p"), "4:2:2 colour"),
        ("ffv1", "gray", "a.mp4", {}, ("h264", "yuv420p"), None),
        ("ffv1", "yuv411p", "a.mp4", {}, ("h264", "yuv420p"), None),
        ("prores_ks", "yuv422p10le", "a.mp4", {}, ("hevc", "yuv420p10le"), "4:2:2 colour"),
        ("ffv1", "gbrp16le", "a.mp4", {}, ("hevc", "yuv420p10le"), "16-bit depth"),
        ("ffv1", "yuv420p10le", "a.mp4", {"codec": "h264"}, ("h264", "yuv420p"), "10-bit depth"),
        ("ffv1", "yuv420p10le", "a.flv", {}, ("h264", "yuv420p"), "10-bit depth"),
        ("ffv1", "yuv420p10le", "a.webm", {}, ("av1", "yuv420p10le"), None),
        (
            "prores_ks",
            "yuv422p10le",
            "a.mp4",
            {"codec": "h264", "pix_fmt": "yuv422p10le"},
            ("h264", "yuv422p10le"),
            None,
        ),
        ("mjpeg", "yuvj422p", "a.mp4", {"pix_fmt": "yuvj422p"}, ("h264", "yuvj422p"), None),
        ("ffv1", "yuv420p10le", "a.mp4", {"pix_fmt": "yuv420p"}, ("h264", "yuv420p"), "10-bit depth"),
        ("libx264", "yuvj444p", "a.mp4", {"pix_fmt": "yuv420p"}, ("h264", "yuv420p"), "4:4:4 colour"),
        ("libx264", "yuv420p", "a.webm", {"pix_fmt": "yuv420p10le"}, ("av1", "yuv420p10le"), None),
        ("libx264", "yuv420p", "a.mp4", {"pix_fmt": "rgb24"}, ("h264", "gbrp"), None),
    ],
)
def test_a_new_codec_gets_a_form_that_plays_unless_another_is_asked_for(
    tmp_path, rewrite, codec, pix_fmt, name, settings, expected, lost
):
    smooth = [cv2.GaussianBlur(picture, (0, 0), 3) for picture in shaken(3, (64, 64))]
    clip = make_clip(tmp_path / "in.mkv", smooth, codec=codec, pix_fmt=pix_fmt)
    result = rewrite(clip, name, **settings)
    after = probe(result.output)
    assert (after.codec, after.frames[0].format.name) == expected
    assert result.notes == ((f"not kept: {lost}",) if lost else ())
    assert difference(after.rgb, probe(clip).rgb) < 6


@pytest.mark.parametrize(
    ("name", "settings", "words"),
    [
        ("a.mp4", {"pix_fmt": "yuv421p"}, "unknown pixel format 'yuv421p'"),
        ("a.mp4", {"pix_fmt": "cuda"}, "unknown pixel format"),
        ("a.mp4", {"pix_fmt": "yuv411p"}, "libx264 cannot write yuv411p; it has yuv420p, "),
        ("a.webm", {"codec": "vp9", "pix_fmt": "yuv420p10le"}, "cannot write yuv420p10le"),
        ("frames", {"pix_fmt": "yuv420p"}, "png cannot write yuv420p"),
    ],
)
def test_a_pixel_format_that_does_not_fit_is_refused(tmp_path, rewrite, name, settings, words):
    clip = make_clip(tmp_path / "in.mp4")
    with pytest.raises(OptionError, match=words):
        rewrite(clip, name, **settings)
    assert list(tmp_path.iterdir()) == [clip]


@pytest.mark.parametrize("codec", [None, "hevc"])
def test_an_odd_size_gains_a_line_and_no_pixel_moves(tmp_path, rewrite, codec):
    clip = make_clip(tmp_path / "in.webm", shaken(3, (65, 49)), codec="libvpx-vp9")
    after = probe(rewrite(clip, "out.mp4", codec=codec, crf=0).output)
    assert (after.rgb.shape, after.frames[0].format.name) == ((3, 50, 66, 3), "yuv420p")
    before = np.array([frame.planes[0] for frame in video.open_clip(clip).frames()])
    luma = [frame.to_ndarray()[:50] for frame in after.frames]
    assert difference(luma, np.pad(before, ((0, 0), (0, 1), (0, 1)), "edge")) < 1


@pytest.mark.parametrize(("name", "codec"), [("a.webm", None), ("a.mp4", "h264"), ("a.flv", None), ("a.mov", "prores")])
def test_hdr_keeps_its_depth_wherever_it_can(tmp_path, rewrite, name, codec):
    frame = probe(rewrite(hdr10_clip(tmp_path / "in.mp4"), name, codec=codec).output).frames[0]
    assert (frame.format.components[0].bits, frame.color_trc) == (10, 16)


def test_hdr_in_eight_bits_is_mapped_to_ordinary_light_and_says_so(tmp_path, rewrite):
    planes = np.full((96, 64), 512, np.uint16)
    planes[:64] = 64 + round(0.58 * 876)  # PQ's reference white, 203 nits
    white = [av.VideoFrame.from_ndarray(planes, "yuv420p10le") for _ in range(2)]
    clip = make_clip(tmp_path / "in.mkv", white, codec="ffv1", pix_fmt="yuv420p10le", setup=colour(9, 16, 9))
    result = rewrite(clip, "out.mp4", pix_fmt="yuv420p")
    after = probe(result.output)
    assert (after.frames[0].color_trc, after.frames[0].color_primaries, after.frames[0].colorspace) == (1, 1, 1)
    assert after.rgb.mean() > 235
    assert result.notes == ("not kept: 10-bit depth, HDR",)


def red_clip(path, size, tags):
    """A flat red in BT.709's matrix, which the file may or may not state."""
    picture = av.VideoFrame.from_ndarray(np.full((size[1], size[0], 3), RED, np.uint8), "rgb24")
    planes = picture.reformat(format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG").to_ndarray()
    return make_clip(path, [av.VideoFrame.from_ndarray(planes, "yuv420p") for _ in range(2)], setup=colour(*tags))


@pytest.mark.parametrize(("size", "tags"), [((64, 48), (1, 1, 1)), ((1280, 536), (2, 2, 2)), ((960, 720), (2, 2, 2))])
def test_images_and_motion_jpeg_show_the_videos_colours(tmp_path, rewrite, size, tags):
    clip = red_clip(tmp_path / "in.mp4", size, tags)
    files = [min(rewrite(clip, codec, codec=codec).output.iterdir()).read_bytes() for codec in ("jpg", "png", "tiff")]
    files.append(probe(rewrite(clip, "out.avi", codec="mjpeg").output).payloads["video"][0][0])
    for file in files:
        assert cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR)[9, 9, ::-1].tolist() == pytest.approx(
            RED, abs=3
        )


@pytest.mark.parametrize(("name", "codec"), [("a.y4m", None), ("a.wmv", None), ("a.avi", "ffv1")])
def test_a_file_with_no_colour_tags_gets_the_matrix_that_players_assume(tmp_path, rewrite, name, codec):
    output = rewrite(red_clip(tmp_path / "in.mp4", (64, 48), (1, 1, 1)), name, codec=codec).output
    assert probe(output).rgb[0, 9, 9].tolist() == pytest.approx(RED, abs=3)


@pytest.mark.parametrize("name", ["a.mp4", "a.mov", "a.m4v", "a.3gp"])
def test_quicktimes_index_comes_before_its_media(tmp_path, rewrite, monkeypatch, name):
    monkeypatch.setattr(quicktime, "MOVE_BYTES", 1000)
    clip = make_clip(tmp_path / "in.mp4", sound=["aac"])
    output = rewrite(clip, name).output
    assert find_boxes(output.read_bytes(), "moov") < find_boxes(output.read_bytes(), "mdat")
    assert probe(output).payloads["audio"] == probe(clip).payloads["audio"]
    assert difference(probe(output).rgb, probe(clip).rgb) < 7


def test_offsets_widen_when_the_index_pushes_them_past_32_bits(tmp_path, monkeypatch):
    clip = with_box(make_clip(tmp_path / "in.mp4", sound=["aac"]), "moov", b"free", b"")
    before = probe(clip).payloads
    monkeypatch.setattr(quicktime, "NARROW_LIMIT_BYTES", 1000)
    quicktime.move_index_to_front(clip, lambda index: [])
    assert (probe(clip).payloads, clip.read_bytes().count(b"co64")) == (before, 2)


def test_anamorphic_webm_has_its_display_size_in_pixels(tmp_path, rewrite):
    aspect = Fraction(32, 27)
    clip = make_clip(
        tmp_path / "in.mp4",
        shaken(2, (720, 480)),
        setup=lambda s: setattr(s.codec_context, "sample_aspect_ratio", aspect),
    )
    header = rewrite(clip, "out.webm").output.read_bytes()[:1000]
    width, height = (int.from_bytes(header.partition(name + b"\x40\x04")[2][:4]) for name in (b"\x54\xb0", b"\x54\xba"))
    assert (width, height, b"\x54\xb2" in header) == (853, 480, False)


@pytest.mark.parametrize(("name", "size"), [("a.mts", 192), ("a.m2ts", 192), ("a.ts", 188)])
def test_transport_streams_have_the_packets_of_their_extension_and_name_their_sound(tmp_path, rewrite, name, size):
    output = rewrite(make_clip(tmp_path / "in.mp4", sound=["aac", "mp2", "ac3"]), name).output
    assert set(output.read_bytes()[size - 188 :: size]) == {0x47}
    with av.open(output) as file:
        assert [stream.codec_context.codec_tag[0] for stream in file.streams.audio[:2]] == ["\x0f", "\x03"]


@pytest.mark.parametrize(
    ("name", "pix_fmt", "options"),
    [
        ("h264_nvenc", "yuv420p", {"rc": "vbr", "cq": "20"}),
        ("hevc_nvenc", "p010le", {"rc": "vbr", "cq": "20"}),
        ("h264_qsv", "nv12", {"global_quality": "20"}),
        ("h264_amf", "yuv420p", {"rc": "cqp", "qp_i": "20", "qp_p": "20", "qp_b": "20"}),
        ("hevc_amf", "p010le", {"rc": "cqp", "qp_i": "20", "qp_p": "20"}),
    ],
)
def test_graphics_cards_are_given_what_they_take(tmp_path, name, pix_fmt, options):
    if name not in av.codecs_available:
        pytest.skip(f"this build of PyAV has no {name}")
    own = video.open_clip(make_clip(tmp_path / "in.mp4", pix_fmt="yuv422p10le")).signal
    context = av.CodecContext.create(codec := find_encoder(name))
    configure(context, written_format(own, codec, video.Encoding(), MP4), video.Encoding(crf=20))
    assert (context.pix_fmt, context.bit_rate or 0) == (pix_fmt, 0)
    assert context.options.items() >= options.items()
    known = context.supported_options
    assert set(context.options) <= {option.name for option in known.generic + known.private}


@pytest.mark.parametrize(
    ("name", "codec", "options", "default_crf"),
    [("in.mp4", "libx265", {"crf": "26", "preset": "fast"}, 15), ("in.webm", "libvpx-vp9", {"crf": "44"}, 20)],
)
def test_a_heavily_compressed_clip_at_most_doubles(tmp_path, name, codec, options, default_crf):
    [still] = shaken(1, (400, 260))
    turns = (cv2.getRotationMatrix2D((200 + 9 * np.sin(n), 130), n / 5, 1.2 + n / 200) for n in range(48))
    clip = make_clip(
        tmp_path / name, [cv2.warpAffine(still, turn, (320, 192)) for turn in turns], codec=codec, options=options
    )
    source = video.open_clip(clip)
    video.write_clip(small := clip.with_stem("small"), source, source.frames())
    video.write_clip(
        large := clip.with_stem("large"), source, source.frames(), encoding=video.Encoding(crf=default_crf)
    )
    assert small.stat().st_size <= 2 * clip.stat().st_size < large.stat().st_size
    errors = [
        a.planes[0] - b.planes[0].astype(float)
        for a, b in zip(source.frames(), video.open_clip(small).frames(), strict=True)
    ]
    assert 10 * np.log10(255**2 / np.mean(np.square(errors))) > 36


def test_a_lightly_compressed_clip_keeps_the_default_quality(tmp_path, rewrite):
    clip = make_clip(tmp_path / "in.mp4", shaken(12, (320, 192)), codec="libx265", options={"crf": "15"})
    assert probe(rewrite(clip, "a.mp4").output).payloads == probe(rewrite(clip, "b.mp4", crf=15).output).payloads


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux schedules each thread apart")
def test_the_av1_encoder_takes_no_real_time_priority(tmp_path):
    source, policies = video.open_clip(make_clip(tmp_path / "in.mp4", shaken(2, (64, 64)))), set()

    def frames():
        for task in Path("/proc/self/task").iterdir():
            with suppress(ProcessLookupError):
                policies.add(os.sched_getscheduler(int(task.name)))
        yield from source.frames()

    video.write_clip(tmp_path / "out.mkv", source, frames(), encoding=video.Encoding(codec="av1"))
    assert policies == {os.sched_getscheduler(0)}
