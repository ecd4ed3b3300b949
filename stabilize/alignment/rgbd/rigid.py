"""Rigid motions and pinhole cameras, for NumPy arrays and torch tensors alike, with any leading axes.

A transform is 4x4. A twist is a translation and then a rotation vector. A camera is fx, fy, cx, cy in pixels, with
pixel centres at whole numbers, x right, y down and z forward.
"""

from functools import cache
from typing import Any

import numpy as np

from stabilize.motion.solver import left_divide, library


@cache
def _generators(xp: Any, dtype: Any, device: Any) -> Any:
    """Return the 4x4 matrix of each unit twist, flattened."""
    basis = np.zeros((6, 4, 4))
    for axis in range(3):
        after, last = (axis + 1) % 3, (axis + 2) % 3
        basis[axis, axis, 3] = basis[3 + axis, last, after] = 1
        basis[3 + axis, after, last] = -1
    return xp.asarray(basis.reshape(6, 16), dtype=dtype, device=device)


def from_twist(twist: Any) -> Any:
    """Return the transform of a twist by Cayley's map: exactly rigid, and the exponential to second order."""
    xp = library(twist)
    half = (twist @ _generators(xp, twist.dtype, twist.device)).reshape(*twist.shape[:-1], 4, 4) / 2
    identity = xp.eye(4, dtype=twist.dtype, device=twist.device)
    return left_divide(identity - half, identity + half)


def between(first_pose: Any, second_pose: Any) -> Any:
    """Return the transform from the first camera to the second, given their camera-to-world poses."""
    return left_divide(second_pose, first_pose)


def scale_translation(transform: Any, factor: Any) -> Any:
    """Return the same motion of a scene `factor` (...) times as large."""
    xp = library(transform)
    top = xp.concatenate([transform[..., :3, :3], transform[..., :3, 3:] * factor[..., None, None]], -1)
    return xp.concatenate([top, transform[..., 3:, :]], -2)


def resize_camera(camera: Any, across: float, down: float) -> Any:
    """Return the camera of a picture resized by these factors. Its edges stay put, not its first pixel's centre."""
    fx, fy, cx, cy = (camera[..., index] for index in range(4))
    return library(camera).stack([fx * across, fy * down, (cx + 0.5) * across - 0.5, (cy + 0.5) * down - 0.5], -1)


def back_project(depth: Any, camera: Any) -> Any:
    """Return the point (..., 3, height, width) that each pixel of `depth` (..., height, width) sees."""
    xp = library(depth)
    fx, fy, cx, cy = (camera[..., index, None, None] for index in range(4))
    rows, columns = (xp.arange(count, dtype=depth.dtype, device=depth.device) for count in depth.shape[-2:])
    return xp.stack([(columns - cx) / fx * depth, (rows[:, None] - cy) / fy * depth, depth], -3)


def end_point_error(estimate: Any, truth: Any, depth: Any, camera: Any) -> Any:
    """Return the mean distance between where two transforms put the points of a depth map."""
    points = back_project(depth, camera).reshape(*depth.shape[:-2], 3, -1)
    difference = (estimate - truth)[..., :3, :]
    apart = difference[..., :3] @ points + difference[..., 3:]
    known = points[..., 2, :] > 0
    distance = ((apart * apart).sum(-2) + 1e-14) ** 0.5  # the root of zero has no gradient
    return (distance * known).sum(-1) / known.sum(-1).clip(1, None)


def pose_error(estimate: Any, truth: Any) -> tuple[Any, Any]:
    """Return the translation and the rotation, in degrees, of the motion that takes `truth` to `estimate`."""
    error = between(estimate, truth)
    return (error[..., :3, 3] ** 2).sum(-1) ** 0.5, turn_deg(error)


def turn_deg(transform: Any) -> Any:
    """Return the angle of a transform's rotation."""
    xp, cosine = library(transform), (transform.diagonal(0, -2, -1)[..., :3].sum(-1) - 1) / 2
    return xp.rad2deg(xp.arccos(cosine.clip(-1, 1)))
