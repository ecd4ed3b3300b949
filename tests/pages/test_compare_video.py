import av
import cv2
import numpy as np
import pytest

from stabilize.errors import InputError, OptionError, OutputError
from stabilize.pages.compare import compare
from stabilize.pages.grid import LARGEST_PX, arrange
from stabilize.pages.names import names_for
from stabilize.video import open_clip, read_rgb
from tests.clips import make_clip, numbered, probe
from tests.pages.marked import HOSTILE_NAME, read_mark, write_marked


@pytest.fixture
def pair(tmp_path):
    return [write_marked(tmp_path / f"{colour}.mkv", colour) for colour in ("red", "green")]


def side_by_side(videos, **options):
    """Return each frame's time, and the marks on its left and on its right."""
    output = videos[0].with_name("side.mp4")
    compare(videos, output, **options)
    times = [frame.time_s for frame in open_clip(output).frames()]
    return times, [(read_mark(picture[20:], 0.25), read_mark(picture[20:], 0.75)) for picture in read_rgb(output)]


def test_every_frame_stands_beside_its_twin(pair):
    times, marks = side_by_side(pair)
    assert marks == [(("red", index), ("green", index)) for index in range(12)]
    assert times == pytest.approx(np.arange(12) / 10)


def test_each_video_has_its_label_above_it(pair, tmp_path):
    compare(pair, tmp_path / "side.mp4", labels=["I", HOSTILE_NAME * 9])
    letters = (next(read_rgb(tmp_path / "side.mp4"))[:18] > 128).any(axis=(0, 2))
    short, long = np.flatnonzero(letters[:164]), np.flatnonzero(letters[164:])
    assert short == pytest.approx(80, abs=3)
    assert 120 < np.ptp(long) <= 160


def test_variable_times_are_kept_even_if_the_other_video_lost_them(tmp_path):
    uneven = [0, 0.1, 0.2, 0.5, 0.6, 0.9]
    first = write_marked(tmp_path / "a.mov", "red", times=uneven, codec="prores")
    times, marks = side_by_side([first, write_marked(tmp_path / "b.mov", "green", frames=6, codec="prores")])
    assert times == pytest.approx(uneven)
    assert marks == [(("red", index), ("green", index)) for index in range(6)]


def test_other_rates_and_lengths_play_in_time_and_end_in_black(tmp_path):
    slow, fast = write_marked(tmp_path / "a.mkv", "red", frames=3), tmp_path / "b.mkv"
    times, marks = side_by_side([slow, write_marked(fast, "green", frames=8, fps=20)])
    assert times == pytest.approx(np.arange(8) / 20)
    assert marks == [(("red", index // 2) if index < 6 else None, ("green", index)) for index in range(8)]


def test_rotation_and_pixel_shape_are_shown_as_players_do(tmp_path):
    turned = write_marked(tmp_path / "a.mov", "red", rotation=90, codec="prores")
    narrow = write_marked(tmp_path / "b.mov", "green", size=(80, 96), aspect=2, codec="prores")
    _, marks = side_by_side([turned, narrow])
    assert marks[3] == (("red", 3), ("green", 3))
    picture = next(read_rgb(tmp_path / "side.mp4"))
    assert picture.shape == (116, 328, 3)
    assert read_mark(picture[20:], 0.98) == ("green", 0)


def test_a_part_can_be_chosen(pair):
    times, marks = side_by_side(pair, start=0.4, end=0.7)
    assert times == pytest.approx([0, 0.1, 0.2])
    assert marks == [(("red", index), ("green", index)) for index in (4, 5, 6)]


def test_the_video_plays_anywhere(pair, tmp_path):
    compare(pair, tmp_path / "side.mp4", size=80, columns=1)
    with av.open(tmp_path / "side.mp4") as file:
        context = file.streams.video[0].codec_context
        assert (context.name, context.pix_fmt, context.width) == ("h264", "yuv420p", 80)


@pytest.mark.parametrize("shape", [(7680, 4320), (1080, 1920), (161, 121), (4000, 3), (2, 2)])
@pytest.mark.parametrize("count", [2, 3, 4, 7, 9])
def test_any_grid_is_even_and_within_what_decoders_take(shape, count):
    grid = arrange([shape] * count, labelled=True)
    covered = np.zeros((grid.height // 2, grid.width // 2), np.uint8)
    for cell in grid.cells:
        cell.part_of(covered, 2)[:] += 1
    assert grid.width <= LARGEST_PX[0] and grid.height <= LARGEST_PX[1]
    assert 4 * np.count_nonzero(covered) == count * cell.width * cell.height


def test_names_are_as_short_as_tells_them_apart(tmp_path):
    assert names_for([tmp_path / "a.mp4", tmp_path / "b\n.mp4"]) == ["a.mp4", "b\N{REPLACEMENT CHARACTER}.mp4"]
    assert names_for([tmp_path / "raw/a.mp4", tmp_path / "done/a.mp4"]) == ["raw/a.mp4", "done/a.mp4"]


@pytest.mark.parametrize(
    ("inputs", "output", "options", "error", "message"),
    [
        (["red.mkv"], "side.mp4", {}, OptionError, "from 2 to 9"),
        (["red.mkv", "gone.mkv"], "page.html", {}, InputError, "cannot read"),
        (["red.mkv", "."], "page.html", {}, InputError, "a folder of clips"),
        (["red.mkv", "green.mkv"], "side.txt", {}, OutputError, "must end in"),
        (["red.mkv", "red.mkv"], "green.mkv", {}, OutputError, "exists"),
        (["red.mkv", "green.mkv"], "green.mkv", {"overwrite": True}, OutputError, "is the input"),
        (["red.mkv", "green.mkv"], "side.mp4", {"labels": ["one"]}, OptionError, "once for each"),
        (["red.mkv", "green.mkv"], "side.mp4", {"size": 0}, OptionError, "size is 0"),
    ],
)
def test_bad_requests_fail_and_change_nothing(pair, tmp_path, inputs, output, options, error, message):
    before = {path: path.read_bytes() for path in pair}
    with pytest.raises(error, match=message):
        compare([tmp_path / name for name in inputs], tmp_path / output, **options)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_frame_of_an_input_folder_is_never_replaced(pair, tmp_path):
    (tmp_path / "frames").mkdir()
    assert cv2.imwrite(str(tmp_path / "still.png"), numbered(1)[0])
    (tmp_path / "frames" / "001.png").symlink_to((tmp_path / "still.png").rename(tmp_path / "side.mp4"))
    with pytest.raises(OutputError, match="is the input"):
        compare([pair[0], tmp_path / "frames"], tmp_path / "side.mp4", overwrite=True)


def test_the_command_passes_on_no_tag(cli, tmp_path):
    clip = make_clip(tmp_path / "a.mp4", sound=["aac"], tags={"location": "+48.8577+002.2950/"})
    assert cli("compare", clip, clip, "-o", tmp_path / "side.mp4").status == 0
    assert "location" in probe(clip).tags and "location" not in probe(tmp_path / "side.mp4").tags


@pytest.mark.parametrize(("other", "transfer", "form"), [(16, 16, "yuv420p10le"), (1, 1, "yuv420p")])
def test_it_is_hdr_only_if_every_video_is(tmp_path, other, transfer, form):
    def tagged(name, code):
        def setup(stream):
            stream.codec_context.color_trc, stream.codec_context.color_primaries = code, 9 if code > 1 else 1

        return make_clip(tmp_path / name, numbered(2), pix_fmt="yuv420p10le", setup=setup)

    compare([tagged("a.mp4", 16), tagged("b.mp4", other)], tmp_path / "side.mp4")
    frame = probe(tmp_path / "side.mp4").frames[0]
    assert (frame.color_trc, frame.format.name) == (transfer, form)
