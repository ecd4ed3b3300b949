"""The deblurrer's three stages, as the paper has them: reconstruction, then sharpness, then steadiness over time."""

from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from stabilize.core.progress import counted
from stabilize.errors import OptionError
from stabilize.networks import frozen_deblurrer, store
from stabilize.networks.deblurrer import Deblurrer
from stabilize.networks.deblurrer_cells import BANDS, CELL_PX, DONORS
from stabilize.options import check_range
from stabilize.training.deblurrer import data
from stabilize.training.deblurrer.camera import TAKES
from stabilize.training.deblurrer.data import Batch
from stabilize.training.refiner.task import gradient_map
from stabilize.training.stabilizer import backbones, losses
from stabilize.training.stabilizer.discriminators import adversarial
from stabilize.training.stabilizer.objective import DISCRIMINATORS
from stabilize.training.task import Config, Task, Validation

RECONSTRUCTION = {"pixels": 1.0, "gradient": 1.0, "harm": 2.0}
SHARPNESS = RECONSTRUCTION | {"perceptual": 2.0, "image_gan": 0.05}
STEADINESS = SHARPNESS | {"temporal": 1.0, "temporal_gan": 0.05}
RECIPES = ((20_000, 6, 3e-3, RECONSTRUCTION), (1000, 4, 3e-4, SHARPNESS), (600, 2, 2e-4, STEADINESS))
"""Each stage's steps, batch, rate and the weights of its losses."""
CROP_PX = 112
STEPS_A_BURST, MOST_BURSTS = 2, 4000  # a burst takes 0.6 MB
HELD_OUT_SEED, MOST_HELD_OUT = 1_000_003, 48
SHOWN = 6
SLIGHT = 0.004  # of the range: an error that nobody sees


def restored(network: Deblurrer, batch: Batch) -> Tensor:
    """Return the frames with their donors' offers mixed in, as `render.deblur.restore` does it."""
    shares, misfit_shares = network.shares(batch.features).contiguous().split(BANDS, 1)
    kept = _enlarged(_enlarged(misfit_shares[:, 0], CELL_PX // 2) * batch.misfits, 2)
    gained = (_enlarged(shares, CELL_PX) * batch.offers).sum(1) + kept
    return batch.frames + gained.unflatten(0, (-1, DONORS)).sum(1, keepdim=True)


def _enlarged(squares: Tensor, factor: int) -> Tensor:
    """Enlarge bilinearly, as a product with a matrix on each side: on a CPU that has a far quicker gradient."""
    widen = F.interpolate(torch.eye(squares.shape[-1], device=squares.device)[None], scale_factor=factor, mode="linear")
    return widen[0].T @ (squares @ widen[0])


def task(config: Config) -> Task:
    """Return the stage that the config names."""
    steps, batch, rate, defaults = RECIPES[config.stage - 1]
    enough = min(max((config.steps or steps) // STEPS_A_BURST, 2), MOST_BURSTS)
    chosen = config.chosen(bursts=enough, **defaults)
    for name, value in chosen.items():
        check_range(name, value, 1 if name == "bursts" else 0)
    count, weights = chosen["bursts"], {name: chosen[name] for name in defaults if chosen[name]}
    if not weights:
        raise OptionError("every loss has the weight 0, which leaves nothing to learn")
    start = _start(config)
    network = frozen_deblurrer.load_module(start) if start else Deblurrer()
    critics = nn.ModuleDict({name: kind() for name, kind in DISCRIMINATORS.items() if name in weights})
    backbone = config.backbone or backbones.DEFAULT
    trunk = backbones.image_trunk(backbone, config.say).to(config.device) if "perceptual" in weights else None
    takes = TAKES if config.stage == 3 else 1

    tiles = data.photos(dict.fromkeys((config.photos, None)), config.seed)
    clips = data.footage(config.data) if config.data else []
    made = data.bursts(tiles, clips, count, len(RECIPES) * config.seed + config.stage)
    bank = data.banked(counted(made, config.progress, "filming", count), count)
    unseen = min(count, MOST_HELD_OUT)
    held_out = data.banked(data.bursts(data.photos([None], HELD_OUT_SEED), [], unseen, HELD_OUT_SEED), unseen)

    def terms(batch: Batch) -> dict[str, Tensor]:
        output = restored(network, batch)
        # Each burst counts by the share of its error that is left, so slight blur is learnt as well as heavy blur.
        sizes = _rms(batch.frames - batch.truths).view(-1, takes).mean(1) + SLIGHT
        error, before = (
            (one - batch.truths) / sizes.repeat_interleave(takes).view(-1, 1, 1, 1) for one in (output, batch.frames)
        )
        found = {"pixels": _rms(error).mean(), "gradient": gradient_map(error).abs().mean()}
        found["harm"] = _rms(F.relu(_local_rms(error) - _local_rms(before))).mean()  # a ghost is worse than blur
        ours, theirs = (one.expand(-1, 3, -1, -1) for one in (output, batch.truths))
        if trunk is not None:
            found["perceptual"] = losses.perceptual(trunk(ours), trunk(theirs))
        if "temporal" in weights:
            found["temporal"] = _flicker(error)
        judged = {}
        for name, critic in critics.items():
            pair = (one.unflatten(0, (-1, takes)) for one in (ours, theirs))
            found[name], judged[f"{name}_critic"] = adversarial(critic, *pair)
        return {name: weight * found[name] for name, weight in weights.items()} | judged

    sources = ["photos"] * bool(config.photos) + ["clips"] * bool(clips) + ["painted pictures"]
    provenance = {"stage": config.stage, "data": sources, "bursts": count, "losses": weights, "start": None}
    if start:
        provenance["start"] = store.read_header(start).provenance
    if trunk is not None:
        provenance["backbone"] = backbones.public_name(backbone)
    return Task(
        network=network,
        architecture=frozen_deblurrer.ARCHITECTURE,
        settings=network.config,
        sample=lambda seed, size: data.drawn(bank, size, CROP_PX, takes, config.device),
        losses=terms,
        validate=lambda average: validate(average, data.batch_of(held_out, config.device)),
        steps=steps,
        batch=batch,
        rate=rate,
        provenance=provenance,
        inputs=(start,) if start else (),
        notes=(f"starting from {start or 'random weights'}, on {count} bursts filmed from {' and '.join(sources)}",),
        critics=critics or None,
        export=frozen_deblurrer.freeze,
    )


def validate(network: nn.Module, batch: Batch) -> Validation:
    """Return the gain in PSNR, the share of the truth's edge strength that is there, and the flicker that is left."""
    assert isinstance(network, Deblurrer)
    output = restored(network, batch)
    before, after = (-10 * (_rms(one - batch.truths) ** 2 + SLIGHT**2).log10() for one in (batch.frames, output))
    scores = {
        "gain_db": (after - before).mean(),
        "least_gain_db": (after - before).min(),
        "edges": gradient_map(output).abs().mean() / gradient_map(batch.truths).abs().mean(),
        "flicker": _flicker(output - batch.truths) / _flicker(batch.frames - batch.truths),
    }
    samples = torch.stack((batch.frames, output, batch.truths), 1)[: SHOWN * TAKES : TAKES].clamp(0, 1)
    return Validation({name: float(value) for name, value in scores.items()}, samples)


def _rms(error: Tensor) -> Tensor:
    return error.flatten(1).norm(dim=1) / error[0].numel() ** 0.5


def _local_rms(error: Tensor) -> Tensor:
    return (F.avg_pool2d(error.square(), CELL_PX) + SLIGHT).sqrt()


def _flicker(error: Tensor) -> Tensor:
    """Return how much the error changes from one frame of a burst to the next."""
    return error.unflatten(0, (-1, TAKES)).diff(dim=1).abs().mean()


def _start(config: Config) -> Path | None:
    """Return the weights that `--init` names, else the latest earlier stage's; stage 1 starts from random ones."""
    if config.init == "none" or (config.init is None and config.stage == 1):
        return None
    earlier = (replace(config, stage=stage).folder for stage in reversed(range(1, config.stage)))
    reference = config.init or next((run for run in earlier if store.path_in(run, "deblurrer").exists()), None)
    return store.locate(reference, "deblurrer")
