"""Images keep their EXIF data and profiles, and TIFF stacks are clips."""

import struct
from contextlib import suppress

import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps

import stabilize
from stabilize import InputError
from stabilize.video import open_clip, tiff
from tests.clips import difference, hdr10_clip, make_clip, numbered, probe, shaken

ICC = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
MAKE, ORIENTATION, EXIF, GPS, TAKEN, LATITUDE = 271, 274, 0x8769, 0x8825, 36867, 2
FORMATS = ["jpg", "png", "tif"]


def photos(folder, suffix, orientation=1, **options):
    folder.mkdir()
    for number, picture in enumerate(shaken(3)):
        exif = Image.Exif()
        exif.update({MAKE: "Maker", ORIENTATION: orientation, EXIF: {TAKEN: f"2020:01:01 00:00:0{number}"}})
        exif[GPS] = {LATITUDE: (48.0, 51.0, 27.5)}
        Image.fromarray(picture).save(folder / f"{number}.{suffix}", exif=exif.tobytes(), icc_profile=ICC, **options)
    return folder


def shown(path):
    with Image.open(path) as image:
        return np.asarray(ImageOps.exif_transpose(image))


@pytest.mark.parametrize("codec", FORMATS)
@pytest.mark.parametrize("suffix", FORMATS)
def test_each_image_keeps_its_exif_and_profile_and_shows_the_same_way_up(tmp_path, rewrite, suffix, codec):
    folder = photos(tmp_path / "in", suffix, orientation=6)
    result = rewrite(folder, codec=codec)
    for number, picture in enumerate(shaken(3)):
        with Image.open(path := result.output / f"{number}.{codec}") as image:
            exif = image.getexif()
            assert (exif[MAKE], exif.get_ifd(EXIF)[TAKEN]) == ("Maker", f"2020:01:01 00:00:0{number}")
            assert (exif.get_ifd(GPS)[LATITUDE], image.info["icc_profile"]) == ((48, 51, 27.5), ICC)
        assert difference(shown(path), np.rot90(picture, -1)) < 12
    assert result.notes == ()


def test_tags_that_an_output_cannot_hold_are_named_and_its_pictures_are_upright(tmp_path, rewrite):
    folder = photos(tmp_path / "in", "jpg", orientation=6, comment="reel 4", dpi=(300, 300))
    with Image.open(rewrite(folder).output / "0.jpg") as image:
        assert (image.info["comment"], image.info["dpi"]) == (b"reel 4", (300, 300))
    assert rewrite(folder, "png", codec="png").notes == ("not kept: comments",)
    assert rewrite(folder, "a.mp4").notes == ("not kept: ICC profile, EXIF, comments",)
    result = rewrite(folder, "bmp", codec="bmp")
    assert result.notes == ("not kept: ICC profile, EXIF, comments",)
    assert difference(shown(result.output / "0.bmp"), shown(folder / "0.jpg")) < 5


def test_png_keeps_hdr_tags_and_other_images_name_them(tmp_path, rewrite):
    clip = hdr10_clip(tmp_path / "in.mp4")
    result = rewrite(clip, "png")
    after = probe(result.output / "000001.png")
    assert (after.frames[0].color_primaries, after.frames[0].color_trc) == (9, 16)
    assert struct.unpack("2I", after.side_data["CONTENT_LIGHT_LEVEL"]) == (1000, 400)
    assert result.notes == ("not kept: frame times",)
    assert open_clip(rewrite(result.output, "back.mp4").output).signal.mastering == open_clip(clip).signal.mastering
    assert rewrite(clip, "tiff", codec="tiff").notes == ("not kept: HDR, HDR10 mastering data, frame times",)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_a_plain_first_image_takes_nothing_from_the_rest(tmp_path, rewrite, suffix):
    rng = np.random.default_rng(0)
    pictures = [rng.integers(0, 256, (8, 8), np.uint8), rng.integers(0, 65536, (8, 8, 3), np.uint16)]
    (tmp_path / "in").mkdir()
    for number, picture in enumerate(pictures):
        cv2.imwrite(str(tmp_path / "in" / f"{number}.{suffix}"), picture)
    grey, colour = (
        cv2.imread(str(path), cv2.IMREAD_UNCHANGED) for path in sorted(rewrite(tmp_path / "in").output.iterdir())
    )
    assert np.array_equal(colour, pictures[1])
    assert np.abs(grey / 257 - pictures[0][..., None]).max() < 1.01


def test_a_palettes_transparency_is_kept(tmp_path, rewrite):
    (tmp_path / "in").mkdir()
    for number in range(2):
        image = Image.fromarray(np.eye(8, dtype=np.uint8)).convert("P")
        image.save(tmp_path / "in" / f"{number}.png", transparency=0)
    assert np.array_equal(shown(rewrite(tmp_path / "in").output / "1.png")[..., 3], 255 * np.eye(8))


def pages(path):
    return np.array(cv2.imreadmulti(str(path), flags=cv2.IMREAD_UNCHANGED)[1])


def imagej_stack(path, pictures, description, **options):
    first, *rest = (Image.frombytes("I;16B", p.shape[::-1], p.astype(">u2").tobytes()) for p in pictures)
    first.save(path, save_all=True, append_images=rest, description=description, **options)
    return path


@pytest.mark.parametrize(("dtype", "shape"), [(np.uint8, ()), (np.uint16, ()), (np.uint8, (3,)), (np.uint16, (3,))])
def test_a_stack_comes_out_as_a_stack_with_every_bit(tmp_path, rewrite, dtype, shape):
    pictures = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (5, 121, 133, *shape), dtype)
    cv2.imwritemulti(str(tmp_path / "in.tif"), list(pictures))
    result = rewrite(tmp_path / "in.tif")
    assert (result.output.name, result.frames, result.notes, result.damage) == ("in_stabilized.tif", 5, (), None)
    assert np.array_equal(pages(result.output), pictures)


def test_a_stack_is_stabilized(tmp_path):
    cv2.imwritemulti(str(tmp_path / "in.tif"), [p[..., 0] * np.uint16(256) for p in shaken(8, (160, 128), shake_px=1)])
    before, after = pages(tmp_path / "in.tif"), pages(stabilize.run(tmp_path / "in.tif", path="lock").output)
    assert after[:, 12:-12, 12:-12].std(axis=0).mean() < before[:, 12:-12, 12:-12].std(axis=0).mean() / 5


def test_a_stacks_description_stays_while_it_is_true(tmp_path, rewrite):
    pictures = np.random.default_rng(0).integers(0, 65536, (4, 9, 11), np.uint16)
    description = "ImageJ=1.54\nimages=4\nframes=4\nunit=micron\n"
    clip = imagej_stack(tmp_path / "in.tif", pictures, description, dpi=(2.5, 2.5))
    output = rewrite(clip).output
    with Image.open(output) as image:
        assert (image.tag_v2[270], image.info["dpi"]) == (description, (2.5, 2.5))
    assert pictures.astype(">u2").tobytes() in output.read_bytes()  # ImageJ reads on from the first page.
    part = rewrite(clip, "part.tif", fps=10, start=0.1)
    assert (part.notes, b"ImageJ" in part.output.read_bytes()) == (("not kept: stack description",), False)
    assert np.array_equal(pages(part.output), pictures[1:])
    with pytest.raises(InputError, match="hyperstack"):
        rewrite(imagej_stack(tmp_path / "hyper.tif", pictures, "ImageJ=1.54\nimages=4\nchannels=2\nframes=2\n"))


def test_stacks_go_to_and_from_videos_and_folders(tmp_path, rewrite):
    stack = rewrite(make_clip(tmp_path / "in.mp4", numbered(5)), "a.tiff").output
    assert [round(page.mean() / 5) for page in pages(stack)] == list(range(5))
    folder = rewrite(stack, "frames").output
    assert sorted(path.name for path in folder.iterdir()) == [f"{n:06}.tif" for n in range(1, 6)]
    after = probe(rewrite(rewrite(folder, "b.tif").output, "out.mp4", fps=10).output)
    assert (after.numbers, after.times) == (list(range(5)), pytest.approx(np.arange(5) / 10))


def test_a_stack_past_four_gigabytes_is_a_bigtiff(tmp_path, rewrite, monkeypatch):
    monkeypatch.setattr(tiff, "CLASSIC_LIMIT_BYTES", 20_000)
    big = rewrite(make_clip(tmp_path / "in.mp4", numbered(5)), "big.tif").output
    assert big.read_bytes()[:4] == b"II+\0"
    assert (
        [round(page.mean() / 5) for page in pages(big)]
        == probe(rewrite(big, "a.mp4").output).numbers
        == [0, 1, 2, 3, 4]
    )


def test_a_stack_that_is_cut_short_gives_what_is_there(tmp_path, rewrite):
    cv2.imwritemulti(str(clip := tmp_path / "in.tif"), shaken(6))
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size * 7 // 12])
    result = rewrite(clip)
    assert (len(pages(result.output)), result.damage) == (3, "the file is cut short")


@pytest.mark.parametrize("shape", [(8, 8), (8, 8, 3)])
def test_floating_point_images_are_refused_by_name(tmp_path, cli, shape):
    for name in ("exr/1.exr", "exr/2.exr", "tif/1.tif", "tif/2.tif"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(
            b"\x76\x2f\x31\x01" if "exr" in name else cv2.imencode(".tif", np.ones(shape, np.float32))[1]
        )
    cv2.imwritemulti(str(tmp_path / "stack.tif"), [np.ones(shape, np.float32)] * 2)
    for name in ("exr", "exr/1.exr", "tif", "tif/1.tif", "stack.tif"):
        ended = cli("run", tmp_path / name)
        assert (ended.status, ended.err.count("\n")) == (1, 1)
        assert ("an EXR image" if "exr" in name else "floating-point TIFF") in ended.err


@pytest.mark.parametrize("suffix", FORMATS)
def test_mangled_tags_never_end_in_a_traceback(tmp_path, rewrite, suffix):
    folder, rng = photos(tmp_path / "in", suffix), np.random.default_rng(0)
    whole = (folder / f"1.{suffix}").read_bytes()
    for _ in range(40):
        data = np.frombuffer(whole, np.uint8).copy()
        data[rng.integers(4, 400, 6)] = rng.integers(0, 256, 6)
        (folder / f"1.{suffix}").write_bytes(data.tobytes())
        with suppress(InputError):
            assert rewrite(folder, codec="tif", overwrite=True).frames >= 2
