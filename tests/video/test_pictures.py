"""Shape, depth and colour survive."""

import struct
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

import stabilize
from stabilize import InputError, OptionError, video
from tests.clips import colour, difference, hdr10_clip, make_clip, probe, shaken, with_box, with_units

TURNS = [(90, False), (180, False), (270, False), (0, True), (90, True), (270, True)]


def tags_of(found):
    frame = found.frames[0]
    return frame.color_primaries, frame.color_trc, frame.colorspace, frame.color_range


@pytest.mark.parametrize(("degrees", "mirrored"), TURNS)
@pytest.mark.parametrize("name", ["out.mp4", "out.mkv"])
def test_the_display_matrix_is_kept(tmp_path, rewrite, degrees, mirrored, name):
    clip = make_clip(tmp_path / "in.mp4", setup=lambda s: s.set_display_rotation(degrees, hflip=mirrored))
    before, after = probe(clip), probe(rewrite(clip, name).output)
    assert after.matrix == before.matrix is not None
    assert difference(after.rgb, before.rgb) < 7


@pytest.mark.parametrize(("degrees", "mirrored"), TURNS)
def test_a_container_without_a_display_matrix_gets_upright_pictures(tmp_path, rewrite, degrees, mirrored):
    clip = make_clip(tmp_path / "in.mp4", setup=lambda s: s.set_display_rotation(degrees, hflip=mirrored))
    shown = np.rot90(probe(clip).rgb, degrees // 90, axes=(1, 2))[:, :, :: -1 if mirrored else 1]
    assert difference(probe(rewrite(clip, "out.ts").output).rgb, shown) < 7
    assert difference(list(video.read_rgb(clip)), shown) < 7


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt"),
    [
        ("a.mp4", "libx264", "yuv420p10le"),
        ("a.mp4", "libx264", "yuv422p"),
        ("a.mp4", "libx264", "yuv444p"),
        ("a.mp4", "libx264", "yuvj420p"),
        ("a.mkv", "libx264rgb", "rgb24"),
        ("a.mov", "libx265", "yuv422p10le"),
        ("a.mp4", "libx265", "gray"),
        ("a.webm", "libvpx-vp9", "yuv444p"),
        ("a.mov", "prores_ks", "yuv422p10le"),
        ("a.mov", "prores_ks", "yuva444p10le"),
        ("a.avi", "mjpeg", "yuvj422p"),
        ("a.avi", "mpeg4", "yuv420p"),
        ("a.mkv", "ffv1", "gray16le"),
        ("a.mkv", "ffv1", "gbrp16le"),
        ("a.mov", "png", "rgba"),
        ("a.y4m", "rawvideo", "yuv422p"),
    ],
)
def test_codec_depth_sampling_and_range_follow_the_input(tmp_path, rewrite, name, codec, pix_fmt):
    clip = make_clip(tmp_path / name, shaken(3), codec=codec, pix_fmt=pix_fmt)
    output = rewrite(clip).output
    before, after = probe(clip), probe(output)
    assert (after.codec, after.frames[0].format.name) == (before.codec, before.frames[0].format.name)
    assert video.open_clip(output).layout == video.open_clip(clip).layout
    assert difference(after.rgb, before.rgb) < 7
    assert abs(after.rgb.mean() - before.rgb.mean()) < 0.7


def test_a_ten_bit_ramp_keeps_its_levels(tmp_path):
    planes = np.full((96, 1024), 512, np.uint16)
    planes[:64] = np.linspace(64, 940, 1024)
    ramp = [av.VideoFrame.from_ndarray(planes, "yuv420p10le") for _ in range(3)]
    clip = make_clip(tmp_path / "ramp.mkv", ramp, codec="ffv1", pix_fmt="yuv420p10le")
    frame = probe(stabilize.run(clip, tmp_path / "out.mp4").output).frames[1]
    assert len(np.unique(np.frombuffer(frame.planes[0], np.uint16))) > 600


@pytest.mark.parametrize(("name", "codec"), [("a.mov", "prores"), ("a.avi", "mjpeg"), ("a.mpg", None)])
@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuvj420p"])
def test_levels_are_converted_where_a_codec_has_one_range(tmp_path, rewrite, name, codec, pix_fmt):
    clip = make_clip(tmp_path / "in.mp4", [np.full((48, 64, 3), v, np.uint8) for v in (0, 255)], pix_fmt=pix_fmt)
    assert probe(rewrite(clip, name, codec=codec).output).rgb.mean(axis=(1, 2, 3)) == pytest.approx([0, 255], abs=4)


@pytest.mark.parametrize("name", ["out.mp4", "out.mov"])
def test_hevc_is_tagged_for_apple_players(tmp_path, rewrite, name):
    clip = make_clip(tmp_path / "in.mp4", codec="libx265")
    assert (probe(clip).codec_tag, probe(rewrite(clip, name).output).codec_tag) == ("hev1", "hvc1")


@pytest.mark.parametrize("tags", [(9, 18, 9, 1), (9, 16, 9, 1), (5, 6, 5, 2), (1, 1, 1, 1)], ids=str)
@pytest.mark.parametrize(("name", "codec"), [("out.mp4", None), ("out.webm", None), ("out.mov", "prores")])
def test_colour_tags_are_kept(tmp_path, rewrite, tags, name, codec):
    clip = make_clip(tmp_path / "in.mp4", shaken(2), pix_fmt="yuv420p10le", setup=colour(*tags))
    assert tags_of(probe(rewrite(clip, name, codec=codec).output)) == (
        (5, 1, 6, 1) if codec and tags[0] == 5 else tags
    )  # ProRes has equal ones


@pytest.mark.parametrize("codec", [None, "h264", "av1"])
def test_hdr10_mastering_data_is_kept(tmp_path, rewrite, codec):
    clip = hdr10_clip(tmp_path / "in.mp4")
    result = rewrite(clip, codec=codec)
    before, after = (
        [top / bottom for top, bottom in struct.iter_unpack("2i", found.side_data["MASTERING_DISPLAY_METADATA"][:80])]
        for found in (probe(clip), probe(result.output))
    )
    assert after == pytest.approx(before, abs=1e-4)
    assert struct.unpack("2I", probe(result.output).side_data["CONTENT_LIGHT_LEVEL"]) == (1000, 400)
    assert result.notes == ()


def test_depth_and_mastering_data_that_a_codec_cannot_hold_are_named(tmp_path, rewrite):
    result = rewrite(hdr10_clip(tmp_path / "in.mp4"), "out.mkv", codec="vp8")
    assert result.notes == ("not kept: 10-bit depth, HDR, HDR10 mastering data",)


def test_dynamic_metadata_is_named_and_leaves_no_stale_tag(tmp_path, rewrite):
    plain, clip = hdr10_clip(tmp_path / "plain.mp4"), tmp_path / "plus.mp4"
    # An SMPTE ST 2094-40 message of one window, with every statistic at 1 and no tone curve.
    bits = "01" + f"{400:027b}0" + f"{1:017b}" * 4 + "0000" + "0" * 10 + "000"
    body = bytes.fromhex("b5003c00010401") + int(bits.ljust(120, "0"), 2).to_bytes(15)
    unit = b"\x4e\x01\x04" + bytes([len(body)]) + body.replace(b"\0\0", b"\0\0\3") + b"\x80"
    with_units(plain, clip, before=unit)
    assert "DYNAMIC_HDR_PLUS" in probe(clip).side_data
    result = rewrite(clip)
    assert result.notes == ("not kept: HDR10+ metadata",)
    assert "DYNAMIC_HDR_PLUS" not in probe(result.output).side_data


RPU = bytes.fromhex("7c01 19 0102030405060708 80")  # Dolby Vision's data for a picture, of a type with no fields


@pytest.mark.parametrize("name", ["out.mp4", "out.mkv"])
def test_dolby_vision_is_named_and_its_hdr_picture_is_kept_with_no_stale_claim(tmp_path, rewrite, name):
    clip = with_units(hdr10_clip(tmp_path / "plain.mp4"), tmp_path / "dolby.mp4", after=RPU)
    with_box(clip, "moov/trak/mdia/minf/stbl/stsd/hev1", b"dvvC", bytes.fromhex("0100102510").ljust(24, b"\0"))
    assert "DOVI_RPU_BUFFER" in probe(clip).side_data
    result = rewrite(clip, name)
    after = probe(result.output)
    assert result.notes == ("not kept: Dolby Vision metadata",)
    assert (tags_of(after), after.frames[0].format.name) == ((9, 16, 9, 1), "yuv420p10le")
    assert not any("DOVI" in kind for kind in after.side_data)
    assert b"dvvC" not in result.output.read_bytes()


def test_dolby_vision_with_no_ordinary_picture_is_refused(tmp_path, rewrite):
    plain = make_clip(tmp_path / "plain.mp4", shaken(3, (64, 64)), codec="libx265", pix_fmt="yuv420p10le")
    with pytest.raises(InputError, match="Dolby Vision"):
        rewrite(with_units(plain, tmp_path / "dolby.mp4", after=RPU))


SPHERE = bytes.fromhex("ffcc8263f8554a938814587a02521fdd") + (
    b"<GSpherical:Spherical>true</GSpherical:Spherical><GSpherical:Stitched>true</GSpherical:Stitched>"
    b"<GSpherical:StitchingSoftware>x</GSpherical:StitchingSoftware>"
    b"<GSpherical:ProjectionType>equirectangular</GSpherical:ProjectionType>"
)


def test_spherical_and_stereo_video_are_refused(tmp_path, rewrite):
    def stereo(name, mode):
        return make_clip(tmp_path / name, setup=lambda s: s.metadata.update(stereo_mode=mode))

    with pytest.raises(InputError, match="360-degree"):
        rewrite(with_box(make_clip(tmp_path / "sphere.mp4"), "moov/trak", b"uuid", SPHERE))
    for clip in (
        stereo("a.mkv", "left_right"),
        make_clip(tmp_path / "b.ts", options={"x264-params": "frame-packing=4"}),
    ):
        with pytest.raises(InputError, match="stereo"):
            rewrite(clip)
    assert rewrite(stereo("mono.mkv", "mono")).notes == ()


@pytest.mark.parametrize(
    ("codec", "name"), [("libvpx-vp9", "out.webm"), ("libvpx-vp9", "out.mkv"), ("libvpx", "out.webm")]
)
def test_webm_keeps_its_transparency_and_claims_none_that_it_lacks(tmp_path, rewrite, codec, name):
    alpha = np.tile(np.arange(0, 256, 4, dtype=np.uint8), (48, 1))
    pictures = [av.VideoFrame.from_ndarray(np.dstack([picture, alpha]), "rgba") for picture in shaken(3)]
    clip = make_clip(tmp_path / "in.webm", pictures, codec=codec, pix_fmt="yuva420p", options={"auto-alt-ref": "0"})
    result, decoder = rewrite(clip, name.replace("out", "kept"), codec="vp9"), av.CodecContext.create("libvpx-vp9", "r")
    with av.open(result.output) as file:
        frames = [frame for packet in file.demux() for frame in decoder.decode(packet)]
        assert file.streams.video[0].metadata["alpha_mode"] == "1"
    assert difference([frame.to_ndarray(format="rgba")[..., 3] for frame in frames], alpha) < 2
    assert result.notes == ()
    opaque = rewrite(clip, name, pix_fmt="yuv420p")
    assert opaque.notes == ("not kept: transparency",)
    assert "alpha_mode" not in probe(opaque.output).track_tags["video"][0]


@pytest.mark.parametrize("codec", ["libx264", "dvvideo"])
def test_what_quicktimes_aperture_hides_stays_hidden(tmp_path, rewrite, codec):
    [picture] = shaken(1, (720, 576))
    picture[:, :12] = picture[:, -4:] = picture[:2] = picture[-2:] = 255
    clip = make_clip(tmp_path / "in.mov", [picture] * 2, codec=codec)
    entry = "moov/trak/mdia/minf/stbl/stsd/" + {"libx264": "avc1", "dvvideo": "dvcp"}[codec]
    with_box(clip, entry, b"clap", struct.pack(">8i", 704, 1, 572, 1, 4, 1, 0, 1))
    after = probe(rewrite(clip, "out.mp4", fields="progressive").output)
    assert difference(after.rgb, probe(clip).rgb[:, 2:-2, 12:-4]) < 7
    assert video.open_clip(clip).layout.width == 704


@pytest.mark.parametrize("siting", ["left", "center", "topleft"])
@pytest.mark.parametrize(("source", "codec"), [("in.mp4", "libx264"), ("in.mkv", "ffv1")])
def test_chroma_stays_where_it_was(tmp_path, rewrite, source, codec, siting):
    clip = make_clip(tmp_path / source, codec=codec, options={"chroma_sample_location": siting})
    mark = {"left": b"420mpeg2", "center": b"420jpeg", "topleft": b"420paldv"}[siting]
    again = rewrite(rewrite(clip, "out.mp4").output, "out.y4m").output
    assert mark in again.read_bytes()[:80]
    assert difference(probe(tmp_path / "out.mp4").rgb, probe(clip).rgb) < 7


@pytest.mark.parametrize(("name", "codec"), [("a.mov", "mjpeg"), ("a.mov", "prores"), ("a.mpg", None)])
def test_chroma_is_moved_where_a_codec_has_one_place_for_it(tmp_path, rewrite, name, codec):
    ramp = np.full((48, 64, 3), 128, np.uint8)
    ramp[..., 2] = np.clip(np.arange(64) * 12 - 256, 0, 255)
    options = {"chroma_sample_location": "left" if codec == "mjpeg" else "center"}
    clip = make_clip(tmp_path / "in.mkv", [ramp] * 2, codec="ffv1", options=options)
    before, after = (next(video.open_clip(path).frames()) for path in (clip, rewrite(clip, name, codec=codec).output))
    blues = [
        frame.planes[1][:, 13:19].mean() / (4 if frame.planes[1].itemsize > 1 else 1) - 128 for frame in (before, after)
    ]
    half_pixel = 12 * 0.5 * 224 / 255 / 2
    expected = (blues[0] + half_pixel) * 255 / 224 if codec == "mjpeg" else blues[0] - half_pixel
    assert blues[1] == pytest.approx(expected, abs=0.7)


@pytest.mark.parametrize("name", ["out.mp4", "out.mkv", "out.webm", "out.avi", "out.ts"])
def test_the_pixel_aspect_is_kept(tmp_path, rewrite, name):
    clip = make_clip(
        tmp_path / "in.mp4", setup=lambda s: setattr(s.codec_context, "sample_aspect_ratio", Fraction(3, 2))
    )
    assert video.open_clip(clip).layout.pixel_aspect == 1.5
    assert probe(rewrite(clip, name).output).aspect == Fraction(3, 2)


def test_rotation_is_corrected_in_true_geometry(tmp_path):
    still = shaken(1, (320, 180))[0]
    turned = [
        cv2.warpAffine(still, cv2.getRotationMatrix2D((159.5, 89.5), degrees, 1.1), (320, 180))
        for degrees in (0, 1, -0.8, 0.7, -1, 0.2)
    ]
    squeezed = [cv2.resize(picture, (160, 180), interpolation=cv2.INTER_AREA) for picture in turned]
    clip = make_clip(
        tmp_path / "in.mp4", squeezed, setup=lambda s: setattr(s.codec_context, "sample_aspect_ratio", Fraction(2))
    )
    output = stabilize.run(clip, path="lock", rigid=True, crf=5).output  # No turn of the stored picture could undo it.
    before, after = (probe(path).rgb[:, 12:-12, 12:-12].std(axis=0).mean() for path in (clip, output))
    assert after < before / 4


@pytest.mark.parametrize("title", [{}, {"title": "Tape 7"}])
def test_matroska_holds_the_pixel_aspect_for_any_codec(tmp_path, rewrite, title):
    def setup(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(10, 11)
        stream.metadata.update(title)

    first = rewrite(make_clip(tmp_path / "in.mkv", setup=setup, sound=["aac"]), "a.mkv", codec="ffv1")
    second = rewrite(first.output)
    after = probe(second.output)
    assert (after.aspect, len(after.frames), second.damage) == (Fraction(10, 11), 8, None)
    assert after.track_tags["video"][0].get("title") == title.get("title")


@pytest.mark.parametrize("name", ["out.webm", "out.mkv"])
def test_an_odd_size_is_kept(tmp_path, rewrite, name):
    clip = make_clip(tmp_path / "in.webm", shaken(3, (65, 49)), codec="libvpx-vp9")
    after = probe(rewrite(clip, name).output)
    assert after.rgb.shape == (3, 49, 65, 3)
    assert difference(after.rgb, probe(clip).rgb) < 8


def test_a_size_change_is_scaled_to_the_first_size(tmp_path, rewrite):
    small = make_clip(tmp_path / "a.h264", shaken(4))
    large = make_clip(tmp_path / "b.h264", [np.repeat(np.repeat(p, 2, 0), 2, 1) for p in shaken(4)])
    (tmp_path / "both.h264").write_bytes(small.read_bytes() + large.read_bytes())
    after = probe(rewrite(tmp_path / "both.h264").output)
    assert after.times == pytest.approx(np.arange(8) / 25)
    assert difference(after.rgb[4:], after.rgb[:4]) < 8


def woven(path, parity, flagged=True):
    """A bar that moves 4 px a field."""
    fields = np.full((12, 64, 96, 3), 40, np.uint8)
    for number, field in enumerate(fields):
        field[:, 10 + 4 * number : 30 + 4 * number] = 220
    frames, second = fields[0::2].copy(), int(parity == "tff")
    frames[:, second::2] = fields[1::2, second::2]
    order = {"tff": 2, "bff": 3}[parity] if flagged else 1
    return make_clip(
        path, list(frames), codec="ffv1", setup=lambda s: setattr(s.codec_context, "field_order", order)
    ), fields


@pytest.mark.parametrize("parity", ["tff", "bff"])
def test_interlaced_input_gives_a_frame_for_each_field(tmp_path, rewrite, parity):
    clip, fields = woven(tmp_path / "in.mkv", parity)
    after = probe(rewrite(clip, "out.mp4").output)
    assert after.times == pytest.approx(np.arange(12) / 50)
    assert np.abs(after.rgb[1:-1, 4:-4].astype(int) - fields[1:-1, 4:-4]).max() < 40  # Combing would differ by 180.
    assert not after.frames[0].interlaced_frame


def test_interlacing_is_also_read_from_the_pictures_themselves(tmp_path, rewrite):
    clip, fields = woven(tmp_path / "woven.mkv", "bff", flagged=False)
    broadcast = make_clip(tmp_path / "in.mts", list(probe(clip).rgb), options={"x264-params": "bff=1"}, sound=["ac3"])
    after = probe(rewrite(broadcast).output)
    assert np.diff(after.times) == pytest.approx(np.full(11, 0.02))
    assert difference(after.rgb, fields) < 2


def test_a_wrong_interlacing_flag_can_be_overruled(tmp_path, rewrite):
    clip, fields = woven(tmp_path / "unflagged.mkv", "bff", flagged=False)
    assert difference(probe(rewrite(clip, fields="bottom").output).rgb, fields) < 2
    assert rewrite(woven(tmp_path / "flagged.mkv", "tff")[0], fields="progressive").frames == 6


@pytest.mark.parametrize(
    ("name", "codec", "expected"),
    [
        ("a.webm", None, "vp9"),
        ("a.webm", "vp8", "vp8"),
        ("a.mp4", "h265", "hevc"),
        ("a.mov", "prores_ks", "prores"),
        ("a.mkv", "ffv1", "ffv1"),
        ("a.mkv", "libsvtav1", "av1"),
        ("a.mkv", "jpeg2000", "jpeg2000"),
        ("a.wmv", None, "wmv2"),
    ],
)
def test_any_encoder_can_be_named(tmp_path, rewrite, capfd, name, codec, expected):
    clip = make_clip(tmp_path / "in.mp4", shaken(3, (64, 64)))
    after = probe(rewrite(clip, name, codec=codec).output)
    assert after.codec == expected
    assert difference(after.rgb, probe(clip).rgb) < 8
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("codec", "pix_fmt", "name", "expected"),
    [
        ("libvpx-vp9", "yuv420p", "out.mp4", "h264"),
        ("libvpx-vp9", "yuv420p", "out.mkv", "vp9"),
        ("libsvtav1", "yuv420p10le", "out.mp4", "av1"),
        ("libsvtav1", "yuv420p10le", "out.mov", "hevc"),
        ("libsvtav1", "yuv420p10le", "out.webm", "av1"),
    ],
)
def test_web_codecs_stay_only_in_their_own_containers_and_take_x264s_presets(
    tmp_path, rewrite, codec, pix_fmt, name, expected
):
    clip = make_clip(tmp_path / "in.mp4", shaken(2, (64, 64)), codec=codec, pix_fmt=pix_fmt)
    after = probe(rewrite(clip, name, preset="veryfast", crf=18).output)
    assert (after.codec, after.frames[0].format.name) == (expected, pix_fmt)


def test_x264s_settings_choose_it_over_a_codec_that_has_none(tmp_path, rewrite):
    assert rewrite(make_clip(tmp_path / "in.avi", codec="mjpeg", pix_fmt="yuvj422p"), crf=18).codec == "h264"


def test_crf_trades_size_for_quality(tmp_path, rewrite):
    clip = make_clip(tmp_path / "in.mp4")
    fine, coarse = (rewrite(clip, f"{crf}.mp4", crf=crf, preset="medium").output for crf in (5, 40))
    assert fine.stat().st_size > 2 * coarse.stat().st_size
    assert difference(probe(fine).rgb, probe(clip).rgb) < difference(probe(coarse).rgb, probe(clip).rgb) / 2


@pytest.mark.parametrize(
    ("name", "settings", "words"),
    [
        ("a.webm", {"codec": "h264"}, "cannot hold"),
        ("a.mp4", {"codec": "aac"}, "not a video codec"),
        ("a.mp4", {"crf": 60}, "from 0 to 51"),
        ("a.mp4", {"preset": "warp"}, "ultrafast"),
        ("a.mkv", {"codec": "ffv1", "crf": 3}, "takes no crf"),
        ("a.mkv", {"codec": "ffv1", "preset": "fast"}, "takes no preset"),
        ("a.avi", {"codec": "h261"}, "cannot encode 64x48"),
    ],
)
def test_encoder_settings_that_do_not_fit_are_refused(tmp_path, rewrite, name, settings, words):
    clip = make_clip(tmp_path / "in.mp4")
    with pytest.raises(OptionError, match=words):
        rewrite(clip, name, **settings)
    assert list(tmp_path.iterdir()) == [clip]
