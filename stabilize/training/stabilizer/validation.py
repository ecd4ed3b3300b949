"""How a stabilizer does on held-out scenes and pairs. Every call sees the same ones."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from stabilize.core.pyramid import CELL_PX
from stabilize.networks.stabilizer import WINDOW, Stabilizer, luma
from stabilize.training.stabilizer.data import Source
from stabilize.training.task import Validation

BATCHES = {"cpu": 4, "cuda": 8}
BATCH = {"cpu": 4, "cuda": 32}
SAMPLE_ROWS = 4  # of each kind of data
ERROR_GAIN = 4
LEAST_ERROR = 1e-6  # 60 dB, about the rounding to 8 bits: a still scene is not to decide the mean


def validate(source: Source, network: nn.Module) -> Validation:
    """Return the scores, and samples whose columns are input, output, target and the output's error."""
    device = source.photos.device.type
    seeds, size = range(BATCHES[device]), BATCH[device]
    kinds = {"psnr_db": source.generated} | ({"pairs_psnr_db": source.real} if source.shots else {})
    scores, rows = {}, []
    for name, draw in kinds.items():
        errors = []
        for seed in seeds:
            clips = draw(seed, size)
            output, target = network(clips.unstable), clips.target[:, 0]
            errors.append((output - target).square().mean((1, 2, 3)))
        scores[name] = float(-10 * torch.cat(errors).clamp(min=LEAST_ERROR).log10().mean())
        columns = clips.unstable[:, len(WINDOW) // 2], output, target, ERROR_GAIN * (output - target).abs()
        rows.append(torch.stack(columns, 1)[:SAMPLE_ROWS])
    if isinstance(network, Stabilizer):
        # The median, since one scene with nothing to see would decide a mean.
        misses = torch.cat([_flow_errors_px(source, network, seed, size) for seed in seeds])
        scores["flow_error_px"] = float(misses.median())
    return Validation(scores, torch.cat(rows))


def _flow_errors_px(source: Source, network: Stabilizer, seed: int, size: int) -> Tensor:
    scenes = source.scenes(seed, size)
    first, second = luma(scenes.shaky(slice(0, 2))).unbind(1)
    return (network.flow(first, second) - F.avg_pool2d(scenes.true_flow(0, 1), CELL_PX)).norm(dim=1)
