"""`stabilize train --model refiner`: L1 plus the RGB gradient-map loss (supplement, 2.2), on the pairs of 2.1."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from stabilize.core.progress import counted
from stabilize.errors import InputError
from stabilize.methods.dgp import pair_folder
from stabilize.networks import frozen_refiner, store
from stabilize.networks.frozen import load_module
from stabilize.networks.refiner import NEIGHBOURS, Refiner
from stabilize.networks.stabilizer import Stabilizer, luma
from stabilize.options import check_range
from stabilize.training.refiner import pairs
from stabilize.training.refiner.pairs import PASSES, Examples
from stabilize.training.scenes.photos import load_photos
from stabilize.training.task import Config, Task, Validation

PATCH_PX, CROP_PX = 96, 48  # the side of a pair, and of the part of it that a step trains on
STEPS, STEPS_A_PAIR, MOST_PAIRS = 10_000, 8, 8192
HELD_OUT_SEED = 1_000_003
AGREEMENT = 0.006  # of the sample range, up to ten times this: where the neighbours' share has fallen to a quarter
GRAIN, FLICKER = 0.008, 0.03  # the most, RMS
AS_IN_THE_PAPER = 0.3  # the share of samples that keep the paper's degradation unchanged


class Batch(NamedTuple):
    """Pairs as the network takes them."""

    degraded: Tensor  # (n, 3, h, w)
    truth: Tensor
    neighbours: Tensor  # (n, 4, h, w): brightness, aligned


def gradient_map(pictures: Tensor) -> Tensor:
    """Return M(pictures): the horizontal and vertical edges of each colour channel, as six channels."""
    corner = pictures[..., :-1, :-1]
    return torch.cat((pictures[..., :-1, 1:] - corner, pictures[..., 1:, :-1] - corner), 1)


def task(config: Config) -> Task:
    """Return the refiner's training task. Pairs are dear, so they are made once and varied when drawn."""
    enough = min(max((config.steps or STEPS) // STEPS_A_PAIR, 6), MOST_PAIRS)
    chosen = config.chosen(width=16, blocks=2, attention=True, gradient=1.0, pairs=enough)
    for name, low in (("width", 2), ("blocks", 0), ("gradient", 0), ("pairs", 2)):
        check_range(name, chosen[name], low)
    network = Refiner(chosen["width"], chosen["blocks"], chosen["attention"])
    inputs = () if config.init in (None, "none") else (store.locate(config.init, "refiner"),)
    if inputs:
        network = frozen_refiner.load_module(*inputs)
    interpolator = load_module().to(config.device)
    if config.data:
        examples, origin = _stored(config.data, chosen["pairs"], config.device), "stored pairs"
    else:
        tiles = [load_photos(folder, seed=config.seed) for folder in dict.fromkeys((config.photos, None))]
        examples = generated(torch.cat(tiles).to(config.device), interpolator, chosen["pairs"], config.seed)
        origin = f"pairs generated from {'photos and ' * bool(config.photos)}painted pictures"
    bank = prepared(interpolator, counted(examples, config.progress, "preparing pairs", None))
    unseen = load_photos(side=2 * PATCH_PX, seed=HELD_OUT_SEED).to(config.device)
    held_out = prepared(interpolator, generated(unseen, interpolator, len(bank.truth) // 16, HELD_OUT_SEED))

    def sample(seed: int, size: int) -> Batch:
        rows = torch.randint(len(bank.truth), (size,), device=config.device)
        y, x = torch.randint(PATCH_PX - CROP_PX + 1, (2,)).tolist()
        return _varied(Batch(*(part[rows, :, y : y + CROP_PX, x : x + CROP_PX].float() for part in bank)))

    def losses(batch: Batch) -> dict[str, Tensor]:
        error = network.restore(batch.degraded, batch.neighbours) - batch.truth
        return {"l1": error.abs().mean(), "gradient": chosen["gradient"] * gradient_map(error).abs().mean()}

    return Task(
        network=network,
        architecture=frozen_refiner.ARCHITECTURE,
        settings=network.config,
        sample=sample,
        losses=losses,
        validate=lambda average: validate(average, held_out),
        steps=STEPS,
        batch=16,
        rate=5e-3,
        provenance={"data": origin, "init": "trained weights" if inputs else "random"},
        inputs=inputs,
        notes=(f"training on {len(bank.truth)} patches of {origin}",),
        export=frozen_refiner.freeze,
    )


def validate(network: nn.Module, batch: Batch) -> Validation:
    """Return the mean PSNR before and after refinement, and the share of the truth's edge strength that is there."""
    degraded, truth, neighbours = (part.float() for part in batch)
    refined = degraded + network(luma(degraded), neighbours)
    before, after = (-10 * ((x - truth).square().mean((1, 2, 3)) + 1e-8).log10().mean() for x in (degraded, refined))
    edges = [gradient_map(x).abs().mean() for x in (degraded, refined, truth)]
    scores = {
        "psnr_db": after,
        "gain_db": after - before,
        "edges": edges[1] / edges[2],
        "edges_before": edges[0] / edges[2],
    }
    samples = torch.stack((degraded, refined, truth), 1)[:6].clamp(0, 1)
    return Validation({name: float(value) for name, value in scores.items()}, samples)


@torch.no_grad()
def prepared(interpolator: Stabilizer, chunks: Iterable[Examples]) -> Batch:
    """Align the neighbours of all examples. Every other chunk gets coarser flow, as large frames do in the cycle."""
    found = []
    for index, (degraded, truth, neighbours) in enumerate(chunks):
        moved = pairs.aligned(interpolator, degraded, neighbours, shrink=1 + index % 2)
        found.append([part.half() for part in (degraded, truth, moved)])
    return Batch(*map(torch.cat, zip(*found, strict=True)))


def generated(tiles: Tensor, interpolator: Stabilizer, count: int, seed: int) -> Iterator[Examples]:
    """Yield about `count` pairs in chunks, with each number of passes in turn."""
    chunk = max(1, min(count // 6, 128 if tiles.is_cuda else 8))
    for index in range(max(1, count // chunk)):
        passes, size = PASSES[index % len(PASSES)], (PATCH_PX, PATCH_PX)
        yield pairs.make(tiles, interpolator, count=chunk, size=size, passes=passes, seed=seed * 65_537 + index)


def _stored(folder: Path, most: int, device: torch.device) -> Iterator[Examples]:
    usable = [pair for pair in pair_folder.usable(folder, "refiner") if min(pair.width, pair.height) >= PATCH_PX]
    if not usable:
        raise InputError(f"{folder} holds no refiner pairs of {PATCH_PX} px or more; `synth --kind refiner` makes them")
    for pair in usable[:most]:
        yield Examples(*(part.to(device) for part in pairs.read(folder, pair, PATCH_PX)))


def _varied(batch: Batch) -> Batch:
    """Make clean pairs into what the cycle meets, and turn them over.

    There the frame itself keeps most of each pixel, above all where its neighbours disagree with it. And the refiner
    meets its own output five times, so it must also learn to leave a good frame alone.
    """
    degraded, truth, neighbours = batch
    paper, share, limit, across, down, excess = torch.rand(6, len(truth), 1, 1, 1, device=truth.device)
    soft = pairs.softened(truth, 0.5 * torch.cat((across, down), 1))
    centre = torch.lerp(truth, soft, 1.5 * excess - 0.25)
    miss = F.avg_pool2d(luma(degraded - truth).square(), 5, 1, 2)
    taken = torch.where(paper < AS_IN_THE_PAPER, 1, share / (1 + miss / (AGREEMENT * 10**limit) ** 2) ** 2)
    parts = _filmed(
        Batch(torch.lerp(centre, degraded, taken), truth, _occluded(neighbours, paper >= AS_IN_THE_PAPER)), taken
    )
    axes = [axis for axis in (-1, -2) if torch.rand(()) < 0.5]
    turned = [part.flip(axes) for part in parts]
    return Batch(*(part.mT.contiguous() for part in turned) if torch.rand(()) < 0.5 else turned)


def _occluded(neighbours: Tensor, allowed: Tensor) -> Tensor:
    """Cover parts of the neighbours with other scenes, or misplace them, as subjects and failed flow do."""
    blobs = torch.randn(len(neighbours), 1 + NEIGHBOURS, 3, 3, device=neighbours.device)
    level, kind = torch.rand(2, len(neighbours), 1, 1, 1, device=neighbours.device)
    cover = F.interpolate(blobs[:, :1] + blobs[:, 1:], neighbours.shape[2:], mode="bicubic") > 6 * level - 1
    wrong = torch.where(kind < 0.5, neighbours.roll(1, 0), neighbours.roll(torch.randint(-4, 5, (2,)).tolist(), (2, 3)))
    return torch.where(cover & allowed, wrong, neighbours)


def _filmed(batch: Batch, taken: Tensor) -> Batch:
    """Add each frame's own grain, and flicker to the neighbours: neither is to be copied from them."""
    degraded, truth, neighbours = batch
    grain, flicker, contrast = torch.rand(3, len(truth), 1, 1, 1, device=truth.device)
    noise = torch.randn_like(torch.cat((truth[:, :1], neighbours), 1))
    own, others = (GRAIN * grain**3 * (noise + F.avg_pool2d(noise, 3, 1, 1))).split((1, NEIGHBOURS), 1)
    gains = 1 + FLICKER * flicker**3 * torch.randn_like(neighbours[..., :1, :1])
    mixed = torch.lerp(own, others[:, 1:3].mean(1, keepdim=True), taken)
    dim = (0.2 + 1.6 * contrast).clamp(max=1)
    return Batch(dim * degraded + mixed, dim * truth + own, dim * neighbours * gains + others)
