"""Pairs, stable footage and augmentation, on clips whose every pixel is known."""

import cv2
import numpy as np
import pytest
import torch

from stabilize import video
from stabilize.errors import InputError
from stabilize.methods.dgp import pair_folder
from stabilize.training.stabilizer import data, footage
from stabilize.training.stabilizer.clips import Clips, augmented
from stabilize.training.task import Config

PATCH = 32


def clip(frames, seed=0, size=(48, 64)):
    """Return a still texture whose red channel counts the frames, in fives."""
    texture = cv2.resize(np.random.default_rng(seed).integers(0, 255, (12, 16, 3), np.uint8), size[::-1])
    pictures = np.repeat(texture[None], frames, 0)
    pictures[..., 0] = 5 * np.arange(frames)[:, None, None]
    return pictures


def frame_numbers(clips):
    return (clips[:, :, 0].mean((2, 3)) * 255 / 5).round().int()


def write_pairs(folder, clips, **fields):
    entries = []
    for name, pictures in clips.items():
        files = {role: f"{name}/{role}" for role in footage.ROLES}
        for path in files.values():
            video.write_rgb(folder / path, pictures, fps=30)
        entries.append(
            pair_folder.Pair(name=name, files=files, frames=len(pictures), width=64, height=48, fps=30, **fields)
        )
    pair_folder.write(folder, entries)
    return folder


def load(tmp_path, length=5, frames=1000, **options):
    return data.load(Config(output=tmp_path / "runs", **options), patch=PATCH, length=length, frames=frames)


def test_windows_have_their_middle_twin_and_cross_neither_a_cut_nor_into_the_held_out(tmp_path):
    loaded = load(tmp_path, data=write_pairs(tmp_path / "pairs", {"a": clip(40)}, cuts=[20]))
    clips = loaded.training.real(0, 64)
    numbers = frame_numbers(clips.unstable)
    assert (numbers.diff() == 1).all()
    assert torch.allclose(clips.target[:, 0], clips.unstable[:, 2])
    assert set(numbers.flatten().tolist()) == {*range(15), *range(20, 35)}
    assert set(frame_numbers(loaded.held_out.real(0, 16).unstable).flatten().tolist()) == {
        *range(15, 20),
        *range(35, 40),
    }
    assert not any((tmp_path / "runs").iterdir())


def test_of_many_pairs_whole_ones_are_held_out(tmp_path):
    loaded = load(tmp_path, frames=50, data=write_pairs(tmp_path / "pairs", {str(n): clip(6, n) for n in range(10)}))
    assert [shot.name for shot in loaded.held_out.shots] == ["9"]
    assert [len(shot.stable) for shot in loaded.training.shots] == [5] * 9
    assert "--set frames=60" in loaded.notes[-1]


@pytest.mark.parametrize(("fields", "length"), [({"usable": False, "problem": "torn"}, 5), ({}, 16)])
def test_pairs_with_nothing_to_learn_from_are_an_error(tmp_path, fields, length):
    with pytest.raises(InputError, match="no usable pair"):
        load(tmp_path, length, data=write_pairs(tmp_path / "pairs", {"a": clip(8)}, **fields))


def test_deepstab_gives_anchors_from_the_same_moment_and_place_of_its_stable_half(tmp_path):
    folder = write_pairs(tmp_path / "pairs", {"7": clip(24, 7)})
    for name, pictures in {"stable/7": clip(24, 7), "stable/8": clip(24, 8), "unstable/7": clip(24)}.items():
        video.write_rgb(tmp_path / f"DeepStab/{name}.avi", pictures, fps=30)
    source = load(tmp_path, 16, data=folder, stable=tmp_path / "DeepStab").training
    assert list(source.stable) == ["stable/7.avi", "stable/8.avi"]
    clips = source.real(0, 4)
    assert torch.equal(frame_numbers(clips.anchor), frame_numbers(clips.target))
    assert (clips.anchor - clips.target).abs().mean() < 0.04  # the codec's error
    assert source.generated(0, 1).anchor.shape == (1, 12, 3, PATCH, PATCH)


def test_template_matching_finds_a_patch_that_has_moved():
    wanted, other = clip(3, 1), clip(3, 2)
    patch = wanted[:, 9:29, 17:37]
    assert np.array_equal(footage.best_match(patch // 2, [other, np.roll(wanted, (4, -6), (1, 2))]), patch)


def test_stable_footage_that_is_missing_is_an_error(tmp_path):
    with pytest.raises(InputError, match="not a folder"):
        load(tmp_path, 16, stable=tmp_path / "absent")
    with pytest.raises(InputError, match="no clip of 16 frames"):
        load(tmp_path, 16, stable=tmp_path)


def test_a_generated_target_is_steadier_than_its_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clips = load(tmp_path, 16).training.generated(0, 8)
    shaky, steady = (view.diff(2, dim=1).abs().mean() for view in (clips.clean, clips.target))
    assert steady < 0.8 * shaky


def test_augmentation_changes_every_view_alike_and_flips_each_axis():
    torch.manual_seed(0)
    ramps = torch.arange(7.0)[:, None, None, None] + torch.arange(4.0)[:, None] + torch.arange(4.0)
    unstable = (0.3 + ramps / 40 + torch.tensor([0.1, 0, -0.1])[:, None, None]).expand(64, -1, -1, -1, -1)
    clips = augmented(Clips(unstable, unstable, unstable[:, footage.MIDDLE], unstable[:, footage.MIDDLE]))
    assert torch.allclose(clips.unstable[:, footage.MIDDLE], clips.target)
    slopes = torch.stack([clips.unstable.diff(dim=axis).mean((1, 2, 3, 4)) for axis in (1, 3, 4)], 1)
    assert len((slopes > 0).unique(dim=0)) == 8
    assert clips.unstable.mean((1, 2, 3, 4)).std() > 0.02
