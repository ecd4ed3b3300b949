"""The stabilizer's three stages, as tasks for the training loop. `docs/training.md` explains each departure."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from stabilize.errors import OptionError
from stabilize.networks import frozen, synthesis
from stabilize.networks.pyramid import CELL_PX
from stabilize.networks.stabilizer import WINDOW, Stabilizer, luma
from stabilize.options import check_range
from stabilize.training import data
from stabilize.training.clips import augmented
from stabilize.training.objective import Objective
from stabilize.training.start import start
from stabilize.training.task import Config, Task, Validation


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """A stage's defaults. Steps, batch and patch are sized for an hour on two cores."""

    steps: int
    batch: int
    patch: int
    rate: float
    weights: dict[str, float]


SHARPNESS = {"perceptual": 1.0, "image_gan": 0.01}
STRENGTHENING = {"perceptual": 0.1, "contextual": 0.1, "image_gan": 0.1, "temporal_gan": 0.1, "motion": 0.01}
RECIPES = {
    frozen.ARCHITECTURE: (
        Recipe(steps=3000, batch=4, patch=160, rate=3e-4, weights={"alignment": 1.0, "reconstruction": 10.0}),
        Recipe(steps=1500, batch=4, patch=160, rate=5e-5, weights={"alignment": 1.0, **SHARPNESS}),
        Recipe(steps=400, batch=1, patch=160, rate=1e-5, weights={"alignment": 1.0, **STRENGTHENING}),
    ),
    synthesis.ARCHITECTURE: (
        Recipe(steps=500, batch=2, patch=64, rate=1e-4, weights={"reconstruction": 1.0}),
        Recipe(steps=500, batch=2, patch=64, rate=5e-5, weights=SHARPNESS),
        Recipe(steps=150, batch=1, patch=48, rate=1e-5, weights=STRENGTHENING),
    ),
}
RATE_FROM_RANDOM = 3e-3  # of the warp network's first stage
CLIP_FRAMES = 16  # in stage 3
REAL_SHARE = 0.5  # of the clips, where there are pairs: scenes keep exact targets and every kind of flaw in the mix
MAX_FRAMES = 20_000  # of footage: 9 GB of temporary files for each twin
VALIDATION_BATCHES, VALIDATION_BATCH = 4, 4


def task(config: Config) -> Task:
    """Return the stage that the config names."""
    for option, given, stage in (("stable", config.stable, 3), ("video-backbone", config.video_backbone, 3)):
        if given and config.stage < stage:
            raise OptionError(f"--{option} is used by stage 3 alone")
    first = start(config)
    recipe = RECIPES[first.architecture][config.stage - 1]
    sizes = {"patch": recipe.patch, "real_share": REAL_SHARE, "frames": MAX_FRAMES}
    chosen = config.chosen(**first.settings, **sizes, **recipe.weights)
    weights = {name: chosen[name] for name in recipe.weights}
    _check(chosen, weights)
    objective = Objective(first.network, weights, config)
    length = CLIP_FRAMES if config.stage == 3 else len(WINDOW)
    sources = data.load(config, patch=chosen["patch"], length=length, frames=chosen["frames"])
    warps = first.architecture == frozen.ARCHITECTURE
    provenance = {"stage": config.stage, "patch": chosen["patch"], "losses": weights, "start": first.lineage}
    return Task(
        network=first.network,
        architecture=first.architecture,
        settings=first.settings,
        sample=lambda seed, size: augmented(sources.training.mixed(seed, size, chosen["real_share"])),
        losses=objective,
        validate=partial(_validate, sources.held_out),
        steps=recipe.steps,
        batch=recipe.batch,
        rate=RATE_FROM_RANDOM if warps and config.stage == 1 and not first.lineage else recipe.rate,
        provenance={**provenance, **sources.provenance, **objective.provenance},
        notes=(first.note, *sources.notes),
        critics=objective.critics or None,
        mixed_precision=True,
        export=frozen.freeze if warps else None,
    )


def _check(chosen: dict[str, float], weights: dict[str, float]) -> None:
    check_range("patch", chosen["patch"], 32, 1024)
    if chosen["patch"] % CELL_PX:
        raise OptionError(f"patch is {chosen['patch']}; it must be a multiple of {CELL_PX}")
    check_range("real_share", chosen["real_share"], 0, 1)
    check_range("frames", chosen["frames"], 1)
    for name, weight in weights.items():
        check_range(name, weight, 0)
    if not any(weights.values()):
        raise OptionError("every loss has the weight 0, which leaves nothing to learn")


def _validate(source: data.Source, network: nn.Module) -> Validation:
    """Score held-out scenes and pairs. The samples' columns are input, output, target and the output's error."""
    scores, rows = {}, []
    kinds = {"psnr_db": source.generated} | ({"pairs_psnr_db": source.real} if source.shots else {})
    for name, draw in kinds.items():
        errors = []
        for seed in range(VALIDATION_BATCHES):
            clips = draw(seed, VALIDATION_BATCH)
            output, target = network(clips.unstable), clips.target[:, 0]
            errors.append(F.mse_loss(output, target))
        rows.append(torch.stack([clips.unstable[:, len(WINDOW) // 2], output, target, 4 * (output - target).abs()], 1))
        scores[name] = float(-10 * torch.stack(errors).mean().clamp(min=1e-10).log10())
    if isinstance(network, Stabilizer):
        errors = [_flow_error_px(source, network, seed) for seed in range(VALIDATION_BATCHES)]
        scores["flow_error_px"] = float(torch.stack(errors).mean())
    return Validation(scores, torch.cat(rows))


def _flow_error_px(source: data.Source, network: Stabilizer, seed: int) -> Tensor:
    scenes = source.scenes(seed, VALIDATION_BATCH)
    first, second = luma(scenes.shaky(slice(0, 2))).unbind(1)
    return (network.flow(first, second) - F.avg_pool2d(scenes.true_flow(0, 1), CELL_PX)).norm(dim=1).mean()
