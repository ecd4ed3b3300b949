"""Freezing a torch module to ONNX, and running it. On a CPU this spares `run` the seconds of importing torch."""

import hashlib
import io
import platform
import sys
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import onnxruntime

from stabilize.core.files import whole_file
from stabilize.errors import OptionError
from stabilize.networks import store
from stabilize.options import Device

if TYPE_CHECKING:
    from torch import Tensor, nn

OPSET = 17
SEAL_BYTES = 76  # the length of the metadata entry that `write_graph` appends


def may_have_gpu() -> bool:
    """Return whether the machine shows signs of a GPU that torch could use."""
    nvidia = any(Path(sign).exists() for sign in ("/dev/nvidiactl", "/dev/dxg", "C:/Windows/System32/nvcuda.dll"))
    return nvidia or (sys.platform == "darwin" and platform.machine() == "arm64")


def choose_device(device: Device) -> Literal["cpu", "cuda", "mps"]:
    """Return the device to run on. torch is imported only where the machine shows signs of a GPU, or one is named."""
    if device == "cpu" or (device == "auto" and not may_have_gpu()):
        return "cpu"
    import torch

    if device in ("auto", "cuda") and torch.cuda.is_available():
        return "cuda"
    if device in ("auto", "mps") and torch.backends.mps.is_available():
        return "mps"
    if device != "auto":
        raise OptionError(f"device is {device}, but torch {torch.__version__} finds no such device here; use cpu")
    return "cpu"


def export(module: nn.Module, examples: Mapping[str, Tensor]) -> bytes:
    """Return a module as an ONNX graph whose inputs, named as the examples (n, c, h, w), take any height and width."""
    import torch

    graph = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # the tracing exporter is deprecated, but twenty times as fast
        torch.onnx.export(
            module.eval(),
            tuple(examples.values()),
            graph,  # type: ignore[arg-type]
            input_names=list(examples),
            dynamic_axes={name: {2: f"{name}_height", 3: f"{name}_width"} for name in examples},
            opset_version=OPSET,
            dynamo=False,
        )
    return graph.getvalue()


def write_graph(weights: Path, graph: bytes) -> Path:
    """Keep a graph beside the weights that it was frozen from, sealed with a hash of both."""
    import onnx

    entry = onnx.StringStringEntryProto(key="sha256", value=_seal(weights, graph).decode())
    with whole_file(weights.with_suffix(".onnx"), overwrite=True) as temporary:
        temporary.write_bytes(graph + onnx.ModelProto(metadata_props=[entry]).SerializeToString())  # protobufs merge
    return weights.with_suffix(".onnx")


def open_session(weights: Path, freeze: Callable[[], bytes]) -> onnxruntime.InferenceSession:
    """Return a one-thread session of the graph beside `weights`, which several threads may run at once.

    The weights are the source of truth: where that graph is missing, stale or damaged, `freeze` makes it anew.
    """
    path = weights.with_suffix(".onnx")
    graph = path.read_bytes() if path.is_file() else b""
    if not graph.endswith(_seal(weights, graph[:-SEAL_BYTES])):
        graph = freeze()
    onnxruntime.disable_telemetry_events()  # for a program that imported it before this package
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def _seal(weights: Path, graph: bytes) -> bytes:
    return hashlib.sha256(store.checksum(store.read(weights)[1]).encode() + graph).hexdigest().encode()
