"""Batches of RGB-D pairs with their true motion, from generated scenes and from TUM-layout sequences.

Both sources mix the paper's two tasks: the camera's motion, and that of one object, whose mask hides the rest of the
first view's depth.
"""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from stabilize.alignment.learned.unrolled import RgbdBatch
from stabilize.alignment.rgbd import tum
from stabilize.alignment.rgbd.recording import Recording
from stabilize.alignment.rgbd.rigid import between
from stabilize.alignment.settings import WORKING_SIZE_PX
from stabilize.alignment.views import LUMA, NoDepthError
from stabilize.errors import InputError
from stabilize.training.scenes.rgbd_world import World

GAPS = (1, 2, 4, 8)
MIN_SUBJECT_SHARE = 0.02  # of the picture; a subject smaller than this is not followed


class Pairs(NamedTuple):
    """A batch to learn from."""

    first: RgbdBatch
    second: RgbdBatch
    truth: Tensor  # (batch, 4, 4)


def joined(one: Pairs, other: Pairs) -> Pairs:
    """Return two batches as one."""
    first, second = (RgbdBatch(*map(torch.cat, zip(one[side], other[side], strict=True))) for side in (0, 1))
    return Pairs(first, second, torch.cat([one.truth, other.truth]))


def generated(
    count: int, generator: torch.Generator, photos: Tensor, *, object_share: float, size: int = WORKING_SIZE_PX
) -> Pairs:
    """Render pairs of new scenes, at each of the gaps in turn."""
    world = World(count, _shape(size)[::-1], generator, photos)
    gaps = 2.0 ** (torch.arange(count, device=generator.device) % len(GAPS))
    first, second = world.shoot(0 * gaps), world.shoot(gaps)
    follow = torch.rand(count, generator=generator, device=generator.device) < object_share
    follow = (follow & ((first.subject & (first.depth > 0)).float().mean((1, 2)) > MIN_SUBJECT_SHARE))[:, None, None]
    views, poses = [], []
    for shot, depth in ((first, first.depth * (first.subject | ~follow)), (second, second.depth)):
        grey = sum(float(share) * shot.rgb[:, channel] for channel, share in enumerate(LUMA))
        views.append(RgbdBatch(torch.as_tensor(grey), depth, world.camera))
        poses.append(torch.where(follow, between(shot.camera_pose, shot.subject_pose), shot.camera_pose))
    return Pairs(views[0], views[1], between(*poses))


class Recorded:
    """Every pair, at the gaps and in both directions, of the sequences in or under a folder. Held on the device."""

    def __init__(self, folder: Path, device: torch.device, size: int = WORKING_SIZE_PX) -> None:
        self.folders = sorted(path.parent for path in folder.rglob(tum.COLOUR_LIST))
        frames: list[tuple[np.ndarray, ...]] = []
        pairs, truths = [], []
        for recording in (each for sequence in self.folders for each in _tasks(sequence)):
            poses, rows = recording.true_poses(), {}
            for index in (index for index, pose in enumerate(poses) if pose is not None):
                with suppress(NoDepthError):
                    view = recording.view(index, size).resized(*_shape(size))
                    rows[index] = len(frames)
                    frames.append((np.stack([view.grey, view.followed_depth, view.depth], dtype="f2"), view.camera))
            for first in rows:
                for second in (first + sign * gap for gap in GAPS for sign in (1, -1)):
                    if second in rows:
                        pairs.append((rows[first], rows[second]))
                        truths.append(between(poses[first], poses[second]))
        if not pairs:
            raise InputError(f"{folder} holds no TUM sequence with {tum.COLOUR_LIST}, depth and {tum.CAMERA_TRUTH}")
        self.maps, cameras = (torch.from_numpy(np.stack(part)).to(device) for part in zip(*frames, strict=True))
        self.cameras, self.truths = cameras.float(), torch.tensor(np.stack(truths), dtype=torch.float32, device=device)
        self.pairs = torch.tensor(pairs, device=device)

    def sample(self, count: int, generator: torch.Generator) -> Pairs:
        """Draw pairs, each picture with an exposure of its own."""
        chosen = torch.randint(len(self.pairs), (count,), generator=generator, device=generator.device)
        views = []
        for side, rows in enumerate(self.pairs[chosen].unbind(1)):
            maps = self.maps[rows].float()
            gain = 1 + 0.05 * torch.randn(count, 1, 1, generator=generator, device=generator.device)
            views.append(RgbdBatch((maps[:, 0] * gain).clamp(0, 1), maps[:, 1 + side], self.cameras[rows]))
        return Pairs(views[0], views[1], self.truths[chosen])


def _shape(size: int) -> tuple[int, int]:
    """Return the height and width that all pairs of a batch share."""
    return size * 3 // 4, size


def _tasks(folder: Path) -> list[Recording]:
    """Return a sequence as the camera's task and, if it has masks, as the object's."""
    masks = folder / tum.MASK_LIST
    return [Recording(folder)] + ([Recording(folder, masks=masks)] if masks.is_file() else [])
