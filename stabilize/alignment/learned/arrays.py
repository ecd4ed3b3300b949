"""The learned method for one pair of arrays, on the CPU."""

from typing import Any

import torch
from torch import Tensor

from stabilize.alignment.learned.loading import network_for
from stabilize.alignment.learned.unrolled import RgbdBatch, unroll
from stabilize.alignment.rgbd.depth_bias import Bias
from stabilize.alignment.rgbd.surface import Transforms
from stabilize.alignment.settings import Settings
from stabilize.alignment.views import Image, RgbdFrame


@torch.no_grad()
def refine_views(
    first: RgbdFrame, second: RgbdFrame, settings: Settings, start: Transforms | None, bias: Bias
) -> tuple[Transforms, Image]:
    """Return the transform that the learned method finds, and the weight that it gave each pixel."""

    def batch(array: Any) -> Tensor:
        return torch.tensor(array[None], dtype=torch.float32)

    estimate = unroll(
        RgbdBatch(batch(first.grey), batch(first.followed_depth), batch(first.camera)).without_bias(batch(bias)),
        RgbdBatch(batch(second.grey), batch(second.depth), batch(second.camera)).without_bias(batch(bias)),
        settings,
        network_for(settings, torch.device("cpu"), torch.float32),
        None if start is None else batch(start),
    )
    return estimate.transforms[-1][0].double().numpy(), estimate.weights[0].numpy()
