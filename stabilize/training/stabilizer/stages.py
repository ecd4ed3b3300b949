"""The stabilizer's three stages, as tasks for the training loop. `docs/training.md` explains each departure."""

from dataclasses import dataclass
from functools import partial

from stabilize.core.pyramid import WIDE_CELL_PX
from stabilize.errors import OptionError
from stabilize.networks import frozen, synthesis
from stabilize.networks.stabilizer import WINDOW
from stabilize.options import check_range
from stabilize.training.stabilizer import data
from stabilize.training.stabilizer.clips import augmented
from stabilize.training.stabilizer.objective import Objective
from stabilize.training.stabilizer.start import start
from stabilize.training.stabilizer.validation import validate
from stabilize.training.task import Config, Task


@dataclass(frozen=True)
class Recipe:
    """A stage's defaults. With the CPU's batch and patch, its steps take under an hour on two cores."""

    steps: int
    rate: float
    weights: dict[str, float]
    cpu: tuple[int, int]  # batch, and the side of a patch
    gpu: tuple[int, int]


ALIGNMENT = {"alignment": 1.0}
SHARPNESS = {"perceptual": 1.0, "image_gan": 0.01}
STRENGTHENING = {"perceptual": 0.1, "contextual": 0.1, "image_gan": 0.1, "temporal_gan": 0.1, "motion": 0.01}
RECIPES = {
    frozen.ARCHITECTURE: (
        Recipe(3000, 1e-4, ALIGNMENT | {"reconstruction": 10.0}, cpu=(4, 160), gpu=(64, 160)),
        Recipe(1500, 5e-5, ALIGNMENT | SHARPNESS, cpu=(4, 160), gpu=(32, 160)),
        Recipe(400, 1e-5, ALIGNMENT | STRENGTHENING, cpu=(1, 160), gpu=(4, 160)),
    ),
    synthesis.ARCHITECTURE: (
        Recipe(500, 1e-4, {"reconstruction": 1.0}, cpu=(2, 64), gpu=(4, 220)),
        Recipe(500, 5e-5, SHARPNESS, cpu=(2, 64), gpu=(4, 220)),
        Recipe(150, 1e-5, STRENGTHENING, cpu=(1, 48), gpu=(1, 160)),
    ),
}
RATE_FROM_RANDOM = 3e-3  # of the warp network's first stage
PATCH_LIMITS_PX = {  # the least side, and what it must be a multiple of
    frozen.ARCHITECTURE: (9 * WIDE_CELL_PX, WIDE_CELL_PX),  # two cells across at the coarsest level
    synthesis.ARCHITECTURE: (16, 1),
}
MAX_PATCH_PX = 1024
CLIP_FRAMES = 16  # in stage 3
REAL_SHARE = 0.5  # of the clips, where there are pairs: scenes keep exact targets and every kind of flaw in the mix
MAX_FRAMES = 10_000  # of each kind of footage: 4.4 GB of a temporary file


def task(config: Config) -> Task:
    """Return the stage that the config names."""
    first = start(config)
    recipe = RECIPES[first.architecture][config.stage - 1]
    batch, patch = recipe.cpu if config.device.type == "cpu" else recipe.gpu
    sizes = {"patch": patch, "real_share": REAL_SHARE, "frames": MAX_FRAMES}
    chosen = config.chosen(**first.settings, **sizes, **recipe.weights)
    weights = {name: chosen[name] for name in recipe.weights}
    _check(first.architecture, chosen, weights)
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
        validate=partial(validate, sources.held_out),
        steps=recipe.steps,
        batch=batch,
        rate=RATE_FROM_RANDOM if warps and config.stage == 1 and not first.lineage else recipe.rate,
        provenance={**provenance, **sources.provenance, **objective.provenance},
        inputs=first.files,
        notes=(first.note, *sources.notes, *_unused(config)),
        critics=objective.critics or None,
        mixed_precision=True,
        export=frozen.freeze if warps else None,
    )


def _unused(config: Config) -> list[str]:
    """Name the options that a later stage would use. They are no error, so that one command line serves all three."""
    options = {
        "backbone": (config.backbone, 2),
        "stable": (config.stable, 3),
        "video-backbone": (config.video_backbone, 3),
    }
    return [
        f"--{name} is not used before stage {stage}"
        for name, (on, stage) in options.items()
        if on and config.stage < stage
    ]


def _check(architecture: str, chosen: dict[str, float], weights: dict[str, float]) -> None:
    least_px, multiple_px = PATCH_LIMITS_PX[architecture]
    check_range("patch", chosen["patch"], least_px, MAX_PATCH_PX)
    if chosen["patch"] % multiple_px:
        raise OptionError(f"patch is {chosen['patch']}; it must be a multiple of {multiple_px}")
    check_range("real_share", chosen["real_share"], 0, 1)
    check_range("frames", chosen["frames"], 1)
    for name, weight in weights.items():
        check_range(name, weight, 0)
    if not any(weights.values()):
        raise OptionError("every loss has the weight 0, which leaves nothing to learn")
