"""Alignment in torch: batches of tensors, through which gradients flow."""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stabilize.alignment import views
from stabilize.alignment.learned.loading import network_for
from stabilize.alignment.learned.unrolled import RgbdBatch, unroll
from stabilize.alignment.result import Alignment
from stabilize.alignment.rgbd import search
from stabilize.alignment.rgbd.depth_bias import NO_BIAS
from stabilize.alignment.rgbd.pair import refined, starts_for
from stabilize.alignment.rgbd.surface import Surface, Transforms, pyramid
from stabilize.alignment.settings import MIN_SIDE_PX, Settings
from stabilize.alignment.verdict import judge
from stabilize.alignment.views import NoDepthError, RgbdFrame
from stabilize.errors import InputError


def align_tensors(
    pictures: tuple[Any, Any, Any, Any], camera: Any, depth_scale: float | None, mask: Any, settings: Settings
) -> Alignment:
    """Align colour, depth, colour, depth. The search and the verdict run on the CPU, a pair at a time."""
    device = next(each.device for each in pictures if isinstance(each, Tensor))
    tensors = [torch.as_tensor(each, device=device) for each in pictures]
    first = _checked(tensors[0], tensors[1], camera, depth_scale, "first")
    second = _checked(tensors[2], tensors[3], camera, depth_scale, "second")
    _check_alike(first.grey, second.grey, "the first picture", "the second")
    shape = views.working_shape(first.grey.shape[1:], settings.size)
    followed = None
    if mask is not None:
        followed = _maps(torch.as_tensor(mask, device=device) != 0, "the mask").to(first.grey.dtype)
        _check_alike(first.grey, followed, "the first picture", "the mask")
        followed = first._replace(grey=followed).resized(*shape).grey > 0.5
    first, second = first.resized(*shape), second.resized(*shape)
    moving = first if followed is None else first._replace(depth=first.depth * followed)
    for each, name in ((first, "the first depth"), (second, "the second depth"), (moving, "the mask")):
        if (counts := (each.depth > 0).sum((1, 2))).min() < views.MIN_DEPTH_PIXELS:
            raise NoDepthError(f"{name} of pair {int(counts.argmin())} is empty: too few pixels have a depth")

    @cache
    def on_cpu() -> list[tuple[list[search.Pair], Transforms]]:
        levels = map(search.paired, _pyramids(first, followed), _pyramids(second, None), strict=False)
        return [(pairs, starts_for(pairs, settings)) for pairs in levels]

    start, target, biases = None, second, np.tile(NO_BIAS, (len(second.grey), 1))
    if settings.start == "search":
        found = (refined(pairs, starts[0], Settings()) for pairs, starts in on_cpu())
        rough, biases = map(np.array, zip(*found, strict=True))
        start, bias = first.grey.new_tensor(rough), first.grey.new_tensor(biases)
        moving, target = moving.without_bias(bias), target.without_bias(bias)
    estimate = unroll(moving, target, settings, network_for(settings, device, first.grey.dtype), start)
    transforms, chosen = estimate.transforms[-1], 0 if tensors[1].ndim == 2 else slice(None)

    def verdicts() -> tuple[Tensor, Any]:
        results = zip(on_cpu(), transforms.detach().cpu().double().numpy(), biases, strict=True)
        judged = (judge(search.judging(pairs), end, starts, bias) for (pairs, starts), end, bias in results)
        confidences, doubts = zip(*judged, strict=True)
        return transforms.new_tensor(confidences)[chosen], doubts[chosen]

    return Alignment(transforms[chosen], verdicts, estimate.weights[chosen])


def _checked(colour: Tensor, depth: Tensor, camera: Any, depth_scale: float | None, which: str) -> RgbdBatch:
    """Return a batch of views in floating point and metres, with the checks that arrays get."""
    colour_name, depth_name = f"the {which} picture", f"the {which} depth"
    dtype = torch.float64 if torch.float64 in (colour.dtype, depth.dtype) else torch.float32
    views.check_depth_bits(depth.element_size(), depth_name)
    scale = views.check_depth_scale(depth_scale, depth.is_floating_point(), depth_name)
    metres = _maps(depth, depth_name).to(dtype)
    metres = torch.where((metres > 0) & (metres < views.hole_value(depth.dtype == torch.uint16)), metres, 0) / scale
    grey = _grey(colour.to(dtype), metres, depth.ndim == 2, colour_name)
    _check_alike(grey, metres, colour_name, depth_name)
    grey = grey / views.white_level(grey.detach(), colour.is_floating_point(), colour_name)
    medians = torch.where(metres > 0, metres.detach(), torch.nan).flatten(1).nanmedian(1).values
    for median in medians[medians.isfinite()].tolist():
        views.check_plausible(median, depth_scale, depth_name)
    return RgbdBatch(grey, metres, _cameras(camera, grey))


def _maps(tensor: Tensor, name: str) -> Tensor:
    """Return (batch, height, width) of a tensor that may lack the batch, or have one channel."""
    maps = tensor[None] if tensor.ndim == 2 else tensor.squeeze(1).squeeze(-1) if tensor.ndim == 4 else tensor
    if maps.ndim != 3 or not len(maps) or min(maps.shape[1:]) < MIN_SIDE_PX:
        raise InputError(
            f"{name} has the shape {tuple(tensor.shape)}; expected ([batch,] height, width), sides from {MIN_SIDE_PX}"
        )
    return maps


def _grey(colour: Tensor, depth: Tensor, single: bool, name: str) -> Tensor:
    """Return the brightness of grey pictures, or of RGB ones with their channels first or last."""
    if single or (len(depth) == 1 and colour.ndim == 3):
        colour = colour[None]
    if colour.ndim == 4:
        colour = colour.movedim(1, -1) if colour.shape[1] <= 4 else colour
        if colour.shape[-1] in (3, 4):
            colour = colour[..., :3] @ colour.new_tensor(views.LUMA)
    return _maps(colour, name)


def _cameras(camera: Any, grey: Tensor) -> Tensor:
    """Return (batch, 4) from one camera or one for each pair, as four numbers or a 3x3 matrix."""
    if camera is None:
        views.check_camera(camera, grey.shape[1:])
    cameras = torch.as_tensor(camera, dtype=grey.dtype, device=grey.device)
    cameras = cameras[..., [0, 1, 0, 1], [0, 1, 2, 2]] if cameras.shape[-2:] == (3, 3) else cameras
    cameras = torch.atleast_2d(cameras)
    for row in cameras.detach().cpu().numpy():
        views.check_camera(row, grey.shape[1:])
    if len(cameras) not in (1, len(grey)):
        raise InputError(f"there are {len(cameras)} cameras for a batch of {len(grey)}")
    return cameras.expand(len(grey), 4)


def _check_alike(maps: Tensor, others: Tensor, name: str, other_name: str) -> None:
    views.check_same_size(maps.shape[1:], others.shape[1:], name, other_name)
    if len(maps) != len(others):
        raise InputError(f"batches differ: {name} has {len(maps)} but {other_name} has {len(others)}")


def _pyramids(batch: RgbdBatch, masks: Tensor | None) -> list[list[Surface]]:
    greys, depths, cameras = (each.detach().float().cpu().numpy() for each in batch)
    followed = [None] * len(greys) if masks is None else masks.cpu().numpy()
    return [
        pyramid(RgbdFrame(*parts)) for parts in zip(greys, depths, cameras.astype(np.float64), followed, strict=True)
    ]
