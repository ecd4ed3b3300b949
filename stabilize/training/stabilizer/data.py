"""What the stabilizer's stages train and validate on: generated scenes, and pairs where there are some."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from stabilize.methods.dgp import pair_folder
from stabilize.networks.stabilizer import WINDOW
from stabilize.training.scenes import layers
from stabilize.training.scenes.photos import load_photos
from stabilize.training.stabilizer import footage
from stabilize.training.stabilizer.clips import Clips, joined, windows
from stabilize.training.stabilizer.footage import Frames, Shot
from stabilize.training.task import Config

DEFAULT_PAIRS = Path("pairs")
HELD_OUT_ONE_IN = 10
PHOTO_PATCHES = 3.2  # the side of a photo's tile, in patches: room for the camera to move


@dataclass(frozen=True, kw_only=True)
class Source:
    """Draws clips of `length` frames, `patch` pixels square."""

    photos: Tensor
    shots: list[Shot]
    stable: dict[str, Frames]
    patch: int
    length: int

    def mixed(self, seed: int, count: int, real_share: float) -> Clips:
        """Draw a batch of which this share comes from the pairs, if there are any."""
        # Rounded up or down at random, and no more varied than that: a GPU plans its work anew for every shape.
        real = int(count * real_share + np.random.default_rng([seed, count]).random()) if self.shots else 0
        parts = ((self.real, real), (self.generated, count - real))
        return joined([draw(seed, size) for draw, size in parts if size])

    def scenes(self, seed: int, count: int) -> layers.Scenes:
        """Draw the scenes that `generated` renders."""
        return layers.draw(self.photos, count=count, frames=self.length, size=(self.patch, self.patch), seed=seed)

    def generated(self, seed: int, count: int) -> Clips:
        """Render scenes. A target is the view from its window's mean position, which is all that five frames tell."""
        drawn = self.scenes(seed, count)
        clean = drawn.clean()
        unstable = drawn.sensor.record(clean)
        states = windows(drawn.shaky_states).mT @ self.photos.new_tensor(WINDOW)
        target = replace(drawn, stable_states=states.unflatten(0, (count, -1))).stable()
        if not self.stable:
            # The camera's flaws are in the anchor too, or a discriminator would look at nothing else.
            twin = target if self.length == len(WINDOW) else drawn.stable(footage.MIDDLE)
            return Clips(unstable, clean, target, drawn.sensor.record(twin, footage.MIDDLE))
        random = np.random.default_rng(seed)
        patches = (255 * unstable[:, footage.MIDDLE]).byte().permute(0, 1, 3, 4, 2).contiguous().cpu().numpy()
        anchors = (footage.find_anchor(patch, self.stable, random) for patch in patches)
        return Clips(unstable, clean, target, self._batch(anchors))

    def real(self, seed: int, count: int) -> Clips:
        """Cut patches from the pairs."""
        random = np.random.default_rng(seed)
        room = np.array([len(shot.stable) - self.length + 1 for shot in self.shots])
        cuts = [self._cut(self.shots[index], random) for index in random.choice(len(room), count, p=room / room.sum())]
        unstable, target, anchor = (self._batch(views) for views in zip(*cuts, strict=True))
        return Clips(unstable, unstable, target, anchor)

    def _cut(self, shot: Shot, random: np.random.Generator) -> tuple[Frames, Frames, Frames]:
        frames, height, width, _ = shot.stable.shape
        side = min(height, width, round(self.patch * footage.MAX_RESIZE ** random.uniform(-1, 1)))
        t, y, x = (int(random.integers(room + 1)) for room in (frames - self.length, height - side, width - side))
        unstable, twin = (
            clip[t : t + self.length, y : y + side, x : x + side] for clip in (shot.unstable, shot.stable)
        )
        anchor = target = twin[footage.MIDDLE]
        if self.stable:
            origin = shot.name, shot.start + t + footage.MIDDLE.start
            anchor = footage.find_anchor(unstable[footage.MIDDLE], self.stable, random, origin)
        return unstable, target, anchor

    def _batch(self, clips: Iterable[Frames]) -> Tensor:
        tensors = (torch.tensor(clip, device=self.photos.device).permute(0, 3, 1, 2) / 255 for clip in clips)
        size = self.patch, self.patch
        return torch.stack([F.interpolate(clip, size, mode="bicubic", antialias=True) for clip in tensors]).clamp(0, 1)


@dataclass(frozen=True)
class Data:
    """A run's data, and what is said and recorded about it."""

    training: Source
    held_out: Source  # of single windows, from photos and frames that training never sees
    notes: list[str]
    provenance: dict[str, Any]


def load(config: Config, *, patch: int, length: int, frames: int) -> Data:
    """Read the photos, up to `frames` frames of the pairs, and as many of stable footage."""
    reader = footage.Reader(frames=frames, patch=patch, length=length, scratch=config.output, progress=config.progress)
    folder = config.data or DEFAULT_PAIRS
    shots, held_out = _split(reader.shots(folder), length) if config.data or folder.exists() else ([], [])
    stable = reader.stable(config.stable) if config.stable and length > len(WINDOW) else {}
    photos, unseen = (tiles.to(config.device) for tiles in _photos(config.photos, round(PHOTO_PATCHES * patch)))

    origin = f"scenes generated from {'photos' if config.photos else 'painted pictures'}"
    notes = [f"there is no {folder}/, so training on {origin}"]
    if shots:
        origin = f"{_frames(shots)} frames of pairs, and {origin}"
        total = sum(pair.frames for pair in pair_folder.usable(folder))
        notes = [f"training on {origin}", f"{folder} has {total} frames, of which {_frames(held_out)} are held out"]
        if total > frames:
            notes.append(f"only the start of each pair is read; --set frames={total} reads more")
    provenance: dict[str, Any] = {"data": origin}
    if stable:
        provenance["stable_clips"] = len(stable)
        notes.append(f"stable footage: {sum(map(len, stable.values()))} frames from {config.stable}")
    elif length > len(WINDOW):
        notes.append("with no --stable, the stable twins serve as stable footage")
    pictures = [(100 * photos.mean((2, 3))[None]).byte().cpu().numpy()]  # coarse, to be the same on any machine
    provenance["data_sha256"] = _fingerprint([*pictures, *(shot.stable for shot in shots), *stable.values()])

    training = Source(photos=photos, shots=shots, stable=stable, patch=patch, length=length)
    others = Source(photos=unseen, shots=held_out, stable={}, patch=patch, length=len(WINDOW))
    return Data(training, others, notes, provenance)


def _photos(folder: Path | None, side: int) -> tuple[Tensor, Tensor]:
    """Return tiles to train on and tiles to hold out: the last tenth of the photos, or other paintings."""
    tiles = load_photos(folder, side=side)
    if folder is None:
        return tiles, load_photos(side=side, seed=1)
    held = max(1, len(tiles) // HELD_OUT_ONE_IN)
    return tiles[: max(1, len(tiles) - held)], tiles[-held:]


def _split(shots: list[Shot], length: int) -> tuple[list[Shot], list[Shot]]:
    """Return shots to train on and shots to hold out: one pair in ten, or of fewer pairs the end of each shot."""
    names = sorted({shot.name for shot in shots})
    if held := set(names[HELD_OUT_ONE_IN - 1 :: HELD_OUT_ONE_IN]):
        return [shot for shot in shots if shot.name not in held], [shot for shot in shots if shot.name in held]
    training, held_out = [], []
    for shot in shots:
        frames = len(shot.stable)
        end = frames - max(len(WINDOW), frames // HELD_OUT_ONE_IN)
        training.append(shot.part(0, end) if end >= length else shot)
        held_out += [shot.part(end, frames)] if end >= length else []
    return training, held_out


def _frames(shots: list[Shot]) -> int:
    return sum(len(shot.stable) for shot in shots)


def _fingerprint(clips: Iterable[np.ndarray]) -> str:
    """Return a short hash that changes with the pictures, so that a run is never resumed on other data."""
    return hashlib.sha256(b"".join(b"%d" % len(clip) + clip[0].tobytes() for clip in clips)).hexdigest()[:12]
