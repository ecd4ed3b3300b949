"""`stabilize synth --kind rgbd`: generated RGB-D sequences in the TUM layout, with the truth of camera and object."""

from pathlib import Path

import cv2
import numpy as np
import torch

from stabilize.alignment.rgbd import tum
from stabilize.core.files import whole_folder
from stabilize.core.progress import Progress, counted, silent
from stabilize.training.scenes.photos import load_photos, photos_in
from stabilize.training.scenes.rgbd_world import PHOTO_PX, World

FPS = 30


def write(
    folder: Path,
    *,
    photos: Path | None = None,
    count: int = 8,
    frames: int = 24,
    size: tuple[int, int] = (320, 240),
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = silent,
) -> list[Path]:
    """Write `count` sequences of `size` (width, height) under `folder`, each whole or not at all, and return them."""
    textures, generator = load_photos(photos, side=PHOTO_PX, seed=seed), torch.Generator().manual_seed(seed)
    sequences = [folder / f"rgbd-{index:04}" for index in range(count)]
    inputs = photos_in(photos)
    for sequence in counted(sequences, progress, "scenes", count):
        with whole_folder(sequence, overwrite=overwrite, inputs=inputs) as temporary:
            _write_sequence(temporary, World(1, size, generator, textures), frames)
    return sequences


def _write_sequence(folder: Path, world: World, frames: int) -> None:
    times_s = [frame / FPS for frame in range(frames)]
    lists = {name: ["# timestamp filename"] for name in (tum.COLOUR_LIST, tum.DEPTH_LIST, tum.MASK_LIST)}
    cameras, subjects = [], []
    for frame, time_s in enumerate(times_s):
        rgb, depth, subject, camera_pose, subject_pose = (
            part[0].numpy() for part in world.shoot(torch.tensor([frame]))
        )
        pictures = (
            (rgb[::-1].transpose(1, 2, 0) * 255).round().astype(np.uint8),
            (depth * tum.DEPTH_SCALE).round().astype(np.uint16),
            subject.astype(np.uint8) * 255,
        )
        for (name, lines), picture in zip(lists.items(), pictures, strict=True):
            file = f"{Path(name).stem}/{time_s:.6f}.png"
            (folder / file).parent.mkdir(exist_ok=True)
            (folder / file).write_bytes(cv2.imencode(".png", picture)[1].tobytes())
            lines.append(f"{time_s:.6f} {file}")
        cameras.append(camera_pose)
        subjects.append(subject_pose)
    for name, lines in lists.items():
        (folder / name).write_text("\n".join(lines) + "\n")
    camera = [*world.camera[0].tolist(), tum.DEPTH_SCALE]
    (folder / tum.CAMERA_FILE).write_text(" ".join(f"{value:.4f}" for value in camera) + "\n")
    (folder / tum.CAMERA_TRUTH).write_text(tum.trajectory_text(times_s, cameras))
    (folder / tum.OBJECT_TRUTH).write_text(tum.trajectory_text(times_s, subjects, "object"))
