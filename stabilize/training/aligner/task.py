"""The task behind `stabilize train --model aligner`: the unrolled solver, on the 3D end-point error of every level."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn

from stabilize.alignment.learned.modules import ARCHITECTURE, Aligner
from stabilize.alignment.learned.unrolled import Estimate, RgbdBatch, unroll
from stabilize.alignment.rgbd.rigid import end_point_error
from stabilize.alignment.settings import MAX_SIZE_PX, MIN_SIDE_PX, WORKING_SIZE_PX, Settings
from stabilize.errors import OptionError
from stabilize.networks import store
from stabilize.options import check_range
from stabilize.training.aligner.pairs import Pairs, Recorded, generated, joined
from stabilize.training.scenes.photos import load_photos
from stabilize.training.scenes.rgbd_world import PHOTO_PX
from stabilize.training.task import Config, Task, Validation

AS_PUBLISHED = Settings(method="learned", depth_term=False, start="identity")
GRADIENT_LIMIT = 4.0  # times the batch's geometric mean
VALIDATION_SEED = 20_190_616
VALIDATION_BATCHES = 4  # of each task


def task(config: Config) -> Task:
    """Return the task. `--set` chooses the modules, their sharing and width, the pictures' size and the mix of data."""
    chosen = config.chosen(
        modules="ABC", shared=True, width=16, size=WORKING_SIZE_PX, object_share=0.25, recorded_share=0.5
    )
    object_share, recorded_share = chosen.pop("object_share"), chosen.pop("recorded_share")
    side = chosen.pop("size")
    check_range("size", side, 4 * MIN_SIDE_PX, MAX_SIZE_PX)
    check_range("object_share", object_share, 0, 1)
    check_range("recorded_share", recorded_share, 0, 1)
    check_range("width", chosen["width"], 2, 256)
    network = Aligner(**chosen)
    if not network.letters:
        raise OptionError("with no modules there is nothing to train")
    provenance: dict[str, object] = {"data": ["generated scenes"]}
    inputs = () if config.init in (None, "none") else (store.locate(config.init, "aligner"),)
    for path in inputs:
        network.start_from(store.load(path, "aligner", {ARCHITECTURE: Aligner}))
        provenance["started_from"] = store.read_header(path).provenance
    photos = load_photos(config.photos, side=PHOTO_PX).to(config.device)
    other_photos = load_photos(side=PHOTO_PX, seed=VALIDATION_SEED).to(config.device)
    recorded = None if config.data is None else Recorded(config.data, config.device, side)
    if recorded:
        provenance["data"] = ["generated scenes", *(folder.resolve().name for folder in recorded.folders)]

    def sample(seed: int, size: int) -> Pairs:
        generator = torch.Generator(config.device).manual_seed(seed)
        real = int(size * recorded_share + torch.rand(())) if recorded else 0
        if recorded and real == size:
            return recorded.sample(size, generator)
        made = generated(size - real, generator, photos, object_share=object_share, size=side)
        return joined(made, recorded.sample(real, generator)) if recorded and real else made

    objective: Any = None

    def losses(pairs: Pairs) -> dict[str, Tensor]:
        nonlocal objective
        tensors = (*pairs.first, *pairs.second, pairs.truth)
        if objective is None:
            objective = _Objective(network)
            if config.device.type == "cuda":  # a step is thousands of small kernels, which a graph launches as one
                warnings.filterwarnings("ignore", "The AccumulateGrad node's stream")  # graphs record on their own
                objective = torch.cuda.make_graphed_callables(objective, tuple(each.clone() for each in tensors))
        return {"epe_m": objective(*tensors).clone()}

    def validate(average: nn.Module) -> Validation:
        assert isinstance(average, Aligner)
        scores = {}
        for name, share in (("object_epe_cm", 1.0), ("camera_epe_cm", 0.0)):
            generator, errors = torch.Generator(config.device).manual_seed(VALIDATION_SEED), []
            for _ in range(VALIDATION_BATCHES):
                pairs = generated(config.batch or 4, generator, other_photos, object_share=share, size=side)
                estimate = unroll(pairs.first, pairs.second, AS_PUBLISHED, average)
                errors.append(_errors(estimate, pairs)[-1])
            scores[name] = 100 * float(torch.cat(errors).mean())
        pictures = torch.stack([pairs.first.grey, pairs.second.grey, estimate.weights / 2], 1)
        return Validation(scores, pictures[:4, :, None])

    return Task(
        network=network,
        architecture=ARCHITECTURE,
        settings=chosen,
        sample=sample,
        losses=losses,
        validate=validate,
        steps=1500,
        batch=4,
        rate=1e-3,
        provenance=provenance,
        inputs=inputs,
    )


class _Objective(nn.Module):
    """The loss of a batch, as a module of plain tensors."""

    def __init__(self, network: Aligner) -> None:
        super().__init__()
        self.network = network
        for module in (network.encoder, *network.estimators, *network.trust_regions):
            if module is not None:
                module.register_forward_hook(_limit_gradients)

    def forward(self, *tensors: Tensor) -> Tensor:
        pairs = Pairs(RgbdBatch(*tensors[:3]), RgbdBatch(*tensors[3:6]), tensors[6])
        return _errors(unroll(pairs.first, pairs.second, AS_PUBLISHED, self.network), pairs).sum(0).mean()


def _limit_gradients(module: nn.Module, inputs: object, outputs: Tensor | list[Tensor]) -> None:
    """Clip each pair's gradient. One on which the solver is chaotic would otherwise drown the rest of its batch."""

    def clipped(gradient: Tensor) -> Tensor:
        norms = torch.linalg.vector_norm(gradient, dim=tuple(range(1, gradient.ndim)), keepdim=True) + 1e-20
        limit = GRADIENT_LIMIT * norms.log().mean().exp()
        return gradient * (limit / norms).clamp(max=1)

    for output in outputs if isinstance(outputs, list) else [outputs]:
        output.register_hook(clipped)


def _errors(estimate: Estimate, pairs: Pairs) -> Tensor:
    """Return the end-point error of each pair after each level, (levels, batch), in metres."""
    return end_point_error(torch.stack(estimate.transforms), pairs.truth, pairs.first.depth, pairs.first.camera)
