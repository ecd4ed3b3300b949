"""A room with a box in it, ray-cast exactly and by none of the product's code, and TUM folders of it."""

from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

ROOM = np.array([[-1.3, -1.0, -1.0], [1.1, 0.7, 2.4]])
BOX_HALF_SIDE = 0.22


def motion(shift=(0, 0, 0), turn_deg=(0, 0, 0)):
    transform = np.eye(4)
    transform[:3, :3], transform[:3, 3] = Rotation.from_rotvec(turn_deg, degrees=True).as_matrix(), shift
    return transform


BOX = motion((0.1, 0.1, 1.4), (25, 35, 10))
SMALL = motion((0.03, -0.02, 0.04), (1, -2, 1.5))


def camera(width=160, height=120):
    return (0.8 * width, 0.82 * width, (width - 1) / 2 + width / 80, (height - 1) / 2 - width / 80)


def paint(points, seed, finest):
    """Return a sum of waves through space, so that a point has one brightness from every side."""
    random = np.random.default_rng(seed)
    waves = random.normal(size=(3, 24)) * np.geomspace(2, finest, 24)
    return 0.5 + 0.04 * np.sin((points @ waves + random.uniform(0, 7, 24)).astype(np.float32)).sum(-1)


def shoot(transform=None, *, size=(160, 120), box=BOX, seed=0, finest=18):
    """Return brightness, depth and the box's mask, from the camera that `transform` takes the world to."""
    fx, fy, cx, cy = camera(*size)
    x, y = np.meshgrid((np.arange(size[0]) - cx) / fx, (np.arange(size[1]) - cy) / fy)
    rays, pose = np.dstack([x, y, np.ones_like(x)]), np.linalg.inv(np.eye(4) if transform is None else transform)

    def cast(frame, corners):
        origin, direction = frame[:3, 3], rays @ frame[:3, :3].T + 1e-12
        planes = (corners[:, None, None] - origin) / direction
        return planes.min(0).max(-1), planes.max(0).min(-1), lambda depth: origin + direction * depth[..., None]

    _, depth, at = cast(pose, ROOM)
    grey, mask = paint(at(depth), seed, finest), np.zeros(depth.shape, bool)
    if box is not None:
        enter, leave, at = cast(np.linalg.inv(box) @ pose, BOX_HALF_SIDE * np.array([[-1] * 3, [1] * 3]))
        mask = (enter < leave) & (enter > 0)
        grey[mask], depth = paint(at(enter)[mask], seed + 1, 2 * finest), np.where(mask, enter, depth)
    return grey.clip(0, 1).astype(np.float32), depth.astype(np.float32), mask


def pair(transform=SMALL, **options):
    """Return the arguments of `align` for a camera that moves by `transform`."""
    return (*shoot(**options)[:2], *shoot(transform, **options)[:2], camera(*options.get("size", ())))


def error(found, truth):
    """Return centimetres and degrees."""
    difference = np.linalg.inv(truth) @ np.asarray(found, np.float64)
    return 100 * np.linalg.norm(difference[:3, 3]), np.degrees(Rotation.from_matrix(difference[:3, :3]).magnitude())


def write_sequence(folder: Path, transforms, boxes=None):
    """Write a folder as TUM ships them: depth on a clock of its own, and more poses than frames."""
    lists = {name: ["# timestamp filename"] for name in ("rgb", "depth", "mask")}
    truths = {"groundtruth": [], "groundtruth_object": []}
    for index, (transform, box) in enumerate(zip(transforms, boxes or [BOX] * len(transforms), strict=True)):
        grey, depth, mask = shoot(transform, box=box)
        time_s = 1305031102.175304 + index / 30
        pictures = (grey * 255).round().astype(np.uint8), (depth * 5000).round().astype(np.uint16), mask * np.uint8(255)
        for name, picture, late_s in zip(lists, pictures, (0, 0.009, 0), strict=True):
            (folder / name).mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(folder / name / f"{index}.png"), picture)
            lists[name].append(f"{time_s + late_s:.6f} {name}/{index}.png")
        for rows, pose in zip(truths.values(), (np.linalg.inv(transform), box), strict=True):
            for early_s in (0.004, -0.004):  # only interpolation lands on the true pose
                values = [*(pose[:3, 3] + 5 * early_s), *Rotation.from_matrix(pose[:3, :3]).as_quat()]
                rows.append(f"{time_s - early_s:.6f} " + " ".join(f"{value:.7f}" for value in values))
    lists["depth"].insert(1, "1305031102.100000 depth/0.png")
    for name, lines in (lists | truths).items():
        (folder / f"{name}.txt").write_text("\n".join(lines) + "\n")
    (folder / "camera.txt").write_text(" ".join(map(str, [*camera(), 5000])) + "\n")
    return folder
