"""`--bitrate` and `--profile`."""

import av
import cv2
import numpy as np
import pytest

import stabilize
from tests.clips import RATE, difference, hdr10_clip, make_clip, probe, shaken

DNXHR_SIZE = (256, 128)  # about its smallest


def profile_of(path):
    with av.open(path) as file:
        context = file.streams.video[0].codec_context
        return context.name, context.profile, context.pix_fmt


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """Four seconds with more detail than the rates below can hold."""
    noise = np.random.default_rng(0).integers(0, 24, (100, 96, 160, 1), np.uint8)
    pictures = [cv2.add(a, np.repeat(b, 3, 2)) for a, b in zip(shaken(100, (160, 96)), noise, strict=True)]
    return make_clip(tmp_path_factory.mktemp("busy") / "in.mkv", pictures, codec="ffv1")


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", None), ("a.mp4", "hevc"), ("a.webm", None), ("a.mpg", None)])
@pytest.mark.parametrize(("given", "bits"), [("300k", 300_000), (600_000, 600_000)])
def test_the_video_has_the_bit_rate_asked_for(busy, rewrite, name, codec, given, bits):
    [packets] = probe(rewrite(busy, name, codec=codec, bitrate=given).output).payloads["video"]
    assert 8 * sum(map(len, packets)) * RATE / len(packets) == pytest.approx(bits, rel=0.25)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"profile": "proxy"}, ("prores", "Proxy", "yuv422p10le")),
        ({"profile": "LT"}, ("prores", "LT", "yuv422p10le")),
        ({"profile": "422"}, ("prores", "Standard", "yuv422p10le")),
        ({"profile": "hq"}, ("prores", "HQ", "yuv422p10le")),
        ({"profile": "4444"}, ("prores", "4444", "yuv444p12le")),
        ({"profile": "xq", "codec": "prores_ks"}, ("prores", "XQ", "yuv444p12le")),
        ({"profile": "lb"}, ("dnxhd", "DNXHR LB", "yuv422p")),
        ({"profile": "dnxhr_sq"}, ("dnxhd", "DNXHR SQ", "yuv422p")),
        ({"profile": "hq", "codec": "dnxhr"}, ("dnxhd", "DNXHR HQ", "yuv422p")),
        ({"profile": "hqx"}, ("dnxhd", "DNXHR HQX", "yuv422p10le")),
        ({"profile": "444"}, ("dnxhd", "DNXHR 444", "yuv444p10le")),
    ],
)
def test_a_profile_is_written_and_is_kept_by_the_next_run(tmp_path, rewrite, settings, expected):
    clip = make_clip(tmp_path / "in.mp4", [cv2.GaussianBlur(each, (0, 0), 3) for each in shaken(2, DNXHR_SIZE)])
    output = rewrite(clip, "a.mov", **settings).output
    assert profile_of(output) == profile_of(rewrite(output, "b.mov").output) == expected
    assert difference(probe(output).rgb, probe(clip).rgb) < (5 if expected[1] == "Proxy" else 3)


def test_a_name_that_both_codecs_have_means_the_inputs(tmp_path, rewrite):
    light = rewrite(make_clip(tmp_path / "in.mp4", shaken(2, DNXHR_SIZE)), "a.mxf", profile="lb").output
    assert profile_of(rewrite(light, "b.mxf", profile="hq").output)[1] == "DNXHR HQ"


def test_a_profile_names_what_it_cannot_hold(tmp_path, rewrite):
    clear = make_clip(tmp_path / "in.mkv", codec="ffv1", pix_fmt="yuva420p")
    assert rewrite(clear, "a.mov", profile="hq").notes == ("not kept: transparency",)
    assert rewrite(clear, "b.mov", profile="4444").notes == ()
    assert probe(rewrite(hdr10_clip(tmp_path / "hdr.mp4"), "c.mov", profile="lt").output).frames[0].color_trc == 16


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("-o a.mp4 --bitrate fast", "bitrate is 'fast'; give bits a second, such as 8M"),
        ("-o a.mp4 --bitrate 8", "bitrate is 8 bits a second; it must be from 10k to 1000M"),
        ("-o a.mp4 --bitrate 8M --crf 20", "crf and bitrate both set the quality"),
        ("-o a.mov --bitrate 8M --codec prores", "prores takes no bitrate; --profile sets its size"),
        ("-o a.mkv --bitrate 8M --codec ffv1", "ffv1 takes no bitrate"),
        ("-o frames --bitrate 8M", "images take no bitrate"),
        ("-o a.mp4 --profile high", "ProRes has proxy, lt, 422, hq, 4444, xq; DNxHR has lb"),
        ("-o a.mp4 --profile hq", "h264 takes no profile; that is for ProRes and DNxHR, in .mov or .mxf"),
        ("-o a.mov --profile lb --codec prores", "profile is 'lb'; ProRes has"),
        ("-o a.mov --profile lt --pix-fmt yuv444p10le", "the lt profile is yuv422p10le, not yuv444p10le"),
        ("in2.mp4 -o done --profile best", "profile is 'best'"),
        ("in2.mp4 -o done --pix-fmt best", "unknown pixel format"),
        ("in2.mp4 -o done --bitrate 8M --codec dnxhr", "dnxhd takes no bitrate"),
    ],
)
def test_a_bad_value_gets_one_line_before_any_work(tmp_path, monkeypatch, cli, line, words):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("stabilize.methods.stabilized", None)
    clips = {make_clip(tmp_path / name) for name in ("in.mp4", "in2.mp4")}
    ended = cli("run", "in.mp4", *line.split())
    assert (ended.status, ended.err.count("\n")) == (1, 1)
    assert words in ended.err
    assert set(tmp_path.iterdir()) == clips


def test_a_batch_gives_every_clip_the_profile_in_a_file_that_holds_it(tmp_path, unmoved):
    clips = [make_clip(tmp_path / name) for name in ("a.mov", "a.mp4", "b.mkv", "c.ts")]
    outputs = [outcome.result.output for outcome in stabilize.run_many(clips, tmp_path / "done", profile="lt")]
    assert sorted(output.name for output in outputs) == ["a.mov", "a.mp4.mov", "b.mkv", "c.mov"]
    assert {profile_of(output)[1] for output in outputs} == {"LT"}


def test_outputs_in_one_codec_are_no_inputs_for_a_run_in_another(tmp_path, unmoved):
    make_clip(tmp_path / "a.mp4")
    for settings in ({}, {"codec": "prores"}, {}):
        list(stabilize.run_many([tmp_path], **settings))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.mp4", "a_stabilized.mov", "a_stabilized.mp4"]


def test_mxf_names_a_frame_rate_that_it_cannot_hold(tmp_path, rewrite):
    frames = rewrite(make_clip(tmp_path / "in.mp4", shaken(2, DNXHR_SIZE)), "frames").output
    assert rewrite(frames, "a.mxf", profile="lb", fps=23.976).frames == 2
    with pytest.raises(stabilize.OptionError, match=r"need a broadcast rate, .* not 27\.6 frames a second"):
        rewrite(frames, "b.mxf", profile="lb", fps=27.6)
