"""Training on several GPUs or machines under `torchrun`. With one process, all of this does nothing."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch

# Its default arguments hold on to the process group of the moment when it is imported. If an optimizer imported it
# later, the group would outlive its end, and its threads could abort the exit.
import torch.distributed.nn
from torch import Tensor, distributed

from stabilize.errors import OptionError


@contextmanager
def joined(device: str) -> Iterator[torch.device]:
    """Join the other processes, if `torchrun` started any, and yield the device that is this one's."""
    if device == "mps":
        raise OptionError("training does not run on mps, where torch lacks the gradient of a warp; use cpu")
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cuda" and not torch.cuda.is_available():
        raise OptionError(f"device is cuda, but torch {torch.__version__} finds no such device here; use cpu")
    index = int(os.environ.get("LOCAL_RANK", 0))
    if device == "cuda":
        if index >= torch.cuda.device_count():
            raise OptionError("torchrun started more processes than there are GPUs; lower --nproc-per-node")
        torch.cuda.set_device(index)
    if distributed.is_torchelastic_launched():
        distributed.init_process_group("nccl" if device == "cuda" else "gloo")
    try:
        yield torch.device(device, index) if device == "cuda" else torch.device(device)
    finally:
        if distributed.is_initialized():
            distributed.destroy_process_group()


def rank() -> int:
    """Return this process's number. Only number 0 writes files and talks to the user."""
    return distributed.get_rank() if distributed.is_initialized() else 0


def count() -> int:
    """Return the number of processes."""
    return distributed.get_world_size() if distributed.is_initialized() else 1


def agree(text: str, device: torch.device) -> bool:
    """Return whether every process holds the same text."""
    mine = torch.tensor(list(hashlib.sha256(text.encode()).digest()), dtype=torch.float32, device=device)
    mean = mine.clone()
    average([mean])
    return torch.allclose(mine, mean)


def average(tensors: Sequence[Tensor]) -> None:
    """Replace each tensor by its mean over the processes, in one exchange."""
    if count() > 1:
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        distributed.all_reduce(flat)
        for tensor, part in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(part.view(tensor.shape) / count())
