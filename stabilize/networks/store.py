"""Weights that describe themselves: finding, checking, loading and saving them. Nothing is ever unpickled.

A model's weights are `<folder>/<model>.safetensors`. Only `load` imports torch.
"""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save as serialize

from stabilize.core.files import whole_file
from stabilize.errors import WeightsError
from stabilize.networks import hub

if TYPE_CHECKING:
    from torch import nn

Arrays = dict[str, NDArray[Any]]

FORMAT_VERSION = 1
METADATA_KEY = "stabilize"
LFS_POINTER = b"version https://git-lfs"  # how a file starts in a clone that was made without Git LFS
MODELS = ("stabilizer", "refiner", "deblurrer", "aligner")

_PACKAGE = Path(__file__).resolve().parents[1]
SHIPPED = _PACKAGE / "weights" if (_PACKAGE / "weights").is_dir() else _PACKAGE.parent / "weights"
"""Inside the package when it is installed from a wheel, beside it in a checkout."""


@dataclass(frozen=True)
class Header:
    """What a file says about itself."""

    model: str  # one of MODELS, or "checkpoint"
    architecture: str
    settings: dict[str, Any]  # the keyword arguments that build the module
    provenance: dict[str, Any]


def path_in(folder: Path, model: str) -> Path:
    """Return where a weights folder keeps a model."""
    return folder / f"{model}.safetensors"


def locate(reference: str | Path | None, model: str) -> Path:
    """Return the file that a reference names: None for the shipped weights, a folder, a file, or hf://OWNER/REPO."""
    if isinstance(reference, str) and hub.is_reference(reference):
        if path := hub.fetch_model(reference, model):
            return path
        raise WeightsError(f"{reference} holds no {model}.safetensors")
    place = SHIPPED if reference is None else Path(reference).expanduser()
    if place.is_file():
        return place
    if not place.is_dir():
        raise WeightsError(f"no weights at {reference}: give a folder, a .safetensors file or hf://OWNER/REPO")
    if not path_in(place, model).is_file():
        runs = ", ".join(str(path.parent) for path in sorted(place.glob(f"*/{model}.safetensors")))
        raise WeightsError(f"{reference or place} holds no {model}.safetensors" + (f"; try {runs}" if runs else ""))
    return path_in(place, model)


def locate_each(reference: str | None, models: tuple[str, ...]) -> dict[str, Path]:
    """Return the file of each model. A reference must hold one of them; the others are then the shipped ones."""
    if reference is None:
        return {model: locate(None, model) for model in models}
    given, errors = {}, []
    for model in models:
        try:
            path = locate(reference, model)
        except WeightsError as error:
            errors.append(error)
        else:
            given[read_header(path).model] = path
    if given.keys().isdisjoint(models):
        raise errors[0] if errors else WeightsError(f"{reference} holds neither a {' nor a '.join(models)}")
    return {model: given.get(model) or locate(None, model) for model in models}


def read_header(path: Path, model: str | None = None) -> Header:
    """Return the header of a file that is whole, and holds `model` if one is named."""
    return read(path, model)[0]


def read(path: Path, model: str | None = None) -> tuple[Header, Arrays]:
    """Return a file's header and arrays, having checked its version, its kind and its checksum."""
    try:
        with safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get(METADATA_KEY)
            if text is None:
                raise WeightsError(f"{path} was not written by stabilize: it does not say what it holds")
            fields = json.loads(text)
            if fields["format_version"] > FORMAT_VERSION:
                raise WeightsError(
                    f"{path} has format version {fields['format_version']}, newer than the {FORMAT_VERSION} "
                    "that this program reads: upgrade stabilize"
                )
            header = Header(
                str(fields["model"]), str(fields["architecture"]), dict(fields["settings"]), dict(fields["provenance"])
            )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
            intact = fields["sha256"] == checksum(arrays)
    except OSError as error:
        raise WeightsError(f"cannot read {path}: {error}") from error
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        with path.open("rb") as raw:
            if raw.read(len(LFS_POINTER)) == LFS_POINTER:
                raise WeightsError(f"{path} is a Git LFS pointer, not the weights: run `git lfs pull`") from error
        raise WeightsError(f"{path} is damaged or is not a safetensors file; pickles are never loaded") from error
    if model is not None and header.model != model:
        raise WeightsError(f"{path} holds the {header.model}, not the {model}")
    if not intact:
        raise WeightsError(f"{path} is damaged: its checksum does not match")
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise WeightsError(f"{path} is damaged: it holds numbers that are not finite")
    return header, arrays


def write(path: Path, header: Header, arrays: Arrays) -> None:
    """Replace a file, atomically."""
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    fields = {"format_version": FORMAT_VERSION, **asdict(header), "sha256": checksum(arrays)}
    with whole_file(path, overwrite=True) as temporary:
        temporary.write_bytes(serialize(arrays, {METADATA_KEY: json.dumps(fields, sort_keys=True)}))


def checksum(arrays: Arrays) -> str:
    """Return the SHA-256 of the arrays' names and values."""
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(name.encode() + arrays[name].tobytes())
    return digest.hexdigest()


def save(folder: Path, module: nn.Module, header: Header) -> Path:
    """Write a module into a weights folder, and return its file."""
    path = path_in(folder, header.model)
    write(path, header, {name: value.detach().cpu().numpy() for name, value in module.state_dict().items()})
    return path


def load[M: "nn.Module"](reference: str | Path | None, model: str, architectures: Mapping[str, Callable[..., M]]) -> M:
    """Return the module that a reference names, built by the constructor of its architecture, ready to evaluate."""
    import torch

    path = locate(reference, model)
    header, arrays = read(path, model)
    if header.architecture not in architectures:
        raise WeightsError(f"{path} has the architecture {header.architecture!r}, not {' or '.join(architectures)}")
    state = {name: torch.from_numpy(array) for name, array in arrays.items()}
    try:
        module = architectures[header.architecture](**header.settings)
        module.load_state_dict(state)
    except (TypeError, ValueError, RuntimeError) as error:
        raise WeightsError(f"{path} does not fit the {header.architecture} architecture that it names") from error
    return module.eval()
