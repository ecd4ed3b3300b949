"""Folders of numbered images, in and out."""

import cv2
import numpy as np
import pytest

import stabilize
from stabilize import InputError, OptionError, OutputError
from tests.clips import make_clip, numbered, probe, shaken


def folder_of(path, pictures, name="shot_{}.png", first=8):
    path.mkdir(parents=True)
    for number, picture in enumerate(pictures, first):
        assert cv2.imwrite(str(path / name.format(number)), picture)
    return path


def read(path):
    return cv2.imread(str(path), cv2.IMREAD_UNCHANGED)


@pytest.mark.parametrize("suffix", ["png", "tif", "PNG"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("shape", [(21, 33), (21, 33, 3), (21, 33, 4)])
def test_images_come_out_with_their_names_and_every_bit(tmp_path, rewrite, suffix, dtype, shape):
    pictures = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (3, *shape), dtype)
    if suffix == "tif" and shape[-1] == 4:
        pictures[..., 3] = np.iinfo(dtype).max  # OpenCV would multiply the colours by it.
    folder = folder_of(tmp_path / "scan", pictures, "shot_{}." + suffix)
    output = rewrite(folder).output
    assert output == tmp_path / "scan_stabilized"
    for image in folder.iterdir():
        assert np.array_equal(read(output / image.name), read(image))


def test_images_are_taken_in_the_order_of_their_numbers_at_the_given_rate(tmp_path, rewrite):
    folder = folder_of(tmp_path / "scan", numbered(5), "{}.jpg")
    (folder / "notes.txt").write_text("reel 4")
    cv2.imwrite(str(folder / "preview.jpg"), shaken(1)[0])
    (folder / "._9.jpg").write_text("a Mac's sidecar")
    after = probe(rewrite(folder, "out.mp4", fps=29.97).output)
    assert after.numbers == list(range(5))
    assert after.times == pytest.approx(np.arange(5) * 1001 / 30000)
    assert after.codec == "h264"
    assert sorted(p.name for p in rewrite(folder, fps=10, start=0.1, end=0.3).output.iterdir()) == ["10.jpg", "9.jpg"]


@pytest.mark.parametrize("name", ["out.mp4", "out.mkv", "out.mov"])
def test_images_become_video_that_plays_everywhere_in_true_colour(tmp_path, rewrite, name):
    folder = folder_of(tmp_path / "scan", [np.full((48, 64, 3), (30, 100, 200), np.uint8)] * 2)
    after = probe(rewrite(folder, name).output)
    assert (after.codec, after.frames[0].format.name, after.frames[0].colorspace) == ("h264", "yuv420p", 1)
    assert after.rgb[0, 9, 9].tolist() == pytest.approx([200, 100, 30], abs=3)


@pytest.mark.parametrize(("pix_fmt", "dtype"), [("yuv420p", np.uint8), ("yuv420p10le", np.uint16)])
def test_a_video_becomes_upright_images_at_its_depth(tmp_path, rewrite, pix_fmt, dtype):
    clip = make_clip(tmp_path / "in.mp4", pix_fmt=pix_fmt, sound=["aac"], setup=lambda s: s.set_display_rotation(90))
    result = rewrite(clip, "frames")
    assert sorted(path.name for path in result.output.iterdir()) == [f"{n:06}.png" for n in range(1, 9)]
    image = read(result.output / "000001.png")
    assert image.dtype == dtype
    assert np.abs(image[..., ::-1] / np.iinfo(dtype).max * 255 - np.rot90(probe(clip).rgb[0])).mean() < 3
    assert result.notes == ("not kept: 1 sound track, frame times",)


def test_sixteen_bit_images_are_stabilized_at_full_depth(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (128, 160, 3), np.uint16)
    folder = folder_of(
        tmp_path / "scan", [picture * np.uint16(256) + noise for picture in shaken(8, (160, 128), shake_px=1)]
    )
    before, after = (
        np.array([read(folder / f"shot_{number}.png")[12:-12, 12:-12] for number in range(8, 16)], float)
        for folder in (folder, stabilize.run(folder, path="lock").output)
    )
    assert after.std(axis=0).mean() < before.std(axis=0).mean() / 5
    assert len(np.unique(after)) > 10_000


def test_a_broken_image_is_reported_and_the_rest_keep_their_names(tmp_path, rewrite):
    folder = folder_of(tmp_path / "scan", numbered(3))
    (folder / "shot_9.png").write_bytes(b"")
    result = rewrite(folder)
    assert sorted(path.name for path in result.output.iterdir()) == ["shot_10.png", "shot_8.png"]
    assert result.damage == "1 frame could not be decoded"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_overwriting_replaces_only_images_of_the_same_names(tmp_path, rewrite):
    burst = folder_of(tmp_path / "burst", numbered(4), "IMG_{:04}.JPG", first=1)
    holiday = folder_of(tmp_path / "holiday", shaken(6), "IMG_{:04}.JPG", first=7000)
    (holiday / "thesis.txt").write_text("years of work")
    before = contents(holiday)
    (holiday / "IMG_0002.JPG").write_text("an earlier frame")
    with pytest.raises(OutputError, match="--overwrite"):
        rewrite(burst, "holiday")
    rewrite(burst, "holiday", overwrite=True)
    assert contents(holiday).items() > before.items()
    assert [round(read(holiday / f"IMG_000{n}.JPG").mean() / 5) for n in range(1, 5)] == [0, 1, 2, 3]


def test_frames_left_from_a_longer_run_stay_and_are_named(tmp_path, rewrite):
    folder = folder_of(tmp_path / "scan", numbered(4))
    output = rewrite(folder).output
    assert rewrite(folder, overwrite=True).notes == ()
    result = rewrite(folder, end=0.05, overwrite=True)
    assert (result.frames, len(contents(output))) == (2, 4)
    assert result.notes == (f"{output} still holds images that are not from this run: shot_10.png and 1 more",)


def test_no_input_image_is_replaced_under_any_name(tmp_path, rewrite):
    originals = folder_of(tmp_path / "originals", shaken(3), "{:06}.png", first=1)
    (tmp_path / "chosen").mkdir()
    for image in originals.iterdir():
        (tmp_path / "chosen" / image.name).symlink_to(image)
    before = contents(originals)
    for source in (originals, tmp_path / "chosen"):
        with pytest.raises(OutputError, match="is the input"):
            rewrite(source, "originals", overwrite=True)
    assert contents(originals) == before


def test_what_is_not_a_sequence_is_refused(tmp_path, rewrite):
    folder = folder_of(tmp_path / "scan", numbered(2))
    with pytest.raises(InputError, match="single picture"):
        rewrite(folder / "shot_8.png")
    with pytest.raises(OptionError, match="holds images"):
        rewrite(folder, codec="h264")
    with pytest.raises(InputError, match="no images"):
        rewrite(folder_of(tmp_path / "empty", []))
