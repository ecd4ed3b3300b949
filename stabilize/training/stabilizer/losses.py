"""The feature losses of stages 2 and 3 (the supplement's section 3). Pictures are RGB in 0..1."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

CONTEXTUAL_BANDWIDTH = 0.5
CONTEXTUAL_MAX_FEATURES = 1024  # for each picture: the loss compares all with all
MOTION_MARGIN = 1.0
EPSILON = 1e-5


def perceptual(output: Tensor, target: Tensor) -> Tensor:
    """Return the mean squared distance of two feature maps, over the target's power so that backbones compare."""
    return F.mse_loss(output.float(), target.float()) / (target.float().square().mean() + EPSILON)


def contextual(output: Tensor, target: Tensor) -> Tensor:
    """Return equation 5: low when each of the target's features has one clear match in the output, wherever it is."""
    while output.shape[-2] * output.shape[-1] > CONTEXTUAL_MAX_FEATURES:
        output, target = F.avg_pool2d(output, 2), F.avg_pool2d(target, 2)
    with torch.autocast(output.device.type, enabled=False):
        centre = target.float().mean((2, 3), keepdim=True)
        ours, theirs = (F.normalize(maps.float() - centre, dim=1, eps=EPSILON).flatten(2) for maps in (output, target))
        distance = (1 - ours.mT @ theirs).clamp_min(0)  # (batch, output place, target place)
        relative = distance / (distance.amin(2, keepdim=True) + EPSILON)
        affinity = torch.softmax((1 - relative) / CONTEXTUAL_BANDWIDTH, dim=2)
        return -affinity.amax(1).mean(1).log().mean()


def embedding(trunk: nn.Sequential, clips: Tensor) -> Tensor:
    """Return one vector for each clip (batch, frames, 3, h, w), from a video trunk."""
    return trunk(clips.transpose(1, 2)).float().mean((2, 3, 4))


def contrastive_motion(trunk: nn.Sequential, output: Tensor, *, stable: Tensor, unstable: Tensor) -> Tensor:
    """Return equation 2: the output's embedding is to be nearer the stable clip's than the input's is, by a margin."""
    with torch.no_grad():
        anchor, negative = embedding(trunk, torch.cat([stable, unstable])).chunk(2)
    return F.triplet_margin_loss(anchor, embedding(trunk, output), negative, margin=MOTION_MARGIN)
