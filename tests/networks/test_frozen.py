"""The shipped stabilization network, as the methods run it."""

import subprocess
import sys

import numpy as np
import pytest
import torch

from stabilize.errors import OptionError, WeightsError
from stabilize.networks import frozen, runtime, store
from stabilize.networks.stabilizer import Stabilizer, luma
from stabilize.training.scenes import layers as scenes
from stabilize.training.scenes.photos import load_photos
from tests.methods.filming import filmed, still

SHIPPED = store.path_in(store.SHIPPED, "stabilizer")


@pytest.fixture(scope="module")
def network():
    return frozen.load_network(device="cpu")


def shifted(x, y):
    """Two pictures, with the second's content further on by (x, y)."""
    return (p[:160].astype(np.float32) / 255 for p in filmed(still(), np.array([[0, 0], [-x, -y]])))


def test_the_shipped_graph_was_frozen_from_the_shipped_weights():
    runtime.open_session(SHIPPED, lambda: pytest.fail("weights/stabilizer.onnx is stale"))


@pytest.mark.parametrize("cell_px", [4, 8])
def test_onnx_and_torch_agree(network, cell_px):
    drawn = scenes.draw(load_photos(side=128), count=3, frames=2, size=(104, 72), seed=1)
    first, second = np.ascontiguousarray(luma(drawn.shaky())[:, :, 0].transpose(0, 1))
    ours = network.flow(first, second, levels=3, cell_px=cell_px)
    theirs = frozen.TorchNetwork(SHIPPED, "cpu").flow(first, second, levels=3, cell_px=cell_px)
    assert ours.shape == (3, 72 // cell_px, 104 // cell_px, 2)
    assert np.abs(ours).max() > 0.5
    assert np.abs(ours - theirs).max() < 0.01


@pytest.mark.parametrize("cell_px", [4, 8])
@pytest.mark.parametrize(("shift", "levels"), [((0.1, -0.05), 3), ((-2.4, 1.7), 3), ((21.3, -9.6), 5)])
def test_a_shift_is_found_to_a_tenth_of_a_pixel(network, shift, levels, cell_px):
    flow = network.flow(*shifted(*shift), levels=levels, cell_px=cell_px)
    assert np.median(np.linalg.norm(flow - shift, axis=-1)) < 0.1


def test_a_change_of_exposure_is_not_motion(network):
    picture, _ = shifted(0, 0)
    assert np.abs(network.flow(picture, picture, levels=3)).max() < 1e-4
    assert np.abs(network.flow(picture, 0.7 * picture + 0.1, levels=3)).mean() < 0.02


def test_the_shipped_weights_beat_untrained_ones_on_unseen_scenes():
    drawn = scenes.draw(load_photos(side=256, seed=9), count=12, frames=2, size=(128, 96), seed=9)
    first, second = luma(drawn.shaky()).unbind(1)
    truth = torch.nn.functional.avg_pool2d(drawn.true_flow(0, 1), 4)
    torch.manual_seed(0)
    with torch.no_grad():
        trained, untrained = (
            (module.flow(first, second) - truth).norm(dim=1).mean() for module in (frozen.load_module(), Stabilizer())
        )
    assert trained < untrained


@pytest.mark.parametrize("graph", [None, b"damaged", SHIPPED.with_suffix(".onnx")], ids=["missing", "damaged", "stale"])
def test_the_weights_and_not_the_graph_decide(tmp_path, graph):
    module = Stabilizer(width=4, depth=1)
    path = store.save(tmp_path, module, store.Header("stabilizer", frozen.ARCHITECTURE, module.config, {}))
    if graph:
        path.with_suffix(".onnx").write_bytes(graph if isinstance(graph, bytes) else graph.read_bytes())
    first, second = shifted(1.5, 0)
    expected = frozen.TorchNetwork(path, "cpu").flow(first, second, levels=2)
    assert np.abs(frozen.load_network(str(tmp_path), "cpu").flow(first, second, levels=2) - expected).max() < 1e-3


def test_running_on_a_cpu_imports_no_torch():
    code = "import sys; from stabilize.methods.blind import method as blind; blind.frozen.load_network(device='cpu'); "
    subprocess.run([sys.executable, "-c", code + "sys.exit('torch' in sys.modules)"], check=True)


def test_painting_weights_fail_to_give_flow(tmp_path):
    store.write(store.path_in(tmp_path, "stabilizer"), store.Header("stabilizer", "synthesis", {}, {}), {})
    with pytest.raises(WeightsError, match="use --method blind"):
        frozen.load_network(str(tmp_path))


def test_an_absent_gpu_fails(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(OptionError, match="use cpu"):
        frozen.load_network(device="cuda")
