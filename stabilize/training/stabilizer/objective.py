"""What each stage minimises (the supplement's section 3). A term whose weight is zero is not computed."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from stabilize.networks.stabilizer import Stabilizer, steadied
from stabilize.training.stabilizer import backbones, losses
from stabilize.training.stabilizer.clips import Clips, windows
from stabilize.training.stabilizer.discriminators import ImageDiscriminator, TemporalDiscriminator, adversarial
from stabilize.training.stabilizer.footage import MIDDLE
from stabilize.training.stabilizer.pair_loss import pair_loss
from stabilize.training.task import Config

DISCRIMINATORS = {"image_gan": ImageDiscriminator, "temporal_gan": TemporalDiscriminator}


class Objective:
    """A network's weighted losses on a batch, with the frozen trunks and the discriminators that they need."""

    def __init__(self, network: nn.Module, weights: Mapping[str, float], config: Config) -> None:
        self.network = network
        self.weights = {name: weight for name, weight in weights.items() if weight}
        self.critics = nn.ModuleDict({name: kind() for name, kind in DISCRIMINATORS.items() if name in self.weights})
        self.image_trunk = self.video_trunk = None
        self.provenance: dict[str, str] = {}
        if {"perceptual", "contextual"} & self.weights.keys():
            reference = config.backbone or backbones.DEFAULT
            self.image_trunk = backbones.image_trunk(reference, config.say).to(config.device)
            self.provenance["backbone"] = backbones.public_name(reference)
        if "motion" in self.weights:
            reference = str(config.video_backbone or backbones.to_inflate(config.backbone, config.say))
            self.video_trunk = backbones.video_trunk(reference, config.say).to(config.device)
            self.provenance["video_backbone"] = backbones.public_name(reference)

    def __call__(self, clips: Clips) -> dict[str, Tensor]:
        """Return each term times its weight, and beside an adversarial term its discriminator's own loss."""
        terms, critics = {}, {}
        frames = windows(clips.unstable)
        if isinstance(self.network, Stabilizer):
            terms["alignment"], flow = pair_loss(self.network, frames, windows(clips.clean))
            with torch.autocast(flow.device.type, enabled=False):
                output = steadied(frames, flow)
        else:
            output = self.network(frames).float()
        output = output.view(clips.target.shape)
        terms["reconstruction"] = F.mse_loss(output, clips.target)
        terms |= self._features(output, clips)
        for name, critic in self.critics.items():
            terms[name], critics[f"{name}_critic"] = adversarial(critic, output, clips.anchor)
        return {name: weight * terms[name] for name, weight in self.weights.items()} | critics

    def _features(self, output: Tensor, clips: Clips) -> dict[str, Tensor]:
        terms, unstable = {}, clips.unstable[:, MIDDLE]
        if self.image_trunk is not None:
            ours = self.image_trunk(output.flatten(0, 1))
            if "perceptual" in self.weights:
                terms["perceptual"] = losses.perceptual(ours, self.image_trunk(clips.target.flatten(0, 1)))
            if "contextual" in self.weights:
                terms["contextual"] = losses.contextual(ours, self.image_trunk(unstable.flatten(0, 1)))
        if self.video_trunk is not None:
            terms["motion"] = losses.contrastive_motion(
                self.video_trunk, output, stable=clips.anchor, unstable=unstable
            )
        return terms
