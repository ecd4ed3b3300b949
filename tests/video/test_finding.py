"""Every clip under a folder is found, and nothing else."""

import cv2
import numpy as np

from stabilize.video import find_clips
from tests.clips import shaken


def fill(folder, name, pictures):
    folder.mkdir(parents=True, exist_ok=True)
    for number, picture in enumerate(pictures, 1):
        cv2.imwrite(str(folder / name.format(number)), picture)


def touch(*paths):
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def found(folder):
    return [path.relative_to(folder).as_posix() for path in find_clips(folder)]


def test_linked_folders_are_entered_once_and_loops_end(tmp_path):
    card = tmp_path / "card"
    touch(card / "z" / "a.mp4", tmp_path / "elsewhere" / "b.mp4", tmp_path / "beside.mp4")
    links = {"linked": "../elsewhere", "twice": "../elsewhere", "alias": "z", "z/loop": "..", "up": "..", "dead": "no"}
    for name, target in links.items():
        (card / name).symlink_to(target)
    (tmp_path / "elsewhere" / "back").symlink_to(card)
    assert found(card) == ["linked/b.mp4", "z/a.mp4"]


def test_sequences_and_stacks_beside_videos_are_clips_and_photos_are_not(tmp_path):
    touch(tmp_path / "DCIM/100CAM/MVI_0009.MOV", *(tmp_path / f"clips/{n}.mp4" for n in (1, 2, 3)))
    photos = [shaken(1, (256, 192), seed)[0] for seed in range(4)]
    scene = cv2.resize(photos[0][:24, :32], (272, 208), interpolation=cv2.INTER_CUBIC)
    fill(tmp_path / "DCIM/100CAM", "IMG_{:04}.JPG", photos)
    fill(tmp_path / "DCIM/101CAM", "DSC{:05}.JPG", photos)
    fill(tmp_path / "THMBNL", "C{:04}T01.JPG", photos)
    fill(tmp_path / "clips", "{}.png", photos[:3])
    fill(tmp_path / "timelapse", "IMG_{:04}.JPG", [scene[n : n + 192, 2 * n : 2 * n + 256] for n in range(4)])
    fill(tmp_path / "scan", "frame_{}.png", shaken(4))
    cv2.imwritemulti(str(tmp_path / "cells.tif"), [np.zeros((8, 8), np.uint16)] * 2)
    cv2.imwrite(str(tmp_path / "poster.tif"), photos[0])
    videos = ["clips/1.mp4", "clips/2.mp4", "clips/3.mp4"]
    assert found(tmp_path) == ["DCIM/100CAM/MVI_0009.MOV", "cells.tif", *videos, "scan", "timelapse"]


def test_with_no_video_every_folder_of_images_is_a_clip(tmp_path):
    fill(tmp_path / "a", "IMG_{:04}.JPG", shaken(2))
    assert (found(tmp_path), found(tmp_path / "a")) == (["a"], ["."])
