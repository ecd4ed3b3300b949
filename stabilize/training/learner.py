"""The state that training changes, and one step of it."""

import copy
import math

import numpy as np
import torch
from torch import Tensor, nn

from stabilize.networks.store import Arrays
from stabilize.training import processes
from stabilize.training.task import Task

MAX_GRADIENT_NORM = 1.0
AVERAGE_DECAY = 0.99
WARM_UP_SHARE = 0.02
FINAL_RATE_SHARE = 0.02
CRITIC_RATE = 2e-4
CRITIC_BETAS = (0.5, 0.999)


def rate_share(step: int, steps: int, extended_at: int = 0) -> float:
    """Return the share of the full rate to use at a step: a warm-up, then a cosine. An extension warms up again."""
    cosine = (1 + math.cos(math.pi * (step / steps))) / 2
    warmth = min(1.0, (step - extended_at) / steps / WARM_UP_SHARE)
    return warmth * (FINAL_RATE_SHARE + (1 - FINAL_RATE_SHARE) * cosine)


class Learner:
    """A task's network, its running average, its critics and their optimizer."""

    def __init__(self, task: Task, device: torch.device, *, rate: float, batch: int, seed: int) -> None:
        self.task, self.device, self.batch, self.seed = task, device, batch, seed
        self.average = copy.deepcopy(task.network.to(device)).requires_grad_(False).eval()
        task.network.train()
        self.modules = nn.ModuleDict({"network": task.network, "average": self.average})
        groups = [{"params": list(task.network.parameters()), "full_rate": rate}]
        if task.critics is not None:
            self.modules["critics"] = task.critics.to(device)
            groups.append({"params": list(task.critics.parameters()), "full_rate": CRITIC_RATE, "betas": CRITIC_BETAS})
        self.optimizer = torch.optim.AdamW(groups, weight_decay=0.0, fused=True)
        self.bfloat16 = task.mixed_precision and device.type == "cuda" and torch.cuda.is_bf16_supported(False)

    def step(self, step: int, share: float) -> dict[str, Tensor]:
        """Take step number `step` (from 1) at a share of the full rate. Return its losses, without waiting for them."""
        # Every step has a seed of its own, so a resumed run needs no saved random state.
        seed = int(np.random.SeedSequence([self.seed, processes.rank(), step]).generate_state(1)[0])
        torch.manual_seed(seed)
        with torch.no_grad():
            batch = self.task.sample(seed, self.batch)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16):
            losses = self.task.losses(batch)
        self.optimizer.zero_grad()
        torch.stack([loss.float() for loss in losses.values()]).sum().backward()
        processes.average([value.grad for value in self.modules.parameters() if value.grad is not None])
        for group in self.optimizer.param_groups:
            nn.utils.clip_grad_norm_(group["params"], MAX_GRADIENT_NORM)
            group["lr"] = group["full_rate"] * share
        self.optimizer.step()
        self._update_average(min(AVERAGE_DECAY, step / (step + 9)))
        return {name: loss.detach().float() for name, loss in losses.items()}

    @torch.no_grad()
    def _update_average(self, decay: float) -> None:
        torch._foreach_lerp_(list(self.average.parameters()), list(self.task.network.parameters()), 1 - decay)
        for kept, new in zip(self.average.buffers(), self.task.network.buffers(), strict=True):
            kept.copy_(new)

    def is_finite(self) -> bool:
        """Return whether every weight still is a number."""
        return bool(torch.cat([value.detach().flatten() for value in self.modules.parameters()]).isfinite().all())

    def arrays(self) -> Arrays:
        """Return all that `restore` needs."""
        tensors = dict(self.modules.state_dict())
        for index, state in self.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer.{index}.{name}": value for name, value in state.items()}
        return {name: value.cpu().numpy() for name, value in tensors.items()}

    def restore(self, arrays: Arrays) -> None:
        """Go back to the state that `arrays` gave."""
        weights, moments = {}, self.optimizer.state_dict()
        for key, array in arrays.items():
            if key.startswith("optimizer."):
                _, index, name = key.split(".")
                moments["state"].setdefault(int(index), {})[name] = torch.tensor(array)
            else:
                weights[key] = torch.tensor(array)
        self.modules.load_state_dict(weights)
        self.optimizer.load_state_dict(moments)
