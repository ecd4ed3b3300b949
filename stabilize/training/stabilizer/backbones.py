"""The pretrained, frozen trunks behind the feature losses.

They read timm's and torchvision's files into small modules of our own, because timm needs torchvision, which does
not import beside a CPU-only torch. No trunk can be built without its weights.
"""

import pickle
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from stabilize.errors import WeightsError
from stabilize.networks import hub
from stabilize.training import downloads
from stabilize.training.task import Say, quiet

DEFAULT = "timm/resnet18.a1_in1k"
State = dict[str, Tensor]

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # mean and deviation of R, G and B
KINETICS = (0.43216, 0.394666, 0.37645), (0.22803, 0.22145, 0.216989)
BATCH_NORM_EPSILON = 1e-5
VGG_TO_RELU3_3 = ((0, 2), (5, 7), (10, 12, 14))  # the convolutions' places in `features`, between poolings
IMAGE_STAGES = 2  # of ResNet-18's four: about as far as relu3_3 sees
INFLATED_STAGES = 3  # the fourth describes objects, and would hold three quarters of the weights
INFLATED_FRAMES = 3


def image_trunk(reference: str, say: Say = quiet) -> nn.Sequential:
    """Return a ResNet-18 or a VGG-19 that maps RGB (batch, 3, h, w) in 0..1 to features; each child is a depth."""
    state = _read(reference, say)
    if "stem.0.weight" in state:
        raise WeightsError(f"the backbone {reference} is a video network: give it as --video-backbone")
    try:
        depths = _vgg(state) if "features.0.weight" in state else _resnet(state, IMAGE_STAGES)
        return _checked(depths, IMAGENET, (1, 3, 32, 32))
    except (KeyError, RuntimeError, ValueError) as error:
        raise WeightsError(f"the backbone {reference} is laid out as neither ResNet-18 nor VGG-19") from error


def video_trunk(reference: str, say: Say = quiet) -> nn.Sequential:
    """Return an r3d_18, or a ResNet-18 inflated in time, that maps RGB (batch, 3, frames, h, w) to features."""
    state = _read(reference, say)
    try:
        if "stem.0.weight" in state:
            return _checked(_resnet(_renamed_r3d(state), 4, pooled=False), KINETICS, (1, 3, 2, 32, 32))
        return _checked(_resnet(_inflated(state), INFLATED_STAGES), IMAGENET, (1, 3, 2, 32, 32))
    except (KeyError, RuntimeError, ValueError) as error:
        raise WeightsError(f"the backbone {reference} is laid out as neither r3d_18 nor ResNet-18") from error


def to_inflate(reference: str | None, say: Say = quiet) -> str:
    """Return the ResNet-18 that stands in for a video network: the image backbone, unless that is a VGG."""
    return DEFAULT if reference is None or "features.0.weight" in _read(reference, say) else reference


def public_name(reference: str) -> str:
    """Return a Hub id as it is, and of a file only its name: a run folder may be published."""
    return Path(reference).name if Path(reference).expanduser().exists() else reference


def _read(reference: str, say: Say) -> State:
    local = Path(reference).expanduser()
    if local.exists() or local.suffix in (".safetensors", ".pth", ".pt"):
        path = local / "model.safetensors" if local.is_dir() else local
    else:
        remote = hub.SCHEME + reference.removeprefix(hub.SCHEME)
        downloads.announce(remote, "model.safetensors", say)
        try:
            fetched = hub.fetch(remote, "model.safetensors")
        except WeightsError as error:
            raise WeightsError(f"this stage needs its backbone (--backbone also takes a file): {error}") from error
        if fetched is None:
            raise WeightsError(f"the backbone {reference} holds no model.safetensors")
        path = fetched
    try:
        # torchvision publishes only .pth; `weights_only` reads its tensors and refuses any other object.
        state = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
        return {name: value.float() for name, value in state.items()}
    except FileNotFoundError as error:
        raise WeightsError(f"the backbone {reference} does not exist") from error
    except (OSError, SafetensorError, pickle.UnpicklingError, RuntimeError, AttributeError, EOFError) as error:
        raise WeightsError(f"the backbone {reference} is damaged, or holds more than named tensors") from error


class _Normalise(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, statistics: tuple[tuple[float, ...], ...], dimensions: int) -> None:
        super().__init__()
        for name, values in zip(("mean", "deviation"), statistics, strict=True):
            self.register_buffer(name, torch.tensor(values).view(3, *[1] * dimensions))

    def forward(self, pixels: Tensor) -> Tensor:
        return (pixels - self.mean) / self.deviation


class _Block(nn.Module):
    def __init__(self, state: State, name: str) -> None:
        super().__init__()
        stride = 2 if f"{name}.downsample.0.weight" in state else 1
        self.first = _folded(state, f"{name}.conv1", f"{name}.bn1", stride)
        self.second = _folded(state, f"{name}.conv2", f"{name}.bn2", 1)
        self.skip = _folded(state, f"{name}.downsample.0", f"{name}.downsample.1", 2) if stride == 2 else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        return F.relu(self.second(F.relu(self.first(features))) + self.skip(features))


def _checked(depths: list[nn.Sequential], statistics: tuple[tuple[float, ...], ...], shape: tuple) -> nn.Sequential:
    """Return the frozen trunk, having run it once: layers that do not fit each other raise here."""
    depths[0].insert(0, _Normalise(statistics, len(shape) - 2))
    trunk = nn.Sequential(*depths).requires_grad_(False).eval()
    trunk(torch.zeros(shape))
    return trunk


def _convolution(weight: Tensor, bias: Tensor, stride: int | tuple[int, ...] = 1) -> nn.Module:
    outputs, inputs, *kernel = weight.shape
    kind: type = nn.Conv2d if len(kernel) == 2 else nn.Conv3d
    layer = kind(inputs, outputs, kernel, stride, [size // 2 for size in kernel], device="meta")
    layer.load_state_dict({"weight": weight.contiguous(), "bias": bias}, assign=True)
    return layer


def _folded(state: State, convolution: str, norm: str, stride: int | tuple[int, ...]) -> nn.Module:
    """Return one convolution that does the work of a convolution and its batch normalisation."""
    weight = state[f"{convolution}.weight"]
    gain = state[f"{norm}.weight"] * (state[f"{norm}.running_var"] + BATCH_NORM_EPSILON).rsqrt()
    bias = state[f"{norm}.bias"] - gain * state[f"{norm}.running_mean"]
    return _convolution(weight * gain.view(-1, *[1] * (weight.dim() - 1)), bias, stride)


def _vgg(state: State) -> list[nn.Sequential]:
    depths = [nn.Sequential(), nn.Sequential(nn.MaxPool2d(2)), nn.Sequential(nn.MaxPool2d(2))]
    for depth, places in zip(depths, VGG_TO_RELU3_3, strict=True):
        for place in places:
            depth.append(_convolution(state[f"features.{place}.weight"], state[f"features.{place}.bias"]))
            depth.append(nn.ReLU())
    return depths


def _resnet(state: State, stages: int, *, pooled: bool = True) -> list[nn.Sequential]:
    if "layer1.0.conv3.weight" in state or "layer1.2.conv1.weight" in state:
        raise ValueError("a deeper ResNet")
    video = state["conv1.weight"].dim() == 5
    depths = [nn.Sequential(_folded(state, "conv1", "bn1", (1, 2, 2) if video else 2), nn.ReLU())]
    for stage in range(1, stages + 1):
        depths.append(nn.Sequential(_Block(state, f"layer{stage}.0"), _Block(state, f"layer{stage}.1")))
    if pooled:
        depths[1].insert(0, nn.MaxPool3d((1, 3, 3), (1, 2, 2), (0, 1, 1)) if video else nn.MaxPool2d(3, 2, 1))
    return depths


def _inflated(state: State) -> State:
    """Spread each spatial kernel evenly over time, so that a still clip has its picture's features (I3D)."""
    inflated = dict(state)
    for name, weight in state.items():
        if weight.dim() == 4:
            frames = min(INFLATED_FRAMES, weight.shape[-1])
            inflated[name] = weight[:, :, None].repeat(1, 1, frames, 1, 1) / frames
    return inflated


def _renamed_r3d(state: State) -> State:
    """Give torchvision's video ResNet the names of its image ResNet."""
    names = {"stem.0": "conv1", "stem.1": "bn1", "conv1.0": "conv1", "conv1.1": "bn1", "conv2.0": "conv2"}
    for old, new in {**names, "conv2.1": "bn2"}.items():
        state = {name.replace(f"{old}.", f"{new}."): value for name, value in state.items()}
    return state
